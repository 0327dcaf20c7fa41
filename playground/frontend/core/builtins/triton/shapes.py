"""Triton's functions that make tiles, and that move their elements. Most also take tiles of pointers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from playground.frontend.core import tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import flatten
from playground.frontend.core.items import describe
from playground.frontend.core.pointer_tiles import PointerTile
from playground.frontend.core.triton import TRITON, as_tensor
from playground.ir import tile_indices
from playground.ir.types import DType, Shape, i32, is_power_of_two, next_power_of_two
from playground.ir.values import Operand, Value

from .dtypes import converted, shape_of
from .names import TENSORS, member, tl

Tensor = Operand | PointerTile


def _axis_of_grid(b: Builder, axis: int) -> int:
    if axis not in (0, 1, 2):
        raise b.error(f"a grid has the axes 0, 1 and 2, but this is {axis}")
    return axis


@tl("program_id")
def _program_id(b: Builder, axis: int) -> Value:
    return b.coerce(b.block_index(_axis_of_grid(b, axis)), i32)


@tl("num_programs")
def _num_programs(b: Builder, axis: int) -> Value:
    return b.coerce(b.block_count(_axis_of_grid(b, axis)), i32)


def _require_block_shape(b: Builder, shape: Shape) -> Shape:
    if not all(map(is_power_of_two, shape)):
        nearest = tuple(next_power_of_two(length) for length in shape)
        raise b.error(
            f"each dimension of a Triton tile is a power of two, but this tile has shape {shape}",
            f"Use {nearest}, and mask off what is too much. triton.next_power_of_2 rounds a length up.",
        )
    return shape


@tl("arange")
def _arange(b: Builder, start: int, end: int) -> Value:
    if end <= start or not i32.holds(start) or not i32.holds(end):
        raise b.error(f"tl.arange({start}, {end}) needs an end above its start, and both must fit in 32 bits")
    numbers = b.coerce(tile_indices.iota(b, _require_block_shape(b, (end - start,))), i32)
    return b.apply("add", numbers, start) if start else numbers


@tl("full")
def _full(b: Builder, shape: Shape, value: Operand, dtype: DType) -> Value:
    fill = (
        converted(b, b.reshape(value, ()), dtype) if isinstance(value, Value) else as_tensor(b, value, dtype)
    )
    return b.broadcast(fill, _require_block_shape(b, shape))


@tl("zeros")
def _zeros(b: Builder, shape: Shape, dtype: DType) -> Value:
    return _full(b, shape, 0, dtype)


@tl("zeros_like")
def _zeros_like(b: Builder, input: Value) -> Value:
    return _full(b, input.shape, 0, input.dtype)


def _moved(b: Builder, x: Tensor, move: Callable[[Value], Value]) -> Value | PointerTile:
    return x.at(move(x.offset)) if isinstance(x, PointerTile) else move(as_tensor(b, x))


def _lengths(given: Sequence[Shape]) -> Shape:
    """A shape may be given as a tuple or as several arguments."""
    return tuple(flatten(tuple(given)))


@member("numel", of=TENSORS, is_property=True)
def _numel(b: Builder, x: Tensor) -> int:
    return math.prod(shape_of(b, x))


@tl("reshape", "view", method_of=TENSORS)
def _reshape(b: Builder, input: Tensor, *lengths: Shape, shape: Shape = (), can_reorder: int = False) -> Any:
    return _moved(b, input, lambda tile: b.reshape(tile, _require_block_shape(b, shape or _lengths(lengths))))


@tl("ravel", method_of=TENSORS)
def _ravel(b: Builder, x: Tensor, can_reorder: int = False) -> Any:
    return _reshape(b, x, (_numel(b, x),))


@tl("item", method_of=TENSORS)
def _item(b: Builder, input: Tensor) -> Any:
    return _reshape(b, input)


@tl("expand_dims", method_of=TENSORS)
def _expand_dims(b: Builder, input: Tensor, axis: Shape) -> Any:
    shape = list(shape_of(b, input))
    for position in sorted(tiles.normalise_axis(b, each, len(shape) + len(axis)) for each in axis):
        shape.insert(position, 1)
    return _reshape(b, input, tuple(shape))


@tl("broadcast_to", method_of=TENSORS)
def _broadcast_to(b: Builder, input: Tensor, *lengths: Shape, shape: Shape = ()) -> Any:
    return _moved(
        b, input, lambda tile: b.broadcast(tile, _require_block_shape(b, shape or _lengths(lengths)))
    )


@tl("broadcast")
def _broadcast(b: Builder, input: Tensor, other: Tensor) -> tuple[Any, Any]:
    shape = b.common_shape([shape_of(b, input), shape_of(b, other)])
    return _broadcast_to(b, input, shape), _broadcast_to(b, other, shape)


@tl("permute", method_of=TENSORS)
def _permute(b: Builder, input: Tensor, *axes: Shape, dims: Shape = ()) -> Any:
    return _moved(b, input, lambda tile: tiles.permute(b, tile, dims or _lengths(axes)))


@tl("trans", method_of=TENSORS)
def _trans(b: Builder, input: Tensor, *axes: Shape, dims: Shape = ()) -> Any:
    if (rank := len(shape_of(b, input))) < 2 and not (axes or dims):
        raise b.error(f"only a tile of two or more axes can be transposed, but this is {describe(input)}")
    return _permute(b, input, dims or _lengths(axes) or (*range(rank - 2), rank - 1, rank - 2))


@member("T", of=TENSORS, is_property=True)
def _transposed(b: Builder, x: Tensor) -> Any:
    return _permute(b, x, (1, 0))


def _alike(b: Builder, first: Value, second: Value) -> list[Value]:
    if first.dtype is not second.dtype:
        raise b.error(f"these tiles hold {first.dtype} and {second.dtype}", "Convert one with .to().")
    return list(_broadcast(b, first, second))


@tl("cat")
def _cat(b: Builder, input: Value, other: Value, can_reorder: int = False) -> Value:
    return tile_algebra.cat(b, _alike(b, input, other), 0)


def _join(builder: Builder, a: Value, b: Value) -> Value:
    parts = [builder.reshape(part, (*part.shape, 1)) for part in _alike(builder, a, b)]
    return tile_algebra.cat(builder, parts, -1)


def _interleave(builder: Builder, a: Value, b: Value) -> Value:
    joined = _join(builder, a, b)
    return builder.reshape(joined, (*joined.shape[:-2], math.prod(joined.shape[-2:])))


tl("join")(_join)
tl("interleave")(_interleave)


@tl("split", method_of=(Value,))
def _split(b: Builder, a: Value) -> tuple[Value, ...]:
    if a.shape[-1:] != (2,):
        raise b.error(
            f"tl.split needs a last axis of length 2, but this is {describe(a)}", "Reshape it first."
        )
    rest = a.shape[:-1]
    halves = (tile_algebra.extract(b, a, (*[0] * len(rest), half), (*rest, 1)) for half in (0, 1))
    return tuple(b.reshape(half, rest) for half in halves)


def _hint(b: Builder, input: Any, values: Shape) -> Any:
    """What is true of an access is worked out from its offsets, so a false hint does no harm."""
    return TRITON.stored(b, input)


tl("multiple_of", "max_contiguous", "max_constancy")(_hint)
