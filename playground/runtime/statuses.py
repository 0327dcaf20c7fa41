"""Statuses for launches that are not waited for one by one, so that a fault names the right launch."""

from __future__ import annotations

import numpy as np

from playground.cuda import status
from playground.ir import ops

from .gpu import Gpu
from .plan import Plan

# A status without its buffer for printing.
_STATUS = np.dtype([("head", status.HEAD), ("attention", "u8")])


def can_be_queued(plan: Plan) -> bool:
    """False if the host has work to do just before or after the kernel: printing, or copying arrays."""
    return not plan.build.source.has(ops.Print) and not any(a.on_host for a in plan.arrays.values())


class Statuses:
    """A status for each of several launches. Each has its own flag on the host, unless they share `flag`."""

    def __init__(self, gpu: Gpu, count: int, flag: int = 0) -> None:
        self._gpu = gpu
        self._memory = gpu.cuda.alloc(count * _STATUS.itemsize)
        self._pinned = gpu.cuda.alloc_pinned_memory(8 * count)
        self.attention = np.frombuffer(self._pinned, np.uint64, count)
        self._blank = np.zeros(count, _STATUS)
        self._blank["attention"] = flag or self._pinned.ptr + 8 * np.arange(count, dtype=np.uint64)
        self.clear()

    def address(self, number: int) -> int:
        return int(self._memory.ptr + number * _STATUS.itemsize)

    def heads(self) -> list[np.void]:
        """What the launches have reported, once they have all ended."""
        return list(self._gpu.copy_out(np.empty_like(self._blank), self._memory.ptr)["head"])

    def clear(self) -> None:
        self.attention[:] = 0
        self._gpu.copy(self._memory.ptr, self._blank.ctypes.data, self._blank.nbytes)
