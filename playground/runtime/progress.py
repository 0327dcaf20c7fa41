"""A line on stderr that shows how far a long simulation or a sweep has got, and goes away when it ends."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playground.diagnostics import Span
from playground.simulator.run import Progress

from .stopping import interrupt_if_requested

QUIET_SECONDS = 2.0
_BAR_CELLS = 20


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
def progress_line(kernel: str, blocks: int) -> Iterator[Progress]:
    start, due = time.monotonic(), QUIET_SECONDS

    def report(finished_blocks: int, loop: Span | None) -> None:
        nonlocal due
        interrupt_if_requested()
        if (elapsed := time.monotonic() - start) >= due:
            due = int(elapsed) + 1
            where = f", in the loop at line {loop.line}" if loop else ""
            done = f"{finished_blocks:,} of {blocks:,} blocks done"
            show(f"Simulating {kernel}: {done} after {elapsed:.0f} s{where}")

    with _passing_line(0) as show:
        yield report


@contextmanager
def progress_bar(steps: int, is_wanted: bool | None) -> Iterator[Callable[[int, str], None]]:
    """Is told the steps that are done, and what comes next. With None, it shows only if they are slow."""

    def report(done: int, doing: str) -> None:
        show(f"{'█' * (_BAR_CELLS * done // steps):░<{_BAR_CELLS}} {done} of {steps} done, now {doing}")

    with _passing_line(QUIET_SECONDS / 2 if is_wanted is None else 0 if is_wanted else math.inf) as show:
        yield report
