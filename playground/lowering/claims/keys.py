"""Builds a thread's keys, and the test of whether two keys race."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import reduce

from playground.analysis.barriers import clock_of
from playground.analysis.loops import innermost_loop
from playground.analysis.stretches import stretch_of
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.conflicts import WRITE, kind_of
from playground.ir.program import Program
from playground.ir.shadow import CLOCKS, KeyField, bits_for
from playground.ir.types import WARP_SIZE, Dim3, DType, Type, ceil_div
from playground.ir.values import FALSE, Value

from ..emitter import Emitter

# The bits above these let several launches follow each other before the words must be cleared.
_MOST_NARROW_BITS = 29
_CLOCK_FIELDS: dict[object, KeyField] = {"warp": "warp clock", "block": "block clock", "grid": "grid clock"}
_THREAD_FIELDS: tuple[KeyField, ...] = ("lane", "warp", "block")


def may_store_twice(program: Program, op: ops.Op) -> bool:
    """Whether it is a tile's scatter, two of whose elements could go to one place."""
    if program.stage != "tile" or not isinstance(op, ops.Store) or not access_shape(op.access):
        return False
    return kind_of(program, op, op.access.view.buffers[0]) == WRITE


def ticking_ops(program: Program, accesses: Collection[ops.Op]) -> dict[ops.Op, KeyField]:
    """The ops that advance a clock. A tile's scatter that finds its own key has stored twice to one place, so
    in a loop it needs a new key each time."""
    if program.stage == "tile":
        scatters = [op for op in accesses if may_store_twice(program, op)]
        repeats = any(innermost_loop(program, op) for op in scatters)
        return dict.fromkeys(scatters if repeats else (), "block clock")
    between = program.all_ops[stretch_of(program, accesses)]
    return {op: field for op in between if (field := _CLOCK_FIELDS.get(clock_of(op)))}


def _fixed_bits(program: Program, accesses: Collection[ops.Op], block: Dim3) -> dict[KeyField, int]:
    bits: dict[KeyField, int] = {"site": bits_for(len(accesses))}
    if program.stage == "thread":
        threads = math.prod(block)
        bits |= {"lane": bits_for(min(threads, WARP_SIZE)), "warp": bits_for(ceil_div(threads, WARP_SIZE))}
    return bits


def needs_wide_keys(program: Program, accesses: Collection[ops.Op], block: Dim3, blocks: int) -> bool:
    bits = sum(_fixed_bits(program, accesses, block).values()) + bits_for(blocks)
    return bits > _MOST_NARROW_BITS or bool(ticking_ops(program, accesses))


class Keys:
    """Making one emits what the kernel must start with."""

    def __init__(
        self, b: Emitter, program: Program, accesses: Collection[ops.Op], block: Dim3, word: DType
    ) -> None:
        self._b, self._word = b, word
        self.ticking = ticking_ops(program, accesses)
        self.first_key = Value(Type(word), "first_key")
        clock_bits = Value(Type(word), "clock_bits")
        bits: dict[KeyField, int | Value] = {"block": Value(Type(word), "block_bits")}
        bits |= dict.fromkeys(self.ticking.values(), clock_bits)
        bits |= _fixed_bits(program, accesses, block)
        order = ("site", "lane", "warp clock", "warp", "block clock", "block", "grid clock")
        self.fields = {name: bits[name] for name in sorted(bits, key=order.index)}
        # Each field's lowest bit, and all of its bits.
        self._units: dict[KeyField, Value] = {}
        self._masks: dict[KeyField, Value] = {}
        unit = b.cast(1, word)
        for name, width in self.fields.items():
            self._units[name], unit = unit, b.apply("shl", unit, b.cast(width, word))
            self._masks[name] = b.apply("sub", unit, self._units[name])
        self.block = self._flat("blockIdx", [self._special(f"gridDim.{axis}") for axis in "xy"])
        ids: dict[KeyField, Value] = {"block": self.block}
        if program.stage == "thread":
            thread = self._flat("threadIdx", [b.cast(extent, word) for extent in block[:2]])
            ids |= {
                "lane": b.apply("and", thread, WARP_SIZE - 1),
                "warp": b.apply("shr", thread, bits_for(WARP_SIZE)),
            }
        self._who = b.named("who", self._sum([b.apply("mul", ids[name], self._units[name]) for name in ids]))
        self._inversion = self._sum([self._masks[name] for name in ids])
        # Each is kept in its place in the key.
        self._clocks = {name: b.zeroed(name.replace(" ", "_"), word) for name in CLOCKS if name in bits}

    def _special(self, name: str) -> Value:
        return self._b.cast(self._b.special(name), self._word)

    def _flat(self, register: str, extents: list[Value]) -> Value:
        b, (x, y, z) = self._b, (self._special(f"{register}.{axis}") for axis in "xyz")
        return b.apply("add", x, b.apply("mul", extents[0], b.apply("add", y, b.apply("mul", extents[1], z))))

    def _sum(self, terms: list[Value]) -> Value:
        return reduce(lambda total, term: self._b.apply("add", total, term), terms)

    def tick(self, clock: KeyField) -> None:
        """A barrier also starts the clocks of the smaller groups again."""
        b, count, most = self._b, self._b.read(self._clocks[clock]), self._masks[clock]
        b.check(
            b.apply("ne", count, most),
            "assert",
            ("a checked launch of this size cannot count so many barriers or scatters",),
            "Launch fewer blocks, or split the loop between several launches.",
        )
        b.emit(
            ops.Assign, self._clocks[clock], b.apply("min", b.apply("add", count, self._units[clock]), most)
        )
        for smaller in CLOCKS[: CLOCKS.index(clock)]:
            if smaller in self._clocks:
                b.emit(ops.Assign, self._clocks[smaller], b.cast(0, self._word))

    def own(self, site: int) -> Value:
        terms = [self._who, *map(self._b.read, self._clocks.values()), self._b.cast(site, self._word)]
        return self._b.named("key", self._sum(terms))

    def as_word(self, key: Value, is_inverted: bool) -> Value:
        return self._b.apply("add", self._inverted(key) if is_inverted else key, self.first_key)

    def in_word(self, word: Value, is_inverted: bool) -> tuple[Value, Value]:
        """Whether this launch has left a key there, and that key."""
        key = self._b.apply("sub", word, self.first_key)
        return self._b.apply("ge", word, self.first_key), self._inverted(key) if is_inverted else key

    def _inverted(self, key: Value) -> Value:
        return self._b.apply("xor", key, self._inversion)

    def race(self, own: Value, found: Value, within_a_block: bool) -> Value:
        """Whether the highest field in which they differ says who, and not when."""
        b, racing = self._b, FALSE
        difference = b.apply("xor", own, found)
        for name, mask in self._masks.items():
            differs = b.apply("ne", b.apply("and", difference, mask), 0)
            if name == "block" or (name in _THREAD_FIELDS and within_a_block):
                racing = b.either(racing, differs)
            elif name in CLOCKS:
                racing = b.both(racing, b.apply("not", differs))
        return racing
