"""Runs something many times and takes the seconds of each run: by CUDA events, or by the host's clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from playground.runtime.gpu import Gpu

_SECONDS = 0.2
_FEWEST_RUNS = 3
_MOST_GPU_RUNS = 50
_MOST_HOST_RUNS = 10
_WARM_UP_RUNS = 5
# A run this long is its own warm-up, and on the host is not repeated.
_LONG_SECONDS = 1.0
_MOST_FLUSHES = 32


def _nothing() -> None:
    pass


def between_events(
    gpu: Gpu,
    enqueue: Callable[[], object],
    reset: Callable[[], None] = _nothing,
    waiting: Callable[[], AbstractContextManager[None]] | None = None,
) -> list[float]:
    """GPU time after a warm-up, with the L2 cache flushed. `reset` comes before each run and is not timed."""
    flush_bytes = 2 * gpu.cache_bytes
    flush = gpu.cuda.alloc(flush_bytes)

    def elapsed(first: Any, second: Any) -> float:
        return float(gpu.cuda.get_elapsed_time(first, second)) / 1000

    def measure(runs: int, flushes: int) -> tuple[list[float], int]:
        """Also gives the flushes that would keep the GPU busy until Python has enqueued a whole run."""
        events = [[gpu.cuda.Event() for _ in range(3)] for _ in range(runs)]
        on_host = math.inf
        with waiting() if waiting else _waited_for(gpu):
            for before, start, end in events:
                reset()
                before.record()
                for _ in range(flushes):
                    gpu.runtime.memsetAsync(flush.ptr, 0, flush_bytes, gpu.stream.ptr)
                began = time.perf_counter()
                start.record()
                enqueue()
                end.record()
                on_host = min(on_host, time.perf_counter() - began)
        one_flush = min(elapsed(before, start) for before, start, _ in events) / flushes
        enough = min(_MOST_FLUSHES, 1 + math.ceil(2 * on_host / max(one_flush, 1e-6)))
        return [elapsed(start, end) for _, start, end in events], enough

    seconds, flushes = measure(1, 1)
    if seconds[0] < _LONG_SECONDS:
        seconds, flushes = measure(_WARM_UP_RUNS if seconds[0] < _SECONDS / _WARM_UP_RUNS else 1, 1)
    runs = int(_SECONDS / max(min(seconds), 1e-6))
    return measure(max(_FEWEST_RUNS, min(_MOST_GPU_RUNS, runs)), flushes)[0]


@contextmanager
def _waited_for(gpu: Gpu) -> Iterator[None]:
    yield
    gpu.wait()


def by_the_clock(run: Callable[[], object], reset: Callable[[], None] = _nothing) -> list[float]:
    def once() -> float:
        reset()
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    if (warm_up := once()) > _LONG_SECONDS:
        return [warm_up]
    seconds = [once() for _ in range(_FEWEST_RUNS)]
    while len(seconds) < _MOST_HOST_RUNS and sum(seconds) < _SECONDS:
        seconds.append(once())
    return seconds
