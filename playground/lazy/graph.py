"""A chain that is checked and captured once, and replayed many times."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from playground.diagnostics import Label, LaunchError, OwnershipError, count_of, interruption
from playground.runtime import loans, on_gpu, sites
from playground.runtime.arrays import bump_versions, describe, is_cupy
from playground.runtime.call_forms import form_of
from playground.runtime.display import Displayable
from playground.runtime.gpu import STOPPING_SECONDS, Gpu, gpu_holding, stuck
from playground.runtime.partition import use_of, whole
from playground.runtime.statuses import Statuses, can_be_queued
from playground.runtime.tensors.tensor import Tensor
from playground.runtime.watching import launch_watcher
from playground.safety.overlap import overlaps

from . import scheduler, streams
from .steps import Action, Drive, HostCopy, PlannedLaunch, Step, host_result, map_arrays


class _CudaGraph:
    """Launches that follow each other on one GPU."""

    def __init__(self, gpu: Gpu, launches: Sequence[PlannedLaunch]) -> None:
        self._gpu = gpu
        # Whether its statuses are known to be blank. A stop word that stayed set would cut loops short.
        self._is_clean = True
        self._streams = [launch.plan.stream for launch in launches if launch.plan.stream is not None]
        with gpu.in_use():
            self._statuses = Statuses(gpu, len(launches))
            self._nothing_to_report = bytes(self._statuses.attention.nbytes)
            self._launches = [
                streams.MonitoredLaunch(gpu, each.plan, self._statuses, n) for n, each in enumerate(launches)
            ]
            stream = gpu.cuda.Stream(non_blocking=True)
            stream.begin_capture()
            try:
                for launch in self._launches:
                    launch.run.enqueue(stream)
            finally:
                self._graph = stream.end_capture()
            # A replay may be on another stream than the one that the statuses were sent on.
            gpu.wait()

    def __call__(self) -> None:
        """`in_use` takes microseconds during which the GPU would be idle, so the usual case goes without."""
        gpu = self._gpu
        with gpu.lock:
            if (
                self._is_clean
                and not (gpu.is_stuck or self._streams)
                and gpu.runtime.getDevice() == gpu.number
            ):
                try:
                    return self._run()
                except gpu.errors as error:
                    raise gpu.explain(error) from None
            with gpu.in_use():
                if not self._is_clean:
                    if self in _still_running:
                        self._stop()
                    self._statuses.clear()
                gpu.wait_for_streams(self._streams)
                return self._run()

    def _run(self) -> None:
        try:
            self._is_clean = False
            self._graph.launch()
            self._gpu.wait()
        except KeyboardInterrupt:
            self._stop()
            raise interruption("the graph was interrupted") from None
        attention = self._statuses.attention
        if attention.tobytes() == self._nothing_to_report:
            self._is_clean = True
        elif fault := self._launches[int(np.argmax(attention != 0))].fault():
            raise fault

    def _stop(self) -> None:
        # Until it is seen to end, which a second interrupt may prevent.
        _still_running.add(self)
        for launch in self._launches:
            launch.tell_to_stop()
        if not self._gpu.wait(STOPPING_SECONDS):
            raise stuck()
        _still_running.remove(self)


# Graphs that could not be stopped. Their arrays must never be freed.
_still_running: set[_CudaGraph] = set()


def _may_change_elsewhere(array: Any) -> bool:
    """A CuPy array keeps its memory, and its stream is the current one, on which a graph runs too."""
    described = describe("", None, array)
    return described.producer is not None or not (described.on_host or is_cupy(array))


class _SharedArray:
    """Another library may be at work on it, on whatever is its stream now, or have given it new memory."""

    def __init__(self, array: Any) -> None:
        described = describe("", None, array)
        self._array, self._placement = array, described.placement
        self._gpu = None if described.on_host else gpu_holding(described)
        self._read = form_of((array,), {}).read
        self._reading = self._read(None, (array,), {})

    def follow(self) -> None:
        array, gpu = self._array, self._gpu
        if type(array) is Tensor and not array._storage.is_shared:
            return
        reading = self._read(None, (array,), {})
        handles: list[Any] = reading[2] if reading else []
        if not (reading and self._reading and reading[:2] == self._reading[:2]):
            if (now := describe("an array of the graph", None, array)).placement != self._placement:
                raise LaunchError(
                    "an array of this graph has been resized or moved since it was captured",
                    sites.here().span,
                    hint="Capture it again. To give an array new values, use graph.update or copy them in.",
                )
            handles = [now.stream]
        if gpu is not None and handles and handles != [gpu.stream.ptr]:
            with gpu.in_use():
                gpu.wait_for_streams(handles)


class Graph(Displayable):
    """What `op.graph()` returns. Between replays it holds no tensor, so inputs can be given new values."""

    def __init__(self, ticket: loans.Ticket, actions: Sequence[Action], result: Any) -> None:
        self._ticket, self._result = ticket, result
        launches = [action for action in actions if isinstance(action, PlannedLaunch)]
        self._launch_count = len(launches)
        self._uses = list(dict.fromkeys(use for each in ticket.history() for use in each.uses))
        arrays = {id(array): array for launch in launches for array in launch.arrays}
        self._shared = [_SharedArray(array) for array in arrays.values() if _may_change_elsewhere(array)]
        self._torch_outputs = [t for launch in launches for t in launch.plan.written_torch_tensors.values()]
        self._copies: dict[HostCopy, Any] = {}
        self._parts: list[Callable[[], object]] = []
        self._actions = actions
        for gpu, group in itertools.groupby(actions, _gpu_that_captures):
            if gpu is not None:
                self._parts.append(
                    _CudaGraph(gpu, [each for each in group if isinstance(each, PlannedLaunch)])
                )
            else:
                self._parts += [partial(_perform, each, self._copies) for each in group]

    def replay(self) -> Any:
        """Runs the chain on the present values of its arrays, waits, and returns the op's result."""
        with loans.lock:
            loans.require_free(self._uses, "the graph")
            for array in self._shared:
                array.follow()
            bump_versions(self._torch_outputs)
            try:
                if launch_watcher.get() is None:
                    for part in self._parts:
                        part()
                else:
                    # A watcher times each launch as it comes, on the values that it then has.
                    for action in self._actions:
                        _perform(action, self._copies)
                if not self._copies:
                    return self._result
                return map_arrays(self._result, lambda a: self._copies[a] if isinstance(a, HostCopy) else a)
            finally:
                self._copies.clear()

    def update(self, array: Any, values: Any) -> Graph:
        """Copies new values into one of the graph's arrays, as `tensor[...] = values` does."""
        region = use_of(array, "", True).region
        if not any(
            use.region.memory == region.memory and overlaps(use.region.footprint, region.footprint)
            for use in self._uses
        ):
            raise LaunchError(
                "this graph does not use that array",
                sites.here().span,
                hint="A graph keeps the arrays that it was captured with. Pass one, then its values.",
            )
        Tensor(whole(array))[...] = values
        return self

    def __repr__(self) -> str:
        return f"Graph({count_of(self._launch_count, 'launch', 'launches')})"


def _perform(action: Action, copies: dict[HostCopy, Any]) -> None:
    if isinstance(action, PlannedLaunch):
        action.run()
    else:
        copies[action] = host_result(action.source)


def _gpu_that_captures(action: Action) -> Gpu | None:
    if not isinstance(action, PlannedLaunch) or action.gpu is None or not can_be_queued(action.plan):
        return None
    # Inside a CUDA graph, the host could not tell for how long one kernel has run.
    return None if on_gpu.is_guarded(action.gpu, action.plan) else action.gpu


def capture(root: Step) -> Graph:
    site = sites.here()
    with loans.lock:
        loans.require_free(())
        root.ticket.raise_any_error()
        if any(step.ticket.state != "recorded" for step in scheduler.upstream(root)):
            raise OwnershipError(
                "this op has already been run, and an op runs at most once",
                site.span,
                hint="Record it again, and call graph() in place of sync().",
            )
        used_up = OwnershipError(
            "this op has been captured in a graph",
            Label(site.span, "captured here"),
            hint="Call the graph's replay().",
        )
        actions: list[Action] = []
        started: list[Step] = []
        try:
            result = scheduler.sync(root, Drive(captured=actions, started=started))
        finally:
            # They have ended without running, so nothing may take their results for real ones.
            for step in started:
                step.ticket.end("captured", step.ticket.error or used_up)
    for action in actions:
        for array in action.arrays if isinstance(action, PlannedLaunch) else ():
            if isinstance(array, Tensor):
                array._storage.stays = True
    return Graph(root.ticket, actions, result)
