"""C's operators and conversions. Clang has already given the operands the type that each op is done in."""

from __future__ import annotations

from collections.abc import Callable
from operator import add, mul, neg, sub
from typing import Any

from playground.ir import ops
from playground.ir.types import DType, Type, boolean, i32, i64
from playground.ir.values import FALSE, TRUE, Value

from .. import nodes
from . import objects
from .objects import Pointer, dtype_of, in_units, unit_of
from .storage import Storage

COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_OPS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}
# What C++ leaves undefined if a signed result does not fit.
_EXACT: dict[str, Callable[..., int]] = {"add": add, "sub": sub, "mul": mul, "neg": neg}
_DIVISIONS = {
    "/": {"float": "div", "signed": "trunc_div", "unsigned": "floor_div"},
    "%": {"signed": "trunc_mod", "unsigned": "floor_mod"},
}


def _compute(r: Storage, name: str, dtype: DType, *operands: Value) -> Value:
    if name in _EXACT and dtype.kind == "signed" and not (r.frame.is_library or r.control.state.is_folding):
        typed = tuple(r.b.coerce(operand, dtype) for operand in operands)
        known = [int(operand.constant) for operand in typed if operand.constant is not None]
        if len(known) < len(typed) or not dtype.holds(_EXACT[name](*known)):
            return r.b.make(ops.Elementwise, Type(dtype), name, typed, may_not_overflow=True)
    return r.b.compute(name, Type(dtype), operands)


def unary(r: Storage, operator: str, operand: Any) -> Any:
    return (
        operand
        if operator == "+"
        else _compute(r, "neg" if operator == "-" else "not", operand.dtype, operand)
    )


def binary(r: Storage, operator: str, left: Any, right: Any, types: tuple[nodes.Type, nodes.Type]) -> Any:
    """In `x += y` only y has been converted, and in a shift only the left operand matters."""
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return _of_two_pointers(r, operator, left, right, types[0])
    if isinstance(left, Pointer) or isinstance(right, Pointer):
        pointer, count, type_ = (
            (left, right, types[0]) if isinstance(left, Pointer) else (right, left, types[1])
        )
        assert isinstance(type_, nodes.PointerType)
        r.require_held(type_.pointee)
        return objects.moved(r.b, pointer, count, type_.pointee.size * (-1 if operator == "-" else 1))
    dtype = right.dtype
    if operator in ("<<", ">>"):
        dtype = left.dtype if left.dtype.bits >= 32 else i32
    name = COMPARISONS.get(operator) or _OPS.get(operator) or _DIVISIONS[operator][dtype.kind]
    return _compute(r, name, dtype, left, right)


def _of_two_pointers(r: Storage, operator: str, left: Pointer, right: Pointer, type_: nodes.Type) -> Value:
    b, unit = r.b, min(left.unit, right.unit)
    offsets = [in_units(b, pointer, unit).offset for pointer in (left, right)]
    if operator == "-":
        assert isinstance(type_, nodes.PointerType)
        distance = b.compute("sub", Type(i64), offsets)
        return (
            distance
            if type_.pointee.size == unit
            else b.apply("trunc_div", distance, type_.pointee.size // unit)
        )
    if operator not in ("==", "!="):
        return b.compute(COMPARISONS[operator], Type(i64), offsets)
    if {None} in (left.targets, right.targets):
        is_equal = b.apply("not", _is_set(r, right if left.targets == {None} else left))
    else:
        is_one = left.targets == right.targets and len(left.targets) == 1
        is_same = TRUE if is_one else b.apply("eq", left.which, right.which)
        is_equal = b.both(is_same, b.compute("eq", Type(i64), offsets))
    return is_equal if operator == "==" else b.apply("not", is_equal)


def _is_set(r: Storage, pointer: Pointer) -> Value:
    if pointer.targets == {None}:
        return FALSE
    return TRUE if pointer.targets and None not in pointer.targets else r.b.apply("ne", pointer.which, 0)


def converted(r: Storage, item: Any, type_: nodes.Type, offset: int = 0) -> Any:
    if isinstance(type_, nodes.PointerType):
        if not isinstance(item, Pointer):
            return r.as_pointer(item, type_.pointee)
        if item.targets == {None}:
            return objects.null(type_.pointee)
        return in_units(r.b, item, unit_of(type_.pointee), offset)
    if not isinstance(type_, nodes.Scalar):
        r.require_held(type_)
        return () if type_ is nodes.VOID else item
    if isinstance(item, Pointer):
        item = _is_set(r, item) if dtype_of(type_) is boolean else r.as_integer(item)
    return r.b.coerce(item, dtype_of(type_))
