"""Times a checked launch, on copies of its outputs."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np

from playground.ir.types import Buffer
from playground.runtime.gpu import Gpu
from playground.runtime.on_gpu import Run
from playground.runtime.on_simulator import simulate_checked, stage
from playground.runtime.plan import Plan
from playground.simulator import GlobalArray

from .ceilings import measure_ceilings
from .stopwatch import between_events, by_the_clock
from .timing import SIMULATOR, Timing
from .work import count_work


def measure(plan: Plan, gpu: Gpu | None, simulate: bool = True, in_a_row: int = 1) -> Timing:
    """With no GPU and `simulate=False`, nothing runs, and the result has only the counts of work.

    On a GPU, each sample is the mean of `in_a_row` launches, of which only the first finds the cache empty.
    """
    name, build = plan.header.name, plan.build
    if gpu is None:
        samples = _simulator_samples(plan) if simulate else []
        timing = Timing(name, "sim", SIMULATOR, tuple(samples), count_work(plan), None, build.seconds)
        return replace(timing, checked_lines=plan.checked_lines)
    samples, copy_seconds = _gpu_samples(gpu, plan, in_a_row)
    work = count_work(plan)
    ceilings = measure_ceilings(gpu, work.operations)
    timing = Timing(name, "gpu", gpu.name, tuple(samples), work, ceilings, build.seconds, copy_seconds)
    return replace(timing, checked_lines=plan.checked_lines)


def _gpu_samples(gpu: Gpu, plan: Plan, in_a_row: int) -> tuple[list[float], float]:
    """The seconds of each run, and those that a launch would spend copying host arrays in and out."""
    with gpu.in_use():
        launch, program = Run(gpu, plan, copy_outputs=True), plan.build.lowered
        launch.settle_symbols()
        outputs = {buffer: array for buffer, array in launch.arrays.items() if buffer in program.written}
        # A kernel that reads its outputs must find the same values in them every time.
        originals = {buffer: launch.duplicate(buffer) for buffer in outputs if buffer in program.read}

        def reset() -> None:
            for buffer, original in originals.items():
                gpu.copy(launch.addresses[buffer], original, outputs[buffer].span_bytes)

        def enqueue() -> None:
            for _ in range(in_a_row):
                launch.enqueue()

        if launch.time_limit < math.inf:
            # The timed runs are enqueued many at a time, where the limit for one cannot be applied.
            launch.run_once(quiet=True)
        seconds = between_events(gpu, enqueue, reset, lambda: launch.watched(quiet=True))
        for buffer, array in outputs.items():
            if array.on_host:
                # Filled first, or the copy would also pay for the first touch of each page.
                landing = np.ones(array.span_bytes, np.uint8)
                start = time.perf_counter()
                gpu.copy_out(landing, launch.addresses[buffer])
                launch.copy_seconds += time.perf_counter() - start
        return [each / in_a_row for each in seconds], launch.copy_seconds


def _simulator_samples(plan: Plan) -> list[float]:
    staged: dict[Buffer, GlobalArray] = {}

    def simulate_once() -> None:
        if fault := simulate_checked(plan, plan.build.source, staged).fault:
            raise fault

    return by_the_clock(simulate_once, lambda: staged.update(stage(plan, copy_outputs=True)))
