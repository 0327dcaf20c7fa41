"""The meaning of a function that is marked `@ct.kernel` or `@ct.function`: cuTile Python's.

A literal takes the dtype of whatever it meets, if that is of its kind or a stronger one: bool, then integer,
then float. Every float that Python supplies is an f32 first, so `x + 0.1` adds 0.10000000149 to an f64 tile.
What cuTile refuses, such as the sum of a signed and an unsigned tile, follows the IR's own rules.
"""

from __future__ import annotations

from collections.abc import Sequence

from playground.ir.elementwise import TABLE
from playground.ir.promotion import common_type
from playground.ir.types import DType, Number, Type, boolean, f32, f64, i32
from playground.ir.values import Operand, Value, constant

from .builder import Builder
from .semantics import Semantics


def _dtype_of(operands: Sequence[Operand]) -> DType:
    values = [each for each in operands if isinstance(each, Value)]
    if any(value.dtype.is_float for value in values):
        # A literal that is too large for it becomes infinite.
        return common_type(values).dtype
    return f32 if any(isinstance(each, float) for each in operands) else common_type(operands).dtype


class CuTile(Semantics):
    name = "cuTile"
    converts_by_annotation = False
    has_boolean_logic = True

    def float_literal(self, literal: float) -> Number:
        rounded = constant(literal, f32).constant
        assert rounded is not None
        return rounded

    def argument_type(self, given: Type) -> Type:
        if given.dtype.is_float:
            return Type(f32)
        return Type(i32 if given.dtype.is_integer and given.dtype.bits < 32 else given.dtype)

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        dtype = _dtype_of(operands)
        if TABLE[name].domain == "float" and not dtype.is_float:
            dtype = f32
        if name == "abs" and dtype is boolean:
            return b.value(operands[0])
        if not dtype.is_float:
            return b.apply(name, *operands)
        is_folded = all(
            not isinstance(x, Value) or (x.constant is not None and not x.shape) for x in operands
        )
        if name == "floor_div" and not is_folded:
            return b.apply("floor", b.compute("div", Type(dtype), operands))
        if name == "pow" and _is_small_integer(exponent := b.value(operands[1])):
            return _integer_power(b, b.coerce(operands[0], dtype), exponent)
        return b.compute(name, Type(dtype), operands)

    def to_float(self, b: Builder, operand: Operand) -> Value:
        return b.coerce(operand, _dtype_of([operand, 0.0]))

    def selected_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        return Type(_dtype_of(items))


def _is_small_integer(exponent: Value) -> bool:
    return not exponent.dtype.is_float and i32.holds(exponent.dtype.highest)


def _integer_power(b: Builder, base: Value, exponent: Value) -> Value:
    """The exponent is not rounded to the base's dtype, so an odd one keeps the sign however large it is."""
    wide = b.coerce(base, f64 if base.dtype is f64 else f32)
    power = b.compute("pow", Type(wide.dtype), [wide, exponent])
    if exponent.constant is None or abs(exponent.constant) > 2**24:
        is_odd = b.apply("ne", b.apply("and", exponent, 1), 0)
        power = b.select(is_odd, b.apply("copysign", power, wide), power)
    return b.coerce(power, base.dtype)


CUTILE = CuTile()
