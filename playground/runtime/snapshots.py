"""Reads, blanks and puts back an array of any library, on the host or on a GPU."""

from __future__ import annotations

import numpy as np

from playground.ir.types import Array

from .arrays import ArrayArgument
from .gpu import gpu_holding


def flat_run(array: ArrayArgument) -> Array:
    """Its elements from the lowest address to the highest. Of a host array, this may be its own memory."""
    return array.host_span() if array.on_host else gpu_holding(array).download(array)


def host_copy(array: ArrayArgument) -> Array:
    if array.on_host:
        return np.array(array.owner, array.dtype.numpy)
    return array.shaped(gpu_holding(array).download(array))


def blank(array: ArrayArgument) -> None:
    if array.on_host:
        array.owner[...] = 0
    else:
        gpu_holding(array).update(array, np.zeros(array.span, array.dtype.numpy))


class Snapshot:
    """An array's contents now, kept where the array is."""

    def __init__(self, array: ArrayArgument) -> None:
        self.array = array
        if array.on_host:
            self._saved = array.owner.copy()
            return
        with (gpu := gpu_holding(array)).in_use():
            self._saved = gpu.cuda.alloc(array.span_bytes)
        gpu.copy_and_wait(self._saved.ptr, array.device_address, array.span_bytes, [array.stream])

    def restore(self) -> None:
        array = self.array
        if array.on_host:
            array.owner[...] = self._saved
        else:
            gpu = gpu_holding(array)
            gpu.copy_and_wait(array.device_address, self._saved.ptr, array.span_bytes, [array.stream])
