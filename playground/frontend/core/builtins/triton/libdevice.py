"""Triton's libdevice. Each function has one name for f32 and f64."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins import libdevice
from playground.frontend.core.builtins.rounding import round_half_away
from playground.frontend.core.semantics import PLAIN
from playground.frontend.core.triton import TRITON, as_tensor
from playground.ir import elementwise
from playground.ir.types import UNSIGNED, DType, f32, f64, i32, i64, u32, u64
from playground.ir.values import Operand, Value

from .names import tl

# It is given the builder, and values of one dtype.
Formula = Callable[..., Any]


def _define(names: str, arity: int, formula: Formula, on_floats: bool = True) -> None:
    def function(b: Builder, *args: Operand) -> Value:
        if len(args) != arity:
            raise b.error(f"this function takes {arity} arguments, but is given {len(args)}")
        values = [as_tensor(b, each) for each in args]
        dtype = TRITON.joined_type(b, values).dtype
        if on_floats and dtype is not f64:
            dtype = f32
        with b.following(PLAIN):
            return b.value(formula(b, *(b.coerce(value, dtype) for value in values)))

    tl(*names.split(), module="libdevice")(function)


def _applying(op: str) -> Formula:
    return lambda b, *values: b.apply(op, *values)


def _in_f32(op: str) -> Formula:
    return lambda b, *values: b.apply(op, *(b.coerce(value, f32) for value in values))


def _inverse(formula: Formula) -> Formula:
    return lambda b, *values: b.apply("div", 1.0, formula(b, *values))


def _norm(b: Builder, *values: Value) -> Value:
    return reduce(partial(b.apply, "hypot"), values)


def _sign_bit(b: Builder, x: Value) -> Value:
    return b.cast(b.apply("shr", b.bitcast(x, UNSIGNED[x.dtype.itemsize]), x.dtype.bits - 1), i32)


def _exponent(b: Builder, x: Value) -> Value:
    exponent = b.apply("sub", b.cast(libdevice.frexp(b, x)[1], i32), 1)
    has_none = b.either(b.apply("eq", x, 0), b.apply("isnan", x))
    return b.select(b.apply("isinf", x), i32.highest, b.select(has_none, i32.lowest, exponent))


def _to_integer(rounding: Formula, dtype: DType) -> Formula:
    return lambda b, x: b.cast(rounding(b, x), dtype)


def _converting(convert: str, dtype: DType) -> Formula:
    return lambda b, x: getattr(b, convert)(x, dtype)


_SAME_NAME = (
    "floor ceil trunc rint sqrt rsqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinpi cospi "
    "sinh cosh tanh asin acos atan atan2 asinh acosh atanh hypot erf erfc erfinv normcdf normcdfinv lgamma "
    "isnan isinf copysign nextafter fma pow ldexp"
)
_RENAMED = {
    "nearbyint": "rint",
    "tgamma": "gamma",
    "fmod": "trunc_mod",
    "scalbn": "ldexp",
    "finitef isfinited": "isfinite",
    "saturatef": "saturate",
    "add_rn": "add_rn",
    "mul_rn": "mul_rn",
    "div_rn": "div",
    "fma_rn": "fma",
    "sqrt_rn": "sqrt",
    "rsqrt_rn": "rsqrt",
}
for _names, _op in ({name: name for name in _SAME_NAME.split()} | _RENAMED).items():
    _define(_names, elementwise.TABLE[_op].arity, _applying(_op))
for _op in ("sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10", "pow", "div"):
    _names = f"fast_{'divide' if _op == 'div' else _op}f"
    _define(_names, elementwise.TABLE[f"fast_{_op}"].arity, _in_f32(f"fast_{_op}"))
for _op in ("abs", "clz", "popc", "ffs", "brev", "mulhi", "byte_perm"):
    _define(_op, elementwise.TABLE[_op].arity, _applying(_op), on_floats=False)

_define("sub_rn", 2, lambda b, x, y: b.apply("add_rn", x, b.apply("neg", y)))
_define("rcp_rn", 1, _inverse(lambda _, x: x))
_define("rcbrt", 1, _inverse(_applying("cbrt")))
_define("rhypot", 2, _inverse(_norm))
for _arity in (3, 4):
    _define(f"norm{_arity}d", _arity, _norm)
    _define(f"rnorm{_arity}d", _arity, _inverse(_norm))
_define(
    "erfcinv", 1, lambda b, x: b.apply("div", b.apply("normcdfinv", b.apply("mul", x, 0.5)), -math.sqrt(2))
)
_define("fdim", 2, lambda b, x, y: b.select(b.apply("le", x, y), 0.0, b.apply("sub", x, y)))
_define("remainder", 2, libdevice.remainder)
_define("ilogb", 1, _exponent)
_define("signbit", 1, _sign_bit)
_define("round", 1, round_half_away)
_define("llround", 1, _to_integer(round_half_away, i64))
_define("llrint", 1, _to_integer(_applying("rint"), i64))

_C_TYPES = {"int": i32, "uint": u32, "ll": i64, "ull": u64}
for _float, _dtype in (("float", f32), ("double", f64)):
    for _integer, _result in _C_TYPES.items():
        _define(f"{_integer}2{_float}_rn", 1, _converting("cast", _dtype), on_floats=False)
        for _mode, _op in {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}.items():
            _define(f"{_float}2{_integer}_{_mode}", 1, _to_integer(_applying(_op), _result))
_define("double2float_rn", 1, _converting("cast", f32))
for _names, _dtype in {
    "int_as_float uint_as_float": f32,
    "float_as_int float_as_uint": i32,
    "longlong_as_double": f64,
    "double_as_longlong": i64,
}.items():
    _define(_names, 1, _converting("bitcast", _dtype), on_floats=False)
