"""One thread's code for split-K: each part stores its accumulator, and the last to arrive adds them all up.

The same thread of every part holds the same elements, so they are stored in the order that suits the threads:
each has vectors of 16 bytes, and neighbouring threads have neighbouring vectors.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import arrays, ops
from playground.ir.control import counting
from playground.ir.layout import Layout
from playground.ir.types import Type, i32, u32
from playground.ir.values import FALSE, TRUE, Access, Value

from ..registers import TileRegisters

_VECTOR_BITS = 2
# Each thread keeps this many words in flight, from as many parts as that takes.
_WORDS_IN_FLIGHT = 64
_MOST_PARTS_AT_ONCE = 8


def _words(
    registers: TileRegisters, place: Access, layout: Layout, further: Value | int, mask: Value
) -> Access:
    b, vector = registers.b, layout.registers[:_VECTOR_BITS]
    order = dict.fromkeys([*vector, *filter(None, layout.threads), *layout.registers])
    offsets = registers.linear(layout, {bit: 1 << position for position, bit in enumerate(order)})
    indices = (b.plus(b.plus(place.indices[0], further), offsets),)
    return replace(place, indices=indices, mask=mask, vector=1 << len(vector))


def store_part(registers: TileRegisters, op: ops.StorePart, value: Value, layout: Layout) -> None:
    b = registers.b
    access = _words(registers, op.start, layout, 0, registers.is_primary(layout.replica_mask))
    arrays.store(b, access, b.bitcast(value, u32))
    registers.own(b.region[-1:], access.view.buffers, "the count of arrivals")


def count_part(registers: TileRegisters, op: ops.CountPart) -> None:
    """The first barrier puts every thread's stores before the release, and the second the acquire before
    every thread's loads."""
    b = registers.b
    saw_the_others = b.variable("saw_the_others", FALSE)
    b.emit(ops.Barrier)
    with registers.only_where(registers.is_primary(registers.threads - 1)):
        others = b.cast(b.apply("sub", op.parts, 1), u32)
        # The last increment takes the count back to zero, ready for the next launch.
        before = arrays.atomic(b, "inc", op.count, [others], "device", "acq_rel")
        b.emit(ops.Assign, saw_the_others, b.apply("eq", before, others))
    b.emit(
        ops.Elementwise,
        op.result,
        "cast",
        (b.make(ops.BarrierVote, Type(i32), "or", b.read(saw_the_others)),),
    )


def sum_parts(registers: TileRegisters, op: ops.SumParts, layout: Layout) -> Value:
    b, dtype, first = registers.b, op.result.dtype, len(registers.b.region)
    at_once = min(max(_WORDS_IN_FLIGHT // layout.register_count, 1), _MOST_PARTS_AT_ONCE)
    total = b.zeroed("sum_of_parts", dtype, (layout.register_count,))
    rounds = b.apply("shr", b.apply("add", op.parts, at_once - 1), at_once.bit_length() - 1)
    with counting(b, "round", rounds, stoppable=False) as number:
        loaded = []
        for ahead in range(at_once):
            part = b.apply("add", b.apply("mul", number, at_once), ahead)
            exists = b.apply("lt", part, op.parts) if ahead else TRUE
            loaded.append(
                arrays.load(b, _words(registers, op.start, layout, b.times(part, op.stride), exists))
            )
        for words in loaded:
            b.emit(ops.Assign, total, b.apply("add", b.read(total), b.bitcast(words, dtype)))
    registers.own(b.region[first:], op.start.view.buffers, "the count of arrivals")
    return b.read(total)
