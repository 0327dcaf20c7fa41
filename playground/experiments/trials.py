"""Runs one contender for its result, times it, and leaves its arrays as they were."""

from __future__ import annotations

import io
import numbers
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from playground.diagnostics import MeasurementError, a_or_an
from playground.ir.types import Array
from playground.kernel import Kernel
from playground.runtime.arrays import ArrayArgument, describe, is_array
from playground.runtime.gpu import gpu_holding
from playground.runtime.partition import whole
from playground.runtime.results import Launch
from playground.runtime.snapshots import Snapshot, blank, host_copy
from playground.runtime.watching import watching
from playground.safety.ownership import Placement
from playground.timing.ceilings import measure_ceilings
from playground.timing.launches import measure
from playground.timing.stopwatch import between_events, by_the_clock
from playground.timing.timing import Timing, in_sequence

from .agreement import Result
from .calls import BoundCall
from .captures import captured_arrays


@dataclass(frozen=True)
class WrittenArray:
    array: ArrayArgument
    # Whether the launch that first wrote it also read it.
    is_read: bool


@dataclass(eq=False)
class ContenderRun:
    name: str
    call: BoundCall
    # Set by `run`.
    returned: Any = None
    result: list[Array] = field(default_factory=list)
    precisions: set[str] = field(default_factory=set)
    outputs: dict[Placement, WrittenArray] = field(default_factory=dict)
    launches: list[Timing] = field(default_factory=list)
    _result_arrays: list[ArrayArgument] = field(default_factory=list)

    def run(self, keep_result: bool, outputs_of_others: dict[Placement, WrittenArray]) -> None:
        """The result is what the call returns, or else what it writes. Its launches are timed on the way."""
        function = self.call.function
        if isinstance(function, Kernel) and not keep_result:
            self.launches = [
                measure(*function._checked_plan(self.call.args, self.call.kwargs), simulate=False)
            ]
            return
        self._run_once(keep_result, outputs_of_others, blank_outputs=keep_result)
        if keep_result and self.launches and _arrays_in(self.name, self.returned):
            # The function may have filled an output itself, before its launch.
            self._run_once(keep_result, outputs_of_others, blank_outputs=False)
        elif (
            keep_result and outputs_of_others and not (self.launches or _arrays_in(self.name, self.returned))
        ):
            self._run_in_place(outputs_of_others)

    def _run_in_place(self, outputs: dict[Placement, WrittenArray]) -> None:
        """Its result is what it leaves in a kernel's outputs, so they start as they did for the kernel."""
        with self._undone(outputs):
            for output in outputs.values():
                if not output.is_read:
                    blank(output.array)
            self.call()
            self.result = list(map(host_copy, self._result_arrays))

    def _run_once(
        self, keep_result: bool, outputs_of_others: dict[Placement, WrittenArray], blank_outputs: bool
    ) -> None:
        timed: dict[Hashable, Timing] = {}
        self.launches, self.outputs = [], {}

        def before_launch(kernel: Kernel, args: Any, kwargs: Any) -> None:
            plan, gpu = kernel._checked_plan(args, kwargs)
            if (key := (plan.build, plan.geometry, *plan.scalars.values())) not in timed:
                timed[key] = measure(plan, gpu, simulate=False)
            self.launches.append(timed[key])
            program = plan.build.source
            # Inputs of 8-bit floats are exact, and a tolerance that suited such results would pass anything.
            self.precisions |= {each.dtype.name for each in plan.arrays.values() if not each.dtype.is_fp8}
            if work := timed[key].work:
                self.precisions |= {unit.split()[-1] for unit in work.operations}
            for buffer, array in plan.outputs.items():
                if array.placement not in self.outputs:
                    self.outputs[array.placement] = WrittenArray(array, buffer in program.read)
                    snapshots.append(Snapshot(array))
                    if blank_outputs and buffer not in program.read:
                        blank(array)

        with self._undone(outputs_of_others) as snapshots, watching(before_launch):
            self.returned = self.call()
            written = self.outputs or outputs_of_others
            self._result_arrays = _arrays_in(self.name, self.returned) or [
                each.array for each in written.values()
            ]
            self.precisions |= {array.dtype.name for array in self._result_arrays}
            self.result = list(map(host_copy, self._result_arrays)) if keep_result else []

    @contextmanager
    def _undone(self, outputs_of_others: dict[Placement, WrittenArray]) -> Iterator[list[Snapshot]]:
        """Another library's function may write to any array that it is given or that it names."""
        arrays = {}
        if not isinstance(self.call.function, Kernel):
            reachable = [*self._arguments(), *captured_arrays(self.call.function)]
            reachable += [output.array for output in outputs_of_others.values()]
            arrays = {array.placement: array for array in reachable}
        snapshots = [Snapshot(array) for array in arrays.values() if not array.placement.read_only]
        try:
            with redirect_stdout(io.StringIO()):
                yield snapshots
        finally:
            for snapshot in reversed(snapshots):
                snapshot.restore()

    def as_result(self) -> Result:
        return Result(self.name, self.result, self.precisions)

    def _arguments(self) -> list[ArrayArgument]:
        given = map(whole, (*self.call.args, *self.call.kwargs.values()))
        return [describe(f"an argument of {self.name}", None, each) for each in given if is_array(each)]

    def timing(self, outputs_of_others: dict[Placement, WrittenArray], beside: Timing | None) -> Timing:
        """The time of its launches. If it has none, that of the whole call, credited with `beside`'s work."""
        if self.launches:
            return in_sequence(self.name, self.launches)
        work = replace(beside.work, traffic=()) if beside and beside.work else None
        on_gpu = [array for array in self._result_arrays if not array.on_host]
        # JAX returns before its work is done, and names no stream. Only asking for an array waits for it.
        must_ask = any(array.capsule is not None for array in self._result_arrays)

        def call() -> None:
            returned = self.call()
            if must_ask:
                _arrays_in(self.name, returned)

        with self._undone(outputs_of_others):
            if not on_gpu:
                return Timing(self.name, "cpu", "CPU", tuple(by_the_clock(call)), work, launches=0)
            gpu = gpu_holding(on_gpu[0])
            with gpu.in_use():
                streams = {array.stream for array in on_gpu}

                def enqueue() -> None:
                    gpu.hold_back(streams)
                    if must_ask:
                        # Its own stream cannot be held back, and must not start before the clock does.
                        gpu.wait()
                    call()
                    gpu.wait_for_streams(streams)

                samples = tuple(between_events(gpu, enqueue))
        ceilings = measure_ceilings(gpu, work.operations if work else ())
        return Timing(self.name, "gpu", gpu.name, samples, work, ceilings, launches=0)


def _arrays_in(name: str, returned: Any) -> list[ArrayArgument]:
    returned = whole(returned)
    if isinstance(returned, dict):
        returned = tuple(returned.values())
    if isinstance(returned, list) and returned and all(isinstance(each, numbers.Real) for each in returned):
        returned = np.array(returned)
    if isinstance(returned, tuple | list):
        return [array for each in returned for array in _arrays_in(name, each)]
    if isinstance(returned, numbers.Real | np.generic):
        returned = np.asarray(returned)
    return [describe(f"the result of {name}", None, returned)] if is_array(returned) else []


def require_result(trial: ContenderRun) -> None:
    if not trial.result:
        kind = (
            "nothing" if isinstance(trial.returned, Launch | None) else a_or_an(type(trial.returned).__name__)
        )
        raise MeasurementError(
            f"{trial.name} returns {kind}, so its result cannot be checked",
            hint="Let it return its array or number, or pass check=False.",
        )
