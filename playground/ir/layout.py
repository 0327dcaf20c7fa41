"""Which thread holds which element of a tile, and in which register.

A layout is an assignment of bits. Each bit of the register number, the lane and the warp names one
bit of one axis of the tile, or nothing: then threads that differ in that bit hold copies.

A 1,024-element f32 tile over four warps, writing c3 for bit 3 of the only axis:

    registers  c0 c1 c9           four neighbours, for one 16-byte access, and that twice
    lanes      c2 c3 c4 c5 c6     a warp covers 128 consecutive elements
    warps      c7 c8
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .types import WARP_SIZE, Shape

LANE_BITS = 5


class Bit(NamedTuple):
    axis: int
    position: int


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def bits_of(shape: Shape, fastest_first: Sequence[int] | None = None) -> list[Bit]:
    """The bits of an element's flat index, lowest first. The order of the axes defaults to row-major."""
    order = range(len(shape) - 1, -1, -1) if fastest_first is None else fastest_first
    return [Bit(axis, position) for axis in order for position in range(log2(shape[axis]))]


@dataclass(frozen=True)
class Layout:
    shape: Shape
    registers: tuple[Bit, ...]
    # The five lane bits, then the warp bits.
    threads: tuple[Bit | None, ...]

    @property
    def bits(self) -> list[Bit]:
        """Every bit of the tile; but half way through a reduction, those still to be combined."""
        return [bit for bit in (*self.registers, *self.threads) if bit is not None]

    def without(self, dropped: Collection[Bit]) -> Layout:
        return self.renamed(self.shape, lambda bit: None if bit in dropped else bit)

    @property
    def register_count(self) -> int:
        return 1 << len(self.registers)

    @property
    def replica_mask(self) -> int:
        """The bits of the thread id that only tell copies apart."""
        return sum(1 << position for position, bit in enumerate(self.threads) if bit is None)

    def register_offsets(self, axis: int) -> tuple[int, ...]:
        """What each register adds to the element's index along `axis`."""
        return tuple(_gather(register, self.registers, axis) for register in range(self.register_count))

    def element(self, thread: int, register: int) -> tuple[int, ...]:
        return tuple(
            _gather(thread, self.threads, axis) + _gather(register, self.registers, axis)
            for axis in range(len(self.shape))
        )

    def run_length(self, axis: int) -> int:
        """How many leading registers hold neighbours along `axis`."""
        count = 0
        while count < len(self.registers) and self.registers[count] == Bit(axis, count):
            count += 1
        return 1 << count

    def renamed(self, shape: Shape, rename: Callable[[Bit], Bit | None]) -> Layout:
        """The layout of a tile whose bits go by other names. A bit renamed to None is dropped."""
        registers = tuple(new for bit in self.registers if (new := rename(bit)) is not None)
        return Layout(shape, registers, tuple(None if bit is None else rename(bit) for bit in self.threads))

    def reshaped(self, shape: Shape) -> Layout:
        return self.renamed(shape, dict(zip(bits_of(self.shape), bits_of(shape), strict=True)).get)

    def permuted(self, axes: Sequence[int]) -> Layout:
        shape = tuple(self.shape[axis] for axis in axes)
        return self.renamed(shape, lambda bit: Bit(axes.index(bit.axis), bit.position))

    def narrowed(self, shape: Shape) -> Layout:
        """The layout of a tile with shorter axes, which broadcasts to this one without moving data."""
        return self.renamed(shape, lambda bit: bit if 1 << bit.position < shape[bit.axis] else None)

    def registers_in(self, source: Layout) -> tuple[int, ...] | None:
        """For each register, the one of `source` with the same element; None if another thread has it."""
        if any(
            theirs is not None and theirs != ours
            for ours, theirs in zip(self.threads, source.threads, strict=True)
        ):
            return None
        if not set(source.registers) <= set(self.registers):
            return None
        moves = [(self.registers.index(bit), position) for position, bit in enumerate(source.registers)]
        return tuple(
            sum((register >> ours & 1) << theirs for ours, theirs in moves)
            for register in range(self.register_count)
        )

    def registers_of(self, part: Layout) -> list[int]:
        """For each register of a layout with only some of these register bits, ours with the same element."""
        weights = [1 << self.registers.index(bit) for bit in part.registers]
        return [
            sum(weight for position, weight in enumerate(weights) if register >> position & 1)
            for register in range(part.register_count)
        ]

    def __str__(self) -> str:
        def names(bits: Sequence[Bit | None]) -> str:
            return " ".join(
                "-" if bit is None else f"{'abcdefgh'[bit.axis % 8]}{bit.position}" for bit in bits
            )

        return (
            f"registers({names(self.registers)}) lanes({names(self.threads[:LANE_BITS])}) "
            f"warps({names(self.threads[LANE_BITS:])})"
        )


def _gather(number: int, bits: Sequence[Bit | None], axis: int) -> int:
    return sum(
        (number >> position & 1) << bit.position
        for position, bit in enumerate(bits)
        if bit is not None and bit.axis == axis
    )


def coalesced(
    shape: Shape, threads: int, vector: int = 1, fastest_first: Sequence[int] | None = None
) -> Layout:
    """Neighbouring threads hold neighbouring runs of up to `vector` elements."""
    assert threads >= WARP_SIZE
    bits, thread_bits = bits_of(shape, fastest_first), log2(threads)
    run = min(log2(vector), max(0, len(bits) - thread_bits))
    spread = bits[run : run + thread_bits]
    idle = (None,) * (thread_bits - len(spread))
    return Layout(shape, (*bits[:run], *bits[run + thread_bits :]), (*spread, *idle))
