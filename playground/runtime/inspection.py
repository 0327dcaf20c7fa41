"""A launch together with its trace, its code and its timing, as shown for a launch on a magic's line."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.diagnostics import KernelError

from . import tracing
from .kernel import Kernel
from .results import Compiled

# Nobody asked for this trace, so it may take only a few seconds.
_QUICK = replace(tracing.TRACE_LIMITS, work=1e9)
_MOST_COPIED_BYTES = 1 << 32


def launch_and_inspect(kernel: Kernel, args: Any, kwargs: Any) -> list[object]:
    """The results to show, in order. The trace and the timing come first, on copies, so the arrays change
    once."""
    plan, gpu = kernel._checked_plan(args, kwargs)
    trace: object = "The arrays are too large to draw. The picture is the same on smaller ones."
    if (
        sum(array.span_bytes for b, array in plan.arrays.items() if b in plan.build.source.read)
        <= _MOST_COPIED_BYTES
    ):
        try:
            trace = tracing.trace(plan, _QUICK, tracing.QUICK_EFFORT)
        except KernelError as error:
            trace = f"There is no picture: {error.message}."
    timing: object = "No timing: the kernel ran on the simulator, whose speed says nothing about a GPU's."
    if gpu is not None:
        try:
            timing = kernel.time(*args, **kwargs)
        except KernelError as error:
            # The launch reports its own fault, and may fit in memory where the copies do not.
            timing = f"No timing: {error.message}."
    return [kernel(*args, **kwargs), trace, Compiled(plan.build), timing]
