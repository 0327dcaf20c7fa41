"""The backward slice of some ops: all that their addresses and conditions depend on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from playground.analysis.slices import Node, backward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import operands, place_of


@dataclass(frozen=True, eq=False)
class ProofSlice:
    program: Program
    # The accesses and the barriers that are to be recorded.
    watched: frozenset[ops.Op]
    kept: frozenset[ops.Op]
    needed: frozenset[Value]
    # The watched atomics whose results are tickets.
    takers: frozenset[ops.Op]
    # The local arrays whose contents are followed.
    followed: tuple[Buffer, ...]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(v for v in self.program.inputs if v in self.needed and not v.type.points_to)


def _deciding_operands(op: ops.Op) -> tuple[Value, ...]:
    """The operands that decide where an op goes or whom it waits for. The data that it moves do not."""
    if (place := place_of(op)) is not None:
        return operands(place)
    if isinstance(op, ops.Convergent):
        return operands(op.agreed)
    return operands(getattr(op, "lanes", ()) if isinstance(op, ops.ThreadOp) else op)


def _result_operands(op: ops.Op) -> Iterator[Value]:
    """The other operands that the proof needs if it needs the op's result."""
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
) -> ProofSlice:
    def needs(node: Node) -> Iterable[Node]:
        if isinstance(node, Value):
            return [value for op in program.dependence.sources[node] for value in _result_operands(op)]
        return _deciding_operands(node) if isinstance(node, ops.Op) else ()

    chosen = frozenset([*watched, *takers])
    roots: list[Node] = [*chosen, *barriers, *(op.operands[0] for op in takers)]
    for op in program.all_ops:
        if isinstance(op, ops.Store) and op.access.view.buffers[0] in followed:
            roots += [op, op.value]
    roots += [op for op in program.all_ops if isinstance(op, ops.Return)]
    part = backward_slice(program.dependence, roots, needs)
    return ProofSlice(program, chosen, part.kept, part.needed, frozenset(takers), tuple(followed))
