"""The meaning of the playground's own dialect.

A value has a stated type (an element, `i32(x)`, an annotated parameter) or a weak one, as Python's numbers
have in NumPy. A weak value yields to the stated ones that it meets. Among themselves, weak integers do not
overflow, and weak floats have the launch's default dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from playground.ir.elementwise import TABLE
from playground.ir.promotion import common_type, promote_dtypes
from playground.ir.types import DType, Number, Type, boolean, f16, f32, f64, i32, i64, u32
from playground.ir.values import Field, Operand, Value

from .builder import Builder
from .semantics import Semantics

# The low bits of their results depend only on the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "and", "or", "xor")
_DEPENDING_ON_WIDTH = ("clz", "brev", "mulhi")
# Of a 32-bit mask, as in `~mask`.
_LOWEST_COMPLEMENT = -(2**32)


def _is_stated(operand: Operand) -> bool:
    return isinstance(operand, Value) and not operand.type.weak and operand.dtype is not boolean


def _is_weak(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.type.weak


def _is_float(operand: Operand) -> bool:
    return operand.dtype.is_float if isinstance(operand, Value) else isinstance(operand, float)


def _may_overflow_f16(operand: Operand) -> bool:
    """Whether this is an index, a size or an integer literal that could become infinite as an f16."""
    if not isinstance(operand, Value):
        return not f16.holds(operand)
    if not (operand.type.weak and operand.dtype.is_integer):
        return False
    return operand.constant is None or not f16.holds(operand.constant)


def _as_added_to(b: Builder, operand: Operand, total: Operand) -> Operand:
    """In `acc += x @ y`, the product is not narrowed to the dtype of x and y if `acc` is wide enough."""
    if not (isinstance(operand, Value) and isinstance(total, Value) and operand in b.matmul_sums):
        return operand
    sums = b.matmul_sums[operand]
    is_wide = total.shape and promote_dtypes(total.dtype, sums.dtype) is total.dtype
    return b.reshape(sums, operand.shape) if is_wide else operand


class Native(Semantics):
    name = "playground"
    has_exact_integers = True

    def literal_dtype(self, b: Builder, literal: Number) -> DType:
        dtype = super().literal_dtype(b, literal)
        return promote_dtypes(dtype, b.default_float) if dtype.is_float else dtype

    def argument_type(self, given: Type) -> Type:
        return given

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        if name in ("add", "sub") and b.matmul_sums:
            left, right = operands
            operands = [_as_added_to(b, left, right), _as_added_to(b, right, left)]
        is_reciprocal = name == "pow" and isinstance(operands[1], int) and operands[1] < 0
        if TABLE[name].domain == "float" or is_reciprocal or any(map(_is_float, operands)):
            common = self._float_type(b, operands)
            if common.dtype is f16 and any(map(_may_overflow_f16, operands)):
                result = b.compute(name, Type(f32), operands)
                return b.cast(result, f16) if result.dtype is f32 else result
            return b.compute(name, common, operands)
        if not any(map(_is_weak, operands)):
            return b.apply(name, *operands)
        # The powers of -1 are integers, whatever the exponent's sign.
        if name == "pow" and _is_weak(exponent := operands[1]) and operands[0] != -1:
            message = ("an integer has no negative powers: make the base a float, as in 10.0 ** n",)
            b.check(b.apply("ge", exponent, 0), "division", message)
        if name in _DEPENDING_ON_WIDTH:
            return b.apply(name, *(in_32_bits(b, operand) for operand in operands))
        if name == "popc" and (number := b.value(operands[0])).dtype is i64:
            # The complement of a 32-bit mask has 32 bits, whichever width the launch has given it.
            is_complement = b.both(b.apply("lt", number, 0), b.apply("ge", number, _LOWEST_COMPLEMENT))
            operands = [b.select(is_complement, b.apply("and", number, u32.highest), number)]
            return b.exactly(name, operands)
        if name in ("shl", "shr") and _is_stated(operands[0]):
            value, count = operands
            is_wide = b.value(count).dtype is i64
            return b.apply(name, value, b.cast(_clamped(b, count), i32) if is_wide else count)
        common = self._integer_type(operands[:1] if name in ("shl", "shr") else operands, name in _MODULAR)
        if common.weak:
            return b.exactly(name, operands)
        if common.dtype is u32:
            operands = [
                b.coerce(each, u32) if _is_weak(each) and name in _MODULAR else each for each in operands
            ]
        return b.apply(name, *operands)

    def to_float(self, b: Builder, operand: Operand) -> Value:
        if isinstance(operand, Value) and operand.dtype.is_float:
            return operand
        value, common = b.value(operand), self._float_type(b, [operand])
        return b.raw("cast", replace(common, shape=value.shape), value)

    def joined_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        common = self.selected_type(b, items)
        return replace(common, at_least_f32=True) if common.weak and common.dtype.is_float else common

    def selected_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        if any(map(_is_float, items)):
            return self._float_type(b, items)
        return self._integer_type(items, is_modular=True)

    def counter_type(self, b: Builder, bounds: Sequence[Operand]) -> Type:
        dtype = super().counter_type(b, bounds).dtype
        # The counter over a range of stated 64-bit numbers has their type, and so their arithmetic.
        is_stated = any(_is_stated(bound) and b.value(bound).dtype is dtype for bound in bounds)
        return Type(dtype, weak=dtype is i32 or (dtype is i64 and not is_stated))

    def _integer_type(self, operands: Sequence[Operand], is_modular: bool) -> Type:
        common = common_type(operands)
        stated = [each for each in operands if _is_stated(each)]
        if not stated:
            return replace(common, weak=common.dtype in (i32, i64))
        theirs = common_type([each for each in operands if not _is_weak(each)]).dtype
        if theirs is u32 and is_modular:
            # Arithmetic on unsigned numbers, as in a hash, is meant to wrap.
            return Type(u32)
        return replace(common, weak=common.dtype is i64 and theirs is not i64)

    def _float_type(self, b: Builder, operands: Sequence[Operand]) -> Type:
        values = [each for each in operands if isinstance(each, Value)]
        literals = [each for each in operands if isinstance(each, float)]
        at_least_f32 = any(value.type.at_least_f32 for value in values)
        if stated := [value for value in values if _is_stated(value) and value.dtype.is_float]:
            dtype = common_type([*stated, *literals]).dtype
            if dtype.is_fp8:
                # So few integers fit in one that any other operand must be looked at.
                others = [each for each in operands if not (_is_weak(each) and _is_float(each))]
                dtype = common_type(others).dtype
            return Type(promote_dtypes(dtype, f32) if at_least_f32 else dtype)
        is_long = any(_is_stated(value) and value.dtype.bits == 64 for value in values)
        if (is_long and not any(map(_is_float, operands))) or not all(map(f32.holds, literals)):
            return Type(f64)
        if all(value.constant is not None and not value.shape for value in values) and values:
            # This folds, so 64 bits cost nothing, and it may yet meet an f64.
            return Type(f64, weak=True)
        is_tile = any(value.shape for value in values)
        return Type(b.default_float, weak=True, at_least_f32=at_least_f32 or is_tile)


def _clamped(b: Builder, count: Operand) -> Value:
    """A shift's count, as a small number that shifts the same bits out."""
    return b.apply("max", b.apply("min", count, 64), -1)


def in_32_bits(b: Builder, operand: Operand) -> Operand:
    """What an op that looks at bits sees of a weak integer, whichever width the launch has given it."""
    if not (isinstance(operand, Value) and operand.type.weak and operand.dtype is i64):
        return operand
    fits = b.both(b.apply("ge", operand, _LOWEST_COMPLEMENT), b.apply("le", operand, u32.highest))
    shown = ("a number",) if operand.shape else (Field(operand),)
    advice = "keep its low bits with i32(), or all of them with i64()"
    b.check(fits, "assert", (*shown, f" does not fit in the 32 bits that this works on: {advice}"))
    return b.cast(operand, i32)


NATIVE = Native()
