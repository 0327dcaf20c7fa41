"""Functions of NumPy and of `math` that are written in terms of others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes

from playground.frontend.core.builder import Builder
from playground.ir.types import DType, f32, f64
from playground.ir.values import Operand, Value

from .arithmetic import operate
from .table import builtin, constant_integer


@builtin("log", doc="The natural logarithm.")
def _log(b: Builder, x: Operand, base: Operand | None = None) -> Operand:
    natural = operate(b, "log", x)
    return natural if base is None else operate(b, "div", natural, operate(b, "log", base))


@builtin("exp2", doc="2 to the power x.")
def _exp2(b: Builder, x: Operand, *, flush_to_zero: bool = False) -> Operand:
    quick = flush_to_zero and isinstance(x, Value) and x.dtype is f32
    return operate(b, "exp2_ftz" if quick else "exp2", x)


def extreme_keeping_nan(b: Builder, combine: str, x: Operand, y: Operand) -> Operand:
    result = operate(b, combine, x, y)
    if not isinstance(result, Value):
        return math.nan if x != x or y != y else result
    if not result.dtype.is_float:
        return result
    is_nan = b.apply("or", b.apply("ne", x, x), b.apply("ne", y, y))
    return b.select(is_nan, math.nan, result, result.type)


def _extreme_of_two(combine: str) -> Callable[..., Operand]:
    def extreme(b: Builder, x: Operand, y: Operand, *, propagate_nan: bool = False) -> Operand:
        return extreme_keeping_nan(b, combine, x, y) if propagate_nan else operate(b, combine, x, y)

    return extreme


builtin("minimum", "fmin", doc="The smaller, ignoring a NaN.")(_extreme_of_two("min"))
builtin("maximum", "fmax", doc="The larger, ignoring a NaN.")(_extreme_of_two("max"))


@builtin("clip", ".clip", member_of=(Value,), doc="x, limited to the range from low to high.")
def _clip(b: Builder, x: Operand, low: Operand, high: Operand) -> Operand:
    return operate(b, "min", operate(b, "max", x, low), high)


def _scaled(b: Builder, x: Operand, factor: float) -> Operand:
    if not isinstance(x, Value):
        return operate(b, "mul", x, factor)
    return b.compute("mul", b.type_of("tan", x), [x, factor])


@builtin("degrees", "rad2deg", doc="Radians to degrees.")
def _degrees(b: Builder, x: Operand) -> Operand:
    return _scaled(b, x, 180 / math.pi)


@builtin("radians", "deg2rad", doc="Degrees to radians.")
def _radians(b: Builder, x: Operand) -> Operand:
    return _scaled(b, x, math.pi / 180)


@builtin("ldexp")
def _ldexp(b: Builder, x: Value, exponent: Operand) -> Value:
    dtype = b.type_of("copysign", x, x).dtype
    return b.cast(b.apply("mul", b.cast(x, f64), b.apply("exp2", b.cast(exponent, f64))), dtype)


@builtin("modf")
def _modf(b: Builder, x: Value) -> tuple[Value, Value]:
    x = b.converted(x, b.type_of("copysign", x, x))
    whole = b.apply("trunc", x)
    fraction = b.select(b.apply("isinf", x), 0.0, b.apply("sub", x, whole))
    return b.apply("copysign", fraction, x), whole


@builtin("square")
def _square(b: Builder, x: Operand) -> Operand:
    return operate(b, "mul", x, x)


@builtin("sign")
def _sign(b: Builder, x: Value) -> Value:
    return b.select(b.apply("gt", x, 0), 1, b.select(b.apply("lt", x, 0), b.cast(-1, x.dtype), x))


@builtin("logaddexp")
def _logaddexp(b: Builder, x: Value, y: Value) -> Value:
    common = b.type_of("hypot", x, y)
    x, y = b.converted(x, common), b.converted(y, common)
    # Two equal infinities have no difference.
    gap = b.select(b.apply("eq", x, y), 0, b.apply("sub", b.apply("min", x, y), b.apply("max", x, y)))
    total = b.apply("add", b.apply("max", x, y), b.apply("log1p", b.apply("exp", gap)))
    return b.select(b.either(b.apply("isnan", x), b.apply("isnan", y)), math.nan, total)


def _logical(op: str) -> Callable[..., Value]:
    def logical(b: Builder, x: Operand, y: Operand) -> Value:
        return b.apply(op, b.truth(x), b.truth(y))

    return logical


for _op in ("and", "or", "xor"):
    builtin(f"logical_{_op}")(_logical(_op))


@builtin("logical_not")
def _logical_not(b: Builder, x: Operand) -> Value:
    return b.apply("not", b.truth(x))


@builtin(".bit_count", member_of=(Value,))
def _bit_count(b: Builder, x: Value) -> Value:
    return b.apply("popc", b.apply("abs", x))


@builtin(".bit_length", member_of=(Value,))
def _bit_length(b: Builder, x: Operand) -> Operand:
    if (known := constant_integer(x)) is not None:
        return known.bit_length()
    size = b.apply("abs", x)
    return b.apply("sub", size.dtype.bits, b.apply("clz", size))


@builtin("ord")
def _ord(b: Builder, character: str) -> int:
    if len(character) != 1:
        raise b.error(f"ord() needs one character, but this string has {len(character)}")
    return ord(character)


class _DTypeInfo(NamedTuple):
    min: Operand
    max: Operand
    bits: int


class _FloatLimits(NamedTuple):
    min: Operand
    max: Operand
    bits: int
    eps: Operand
    tiny: Operand


@builtin("iinfo")
def _iinfo(b: Builder, dtype: DType) -> _DTypeInfo:
    if not dtype.is_integer:
        raise b.error(f"iinfo() describes integers, but this is {dtype}", "For floats, use finfo().")
    return _DTypeInfo(dtype.lowest, dtype.highest, dtype.bits)


@builtin("finfo")
def _finfo(b: Builder, dtype: DType) -> _FloatLimits:
    if not dtype.is_float:
        raise b.error(f"finfo() describes floats, but this is {dtype}", "For integers, use iinfo().")
    limits: Any = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    low, high, eps, tiny = (
        b.cast(float(x), dtype) for x in (limits.min, limits.max, limits.eps, limits.tiny)
    )
    return _FloatLimits(low, high, dtype.bits, eps, tiny)
