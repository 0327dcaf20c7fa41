"""The methods and constants of numbers that are one op or a few. library.rs has the rest."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import ml_dtypes

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.dialect import CORE, Handler
from playground.frontend.rust.inference import guess_of, guessed
from playground.frontend.rust.operators import ARITHMETIC, COMPARISONS, binary, shift
from playground.frontend.rust.places import conform
from playground.frontend.rust.scalars import alike, converted, name_of
from playground.frontend.rust.types import spell, usize
from playground.frontend.rust.values import option
from playground.ir.types import DTYPES, DType, boolean, f32, f64, i32, u32
from playground.ir.values import Value, constant

_SAME_NAME = "sqrt cbrt exp exp2 log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
# Each method's op, and how many more operands it takes.
FLOAT_METHODS = {
    **{name: (name, 0) for name in f"{_SAME_NAME} floor ceil trunc erf erfc gamma".split()},
    **{name: (name, 1) for name in ("atan2", "hypot", "copysign")},
    "ln": ("log", 0),
    "ln_1p": ("log1p", 0),
    "exp_m1": ("expm1", 0),
    "round_ties_even": ("rint", 0),
    "is_nan": ("isnan", 0),
    "is_infinite": ("isinf", 0),
    "is_finite": ("isfinite", 0),
    "powf": ("pow", 1),
    "mul_add": ("fma", 2),
}
_INTEGER_METHODS = {
    **{f"{kind}_{name}": (name, 1) for kind in ("wrapping", "unchecked") for name in ("add", "sub", "mul")},
    "wrapping_div": ("trunc_div", 1),
    "wrapping_rem": ("trunc_mod", 1),
    "wrapping_neg": ("neg", 0),
    "wrapping_abs": ("abs", 0),
    "div_floor": ("floor_div", 1),
    "reverse_bits": ("brev", 0),
    "mul_high": ("mulhi", 1),
}
_LIBM_NAMES = {"fabs": "abs", "fmin": "min", "fmax": "max", "fmod": "trunc_mod", "tgamma": "gamma"}
_MOST_MULTIPLIED_EXPONENT = 64


def _receiver(call: Call, kind: str = "") -> Value:
    value: Value = call.receiver
    if {"float": not value.dtype.is_float, "integer": not value.dtype.is_integer}.get(kind):
        hint = f"It is for {kind}s: convert with `as {'f32' if kind == 'float' else 'i32'}`."
        raise call.frame.error(f"{name_of(value)} has no method {call.name}", hint)
    return value


def with_arguments(call: Call, count: int, kind: str = "") -> list[Value]:
    call.require_count(count)
    first = _receiver(call, kind)
    hint = None if guess_of(first) else first.dtype
    return alike(call.frame, [first, *(call.scalar(at, hint) for at in range(count))], call.name)


def _applied(call: Call, op: str, *operands: Value) -> Value:
    result = call.b.apply(op, *operands)
    return result if result.dtype is boolean else guessed(result, guess_of(operands[0]))


def _method(op: str, count: int, kind: str) -> Handler:
    return lambda call: _applied(call, op, *with_arguments(call, count, kind))


def _libm(op: str, count: int, dtype: DType) -> Handler:
    return lambda call: call.b.apply(op, *call.arguments(*[dtype] * (count + 1)))


for _kind, _table in {"float": FLOAT_METHODS, "integer": _INTEGER_METHODS}.items():
    for _name, (_op, _count) in _table.items():
        CORE.method(Value, _name)(_method(_op, _count, _kind))
for _name, _count in {"abs": 0, "min": 1, "max": 1}.items():
    CORE.method(Value, _name)(_method(_name, _count, ""))
for _name, (_op, _count) in {
    **{op: (op, count) for op, count in FLOAT_METHODS.values() if not op.startswith("is")},
    **{name: (op, int(op in ("min", "max", "trunc_mod"))) for name, op in _LIBM_NAMES.items()},
}.items():
    CORE.function(f"libm::{_name}", f"__nv_{_name}", with_module=True)(_libm(_op, _count, f64))
    CORE.function(f"libm::{_name}f", f"__nv_{_name}f", with_module=True)(_libm(_op, _count, f32))


@CORE.method(Value, "clamp")
def _clamp(call: Call) -> Value:
    """Unlike min and max, it keeps a NaN."""
    value, low, high = with_arguments(call, 2)
    clamped = _applied(call, "min", _applied(call, "max", value, low), high)
    return call.b.select(call.b.apply("isnan", value), value, clamped) if value.dtype.is_float else clamped


@CORE.method(Value, "pow", "wrapping_pow", "powi")
def _power(call: Call) -> Value:
    b, is_float = call.b, call.name == "powi"
    base = _receiver(call, "float" if is_float else "integer")
    (exponent,) = call.arguments(i32 if is_float else u32)
    if exponent.constant is None or abs(exponent.constant) > _MOST_MULTIPLIED_EXPONENT:
        wide = f64 if is_float and base.dtype.is_half else base.dtype if is_float else usize
        return b.cast(b.apply("pow", b.cast(base, wide), b.cast(exponent, wide)), base.dtype)
    factors = []
    for bit in reversed(f"{abs(exponent.constant):b}"):
        if bit == "1":
            factors.append(base)
        base = b.apply("mul", base, base)
    product = reduce(lambda a, c: b.apply("mul", a, c), factors) if factors else b.cast(1, base.dtype)
    return b.apply("div", 1.0, product) if exponent.constant < 0 else product


@CORE.method(Value, "div_euclid", "rem_euclid")
def _euclid(call: Call) -> Value:
    b, (dividend, divisor) = call.b, with_arguments(call, 1, "integer")
    dtype, magnitude = divisor.dtype, b.apply("abs", divisor)
    result = b.apply("floor_mod" if call.name == "rem_euclid" else "floor_div", dividend, magnitude)
    if dtype.kind == "unsigned" or (divisor.constant or 0) > 0:
        return result
    # The lowest integer has no magnitude in its own type.
    is_lowest = b.apply("eq", divisor, dtype.lowest)
    if call.name == "rem_euclid":
        return b.select(is_lowest, b.apply("and", dividend, dtype.highest), result)
    result = b.select(b.apply("lt", divisor, 0), b.apply("neg", result), result)
    return b.select(is_lowest, b.cast(b.apply("lt", dividend, 0), dtype), result)


@CORE.method(Value, "wrapping_shl", "wrapping_shr", "unchecked_shl", "unchecked_shr")
def _shift(call: Call) -> Value:
    return shift(call.frame, call.name[-3:], call.receiver, *call.arguments(u32))


@CORE.method(Value, "count_ones", "leading_zeros")
def _count_bits(call: Call) -> Value:
    (value,) = with_arguments(call, 0, "integer")
    return call.b.cast(call.b.apply("popc" if call.name == "count_ones" else "clz", value), u32)


@CORE.method(Value, "cast_signed", "cast_unsigned")
def _change_sign(call: Call) -> Value:
    (value,) = with_arguments(call, 0, "integer")
    wanted = call.name.removeprefix("cast_"), value.dtype.bits
    return converted(call.frame, value, next(each for each in DTYPES if (each.kind, each.bits) == wanted))


@CORE.method(Value, "then_some")
def _then_some(call: Call) -> Any:
    return option(conform(call.frame, call.receiver, boolean), *call.arguments(None))


def _operator_method(symbol: str) -> Handler:
    return lambda call: binary(call.frame, symbol, *with_arguments(call, 1))


for _symbol, _name in (ARITHMETIC | COMPARISONS | {"%": "rem"}).items():
    CORE.method(Value, _name)(_operator_method(_symbol))


# Constants


def _limits(dtype: DType) -> dict[str, Any]:
    if not dtype.is_float:
        return {"MIN": dtype.lowest, "MAX": dtype.highest}
    limits = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    finite = {"MIN": limits.min, "MAX": limits.max, "EPSILON": limits.eps, "MIN_POSITIVE": limits.tiny}
    return {**finite, "INFINITY": math.inf, "NEG_INFINITY": -math.inf, "NAN": math.nan}


@CORE.constant(*(f"number::{name}" for name in (*_limits(f32), "BITS")))
def _limit(call: Call) -> Value:
    name, dtype = call.name.removeprefix("number::"), call.receiver
    if name not in {"BITS", *_limits(dtype)}:
        raise call.frame.error(f"{spell(dtype)} has no constant {name}")
    return constant(dtype.bits, u32) if name == "BITS" else constant(_limits(dtype)[name], dtype)


def _mathematical(number: float, dtype: DType) -> Handler:
    return lambda call: constant(number, dtype)


_CONSTANTS = {
    "PI": math.pi,
    "TAU": math.tau,
    "E": math.e,
    "SQRT_2": math.sqrt(2),
    "FRAC_1_SQRT_2": math.sqrt(0.5),
    "LN_2": math.log(2),
    "LN_10": math.log(10),
    "LOG2_E": math.log2(math.e),
    "LOG10_E": math.log10(math.e),
    "LOG2_10": math.log2(10),
    "LOG10_2": math.log10(2),
    "FRAC_2_SQRT_PI": 2 / math.sqrt(math.pi),
    **{f"FRAC_PI_{n}": math.pi / n for n in (2, 3, 4, 6, 8)},
    **{f"FRAC_{n}_PI": n / math.pi for n in (1, 2)},
}
for _dtype in (f32, f64):
    for _name, _number in _CONSTANTS.items():
        CORE.function(f"{_dtype}::consts::{_name}", is_constant=True, with_module=True)(
            _mathematical(_number, _dtype)
        )
