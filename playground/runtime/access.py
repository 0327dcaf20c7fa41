"""What a tensor and any other array have in common: which elements it covers, and how to read them."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.ir.types import Array
from playground.safety.overlap import Footprint

from . import loans
from .arrays import ArrayArgument, OurArray, describe
from .snapshots import host_copy
from .storage import MemoryRegion, TensorStorage, Unallocated, out_of_memory, region_of


class StorageView(OurArray):
    """The base of `pg.Tensor`: some elements of a storage."""

    _storage: TensorStorage
    _footprint: Footprint

    def _for_launch(self) -> ArrayArgument:
        self._storage.allocate()
        return self._storage.in_place(self._footprint)


def region_covered_by(array: Any) -> MemoryRegion:
    if isinstance(array, StorageView):
        return array._storage.region(array._footprint)
    return region_of(describe("an argument", None, array))


def require_free(array: Any, writes: bool, name: str = "this tensor") -> None:
    """Raises if a lazy op holds any of its elements in a way that forbids this read or write."""
    loans.require_free([loans.ArrayUse(name, region_covered_by(array), writes)])


def to_host(array: Any) -> Array:
    """A NumPy copy of any array that no lazy op is going to write."""
    require_free(array, writes=False)
    return copy_to_host(array)


def copy_to_host(array: Any) -> Array:
    """As `to_host`, for a caller that holds the array. A tensor that has no memory yet is given none."""
    if isinstance(array, StorageView):
        source = array._storage.in_place(array._footprint)
    else:
        source = describe("a result", None, array)
    try:
        values = source.shaped(source.host_span()) if isinstance(source, Unallocated) else host_copy(source)
        return np.asarray(values, order="C")
    except MemoryError:
        raise out_of_memory(source.placement.footprint.size * source.dtype.itemsize) from None
