"""A launch together with its trace, its code and its timing, as shown for a launch on a magic's line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from playground.diagnostics import KernelError
from playground.runtime.compiled import Compiled
from playground.tracing import tracer

from . import Kernel

# Nobody asked for this trace, so it may take only a few seconds.
_QUICK = replace(tracer.TRACE_LIMITS, work=1e9)
_MOST_COPIED_BYTES = 1 << 32


def launch_and_inspect(kernel: Kernel, args: Any, kwargs: Any) -> Iterator[object]:
    """The results to show, in order. The trace and the timing are taken first, on copies, so the arrays
    change once. The picture need not wait for NVRTC."""
    plan, gpu = kernel._checked_plan(args, kwargs)
    trace: object = "The inputs are too large to copy for a picture. It is the same on smaller ones."
    inputs = (array for buffer, array in plan.arrays.items() if buffer in plan.build.source.read)
    if sum(array.span_bytes for array in inputs) <= _MOST_COPIED_BYTES:
        try:
            trace = tracer.trace(plan, _QUICK, tracer.QUICK_BUDGET)
        except KernelError as error:
            trace = f"There is no picture: {error.message}."
    timing: object = "No timing: the kernel ran on the simulator, whose speed says nothing about a GPU's."
    if gpu is not None:
        try:
            timing = kernel.time(*args, **kwargs)
        except KernelError as error:
            # The launch reports its own fault, and may fit in memory where the copies do not.
            timing = f"No timing: {error.message}."
    yield kernel(*args, **kwargs)
    yield trace
    yield Compiled(plan.build)
    yield timing
