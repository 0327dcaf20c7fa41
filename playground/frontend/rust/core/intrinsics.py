"""The mathematics of `core::intrinsics` and `core::f32::math`. Each function is a method of a number."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.calls import call_method
from playground.frontend.rust.dialect import CORE
from playground.ir.types import DType, f16, f32, f64

_SAME_NAME = "sqrt sin cos tan exp exp2 log2 log10 floor ceil trunc round copysign powi minimum maximum"
# The method for each intrinsic, whose name ends with its type, as in `expf32`.
_FLOAT_INTRINSICS = {
    **{name: name for name in _SAME_NAME.split()},
    "log": "ln",
    "pow": "powf",
    "fabs": "abs",
    "fma": "mul_add",
    "fmuladd": "mul_add",
    "minnum": "min",
    "maxnum": "max",
    "minimum_number_nsz_": "min",
    "maximum_number_nsz_": "max",
    "round_ties_even_": "round_ties_even",
}
_MATH = "floor ceil round round_ties_even trunc fract mul_add div_euclid rem_euclid powi sqrt cbrt"
_OPERATORS = ("add", "sub", "mul", "div", "rem")
# These take numbers of any one type.
_GENERIC_INTRINSICS = {
    **{f"f{name}_{kind}": name for name in _OPERATORS for kind in ("fast", "algebraic")},
    **{f"unchecked_{name}": f"wrapping_{name}" for name in (*_OPERATORS, "shl", "shr")},
    **{f"wrapping_{name}": f"wrapping_{name}" for name in ("add", "sub", "mul")},
    **{f"{name}_with_overflow": f"overflowing_{name}" for name in ("add", "sub", "mul")},
    **{f"saturating_{name}": f"saturating_{name}" for name in ("add", "sub")},
}


def _as_method(method: str, dtype: DType | None, call: Call) -> Any:
    first = call.argument(0, dtype or call.generic(0), hint=call.expected)
    return call_method(replace(call, name=method, nodes=call.nodes[1:], generics=(), receiver=first))


def _register(path: str, method: str, dtype: DType | None) -> None:
    CORE.function(path, with_module=True)(partial(_as_method, method, dtype))


for _dtype in (f16, f32, f64):
    for _name, _method in _FLOAT_INTRINSICS.items():
        _register(f"intrinsics::{_name}{_dtype}", _method, _dtype)
for _dtype in (f32, f64):
    for _name in _MATH.split():
        _register(f"{_dtype}::math::{_name}", _name, _dtype)
for _name, _method in _GENERIC_INTRINSICS.items():
    _register(f"intrinsics::{_name}", _method, None)
