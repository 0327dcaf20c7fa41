"""Which type a mixed operation has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from .types import DType, Number, Type, boolean, f32, f64, i32, i64, u64
from .values import Operand, Value


def literal_dtype(literal: Number) -> DType:
    """The type of a literal that meets nothing of its own kind."""
    if isinstance(literal, bool):
        return boolean
    if isinstance(literal, float):
        return f32 if f32.holds(literal) else f64
    return i32 if i32.holds(literal) else u64 if literal > i64.highest else i64


def promote_dtypes(a: DType, b: DType) -> DType:
    """Float beats integer, then the wider wins, then unsigned. f16 and bf16 meet in f32."""
    if a is not b and a.is_half and b.is_half:
        return f32
    return max(a, b, key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "unsigned"))


def _promote_types(a: Type, b: Type) -> Type:
    if a.weak != b.weak and a.dtype.is_float and b.dtype.is_float:
        weak, strong = (a, b) if a.weak else (b, a)
        # A weak f32 is a variable that began as a literal: summing f16 values into it stays in f32.
        return Type(strong.dtype if weak.dtype is f64 else promote_dtypes(a.dtype, b.dtype))
    return Type(promote_dtypes(a.dtype, b.dtype), weak=a.weak or b.weak)


def _meet_literal(other: Type, literal: Number) -> Type:
    dtype = other.dtype
    if dtype.is_float:
        keeps = not isinstance(literal, float) or dtype.holds(literal)
        return other if keeps else Type(promote_dtypes(dtype, literal_dtype(literal)))
    if dtype.is_integer and not isinstance(literal, float) and dtype.holds(literal):
        return other
    if dtype.kind == "unsigned" and not isinstance(literal, float) and dtype.bits == 32:
        return Type(u64 if literal > i64.highest else i64)
    return Type(promote_dtypes(dtype, literal_dtype(literal)))


def common_type(operands: Sequence[Operand]) -> Type:
    """The scalar type in which values and literals meet."""
    typed = [Type(item.dtype, weak=item.type.weak) for item in operands if isinstance(item, Value)]
    literals = [item for item in operands if not isinstance(item, Value)]
    if not typed:
        dtype = reduce(promote_dtypes, map(literal_dtype, literals))
        return Type(dtype, weak=dtype.is_float)
    return reduce(_meet_literal, literals, reduce(_promote_types, typed))


def float_for(dtype: DType) -> DType:
    """The float in which an integer is divided, or passed to a math function."""
    return dtype if dtype.is_float else f64 if dtype.bits == 64 else f32
