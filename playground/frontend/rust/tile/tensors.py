"""A block's place in the grid, and the loads and stores of tensors and of their partitions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.diagnostics import OwnershipError, count_of
from playground.frontend.core import indexing, tiles
from playground.frontend.core.builtins.tiles import PADDINGS, Padding
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.loops import steps_of
from playground.frontend.rust.places import conform, part_of
from playground.frontend.rust.types import Named, argument_of
from playground.frontend.rust.values import UNIT, Array, Marker, Range
from playground.ir import arrays, ops, tile_indices
from playground.ir.types import Shape, i32
from playground.ir.values import Field, Value, View

from .hooks import DIALECT, has_constant_piece, shape_of
from .items import TOKEN, Dim, Extents, Mapped, PartitionIndex, Tiling
from .operands import also_functions, extents, index, integer, mode, tile_shape, tile_type

_PADDING_MODES: dict[str, Padding] = {
    "NegZero": "neg_zero",
    "Nan": "nan",
    "PosInf": "pos_inf",
    "NegInf": "neg_inf",
}


@DIALECT.function("get_tile_block_id", "get_num_tile_blocks", takes=0)
def _grid(call: Call) -> tuple[Value, ...]:
    builtin = "bid" if call.name in ("get_tile_block_id", "program_id") else "num_blocks"
    return tuple(call.b.coerce(call.builtin(builtin, axis), i32) for axis in range(3))


@DIALECT.function("program_id", "num_programs")
def _grid_axis(call: Call) -> Any:
    (axis,) = call.arguments(i32)
    if axis.constant not in (None, 0, 1, 2):
        raise call.refuse(0, f"a grid has the axes 0, 1 and 2, but {call.name} is given {axis.constant}")
    return part_of(call.frame, _grid(call), axis if axis.constant is None else int(axis.constant))


def _misuse(call: Call, message: str, hint: str) -> OwnershipError:
    return OwnershipError(message, call.b.span, hint=hint)


def _output(call: Call, view: View) -> View:
    if not view.buffers[0].piece:
        raise _misuse(
            call,
            f"{view.name} is a &Tensor, which is read-only and has no piece of its own",
            f"To write it, declare it as &mut Tensor. To read it, use {view.name}.load_like(output) "
            f"or {view.name}.partition(shape).load(index).",
        )
    return view


def whole_tensor(call: Call, view: View) -> View:
    if view.buffers[0].piece:
        raise _misuse(
            call,
            f"{view.name} is a &mut Tensor, so a block may use only its own piece",
            f"Use {view.name}.load() and {view.name}.store(tile), "
            f"or {view.name}.partition(shape) and {view.name}.partition_mut(shape) for its parts.",
        )
    return view


def _tensor(call: Call, position: int) -> View:
    view: View = call.instance(position, View, "a tensor")
    return view


def _shape_for(call: Call, position: int, view: View) -> Shape:
    if len(shape := tile_shape(call, position)) != view.rank:
        message = f"{view.name} has {count_of(view.rank, 'dimension')}, but the tile has shape {list(shape)}"
        raise call.refuse(position, message, "Load a tile of the same rank, and reshape it.")
    return shape


# Tensors


@DIALECT.method(View, "shape", takes=0)
def _shape(call: Call) -> Extents:
    view = call.receiver
    return Extents(
        "Shape", tuple(call.b.coerce(extent, i32) for extent in view.buffers[0].piece or view.shape)
    )


@DIALECT.function("get_tensor_shape", takes=1)
def _whole_shape(call: Call) -> Array:
    return Array(call.b.coerce(extent, i32) for extent in _tensor(call, 0).shape)


@DIALECT.method(View, "load")
def _load_piece(call: Call) -> Value:
    view = _output(call, call.receiver)
    call.require_count(0)
    return tiles.load(call.b, tiles.own_window(call.b, view))


@DIALECT.method(View, "store")
def _store_piece(call: Call) -> Any:
    view = _output(call, call.receiver)
    (tile,) = call.arguments(tile_type(view.dtype, shape_of(view)))
    tiles.store(call.b, tiles.own_window(call.b, view), tile)
    return TOKEN


@DIALECT.method(View, "load_like", "load_tile_like", takes=1)
def _load_like(call: Call) -> Any:
    view, other = call.receiver, _tensor(call, 0)
    if other.buffers[0].piece:
        return call.builtin("load_tile_like", view, other, padding_mode="zero")
    if -1 in shape_of(other):
        raise call.refuse(
            0, f"{other.name} has no constant shape for the tile to take", "Name an output here."
        )
    here = tuple(call.builtin("bid", axis) for axis in range(other.rank))
    return call.builtin("load", whole_tensor(call, view), here, shape_of(other), padding_mode="zero")


@DIALECT.method(View, "load_tile", takes=2)
def _load_tile(call: Call) -> Any:
    tiling = Tiling(call.receiver, _shape_for(call, 0, call.receiver))
    return _load(replace(call, receiver=tiling, nodes=call.nodes[1:]))


also_functions(1, load_tile_mut="load", get_tensor_shape_meta="shape")
also_functions(2, store_tile="store", load_tile_like="load_tile_like")
also_functions(3, load_tile="load_tile")


# Partitions


def _permuted(call: Call, position: int, view: View) -> View:
    if call.argument(position) == Marker("dim_map", "Identity"):
        return view
    axes = tiles.require_permutation(call.b, extents(call, position, "Array").known, view.rank)
    return indexing.permuted(whole_tensor(call, view), axes, view.name)


@DIALECT.method(View, "partition", "partition_permuted", "partition_full_mut")
def _partition(call: Call) -> Tiling:
    is_permuted, view = call.name == "partition_permuted", call.receiver
    view = whole_tensor(call, view) if call.name == "partition_full_mut" else view
    call.require_count(1 + is_permuted)
    view = _permuted(call, 1, view) if is_permuted else view
    return Tiling(view, _shape_for(call, 0, view), mutable=call.name == "partition_full_mut")


@DIALECT.method(View, "partition_mut", takes=1)
def _partition_mut(call: Call) -> Tiling:
    # A view made from a pointer has no pieces, and is written anywhere.
    view = call.receiver if call.receiver.buffers[0].role is None else _output(call, call.receiver)
    from_piece = bool(view.buffers[0].piece) and has_constant_piece(call.frame, view)
    return Tiling(view, _shape_for(call, 0, view), mutable=True, counts_from_piece=from_piece)


def _padding(call: Call) -> Padding:
    return _PADDING_MODES.get(mode(call, 2, "padding"), "zero")


@DIALECT.function("make_partition_view", "make_partition_view_mut")
def _make_partition(call: Call) -> Tiling:
    mutable = call.name.endswith("_mut")
    call.require_count(4 if mutable else 5)
    view = _tensor(call, 0)
    view = view if mutable else _permuted(call, 3, view)
    return Tiling(view, _shape_for(call, 1, view), mutable, _padding(call))


@DIALECT.function("make_strided_view", takes=3)
def _make_strided(call: Call) -> Tiling:
    view = whole_tensor(call, _tensor(call, 0))
    steps, axes = (call.generic(at + 1) or argument_of(call.expected, "StridedView", at) for at in (2, 3))
    if (
        not (isinstance(steps, tuple) and isinstance(axes, tuple) and len(steps) == view.rank)
        or min(steps) < 1
    ):
        raise call.frame.error(
            "a strided view takes a positive step and a place for each axis from its type",
            "As in let v: StridedView<f32, { [64] }, { [1] }, { [0] }> = ...",
        )
    view = indexing.permuted(view, tiles.require_permutation(call.b, axes, view.rank), view.name)
    return Tiling(view, _shape_for(call, 1, view), padding=_padding(call), steps=steps)


@DIALECT.function("load_strided_view_tko", takes=5)
def _load_strided(call: Call) -> tuple[Value, Marker]:
    return _load(replace(call, receiver=call.instance(0, Tiling, "a view"), nodes=call.nodes[1:2])), TOKEN


def tile_window(call: Call, tiling: Tiling, position: int, write: bool) -> ops.Window:
    b, view = call.b, tiling.view
    if write and not tiling.mutable:
        hint = f"Use {view.name}.partition_mut(shape), for which {view.name} must be a &mut Tensor."
        raise _misuse(call, f"this Partition of {view.name} is read-only", hint)
    if call.name.endswith("_index"):
        at = call.instance(position, PartitionIndex, "a PartitionIndex").coordinates
    else:
        at = index(call, position, view.rank)
    if view.buffers[0].piece:
        return _window_in_piece(call, tiling, at)
    return tiles.window(b, view, at, tiling.shape, write, tiling.steps)


def _window_in_piece(call: Call, tiling: Tiling, at: tuple[Value, ...]) -> ops.Window:
    """A tile of an output, which must belong to the block's own piece.

    Upstream cuts the whole tensor into tiles, whatever its pieces are. So where a tile does not divide the
    piece, the tiles line up with the first piece only.
    """
    b, view, local = call.b, tiling.view, []
    piece = tiles.piece_shape(b, view)
    for axis, (position, whole, length) in enumerate(zip(at, piece, tiling.shape, strict=True)):
        if whole % length:
            message = (
                f"tiles of length {length} do not line up with the pieces of {view.name}, whose length on "
                f"axis {axis} is {whole}. Let the tile divide the piece, or let one piece cover that axis"
            )
            b.check(b.apply("le", view.shape[axis], whole), "tile", (message,))
        if not tiling.counts_from_piece:
            count = -(-whole // length)
            first = b.times(b.block_index(axis), count)
            within = b.apply("sub", b.index(position), first)
            words = (
                f" on axis {axis} is outside this block's piece of {view.name}. This index counts from the "
                f"start of the whole tensor, so the block's first tile is program_id({axis}) * {count}"
            )
            b.check(arrays.within(b, within, b.index(count)), "tile", ("tile ", Field(position), words))
            position = within
        local.append(position)
    return tiles.own_sub_window(b, view, local, tiling.shape)


@DIALECT.method(Tiling, "load", "load_pipelined", "load_index", takes=1)
def _load(call: Call) -> Value:
    tiling = call.receiver
    return tiles.load(call.b, tile_window(call, tiling, 0, write=False), PADDINGS[tiling.padding])


@DIALECT.method(Tiling, "store", "store_unchecked", "store_index", takes=2)
def _store(call: Call) -> Marker:
    tiling = call.receiver
    tile = call.argument(0, tile_type(tiling.view.dtype, tiling.shape))
    tiles.store(call.b, tile_window(call, tiling, 1, write=True), tile)
    return TOKEN


def require_weak(call: Call, position: int) -> None:
    if mode(call, position, "ordering") != "Weak":
        hint = "Use ordering::Weak here, and give the order to atomic_rmw_tko."
        raise call.refuse(position, "kernels do not have atomic loads and stores of tiles", hint)


@DIALECT.function(
    *(f"load_view_tko{kind}" for kind in ("", "_mut", "_bounded")),
    *(f"store_view_tko{kind}" for kind in ("_mut", "_bounded")),
)
def _access_with_hints(call: Call) -> Value | Marker:
    """The scope, the latency and the use of TMA are hints."""
    stores = call.name.startswith("store")
    call.require_count(6 + stores)
    tiling = call.instance(0, Tiling, "a partition")
    require_weak(call, 2 + stores)
    return (_store if stores else _load)(replace(call, receiver=tiling, nodes=call.nodes[1 : 2 + stores]))


@DIALECT.function("load_view_raw", "store_view_raw", takes=9)
def _raw_access(call: Call) -> Any:
    """The token, the scope, the latency, the use of TMA and the promise of being in bounds are hints."""
    tiling = call.instance(0, Tiling, "a partition or a strided view")
    if call.name == "store_view_raw":
        require_weak(call, 4)
        return _store(replace(call, receiver=tiling, nodes=call.nodes[1:3]))
    require_weak(call, 3)
    call.argument(8, Named("Shape", (tiling.shape,)))
    return _load(replace(call, receiver=tiling, nodes=call.nodes[1:2])), TOKEN


def tile_counts(call: Call, tiling: Tiling | Mapped) -> list[Value]:
    piece = tiling.view.buffers[0].piece if isinstance(tiling, Tiling) and tiling.counts_from_piece else None
    lengths = tuple(map(call.b.index, piece)) if piece else tiling.view.shape
    return [tile_indices.tile_count(call.b, *pair) for pair in zip(lengths, tiling.shape, strict=True)]


@DIALECT.function("num_tiles", takes=2)
def _num_tiles(call: Call) -> Value:
    tiling = call.instance(0, (Tiling, Mapped), "a partition")
    axis = tiles.normalise_axis(call.b, integer(call, 1), tiling.view.rank)
    return call.b.coerce(tile_counts(call, tiling)[axis], i32)


@DIALECT.function("get_index_space_shape", takes=1)
def _index_space(call: Call) -> Array:
    return Array(
        call.b.coerce(count, i32) for count in tile_counts(call, call.instance(0, Tiling, "a partition"))
    )


# The deprecated spelling of bounds, which prove nothing that is not checked here anyway.


@DIALECT.function("Dim::new", "Dim::from")
def _dim(call: Call) -> Dim:
    return Dim(*call.arguments(i32))


DIALECT.method(Value, "into_dim")(lambda call: Dim(call.receiver))
DIALECT.method((Dim, Tiling), "into_dim", "with_bounds")(lambda call: call.receiver)
DIALECT.method(Dim, "value")(lambda call: call.receiver.count)
DIALECT.method(Dim, "into_iter")(
    lambda call: steps_of(call.frame, Range(call.b.cast(0, i32), call.receiver.count))
)


@DIALECT.function("coord", takes=1)
def _coord(call: Call) -> Array:
    return Array(conform(call.frame, part, i32) for part in call.instance(0, tuple, "a tuple of indices"))


@DIALECT.function(
    "new_token_unordered",
    "join_tokens",
    "get_tensor_token",
    "set_tensor_token",
    "get_partition_token",
    "get_partition_token_mut",
    "memory_fence_alias_tko",
    # A launch here starts only when the one before it has ended, so these have nothing to wait for.
    "gdc_launch_dependents_tko",
    "gdc_wait_tko",
)
@DIALECT.method(View, "token", "set_token")
def _token(call: Call) -> Any:
    call.arguments(*[None] * len(call.nodes))
    return UNIT if call.name.startswith("set_") else TOKEN
