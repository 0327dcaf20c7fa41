"""The global memory in which the parts of a split loop meet: their counts of arrivals, then their sums.

A launch leaves the counts at zero, as it found them. So launches that follow each other share one workspace,
and only those that may run at the same time need their own.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from playground.lowering.scheduling.schedule import MOST_PARTIAL_WORDS, MOST_SPLIT_PIECES

from .gpu import Gpu

_WORD_BYTES = 4


class Workspace:
    def __init__(self, gpu: Gpu, partial_words: int) -> None:
        counts_bytes = _WORD_BYTES * MOST_SPLIT_PIECES
        self._memory: Any = gpu.cuda.alloc(counts_bytes + _WORD_BYTES * partial_words)
        self.addresses = int(self._memory.ptr), int(self._memory.ptr) + counts_bytes
        gpu.runtime.memsetAsync(self._memory.ptr, 0, counts_bytes, gpu.stream.ptr)


@cache
def shared_workspace(gpu: Gpu) -> Workspace:
    """For the launches that report to the GPU's own status, of which one runs at a time."""
    workspace = Workspace(gpu, MOST_PARTIAL_WORDS)
    gpu.wait()
    return workspace
