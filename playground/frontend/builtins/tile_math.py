"""Reductions, scans and matrix products of tiles, and access to elements by tiles of indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.items import Helper
from playground.ir import arrays, tile_algebra, tiles
from playground.ir.builder import Builder
from playground.ir.flow import describe
from playground.ir.ops import Order, Scope
from playground.ir.types import Shape, f32, i64, tf32
from playground.ir.values import Operand, Value, View

from .arithmetic import operate
from .table import TABLE, Builtin, Indices, builtin, is_number

TABLE.update(tf32=tf32, tfloat32=tf32, ScalarInt64=i64)
TABLE.update({f"RoundingMode.{mode}": mode for mode in ("RN", "FULL", "APPROX")})
TABLE.update(
    {f"MemoryOrder.{order.upper()}": order for order in ("relaxed", "acquire", "release", "acq_rel", "weak")}
)
TABLE["MemoryScope.NONE"] = "none"
TABLE.update({"MemoryScope.BLOCK": "block", "MemoryScope.DEVICE": "device", "MemoryScope.SYS": "system"})

del TABLE["exp2"]


@builtin("exp2")
def _exp2(b: Builder, x: Operand, *, flush_to_zero: bool = False) -> Operand:
    quick = flush_to_zero and isinstance(x, Value) and x.dtype is f32
    return operate(b, "exp2_ftz" if quick else "exp2", x)


def _extreme_of_two(combine: str) -> Callable[..., Operand]:
    def extreme(b: Builder, x: Operand, y: Operand, *, propagate_nan: bool = False) -> Operand:
        result = operate(b, combine, x, y)
        if not (propagate_nan and b.value(result).dtype.is_float):
            return result
        return b.select(b.apply("or", b.apply("ne", x, x), b.apply("ne", y, y)), math.nan, result)

    return extreme


for _combine in ("min", "max"):
    del TABLE[f"{_combine}imum"], TABLE[f"f{_combine}"]
    builtin(f"{_combine}imum", f"f{_combine}")(_extreme_of_two(_combine))


def _extreme(combine: str) -> Callable[..., Value]:
    def extreme(
        b: Builder,
        x: Value,
        axis: Shape | None = None,
        *,
        keepdims: bool = False,
        propagate_nan: bool = False,
    ) -> Value:
        result = tile_algebra.reduce(b, x, combine, axis, keepdims)
        if not (propagate_nan and x.dtype.is_float):
            return result
        return b.select(tile_algebra.reduce(b, b.apply("isnan", x), "or", axis, keepdims), math.nan, result)

    return extreme


def _reduction(combine: str) -> Callable[..., Value]:
    def reduction(b: Builder, x: Value, axis: Shape | None = None, *, keepdims: bool = False) -> Value:
        return tile_algebra.reduce(b, b.truth(x) if combine in ("or", "and") else x, combine, axis, keepdims)

    return reduction


def _arg_reduction(combine: str) -> Callable[..., Value]:
    def reduction(
        b: Builder, x: Value, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
    ) -> Value:
        return tile_algebra.arg_reduce(b, x, combine, axis, keepdims, propagate_nan)

    return reduction


def _scan(combine: str) -> Callable[..., Value]:
    def scan(b: Builder, x: Value, axis: int = 0, *, reverse: bool = False) -> Value:
        return tile_algebra.scan(b, x, combine, axis, reverse)

    return scan


for _names, _function in {
    "sum .sum": _reduction("add"),
    "prod .prod": _reduction("mul"),
    "amax .max": _extreme("max"),
    "amin .min": _extreme("min"),
    "any .any": _reduction("or"),
    "all .all": _reduction("and"),
    "argmax .argmax": _arg_reduction("max"),
    "argmin .argmin": _arg_reduction("min"),
    "cumsum .cumsum": _scan("add"),
    "cumprod .cumprod": _scan("mul"),
}.items():
    builtin(*_names.split(), member_of=(Value,), track="tile")(_function)


def _combiner(b: Builder, func: Helper | Builtin) -> tile_algebra.Combiner:
    def combine(earlier: list[Value], later: list[Value]) -> list[Value]:
        given = earlier + later
        result = func.call(given) if isinstance(func, Helper) else func.call(b, given, {})
        items = result if isinstance(result, tuple) else (result,)
        if len(items) != len(later) or not all(map(is_number, items)):
            raise b.error(
                f"{func} must return {count_of(len(later), 'value')}, but returns {describe(result)}"
            )
        return [
            b.broadcast(b.cast(item, like.dtype), like.shape) for item, like in zip(items, later, strict=True)
        ]

    return combine


def _one_or_several(given: object, results: list[Value]) -> Value | tuple[Value, ...]:
    return tuple(results) if isinstance(given, tuple) else results[0]


@builtin("reduce", track="tile")
def _reduce(
    b: Builder,
    x: Value | tuple[Value, ...],
    axis: int,
    func: Helper | Builtin,
    identity: Any = None,
    *,
    keepdims: bool = False,
) -> Value | tuple[Value, ...]:
    """cuTile asks for an identity. A tree over a power of two needs none."""
    parts = x if isinstance(x, tuple) else (x,)
    return _one_or_several(x, tile_algebra.reduce_by(b, parts, _combiner(b, func), axis, keepdims))


@builtin("scan", track="tile")
def _scan_by(
    b: Builder,
    x: Value | tuple[Value, ...],
    axis: int,
    func: Helper | Builtin,
    identity: Any = None,
    *,
    reverse: bool = False,
) -> Value | tuple[Value, ...]:
    parts = x if isinstance(x, tuple) else (x,)
    return _one_or_several(x, tile_algebra.scan_by(b, parts, _combiner(b, func), axis, reverse))


@builtin("mma", track="tile")
def _mma(b: Builder, x: Value, y: Value, acc: Value) -> Value:
    return tile_algebra.mma(b, x, y, acc)


@builtin("matmul", track="tile")
def _matmul(b: Builder, x: Value, y: Value) -> Value:
    return tile_algebra.matmul(b, x, y)


@builtin("gather", track="tile")
def _gather(
    b: Builder, array: View, indices: Indices, *, mask: Operand | None = None, padding_value: Operand = 0
) -> Value:
    access = tiles.scattered(b, array, indices, True if mask is None else mask, write=False)
    loaded = arrays.load(b, access, padding_value)
    b.padding[loaded] = lambda: b.apply("not", access.mask)
    return loaded


@builtin("scatter", track="tile")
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


for _operation in ("add", "min", "max", "and", "or", "xor", "exch"):
    builtin(f"atomic_{_operation.replace('exch', 'xchg')}", track="tile")(_atomic(_operation))


@builtin("atomic_cas", track="tile")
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
