"""The backward slice of the steps of one pipeline or barrier: the control flow that leads to them."""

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
class OrderSlice:
    """It touches no memory, and it is the same for all of a block's threads.

    A launch that breaks the order in the kernel breaks it in the slice too. The converse may fail, because
    the slice leaves out a read's guard or a `return` whose condition cannot be computed on the host.
    """

    body: ops.Region
    # The kernel's inputs that it uses, and the values and variables that carry tickets to its reads.
    inputs: tuple[Value, ...]
    tickets: frozenset[Value]
    unguarded: frozenset[ops.Op]
    has_every_return: bool

    def is_exact(self, op: ops.Op) -> bool:
        return self.has_every_return and op not in self.unguarded


def slice_of_steps(program: Program, subject: Subject, tickets: frozenset[Value]) -> OrderSlice | None:
    """None if the steps depend on memory, on a rounded float, or on the thread's index."""
    growing = _GrowingSlice(program)
    own = [op for op in program.all_ops if subject_of(op) is subject]
    reads = [op for op in own if isinstance(op, ops.PipelineRead)]
    steps = [op for op in own if isinstance(op, Step)]
    if not growing.keep([*steps, *(op.ticket for op in reads)]):
        return None
    unguarded = set()
    for read in reads:
        for outer in reversed(list(program.dependence.around(read))):
            # A loop that only reads is left out: it is slow to run, and its iterations are all alike.
            is_loop = isinstance(outer, ops.For | ops.Loop)
            if outer not in growing.kept and (is_loop or not growing.keep([outer])):
                unguarded.add(read)
    growing.kept.update(reads)
    last = program.all_ops.index(max(own, key=program.all_ops.index))
    outermost = [*program.dependence.around(program.all_ops[last])][-1:]
    returns = [
        growing.keep([op])
        for position, op in enumerate(program.all_ops)
        if isinstance(op, ops.Return)
        and (position < last or [*program.dependence.around(op)][-1:] == outermost != [])
    ]
    body = only(program.body, growing.kept)
    mentioned = {value for op in growing.kept for value in _inputs_of(op)}
    inputs = tuple(value for value in program.inputs if value in mentioned)
    return OrderSlice(body, inputs, tickets, frozenset(unguarded), all(returns))


def _inputs_of(op: ops.Op) -> Iterable[Value]:
    """Which tile a copy fetches has no bearing on the order."""
    return () if isinstance(op, Step) else operands(op)


def _may_round_otherwise(op: ops.Op) -> bool:
    """A multiplication alone rounds as NumPy's does. It differs only when it is fused with an addition."""
    return (
        isinstance(op, ops.Elementwise)
        and op.result.dtype.is_float
        and op.name not in (*EXACT_ON_FLOATS, "mul")
    )


class _GrowingSlice:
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
