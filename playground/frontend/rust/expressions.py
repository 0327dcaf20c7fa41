"""Evaluates the expressions that do not branch."""

from __future__ import annotations

from functools import partial
from typing import Any

from playground.diagnostics import did_you_mean
from playground.ir.types import DType, boolean
from playground.ir.values import FALSE, TRUE, Value

from . import syntax
from .arguments import Call
from .calls import call, call_method, construct
from .control import RustControl, condition, return_with
from .frame import Frame, evaluates
from .inference import dtype_of, guess_of
from .locating import Temporary, borrowed, content_of, followed, place_of
from .operators import COMPARISONS, SHIFTS, cast, operate
from .paths import BoundIntrinsic, associated, constant_argument, meaning, resolve_type
from .patterns import is_variant
from .places import MOST_ELEMENTS, describe, read, scalar, type_of, value_of
from .scalars import alike, literal
from .types import SCALARS, RustType, TupleOf, element_type, referent, usize
from .values import OPTION, RESULT, Array, Enum, MemoryRef, Range, Record

# Literals and aggregates


@evaluates(syntax.Literal)
def _literal(frame: Frame, node: syntax.Literal, expected: RustType, sign: int = 1) -> Any:
    if isinstance(node.value, str):
        return node.value
    if node.suffix and node.suffix not in SCALARS:
        raise frame.lacks("128-bit numbers", "Use two 64-bit halves.")
    return literal(frame, node, node.value if sign > 0 else -node.value, SCALARS.get(node.suffix, expected))


def _is_literal(node: syntax.Node) -> bool:
    node = node.operand if isinstance(node, syntax.Unary) and node.operator == "-" else node
    return isinstance(node, syntax.Literal) and not node.suffix


@evaluates(syntax.Tuple)
def _tuple(frame: Frame, node: syntax.Tuple, expected: RustType) -> Any:
    kinds = dict(enumerate(expected.elements)) if isinstance(expected, TupleOf) else {}
    return tuple(frame.evaluate(element, kinds.get(at)) for at, element in enumerate(node.elements))


@evaluates(syntax.ArrayLiteral)
def _array(frame: Frame, node: syntax.ArrayLiteral, expected: RustType) -> Array:
    kind, items = element_type(expected), []
    for element in node.elements:
        items.append(frame.evaluate(element, kind))
        kind = kind or type_of(frame, items[0], open_guesses=False)
    if items and all(isinstance(item, Value) for item in items):
        return Array(alike(frame, items, "an array"))
    _require_length(frame, items[0] if items else None, len(items))
    RustControl(frame).require_one_type(items)
    return Array(items)


@evaluates(syntax.Repeat)
def _repeat(frame: Frame, node: syntax.Repeat, expected: RustType) -> Array:
    item = frame.evaluate(node.element, element_type(expected))
    for part in syntax.walk(node.length):
        if isinstance(part, syntax.Path) and len(part.names) == 1 and part.name in frame.locals:
            raise frame.error(
                f"the length of an array must be a constant, but {part.name} is a variable",
                f"Declare it with `const {part.name.upper()}: usize = ...;`, or make it a const generic.",
            )
    length = constant_argument(frame, node.length, usize)
    _require_length(frame, item, length)
    return Array([item] * length)


def _require_length(frame: Frame, item: Any, length: Any) -> None:
    leaves, inner = length, item
    while isinstance(inner, Array) and inner and isinstance(leaves, int):
        leaves, inner = leaves * len(inner), inner[0]
    if not isinstance(leaves, int) or not 0 <= leaves <= MOST_ELEMENTS:
        raise frame.error(f"an array has a constant length, and at most {MOST_ELEMENTS:,} elements")


@evaluates(syntax.Struct)
def _struct(frame: Frame, node: syntax.Struct, expected: RustType) -> Any:
    if intrinsic := frame.dialect.find((f"{node.path.name}{{}}",)):
        generics = tuple(resolve_type(frame, each) for each in node.path.generics)
        maker = BoundIntrinsic(intrinsic, generics)
        return call(frame, maker, tuple(value for _, value in node.members), expected)
    rest = node.rest and value_of(frame, frame.evaluate(node.rest, resolve_type(frame, node.path)))
    return construct(frame, meaning(frame, node.path), node.members, expected, rest)


@evaluates(syntax.RangeExpr)
def _range(frame: Frame, node: syntax.RangeExpr, expected: RustType) -> Range:
    if node.start is None or node.stop is None:
        start, stop = (
            scalar(frame, frame.evaluate(end, expected)) if end else None for end in (node.start, node.stop)
        )
        return Range(start, stop, node.inclusive)
    ends = [scalar(frame, end) for end in operands(frame, node.start, node.stop, expected)]
    start, stop = alike(frame, ends, "a range")
    return Range(start, stop, node.inclusive)


# Operators


def _hint(frame: Frame, item: Any, expected: RustType) -> RustType:
    if isinstance(item, Value):
        return expected if guess_of(item) else type_of(frame, item) or dtype_of(item)
    return referent(type_of(frame, item, open_guesses=False))


def operands(frame: Frame, left: syntax.Node, right: syntax.Node, expected: RustType) -> tuple[Any, Any]:
    """Each tells the other its type. A literal has no effects, so it can wait."""
    if _is_literal(left):
        second = value_of(frame, frame.evaluate(right, expected))
        return frame.evaluate(left, _hint(frame, second, expected)), second
    first = value_of(frame, frame.evaluate(left, expected))
    return first, frame.evaluate(right, _hint(frame, first, expected))


@evaluates(syntax.Binary)
def _binary(frame: Frame, node: syntax.Binary, expected: RustType) -> Any:
    symbol = node.operator
    if symbol in ("&&", "||"):
        left, right = condition(frame, node.left), partial(condition, frame, node.right)
        arms = (right, lambda: FALSE) if symbol == "&&" else (lambda: TRUE, right)
        return RustControl(frame).branch(left, *arms)
    if symbol in SHIFTS:
        return operate(frame, symbol, frame.evaluate(node.left, expected), frame.evaluate(node.right))
    return operate(
        frame, symbol, *operands(frame, node.left, node.right, None if symbol in COMPARISONS else expected)
    )


@evaluates(syntax.Unary)
def _unary(frame: Frame, node: syntax.Unary, expected: RustType) -> Any:
    if node.operator == "*":
        return content_of(frame, node, expected)
    operand = node.operand
    if node.operator == "-" and isinstance(operand, syntax.Literal) and type(operand.value) in (int, float):
        return _literal(frame, operand, expected, sign=-1)
    return operate(frame, node.operator, frame.evaluate(operand, expected))


@evaluates(syntax.Cast)
def _cast(frame: Frame, node: syntax.Cast, expected: RustType) -> Any:
    kind = resolve_type(frame, node.type) or expected
    if kind is None:
        return call_method(Call(frame, "into", receiver=frame.evaluate(node.operand)))
    # `300 as u8` is an error, but `-1 as u32` and `x as u8` are not.
    is_direct = isinstance(node.operand, syntax.Literal) and isinstance(kind, DType) and kind is not boolean
    return cast(frame, frame.evaluate(node.operand, kind if is_direct else None), kind)


@evaluates(syntax.Try)
def _try(frame: Frame, node: syntax.Try, expected: RustType) -> Any:
    item = value_of(frame, frame.evaluate(node.operand))
    if not isinstance(item, Enum) or item.kind not in (OPTION, RESULT):
        raise frame.error(f"? needs an Option or a Result, but this is {describe(frame, item)}")
    if frame.return_exit is None:
        raise frame.certain_error(
            "a kernel returns nothing, so it cannot use ?", "Write `let Some(x) = ... else { return; };`."
        )

    def failed() -> Any:
        return_with(frame, item.kind.make(item.kind.variants[0], *item.payloads[0]))

    return RustControl(frame).branch(is_variant(frame, item, 1), lambda: item.payloads[1][0], failed)


# Calls


@evaluates(syntax.FunctionCall)
def _call(frame: Frame, node: syntax.FunctionCall, expected: RustType) -> Any:
    path = node.callee
    if not isinstance(path, syntax.Path) or (len(path.names) == 1 and path.name in frame.locals):
        return call(frame, frame.evaluate(path), node.arguments, expected)
    with frame.b.at(frame.span(path)):
        callee = meaning(frame, path, called=True)
    return call(frame, callee, node.arguments, expected)


@evaluates(syntax.MethodCall)
def _method_call(frame: Frame, node: syntax.MethodCall, expected: RustType) -> Any:
    if node.name == "into_iter" and isinstance(node.receiver, syntax.Path | syntax.FieldAccess):
        # It takes a copy of an array, which later changes do not reach.
        return call_method(Call(frame, node.name, node.arguments, receiver=frame.evaluate(node.receiver)))
    place = followed(frame, place_of(frame, node.receiver))
    if isinstance(place, MemoryRef) and place.is_element:
        with frame.b.at(frame.span(node.receiver)):
            place = Temporary(read(frame, place))
    if isinstance(place, Temporary) and not place.name and isinstance(place.item, Record):
        # A struct that no variable holds may still be changed, as in `Random::new(seed).next()`.
        method = associated(frame, place.item.type, node.name)
        parameters = getattr(method.definition.node, "parameters", ()) if method else ()
        if parameters and getattr(parameters[0].type, "mutable", False):
            place = borrowed(frame, place, mutable=True)
    generics = tuple(resolve_type(frame, each) for each in node.generics)
    receiver = place.item if isinstance(place, Temporary) else place
    return call_method(Call(frame, node.name, node.arguments, expected, generics, receiver))


@evaluates(syntax.Macro)
def _macro(frame: Frame, node: syntax.Macro, expected: RustType) -> Any:
    name = node.path.name
    if (handler := frame.dialect.macros.get(name)) is not None:
        return handler(Call(frame, f"{name}!", node.arguments, expected))
    frame.refuse_if_lacking(f"{name}!", f"{name}!")
    known = [f"{each}!" for each in frame.dialect.macros]
    raise frame.unsupported(f"the macro {name}! is not available in kernels", did_you_mean(f"{name}!", known))
