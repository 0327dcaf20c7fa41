"""Lays nested regions out as a flat list with jumps.

The machine always runs the threads that are earliest in this list. A loop's exit lies after its body,
and a branch's join after both its arms, so diverged threads reconverge as soon as they can.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from playground.ir import hardware, ops
from playground.ir.program import Program
from playground.ir.values import Value, Variable
from playground.ir.walk import reads, view_of, walk


@dataclass(eq=False)
class StepPosition:
    position: int = -1


@dataclass(eq=False)
class Branch:
    """Threads for which the condition is `falls_through` carry on, and the others jump."""

    op: ops.If
    falls_through: bool
    other: StepPosition


@dataclass(eq=False)
class Goto:
    to: StepPosition


@dataclass(eq=False)
class LoopInfo:
    op: ops.For | ops.Loop
    head: StepPosition = field(default_factory=StepPosition)
    tail: StepPosition = field(default_factory=StepPosition)
    end: StepPosition = field(default_factory=StepPosition)
    # The loop reads memory that other threads write, so it may be waiting for one of them.
    may_wait: bool = False
    has_atomic: bool = False
    variables: tuple[Variable, ...] = ()
    # Holds the number of iterations that a For has left.
    remaining: Value | None = None

    def contains(self, position: int) -> bool:
        return self.head.position <= position < self.end.position


@dataclass(eq=False)
class LoopEntry:
    loop: LoopInfo


@dataclass(eq=False)
class LoopTest:
    loop: LoopInfo


@dataclass(eq=False)
class LoopBackEdge:
    loop: LoopInfo


@dataclass(eq=False)
class Fork:
    """The producer warps carry on, and the consumer warps start from another place."""

    op: hardware.WarpSpecialise
    consumer: StepPosition


Step = ops.Op | Branch | Goto | Fork | LoopEntry | LoopTest | LoopBackEdge


class Code:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.steps: list[Step] = []
        self.loops: list[LoopInfo] = []
        self._exits: dict[ops.JumpTarget, tuple[StepPosition, StepPosition]] = {}
        self._region(program.body)
        self.steps.append(ops.Return(span=program.span))

    def _mark(self, place: StepPosition) -> None:
        place.position = len(self.steps)

    def _region(self, region: ops.Region) -> None:
        for op in region:
            match op:
                case ops.If():
                    self._if(op)
                case ops.For() | ops.Loop():
                    self._loop(op)
                case ops.Block(target, body):
                    end = StepPosition()
                    self._exits[target] = end, end
                    self._region(body)
                    self._mark(end)
                case hardware.WarpSpecialise():
                    self.steps.append(fork := Fork(op, StepPosition()))
                    self._region([*op.producer, ops.Return(span=op.span)])
                    self._mark(fork.consumer)
                    self._region(op.consumer)
                case ops.Break(target) | ops.Continue(target):
                    self.steps.append(Goto(self._exits[target][isinstance(op, ops.Continue)]))
                case _:
                    self.steps.append(op)

    def _if(self, op: ops.If) -> None:
        # Threads that are about to return must have done so before the others reach a barrier.
        swap = _waits_for_others(op.then) and any(
            isinstance(inner, ops.Return) for inner in walk(op.otherwise)
        )
        first, second = (op.otherwise, op.then) if swap else (op.then, op.otherwise)
        other, end = StepPosition(), StepPosition()
        self.steps.append(Branch(op, not swap, other))
        self._region(first)
        if second:
            self.steps.append(Goto(end))
        self._mark(other)
        self._region(second)
        self._mark(end)

    def _loop(self, op: ops.For | ops.Loop) -> None:
        loop = LoopInfo(op)
        inner = list(walk(op.body))
        if isinstance(op, ops.For):
            loop.remaining = Value(op.index.type)
        else:
            views = [
                view for step in inner if reads(step) and (view := view_of(step)) and view.space != "local"
            ]
            loop.may_wait = any(buffer in self.program.written for view in views for buffer in view.buffers)
            loop.has_atomic = any(isinstance(step, ops.Atomic) for step in inner)
            loop.variables = tuple({step.variable: 0 for step in inner if isinstance(step, ops.Assign)})
        self.loops.append(loop)
        self._exits[op.target] = loop.end, loop.tail
        self.steps.append(LoopEntry(loop))
        self._mark(loop.head)
        if isinstance(op, ops.For):
            self.steps.append(LoopTest(loop))
        self._region(op.body)
        self._mark(loop.tail)
        self.steps.append(LoopBackEdge(loop))
        self._mark(loop.end)


def _waits_for_others(region: ops.Region) -> bool:
    return any(isinstance(op, ops.ThreadOp) and not isinstance(op, ops.Fence) for op in walk(region))
