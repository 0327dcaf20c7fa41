"""The functions that mean something else after `np.` than they do bare. Most of them keep a NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from playground.frontend.core.builder import Builder
from playground.ir.elementwise import identity
from playground.ir.types import DType, Shape, f32, f64, i64, u64
from playground.ir.values import Operand, Value, View

from .arithmetic import operate
from .derived import extreme_keeping_nan
from .reductions import Reducible, folded
from .table import TABLE, builtin


@builtin("numpy.remainder")
def _remainder(b: Builder, x: Operand, y: Operand) -> Operand:
    return operate(b, "floor_mod", x, y)


@builtin("numpy.maximum")
def _maximum(b: Builder, x: Operand, y: Operand) -> Operand:
    return extreme_keeping_nan(b, "max", x, y)


@builtin("numpy.minimum")
def _minimum(b: Builder, x: Operand, y: Operand) -> Operand:
    return extreme_keeping_nan(b, "min", x, y)


@builtin("numpy.clip")
def _clip(b: Builder, x: Operand, low: Operand | None, high: Operand | None) -> Operand:
    x = x if low is None else _maximum(b, x, low)
    return x if high is None else _minimum(b, x, high)


@builtin("numpy.float_power")
def _float_power(b: Builder, x: Operand, y: Operand) -> Operand:
    return b.apply("pow", b.cast(x, f64), b.cast(y, f64))


def _total_dtype(dtype: DType) -> DType:
    if dtype.is_fp8:
        return f32
    return dtype if dtype.is_float else u64 if dtype.kind == "unsigned" else i64


def accumulation(name: str) -> Callable[..., Operand]:
    """`sum` or `prod`. Integers are combined in 64 bits."""
    combine = "add" if name == "sum" else "mul"

    def accumulate(b: Builder, x: Reducible, axis: Shape | None = None, *, keepdims: bool = False) -> Operand:
        if isinstance(x, View) and b.stage == "thread" and axis is None and not (keepdims or x.dtype.is_half):
            start = b.cast(identity(combine, x.dtype), _total_dtype(x.dtype))
            return folded(b, x, start, lambda total, item: b.apply(combine, total, item))
        widened = b.coerce(x, _total_dtype(x.dtype)) if isinstance(x, Value) else x
        result: Operand = TABLE[name].function(b, widened, axis, keepdims=keepdims)
        return result

    return accumulate


def extreme(combine: str) -> Callable[..., Operand]:
    """`max` or `min` of a tile, an array or a tuple."""

    def find(b: Builder, x: Reducible, axis: Shape | None = None, *, keepdims: bool = False) -> Operand:
        plain = TABLE[f"a{combine}"].function
        if isinstance(x, Value) or axis is not None or keepdims or b.stage == "tile" or x == ():
            found: Operand = plain(b, x, axis, keepdims=keepdims, propagate_nan=isinstance(x, Value))
        elif isinstance(x, View):
            start = b.cast(identity(combine, x.dtype), x.dtype)
            found = folded(b, x, start, lambda best, item: extreme_keeping_nan(b, combine, best, item))
        else:
            found = reduce(lambda best, item: extreme_keeping_nan(b, combine, best, item), x)
        return found

    return find


def _position_of(name: str) -> Callable[..., Value]:
    def find(b: Builder, x: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
        found: Value = TABLE[name].function(b, x, axis, keepdims=keepdims, propagate_nan=True)
        return found

    return find


def _running(name: str) -> Callable[..., Value]:
    def scan(b: Builder, x: Value, axis: int | None = None) -> Value:
        x = b.coerce(x, _total_dtype(x.dtype))
        flat = x if axis is not None else b.reshape(x, (math.prod(x.shape),))
        scanned: Value = TABLE[name].function(b, flat, axis or 0)
        return scanned

    return scan


for _name in ("sum", "prod"):
    builtin(f"numpy.{_name}")(accumulation(_name))
    builtin(f"numpy.cum{_name}", track="tile")(_running(f"cum{_name}"))
for _name in ("min", "max"):
    builtin(f"numpy.a{_name}", f"numpy.{_name}")(extreme(_name))
    builtin(f"numpy.arg{_name}", track="tile")(_position_of(f"arg{_name}"))
