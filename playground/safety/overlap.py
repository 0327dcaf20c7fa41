"""Whether strided arrays share memory. The answer is exact: `z[::2]` and `z[1::2]` share none."""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from playground.ir.types import Array, Shape

# NumPy's solver gives up after this many candidates, which only contrived strides reach.
_MOST_WORK = 1_000_000


@dataclass(frozen=True)
class Footprint:
    """Where an array lies. The strides count bytes."""

    address: int
    shape: Shape
    strides: Shape
    itemsize: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bounds(self) -> tuple[int, int]:
        """The address of the lowest byte, and of the one after the highest."""
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.itemsize
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high

    def _phantom(self) -> Array:
        """An array for NumPy to reason about. The address may be the GPU's, so it is never read."""
        interface = {
            "version": 3,
            "data": (self.address, True),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlaps(a: Footprint, b: Footprint) -> bool:
    """An undecided case counts as an overlap."""
    (a_low, a_high), (b_low, b_high) = a.bounds, b.bounds
    if max(a_low, b_low) >= min(a_high, b_high):
        return False
    try:
        return bool(np.shares_memory(a._phantom(), b._phantom(), max_work=_MOST_WORK))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlaps_itself(array: Footprint) -> bool:
    """Whether two different indices name the same byte, as in a broadcast or a sliding window."""
    if array.size == 0:
        return False
    axes = sorted(
        (abs(stride), extent) for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1
    )
    reach = array.itemsize
    for count, (stride, extent) in enumerate(axes):
        if stride < reach:
            # Two elements that last differ along this axis can be shifted until one has index 0 there.
            strides, shape = tuple(s for s, _ in axes[:count]), tuple(e for _, e in axes[:count])
            first = Footprint(array.address, shape, strides, array.itemsize)
            rest = Footprint(array.address + stride, (*shape, extent - 1), (*strides, stride), array.itemsize)
            if overlaps(first, rest):
                return True
        reach += stride * (extent - 1)
    return False
