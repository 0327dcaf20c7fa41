"""Cuts a kernel down to one pipeline's or barrier's steps, and the control flow that leads to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from playground.analysis.slices import Node, backward_slice
from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.protocol import Step, Subject, subject_of
from playground.ir.rewriting import only
from playground.ir.values import Value
from playground.ir.walk import operands, result_of

from ..floats import EXACT_ON_FLOATS

_COMPUTABLE = (ops.Elementwise, ops.Special, ops.Read, ops.For, ops.PipelineWait)


@dataclass(frozen=True, eq=False)
class Skeleton:
    """It touches no memory and is the same for all of a block's threads. Whatever breaks the order in the
    kernel does so here too; but a read may have lost its guard, and a `return` may be missing."""

    body: ops.Region
    # The kernel's inputs that it uses, and the values and variables that carry tickets to its reads.
    inputs: tuple[Value, ...]
    tickets: frozenset[Value]
    unguarded: frozenset[ops.Op]
    has_every_return: bool

    def is_exact(self, op: ops.Op) -> bool:
        return self.has_every_return and op not in self.unguarded


def skeleton_of(program: Program, subject: Subject, tickets: frozenset[Value]) -> Skeleton | None:
    """None if memory, a rounded float, or what differs between a block's threads, decides the steps."""
    cutter = _Cutter(program)
    own = [op for op in program.all_ops if subject_of(op) is subject]
    reads = [op for op in own if isinstance(op, ops.PipelineRead)]
    steps = [op for op in own if isinstance(op, Step)]
    if not cutter.keep([*steps, *(op.ticket for op in reads)]):
        return None
    unguarded = set()
    for read in reads:
        for outer in reversed(list(program.dependence.around(read))):
            # A loop that only reads would take long to run, and would show nothing new.
            is_loop = isinstance(outer, ops.For | ops.Loop)
            if outer not in cutter.kept and (is_loop or not cutter.keep([outer])):
                unguarded.add(read)
    cutter.kept.update(reads)
    last = program.all_ops.index(max(own, key=program.all_ops.index))
    outermost = [*program.dependence.around(program.all_ops[last])][-1:]
    returns = [
        cutter.keep([op])
        for position, op in enumerate(program.all_ops)
        if isinstance(op, ops.Return)
        and (position < last or [*program.dependence.around(op)][-1:] == outermost != [])
    ]
    body = only(program.body, cutter.kept)
    mentioned = {value for op in cutter.kept for value in _inputs_of(op)}
    inputs = tuple(value for value in program.inputs if value in mentioned)
    return Skeleton(body, inputs, tickets, frozenset(unguarded), all(returns))


def _inputs_of(op: ops.Op) -> Iterable[Value]:
    """Which tile a copy fetches has no bearing on the order."""
    return () if isinstance(op, Step) else operands(op)


def _may_round_otherwise(op: ops.Op) -> bool:
    """A product by itself is exact: only a sum can be fused with it."""
    return (
        isinstance(op, ops.Elementwise)
        and op.result.dtype.is_float
        and op.name not in (*EXACT_ON_FLOATS, "mul")
    )


class _Cutter:
    def __init__(self, program: Program) -> None:
        self.kept: set[ops.Op] = set()
        self.uniformities = Uniformities(program)
        self.dependence = program.dependence

    def keep(self, wanted: list[Node]) -> bool:
        """Keeps the backward slice of these; or nothing, if some op in it cannot be run on the host."""
        found = backward_slice(
            self.dependence,
            wanted,
            lambda node: _inputs_of(node) if isinstance(node, ops.Op) and node not in self.kept else (),
            # A pure op can be moved out of a branch, so it does not need the condition.
            lambda op: not isinstance(op, ops.Pure) and op not in self.kept,
        ).kept
        if not all(map(self._can_run, found - self.kept)):
            return False
        self.kept |= found
        return True

    def _can_run(self, op: ops.Op) -> bool:
        if isinstance(op, ops.Special) and self.uniformities.of(op.result) > Uniformity.BLOCK:
            return False
        if _may_round_otherwise(op) or any(value.shape or value.type.points_to for value in _inputs_of(op)):
            return False
        return result_of(op) is None or isinstance(op, _COMPUTABLE)
