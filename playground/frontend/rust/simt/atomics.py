"""Atomics of each scope, cuda-oxide's and those of `core::sync::atomic`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core.pointers import RawPointer, memory_at, pointer_to, recast
from playground.frontend.rust.core.slices import length_of
from playground.frontend.rust.places import describe, element_of
from playground.frontend.rust.scalars import compare
from playground.frontend.rust.types import Named, usize
from playground.frontend.rust.values import MEMORY_ORDERS, RESULT, UNIT, Enum, Marker, option
from playground.ir.types import UNSIGNED
from playground.ir.values import Value

from .items import ATOMICS, AtomicRef
from .kernels import DIALECT

_UPDATES = {
    **{f"fetch_{name}": name for name in ("add", "sub", "min", "max", "xor")},
    "fetch_and": "and_",
    "fetch_or": "or_",
    "swap": "exch",
    "store": "store",
}


@DIALECT.constant(*(f"{group}::{name}" for group in ("AtomicOrdering", "Ordering") for name in MEMORY_ORDERS))
def _ordering(call: Call) -> Marker:
    return Marker("AtomicOrdering", call.name.split("::")[-1])


def _order(call: Call, position: int) -> str:
    marker = call.instance(position, Marker, "an AtomicOrdering")
    if marker.name not in MEMORY_ORDERS:
        raise call.frame.error(f"{call.name} needs an AtomicOrdering")
    return MEMORY_ORDERS[marker.name]


def _operate(call: Call, name: str, count: int, orders: int = 1) -> tuple[Any, list[Value]]:
    """Returns the old value and the operands."""
    place, (dtype, scope) = call.receiver.place, ATOMICS[call.receiver.name]
    if not place.is_element:
        raise call.frame.error(
            f"a slice of atomics has no method {call.name}", f"Write x[i].{call.name}(...)."
        )
    if place.punned is not None and name not in ("load", "store", "exch", "cas"):
        raise call.frame.error(
            f"{place.view.name} holds {place.view.dtype}, so it is no {call.receiver.name}"
        )
    if dtype.is_half and name in ("load", "store", "exch"):
        raise call.frame.lacks(f"an atomic {call.name} of {dtype}", "Use an atomic of 32 or 64 bits.")
    call.require_count(count + orders)
    operands = [call.argument(at, dtype) for at in range(count)]
    raw = [each if place.punned is None else call.b.bitcast(each, place.view.dtype) for each in operands]
    order, *_ = [_order(call, count + at) for at in range(orders)]
    old = call.builtin(f"atomic.{name}", place.view, place.indices, *raw, scope=scope, order=order)
    return UNIT if old is None else old if place.punned is None else call.b.bitcast(old, dtype), operands


@DIALECT.method(AtomicRef, "load", *_UPDATES)
def _update(call: Call) -> Any:
    return _operate(call, _UPDATES.get(call.name, "load"), int(call.name != "load"))[0]


@DIALECT.method(AtomicRef, "compare_exchange", "compare_exchange_weak")
def _compare_exchange(call: Call) -> Enum:
    old, (expected, _) = _operate(call, "cas", 2, orders=2)
    bits = (call.b.bitcast(v, UNSIGNED[v.dtype.itemsize]) if v.dtype.is_float else v for v in (old, expected))
    return Enum(RESULT, call.b.apply("eq", *bits), ((old,), (old,)))


@DIALECT.method(AtomicRef, "index", "get", "get_unchecked")
def _index(call: Call) -> Any:
    whole, (index,) = call.receiver, call.arguments(usize)
    if whole.place.is_element:
        raise call.frame.error(f"{describe(call.frame, whole)} cannot be indexed")
    element = replace(whole, place=element_of(call.frame, whole.place, index))
    return option(compare(call.frame, "lt", index, _len(call)), element) if call.name == "get" else element


@DIALECT.method(AtomicRef, "len")
def _len(call: Call) -> Value:
    return length_of(call.frame, call.receiver.place.view)


@DIALECT.method(AtomicRef, "as_ptr")
def _as_pointer(call: Call) -> Any:
    pointer = pointer_to(call.frame, call.receiver.place)
    return (
        pointer if call.receiver.place.is_element else recast(call.frame, pointer, Named(call.receiver.name))
    )


@DIALECT.function("internal::atomic_at", *(f"{name}::from_ptr" for name in ATOMICS))
def _from_pointer(call: Call) -> Any:
    frame, name = call.frame, call.name.split("::")[0]
    pointer = pointer_to(frame, *call.arguments(None))
    if not isinstance(pointer, RawPointer):
        raise frame.error(
            f"an atomic lives in global or shared memory, but this is {describe(frame, pointer)}"
        )
    kind = Named(name if name in ATOMICS else f"Atomic{pointer.array.dtype.name.upper()}")
    if kind.name not in ATOMICS:
        raise frame.error(f"there are no atomics of {pointer.array.dtype}")
    return DIALECT.pointee(memory_at(frame, recast(frame, pointer, kind)), kind)
