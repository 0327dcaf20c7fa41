"""What warp-level requests cost. A request is a row of byte addresses, with -1 for idle lanes."""

from __future__ import annotations

import numpy as np

from playground.ir.types import Array

_SECTOR_BYTES = 32
_WORD_BYTES = 4
_BANKS = 32


def _distinct(requests: Array, granule: int) -> tuple[Array, Array]:
    """Each request's granules in order, and a mask of the first of each."""
    granules = np.sort(requests // granule, axis=1)
    return granules, np.diff(granules, axis=1, prepend=-1) != 0


def count_sectors(requests: Array, itemsize: int) -> int:
    return int(np.count_nonzero(_distinct(requests, _SECTOR_BYTES)[1]))


def count_passes(requests: Array, itemsize: int) -> int:
    """A bank serves one word a pass, to however many lanes want it."""
    width = max(itemsize, _WORD_BYTES)
    words, first = _distinct(requests, width)
    banks = _BANKS * _WORD_BYTES // width
    stacks = np.bincount(
        (np.arange(len(words))[:, None] * banks + words % banks)[first], minlength=len(words) * banks
    )
    return int(stacks.reshape(-1, banks).max(axis=1, initial=0).sum())
