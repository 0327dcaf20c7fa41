"""The threads that are simulated together, and masks over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playground.ir.types import WARP_SIZE, Array, Shape

# The mask of every thread. It is recognised by identity, which spares most ops any masking.
ALL: Array = np.ones((1, 1), bool)


def expand(array: Array, rank: int) -> Array:
    """Gives a scalar's array the trailing axes that it needs to broadcast against a tile."""
    missing = rank + 2 - array.ndim
    return array.reshape(array.shape + (1,) * missing) if missing else array


def plus(a: Array, b: Array) -> Array:
    """a + b for two arrays of one rank and dtype. It makes no copy if `b` is a single zero."""
    return a if b.size == 1 and not b.item() else a + b


def simplified(mask: Array) -> Array:
    return ALL if mask.all() else mask


def both(a: Array, b: Array) -> Array:
    if a is ALL or b is ALL:
        return b if a is ALL else a
    rank = max(a.ndim, b.ndim) - 2
    return expand(a, rank) & expand(b, rank)


def element_at(array: Array, position: Shape) -> Array:
    """The element of a broadcastable array at a position in the full shape."""
    found: Array = array[
        tuple(at if extent > 1 else 0 for at, extent in zip(position, array.shape, strict=False))
    ]
    return found


def first_true(mask: Array) -> Shape:
    return tuple(int(at) for at in np.unravel_index(mask.argmax(), mask.shape))


@dataclass(frozen=True)
class Chunk:
    """Consecutive blocks of the launch."""

    first_block: int
    blocks: int
    block_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks, self.block_threads

    @property
    def size(self) -> int:
        return self.blocks * self.block_threads

    @property
    def first_thread(self) -> int:
        return self.first_block * self.block_threads

    @cached_property
    def block(self) -> Array:
        """Each block's number within the chunk."""
        return np.arange(self.blocks).reshape(-1, 1)

    @cached_property
    def thread(self) -> Array:
        """Each thread's flat id within its block."""
        return np.arange(self.block_threads).reshape(1, -1)

    @cached_property
    def ids(self) -> Array:
        """Each thread's flat id within the launch."""
        return np.arange(self.first_thread, self.first_thread + self.size).reshape(self.shape)

    @cached_property
    def lane(self) -> Array:
        return self.thread % WARP_SIZE

    @cached_property
    def lane_bit(self) -> Array:
        return (1 << self.lane).astype(np.uint32)

    def across(self, mask: Array) -> Array:
        """The array with its thread axis at full length."""
        return np.broadcast_to(mask, (mask.shape[0], self.block_threads, *mask.shape[2:]))

    def per_warp(self, ufunc: np.ufunc, values: Array) -> Array:
        """For each thread, the reduction of `values` over its warp."""
        reduced = ufunc.reduceat(self.across(values), np.arange(0, self.block_threads, WARP_SIZE), axis=1)
        return reduced[:, self.thread[0] // WARP_SIZE]

    def ballot(self, mask: Array) -> Array:
        return self.per_warp(np.bitwise_or, np.where(mask, self.lane_bit, np.uint32(0)))
