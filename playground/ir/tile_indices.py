"""Builds the indices of tiles, of a partition's pieces, and of the elements in a tile."""

from __future__ import annotations

import math
from functools import partial, reduce

from . import arrays, ops
from .builder import IRBuilder, recorded
from .dependence import Dependence
from .types import Dim3, Shape, Type, i32, u32
from .values import TRUE, Value, View

# What the index is called in the loop of a block over the pieces that are assigned to it.
PIECE_NUMBER = "piece"
MOST_PARTITION_AXES = 5
# A grid has three axes. So its x, which can be the longest, counts through a partition's axes 4, 3 and 0.
# These are the partition's axes in the order of the blocks' numbers, the fastest first.
_FASTEST_FIRST = (4, 3, 0, 1, 2)


def axes_fastest_first(rank: int) -> list[int]:
    return [axis for axis in _FASTEST_FIRST if axis < rank]


def folded(counts: Shape) -> Dim3:
    """The grid for that many pieces along each axis."""
    x, y, z, *others = (*counts, 1, 1, 1)
    return x * math.prod(others), y, z


def piece_counts(b: IRBuilder, partition: View) -> list[Value]:
    return list(map(partial(tile_count, b), partition.shape, partition.buffers[0].piece or ()))


def grid_of_pieces(b: IRBuilder, partition: View) -> list[Value]:
    """`folded`, as a kernel works it out."""
    x, y, z, *others = (*piece_counts(b, partition), b.index(1), b.index(1))
    return [reduce(b.times, others, x), y, z]


def piece_indices(b: IRBuilder, partition: View) -> list[Value]:
    """Which piece this block has, along each axis."""
    indices = [b.special(f"blockIdx.{axis}") for axis in "xyz"[: partition.rank]]
    for count in piece_counts(b, partition)[:2:-1] if partition.rank > 3 else ():
        # Unsigned, and by a divisor that is plainly not zero, this is one division and not two with branches.
        divided = _divided(b, b.cast(indices[0], u32), b.apply("max", b.cast(count, u32), 1))
        indices[0], rest = map(b.index, divided)
        indices.insert(3, rest)
    return indices


def _divided(b: IRBuilder, dividend: Value, divisor: Value) -> tuple[Value, Value]:
    quotient, rest = (b.raw(op, Type(dividend.dtype), dividend, divisor) for op in ("trunc_div", "trunc_mod"))
    return quotient, rest


@recorded("cdiv")
def tile_count(b: IRBuilder, extent: Value, tile_extent: int) -> Value:
    """`cdiv(extent, tile_extent)`, in fewer ops, since neither is negative."""
    return b.plus(b.apply("floor_div", b.plus(extent, -1), tile_extent), 1)


def piece_coordinates(
    b: IRBuilder, number: Value, counts: list[Value], band: int
) -> tuple[Value, Value, Value]:
    """Pieces go down a band of rows, then across it, then on to the next band. The last band may be short."""
    divide = partial(_divided, b)
    rows, columns, _ = counts
    layer, in_layer = divide(number, b.times(rows, columns))
    height = b.apply("min", rows, band)
    band_number, in_band = divide(in_layer, b.times(columns, height))
    top = b.times(band_number, height)
    column, down = divide(in_band, b.apply("min", b.apply("sub", rows, top), height))
    return b.plus(top, down), column, layer


def clamped_origin(b: IRBuilder, start: Value, length: int, extent: Value) -> Value:
    """A window that lies wholly outside its array is moved to just before it, so that no index wraps round.

    Unlike the array's extent, the window's length keeps the alignment that `start` has.
    """
    near = b.index(start if start.dtype.kind == "unsigned" else b.apply("max", start, -length))
    return b.select(b.apply("lt", start, extent), near, b.index(-length))


def unclamped(origin: Value, dependence: Dependence) -> Value | None:
    """The `start` that `clamped_origin` made this origin from."""
    match dependence.sources[origin]:
        case [ops.Elementwise(_, "select", (is_before_the_end, near, Value(constant=int() as far)))] if (
            far < 0
        ):
            match dependence.sources[is_before_the_end] + dependence.sources[near]:
                case [ops.Elementwise(_, "lt", (start, _)), ops.Elementwise(_, "max", (same, _))] if (
                    same is start
                ):
                    return start
    return None


def element_indices(b: IRBuilder, place: ops.Window) -> tuple[Value, ...]:
    return tuple(b.apply("add", iota(b, place.shape, axis), start) for axis, start in enumerate(place.origin))


def overhang(b: IRBuilder, source: ops.Window) -> Value:
    inside = map(partial(arrays.within, b), element_indices(b, source), source.view.shape)
    return b.apply("not", reduce(b.both, inside, TRUE))


def iota(b: IRBuilder, shape: Shape, axis: int = 0) -> Value:
    return b.make(ops.Iota, Type(i32, shape), axis)
