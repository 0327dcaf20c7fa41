"""Operators and casts, with the meaning that a release build of Rust gives them."""

from __future__ import annotations

from functools import reduce
from typing import Any

from playground.frontend.core.items import ABSENT
from playground.ir.types import DTYPES, DType, boolean
from playground.ir.values import FALSE, TRUE, Value, constant

from . import syntax
from .arguments import Call, given
from .frame import Frame
from .inference import guess_of, guessed
from .paths import Bound, all_associated, frame_for, resolve_type
from .places import describe, type_of, value_of, whole_array
from .scalars import alike, compare, converted, name_of
from .types import PointerTo, RustType, agree, spell
from .values import Enum, Marker, Record

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "trunc_mod"}
BITWISE = {"&": "and", "|": "or", "^": "xor"}
SHIFTS = {"<<": "shl", ">>": "shr"}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
TRAIT_METHODS = {
    **ARITHMETIC,
    **SHIFTS,
    **{symbol: f"bit{name}" for symbol, name in BITWISE.items()},
    "%": "rem",
    "==": "eq",
}


def operate(frame: Frame, symbol: str, *operands: Any) -> Any:
    """A unary or a binary operator: the dialect's, the number's own, or that of an `impl`."""
    operands = tuple(value_of(frame, operand) for operand in operands)
    if (own := frame.dialect.operator(frame, symbol, *operands)) is not NotImplemented:
        return own
    if all(isinstance(operand, Value) for operand in operands):
        return (unary if len(operands) == 1 else binary)(frame, symbol, *operands)
    name = TRAIT_METHODS.get(symbol) if len(operands) == 2 else {"-": "neg", "!": "not"}[symbol]
    if symbol == "!=" and overload(frame, "eq", operands):
        return frame.b.apply("not", operate(frame, "==", *operands))
    if name and (method := overload(frame, name, operands)):
        operands, symbol = (method, *operands), "()"
    if handler := frame.dialect.find_method(operands[0], symbol):
        return handler(Call(frame, symbol, given(frame, *operands[1:]), receiver=operands[0]))
    if symbol in ("==", "!="):
        same = _equal(frame, *operands)
        return same if symbol == "==" else frame.b.apply("not", same)
    wrong = next(operand for operand in operands if not isinstance(operand, Value))
    hint = "Take its number with .get()." if frame.dialect.find_method(wrong, "in_bounds") else ""
    raise frame.error(f"{symbol} needs numbers, but is given {describe(frame, wrong)}", hint)


def overload(frame: Frame, name: str, operands: tuple[Any, ...], owner: RustType = None) -> Bound | None:
    """The operator's method, from the `impl` that suits the operands: `v * 2.0` and `v * v` may differ.

    It is a method of `owner`, or else of the first operand's type.
    """

    def possible_types(item: Any) -> list[RustType]:
        guess = guess_of(item) if isinstance(item, Value) else None
        return [type_of(frame, item), *(dtype for dtype in DTYPES if guess and guess.suits(dtype))]

    owners = possible_types(operands[0]) if owner is None else [owner]
    methods = [method for each in owners for method in all_associated(frame, each, name)]
    for kind in possible_types(operands[-1]) if len(methods) > 1 else ():
        for method in methods:
            node = method.definition.node
            if (
                isinstance(node, syntax.Function)
                and node.parameters
                and agree(resolve_type(frame_for(frame, method), node.parameters[-1].type), kind)
            ):
                return method
    return methods[0] if methods else None


def _equal(frame: Frame, left: Any, right: Any) -> Any:
    b = frame.b
    left, right = whole_array(frame, left), whole_array(frame, right)
    match left, right:
        case tuple(), tuple() if len(left) == len(right):
            return reduce(
                b.both, [operate(frame, "==", *pair) for pair in zip(left, right, strict=True)], TRUE
            )
        case Record(), Record():
            return _equal(frame, left.members, right.members)
        case Marker(), Marker():
            return constant(left == right, boolean)
        case Enum(), Enum() if left.kind == right.kind:
            same = FALSE
            for position, pair in enumerate(zip(left.payloads, right.payloads, strict=True)):
                if not any(payload is ABSENT for payload in pair):
                    tags = [b.apply("eq", each.tag, left.kind.tag(position)) for each in (left, right)]
                    same = b.either(same, reduce(b.both, tags, _equal(frame, *pair)))
            return same
    raise frame.error(f"{describe(frame, left)} cannot be compared with {describe(frame, right)}")


def unary(frame: Frame, symbol: str, value: Value) -> Value:
    if symbol == "-" and value.dtype.kind in ("unsigned", "bool") and guess_of(value) is None:
        raise frame.error(
            f"{name_of(value)} cannot be negated", "Use .wrapping_neg(), or convert it to a signed type."
        )
    if symbol == "!" and value.dtype.is_float:
        raise frame.error(f"! needs a bool or an integer, but is given {name_of(value)}")
    return guessed(frame.b.apply("neg" if symbol == "-" else "not", value), guess_of(value))


def binary(frame: Frame, symbol: str, left: Value, right: Value) -> Value:
    if symbol in SHIFTS:
        if right.constant is not None and not guess_of(left) and not 0 <= right.constant < left.dtype.bits:
            raise frame.error(
                f"{name_of(left)} has {left.dtype.bits} bits, so it cannot be shifted by {right.constant}"
            )
        return shift(frame, SHIFTS[symbol], left, right)
    left, right = alike(frame, [left, right], symbol)
    if symbol in COMPARISONS:
        return compare(frame, COMPARISONS[symbol], left, right)
    if left.dtype.is_float if symbol in BITWISE else left.dtype is boolean:
        hint = "Convert it with `as u32`." if left.dtype is boolean else "Take its bits with .to_bits()."
        raise frame.error(f"{symbol} cannot be used on {name_of(left)}", hint)
    name = "trunc_div" if symbol == "/" and left.dtype.is_integer else (ARITHMETIC | BITWISE)[symbol]
    if symbol in ("/", "%") and left.dtype.kind == "signed" and frame.compilation.track == "simt":
        _require_quotient_to_fit(frame, left, right)
    return guessed(frame.b.apply(name, left, right), guess_of(left))


def _require_quotient_to_fit(frame: Frame, left: Value, right: Value) -> None:
    """This is the one overflow that panics in a release build too."""
    b, lowest = frame.b, left.dtype.lowest
    if left.constant in (None, lowest) and right.constant in (None, -1):
        fits = b.either(b.apply("ne", left, lowest), b.apply("ne", right, -1))
        b.check(fits, "division", (f"{name_of(left)}::MIN divided by -1 overflows",))


def shift(frame: Frame, name: str, value: Value, count: Value) -> Value:
    """Only the low bits of the count matter."""
    b = frame.b
    if not (value.dtype.is_integer and count.dtype.is_integer):
        raise frame.error(f"a shift needs integers, but is given {name_of(value)} and {name_of(count)}")
    count = b.apply("and", b.cast(count, value.dtype), value.dtype.bits - 1)
    return guessed(b.apply(name, value, count), guess_of(value))


def cast(frame: Frame, item: Any, kind: RustType) -> Any:
    if (own := frame.dialect.cast(frame, item, kind)) is not NotImplemented:
        return own
    if isinstance(kind, DType):
        item = value_of(frame, item)
        if isinstance(item, Enum) and item.kind.discriminants and kind.is_integer:
            if any(item.kind.members):
                raise frame.error(
                    f"{item.kind.name} has variants with fields, so it cannot be cast", "Use match."
                )
            item = _discriminant(frame, item, kind)
        if isinstance(item, Value) and (kind is not boolean or item.dtype is boolean):
            return converted(frame, item, kind)
    if isinstance(kind, PointerTo) and isinstance(item, Value):
        raise frame.lacks("pointers made from integers", "Keep the pointer itself, and move it with .add().")
    hint = "Take its number with .get()." if frame.dialect.find_method(item, "in_bounds") else ""
    raise frame.error(
        f"{describe(frame, item)} cannot be cast to {spell(kind)}",
        "Compare it, as in x != 0." if kind is boolean else hint,
    )


def _discriminant(frame: Frame, item: Enum, dtype: DType) -> Value:
    b, numbers = frame.b, item.kind.discriminants
    result = b.cast(item.tag, dtype)
    for position, number in enumerate(numbers):
        if number != position:
            result = b.select(b.apply("eq", item.tag, item.kind.tag(position)), b.cast(number, dtype), result)
    return result
