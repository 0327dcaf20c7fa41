"""Numbers and launch geometry in words, spelt alike in every picture."""

from __future__ import annotations

import math
from collections.abc import Sequence

from playground.diagnostics import count_of


def dimensions(shape: Sequence[int]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(f"{extent:,}" for extent in shape)


def subscript(window: Sequence[range]) -> str:
    """For instance "[3, 0:16]"."""
    parts = (str(axis.start) if len(axis) == 1 else f"{axis.start}:{axis.stop}" for axis in window)
    return f"[{', '.join(parts) or '()'}]"


def geometry(grid: Sequence[int], block: Sequence[int], block_word: str = "block") -> str:
    """For instance "4 blocks of 256 threads". Trailing extents of 1 are left out."""
    return f"{_extent(grid, block_word)} of {_extent(block, 'thread')}"


def _extent(xyz: Sequence[int], noun: str) -> str:
    used = list(xyz)
    while len(used) > 1 and used[-1] == 1:
        used.pop()
    return count_of(math.prod(used), noun) if len(used) == 1 else f"{dimensions(used)} {noun}s"


def transactions(space: str, count: float) -> str:
    """For instance "4 sectors" in global memory, or "1.5 passes" in shared memory."""
    singular, plural = ("sector", "sectors") if space == "global" else ("pass", "passes")
    return f"{count:,.1f}".removesuffix(".0") + f" {singular if round(count, 1) == 1 else plural}"


def three_figures(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def byte_size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{three_figures(size / scale)} {unit}"
    return count_of(size, "byte")
