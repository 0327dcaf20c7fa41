"""The functions of cutile-rs on pointers, and on tiles of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.frontend.core import indexing, tiles
from playground.frontend.core.pointers import flattened
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.values import MEMORY_ORDERS, Marker
from playground.ir import arrays, tile_indices
from playground.ir.ops import Order, Scope
from playground.ir.types import DType, boolean, i32
from playground.ir.values import Value, View

from . import algebra
from .hooks import DIALECT
from .items import TOKEN, Pointers, Tiling
from .operands import also_functions, as_signed, extents, mode, optional, tile_type
from .tensors import require_weak, tile_window, whole_tensor

SCOPES: dict[str, Scope] = {"TileBlock": "block", "Device": "device", "System": "system"}
# How many arguments each takes. Those after the sixth are a token and a hint.
_TILE_ATOMICS = {"atomic_red_view_tko": 6, "atomic_red_view_raw": 7, "atomic_red_view_tko_with_inbounds": 8}


def _pointers(call: Call) -> Pointers:
    found: Pointers = call.instance(0, Pointers, "pointers")
    return found


def _pointers_to_write(call: Call) -> Pointers:
    if not (pointers := _pointers(call)).mutable:
        message = f"{call.name} needs *mut pointers, but these are *const"
        raise call.refuse(0, message, "Declare the parameter as *mut, or use cast_tile_mut(pointers).")
    return pointers


@DIALECT.function("pointer_to_tile", "tile_to_pointer", "ptr_with_attr_none", takes=1)
def _same_pointer(call: Call) -> Pointers:
    return _pointers(call)


@DIALECT.method(Pointers, "cast_const", "cast_mut", takes=0)
def _with_mutability(call: Call) -> Any:
    return replace(call.receiver, mutable=call.name == "cast_mut")


also_functions(
    1, cast_const="cast_const", cast_mut="cast_mut", cast_tile_const="cast_const", cast_tile_mut="cast_mut"
)


@DIALECT.method(View, "as_ptr", "get_tensor_base", takes=0)
def _first_element(call: Call) -> Pointers:
    b, view = call.b, whole_tensor(call, call.receiver)
    if view.rank == 1:
        is_dense = b.either(b.apply("eq", view.strides[0], 1), b.apply("le", view.shape[0], 1))
        b.check(is_dense, "assert", (f"{view.name} is used through a pointer, but it is not contiguous",))
    return Pointers(flattened(b, view), b.index(0), view.dtype, mutable=call.name == "get_tensor_base")


also_functions(1, get_tensor_base="get_tensor_base")


@DIALECT.method(Pointers, "broadcast", "reshape")
def _rearranged(call: Call) -> Any:
    rearrange = algebra.broadcast if call.name == "broadcast" else algebra.reshape
    return replace(call.receiver, offset=rearrange(call, call.receiver.offset))


@DIALECT.method(Pointers, "offset", "offset_tile")
def _offset(call: Call) -> Any:
    b, pointers = call.b, call.receiver
    (step,) = call.arguments(i32 if call.name == "offset" else tile_type(None, pointers.offset.shape))
    step = indexing.integer_index(b, as_signed(b, step))
    return pointers.moved(b, step, dtype=None)


also_functions(
    2, addptr="offset", addptr_tile="offset_tile", broadcast_ptr="broadcast", reshape_ptr="reshape"
)


def _mask(call: Call, position: int, pointers: Pointers) -> Value:
    """The pointers that are used, once they have been checked."""
    mask = optional(call, position, tile_type(boolean, pointers.offset.shape)) or call.b.value(True)
    pointers.require_inside(call.b, mask)
    return mask


def _tile_for(call: Call, position: int, pointers: Pointers) -> Any:
    return call.argument(position, tile_type(pointers.array.dtype, pointers.offset.shape))


@DIALECT.function("load_ptr_tko", takes=7)
def _load(call: Call) -> tuple[Value, Marker]:
    pointers = _pointers(call)
    require_weak(call, 1)
    mask, padding = _mask(call, 3, pointers), optional(call, 4, pointers.array.dtype) or 0
    return call.builtin("gather", pointers.array, pointers.offset, mask=mask, padding_value=padding), TOKEN


@DIALECT.function("store_ptr_tko", takes=7)
def _store(call: Call) -> Marker:
    pointers = _pointers_to_write(call)
    stored = _tile_for(call, 1, pointers)
    require_weak(call, 2)
    call.builtin("scatter", pointers.array, pointers.offset, stored, mask=_mask(call, 4, pointers))
    return TOKEN


def _operation(call: Call, position: int, dtype: DType) -> str:
    name = mode(call, position, "atomic")
    if name[-3:].lower() in ("max", "min") and name.startswith("U") != (dtype.kind == "unsigned"):
        hint = "Umax and Umin are for unsigned elements, Max and Min for the others."
        raise call.refuse(position, f"atomic::{name} does not suit {dtype}", hint)
    return {"AddF": "add", "Xchg": "exch"}.get(name, name.removeprefix("U").lower())


def _scope_and_order(call: Call, position: int) -> tuple[Scope, Order]:
    if (order := MEMORY_ORDERS.get(mode(call, position, "ordering"))) is None:
        raise call.refuse(position, "an atomic cannot be weak", "Use ordering::Relaxed.")
    return SCOPES[mode(call, position + 1, "scope")], order


@DIALECT.function("atomic_rmw_tko", "atomic_cas_tko", takes=7)
def _atomic(call: Call) -> tuple[Value, Marker]:
    b, pointers, compares = call.b, _pointers_to_write(call), call.name == "atomic_cas_tko"
    operands = [_tile_for(call, position, pointers) for position in range(1, 2 + compares)]
    operation = "cas" if compares else _operation(call, 2, pointers.array.dtype)
    access = tiles.scattered(b, pointers.array, [pointers.offset], _mask(call, 5, pointers), write=True)
    return arrays.atomic(b, operation, access, operands, *_scope_and_order(call, 3)), TOKEN


@DIALECT.function(*_TILE_ATOMICS)
def _atomic_tile(call: Call) -> Marker:
    call.require_count(_TILE_ATOMICS[call.name])
    b, tiling = call.b, call.instance(0, Tiling, "a partition")
    view = tiling.view
    update = call.argument(1, tile_type(view.dtype, tiling.shape))
    whole_tensor(call, view)
    indices = tile_indices.element_indices(b, tile_window(call, tiling, 2, write=True))
    access = tiles.scattered(b, view, indices, True, write=True)
    arrays.atomic(b, _operation(call, 3, view.dtype), access, [update], *_scope_and_order(call, 4))
    return TOKEN


@DIALECT.function("make_tensor_view", takes=4)
def _tensor_view(call: Call) -> View:
    start = _pointers_to_write(call)
    shape, strides = extents(call, 1).values, extents(call, 2, "Array").values
    if start.offset.shape or len(shape) != len(strides):
        raise call.frame.error("make_tensor_view needs one pointer, and one stride for each extent")
    return start.strided_view(call.b, shape, strides)
