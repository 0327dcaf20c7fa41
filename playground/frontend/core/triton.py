"""The meaning of a function that is marked `@triton.jit`: that of Triton 3.6.

A literal or a `tl.constexpr` is a Python number, and arithmetic among those is Python's. Beside a tensor it
takes that tensor's dtype, if it is of the same kind or a weaker one: bool, then integer, then float. It
becomes a tensor itself when it is assigned, returned or compared. So with `x` of f16:

    x * 0.5       f16                  -7 // 2       -4
    half = 0.5                         n = -7
    x * half      f32                  n // 2        -3
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from playground.ir import ops
from playground.ir.elementwise import COMPARISONS, TABLE
from playground.ir.promotion import promote_dtypes
from playground.ir.types import (
    DTYPES,
    DType,
    Number,
    Type,
    bf16,
    boolean,
    f16,
    f32,
    f64,
    i32,
    i64,
    u8,
    u32,
    u64,
)
from playground.ir.values import Operand, Value

from .builder import Builder
from .items import same_kind_of_tuple
from .semantics import Semantics

_DIVISIONS = {"div": "div", "floor_div": "trunc_div", "floor_mod": "trunc_mod", "trunc_mod": "trunc_mod"}
_SMALLEST_NORMAL_F32, _LARGEST_F32 = 2.0**-126, (2 - 2.0**-23) * 2.0**127


def dtype_of(operand: Operand) -> DType:
    """The dtype that it has as a tensor."""
    if isinstance(operand, Value):
        return operand.dtype
    if isinstance(operand, bool):
        return boolean
    if isinstance(operand, int):
        return next((dtype for dtype in (i32, u32, i64) if dtype.holds(operand)), u64)
    is_special = operand == 0 or not math.isfinite(operand)
    return f32 if is_special or _SMALLEST_NORMAL_F32 <= abs(operand) <= _LARGEST_F32 else f64


def as_tensor(b: Builder, operand: Operand, dtype: DType | None = None) -> Value:
    """Triton has no constant -0.0."""
    if isinstance(operand, Value):
        return b.coerce(operand, dtype or operand.dtype)
    return b.cast(operand or 0, dtype or dtype_of(operand))


def approximately(b: Builder, result: Value) -> Value:
    """Marks the op that has just been built, if it is one that Triton approximates on a GPU."""
    if isinstance(op := b.makers.get(result), ops.Elementwise) and op.name in ("exp", "exp2", "div"):
        b.region[-1] = b.makers[result] = replace(op, may_approximate=True)
    return result


def integer_dtype(bits: int, is_signed: bool) -> DType | None:
    kind = "signed" if is_signed else "unsigned"
    return next((dtype for dtype in DTYPES if (dtype.bits, dtype.kind) == (bits, kind)), None)


def _strength(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.is_integer)


def _promoted(first: DType, second: DType) -> DType:
    both = {first, second}
    if len(both) == 1:
        return first
    if floats := [dtype for dtype in (f64, f32, f16) if dtype in both]:
        return floats[0]
    if bf16 in both:
        return f32
    return f16 if first.is_fp8 and second.is_fp8 else promote_dtypes(first, second)


def common_dtype(x: Operand, y: Operand) -> DType:
    if isinstance(x, Value) != isinstance(y, Value):
        tensor, literal = map(dtype_of, (x, y) if isinstance(x, Value) else (y, x))
        if _strength(literal) <= _strength(tensor):
            return tensor
    return _promoted(dtype_of(x), dtype_of(y))


def in_dtype(b: Builder, operands: Sequence[Operand], dtype: DType) -> list[Value]:
    for each in operands:
        if not isinstance(each, Value) and dtype.is_integer and not dtype.holds(each):
            raise b.error(
                f"{each} does not fit in {dtype}, which is the dtype of the tensor that it meets",
                "Convert the tensor first, as in x.to(tl.int64).",
            )
    return [as_tensor(b, each, dtype) for each in operands]


class Triton(Semantics):
    name = "Triton"
    converts_by_annotation = False
    has_elementwise_logic = True
    has_list_comprehensions = True

    def literal_dtype(self, b: Builder, literal: Number) -> DType:
        return dtype_of(literal)

    def argument_type(self, given: Type) -> Type:
        return Type(f32 if given.weak and given.dtype.is_float else given.dtype)

    def stored(self, b: Builder, item: Any) -> Any:
        if isinstance(item, tuple):
            return same_kind_of_tuple(item, (self.stored(b, part) for part in item))
        return as_tensor(b, item) if isinstance(item, Operand) else item

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        if name == "neg":
            return self.operate(b, "sub", [0 if dtype_of(operands[0]) is not boolean else False, *operands])
        if name == "pow":
            raise b.error("Triton has no ** for tensors", "Write x * x, or libdevice.pow(x, y).")
        if name == "not":
            return b.compute(name, Type(dtype_of(operands[0])), operands)
        if TABLE[name].arity != 2:
            return b.apply(name, *(as_tensor(b, each) for each in operands))
        x, y = (as_tensor(b, each) for each in operands) if name in COMPARISONS else operands
        dtype = common_dtype(x, y)
        if name in _DIVISIONS:
            return _divided(b, _DIVISIONS[name], x, y, dtype)
        typed = in_dtype(b, (x, y), dtype)
        if dtype is boolean and TABLE[name].domain in ("number", "integer"):
            # An int1 is an unsigned integer of one bit, so True + True is False.
            return b.cast(b.apply("and", b.compute(name, Type(u8), typed), 1), boolean)
        if name == "shr" and dtype.is_integer:
            # The leftmost tensor says whether the sign is shifted in, whatever dtype the two promote to.
            is_signed = dtype_of(x if isinstance(x, Value) else y).kind == "signed"
            shifted_as = integer_dtype(dtype.bits, is_signed) or dtype
            return b.coerce(b.compute(name, Type(shifted_as), typed), dtype)
        result = b.compute(name, Type(dtype), typed)
        if dtype is i32 and name in ("add", "sub", "mul", "shl") and not b.is_refuted("fits in 32 bits"):
            # It wraps either way. Knowing that it does not lets the analysis of addresses follow it.
            b.speculate(result, "fits in 32 bits")
        return b.coerce(result, TABLE[name].result or dtype)

    def to_float(self, b: Builder, operand: Operand) -> Value:
        value = as_tensor(b, operand)
        return value if value.dtype.is_float else b.cast(value, f32)

    def joined_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        """Only the offsets of pointers are weak."""
        is_weak = all(isinstance(item, Value) and item.type.weak for item in items)
        return Type(reduce(_promoted, map(dtype_of, items)), weak=is_weak)

    def counter_type(self, b: Builder, bounds: Sequence[Operand]) -> Type:
        # The bounds that `range` fills in itself are i32.
        filled = [] if len(bounds) == 3 else [i32]
        return Type(reduce(promote_dtypes, [*map(dtype_of, bounds), *filled]))


def _divided(b: Builder, name: str, x: Operand, y: Operand, dtype: DType) -> Value:
    kinds = {dtype_of(each).kind == "signed" for each in (x, y) if isinstance(each, Value)}
    if not dtype.is_float and len(kinds) > 1:
        raise b.error(
            f"Triton does not divide {dtype_of(x)} by {dtype_of(y)}, because only one of them is signed",
            "Convert one of them with .to().",
        )
    if name == "trunc_div" and dtype.is_float:
        raise b.error(f"// divides integers, but this is {dtype}", "For floats, write tl.floor(x / y).")
    dividend, divisor = in_dtype(b, (x, y), f32 if dtype.is_narrow_float else dtype)
    if name == "div" or dtype.is_float:
        return approximately(b, b.compute(name, Type(f64 if dtype is f64 else f32), (dividend, divisor)))
    if dtype is boolean:
        return b.cast(_divided(b, name, b.cast(dividend, u8), b.cast(divisor, u8), u8), boolean)
    if not divisor.shape:
        result = b.compute(name, Type(dtype), (_not_negative(b, dividend), divisor))
        return _not_negative(b, result) if name == "trunc_div" else result
    # A masked load fills a tile with zeros. Dividing by those is no fault, since the results are masked too.
    shape, typed = b.broadcast_together((dividend, divisor))
    return b.raw(name, Type(dtype, shape), *typed)


def _not_negative(b: Builder, value: Value) -> Value:
    """A copy that the analysis of addresses may take not to be negative, if the launch bears that out."""
    if value.dtype.kind != "signed" or value.constant is not None or b.is_refuted("is not negative"):
        return value
    return b.speculate(b.raw("cast", value.type, value), "is not negative")


class ConstexprFunction(Triton):
    """A function that is marked `@triton.constexpr_function` computes with Python's numbers alone."""

    unrolls_loops = True

    def stored(self, b: Builder, item: Any) -> Any:
        if isinstance(item, Value) and item.constant is not None and not item.shape:
            return item.constant
        return item


TRITON, CONSTEXPR_FUNCTION = Triton(), ConstexprFunction()
CONSTEXPR_FUNCTION.names = TRITON.names
CONSTEXPR_FUNCTION.members = TRITON.members
