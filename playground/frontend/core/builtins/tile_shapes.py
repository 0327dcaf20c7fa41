"""Makes tiles, and cuts, joins and reshapes them."""

from __future__ import annotations

from typing import Any

from playground.frontend.core import tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.ir import ops, tile_indices
from playground.ir.types import DType, Shape, f32, i32
from playground.ir.values import Operand, Value

from .table import Indices, builtin, flatten, is_number


@builtin("full", track="tile", doc="A tile whose elements are all `fill_value`.")
def _full(b: Builder, shape: Shape, fill_value: Operand, dtype: DType | None = None) -> Value:
    if dtype is not None:
        return tiles.full(b, shape, fill_value, dtype)
    fill = b.value(fill_value)
    return tile_algebra.with_weakness_of(b, tiles.full(b, shape, fill, fill.dtype), [fill])


@builtin("zeros", track="tile", doc="A tile of zeros.")
def _zeros(b: Builder, shape: Shape, dtype: DType = f32) -> Value:
    return tiles.full(b, shape, 0, dtype)


@builtin("ones", track="tile", doc="A tile of ones.")
def _ones(b: Builder, shape: Shape, dtype: DType = f32) -> Value:
    return tiles.full(b, shape, 1, dtype)


@builtin("arange", track="tile", doc="The tile start, start + step, and so on, of `size` elements.")
def _arange(
    b: Builder, size: int, dtype: DType | None = None, *, start: Operand = 0, step: Operand = 1
) -> Value:
    if dtype is None and b.semantics.has_exact_integers:
        numbers = b.make(
            ops.Iota, b.size_type(i32).reshaped(tiles.require_tile_shape(b, (size,), "values")), 0
        )
        for name, operand, neutral in (("mul", step, 1), ("add", start, 0)):
            if operand != neutral:
                numbers = b.semantics.operate(b, name, (numbers, operand))
        return numbers
    dtype = dtype or i32
    numbers = b.cast(tile_indices.iota(b, tiles.require_tile_shape(b, (size,), "values")), dtype)
    if (start, step) == (0, 1):
        return numbers
    return b.apply("add", b.apply("mul", numbers, b.cast(step, dtype)), b.cast(start, dtype))


@builtin("astile", track="tile")
def _astile(b: Builder, value: Any, dtype: DType | None = None) -> Value:
    """A tile of a number, or of nested tuples of numbers."""
    leaves = flatten(value)
    if not leaves or not all(map(is_number, leaves)):
        raise b.error("astile() needs a number, or tuples of numbers")
    dtype = dtype or b.semantics.joined_type(b, leaves).dtype
    if not isinstance(value, tuple):
        return b.cast(value, dtype)
    return tile_algebra.cat(b, [_expand_dims(b, _astile(b, item, dtype), 0) for item in value], 0)


@builtin(".item", member_of=(Value,), track="tile")
def _item(b: Builder, x: Value) -> Value:
    return b.reshape(x, ())


@builtin(
    "extract", ".extract", member_of=(Value,), track="tile", doc="A part of a tile. The index counts parts."
)
def _extract(b: Builder, x: Value, index: Indices, shape: Shape) -> Value:
    return tile_algebra.extract(b, x, index, shape)


@builtin(
    "insert",
    ".insert",
    member_of=(Value,),
    track="tile",
    doc="A copy of a tile with one part replaced. The index counts parts.",
)
def _insert(b: Builder, x: Value, index: Indices, value: Value) -> Value:
    return tile_algebra.insert(b, x, index, value)


@builtin("cat", "concatenate", track="tile", doc="Joins tiles of one shape.")
def _cat(b: Builder, tiles: tuple[Value, ...], axis: int = 0) -> Value:
    return tile_algebra.cat(b, tiles, axis)


@builtin(
    "reshape",
    ".reshape",
    member_of=(Value,),
    track="tile",
    doc="The same elements, in row-major order, in another shape. One length may be -1.",
)
def _reshape(b: Builder, x: Value, shape: Shape, *more: int) -> Value:
    return tiles.reshape(b, x, shape + more)


@builtin("expand_dims", track="tile", doc="Adds an axis of length one, as x[:, None] does.")
def _expand_dims(b: Builder, x: Value, axis: int) -> Value:
    axis = tiles.normalise_axis(b, axis, len(x.shape) + 1)
    return b.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@builtin("broadcast_to", track="tile", doc="Repeats a tile along its axes of length one.")
def _broadcast_to(b: Builder, x: Value, shape: Shape) -> Value:
    return tile_algebra.with_weakness_of(b, b.broadcast(x, tiles.require_tile_shape(b, shape)), [x])


@builtin("permute", ".permute", member_of=(Value,), track="tile", doc="Reorders a tile's axes.")
def _permute(b: Builder, x: Value, axes: Shape, *more: int) -> Value:
    return tiles.permute(b, x, axes + more)


@builtin(
    "transpose",
    ".transpose",
    member_of=(Value,),
    track="tile",
    doc="Swaps two axes, which must be named unless the tile has just two.",
)
def _transpose(b: Builder, x: Value, axis0: int | None = None, axis1: int | None = None) -> Value:
    rank = len(x.shape)
    if axis0 is None or axis1 is None:
        if rank != 2 or axis0 is not None or axis1 is not None:
            raise b.error(
                f"name the two axes to swap in a tile of shape {x.shape}", "As in transpose(x, 0, 1)."
            )
        axis0, axis1 = 0, 1
    first, second = (tiles.normalise_axis(b, axis, rank) for axis in (axis0, axis1))
    return tiles.permute(b, x, [{first: second, second: first}.get(axis, axis) for axis in range(rank)])
