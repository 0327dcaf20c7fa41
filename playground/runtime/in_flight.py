"""Launches that nobody waits for: `k.launch`, and those that another library captures into a graph.

Each reports to a status of its own, and all raise one flag in the host's memory. So a later launch needs only
to read that flag, and a fault still names its own kernel, line and thread.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from playground.diagnostics import KernelError, Label, LaunchError, interruption
from playground.ir import ops

from . import capture
from .arrays import is_tracing
from .gpu import STOPPING_SECONDS, Gpu, OnStream, stuck
from .keeping import to_hold
from .on_gpu import Run
from .plan import Plan
from .statuses import Statuses

# After this many launches the host waits for the GPU once, and their statuses are used again.
MOST_IN_FLIGHT = 4096
_STATUSES_AT_A_TIME = 64


class Started(Protocol):
    """A launch that is in flight."""

    @property
    def plan(self) -> Plan: ...

    def failure(self, head: np.void) -> KernelError | None: ...


@dataclass
class _Captured:
    """What the launches of one graph need for as long as it can be replayed."""

    lifetime: capture.GraphLifetime
    statuses: list[Statuses] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)


class InFlight:
    """One GPU's launches since the last `synchronize`. Its methods are called with the GPU's lock held."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._pinned = gpu.cuda.alloc_pinned_memory(8)
        self._flag = np.frombuffer(self._pinned, np.uint64, 1).data
        self._flag[0] = 0
        self._statuses = Statuses(gpu, MOST_IN_FLIGHT, self._pinned.ptr)
        self._addresses = [self._statuses.address(n) for n in range(MOST_IN_FLIGHT)]
        # The one at position n reports to status n.
        self._runs: list[Started] = []
        # An event after a launch, with the arguments that must stay alive until then.
        self._held: deque[tuple[Any, object]] = deque()
        self._graphs: dict[int, _Captured] = {}
        gpu.wait()

    def status_for(self, launch: Started) -> int:
        """Counts the launch as in flight, and gives the address that it must report to."""
        runs = self._runs
        if self._flag[0] or len(runs) == MOST_IN_FLIGHT:
            self.settle()
        if self._held:
            self._release()
        runs.append(launch)
        return self._addresses[len(runs) - 1]

    def start(
        self,
        run: Run,
        enqueue: Callable[[int], None],
        current: Any,
        streams: Sequence[int],
        arguments: Iterable[Any],
        is_new: bool,
    ) -> None:
        """Chooses the stream for `enqueue`. `current` is CuPy's current one, and `streams` are the arrays'.

        A new run was prepared on `current`, and may have arrays of any library.
        """
        asked, pending = run.plan.stream, self._gpu.unsynchronised
        chosen = asked or current.ptr or next(filter(None, streams), 0)
        others = {*streams, *([current.ptr] if is_new or run.has_cupy_memory else ())} - {chosen}
        for other in others | (pending.keys() - {chosen}) if run.shares_memory else others:
            self._order(other, chosen)
        # A stream is destroyed with its last reference.
        pending[chosen] = pending.get(chosen) or (current, chosen, streams)
        enqueue(chosen)
        self._held.append((end := self._event_on(chosen), to_hold(arguments, chosen)))
        for other in others:
            self._gpu.runtime.streamWaitEvent(other, end.ptr)

    def _event_on(self, stream: int) -> Any:
        event = self._gpu.cuda.Event(disable_timing=True)
        self._gpu.runtime.eventRecord(event.ptr, stream)
        return event

    def _order(self, earlier: int, later: int) -> None:
        event = self._event_on(earlier)
        self._gpu.runtime.streamWaitEvent(later, event.ptr)

    def _release(self) -> None:
        gpu = self._gpu
        while self._held and gpu.is_done(gpu.runtime.eventQuery(self._held[0][0].ptr)):
            self._held.popleft()

    def captured(self, plan: Plan, stream: int) -> Run:
        """A run that lives as long as the graph into which `stream` is being captured."""
        if (number := capture.capture_number(stream)) not in self._graphs:
            self._forget_dead_graphs()
            self._graphs[number] = _Captured(capture.GraphLifetime(stream))
        graph = self._graphs[number]
        if (position := len(graph.runs) % _STATUSES_AT_A_TIME) == 0:
            graph.statuses[len(graph.runs) // _STATUSES_AT_A_TIME :] = [
                Statuses(self._gpu, _STATUSES_AT_A_TIME, self._pinned.ptr)
            ]
        graph.runs.append(run := Run(self._gpu, plan, status_address=graph.statuses[-1].address(position)))
        run.forget_arrays()
        return run

    def _forget_dead_graphs(self) -> None:
        if not self._flag[0]:
            self._graphs = {n: graph for n, graph in self._graphs.items() if not graph.lifetime.is_over()}

    @property
    def is_unsettled(self) -> bool:
        return bool(self._runs or self._flag[0])

    def settle(self, replays_too: bool = False) -> None:
        """Waits for the launches, and raises the first of their faults."""
        gpu = self._gpu
        try:
            try:
                self._wait(replays_too or bool(self._flag[0]))
            except KeyboardInterrupt:
                raise self._interrupted() from None
            except gpu.errors as error:
                names = dict.fromkeys(run.plan.header.name for run in self._runs)
                self._runs.clear()
                raise gpu.explain(error, " or ".join(names)) from None
            fault = self._first_fault() if self._flag[0] else None
        finally:
            if not gpu.is_stuck:
                self._runs.clear()
                self._held.clear()
                gpu.unsynchronised.clear()
        self._forget_dead_graphs()
        if fault:
            raise fault

    def _wait(self, replays_too: bool, most_seconds: float = math.inf) -> bool:
        gpu, has_replays = self._gpu, replays_too and self._graphs
        streams = {*gpu.unsynchronised, *([0, *capture.current_streams()] if has_replays else ())}
        if not all(gpu.poll(partial(gpu.runtime.streamQuery, each), most_seconds) for each in streams):
            return False
        if has_replays:
            # A graph may have been replayed on any stream.
            gpu.runtime.deviceSynchronize()
        return True

    def _all(self) -> Iterator[tuple[Statuses, Sequence[Started]]]:
        yield self._statuses, self._runs
        for graph in self._graphs.values():
            for number, statuses in enumerate(graph.statuses):
                yield statuses, graph.runs[number * _STATUSES_AT_A_TIME :][:_STATUSES_AT_A_TIME]

    def _reports(self) -> list[tuple[Started, np.void]]:
        """Reads every status and clears it."""
        reports: list[tuple[Started, np.void]] = []
        for statuses, runs in self._all():
            reports += zip(runs, statuses.heads(), strict=False)
            statuses.clear()
        self._gpu.wait()
        self._flag[0] = 0
        return reports

    def _first_fault(self) -> KernelError | None:
        for run, head in self._reports():
            if any(head.tobytes()) and (fault := run.failure(head)):
                late = f"Nobody waited for {run.plan.header.name}, so the work after it may be wrong too."
                fault.hint = f"{fault.hint}\n{late}".strip()
                return fault
        return None

    def _interrupted(self) -> BaseException:
        gpu = self._gpu
        for statuses, runs in self._all():
            for number in range(len(runs)):
                gpu.raise_stop_word(statuses.address(number))
        # Until they are seen to end, their arguments are kept, and the next launch looks again.
        self._flag[0], gpu.is_stuck = 1, True
        if not self._wait(True, STOPPING_SECONDS):
            return stuck()
        gpu.is_stuck = False
        for run, head in self._reports():
            if site := int(head["stopped_in"]):
                loop = run.plan.build.final.sites[site - 1].span
                message = f"{run.plan.header.name} was interrupted in the loop at line {loop.line}"
                return interruption(message, Label(loop, "still running"))
        return interruption("the launches were interrupted")


# Of the GPUs that have had such a launch.
in_flight: dict[Gpu, InFlight] = {}


def _in_flight_on(gpu: Gpu) -> InFlight:
    if gpu not in in_flight:
        in_flight[gpu] = InFlight(gpu)
    return in_flight[gpu]


def start(gpu: Gpu, plan: Plan) -> Run:
    with gpu.in_use():
        flight, run = _in_flight_on(gpu), Run(gpu, plan)
        if plan.geometry.blocks:
            streams = [array.stream for array in plan.arrays.values() if array.stream is not None]
            arrays = [a if a.torch_tensor is None else a.torch_tensor for a in plan.arrays.values()]
            run.status_address = flight.status_for(run)
            flight.start(run, lambda on: run.enqueue(OnStream(on)), gpu.stream, streams, arrays, True)
    return run


def prepare_for_capture(gpu: Gpu, plan: Plan, stream: int) -> Run:
    name = plan.header.name
    if on_host := [name for name, array in plan.arguments.arrays.items() if array.on_host]:
        raise LaunchError(
            f"{name} cannot be captured into a graph, because {on_host[0]} is on the host",
            hint="Move it to the GPU before the capture.",
        )
    if printing := [op for op in plan.build.source.all_ops if isinstance(op, ops.Print)]:
        raise LaunchError(
            f"{name} cannot be captured into a graph, because it prints",
            Label(printing[0].span, "the host prints this when the kernel has ended"),
            hint="Remove the line, or store the values to an array.",
        )
    with gpu.in_use():
        return _in_flight_on(gpu).captured(plan, stream)


def settle(gpu: Gpu) -> None:
    """A launch that waits comes after those that did not, and raises their faults."""
    if (flight := in_flight.get(gpu)) and flight.is_unsettled:
        with gpu.in_use():
            flight.settle()


def synchronize() -> None:
    """Waits for every `k.launch`, and for graphs that hold our kernels. Raises the first of their faults."""
    if is_tracing():
        import torch

        torch.compiler.disable(_synchronize)()
    else:
        _synchronize()


def _synchronize() -> None:
    if capture.captured_stream():
        raise LaunchError(
            "pg.synchronize() cannot wait while a stream is being captured", hint="Call it after the replay."
        )
    for gpu, flight in list(in_flight.items()):
        with gpu.in_use():
            flight.settle(replays_too=True)
