"""Launches on a GPU that are not waited for one by one: their streams, their order and their faults."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from playground.diagnostics import KernelError
from playground.runtime.gpu import Gpu
from playground.runtime.on_gpu import Run
from playground.runtime.plan import Plan
from playground.runtime.statuses import Statuses

_STREAMS = 4

_serials = itertools.count()


@dataclass(eq=False)
class Stream:
    """A CUDA stream. CuPy's launch takes any object that has a `ptr`."""

    ptr: int
    # Keeps it alive.
    owner: Any
    # The event after its last launch, until that launch is seen to have ended.
    newest: EndEvent | None = None
    # Each sync records an event that says its arguments are ready. This is the last one that it waited for.
    ready: Any = None


@dataclass(frozen=True, eq=False)
class EndEvent:
    """A CUDA event that is recorded right after a launch."""

    stream: tuple[int, int]
    serial: int
    event: Any


def newest_of(events: Iterable[EndEvent]) -> list[EndEvent]:
    """A stream keeps its own order, so its newest event is enough."""
    return list({end.stream: end for end in sorted(events, key=lambda end: end.serial)}.values())


@cache
def pool_of(gpu: Gpu) -> list[Stream]:
    streams = [gpu.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    return [Stream(stream.ptr, stream) for stream in streams]


class MonitoredLaunch:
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


class QueuedLaunch(MonitoredLaunch):
    """A launch that is enqueued on one of a pool of streams."""

    def __init__(
        self, gpu: Gpu, plan: Plan, statuses: Statuses, number: int, pool: list[Stream], ready: Any
    ) -> None:
        super().__init__(gpu, plan, statuses, number)
        self._pool, self._ready = pool, ready
        self._stream: Stream | None = None
        self._end: EndEvent | None = None
        # If it has a time limit: the event just before it, and when that was first seen to be passed.
        self._start: Any = None
        self._started_at = math.inf

    def enqueue(self, after: Sequence[EndEvent]) -> EndEvent:
        """Takes the stream of an input if it can, and otherwise an idle one or the least recently used."""
        gpu, pool, ready = self.gpu, self._pool, self._ready
        stream = next((stream for stream in pool if stream.newest in after), None)
        stream = stream or min(pool, key=lambda stream: stream.newest.serial if stream.newest else -1)
        with gpu.in_use():
            events = [end.event for end in after if end.stream != (gpu.number, stream.ptr)]
            if stream.ready is not ready:
                events.append(ready)
            for event in events:
                gpu.runtime.streamWaitEvent(stream.ptr, event.ptr)
            stream.ready, self._stream = ready, stream
            if self.run.time_limit < math.inf:
                self._start = gpu.cuda.Event(disable_timing=True)
                gpu.runtime.eventRecord(self._start.ptr, stream.ptr)
            self.run.enqueue(stream)
            event = gpu.cuda.Event(disable_timing=True)
            gpu.runtime.eventRecord(event.ptr, stream.ptr)
            gpu.queued.add(event)
        stream.newest = self._end = EndEvent((gpu.number, stream.ptr), next(_serials), event)
        return self._end

    def is_busy(self) -> bool:
        with (gpu := self.gpu).in_use():
            if self._stream is None:
                return not self._is_ready()
            if self._end is None:
                # An interrupt came between the launch and its event.
                return not gpu.is_done(gpu.runtime.streamQuery(self._stream.ptr))
            if not gpu.is_done(gpu.runtime.eventQuery(self._end.event.ptr)):
                self._keep_time_limit()
                return True
            gpu.queued.discard(self._end.event)
            if self._stream.newest is self._end:
                self._stream.newest = None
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


def prepare(gpu: Gpu, plans: Sequence[Plan], stream: Stream | None) -> list[QueuedLaunch]:
    """Loads the kernels. They will run after the work now on the current stream and their arrays' streams."""
    with gpu.in_use():
        pool = [stream] if stream else pool_of(gpu)
        statuses, ready = Statuses(gpu, len(plans)), gpu.cuda.Event(disable_timing=True)
        launches = [
            QueuedLaunch(gpu, plan, statuses, number, pool, ready) for number, plan in enumerate(plans)
        ]
        gpu.stream.record(ready)
    return launches
