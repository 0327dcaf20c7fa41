"""The one table that gives each elementwise op its type rule, NumPy meaning and CUDA spelling.

16-bit floats are computed in f32 and rounded once, so neither column mentions them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import numerics
from .types import Array, DType, Number, boolean, i32

# What the operands become before the op: "number" turns bools into i32, "float" turns anything
# into a float, "integer" and "bits" refuse floats, and "bits" and "any" leave bools alone.
Domain = Literal["number", "float", "integer", "bits", "any"]

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


@dataclass(frozen=True)
class Entry:
    arity: int
    domain: Domain
    numpy: Callable[..., Any]
    # A template over the operands; {f} is "f" for f32 and {type} is the result's type.
    cuda: str
    # The spelling for integers and bools, where it differs.
    cuda_integer: str | None = None
    # The result's dtype, where it is not the operands'.
    result: DType | None = None
    # Whether the op moves bits without computing, so that 16-bit floats stay as they are.
    moves_bits: bool = False
    # Whether the answer depends on the operand's own width, which must then not be widened.
    keeps_width: bool = False


def _math(arity: int, numpy: Callable[..., Any], c_name: str) -> Entry:
    arguments = ", ".join(f"{{{position}}}" for position in range(arity))
    return Entry(arity, "float", numpy, f"::{c_name}{{f}}({arguments})")


def _comparison(numpy: Callable[..., Any], symbol: str) -> Entry:
    return Entry(2, "any", numpy, f"{{0}} {symbol} {{1}}", result=boolean)


def _bit_count(numpy: Callable[..., Any], helper: str) -> Entry:
    return Entry(1, "integer", numpy, f"pg::{helper}({{0}})", result=i32, keeps_width=True)


_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil trunc rint"

TABLE: dict[str, Entry] = {
    "add": Entry(2, "number", np.add, "{0} + {1}", "pg::add({0}, {1})"),
    "sub": Entry(2, "number", np.subtract, "{0} - {1}", "pg::sub({0}, {1})"),
    "mul": Entry(2, "number", np.multiply, "{0} * {1}", "pg::mul({0}, {1})"),
    "neg": Entry(1, "number", np.negative, "-{0}", "pg::neg({0})"),
    "abs": Entry(1, "number", np.abs, "::fabs{f}({0})", "pg::abs({0})"),
    "div": Entry(2, "float", np.divide, "{0} / {1}"),
    # All four integer divisions give 0 for a zero divisor; the builder adds the fault.
    "floor_div": Entry(2, "number", np.floor_divide, "pg::floor_div({0}, {1})"),
    "floor_mod": Entry(2, "number", np.mod, "pg::floor_mod({0}, {1})"),
    "trunc_div": Entry(2, "integer", numerics.truncating_divide, "pg::trunc_div({0}, {1})"),
    "trunc_mod": Entry(2, "number", np.fmod, "::fmod{f}({0}, {1})", "pg::trunc_mod({0}, {1})"),
    "pow": Entry(2, "number", numerics.power, "::pow{f}({0}, {1})", "pg::pow({0}, {1})"),
    "min": Entry(2, "any", np.fmin, "::fmin{f}({0}, {1})", "pg::min({0}, {1})"),
    "max": Entry(2, "any", np.fmax, "::fmax{f}({0}, {1})", "pg::max({0}, {1})"),
    "and": Entry(2, "bits", np.bitwise_and, "{0} & {1}"),
    "or": Entry(2, "bits", np.bitwise_or, "{0} | {1}"),
    "xor": Entry(2, "bits", np.bitwise_xor, "{0} ^ {1}"),
    "not": Entry(1, "bits", np.invert, "pg::invert({0})"),
    # A count that is negative or too large shifts every bit out.
    "shl": Entry(2, "integer", np.left_shift, "pg::shl({0}, {1})"),
    "shr": Entry(2, "integer", np.right_shift, "pg::shr({0}, {1})"),
    "mulhi": Entry(2, "integer", numerics.multiply_high, "pg::mulhi({0}, {1})", keeps_width=True),
    # A product that shares its instruction with a `mulhi`. Only a final program has it.
    "mullo": Entry(2, "integer", np.multiply, "pg::mullo({0}, {1})"),
    "brev": Entry(1, "integer", numerics.reverse_bits, "pg::brev({0})", keeps_width=True),
    "popc": _bit_count(numerics.count_ones, "popc"),
    "clz": _bit_count(numerics.leading_zeros, "clz"),
    "ffs": _bit_count(numerics.first_set, "ffs"),
    "eq": _comparison(np.equal, "=="),
    "ne": _comparison(np.not_equal, "!="),
    "lt": _comparison(np.less, "<"),
    "le": _comparison(np.less_equal, "<="),
    "gt": _comparison(np.greater, ">"),
    "ge": _comparison(np.greater_equal, ">="),
    "isnan": Entry(1, "float", np.isnan, "::isnan({0})", result=boolean),
    "isinf": Entry(1, "float", np.isinf, "::isinf({0})", result=boolean),
    "isfinite": Entry(1, "float", np.isfinite, "::isfinite({0})", result=boolean),
    **{name: _math(1, getattr(np, name), name) for name in _SAME_NAME.split()},
    **{
        f"a{name}": _math(1, getattr(np, f"arc{name}"), f"a{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    # A result too small to be a normal number is zero, which makes this one instruction.
    "exp2_ftz": Entry(1, "float", lambda x: np.exp2(x) * (x >= -126), "pg::exp2_ftz({0})"),
    "rsqrt": _math(1, lambda x: np.reciprocal(np.sqrt(x)), "rsqrt"),
    "erf": _math(1, numerics.erf, "erf"),
    "erfc": _math(1, numerics.erfc, "erfc"),
    "gamma": _math(1, numerics.gamma, "tgamma"),
    "lgamma": _math(1, numerics.lgamma, "lgamma"),
    "atan2": _math(2, np.arctan2, "atan2"),
    "hypot": _math(2, np.hypot, "hypot"),
    "copysign": _math(2, np.copysign, "copysign"),
    "fma": _math(3, numerics.fused_multiply_add, "fma"),
    # The builder types these three itself.
    "select": Entry(3, "any", np.where, "{0} ? {1} : {2}", moves_bits=True),
    "cast": Entry(1, "any", numerics.convert, "pg::cast<{type}>({0})", moves_bits=True),
    "bitcast": Entry(1, "any", lambda x, to: x.view(to.numpy), "pg::bitcast<{type}>({0})", moves_bits=True),
}

# What only CUDA C++ has a name for. The simulator gives a fast function its accurate value.
ONLY_IN_CPP: dict[str, Entry] = {
    **{
        f"fast_{name}": Entry(1, "float", getattr(np, name), f"__{name}f({{0}})")
        for name in ("exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")
    },
    "fast_exp10": Entry(1, "float", lambda x: 10**x, "__exp10f({0})"),
    "fast_pow": Entry(2, "float", lambda x, y: np.where(x < 0, np.nan, x**y), "__powf({0}, {1})"),
    "fast_div": Entry(
        2, "float", lambda x, y: np.where(abs(y) > 2.0**126, x * 0 / y, x / y), "__fdividef({0}, {1})"
    ),
    # These two are never merged into a fused multiply-add.
    "add_rn": Entry(2, "float", np.add, "pg::add_rn({0}, {1})"),
    "mul_rn": Entry(2, "float", np.multiply, "pg::mul_rn({0}, {1})"),
    "saturate": Entry(1, "float", lambda x: np.where(x > 0, np.minimum(x, 1), 0), "__saturatef({0})"),
    "exp10": _math(1, lambda x: 10**x, "exp10"),
    "sinpi": _math(1, numerics.sinpi, "sinpi"),
    "cospi": _math(1, numerics.cospi, "cospi"),
    "erfinv": _math(1, numerics.erfinv, "erfinv"),
    "normcdf": _math(1, numerics.normcdf, "normcdf"),
    "normcdfinv": _math(1, numerics.normcdfinv, "normcdfinv"),
    "nextafter": _math(2, np.nextafter, "nextafter"),
    "ldexp": Entry(2, "float", lambda x, n: np.ldexp(x, n.astype(np.int32)), "::ldexp{f}({0}, int({1}))"),
    "byte_perm": Entry(3, "integer", numerics.permute_bytes, "__byte_perm({0}, {1}, {2})"),
    "dp4a": Entry(3, "integer", numerics.dot_of_bytes, "__dp4a({0}, {1}, {2})"),
}
TABLE.update(ONLY_IN_CPP)

# What `lowering.arithmetic` puts in the place of `exp` and `div` on f32. The simulator takes the same steps
# as the chip, so it shows errors of the same size.
APPROXIMATE: dict[str, Entry] = {
    # The square of the half power keeps the subnormal results, which the chip's instruction flushes to zero.
    "exp_approx": Entry(
        1, "float", lambda x: np.square(np.exp2(x * np.float32(0.5 / np.log(2)))), "pg::exp_approx({0})"
    ),
    "exp2_scaled": Entry(
        2, "float", lambda x, c: TABLE["exp2_ftz"].numpy(x * c), "pg::exp2_scaled({0}, {1})"
    ),
    "div_approx": Entry(2, "float", numerics.divide_by_reciprocal, "pg::div_approx({0}, {1})"),
}
TABLE.update(APPROXIMATE)


def identity(combine: str, dtype: DType) -> Number:
    """The number that leaves any other unchanged when the op `combine` is applied to the two."""
    if combine == "and":
        return -1 if dtype.kind == "signed" else dtype.highest
    return {"mul": 1, "min": dtype.highest, "max": dtype.lowest}.get(combine, 0)


def meaning(name: str, operand: DType, result: DType) -> Callable[..., Array]:
    """The NumPy function that computes op `name` on operands of one dtype."""
    entry = TABLE[name]
    if name in ("cast", "bitcast"):
        return lambda values: entry.numpy(values, result)
    # The table keeps the ufuncs themselves, which reductions need.
    function = numerics.extreme(entry.numpy) if name in ("min", "max") and operand.is_float else entry.numpy
    # An fma that is rounded to f32 and again to 16 bits can be wrong in its last bit.
    if operand.is_half and not entry.moves_bits and name != "fma":
        return lambda *values: np.asarray(function(*(v.astype(np.float32) for v in values))).astype(
            result.numpy
        )
    return function
