"""A chain that is checked and captured once, and replayed many times."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from playground.diagnostics import Label, LaunchError, OwnershipError, count_of, interruption
from playground.safety.overlap import overlaps

from ..arrays import describe
from ..display import Displayable
from ..gpu import STOPPING_SECONDS, Gpu, stuck
from ..partition import whole
from ..tensors.tensor import Tensor, use_of
from . import loans, scheduler, sites, streams
from .steps import Drive, HostCopy, Planned, Step, copy_to_host, map_arrays


class _CudaGraph:
    """Launches that follow each other on one GPU."""

    def __init__(self, gpu: Gpu, launches: Sequence[Planned]) -> None:
        self._gpu = gpu
        arrays = (whole(array) for launch in launches for array in launch.arrays.values())
        # Those that another library may be working on, on a stream of its own.
        self._shared = list(
            {id(a): a for a in arrays if not isinstance(a, Tensor) or a._storage.is_shared}.values()
        )
        self._streams = [launch.plan.stream for launch in launches if launch.plan.stream is not None]
        with gpu.in_use():
            self._statuses = streams.Statuses(gpu, len(launches))
            self._launches = [
                streams.Watched(gpu, each.plan, self._statuses, n) for n, each in enumerate(launches)
            ]
            stream = gpu.cuda.Stream(non_blocking=True)
            stream.begin_capture()
            try:
                for launch in self._launches:
                    launch.run.enqueue(stream)
            finally:
                self._graph = stream.end_capture()

    def __call__(self) -> None:
        gpu = self._gpu
        with gpu.in_use():
            gpu.wait_for_streams([*self._streams, *(describe("", None, a).stream for a in self._shared)])
            try:
                self._graph.launch()
                gpu.wait()
            except KeyboardInterrupt:
                self._stop()
                raise interruption("the graph was interrupted") from None
            if self._statuses.attention.any():
                fault = self._launches[int(np.argmax(self._statuses.attention != 0))].fault()
                self._statuses.clear()
                if fault is not None:
                    raise fault

    def _stop(self) -> None:
        for launch in self._launches:
            launch.tell_to_stop()
        if not self._gpu.wait(STOPPING_SECONDS):
            _still_running.append(self)
            raise stuck()
        self._statuses.clear()


# Graphs that could not be stopped. Their arrays must never be freed.
_still_running: list[_CudaGraph] = []


class Graph(Displayable):
    """What `op.graph()` returns. Between replays it holds no tensor, so inputs can be given new values."""

    def __init__(self, ticket: loans.Ticket, actions: Sequence[Planned | HostCopy], result: Any) -> None:
        self._ticket, self._result = ticket, result
        launches = [action for action in actions if isinstance(action, Planned)]
        self._launch_count = len(launches)
        self._uses = list(dict.fromkeys(use for each in ticket.history() for use in each.uses))
        self._copies: dict[HostCopy, Any] = {}
        self._parts: list[Callable[[], object]] = []
        for gpu, group in itertools.groupby(actions, _gpu_that_captures):
            if gpu is not None:
                self._parts.append(_CudaGraph(gpu, [each for each in group if isinstance(each, Planned)]))
            else:
                self._parts += [
                    each.run if isinstance(each, Planned) else partial(_copy, each, self._copies)
                    for each in group
                ]

    def replay(self) -> Any:
        """Runs the chain on the present values of its arrays, waits, and returns the op's result."""
        with loans.lock:
            loans.require_free(self._uses, "the graph")
            try:
                for part in self._parts:
                    part()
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


def _copy(copy: HostCopy, copies: dict[HostCopy, Any]) -> None:
    copies[copy] = copy_to_host(copy.source)


def _gpu_that_captures(action: Planned | HostCopy) -> Gpu | None:
    return action.gpu if isinstance(action, Planned) and streams.can_be_queued(action.plan) else None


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
        actions: list[Planned | HostCopy] = []
        started: list[Step] = []
        try:
            result = scheduler.sync(root, Drive(captured=actions, started=started))
        finally:
            # They have ended without running, so nothing may take their results for real ones.
            for step in started:
                step.ticket.end("captured", step.ticket.error or used_up)
    for action in actions:
        for array in map(whole, action.arrays.values() if isinstance(action, Planned) else ()):
            if isinstance(array, Tensor):
                array._storage.stays = True
    return Graph(root.ticket, actions, result)
