"""Simulates the launches of an answer, within a budget of steps, and notes what they do."""

from __future__ import annotations

import io
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from playground.diagnostics import (
    KernelError,
    KernelFault,
    OwnershipError,
    RaceError,
    Span,
    UnprovedError,
)
from playground.experiments.calls import BoundCall
from playground.ir.types import Array, Buffer
from playground.kernel import Kernel
from playground.runtime import backend, on_simulator
from playground.runtime.plan import Plan
from playground.runtime.proofs import traceable
from playground.runtime.watching import watching
from playground.simulator import GlobalArray, Limits, Outcome, Recorder, simulate
from playground.simulator.memory import Memory, Touch
from playground.simulator.recorder import kind_of
from playground.tracing import tracer

# Limits count steps and not seconds, so a verdict is the same on every machine.
_LEAST_ITERATIONS = 2_000
_ITERATIONS_PER_ELEMENT = 8
_LEAST_WORK = 3e8
_WORK_PER_ELEMENT = 1e5
_MOST_LAUNCHES = 256
_MOST_PYTHON_LINES = 1_000_000

# An access in the source, by its line and text.
Access = tuple[int, str]


def _access(span: Span) -> Access:
    return span.line, span.text


@dataclass
class Observed:
    """What an answer did on one size."""

    # Whether the outputs hold all that it computes.
    finished: bool = False
    # What makes it unsafe, and what keeps it from running at all.
    hazard: KernelError | None = None
    failure: Exception | None = None
    opt_outs: list[Span] = field(default_factory=list)
    checked_lines: list[int] = field(default_factory=list)
    printed: str = ""
    launches: int = 0
    # For "reads", "writes", "sectors" and "passes": how many each access in the source has taken.
    costs: dict[str, Counter[Access]] = field(default_factory=lambda: defaultdict(Counter))
    # If the answer is a single kernel: its launch, and the last thread to write each element of each
    # argument.
    plan: Plan | None = None
    writers: dict[str, Array] = field(default_factory=dict)


class _Stop(BaseException):
    """Ends a function whose launch has gone wrong. Its own `except Exception` must not catch this."""


class _ElementCounter(Recorder):
    """Counts the elements that are accessed, which is much quicker than counting sectors and passes."""

    def __init__(self, arrays: dict[Buffer, GlobalArray], costs: dict[str, Counter[Access]]) -> None:
        super().__init__(arrays)
        self.elements = costs
        self.writers: dict[Buffer, Array] = {}

    def observe(self, touch: Touch) -> None:
        if (buffer := touch.memory.buffer).space != "global":
            return
        is_read = kind_of(touch.op) == "load"
        self.elements["reads" if is_read else "writes"][_access(touch.op.span)] += touch.flat_positions.size
        if not is_read:
            if buffer not in self.writers:
                self.writers[buffer] = np.full(touch.memory.data.size, -1)
            self.writers[buffer][touch.flat_positions] = touch.flat_threads

    def observe_boxes(self, op: Any, memory: Memory, positions: Array, threads: Array) -> None:
        self.elements["reads"][_access(op.span)] += int(np.count_nonzero(positions >= 0))


def observe(call: BoundCall, with_traffic: bool) -> Observed:
    """Runs a kernel, or a function that launches kernels, on the simulator, even if it is unsafe."""
    seen = Observed()
    try:
        with backend.use("sim"):
            if isinstance(call.function, Kernel):
                _run_kernel(seen, call, with_traffic)
            else:
                _run_function(seen, call, with_traffic)
    except _Stop:
        pass
    except (OwnershipError, RaceError, UnprovedError, KernelFault) as error:
        seen.hazard = seen.hazard or error
    except (Exception, SystemExit) as error:
        seen.failure = error if isinstance(error, Exception) else RuntimeError("the answer called exit()")
    return seen


def _run_kernel(seen: Observed, call: BoundCall, with_traffic: bool) -> None:
    plan, counter, outcome = _simulate_on_copies(seen, call, with_traffic)
    seen.plan, seen.printed = plan, outcome.printed
    seen.finished = outcome.finished_blocks == plan.geometry.blocks
    for name, view in plan.build.source.arrays.items():
        if (buffer := view.buffers[0]) in counter.writers:
            array = plan.arguments.arrays[name]
            array.owner[...] = array.shaped(counter.arrays[buffer].flat)
            seen.writers[name] = array.shaped(counter.writers[buffer])


def _run_function(seen: Observed, call: BoundCall, with_traffic: bool) -> None:
    def before_launch(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if seen.launches == _MOST_LAUNCHES:
            seen.hazard = _endless(f"is still going after {_MOST_LAUNCHES} launches", None)
        else:
            _simulate_on_copies(seen, BoundCall(kernel, args, kwargs), with_traffic)
        if seen.hazard is not None:
            raise _Stop

    printed = io.StringIO()
    try:
        with watching(before_launch), _lines_counted(seen, call.function), redirect_stdout(printed):
            call()
    finally:
        seen.printed = printed.getvalue()
    seen.finished = True


@contextmanager
def _lines_counted(seen: Observed, function: Callable[..., Any]) -> Iterator[None]:
    """Ends an endless loop in the Python of the function's own cell or file."""
    file, lines = getattr(getattr(function, "__code__", None), "co_filename", None), 0

    def count(frame: FrameType, _event: str, _argument: object) -> Any:
        nonlocal lines
        if frame.f_code.co_filename != file:
            return None
        if (lines := lines + 1) > _MOST_PYTHON_LINES:
            seen.hazard = _endless(f"is still at line {frame.f_lineno} after {lines - 1:,} steps", None)
            raise _Stop
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def _simulate_on_copies(
    seen: Observed, call: BoundCall, with_traffic: bool
) -> tuple[Plan, _ElementCounter, Outcome]:
    """Simulates a launch on copies of its outputs."""
    kernel = call.function
    assert isinstance(kernel, Kernel)
    plan, _ = kernel._plan(call.args, call.kwargs)
    plan.require_single_owners()
    program = plan.build.source
    seen.launches += 1
    seen.opt_outs += program.opt_outs
    elements = sum(array.span for array in plan.arrays.values())
    limits = Limits(
        _LEAST_ITERATIONS + _ITERATIONS_PER_ELEMENT * elements, _LEAST_WORK + _WORK_PER_ELEMENT * elements
    )
    counter = _ElementCounter(on_simulator.stage(plan, copy_outputs=True), seen.costs)
    outcome = simulate(program, plan.geometry, counter.arrays, plan.scalars, counter, limits)
    is_finished = outcome.finished_blocks == plan.geometry.blocks
    if is_finished or outcome.fault or outcome.divergences:
        seen.hazard = next(iter(outcome.findings), None)
    else:
        seen.hazard = _endless("is still running", outcome.stopped_in)
    if seen.hazard is None:
        try:
            seen.checked_lines += kernel._checked_plan(call.args, call.kwargs)[0].checked_lines
        except (RaceError, UnprovedError) as refusal:
            seen.hazard = refusal
    if with_traffic and is_finished:
        costs = tracer.trace(traceable(plan), budget=math.inf)._recording.recorder.costs
        for site, cost in costs.items():
            kind = "sectors" if site.buffer.served_from == "global" else "passes"
            seen.costs[kind][_access(site.span)] += cost.transactions
    return plan, counter, outcome


def _endless(problem: str, loop: Span | None) -> KernelFault:
    return KernelFault(
        f"{'this loop' if loop else 'the answer'} {problem}, so the checker has stopped it",
        loop,
        hint="It took far more steps than the task needs. Check that each loop's condition can become false.",
    )
