"""Shares out pieces of unequal length among persistent blocks, as for causal attention.

Block `i` takes the pieces `i`, `i + blocks`, and so on. The lengths rise and fall once in each band, so how
evenly the work is shared depends on the band's height, and the host tries each.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .schedule import Schedule

# What a piece costs besides its steps, in steps: in a persistent block, and in a block of its own.
_BETWEEN_PIECES, _BETWEEN_BLOCKS = 0.7, 2.5
# More pieces than this take the host too long to add up.
_MOST_PIECES = 1 << 16
_MOST_HEIGHTS = 24


def balanced(schedule: Schedule, longest: int, shortest: int) -> Schedule:
    """A persistent schedule with bands of about this height, if that ends sooner than this one."""
    (rows, columns, layers), blocks = schedule.counts, schedule.multiprocessors
    if schedule.items > _MOST_PIECES:
        return schedule
    steps = np.linspace(longest, shortest, columns)

    def lead(band: int) -> float:
        """The most steps by which a block's work ever exceeds the average. At the end, the other blocks wait
        for it. Before that, it works on another band than they do, and misses the cache."""
        full = np.tile(steps.repeat(band), rows // band)
        pieces = np.tile(np.concatenate([full, steps.repeat(rows % band)]), layers) + _BETWEEN_PIECES
        done = np.pad(pieces, (0, -len(pieces) % blocks)).reshape(-1, blocks).cumsum(axis=0)
        return float((done.max(axis=1) - done.mean(axis=1)).max())

    tallest = min(rows, schedule.band + schedule.band // 2)
    band = min(range(tallest, max(tallest - _MOST_HEIGHTS, 0), -1), key=lead)
    # The GPU gives each block to the first multiprocessor that is free, and so shares them out evenly.
    if lead(band) > (_BETWEEN_BLOCKS - _BETWEEN_PIECES) * schedule.items / blocks:
        return schedule
    return replace(schedule, variant=replace(schedule.variant, is_persistent=True), band=band)
