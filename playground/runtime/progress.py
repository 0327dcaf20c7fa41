"""A line on stderr that shows how far a long compile, simulation or sweep has got, and then goes away."""

from __future__ import annotations

import _thread
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playground.diagnostics import Span
from playground.ir.program import Program
from playground.simulator.run import Progress

from .stopping import interrupt_if_requested

QUIET_SECONDS = 2.0
_BAR_CELLS = 20
_TICK_SECONDS = 0.25


@contextmanager
def _passing_line(quiet_seconds: float) -> Iterator[Callable[[str], None]]:
    start, width = time.monotonic(), 0

    def show(text: str) -> None:
        nonlocal width
        if time.monotonic() - start >= quiet_seconds:
            width = max(width, len(text))
            print(f"\r{text:<{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def progress_line(program: Program, blocks: int, block_threads: int) -> Iterator[Progress]:
    start, due = time.monotonic(), QUIET_SECONDS

    def report(finished_blocks: int, loop: Span | None, threads_past: int) -> None:
        nonlocal due
        interrupt_if_requested()
        if (elapsed := time.monotonic() - start) >= due:
            due = int(elapsed) + 1
            where = f", in the loop at line {loop.line}" if loop else ""
            if threads_past and program.track == "simt":
                where += f", which {threads_past:,} of {blocks * block_threads:,} threads are past"
            done = f"{finished_blocks:,} of {blocks:,} blocks done"
            show(f"Simulating {program.name}: {done} after {elapsed:.0f} s{where}")

    with _passing_line(0) as show:
        yield report


class _Ticker:
    """Calls the oldest of some functions now and then, from a thread that ends when none is left.

    Most compiles end before the first tick, so they must not have to wait for a thread to start or to end.
    """

    def __init__(self) -> None:
        self._lock, self._is_ticking = threading.Lock(), False
        self._calls: list[Callable[[], None]] = []

    @contextmanager
    def calling(self, call: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._calls.append(call)
            if not self._is_ticking:
                _thread.start_new_thread(self._tick, ())
                self._is_ticking = True
        try:
            yield
        finally:
            with self._lock:
                self._calls.remove(call)

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._calls:
                    self._is_ticking = False
                    return
                self._calls[0]()


_ticker = _Ticker()


@contextmanager
def compiling(kernel: str, stage: str, earlier_seconds: float = 0.0) -> Iterator[None]:
    """Counts the seconds from another thread, since NVRTC says nothing until it has finished."""
    start = time.monotonic() - earlier_seconds

    def report() -> None:
        show(f"Compiling {kernel}: {time.monotonic() - start:.0f} s so far, now {stage}")

    with _passing_line(QUIET_SECONDS - earlier_seconds) as show, _ticker.calling(report):
        yield


@contextmanager
def progress_bar(steps: int, is_wanted: bool | None) -> Iterator[Callable[[int, str], None]]:
    """Is told the steps that are done, and what comes next. With None, it shows only if they are slow."""

    def report(done: int, doing: str) -> None:
        show(f"{'█' * (_BAR_CELLS * done // steps):░<{_BAR_CELLS}} {done} of {steps} done, now {doing}")

    with _passing_line(QUIET_SECONDS / 2 if is_wanted is None else 0 if is_wanted else math.inf) as show:
        yield report
