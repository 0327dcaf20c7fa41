"""Builds the indices of tiles, of a partition's pieces, and of the elements in a tile."""

from __future__ import annotations

from functools import partial, reduce

from . import arrays, ops
from .builder import IRBuilder, recorded
from .types import Shape, Type, i32
from .values import TRUE, Value

# What the index is called in the loop of a block over the pieces that are assigned to it.
PIECE_NUMBER = "piece"


@recorded("cdiv")
def tile_count(b: IRBuilder, extent: Value, tile_extent: int) -> Value:
    """`cdiv(extent, tile_extent)`, in fewer ops, since neither is negative."""
    return b.plus(b.apply("floor_div", b.plus(extent, -1), tile_extent), 1)


def piece_coordinates(
    b: IRBuilder, number: Value, counts: list[Value], band: int
) -> tuple[Value, Value, Value]:
    """Pieces go down a band of rows, then across it, then on to the next band. The last band may be short."""

    def divide(dividend: Value, divisor: Value) -> tuple[Value, Value]:
        quotient, rest = (
            b.raw(op, Type(b.index_dtype), dividend, divisor) for op in ("trunc_div", "trunc_mod")
        )
        return quotient, rest

    rows, columns, _ = counts
    layer, in_layer = divide(number, b.times(rows, columns))
    height = b.apply("min", rows, band)
    band_number, in_band = divide(in_layer, b.times(columns, height))
    top = b.times(band_number, height)
    column, down = divide(in_band, b.apply("min", b.apply("sub", rows, top), height))
    return b.plus(top, down), column, layer


def element_indices(b: IRBuilder, place: ops.Window) -> tuple[Value, ...]:
    return tuple(b.apply("add", iota(b, place.shape, axis), start) for axis, start in enumerate(place.origin))


def overhang(b: IRBuilder, source: ops.Window) -> Value:
    inside = map(partial(arrays.within, b), element_indices(b, source), source.view.shape)
    return b.apply("not", reduce(b.both, inside, TRUE))


def iota(b: IRBuilder, shape: Shape, axis: int = 0) -> Value:
    return b.make(ops.Iota, Type(i32, shape), axis)
