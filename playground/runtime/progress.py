"""A line on stderr that shows how far a long simulation has got, and goes away when it ends."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playground.diagnostics import Span
from playground.simulator.run import Progress

QUIET_SECONDS = 2.0


@contextmanager
def progress_line(kernel: str, blocks: int) -> Iterator[Progress]:
    start, width, due = time.monotonic(), 0, QUIET_SECONDS

    def show(finished_blocks: int, loop: Span | None) -> None:
        nonlocal width, due
        if (elapsed := time.monotonic() - start) >= due:
            due = int(elapsed) + 1
            where = f", in the loop at line {loop.line}" if loop else ""
            text = (
                f"Simulating {kernel}: {finished_blocks:,} of {blocks:,} blocks "
                f"done after {elapsed:.0f} s{where}"
            )
            width = max(width, len(text))
            print(f"\r{text:<{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
