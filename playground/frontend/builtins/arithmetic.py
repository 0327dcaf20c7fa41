"""Dtypes, operators and math functions. On literals they fold, with Python's own meaning."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from playground.ir import elementwise
from playground.ir.builder import Builder
from playground.ir.promotion import common_type, float_for
from playground.ir.types import DTYPES, DType, boolean, f32, f64, i32, i64, u64
from playground.ir.values import Operand, Value

from .table import TABLE, builtin

MOST_LITERAL_BITS = 4096
_MOST_MULTIPLIED_EXPONENT = 4

_PYTHON: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ["add", "sub", "mul", "neg", "abs", "xor", "eq", "ne", "lt", "le", "gt", "ge", "pow"]
    },
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda x: not x if isinstance(x, bool) else ~x,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": lambda x, y: y if x != x else min(x, y),
    "max": lambda x, y: y if x != x else max(x, y),
}

TABLE.update({dtype.name: dtype for dtype in DTYPES} | {dtype.numpy.name: dtype for dtype in DTYPES})
TABLE.update(bool_=boolean, boolean=boolean, intp=i64, uintp=u64, intc=i32, int_=i64, single=f32, double=f64)
TABLE.update(pi=math.pi, e=math.e, tau=math.tau, inf=math.inf, nan=math.nan)


def operate(b: Builder, name: str, *operands: Operand) -> Operand:
    """An elementwise op on values or literals."""
    if not any(isinstance(operand, Value) for operand in operands):
        folded = _fold(b, name, operands)
        if folded is not None:
            return folded
    base, exponent = operands[0], operands[-1]
    if name == "pow" and isinstance(base, Value) and isinstance(exponent, int | float):
        whole = isinstance(exponent, int) or base.dtype.is_float
        if whole and exponent in range(2, _MOST_MULTIPLIED_EXPONENT + 1) and not base.dtype.is_half:
            return reduce(lambda product, _: b.apply("mul", product, base), range(int(exponent) - 1), base)
        if isinstance(exponent, int) and exponent < 0 and not base.dtype.is_float:
            return b.apply("pow", b.cast(base, float_for(base.dtype)), exponent)
    return b.apply(name, *operands)


def _fold(b: Builder, name: str, literals: tuple[Any, ...]) -> Operand | None:
    entry = elementwise.TABLE[name]
    if name not in _PYTHON:
        if entry.domain != "float":
            return None
        with np.errstate(all="ignore"):
            computed: Operand = entry.numpy(*(np.array([b.cast(x, f64).constant]) for x in literals)).item()
        return computed
    if name in ("pow", "shl", "mul") and all(isinstance(x, int) for x in literals):
        left, right = literals
        growth = {
            "pow": (left.bit_length() - 1) * right,
            "shl": right,
            "mul": left.bit_length() + right.bit_length(),
        }
        if growth[name] > MOST_LITERAL_BITS:
            raise b.error("this constant is too large", "Integers have at most 64 bits.")
    try:
        result: Operand | complex = _PYTHON[name](*literals)
    except (ZeroDivisionError, TypeError):
        # The typed op says what this means: a fault, an infinity, or an error about types.
        return None
    except (OverflowError, ValueError) as error:
        raise b.error(f"this constant cannot be computed: {error}") from None
    return math.nan if isinstance(result, complex) else result


def _elementwise(op: str) -> Callable[..., Operand]:
    def unary(b: Builder, x: Operand) -> Operand:
        return operate(b, op, x)

    def binary(b: Builder, x: Operand, y: Operand) -> Operand:
        return operate(b, op, x, y)

    def ternary(b: Builder, x: Operand, y: Operand, z: Operand) -> Operand:
        return operate(b, op, x, y, z)

    functions: list[Callable[..., Operand]] = [unary, binary, ternary]
    return functions[elementwise.TABLE[op].arity - 1]


_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
# These are registered with the derived functions.
_WITH_OPTIONS = ("log", "exp2", "exp2_ftz")
_ALIASES = {
    "add": "add wrapping_add",
    "sub": "sub subtract wrapping_sub",
    "mul": "mul multiply wrapping_mul",
    "div": "truediv true_divide divide",
    "floor_div": "floordiv floor_divide",
    "floor_mod": "mod",
    "trunc_mod": "fmod",
    "neg": "negative",
    "abs": "abs fabs absolute",
    "pow": "pow power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "bitwise_not invert",
    "shl": "bitwise_lshift left_shift",
    "shr": "bitwise_rshift right_shift",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    **{name: name for name in ("mulhi", "brev", "popc", "clz", "ffs")},
    **{f"a{name}": f"a{name} arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
for _op, _entry in elementwise.TABLE.items():
    if _op in _ALIASES or (_entry.domain == "float" and _op not in (*_ROUNDINGS, *_WITH_OPTIONS)):
        builtin(*_ALIASES.get(_op, _op).split())(_elementwise(_op))


def _rounding(op: str) -> Callable[..., Operand]:
    def rounded(b: Builder, x: Operand) -> Operand:
        if isinstance(x, Value):
            return b.apply(op, x) if x.dtype.is_float else b.cast(x, x.dtype)
        # As in Python, a rounded literal is an integer, so it can be a size.
        whole = operate(b, op, x) if isinstance(x, float) else x
        return int(whole) if isinstance(whole, float) and math.isfinite(whole) else whole

    return rounded


for _op in _ROUNDINGS:
    builtin(_op)(_rounding(_op))


@builtin("round")
def _round(b: Builder, x: Operand, ndigits: int | None = None) -> Operand:
    if ndigits is None:
        return _int(b, _rounding("rint")(b, x))
    if not isinstance(x, Value):
        try:
            # Python would first raise 10 to that power.
            return round(x, max(ndigits, -MOST_LITERAL_BITS))
        except OverflowError:
            raise b.error("this constant is too large") from None
    scale = operate(b, "pow", 10.0, ndigits)
    return b.cast(b.apply("div", b.apply("rint", b.apply("mul", x, scale)), scale), x.dtype)


@builtin("int")
def _int(b: Builder, x: Operand) -> Operand:
    if isinstance(x, Value):
        return b.cast(x, i64 if x.dtype.is_float else i32 if x.dtype is boolean else x.dtype)
    return int(x) if isinstance(x, int) or math.isfinite(x) else b.cast(x, i64)


@builtin("float")
def _float(b: Builder, x: Operand | str) -> Operand:
    if isinstance(x, Value):
        return x if x.dtype.is_float else b.cast(x, float_for(x.dtype))
    try:
        return float(x)
    except (ValueError, OverflowError):
        raise b.error("this cannot be read as a float") from None


@builtin("astype", ".astype", member_of=(Value,))
def astype(b: Builder, x: Operand, dtype: DType) -> Value:
    return b.cast(x, dtype)


@builtin("bitcast", ".view", member_of=(Value,))
def _bitcast(b: Builder, x: Operand, dtype: DType) -> Value:
    return b.bitcast(x, dtype)


@builtin("where", "selp")
def _where(b: Builder, cond: Operand, x: Operand, y: Operand) -> Operand:
    if not any(isinstance(operand, Value) for operand in (cond, x, y)):
        return x if cond else y
    return b.select(cond, x, y)


@builtin("float_power")
def _float_power(b: Builder, x: Operand, y: Operand) -> Operand:
    """What `math.pow` means: unlike `**`, it never computes in integers."""
    if not common_type([x, y]).dtype.is_float:
        x = b.cast(x, float_for(common_type([x, y]).dtype)) if isinstance(x, Value) else _float(b, x)
    return operate(b, "pow", x, y)


@builtin("cdiv")
def _cdiv(b: Builder, x: Operand, y: Operand) -> Operand:
    if common_type([x, y]).dtype.is_float:
        raise b.error("cdiv() divides integers", "For floats, use ceil(x / y).")
    quotient, remainder = _divmod(b, x, y)
    return operate(b, "add", quotient, operate(b, "ne", remainder, 0))


@builtin("divmod")
def _divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    return operate(b, "floor_div", x, y), operate(b, "floor_mod", x, y)
