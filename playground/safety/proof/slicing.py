"""The ops that decide whether some chosen ops run, and on which elements. The rest is never looked at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import operands, place_of


@dataclass(frozen=True, eq=False)
class Slice:
    program: Program
    # The accesses and the barriers that are to be recorded.
    watched: frozenset[ops.Op]
    kept: frozenset[ops.Op]
    needed: frozenset[Value]
    # The watched atomics that hand out numbers.
    takers: frozenset[ops.Op]
    # The local arrays whose contents are followed.
    followed: tuple[Buffer, ...]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(v for v in self.program.inputs if v in self.needed and not v.type.points_to)


def _deciding_operands(op: ops.Op) -> tuple[Value, ...]:
    if (place := place_of(op)) is not None:
        return operands(place)
    if isinstance(op, ops.Unanimous):
        return operands(op.agreed)
    return operands(getattr(op, "lanes", ()) if isinstance(op, ops.ThreadOp) else op)


def _result_operands(op: ops.Op) -> Iterator[Value]:
    """What the result depends on besides, as far as the proof follows it."""
    match op:
        case ops.Load(padding=padding) | ops.LoadTile(padding=padding):
            yield padding
        case ops.Vote(predicate=value) | ops.Match(value=value):
            yield value
        case ops.Shuffle(mode="index"):
            yield from (op.value, op.selector)


def slice_for(
    program: Program,
    watched: Iterable[ops.Op],
    barriers: Iterable[ops.Op] = (),
    takers: Sequence[ops.Atomic] = (),
    followed: Sequence[Buffer] = (),
) -> Slice:
    sources = program.dependence.sources
    chosen = frozenset([*watched, *takers])
    kept, needed = set[ops.Op](), set[Value]()
    pending: list[ops.Op | Value] = [*chosen, *barriers, *(op.operands[0] for op in takers)]
    for op in program.all_ops:
        if isinstance(op, ops.Store) and op.access.view.buffers[0] in followed:
            pending += [op, op.value]
    pending += [op for op in program.all_ops if isinstance(op, ops.Return)]
    while pending:
        item = pending.pop()
        if isinstance(item, Value):
            if item not in needed:
                needed.add(item)
                pending += sources[item]
                pending += [value for op in sources[item] for value in _result_operands(op)]
        elif item not in kept:
            kept.add(item)
            pending += _deciding_operands(item)
            pending += program.dependence.control_of(item)
    return Slice(program, chosen, frozenset(kept), frozenset(needed), frozenset(takers), tuple(followed))
