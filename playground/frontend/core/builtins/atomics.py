"""Atomic operations on one element. Each gives the value that the element held before."""

from __future__ import annotations

from collections.abc import Callable

from playground.frontend.core import indexing
from playground.frontend.core.builder import Builder
from playground.ir import arrays
from playground.ir.ops import Order, Scope
from playground.ir.values import Operand, Value, View

from .table import DOCS, Indices, builtin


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
    access = indexing.element(b, array, index, write=operation != "load")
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


DOCS["atomic"] = (
    "Indivisible updates of one element. Each returns the value that the element held before. "
    "`scope` is block, device or system. `order` is relaxed, acquire, release, acq_rel or seq_cst."
)
for _names, _doc in {
    "add": "Adds `value`.",
    "sub": "Subtracts `value`.",
    "min nanmin": "Keeps the smaller, ignoring a NaN.",
    "max nanmax": "Keeps the larger, ignoring a NaN.",
    "and_": "Bitwise and.",
    "or_": "Bitwise or.",
    "xor": "Bitwise exclusive or.",
    "exch": "Replaces the element with `value`.",
    "inc": "Adds one, or goes to 0 from `value` or above.",
    "dec": "Subtracts one, or goes to `value` from 0 or from above `value`.",
}.items():
    _function = _update(_names.split()[0].rstrip("_"))
    builtin(*(f"atomic.{name}" for name in _names.split()), track="simt", doc=_doc)(_function)


@builtin(
    "atomic.cas", track="simt", doc="Replaces the element with `value` if it has the bits of `expected`."
)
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


@builtin("atomic.load", track="simt", doc="Reads the element afresh.")
def _load(
    b: Builder, array: View, index: Indices, *, scope: Scope = "device", order: Order = "relaxed"
) -> Value:
    return _apply(b, "load", array, index, [], scope, order)


@builtin("atomic.store", track="simt", doc="Writes the element.")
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
