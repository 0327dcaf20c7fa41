"""Numba's `cuda.fp16` and `cuda.libdevice`: the same operations under their C names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.semantics import PLAIN
from playground.ir import elementwise
from playground.ir.types import DType, f16, f32, f64, i32, i64, u64
from playground.ir.values import Operand, Value

from .arithmetic import operate
from .rounding import round_half_away
from .table import builtin


def _in_dtype(op: str, dtype: DType) -> Callable[..., Value]:
    arity = elementwise.TABLE[op].arity

    def function(b: Builder, *values: Operand) -> Value:
        if len(values) != arity:
            raise b.error(f"this function takes {arity} arguments, but is given {len(values)}")
        return b.apply(op, *(b.cast(value, dtype) for value in values))

    return function


_HALF_OPS = (
    "add sub mul div fma neg abs min max eq ne lt le gt ge "
    "sin cos log log2 log10 exp exp2 sqrt rsqrt floor ceil trunc rint tanh"
)
for _op in _HALF_OPS.split():
    builtin(f"fp16.h{_op}", track="simt")(_in_dtype(_op, f16))


@builtin("fp16.hrcp", track="simt")
def _reciprocal(b: Builder, x: Operand) -> Value:
    return b.apply("div", 1.0, b.cast(x, f16))


@builtin("fp16.hexp10", track="simt")
def _power_of_ten(b: Builder, x: Operand) -> Value:
    return b.apply("pow", 10.0, b.cast(x, f16))


_FAST_OPS = "sin cos tan exp log log2 log10 pow"
_SINGLE_OPS = (
    "asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp2 expm1 log1p sqrt rsqrt cbrt hypot "
    "erf erfc lgamma floor ceil trunc rint copysign fma"
)
_RENAMED = {"fabs": "abs", "fmin": "min", "fmax": "max", "fmod": "trunc_mod", "tgamma": "gamma"}
for _name in [*_SINGLE_OPS.split(), *_RENAMED]:
    builtin(f"{_name}f", track="simt")(_in_dtype(_RENAMED.get(_name, _name), f32))
for _op in _FAST_OPS.split():
    # The fast forms get the accurate function, which is within their own error.
    builtin(f"{_op}f", f"fast_{_op}f", track="simt")(_in_dtype(_op, f32))


@builtin("sincos", track="simt")
def _sincos(b: Builder, x: Value) -> tuple[Operand, Operand]:
    return operate(b, "sin", x), operate(b, "cos", x)


@builtin("frexp", track="simt")
def frexp(b: Builder, x: Value) -> tuple[Value, Value]:
    wide = b.cast(x, f64)
    # Scaling a subnormal up gives it an exponent field.
    tiny = b.apply("lt", b.apply("abs", wide), b.cast(2.0**-1022, f64))
    bits = b.bitcast(b.select(tiny, b.apply("mul", wide, 2.0**64), wide), u64)
    field = b.cast(b.apply("and", b.apply("shr", bits, 52), 0x7FF), i32)
    fraction = b.bitcast(b.apply("or", b.apply("and", bits, u64.highest - (0x7FF << 52)), 1022 << 52), f64)
    ordinary = b.both(b.apply("isfinite", wide), b.apply("ne", wide, 0))
    exponent = b.apply("sub", field, b.select(tiny, 1022 + 64, 1022))
    return b.cast(b.select(ordinary, fraction, wide), b.type_of("copysign", x, x).dtype), b.select(
        ordinary, exponent, 0
    )


@builtin("remainder", track="simt")
def remainder(b: Builder, x: Operand, y: Operand) -> Value:
    """As `math.remainder`: x - n * y, where n is x / y rounded to the nearest, ties to even."""
    dtype = b.type_of("copysign", x, y).dtype
    dividend, size = b.cast(x, f64), b.apply("abs", b.cast(y, f64))
    rest = b.apply("abs", b.apply("trunc_mod", dividend, b.apply("add", size, size)))
    once = b.apply("sub", rest, size)
    nearest = b.select(b.apply("ge", b.apply("add", once, once), size), b.apply("sub", once, size), once)
    rest = b.select(b.apply("gt", b.apply("add", rest, rest), size), nearest, rest)
    return b.cast(b.apply("mul", rest, b.apply("copysign", 1.0, dividend)), dtype)


def _typed(function: Callable[..., Any], dtype: DType, result: DType | None = None) -> Callable[..., Any]:
    """A C function converts its arguments to its parameters' type."""

    def one(b: Builder, x: Operand) -> Any:
        with b.following(PLAIN):
            found = function(b, b.cast(x, dtype))
        return b.cast(found, result) if result else found

    return one


def _rint(b: Builder, x: Value) -> Value:
    return b.apply("rint", x)


@builtin("remainderf", track="simt")
def _remainder_of_singles(b: Builder, x: Operand, y: Operand) -> Value:
    with b.following(PLAIN):
        return remainder(b, b.cast(x, f32), b.cast(y, f32))


for _name, _function in {"sincosf": _sincos, "frexpf": frexp}.items():
    builtin(_name, track="simt")(_typed(_function, f32))
for _suffix, _dtype in (("", f64), ("f", f32)):
    builtin(f"libdevice.round{_suffix}")(_typed(round_half_away, _dtype))
    builtin(f"libdevice.llround{_suffix}")(_typed(round_half_away, _dtype, i64))
    builtin(f"libdevice.nearbyint{_suffix}")(_typed(_rint, _dtype))
    builtin(f"libdevice.llrint{_suffix}")(_typed(_rint, _dtype, i64))
for _op, _dtypes in {
    "min": {"min": i32, "llmin": i64},
    "max": {"max": i32, "llmax": i64},
    "abs": {"abs": i32, "llabs": i64},
    "mulhi": {"mulhi": i32, "mul64hi": i64},
    **{name: {name: i32, f"{name}ll": i64} for name in ("popc", "clz", "ffs", "brev")},
}.items():
    for _name, _dtype in _dtypes.items():
        builtin(f"libdevice.{_name}")(_in_dtype(_op, _dtype))
