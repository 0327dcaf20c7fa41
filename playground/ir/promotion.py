"""Which dtype a mixed operation has in the IR. A dialect may convert the operands first, by its own rules."""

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
    """Float beats integer, then the wider wins, then unsigned. f16 and bf16 meet in f32, and so
    does an 8-bit float with an integer or with the other 8-bit float."""
    if a is not b and a.is_half and b.is_half:
        return f32
    if a is not b and (a.is_fp8 or b.is_fp8) and all(each.is_fp8 or each.is_integer for each in (a, b)):
        return f32
    return max(a, b, key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "unsigned"))


def meet_literal(dtype: DType, literal: Number) -> DType:
    """A literal takes the other operand's dtype, if that holds it."""
    if isinstance(literal, float):
        keeps = dtype.is_float and dtype.holds(literal)
        return dtype if keeps else promote_dtypes(dtype, literal_dtype(literal))
    if dtype.is_fp8 and not dtype.holds(literal):
        return f32
    if dtype.is_float or (dtype.is_integer and dtype.holds(literal)):
        return dtype
    if dtype.kind == "unsigned" and dtype.bits == 32:
        return u64 if literal > i64.highest else i64
    return promote_dtypes(dtype, literal_dtype(literal))


def common_type(operands: Sequence[Operand]) -> Type:
    """The scalar type in which values and literals meet."""
    dtypes = [item.dtype for item in operands if isinstance(item, Value)]
    literals = [item for item in operands if not isinstance(item, Value)]
    if not dtypes:
        return Type(reduce(promote_dtypes, map(literal_dtype, literals)))
    return Type(reduce(meet_literal, literals, reduce(promote_dtypes, dtypes)))


def float_for(dtype: DType) -> DType:
    """The float in which an integer is divided, or passed to a math function."""
    return dtype if dtype.is_float else f64 if dtype.bits == 64 else f32
