"""A block's place in the grid, and the loads and stores of tiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from playground.diagnostics import count_of, listing
from playground.frontend.core import indexing, ownership, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.items import Namespace
from playground.frontend.core.native import NATIVE
from playground.ir import arrays, ops, tile_indices
from playground.ir.types import Number, Shape
from playground.ir.values import TRUE, Access, Operand, Value, View

from .table import MEMBERS, TABLE, Indices, builtin

Padding = Literal["zero", "neg_zero", "nan", "pos_inf", "neg_inf", "undetermined"]
AxisOrder = Literal["C", "F"] | Shape

PADDINGS: dict[str, Number] = {
    "zero": 0,
    "undetermined": 0,
    "neg_zero": -0.0,
    "nan": math.nan,
    "pos_inf": math.inf,
    "neg_inf": -math.inf,
}
TABLE.update({f"PaddingMode.{mode.upper()}": mode for mode in PADDINGS})


def _padding(b: Builder, mode: Padding | None, value: Operand | None = None) -> Operand | None:
    """None stands for an overhang that holds no data. cuTile leaves it undetermined, which zero satisfies."""
    if value is not None:
        if mode is not None:
            raise b.error("padding_mode and padding_value both say what to fill in, so give only one")
        return value
    if mode in (None, "undetermined") and b.semantics is NATIVE:
        return None
    return PADDINGS[mode or "zero"]


def _mask(b: Builder, mask: Operand | None) -> Value:
    return TRUE if mask is None else b.truth(mask)


def _element(b: Builder, view: View, index: Indices, mask: Operand | None, write: bool) -> Access:
    """The element that a tile with no axes stands for."""
    if (wanted := _mask(b, mask)).shape:
        raise b.error(f"one element of {view.name} needs a scalar mask, but this has shape {wanted.shape}")
    return replace(indexing.element(b, view, index, write), mask=wanted)


def _require_weak(b: Builder, memory_order: str) -> None:
    if memory_order != "weak":
        raise b.error(
            "kernels do not have atomic loads and stores of tiles",
            "Give the order to an atomic: atomic_add(array, indices, 0) reads, and atomic_xchg writes.",
        )


def _grid_axis(b: Builder, axis: int) -> int:
    if not 0 <= axis < (count := max(3, len(b.piece_indices))):
        raise b.error(f"the grid has axes {listing(map(str, range(count)))}, but not {axis}")
    return axis


@builtin("bid", track="tile", doc="This block's index along an axis of the grid.")
def _bid(b: Builder, axis: int) -> Value:
    return b.block_index(_grid_axis(b, axis))


@builtin("num_blocks", track="tile", doc="The grid's length along an axis.")
def _num_blocks(b: Builder, axis: int) -> Value:
    return b.block_count(_grid_axis(b, axis))


def _ordered(b: Builder, array: View, order: AxisOrder) -> View:
    if order == "C":
        return array
    axes = range(array.rank - 1, -1, -1) if isinstance(order, str) else order
    return indexing.permuted(array, tiles.require_permutation(b, axes, array.rank), array.name)


def _shape_for(b: Builder, array: View, shape: Shape) -> Shape:
    if len(shape) != array.rank:
        raise b.error(f"{array.name} has {count_of(array.rank, 'dimension')}, but the tile has shape {shape}")
    return tiles.require_tile_shape(b, shape)


@builtin(
    "num_tiles",
    track="tile",
    doc="How many tiles of `shape` cover the array along an axis, the last perhaps in part.",
)
def _num_tiles(b: Builder, array: View, axis: int, shape: Shape, order: AxisOrder = "C") -> Operand:
    shape, axis = _shape_for(b, array, shape), tiles.normalise_axis(b, axis, array.rank)
    return b.as_size(tile_indices.tile_count(b, _ordered(b, array, order).shape[axis], shape[axis]))


@builtin(
    "load",
    track="tile",
    doc=(
        "The tile at `index`, which counts tiles. A tile wholly outside the array is a fault. What "
        "overhangs holds no data, unless `padding_mode` fills it: zero, neg_zero, nan, pos_inf or "
        "neg_inf; or `padding_value` does. Where `mask` is false, nothing is read, and the result is the "
        "padding, or zero. `order` permutes the array's axes first."
    ),
)
def _load(
    b: Builder,
    array: View,
    index: Indices,
    shape: Shape,
    *,
    mask: Operand | None = None,
    order: AxisOrder = "C",
    padding_mode: Padding | None = None,
    padding_value: Operand | None = None,
    memory_order: str = "weak",
    memory_scope: str = "none",
) -> Value:
    _require_weak(b, memory_order)
    view = _ordered(b, array, order)
    padding = _padding(b, padding_mode, padding_value)
    if not shape:
        filler = 0 if mask is None or padding is None else padding
        return arrays.load(b, _element(b, view, index, mask, write=False), filler)
    tiles.require_tile_shape(b, shape, "load")
    wanted = _mask(b, mask)
    return tiles.load(b, tiles.window(b, view, index, shape, write=False, mask=wanted), padding, mask=wanted)


@builtin(
    "store",
    track="tile",
    doc=(
        "Writes a tile of a Mut array at `index`, which counts tiles. What overhangs is dropped, and so is "
        "what `mask` is false for."
    ),
)
def _store(
    b: Builder,
    array: View,
    index: Indices,
    tile: Value,
    *,
    mask: Operand | None = None,
    order: AxisOrder = "C",
    memory_order: str = "weak",
    memory_scope: str = "none",
) -> None:
    _require_weak(b, memory_order)
    view = _ordered(b, array, order)
    if tile.shape:
        wanted = _mask(b, mask)
        tiles.store(b, tiles.window(b, view, index, tile.shape, write=True, mask=wanted), tile, wanted)
    else:
        arrays.store(b, _element(b, view, index, mask, write=True), tile)


@builtin(
    "load_tile_like",
    track="tile",
    doc=(
        "The tile of `array` that lies where this block's piece of the Partition `like` does. An array "
        "that is shorter than `like` needs a `padding_mode`."
    ),
)
def _load_tile_like(
    b: Builder,
    array: View,
    like: View,
    *,
    mask: Operand | None = None,
    padding_mode: Padding | None = None,
    padding_value: Operand | None = None,
) -> Value:
    shape = tiles.piece_shape(b, like)
    if array.rank != len(shape):
        raise b.error(
            f"{array.name} has {count_of(array.rank, 'dimension')}, but {like.name} has {len(shape)}",
            f"Use load({array.name}, index, shape) for a tile of another rank, and let it broadcast.",
        )
    source: ops.Window
    padding, wanted = _padding(b, padding_mode, padding_value), _mask(b, mask)
    if array.buffers[0].piece == shape:
        source = tiles.own_window(b, array)
    else:
        index = [b.block_index(axis) for axis in range(len(shape))]
        # The launch refuses an array that is shorter than `like`, if it knows both lengths.
        is_known = not any(extent in b.makers for extent in (*array.shape, *like.shape))
        if padding is None and mask is None and is_known:
            source = tiles.window_in_range(b, array, index, shape)
        else:
            source = tiles.window(b, array, index, shape, write=False, mask=wanted)
    return tiles.load(b, source, padding, at_least=like.shape, mask=wanted)


@builtin(
    "load_at",
    track="tile",
    doc=(
        "The tile whose corner is at an element offset. Whatever lies outside the array, on any side, is "
        "padded, by default with zeros. So is what `mask` is false for."
    ),
)
def _load_at(
    b: Builder,
    array: View,
    offset: Indices,
    shape: Shape,
    *,
    mask: Operand | None = None,
    padding_mode: Padding | None = None,
    padding_value: Operand | None = None,
) -> Value:
    source = tiles.window_at(b, array, offset, tiles.require_tile_shape(b, shape, "load_at"), write=False)
    mode = "zero" if padding_mode is None and padding_value is None else padding_mode
    return tiles.load(b, source, _padding(b, mode, padding_value), mask=_mask(b, mask))


@builtin(
    "store_at",
    track="tile",
    doc="Writes a tile of a Mut array at an element offset. What lies outside or is masked off is dropped.",
)
def _store_at(b: Builder, array: View, offset: Indices, tile: Value, *, mask: Operand | None = None) -> None:
    tiles.store(b, tiles.window_at(b, array, offset, tile.shape, write=True), tile, _mask(b, mask))


@builtin(".slice", member_of=(View,), track="tile")
def _slice(b: Builder, array: View, axis: int, start: Operand, stop: Operand) -> View:
    before = [indexing.SliceKey()] * tiles.normalise_axis(b, axis, array.rank)
    return indexing.subview(b, array, [*before, indexing.SliceKey(start, stop)], b.span.text)


@builtin(
    ".load",
    member_of=(View,),
    track="tile",
    doc="The piece's present contents; or, with an index that counts tiles of `shape`, a part of it.",
)
def _load_piece(
    b: Builder,
    partition: View,
    index: Indices | None = None,
    shape: Shape | None = None,
    *,
    mask: Operand | None = None,
    padding_mode: Padding | None = None,
    padding_value: Operand | None = None,
) -> Value:
    padding, wanted = _padding(b, padding_mode, padding_value), _mask(b, mask)
    if index is None and shape is None:
        return tiles.load(b, tiles.own_window(b, partition), padding, mask=wanted)
    if index is None or shape is None:
        raise b.error(
            "a part of the piece needs both an index and a shape", "As in z.load((0, j), (16, 64))."
        )
    return tiles.load(b, tiles.own_sub_window(b, partition, index, shape, wanted), padding, mask=wanted)


@builtin(
    ".store",
    member_of=(View,),
    track="tile",
    doc="Writes the piece, or with an index a part of it. What overhangs or is masked off is dropped.",
)
def _store_piece(
    b: Builder, partition: View, tile: Operand, index: Indices | None = None, *, mask: Operand | None = None
) -> None:
    if partition.buffers[0].role == "Tensor":
        raise ownership.refuse_write_to_tensor(b, partition.name)
    wanted = _mask(b, mask)
    if index is None:
        tiles.store(b, tiles.own_window(b, partition), tile, wanted)
    else:
        shape = b.value(tile).shape or (1,) * partition.rank
        tiles.store(b, tiles.own_sub_window(b, partition, index, shape, wanted), tile, wanted)


@builtin(".get_raw_memory", member_of=(View,), track="tile")
def _raw_memory(b: Builder, array: View) -> None:
    raise b.error("kernels do not have access to an array's raw memory", "Use gather, scatter or load_at.")


@dataclass(frozen=True)
class TiledView(Namespace):
    """An array with the shape, the spacing and the padding of its tiles."""

    array: View
    shape: Shape
    steps: Shape
    padding: Operand | None

    def __str__(self) -> str:
        return f"a tiled view of {self.array.name}"

    def member(self, name: str) -> Any:
        if name in MEMBERS[TiledView]:
            return MEMBERS[TiledView][name].bind(self)
        return {"dtype": self.array.dtype, "tile_shape": self.shape, "traversal_steps": self.steps}.get(name)

    def window(self, b: Builder, index: Indices, write: bool, mask: Value) -> ops.Window:
        return tiles.window(b, self.array, index, self.shape, write, self.steps, mask)


MEMBERS[TiledView] = {}


@builtin(".tiled_view", member_of=(View,), track="tile")
def _tiled_view(
    b: Builder,
    array: View,
    tile_shape: Shape,
    *,
    padding_mode: Padding | None = None,
    traversal_steps: Shape | None = None,
) -> TiledView:
    ownership.require_whole_array(b, array, write=False)
    shape = _shape_for(b, array, tile_shape)
    steps = shape if traversal_steps is None else traversal_steps
    if len(steps) != array.rank or not all(0 < step < 2**31 for step in steps):
        raise b.error(
            f"traversal_steps needs one positive step for each axis of {array.name}, but is {steps}"
        )
    return TiledView("TiledView.", "TiledView", array, shape, steps, _padding(b, padding_mode))


@builtin(".num_tiles", member_of=(TiledView,))
def _tiles_in_view(b: Builder, view: TiledView, axis: int) -> Operand:
    axis = tiles.normalise_axis(b, axis, view.array.rank)
    return b.as_size(tile_indices.tile_count(b, view.array.shape[axis], view.steps[axis]))


@builtin(".load", member_of=(TiledView,))
def _load_from_view(b: Builder, view: TiledView, index: Indices, *, mask: Operand | None = None) -> Value:
    wanted = _mask(b, mask)
    return tiles.load(b, view.window(b, index, write=False, mask=wanted), view.padding, mask=wanted)


@builtin(".store", member_of=(TiledView,))
def _store_in_view(
    b: Builder, view: TiledView, index: Indices, tile: Operand, *, mask: Operand | None = None
) -> None:
    wanted = _mask(b, mask)
    tiles.store(b, view.window(b, index, write=True, mask=wanted), tile, wanted)


def _atomic_store(operation: str) -> Callable[..., None]:
    def store(
        b: Builder, view: TiledView, index: Indices, update: Operand, *, mask: Operand | None = None
    ) -> None:
        wanted = _mask(b, mask)
        indices = tile_indices.element_indices(b, view.window(b, index, write=True, mask=wanted))
        access = tiles.scattered(b, view.array, indices, wanted, write=True)
        arrays.atomic(b, operation, access, [update], "device", "acq_rel")

    return store


for _operation in ("add", "min", "max", "and", "or", "xor"):
    builtin(f".atomic_store_{_operation}", member_of=(TiledView,))(_atomic_store(_operation))
