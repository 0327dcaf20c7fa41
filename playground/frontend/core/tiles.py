"""Builds the ops that move and make whole tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Literal

from playground.diagnostics import count_of
from playground.ir import arrays, ops
from playground.ir.builder import IRBuilder, recorded
from playground.ir.control import when
from playground.ir.faults import separated, shape_message
from playground.ir.tile_indices import clamped_origin, element_indices, tile_count
from playground.ir.types import DType, Shape, Type, boolean, is_power_of_two, next_power_of_two
from playground.ir.values import TRUE, Access, Field, Operand, Value, View

from . import indexing, ownership

# How the nearest tile shape may be used: to cover an array, to compute in, or to read a window.
Purpose = Literal["tiling", "values", "load", "load_at"]


def require_tile_shape(b: IRBuilder, shape: Shape, purpose: Purpose = "tiling") -> Shape:
    if not all(map(is_tile_side, shape)):
        raise b.error(
            f"each dimension of a tile is a power of two or a multiple of 8, but this tile has shape {shape}",
            _advice_on_shape(shape, purpose),
        )
    return shape


def is_tile_side(length: int) -> bool:
    return is_power_of_two(length) or (length > 0 and length % 8 == 0)


def require_powers_of_two(b: IRBuilder, shape: Shape) -> Shape:
    """For the tiles of Rust, of a pipeline and of a fragment."""
    if not all(map(is_power_of_two, shape)):
        raise b.error(
            f"each dimension of a tile is a power of two, but this tile has shape {shape}",
            _advice_on_shape(shape, "tiling"),
        )
    return shape


def _advice_on_shape(shape: Shape, purpose: Purpose) -> str:
    """A larger tile holds more elements, which would change the result of a pooling or a stencil."""
    nearest = tuple(next_power_of_two(max(extent, 1)) for extent in shape)
    tiling = f"Try {nearest}. Arrays may have any shape, since a tile may overhang its array."
    if purpose == "tiling" or min(shape) < 1:
        return tiling
    tests = []
    for axis, (extent, length) in enumerate(zip(shape, nearest, strict=True)):
        later_axes = len(shape) - axis - 1
        if extent != length:
            spread = f"[:{', None' * later_axes}]" if later_axes else ""
            tests.append(f"arange({length}){spread} < {extent}")
    mask = tests[0] if len(tests) == 1 else " & ".join(f"({test})" for test in tests)
    if purpose == "values":
        return f"Try {nearest}, and hide the extra elements from any reduction with where({mask}, t, ...)."
    masked = (
        f"load_at(array, corner, {nearest}, mask={mask})\n"
        'The elements that are masked off read as zero. For a max, add padding_mode="neg_inf".'
    )
    if purpose == "load_at":
        return f"Load a larger tile, and mask off what lies outside the window:\n{masked}"
    return f"{tiling}\nFor a window of exactly {shape}, mask a larger tile at its first element:\n{masked}"


def piece_shape(b: IRBuilder, view: View) -> Shape:
    piece = view.buffers[0].piece
    if piece is None or len(view.buffers) > 1:
        raise b.error(
            f"{view.name} is not a Partition, so it has no piece of its own",
            f"Read a tile of an input with load_tile_like({view.name}, z), where z is the output.\n"
            "Annotate an output as Partition, and pass pg.partition(array, tile_shape).",
        )
    return piece


@recorded("own_window")
def own_window(b: IRBuilder, view: View) -> ops.Window:
    """This block's piece of a Partition. The grid is made to fit, so it needs no check."""
    shape = require_tile_shape(b, piece_shape(b, view))
    origin = tuple(b.times(b.block_index(axis), extent) for axis, extent in enumerate(shape))
    return ops.Window(view, origin, shape)


@recorded("own_sub_window")
def own_sub_window(
    b: IRBuilder, view: View, index: Sequence[Operand], shape: Shape, mask: Value = TRUE
) -> ops.Window:
    """A tile of this block's piece. The index counts tiles from the piece's own corner."""
    piece = piece_shape(b, view)
    local = replace(view, name=f"the piece of {view.name}", shape=tuple(map(b.index, piece)))
    inner = _checked_origin(b, local, index, shape, shape, mask)
    corner = [b.times(b.block_index(axis), extent) for axis, extent in enumerate(piece)]
    divides = all(extent % length == 0 for extent, length in zip(piece, shape, strict=True))
    if not divides:
        # The last tile overhangs the piece, and must not reach into the next block's.
        ends = zip(corner, piece, view.shape, strict=True)
        view = replace(view, shape=tuple(b.apply("min", b.plus(start, n), end) for start, n, end in ends))
    return ops.Window(view, tuple(map(b.plus, corner, inner)), shape, on_grid=divides)


@recorded("window")
def assigned_window(b: IRBuilder, view: View, index: Sequence[Operand]) -> ops.Window:
    """A piece of a Partition by its index. The caller has made sure that it is assigned to no other block."""
    shape = piece_shape(b, view)
    return ops.Window(view, _checked_origin(b, view, index, shape, shape), shape)


def window_at(b: IRBuilder, view: View, offset: Sequence[Operand], shape: Shape, write: bool) -> ops.Window:
    """The tile whose corner is at an element offset. It may overhang any edge, or lie wholly outside."""
    ownership.require_whole_array(b, view, write)
    origin = map(partial(clamped_origin, b), _scalar_indices(b, view, offset, shape), shape, view.shape)
    return ops.Window(view, tuple(origin), shape, on_grid=False, unsafe=b.unsafe)


@recorded("window")
def window(
    b: IRBuilder,
    view: View,
    index: Sequence[Operand],
    shape: Shape,
    write: bool,
    steps: Shape | None = None,
    mask: Value = TRUE,
) -> ops.Window:
    """The tile at a tile index, which counts `steps` or else tiles.

    One wholly outside is a fault, unless the mask is false for all its elements.
    """
    ownership.require_whole_array(b, view, write)
    origin = _checked_origin(b, view, index, shape, steps or shape, mask, write)
    return ops.Window(view, origin, shape, on_grid=steps in (None, shape), unsafe=b.unsafe)


@recorded("window")
def window_in_range(b: IRBuilder, view: View, index: Sequence[Operand], shape: Shape) -> ops.Window:
    """A tile to read, at a tile index that the launch has made sure of."""
    ownership.require_whole_array(b, view, write=False)
    origin = tuple(map(b.times, _scalar_indices(b, view, index, shape), shape))
    return ops.Window(view, origin, shape, unsafe=b.unsafe)


def _scalar_indices(b: IRBuilder, view: View, index: Sequence[Operand], shape: Shape) -> list[Value]:
    if not len(index) == len(shape) == view.rank:
        raise b.error(
            f"{view.name} has {count_of(view.rank, 'dimension')}, but the tile has shape {shape} "
            f"and {count_of(len(index), 'index', 'indices')}",
            "The array, the tile index and the tile shape must have one rank.",
        )
    if not shape:
        raise b.error(f"{view.name} has no dimensions, and so no tiles", f"Its element is {view.name}[()].")
    require_tile_shape(b, shape)
    typed = [indexing.integer_index(b, item) for item in index]
    if any(item.shape for item in typed):
        raise b.error("a tile index is made of scalars, but this holds a tile", "Use gather(array, indices).")
    return typed


def _checked_origin(
    b: IRBuilder,
    view: View,
    index: Sequence[Operand],
    shape: Shape,
    steps: Shape,
    mask: Value = TRUE,
    write: bool = True,
) -> tuple[Value, ...]:
    typed = _scalar_indices(b, view, index, shape)
    exists = reduce(b.both, map(partial(_is_a_tile, b), typed, view.shape, steps), TRUE)
    message = (
        "tile (",
        *separated([Field(item) for item in typed]),
        f"{',' if len(typed) == 1 else ''}) of {view.name} is out of range: {view.name} has shape ",
        *shape_message(view.shape),
        f" and the tiles have shape {shape}",
    )
    if mask.shape and mask.constant is None:
        with when(b, b.apply("not", exists)):
            b.check(b.apply("not", mask), "tile", message)
    else:
        b.check(
            b.either(exists, b.apply("not", mask if mask.constant is None else mask.constant)),
            "tile",
            message,
        )
    if mask is not TRUE and not write:
        # A masked load tests each element's place. Its indices are then the same as those in its mask.
        return tuple(map(b.times, typed, steps))
    # After a fault the first tile stands in, so that the origin never wraps round.
    safe = [item if item.constant == 0 else b.guarded(exists, item, 0) for item in typed]
    return tuple(map(b.times, safe, steps))


def _is_a_tile(b: IRBuilder, index: Value, extent: Value, step: int) -> Value:
    """Whether an axis has a tile of this index. Every load and store asks, so the usual cases are short."""
    count = extent if step == 1 or index.constant == 0 else tile_count(b, extent, step)
    if isinstance(b.makers.get(index), ops.Special):
        return b.apply("lt", index, count)
    return arrays.within(b, index, count)


def load(
    b: IRBuilder,
    source: ops.Window,
    padding: Operand | None = 0,
    at_least: tuple[Value, ...] = (),
    mask: Value = TRUE,
) -> Value:
    """With no padding, the overhang holds no data, and the array must have the shape `at_least` or more."""
    dtype = source.view.dtype
    if dtype is boolean and isinstance(padding, int | float):
        # As for integers, -inf stands for the lowest value and NaN for zero.
        padding = padding > 0
    if mask is not TRUE or (isinstance(padding, Value) and padding.shape):
        wanted = _fitted(b, source, mask, "a mask")
        filler = b.cast(0 if padding is None else padding, dtype)
        return b.make(
            ops.Load,
            Type(dtype, source.shape),
            _elements(b, source, wanted),
            _fitted(b, source, filler, "padding") if filler.shape else filler,
            unpadded=(source, wanted) if padding is None else None,
        )
    if padding is None:
        zero = b.cast(0, dtype)
        return b.make(
            ops.LoadTile, Type(dtype, source.shape), source, zero, is_padded=False, at_least=at_least
        )
    return b.make(ops.LoadTile, Type(dtype, source.shape), source, b.cast(padding, dtype))


def store(b: IRBuilder, target: ops.Window, tile: Operand, mask: Value = TRUE) -> None:
    value = _fitted(b, target, b.coerce(tile, target.view.dtype), "a tile")
    if mask is TRUE:
        b.emit(ops.StoreTile, target, value)
    else:
        b.emit(ops.Store, _elements(b, target, _fitted(b, target, mask, "a mask")), value)


def _fitted(b: IRBuilder, place: ops.Window, value: Value, what: str) -> Value:
    if len(value.shape) > len(place.shape) or any(
        have not in (1, need) for have, need in zip(value.shape[::-1], place.shape[::-1], strict=False)
    ):
        raise b.error(
            f"{what} of shape {value.shape} does not fit {place.view.name}, "
            f"whose tiles have shape {place.shape}",
            "Load tiles of the same shape, as load_tile_like does, or reshape this one."
            if what == "a tile"
            else "Counting from the last axis, each length must be the tile's or 1. t[:, None] adds an axis.",
        )
    return b.broadcast(value, place.shape)


def _elements(b: IRBuilder, place: ops.Window, mask: Value) -> Access:
    """A window as a gather or a scatter, which leaves out the overhang and what the mask is false for."""
    indices = element_indices(b, place)
    inside = reduce(b.both, map(partial(arrays.within, b), indices, place.view.shape), mask)
    return Access(place.view, indices, b.broadcast(inside, place.shape), checked=False, unsafe=place.unsafe)


def full(b: IRBuilder, shape: Shape, fill: Operand, dtype: DType) -> Value:
    return b.broadcast(b.cast(fill, dtype), require_tile_shape(b, shape, "values"))


def reshape(b: IRBuilder, tile: Value, shape: Shape) -> Value:
    return b.reshape(tile, require_tile_shape(b, completed(tile, shape)))


def completed(tile: Value, shape: Shape) -> Shape:
    """A new shape for a tile, in which one length may be -1 for whatever is left."""
    if shape.count(-1) == 1 and 0 not in shape:
        rest = math.prod(tile.shape) // -math.prod(shape)
        shape = tuple(rest if extent == -1 else extent for extent in shape)
    return shape


def normalise_axis(b: IRBuilder, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise b.error(f"there is no axis {axis} in {count_of(rank, 'dimension')}")
    return axis % rank


def require_permutation(b: IRBuilder, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    normal = tuple(normalise_axis(b, axis, rank) for axis in axes)
    if sorted(normal) != list(range(rank)):
        raise b.error(f"{tuple(axes)} does not name each of {count_of(rank, 'axis', 'axes')} once")
    return normal


def permute(b: IRBuilder, tile: Value, axes: Sequence[int]) -> Value:
    order = require_permutation(b, axes, len(tile.shape))
    if order == tuple(sorted(order)):
        return tile
    return b.make(ops.Permute, tile.type.reshaped(tuple(tile.shape[axis] for axis in order)), tile, order)


def scattered(b: IRBuilder, view: View, indices: Sequence[Operand], mask: Operand, write: bool) -> Access:
    """Elements by their indices. Those out of range, negative ones included, are left out."""
    given = [indexing.integer_index(b, index) for index in indices]
    access = indexing.element(b, view, given, write)
    shape, (*typed, wanted) = b.broadcast_together([*access.indices, b.truth(mask)])
    inside = reduce(b.both, map(partial(arrays.within, b), typed, view.shape), wanted)
    return replace(
        access, indices=tuple(b.broadcast(index, shape) for index in typed), mask=inside, checked=False
    )
