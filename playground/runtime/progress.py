"""A line on stderr that shows how far a long compile, simulation or sweep has got, and then goes away."""

from __future__ import annotations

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
# Several threads may compile at once, but there is only one line.
_compile_line = threading.Lock()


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


@contextmanager
def compiling(kernel: str, stage: str, earlier_seconds: float = 0.0) -> Iterator[None]:
    """Counts the seconds from a thread of its own, since NVRTC says nothing until it has finished."""
    start, finished = time.monotonic() - earlier_seconds, threading.Event()

    def count() -> None:
        if finished.wait(QUIET_SECONDS - earlier_seconds) or not _compile_line.acquire(blocking=False):
            return
        try:
            with _passing_line(0) as show:
                while True:
                    show(f"Compiling {kernel}: {time.monotonic() - start:.0f} s so far, now {stage}")
                    if finished.wait(1):
                        return
        finally:
            _compile_line.release()

    (counter := threading.Thread(target=count, daemon=True)).start()
    try:
        yield
    finally:
        finished.set()
        counter.join()


@contextmanager
def progress_bar(steps: int, is_wanted: bool | None) -> Iterator[Callable[[int, str], None]]:
    """Is told the steps that are done, and what comes next. With None, it shows only if they are slow."""

    def report(done: int, doing: str) -> None:
        show(f"{'█' * (_BAR_CELLS * done // steps):░<{_BAR_CELLS}} {done} of {steps} done, now {doing}")

    with _passing_line(QUIET_SECONDS / 2 if is_wanted is None else 0 if is_wanted else math.inf) as show:
        yield report
