"""The shadow memory of checked launches: how it is laid out, and where it comes from on a GPU.

The words are not cleared between launches. Each launch's keys start above those of the launch before it on
the same stream, and only when they run out do the words go back to zero.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from playground.ir.shadow import Shadow

from .gpu import Gpu
from .plan import Plan
from .shadow_layout import MOST_SHADOW_BYTES

_PER_THREAD_STREAM = 2


@dataclass
class _Arena:
    """The words that one stream's launches take in turn."""

    memory: Any
    nbytes: int
    # No word is as high as `next_key`, and those beyond `used_bytes` are zero.
    used_bytes: int
    next_key: int


@cache
def _arenas(gpu: Gpu) -> dict[tuple[int, int, int], _Arena]:
    """By stream and word size, with the most recently used last."""
    return {}


class WithShadow:
    """Is called like a CuPy kernel, and fills in the parameters that differ at each checked launch."""

    def __init__(self, gpu: Gpu, kernel: Any, plan: Plan, shadow: Shadow) -> None:
        self._gpu, self._kernel, self._word = gpu, kernel, shadow.words.dtype
        inputs = plan.build.lowered.inputs
        self._slots = inputs.index(shadow.words.base), inputs.index(shadow.first_key)
        self._nbytes = max(int(plan.scalars[shadow.words.shape[0]]), 1) * self._word.itemsize
        self._keys = 1 << sum(shadow.widths(plan.geometry.blocks).values())

    def __call__(
        self, grid: Any, block: Any, parameters: Any, shared_bytes: int, stream: Any, cooperative: bool
    ) -> None:
        gpu, given = self._gpu, list(parameters)
        handle = (stream or gpu.stream).ptr

        def launch(address: int, first_key: int) -> None:
            given[self._slots[0]], given[self._slots[1]] = (
                np.uint64(address),
                self._word.numpy.type(first_key),
            )
            self._kernel(grid, block, tuple(given), shared_bytes, stream, cooperative)

        with gpu.lock:
            if handle and gpu.runtime.streamIsCapturing(handle):
                # A graph repeats its parameters, so it has words of its own, and clears them at each replay.
                address = gpu.runtime.mallocAsync(self._nbytes, handle)
                gpu.runtime.memsetAsync(address, 0, self._nbytes, handle)
                launch(address, 1)
                gpu.runtime.freeAsync(address, handle)
                return
            arena = self._arena(handle)
            if arena.next_key + self._keys > self._word.highest:
                gpu.runtime.memsetAsync(arena.memory.ptr, 0, arena.used_bytes, handle)
                arena.used_bytes, arena.next_key = 0, 1
            arena.used_bytes = max(arena.used_bytes, self._nbytes)
            arena.next_key += self._keys
            launch(arena.memory.ptr, arena.next_key - self._keys)

    def _arena(self, handle: int) -> _Arena:
        """Its memory is not from CuPy's pool, since only `cudaFree` waits for the launches that use it."""
        arenas = _arenas(self._gpu)
        key = handle, threading.get_ident() if handle == _PER_THREAD_STREAM else 0, self._word.bits
        if key not in arenas or arenas[key].nbytes < self._nbytes:
            grown = arenas.pop(key).nbytes * 5 // 4 if key in arenas else 0
            nbytes = min(max(self._nbytes, grown), MOST_SHADOW_BYTES)
            while sum(each.nbytes for each in arenas.values()) + nbytes > MOST_SHADOW_BYTES:
                del arenas[next(iter(arenas))]
            arenas[key] = _Arena(self._allocate(nbytes), nbytes, nbytes, int(self._word.highest))
        arenas[key] = arenas.pop(key)
        return arenas[key]

    def _allocate(self, nbytes: int) -> Any:
        try:
            return self._gpu.cuda.Memory(nbytes)
        except self._gpu.errors as error:
            explained = self._gpu.explain(error)
            explained.hint = f"This checked launch needs {nbytes:,} bytes of shadow memory. {explained.hint}"
            raise explained from None
