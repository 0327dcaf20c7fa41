"""An output cut into pieces, one for each block."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError, a_or_an, count_of
from playground.ir.tile_indices import MOST_PARTITION_AXES
from playground.ir.types import Array, Dim3, Shape

from . import access
from .arrays import is_array, is_op, is_tracing, shape_of
from .loans import ArrayUse

_WHOLE_COLUMN = 2**31 - 1

# Classes that are known to be arrays. A partition is made at every launch, so the usual case must be quick.
_array_types: set[type] = set()


@dataclass(frozen=True)
class Schedule:
    band: int
    blocks: int | None
    # The map shape of cutile-rs, if one was given.
    shape: Shape | None = None

    def grid(self, of_pieces: Dim3) -> Dim3:
        pieces = math.prod(of_pieces)
        return min(pieces, self.blocks or pieces), 1, 1


# Not frozen, which would make it several times slower to build.
@dataclass(eq=False, slots=True)
class Partitioned:
    """What `partition` returns: pass it for a `Partition` parameter."""

    array: Any
    tile_shape: Shape
    _schedule: Schedule | None = None

    def map(self, band: int | Sequence[int] | None = None, blocks: int | None = None) -> Partitioned:
        """Sets the order of the pieces, and how many blocks share them. The kernel stays as it is.

        The pieces are taken down a `band` of that many rows of tiles, then across it, so that blocks
        which run together reuse each other's inputs. With `blocks`, block b takes the pieces b,
        b + blocks, and so on. In the kernel, bid() gives the coordinates of the piece at hand.

        In place of a band, cutile-rs's map shape will do: (8, 1) is a band of 8 rows, and 0 gives
        a MappedPartitionMut's block the whole of that axis.
        """
        shape = None
        if isinstance(band, Sequence) and not isinstance(band, str):
            shape = _map_shape(band, self.tile_shape)
            band = shape[-2:][0] or 1
        for name, count in (("band", band), ("blocks", blocks)):
            if count is not None and (not isinstance(count, numbers.Integral) or not 1 <= int(count) < 2**31):
                raise LaunchError(f"{name} must be a positive integer, but is {count!r}")
        return replace(self, _schedule=Schedule(int(band or _WHOLE_COLUMN), blocks and int(blocks), shape))

    def unpartition(self) -> Any:
        """The whole array."""
        return self.array

    def to_host(self) -> Array:
        """A copy of the whole array, as a NumPy array."""
        return access.to_host(self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(
                "a partition's values reach NumPy only as a copy. unpartition() gives its array."
            )
        return np.asarray(self.to_host(), dtype)

    def __repr__(self) -> str:
        return f"partition(array of shape {shape_of(self.array)}, {self.tile_shape})"


def whole(thing: Any) -> Any:
    return thing.array if isinstance(thing, Partitioned) else thing


def use_of(argument: Any, name: str, writes: bool) -> ArrayUse:
    """`argument` is a tensor or another library's array, whole or partitioned."""
    return ArrayUse(name, access.region_covered_by(whole(argument)), writes)


def _map_shape(given: Sequence[Any], tile_shape: Shape) -> Shape:
    if len(given) != len(tile_shape) or not all(
        isinstance(n, numbers.Integral) and int(n) >= 0 for n in given
    ):
        raise LaunchError(
            f"{given!r} is not a map shape for tiles of shape {tile_shape}",
            hint="Give one count of tiles for each axis, as in .map((8, 1), blocks).",
        )
    return tuple(map(int, given))


def partition(array: Any, tile_shape: int | Sequence[int]) -> Partitioned:
    """Cuts an array of one to five dimensions into pieces of `tile_shape`, and so sets the grid.

    Piece (i, j, ...) belongs to the block with bid(0) = i, bid(1) = j, and so on. The last piece along
    an axis may overhang the array.
    """
    if is_tracing():
        # The launch checks it.
        lengths: Any = tile_shape if isinstance(tile_shape, tuple | list) else [tile_shape]
        return Partitioned(array, tuple(lengths))
    if type(array) in _array_types:
        shape = (tile_shape,) if type(tile_shape) is int else tile_shape
        if type(shape) is tuple and 0 < len(shape) == array.ndim <= MOST_PARTITION_AXES:
            for length in shape:
                if type(length) is not int or length < 1:
                    break
            else:
                return Partitioned(array, shape)
    return _checked_partition(array, tile_shape)


def _checked_partition(array: Any, tile_shape: int | Sequence[int]) -> Partitioned:
    if not is_array(array):
        hint = "Call the op's own partition(tile_shape)." if is_op(array) else "Make one with NumPy."
        hint = "Cut up its unpartition()." if isinstance(array, Partitioned) else hint
        raise LaunchError(
            f"partition() needs an array, but is given {a_or_an(type(array).__name__)}", hint=hint
        )
    try:
        lengths = tile_shape if isinstance(tile_shape, Iterable) else [tile_shape]
        shape = tuple(operator.index(length) for length in lengths)
    except TypeError:
        shape = ()
    if not 1 <= len(shape) <= MOST_PARTITION_AXES or min(shape) < 1:
        raise LaunchError(
            f"{tile_shape!r} is not a tile shape",
            hint="Give one to five positive integers, such as 128 or (32, 32).",
        )
    if hasattr(array, "shape"):
        require_same_rank(tuple(array.shape), shape)
    if hasattr(type(array), "ndim") and hasattr(type(array), "__dlpack__"):
        _array_types.add(type(array))
    return Partitioned(array, shape)


def require_same_rank(array_shape: Shape, tile_shape: Shape) -> None:
    if len(array_shape) != len(tile_shape):
        raise LaunchError(
            f"an array of shape {array_shape} cannot be cut into tiles of "
            f"{count_of(len(tile_shape), 'dimension')}",
            hint="Give one tile length for each of the array's axes, of which there can be one to five.",
        )
