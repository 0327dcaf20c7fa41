"""The meaning of Python's operators, for each kind of item."""

from __future__ import annotations

import ast
from typing import Any

from playground.frontend.core import builtins, fragments
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.arithmetic import operate
from playground.frontend.core.builtins.complexes import operate_on_complex
from playground.frontend.core.builtins.iteration import MOST_UNROLLED
from playground.frontend.core.builtins.table import flatten, hint_for_number, is_number, unknown_in
from playground.frontend.core.compounds import Complex
from playground.frontend.core.enums import Member
from playground.frontend.core.items import Counted, Unknown, absorb, describe
from playground.frontend.core.pointer_tiles import PointerTile
from playground.ir.types import i64
from playground.ir.values import Fragment, Value, View

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_div",
    ast.Mod: "floor_mod",
    ast.Pow: "pow",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.Invert: "not",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def apply(b: Builder, op: ast.AST, *operands: Any) -> Any:
    if isinstance(op, ast.MatMult):
        if any(isinstance(operand, Fragment) for operand in operands):
            raise b.error("fragments are not multiplied with @", "Write acc = fragment.mma(a, b, acc).")
        if b.stage == "thread":
            raise b.error(
                "@ belongs to %%tile kernels, but this is a %%simt kernel",
                "A thread adds up the products in a loop.",
            )
        return builtins.TABLE["matmul"].call(b, list(operands), {})
    name = _OPERATORS[type(op)]
    if any(isinstance(operand, Unknown) for operand in operands):
        return absorb(flatten(operands))
    if all(map(is_number, operands)):
        return operate(b, name, *operands)
    if all(is_number(operand) or isinstance(operand, Complex) for operand in operands):
        return operate_on_complex(b, name, *operands)
    if any(isinstance(operand, Fragment) for operand in operands):
        return fragments.elementwise(b, operands, lambda items: apply(b, op, *items))
    pointer, count = (
        (operands[-1], operands[0])
        if name == "add" and is_number(operands[0])
        else (operands[0], operands[-1])
    )
    if name in ("add", "sub") and isinstance(pointer, PointerTile) and is_number(count):
        return pointer.plus(b, count, backward=name == "sub")
    match name, *operands:
        case "add", tuple(left), tuple(right):
            _require_unrollable(b, len(left) + len(right))
            return left + right
        case ["mul", tuple(items), int(times)] | ["mul", int(times), tuple(items)]:
            _require_unrollable(b, max(len(items), 1) * abs(times))
            return items * times
        case "eq" | "ne", left, right:
            equal = _equal(b, left, right)
            return equal if name == "eq" else unary(b, ast.Not(), equal)
    wrong = next(operand for operand in operands if not is_number(operand))
    raise b.error(f"this operator needs numbers, but is given {describe(wrong)}", hint_for_number(b, wrong))


def as_written(b: Builder, node: ast.AST, op: ast.AST, *operands: Any) -> Any:
    """The operator of `node`. In Numba, Python folds only literals, and named constants have 64 bits."""
    result = apply(b, op, *operands)
    if b.semantics.folds_names_as_python or any(type(each) is not int for each in operands):
        return result
    is_reciprocal = isinstance(op, ast.Pow) and operands[1] < 0
    is_wide = any(isinstance(each, int) and not i64.holds(each) for each in (*operands, result))
    if (is_reciprocal or is_wide) and any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return apply(b, op, b.value(operands[0]), *operands[1:])
    return result


def _require_unrollable(b: Builder, length: int) -> None:
    if length > MOST_UNROLLED:
        raise b.error(
            f"+ and * make tuples of at most {MOST_UNROLLED:,} items", "Pass large tables as arrays."
        )


def _equal(b: Builder, left: Any, right: Any) -> Any:
    if isinstance(left, tuple) and isinstance(right, tuple):
        equal: Any = len(left) == len(right)
        for pair in zip(left, right, strict=True) if equal else ():
            equal = apply(b, ast.BitAnd(), equal, apply(b, ast.Eq(), *pair))
        return equal
    if isinstance(left, Member) and left.is_like(right):
        return operate(b, "eq", left.value, right.value)
    if isinstance(left, PointerTile) and isinstance(right, PointerTile):
        raise b.error("pointers cannot be compared", "Compare their offsets.")
    if isinstance(left, View) or isinstance(right, View):
        raise b.error("whole arrays cannot be compared", "Compare their elements.")
    return type(left) is type(right) and bool(left == right)


def unary(b: Builder, op: ast.unaryop, operand: Any) -> Any:
    if isinstance(op, ast.UAdd):
        is_unsigned = isinstance(operand, Value) and operand.dtype.kind == "unsigned"
        return apply(b, ast.Mult(), operand, b.cast(1, operand.dtype) if is_unsigned else 1)
    if isinstance(op, ast.Not):
        is_elementwise = isinstance(operand, Value) and b.semantics.has_elementwise_logic
        holds = b.truth(operand) if is_elementwise else truth(b, operand)
        return not holds if isinstance(holds, bool) else apply(b, ast.Invert(), holds)
    return apply(b, op, operand)


def truth(b: Builder, item: Any) -> bool | Value | Unknown:
    if isinstance(item, Unknown):
        return absorb([item])
    if isinstance(item, PointerTile):
        return True
    if isinstance(item, Value) and set(item.shape) == {1} and b.semantics.has_elementwise_logic:
        item = b.reshape(item, ())
    if isinstance(item, Value) and item.shape:
        raise b.error(
            f"a condition must be one value, but this is {describe(item)}",
            f"Choose for each element with {b.span.language.tile_prefix}where(condition, x, y), "
            "and combine masks with &, | and ~.",
        )
    if isinstance(item, Value):
        return b.truth(item) if item.constant is None else bool(item.constant)
    if isinstance(item, Complex):
        return truth(b, operate_on_complex(b, "ne", item, 0))
    if item is None or isinstance(item, bool | int | float | str | tuple):
        return bool(item)
    raise b.error(f"{describe(item)} is neither true nor false")


def compare(b: Builder, op: ast.cmpop, left: Any, right: Any) -> Any:
    if not isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        return apply(b, op, left, right)
    if unknown_in((left, right)):
        return Unknown(maybe_constant=True)
    if isinstance(op, ast.Is | ast.IsNot):
        if isinstance(left, Member) or isinstance(right, Member):
            return apply(b, ast.Eq() if isinstance(op, ast.Is) else ast.NotEq(), left, right)
        if is_number(left) and is_number(right) and Value in (type(left), type(right)):
            raise b.error("`is` cannot compare run-time values", "Use == instead.")
        return (left is right) == isinstance(op, ast.Is)
    found = _contains(b, right, left)
    return found if isinstance(op, ast.In) else apply(b, ast.Invert(), found)


def _contains(b: Builder, sequence: Any, item: Any) -> Any:
    is_integer = is_number(item) and b.value(item).dtype.is_integer
    if is_integer and isinstance(sequence, Counted) and sequence.is_range and sequence.step == 1:
        from_start = apply(b, ast.LtE(), sequence.start, item)
        return apply(b, ast.BitAnd(), from_start, apply(b, ast.Lt(), item, sequence.stop))
    if not isinstance(sequence, tuple):
        raise b.error(
            f"`in` cannot look for {describe(item)} in {describe(sequence)}",
            "It looks in a tuple, or for an integer in range(start, stop).",
        )
    found: Any = False
    for candidate in sequence:
        found = apply(b, ast.BitOr(), found, apply(b, ast.Eq(), item, candidate))
    return found
