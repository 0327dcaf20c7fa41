"""One thread's code for split-K: each part stores its accumulator, and the last to arrive adds them all up.

The same thread of every part holds the same elements, so they are stored in the order that suits the threads:
each has vectors of 16 bytes, and neighbouring threads have neighbouring vectors.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import arrays, ops
from playground.ir.control import counting, when
from playground.ir.layout import Layout, log2
from playground.ir.types import Type, i32, u32
from playground.ir.values import FALSE, TRUE, Access, Value

from ..registers import TileRegisters

_VECTOR_BITS = 2
# Each thread keeps this many words in flight, from as many parts as that takes.
_WORDS_IN_FLIGHT = 64
_MOST_PARTS_AT_ONCE = 8
# Part 0 looks this often for the others, which takes a few microseconds, before it stores its own sum.
_MOST_LOOKS = 12


def _words(
    registers: TileRegisters,
    op: ops.StorePart | ops.SumParts,
    layout: Layout,
    further: Value | int,
    mask: Value,
) -> Access:
    b, vector = registers.b, layout.registers[:_VECTOR_BITS]
    order = dict.fromkeys([*vector, *filter(None, layout.threads), *layout.registers])
    offsets = registers.linear(layout, {bit: 1 << position for position, bit in enumerate(order)})
    if op.unpadded:
        corners = (layout.element(0, r >> len(vector) << len(vector)) for r in range(layout.register_count))
        has_data = registers.table([int(all(map(int.__lt__, corner, op.unpadded))) for corner in corners])
        mask = registers.by_vectors(b.both(mask, b.truth(has_data)), 1 << len(vector))
    indices = (b.plus(b.plus(op.start.indices[0], further), offsets),)
    return replace(op.start, indices=indices, mask=mask, vector=1 << len(vector))


def store_part(registers: TileRegisters, op: ops.StorePart, value: Value, layout: Layout) -> None:
    b, access = registers.b, _words(registers, op, layout, 0, registers.is_primary(layout.replica_mask))
    arrays.store(b, access, b.bitcast(value, u32))
    registers.own(b.region[-1:], access.view.buffers, "the count of arrivals")


def count_part(registers: TileRegisters, op: ops.CountPart | ops.FindOtherParts) -> None:
    """One thread acts for the block. A barrier puts every thread's stores before its release, and the vote
    puts its acquire before every thread's loads. The last arrival leaves the count at zero again."""
    b, first = registers.b, len(registers.b.region)
    is_last, others = b.variable("is_last_part", FALSE), b.cast(b.apply("sub", op.parts, 1), u32)
    if isinstance(op, ops.CountPart):
        b.emit(ops.Barrier)
    with registers.only_where(registers.is_primary(registers.threads - 1)):
        if isinstance(op, ops.CountPart):
            before = arrays.atomic(b, "inc", op.count, [others], "device", "acq_rel")
            b.emit(ops.Assign, is_last, b.apply("eq", before, others))
        else:
            with b.inside([]) as look:
                before = arrays.atomic(b, "cas", op.count, [others, 0], "device", "acquire")
                with when(b, b.apply("eq", before, others)):
                    b.emit(ops.Assign, is_last, TRUE)
                    b.emit(ops.Break, done := ops.JumpTarget())
            b.emit(
                ops.For,
                done,
                Value(Type(i32), "look"),
                *map(b.value, (0, _MOST_LOOKS, 1)),
                look,
                False,
            )
    registers.own(b.region[first:], op.count.view.buffers, "the first thread")
    b.emit(ops.Elementwise, op.result, "cast", (b.make(ops.BarrierVote, Type(i32), "or", b.read(is_last)),))


def sum_parts(registers: TileRegisters, op: ops.SumParts, first_term: Value, layout: Layout) -> Value:
    b, dtype, first = registers.b, op.result.dtype, len(registers.b.region)
    at_once = min(max(_WORDS_IN_FLIGHT // layout.register_count, 1), _MOST_PARTS_AT_ONCE)
    total = b.variable("sum_of_parts", registers.spread(first_term, layout))
    rounds = b.apply("shr", b.apply("add", op.parts, at_once - 1), log2(at_once))
    with counting(b, "round", rounds, stoppable=False) as number:
        loaded = []
        for ahead in range(at_once):
            part = b.apply("add", b.apply("mul", number, at_once), ahead)
            exists = b.apply("lt", part, op.parts) if ahead else TRUE
            loaded.append(arrays.load(b, _words(registers, op, layout, b.times(part, op.stride), exists)))
        for words in loaded:
            b.emit(ops.Assign, total, b.apply("add", b.read(total), b.bitcast(words, dtype)))
    registers.own(b.region[first:], op.start.view.buffers, "the count of arrivals")
    return b.read(total)
