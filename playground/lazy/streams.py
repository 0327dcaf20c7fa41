"""Launches on a GPU that are not waited for one by one: their streams, their order and their faults."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from playground.cuda import status
from playground.diagnostics import KernelError
from playground.ir import ops
from playground.runtime.gpu import Gpu
from playground.runtime.on_gpu import Run
from playground.runtime.plan import Plan

_STREAMS = 4
# A status without its buffer for printing.
_STATUS = np.dtype([("head", status.HEAD), ("attention", "u8")])

_serials = itertools.count()


def can_be_queued(plan: Plan) -> bool:
    """Otherwise the host has work to do just before or after the kernel."""
    return not plan.build.source.has(ops.Print) and not any(a.on_host for a in plan.arrays.values())


class Statuses:
    """A status for each of several launches, so that a fault is laid to the right one."""

    def __init__(self, gpu: Gpu, count: int) -> None:
        self._gpu = gpu
        self._memory = gpu.cuda.alloc(count * _STATUS.itemsize)
        self._pinned = gpu.cuda.alloc_pinned_memory(8 * count)
        self.attention = np.frombuffer(self._pinned, np.uint64, count)
        self._blank = np.zeros(count, _STATUS)
        self._blank["attention"] = self._pinned.ptr + 8 * np.arange(count, dtype=np.uint64)
        self.clear()

    def address(self, number: int) -> int:
        return int(self._memory.ptr + number * _STATUS.itemsize)

    def clear(self) -> None:
        self.attention[:] = 0
        self._gpu.copy(self._memory.ptr, self._blank.ctypes.data, self._blank.nbytes)


@dataclass(eq=False)
class Lane:
    """A stream, as CuPy's launch takes one."""

    ptr: int
    # Keeps it alive.
    owner: Any
    # Of its last launch, until that is seen to have ended.
    newest: Fence | None = None
    # The event that it last waited for, of those that say one sync's arguments are ready.
    ready: Any = None


@dataclass(frozen=True, eq=False)
class Fence:
    """Is passed once a launch has ended."""

    stream: tuple[int, int]
    serial: int
    event: Any


def newest_of(fences: Iterable[Fence]) -> list[Fence]:
    """A stream keeps its own order, so one fence for each is enough."""
    return list({fence.stream: fence for fence in sorted(fences, key=lambda fence: fence.serial)}.values())


@cache
def lanes_of(gpu: Gpu) -> list[Lane]:
    streams = [gpu.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    return [Lane(stream.ptr, stream) for stream in streams]


class Watched:
    """A launch with a status of its own. It keeps its arrays and its module alive."""

    def __init__(self, gpu: Gpu, plan: Plan, statuses: Statuses, number: int) -> None:
        self.gpu, self._statuses, self._number = gpu, statuses, number
        self.run = Run(gpu, plan, status_address=statuses.address(number))
        # It was told to stop because of a display's watchdog.
        self._is_overdue = False

    def tell_to_stop(self) -> None:
        with self.gpu.in_use():
            self.gpu.raise_stop_word(self._statuses.address(self._number))

    def fault(self) -> KernelError | None:
        if not (self._statuses.attention[self._number] or self._is_overdue):
            return None
        with self.gpu.in_use():
            head = self.gpu.read_head(self._statuses.address(self._number))
        return self.run.failure(head)


class Queued(Watched):
    """One that goes to a stream of its own choosing."""

    def __init__(
        self, gpu: Gpu, plan: Plan, statuses: Statuses, number: int, lanes: list[Lane], ready: Any
    ) -> None:
        super().__init__(gpu, plan, statuses, number)
        self._lanes, self._ready = lanes, ready
        self._lane: Lane | None = None
        self._fence: Fence | None = None
        # If it has a time limit: the event just before it, and when that was first seen to be passed.
        self._start: Any = None
        self._started_at = math.inf

    def enqueue(self, after: Sequence[Fence]) -> Fence:
        """Goes on along the stream of an input if it can, and otherwise takes an idle one, or the oldest."""
        gpu, lanes, ready = self.gpu, self._lanes, self._ready
        lane = next((lane for lane in lanes if lane.newest in after), None)
        lane = lane or min(lanes, key=lambda lane: lane.newest.serial if lane.newest else -1)
        with gpu.in_use():
            events = [fence.event for fence in after if fence.stream != (gpu.number, lane.ptr)]
            for event in events + [ready] * (lane.ready is not ready):
                gpu.runtime.streamWaitEvent(lane.ptr, event.ptr)
            lane.ready, self._lane = ready, lane
            if self.run.time_limit < math.inf:
                self._start = gpu.cuda.Event(disable_timing=True)
                gpu.runtime.eventRecord(self._start.ptr, lane.ptr)
            self.run.enqueue(lane)
            event = gpu.cuda.Event(disable_timing=True)
            gpu.runtime.eventRecord(event.ptr, lane.ptr)
            gpu.queued.add(event)
        lane.newest = self._fence = Fence((gpu.number, lane.ptr), next(_serials), event)
        return self._fence

    def is_busy(self) -> bool:
        with (gpu := self.gpu).in_use():
            if self._lane is None:
                return not self._is_ready()
            if self._fence is None:
                # An interrupt came between the launch and its event.
                return not gpu.is_done(gpu.runtime.streamQuery(self._lane.ptr))
            if not gpu.is_done(gpu.runtime.eventQuery(self._fence.event.ptr)):
                self._keep_time_limit()
                return True
            gpu.queued.discard(self._fence.event)
            if self._lane.newest is self._fence:
                self._lane.newest = None
            return False

    def tell_to_stop(self) -> None:
        with self.gpu.in_use():
            if self._is_ready():
                super().tell_to_stop()

    def _keep_time_limit(self) -> None:
        gpu, now = self.gpu, time.perf_counter()
        if self._start is not None and gpu.is_done(gpu.runtime.eventQuery(self._start.ptr)):
            self._started_at = min(self._started_at, now)
            if now - self._started_at > self.run.time_limit and not self._is_overdue:
                self._is_overdue = True
                self.tell_to_stop()

    def _is_ready(self) -> bool:
        """Until then its status has not arrived, and earlier work may be using that memory of the pool."""
        return self.gpu.is_done(self.gpu.runtime.eventQuery(self._ready.ptr))


def prepare(gpu: Gpu, plans: Sequence[Plan], lane: Lane | None) -> list[Queued]:
    """Loads the kernels. They will run after the work now on the current stream and their arrays' streams."""
    with gpu.in_use():
        lanes = [lane] if lane else lanes_of(gpu)
        statuses, ready = Statuses(gpu, len(plans)), gpu.cuda.Event(disable_timing=True)
        launches = [Queued(gpu, plan, statuses, number, lanes, ready) for number, plan in enumerate(plans)]
        gpu.stream.record(ready)
    return launches
