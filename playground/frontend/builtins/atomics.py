"""Atomic operations on one element. Each gives the value that the element held before."""

from __future__ import annotations

from collections.abc import Callable

from playground.frontend.core.builder import Builder
from playground.ir import arrays
from playground.ir.ops import Order, Scope
from playground.ir.values import Operand, Value, View

from .table import Indices, builtin


def _apply(
    b: Builder,
    operation: str,
    array: View,
    index: Indices,
    operands: list[Operand],
    scope: Scope,
    order: Order,
) -> Value:
    if (operation, order) in (("load", "release"), ("store", "acquire")):
        right = "acquire" if operation == "load" else "release"
        raise b.error(f"an atomic {operation} cannot {order}", f'Use order="{right}".')
    access = arrays.element(b, array, index, write=operation != "load")
    return arrays.atomic(b, operation, access, operands, scope, order)


def _update(operation: str) -> Callable[..., Value]:
    def update(
        b: Builder,
        array: View,
        index: Indices,
        value: Operand,
        *,
        scope: Scope = "device",
        order: Order = "relaxed",
    ) -> Value:
        if operation == "sub":
            return _apply(b, "add", array, index, [b.apply("neg", b.cast(value, array.dtype))], scope, order)
        return _apply(b, operation, array, index, [value], scope, order)

    return update


for _operation, _names in {
    "add": "add",
    "sub": "sub",
    "min": "min nanmin",
    "max": "max nanmax",
    "and": "and_",
    "or": "or_",
    "xor": "xor",
    "exch": "exch",
    "inc": "inc",
    "dec": "dec",
}.items():
    builtin(*(f"atomic.{name}" for name in _names.split()), track="simt")(_update(_operation))


@builtin("atomic.cas", track="simt")
def _cas(
    b: Builder,
    array: View,
    index: Indices,
    expected: Operand,
    value: Operand,
    *,
    scope: Scope = "device",
    order: Order = "relaxed",
) -> Value:
    return _apply(b, "cas", array, index, [expected, value], scope, order)


@builtin("atomic.compare_and_swap", track="simt")
def _cas_first(
    b: Builder,
    array: View,
    expected: Operand,
    value: Operand,
    *,
    scope: Scope = "device",
    order: Order = "relaxed",
) -> Value:
    return _apply(b, "cas", array, (0,) * array.rank, [expected, value], scope, order)


@builtin("atomic.load", track="simt")
def _load(
    b: Builder, array: View, index: Indices, *, scope: Scope = "device", order: Order = "relaxed"
) -> Value:
    return _apply(b, "load", array, index, [], scope, order)


@builtin("atomic.store", track="simt")
def _store(
    b: Builder,
    array: View,
    index: Indices,
    value: Operand,
    *,
    scope: Scope = "device",
    order: Order = "relaxed",
) -> None:
    _apply(b, "store", array, index, [value], scope, order)
