"""Matmuls of tiles, and access to elements by tiles of indices."""

from __future__ import annotations

from collections.abc import Callable

from playground.frontend.core import tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.ir import arrays
from playground.ir.ops import Order, Scope
from playground.ir.types import i64, tf32
from playground.ir.values import Operand, Value, View

from .table import TABLE, Indices, builtin, define

define(
    "tf32",
    tf32,
    "An f32 rounded to ten bits of fraction, ties to even, for mma's tensor cores. No array holds it.",
)
TABLE.update(tfloat32=tf32, ScalarInt64=i64)
TABLE.update({f"RoundingMode.{mode}": mode for mode in ("RN", "FULL", "APPROX")})
TABLE.update(
    {f"MemoryOrder.{order.upper()}": order for order in ("relaxed", "acquire", "release", "acq_rel", "weak")}
)
TABLE["MemoryScope.NONE"] = "none"
TABLE.update({"MemoryScope.BLOCK": "block", "MemoryScope.DEVICE": "device", "MemoryScope.SYS": "system"})


@builtin(
    "mma",
    track="tile",
    doc="acc + x @ y, in the dtype of acc. f16, bf16, tf32 and the 8-bit dtypes use the tensor cores.",
)
def _mma(b: Builder, x: Value, y: Value, acc: Value) -> Value:
    return tile_algebra.mma(b, x, y, acc)


@builtin(
    "matmul",
    track="tile",
    doc="x @ y, as in NumPy. Sums are kept in 32 bits or more, and the result has the operands' dtype.",
)
def _matmul(b: Builder, x: Value, y: Value) -> Value:
    return tile_algebra.matmul(b, x, y)


@builtin(
    "gather",
    track="tile",
    doc=(
        "Elements by tiles of indices, one for each axis. Those out of range or masked off give the padding."
    ),
)
def _gather(
    b: Builder, array: View, indices: Indices, *, mask: Operand | None = None, padding_value: Operand = 0
) -> Value:
    access = tiles.scattered(b, array, indices, True if mask is None else mask, write=False)
    return arrays.load(b, access, padding_value)


@builtin(
    "scatter",
    track="tile",
    doc=("Writes elements of a Mut array by tiles of indices. Those out of range or masked off are skipped."),
)
def _scatter(
    b: Builder, array: View, indices: Indices, value: Operand, *, mask: Operand | None = None
) -> None:
    arrays.store(b, tiles.scattered(b, array, indices, True if mask is None else mask, write=True), value)


def _atomic(operation: str) -> Callable[..., Value]:
    def update(
        b: Builder,
        array: View,
        indices: Indices,
        update: Operand,
        *,
        mask: Operand | None = None,
        memory_order: Order = "acq_rel",
        memory_scope: Scope = "device",
    ) -> Value:
        access = tiles.scattered(b, array, indices, True if mask is None else mask, write=True)
        return arrays.atomic(b, operation, access, [update], memory_scope, memory_order)

    return update


for _operation, _verb in {
    "add": "Adds to",
    "min": "Lowers",
    "max": "Raises",
    "and": "ANDs into",
    "or": "ORs into",
    "xor": "XORs into",
    "exch": "Replaces",
}.items():
    builtin(
        f"atomic_{_operation.replace('exch', 'xchg')}",
        track="tile",
        doc=f"{_verb} each element atomically, skipping those out of range, and gives the old values.",
    )(_atomic(_operation))


@builtin(
    "atomic_cas",
    track="tile",
    doc="Replaces each element that equals `expected` atomically, and gives the old values.",
)
def _cas(
    b: Builder,
    array: View,
    indices: Indices,
    expected: Operand,
    desired: Operand,
    *,
    memory_order: Order = "acq_rel",
    memory_scope: Scope = "device",
) -> Value:
    access = tiles.scattered(b, array, indices, True, write=True)
    return arrays.atomic(b, "cas", access, [expected, desired], memory_scope, memory_order)
