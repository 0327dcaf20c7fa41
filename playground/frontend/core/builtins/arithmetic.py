"""Dtypes, operators and math functions. On literals they fold, with Python's own meaning."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from playground.frontend.core.builder import Builder
from playground.frontend.core.native import in_32_bits
from playground.ir import elementwise
from playground.ir.promotion import common_type
from playground.ir.types import DTYPES, DType, Type, boolean, f32, f64, i32, i64, u64
from playground.ir.values import Operand, Value

from .table import DOCS, TABLE, builtin, define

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
TABLE.update(bool_=boolean, intp=i64, uintp=u64, intc=i32, int_=i64, single=f32, double=f64)
TABLE.update(e=math.e, tau=math.tau)
define("boolean", boolean, "True or False. Python's own `bool` means the same.")
DOCS.update({d.name: f"An integer of {d.bits} bits, {d.kind}, which wraps." for d in DTYPES if d.is_integer})
DOCS.update({d.name: f"An IEEE float of {d.bits} bits." for d in DTYPES if d.is_float})
DOCS["bf16"] = "A float of 16 bits, with the range of f32."
DOCS["f8e4m3"] = "A float of 8 bits, up to 448. Conversions to it saturate, and arithmetic on it gives f32."
DOCS["f8e5m2"] = "A float of 8 bits, up to 57344. Conversions to it saturate, and arithmetic on it gives f32."
define("pi", math.pi, "The ratio of a circle's circumference to its diameter.")
define("inf", math.inf, "Infinity.")
define("nan", math.nan, "Not a number.")


def operate(b: Builder, name: str, *operands: Operand) -> Operand:
    """An elementwise op on values or literals."""
    if not any(isinstance(operand, Value) for operand in operands):
        folded = _fold(b, name, operands)
        if folded is not None:
            return folded
    base, exponent = operands[0], operands[-1]
    is_small = isinstance(exponent, int | float) and exponent in range(2, _MOST_MULTIPLIED_EXPONENT + 1)
    if name == "pow" and is_small and isinstance(base, Value) and not base.dtype.is_half:
        # Multiplying is exact for integers, and far quicker than pow() for floats.
        common = b.type_of("pow", base, exponent)
        product = factor = (
            base
            if base.dtype is common.dtype and base.type.weak == common.weak
            else b.converted(base, common)
        )
        for _ in range(2, int(exponent) + 1):  # type: ignore[arg-type]
            product = b.semantics.operate(b, "mul", (product, factor))
        return product
    return b.semantics.operate(b, name, operands)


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


_REGISTERED_ELSEWHERE = (
    *elementwise.ONLY_IN_CPP,
    *elementwise.APPROXIMATE,
    "floor",
    "ceil",
    "trunc",
    "rint",
    "log",
    "exp2",
    "exp2_ftz",
)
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
_MEANINGS = {
    "exp": "e to the power x.",
    "expm1": "exp(x) - 1, accurate near zero.",
    "log2": "The logarithm to base 2.",
    "log10": "The logarithm to base 10.",
    "log1p": "log(1 + x), accurate near zero.",
    "sqrt": "The square root.",
    "rsqrt": "1 / sqrt(x).",
    "cbrt": "The cube root.",
    **{
        f"{a}{name}{h}": f"The {inverse}{hyperbolic}{word}."
        for name, word in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent"))
        for a, inverse in (("", ""), ("a", "inverse "))
        for h, hyperbolic in (("", ""), ("h", "hyperbolic "))
    },
    "erf": "The error function.",
    "erfc": "1 - erf(x).",
    "gamma": "The gamma function.",
    "lgamma": "log(abs(gamma(x))).",
    "isnan": "Whether x is NaN.",
    "isinf": "Whether x is infinite.",
    "isfinite": "Whether x is neither infinite nor NaN.",
    "popc": "The number of bits that are set.",
    "clz": "The number of zero bits above the highest set one.",
    "ffs": "The position of the lowest set bit, counting from 1; 0 if there is none.",
    "brev": "The bits in reverse order.",
    "atan2": "atan(x / y), in the quadrant that the signs of x and y give.",
    "hypot": "sqrt(x * x + y * y).",
    "copysign": "x with the sign of y.",
    "trunc_mod": "The remainder with the sign of x, as in C.",
    "mulhi": "The high half of the product of two integers.",
    "fma": "x * y + z, rounded once.",
}
for _op, _entry in elementwise.TABLE.items():
    if _op in _ALIASES or (_entry.domain == "float" and _op not in _REGISTERED_ELSEWHERE):
        builtin(*_ALIASES.get(_op, _op).split(), doc=_MEANINGS.get(_op, ""))(_elementwise(_op))


@builtin("int")
def to_int(b: Builder, x: Operand) -> Operand:
    if isinstance(x, Value) and x.dtype.is_float:
        return b.cast(x, i64)
    if isinstance(x, Value):
        return b.converted(x, b.size_type(i32) if x.dtype is boolean else x.type.reshaped(()))
    return int(x) if isinstance(x, int) or math.isfinite(x) else b.cast(x, i64)


@builtin("float")
def _float(b: Builder, x: Operand | str) -> Operand:
    if isinstance(x, Value):
        return b.semantics.to_float(b, x)
    try:
        return float(x)
    except (ValueError, OverflowError):
        raise b.error("this cannot be read as a float") from None


@builtin(
    "astype",
    ".astype",
    member_of=(Value,),
    doc="Converts. Integers wrap; a float saturates on its way to an integer, and NaN gives 0.",
)
def astype(b: Builder, x: Operand, dtype: DType) -> Value:
    value = b.cast(x, dtype)
    return b.converted(value, Type(value.dtype)) if value.type.weak else value


@builtin("bitcast", ".view", member_of=(Value,), doc="The same bits as another dtype of the same width.")
def _bitcast(b: Builder, x: Operand, dtype: DType) -> Value:
    return b.bitcast(in_32_bits(b, x) if dtype.bits == 32 else x, dtype)


@builtin("where", "selp", doc="x where cond holds, and y elsewhere. Both are computed.")
def _where(b: Builder, cond: Operand, x: Operand, y: Operand) -> Operand:
    if not any(isinstance(operand, Value) for operand in (cond, x, y)):
        return x if cond else y
    return b.where(cond, x, y)


@builtin("float_power", "math.pow")
def _float_power(b: Builder, x: Operand, y: Operand) -> Operand:
    """What `math.pow` means: unlike `**`, it never computes in integers."""
    if not any(isinstance(each, Value) for each in (x, y)):
        x = _float(b, x)
    elif not (common := b.type_of("pow", x, y)).dtype.is_float:
        x = b.converted(b.value(x), b.type_of("div", b.converted(b.value(x), common), 1))
    return operate(b, "pow", x, y)


@builtin("cdiv", doc="Integer division that rounds up.")
def _cdiv(b: Builder, x: Operand, y: Operand) -> Operand:
    if common_type([x, y]).dtype.is_float:
        raise b.error("cdiv() divides integers", "For floats, use ceil(x / y).")
    quotient, remainder = _divmod(b, x, y)
    return operate(b, "add", quotient, operate(b, "ne", remainder, 0))


@builtin("divmod")
def _divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    return operate(b, "floor_div", x, y), operate(b, "floor_mod", x, y)
