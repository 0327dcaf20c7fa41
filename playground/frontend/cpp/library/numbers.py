"""Math functions, bit operations, conversions and rounding modes."""

from __future__ import annotations

import math

from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.rounding import round_half_away
from playground.ir.types import UNSIGNED, Type, f32, f64
from playground.ir.values import Value

from .table import Call, intrinsic

_RENAMED = {
    **dict.fromkeys(("fabs", "labs", "llabs"), "abs"),
    **dict.fromkeys(("fmin", "umin", "llmin", "ullmin"), "min"),
    **dict.fromkeys(("fmax", "umax", "llmax", "ullmax"), "max"),
    "fmod": "trunc_mod",
    "tgamma": "gamma",
    "nearbyint": "rint",
}
_SAME_NAME = (
    "abs|min|max|r?sqrt|cbrt|exp(?:2|10|m1)?|log(?:2|10|1p)?|a?(?:sin|cos|tan)h?|sinpi|cospi|erf(?:c|inv)?"
    "|normcdf(?:inv)?|lgamma|floor|ceil|trunc|rint|pow|atan2|hypot|copysign|nextafter|fma"
)
_NUMBER = "(?:float|double|half|bfloat16|u?char|u?short|u?int|u?ll|longlong)"
_TO_WHOLE = {"n": "rint", "u": "ceil", "d": "floor"}
# Scaling by a larger power of two than this overflows or underflows every number.
_LARGEST_SCALING = 1 << 12


@intrinsic(f"({'|'.join(_RENAMED)}|{_SAME_NAME})f?")
@intrinsic(f"h({_SAME_NAME})")
@intrinsic("__h(add|sub|mul|div|neg|abs|fma|min|max)")
@intrinsic("__(byte_perm|dp4a|saturate)f?")
def _elementwise(call: Call, *operands: Value) -> Value:
    (name,) = call.parts
    return call.b.compute(_RENAMED.get(name, name), Type(call.result), operands)


@intrinsic("__(exp|exp10|log|log2|log10|pow|sin|cos|tan|tanh)f")
@intrinsic("__f(div)idef")
def _fast(call: Call, *operands: Value) -> Value:
    return call.b.compute(f"fast_{call.parts[0]}", Type(f32), operands)


@intrinsic("__(popc|clz|ffs|brev)(?:ll)?")
@intrinsic("(popc|clz|ffs)(?:ount)?l{0,2}")
@intrinsic("(isnan|isinf|isfinite)")
def _of_one_number(call: Call, x: Value) -> Value:
    return call.b.apply(call.parts[0], x)


@intrinsic("__u?mul(?:64)?hi")
def _high_half(call: Call, x: Value, y: Value) -> Value:
    return call.b.apply("mulhi", x, y)


@intrinsic("signbit")
def _signbit(call: Call, x: Value) -> Value:
    return _has_sign(call.b, x if x.dtype.is_float else call.b.cast(x, f64))


def _has_sign(b: Builder, x: Value) -> Value:
    return b.apply("ne", b.apply("shr", b.bitcast(x, UNSIGNED[x.dtype.itemsize]), x.dtype.bits - 1), 0)


@intrinsic("roundf?")
def _round(call: Call, x: Value) -> Value:
    return round_half_away(call.b, call.b.cast(x, call.result))


@intrinsic("remainderf?")
def _remainder(call: Call, *operands: Value) -> object:
    return call.builtin("remainder", *(call.b.cast(each, call.result) for each in operands))


@intrinsic("__pg_(fraction|exponent)")
def _frexp(call: Call, x: Value) -> object:
    fraction, exponent = call.builtin("frexp", x)
    return fraction if call.parts == ("fraction",) else exponent


@intrinsic("(?:ldexp|scalbn)f?")
def _ldexp(call: Call, x: Value, exponent: Value) -> Value:
    b = call.b
    limited = b.apply("max", b.apply("min", exponent, _LARGEST_SCALING), -_LARGEST_SCALING)
    return b.compute("ldexp", Type(x.dtype), [x, limited])


@intrinsic("hrcp")
def _reciprocal(call: Call, x: Value) -> Value:
    return call.b.compute("div", Type(x.dtype), [1, x])


@intrinsic("(inf|huge_val|nan)f?")
def _special_number(call: Call, *tag: object) -> Value:
    return call.b.cast(math.nan if call.parts == ("nan",) else math.inf, call.result)


@intrinsic(f"__pg_bitcast|__{_NUMBER}_as_{_NUMBER}")
def _bitcast(call: Call, x: object) -> Value:
    if not isinstance(x, Value) or len(call.function.result.leaves) != 1:
        raise call.reader.lacks("bit_cast of anything but a number")
    return call.b.bitcast(x, call.result)


@intrinsic(f"__{_NUMBER}2{_NUMBER}(?:_r([nzud]))?")
def _convert(call: Call, x: Value) -> Value:
    b, mode, dtype = call.b, call.parts[0] or "n", call.result
    if dtype.is_integer:
        whole = b.cast(x if mode == "z" else b.apply(_TO_WHOLE[mode], x), dtype)
        if 64 not in (x.dtype.bits, dtype.bits):
            return whole
        # With 64 bits on either side, the hardware turns a NaN into the sign bit.
        return b.select(b.apply("isnan", x), b.cast(1 << dtype.bits - 1, dtype), whole)
    nearest = b.cast(x, dtype)
    if mode == "n":
        return nearest
    back, wide = b.cast(nearest, x.dtype), b.cast(nearest, f64)
    is_above, is_below = b.apply("gt", back, x), b.apply("lt", back, x)
    if x.dtype.is_integer:
        # The way back saturates, which hides a result beyond the integers' range.
        is_above = b.either(is_above, b.apply("ge", wide, float(x.dtype.highest + 1)))
        is_below = b.either(is_below, b.apply("lt", wide, float(x.dtype.lowest)))
    return _directed(b, nearest, is_above, is_below, mode)


def _directed(b: Builder, nearest: Value, is_above: Value, is_below: Value, mode: str) -> Value:
    """Moves the nearest float to its neighbour, if it is on the wrong side of the exact result."""
    word, is_negative = UNSIGNED[nearest.dtype.itemsize], _has_sign(b, nearest)
    # Adding 1 to a float's bits takes it away from zero.
    if mode == "z":
        step = b.select(b.select(is_negative, is_below, is_above), -1, 0)
    elif mode == "u":
        step = b.select(is_below, b.select(is_negative, -1, 1), 0)
    else:
        step = b.select(is_above, b.select(is_negative, 1, -1), 0)
    return b.bitcast(b.compute("add", Type(word), [b.bitcast(nearest, word), step]), nearest.dtype)


@intrinsic("__[fd](add|sub|mul|div|rcp|sqrt)_r([nzud])")
@intrinsic("__(fma)f?_r([nzud])")
def _rounded(call: Call, *operands: Value) -> Value:
    b, (name, mode), dtype = call.b, call.parts, call.result
    if name == "rcp":
        name, operands = "div", (b.cast(1, dtype), *operands)
    elif name == "sub":
        name, operands = "add", (operands[0], b.apply("neg", operands[1]))
    if mode == "n":
        return b.apply(f"{name}_rn" if name in ("add", "mul") else name, *operands)
    if dtype is f64:
        raise call.reader.lacks("arithmetic on doubles that rounds up, down or towards zero")
    # In f64 a product of floats is exact, and an inexact quotient or root is never rounded to a float.
    wide = [b.cast(each, f64) for each in operands]
    if name == "fma":
        name, wide = "add", [b.apply("mul_rn", *wide[:2]), wide[2]]
    result, lost = _exact_sum(b, *wide) if name == "add" else (b.apply(name, *wide), b.cast(0, f64))
    if name == "add" and mode == "d":
        # When rounding down, x - x is -0.
        result = b.apply("neg", b.apply("add_rn", *(b.apply("neg", each) for each in wide)))
    nearest = b.cast(result, f32)
    excess = b.apply("sub", b.apply("sub", b.cast(nearest, f64), result), lost)
    return _directed(b, nearest, b.apply("gt", excess, 0), b.apply("lt", excess, 0), mode)


def _exact_sum(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """The rounded sum and what it lacks, by Knuth's TwoSum."""
    total = b.apply("add", x, y)
    from_y = b.apply("sub", total, x)
    return total, b.apply("add", b.apply("sub", x, b.apply("sub", total, from_y)), b.apply("sub", y, from_y))
