"""Follows every path through a kernel, with only the counts of stages as its state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from playground.analysis.slices import data_slice
from playground.diagnostics import KernelError, Label, OwnershipError, RaceError, UnprovedError
from playground.ir import ops, protocol
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.protocol import Step, Subject, subject_of
from playground.ir.types import Number
from playground.ir.values import Value
from playground.ir.walk import operands, walk

from .concrete_runs import TooLongError, ViolationError, run_concretely
from .slicing import OrderSlice, slice_of_steps

_MOST_UNROLLED_STEPS = 64
_NOTHING_RAN = "Nothing was launched."


def require_order(program: Program, geometry: Geometry, scalars: Mapping[Value, Number]) -> None:
    for candidate in _candidates(program):
        reason = "loaded values, rounded floats or the thread's index decide which steps are taken"
        try:
            if candidate.part is not None:
                run_concretely(candidate.part, geometry, scalars)
                continue
        except ViolationError as violation:
            if violation.op in candidate.certain or (
                candidate.part and candidate.part.is_exact(violation.op)
            ):
                raise _refusal(violation.error) from None
            raise _unproved(violation.error, "that is what happens if this line is reached") from None
        except TooLongError:
            reason = "this launch's loops are too long and too irregular to follow to their end"
        for error in candidate.certain.values():
            raise _refusal(error)
        raise _unproved(candidate.first, reason)


@dataclass(frozen=True)
class _SuspectPath:
    """A pipeline or barrier that is out of order on some path."""

    first: RaceError
    # The ops that are out of order on every path to them.
    certain: dict[ops.Op, RaceError]
    part: OrderSlice | None


def _refusal(error: RaceError) -> RaceError:
    return RaceError(error.message, *error.labels, hint=f"{error.hint} {_NOTHING_RAN}")


def _unproved(error: RaceError, reason: str) -> UnprovedError:
    return UnprovedError(
        f"it cannot be ruled out that {error.message}",
        Label(error.labels[0].span, reason),
        *error.labels[1:],
        hint=f"{error.hint}\nTake the same steps on every path: a copy beyond the array's end is harmless, "
        "so it needs no guard.\n"
        f"No opt-out lifts this check, since a mistake could hang the GPU. {_NOTHING_RAN}",
    )


@lru_cache(maxsize=256)
def _candidates(program: Program) -> list[_SuspectPath]:
    _require_unwritten_sources(program)
    candidates = []
    for subject in dict.fromkeys(filter(None, map(subject_of, program.all_ops))):
        paths = _Paths(subject, _ticket_holders(program, subject))
        paths.region(program.body, {_Counts(): frozenset()})
        if paths.violations:
            certain = {op: error for op, error in paths.violations.items() if op not in paths.passed}
            part = slice_of_steps(program, subject, paths.holders)
            candidates.append(_SuspectPath(next(iter(paths.violations.values())), certain, part))
    return candidates


def _ticket_holders(program: Program, subject: Subject) -> frozenset[Value]:
    """The values and variables through which a ticket may come to a read."""
    reads = (op for op in program.all_ops if isinstance(op, ops.PipelineRead) and op.pipeline is subject)
    return data_slice(
        program.dependence,
        (op.ticket for op in reads),
        lambda op: operands(op) if isinstance(op, ops.Assign | ops.Read) else (),
    ).needed


def _require_unwritten_sources(program: Program) -> None:
    for op in program.all_ops:
        for window in op.windows if isinstance(op, ops.PipelineCopy) else ():
            for buffer in program.written.intersection(window.view.buffers):
                writer = program.dependence.writers[buffer][0]
                raise OwnershipError(
                    f"a pipeline copies from {buffer.name}, which the kernel also writes",
                    Label(op.span, "reads it at some time before the wait"),
                    Label(writer.span, "writes it"),
                    hint=f"Write the results to a separate array. {_NOTHING_RAN}",
                )


class _Counts(NamedTuple):
    coming: int = 0
    held: int = 0
    # The start of the loop over tiles() that has the pipeline.
    loop: ops.Op | None = None


# What a ticket may stand for: the nth oldest of the held stages, the op that released its stage, or nothing.
_Fate = int | ops.Op | None
_Tickets = frozenset[tuple[Value, _Fate]]
# Every state that some path can be in at one point of the program.
_States = dict[_Counts, _Tickets]


def _union(*parts: _States) -> _States:
    merged: _States = {}
    for states in parts:
        for counts, tickets in states.items():
            merged[counts] = merged.get(counts, frozenset()) | tickets
    return merged


def _with(tickets: _Tickets, holder: Value, fates: list[_Fate]) -> _Tickets:
    return frozenset([*(pair for pair in tickets if pair[0] is not holder), *((holder, f) for f in fates)])


def _fates(tickets: _Tickets, holder: Value) -> list[_Fate]:
    return [fate for value, fate in tickets if value is holder]


def _released(tickets: _Tickets, count: int, op: ops.Op) -> _Tickets:
    return frozenset(
        (value, (op if fate < count else fate - count) if isinstance(fate, int) else fate)
        for value, fate in tickets
    )


@dataclass
class _Paths:
    """Follows one pipeline or barrier along every path. A path ends at its first violation."""

    subject: Subject
    holders: frozenset[Value]
    violations: dict[ops.Op, RaceError] = field(default_factory=dict)
    # The ops that are in order on some path.
    passed: set[ops.Op] = field(default_factory=set)
    jumps: dict[tuple[type, ops.JumpTarget], _States] = field(default_factory=lambda: defaultdict(dict))
    last_taker: ops.Op | None = None

    def region(self, region: ops.Region, states: _States) -> _States:
        for op in region:
            states = self.op(op, states) if states else states
        return states

    def op(self, op: ops.Op, states: _States) -> _States:
        match op:
            case ops.If(_, then, otherwise):
                return _union(self.region(then, states), self.region(otherwise, states))
            case ops.For() | ops.Loop():
                return _union(self.loop(op, states), self.jumps.pop((ops.Break, op.target), {}))
            case ops.Block(target, body):
                return _union(self.region(body, states), self.jumps.pop((ops.Break, target), {}))
            case ops.Break(target) | ops.Continue(target):
                self.jumps[type(op), target] = _union(self.jumps[type(op), target], states)
                return {}
            case ops.Return():
                # The generated code waits for a block's remaining copies before the block ends.
                return {}
            case ops.Declare(variable) if variable in self.holders:
                return {counts: _with(tickets, variable, [None]) for counts, tickets in states.items()}
            case ops.Assign(holder, source) | ops.Read(holder, source) if holder in self.holders:
                return {counts: _with(t, holder, _fates(t, source)) for counts, t in states.items()}
            case ops.PipelineRead() if op.pipeline is self.subject:
                self.read(op, states)
            case _ if isinstance(op, Step) and subject_of(op) is self.subject:
                stepped = _union(*(self.step(op, *state) for state in states.items()))
                if isinstance(op, ops.PipelineWait | ops.BarrierArrive):
                    self.last_taker = op
                return stepped
        return states

    def loop(self, op: ops.For | ops.Loop, states: _States) -> _States:
        def iteration(start: _States) -> _States:
            return _union(self.region(op.body, start), self.jumps.pop((ops.Continue, op.target), {}))

        steps = _constant_steps(op)
        if steps is not None and not steps[_MOST_UNROLLED_STEPS:] and self.has_steps(op):
            for _ in steps:
                states, before = iteration(states), states
                if states == before:
                    break
            return states
        states = iteration(states) if steps else states
        while (more := _union(states, iteration(states))) != states:
            states = more
        return states if isinstance(op, ops.For) else {}

    def has_steps(self, loop: ops.For | ops.Loop) -> bool:
        return any(isinstance(op, Step) and subject_of(op) is self.subject for op in walk(loop.body))

    def read(self, op: ops.PipelineRead, states: _States) -> None:
        for tickets in states.values():
            fates = _fates(tickets, op.ticket) or [None]
            if any(isinstance(fate, int) for fate in fates):
                self.passed.add(op)
            if wrong := [fate for fate in fates if not isinstance(fate, int)]:
                release = min(filter(None, wrong), key=lambda fate: fate.span.line, default=None)
                self.violations.setdefault(op, protocol.bad_read(op, "every block", release))

    def step(self, op: Step, counts: _Counts, tickets: _Tickets) -> _States:
        automatic = isinstance(op, ops.PipelineOp) and op.automatic
        if isinstance(op, ops.PipelineDrain):
            return {_Counts(): _released(tickets, op.pipeline.stages, op)}
        if automatic and isinstance(op, ops.PipelineWait):
            return {counts: _with(_released(tickets, 1, op), op.result, [0])}
        if automatic:
            return {counts: tickets}
        if counts.loop is not None:
            raise _taken(op, counts.loop)
        coming, held, _ = counts
        if protocol.slack(op, coming, held) < 0:
            self.violations.setdefault(
                op, protocol.violation(op, coming, held, "every block", self.last_taker)
            )
            return {}
        self.passed.add(op)
        if isinstance(op, ops.PipelineWait):
            tickets = _with(tickets, op.result, [held])
        elif isinstance(op, ops.PipelineRelease):
            tickets = _released(tickets, 1, op)
        loop = op if isinstance(op, ops.PipelineHandOver) else None
        return {_Counts(*protocol.after(op, coming, held), loop): tickets}


def _constant_steps(op: ops.For | ops.Loop) -> range | None:
    if isinstance(op, ops.For):
        start, stop, step = (bound.constant for bound in (op.start, op.stop, op.step))
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step:
            return range(start, stop, step)
    return None


def _taken(op: Step, loop: ops.Op) -> KernelError:
    name = subject_of(op)
    return RaceError(
        f"{name} is used while a loop over its tiles() has it",
        Label(op.span, "this would upset the loop's order"),
        Label(loop.span, "this loop copies, waits and releases by itself, until its end or a break"),
        hint=f"Leave this out, or declare a second pipeline. {_NOTHING_RAN}",
    )
