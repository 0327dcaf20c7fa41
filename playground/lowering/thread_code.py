"""Small pieces of one thread's code, which the lowerings of tile and SIMT kernels both build."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import reduce

from playground.analysis.addresses import Addresses
from playground.ir import arrays, hardware, ops
from playground.ir.types import WARP_SIZE, DType, Type, ceil_div, i32
from playground.ir.values import Access, Operand, Value, View, constant

from .emitter import Emitter

_MANY_ELEMENTS = 16


class ThreadCode:
    # The most copies that a thread starts in straight-line code. More than that are put in a loop.
    most_unrolled_copies: int
    # Whether threads may end one by one after a fault or an interrupt, while others wait for them.
    threads_stop_alone: bool

    def __init__(self, b: Emitter, threads: int, thread: Value, addresses: Addresses) -> None:
        self.b, self.threads, self.thread, self.addresses = b, threads, thread, addresses
        self.warps = ceil_div(threads, WARP_SIZE)
        # The host encodes each of these at every launch, so copies of one array share one.
        self.tensor_maps: dict[Hashable, hardware.TensorMap] = {}

    def at(self, memory: View, index: Operand) -> Access:
        return Access(memory, (self.b.index(index),), checked=False)

    def masked(self, window: ops.Window, indices: Sequence[Value], wanted: Value, vector: int = 1) -> Access:
        """An access to the elements at these indices that are `wanted` and lie inside the array."""
        b, inside, is_one_line = self.b, [], math.prod(window.shape) in window.shape
        for axis, (index, extent) in enumerate(zip(indices, window.view.shape, strict=True)):
            index.name = f"{window.view.buffers[0].name}_index{axis}"
            if not window.on_grid:
                inside.append(arrays.within(b, index, extent))
            elif vector == 1 and is_one_line and math.prod(index.shape) >= _MANY_ELEMENTS:
                # Counted from the thread's first, each index is a constant and needs no addition.
                first = self.pick(index, [0] * index.shape[0])
                inside.append(b.apply("lt", b.apply("sub", index, first), b.apply("sub", extent, first)))
            else:
                inside.append(b.apply("lt", index, extent))
            if window.lengths[axis] < window.shape[axis]:
                inside.append(b.apply("lt", b.apply("sub", index, window.origin[axis]), window.lengths[axis]))
        mask = reduce(b.both, inside, b.both(wanted, window.view.valid))
        if self.addresses.of(window).unbroken >= vector:
            mask = self.by_vectors(mask, vector)
        return Access(window.view, tuple(indices), b.named("inside", mask), False, window.unsafe, vector)

    def by_vectors(self, mask: Value, vector: int) -> Value:
        """Gives each register the mask of its vector's first, which shows that no vector crosses the edge."""
        return self.pick(mask, [register - register % vector for register in range(math.prod(mask.shape))])

    def table(self, entries: Sequence[int], dtype: DType = i32) -> Value:
        return self.b.make(ops.Table, Type(dtype, (len(entries),)), tuple(entries))

    def pick(self, source: Value, registers: Sequence[int]) -> Value:
        if not source.shape or list(registers) == list(range(source.shape[0])):
            return source
        if source.constant is not None:
            return constant(source.constant, source.dtype, (len(registers),))
        return self.b.make(ops.Pick, Type(source.dtype, (len(registers),)), source, tuple(registers))

    def part(self, source: Value, number: int, parts: int) -> Value:
        """One of several equal runs of registers."""
        length = source.shape[0] // parts
        return self.pick(source, range(number * length, (number + 1) * length))

    def xor_of_weights(self, number: Value, weights: Sequence[int], below: int | None = None) -> Value:
        """The XOR of `weights[i]` for each bit `i` that is set in `number`, which may be known to be `below`
        some limit. Bits that move the same distance are moved together."""
        b = self.b
        masks: dict[int, int] = {}
        for position, weight in enumerate(weights):
            for target in range(weight.bit_length()):
                if weight >> target & 1:
                    masks[target - position] = masks.get(target - position, 0) | 1 << position
        terms = []
        for shift, mask in masks.items():
            term = number if mask + 1 == below else b.apply("and", number, mask)
            terms.append(b.apply("shl" if shift > 0 else "shr", term, abs(shift)) if shift else term)
        return reduce(lambda total, term: b.apply("xor", total, term), terms) if terms else b.value(0)

    def xor_with_each(self, base: Value, offsets: Sequence[int], mixed: int) -> Value:
        """`base ^ offset` in each register. `base` shares only the bits of `mixed` with the offsets."""
        if any(offset & mixed for offset in offsets):
            base = self.b.apply("xor", base, self.table([offset & mixed for offset in offsets]))
        # The other bits are added, so that they fold into the instruction's constant offset.
        return self.b.apply("add", base, self.table([offset & ~mixed for offset in offsets]))


def xor_of_constant(number: int, weights: Sequence[int]) -> int:
    """`ThreadCode.xor_of_weights` of a number that is known when the kernel is compiled."""
    return reduce(int.__xor__, (weight for bit, weight in enumerate(weights) if number >> bit & 1), 0)
