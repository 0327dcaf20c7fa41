"""Evaluates the expressions that do not branch, and finds the places that they name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from playground.diagnostics import did_you_mean
from playground.ir.types import DType, boolean
from playground.ir.values import FALSE, TRUE, Value, View

from . import syntax
from .arguments import Call, given
from .calls import call, call_method, construct
from .constants import value_named
from .control import branch, condition, require_one_type, return_with
from .frame import Frame, evaluates
from .inference import dtype_of, guess_of
from .loops import Steps
from .operators import COMPARISONS, SHIFTS, TRAIT_METHODS, cast, operate
from .paths import BoundIntrinsic, associated, constant_argument, meaning, resolve_type
from .patterns import is_variant
from .places import (
    MOST_ELEMENTS,
    conform,
    describe,
    element_of,
    in_memory,
    part_of,
    read,
    scalar,
    type_of,
    value_of,
    write,
)
from .scalars import alike, literal
from .types import SCALARS, ArrayOf, Reference, RustType, SliceOf, TupleOf, referent, usize
from .values import OPTION, RESULT, UNIT, Array, Enum, Memory, Range, Record, Slot, Stored


@dataclass(frozen=True)
class Temporary:
    """A value that is in no place. `name` is that of the immutable variable that it is part of."""

    item: Any
    name: str = ""


Place = Slot | Memory | Temporary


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


def _element_type(expected: RustType) -> RustType:
    kind = referent(expected)
    return kind.element if isinstance(kind, ArrayOf | SliceOf) else None


@evaluates(syntax.Array)
def _array(frame: Frame, node: syntax.Array, expected: RustType) -> Array:
    kind, items = _element_type(expected), []
    for element in node.elements:
        items.append(frame.evaluate(element, kind))
        kind = kind or type_of(frame, items[0], open_guesses=False)
    if items and all(isinstance(item, Value) for item in items):
        return Array(alike(frame, items, "an array"))
    _require_length(frame, items[0] if items else None, len(items))
    require_one_type(frame, items)
    return Array(items)


@evaluates(syntax.Repeat)
def _repeat(frame: Frame, node: syntax.Repeat, expected: RustType) -> Array:
    item, length = (
        frame.evaluate(node.element, _element_type(expected)),
        constant_argument(frame, node.length, usize),
    )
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


@evaluates(syntax.Range)
def _range(frame: Frame, node: syntax.Range, expected: RustType) -> Range:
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
        arms = [lambda: condition(frame, node.right), lambda: FALSE if symbol == "&&" else TRUE]
        return branch(frame, condition(frame, node.left), *(arms if symbol == "&&" else arms[::-1]))
    if symbol in SHIFTS:
        return operate(frame, symbol, frame.evaluate(node.left, expected), frame.evaluate(node.right))
    return operate(
        frame, symbol, *operands(frame, node.left, node.right, None if symbol in COMPARISONS else expected)
    )


@evaluates(syntax.Unary)
def _unary(frame: Frame, node: syntax.Unary, expected: RustType) -> Any:
    if node.operator == "*":
        return _read(frame, node, expected)
    operand = node.operand
    if (
        node.operator == "-"
        and isinstance(operand, syntax.Literal)
        and not isinstance(operand.value, bool | str)
    ):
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

    return branch(frame, is_variant(frame, item, 1), lambda: item.payloads[1][0], failed)


# Places


def place_of(frame: Frame, node: syntax.Node, expected: RustType = None) -> Place:
    with frame.b.at(frame.span(node)):
        match node:
            case syntax.Path((name,)) if name in frame.locals:
                local = frame.locals[name]
                held = frame.session.names.get(local.key)
                if isinstance(held, Stored):
                    return Memory(held.view)
                return Slot(local.key) if local.mutable else Temporary(read(frame, Slot(local.key)), name)
            case syntax.Path():
                item = value_named(frame, node, expected)
                return item if isinstance(item, Memory) else Temporary(item, str(node))
            case syntax.Field(owner, name):
                return _member(frame, _followed(frame, place_of(frame, owner)), name)
            case syntax.Index(owner, index):
                return _element(frame, _followed(frame, place_of(frame, owner)), index, expected)
            case syntax.Unary("*", operand):
                return _referent(frame, frame.evaluate(operand, expected and Reference(expected)), operand)
    return Temporary(frame.evaluate(node, expected))


def _content(frame: Frame, place: Place) -> Any:
    return place.item if isinstance(place, Temporary) else read(frame, place)


def _referent(frame: Frame, item: Any, node: syntax.Node) -> Place:
    if isinstance(item, Enum) and item.kind is OPTION and getattr(node, "name", "") == "get_mut":
        raise frame.error("an Option is not a reference", "Take out its value with `if let Some(x) = ...`.")
    if handler := frame.dialect.find_method(item, "deref"):
        item = handler(Call(frame, "*", receiver=item))
    if isinstance(item, Slot | Memory):
        return item
    return (
        Memory(item)
        if isinstance(item, View) and frame.b.stage == "thread"
        else Temporary(item, f"*{node.span.text}")
    )


def _followed(frame: Frame, place: Place) -> Place:
    """Fields, indices and methods see through references."""
    while not isinstance(place, Memory) and isinstance(item := _content(frame, place), Slot | Memory | View):
        if isinstance(item, View):
            return Temporary(item)
        place = item
    return place


def _member(frame: Frame, place: Place, name: str) -> Place:
    whole = _content(frame, place)
    is_tuple = isinstance(whole, tuple) and not isinstance(whole, Array)
    names = (
        whole.names if isinstance(whole, Record) else tuple(map(str, range(len(whole)))) if is_tuple else ()
    )
    if name in names:
        return _part(frame, place, names.index(name))
    if handler := frame.dialect.find_method(whole, f".{name}"):
        return Temporary(handler(Call(frame, name, receiver=whole)))
    hint = (
        f"It is a method: write {name}()."
        if frame.dialect.find_method(whole, name)
        else did_you_mean(name, names)
    )
    raise frame.certain_error(f"{describe(frame, whole)} has no field {name}", hint)


def _part(frame: Frame, place: Place, step: int | Value) -> Place:
    if isinstance(place, Slot):
        return Slot(place.key, (*place.path, step))
    return Temporary(part_of(frame, _content(frame, place), step), getattr(place, "name", ""))


def _element(frame: Frame, place: Place, node: syntax.Node, expected: RustType) -> Place:
    whole = place if isinstance(place, Memory) and not place.is_element else _content(frame, place)
    is_slice = isinstance(whole, Array | Memory) or (isinstance(whole, View) and frame.b.stage == "thread")
    index = value_of(frame, frame.evaluate(node, usize)) if is_slice else None
    if is_slice and not isinstance(index, Range):
        with frame.b.at(frame.span(node)):
            if handler := frame.dialect.find_method(index, "in_bounds"):
                raise frame.error(
                    "a slice is indexed with a usize, but this is a thread's index",
                    "Take its number with .get().",
                )
            index = conform(frame, index, usize)
        if not isinstance(whole, Array):
            return element_of(frame, whole, index)
        return _part(frame, place, int(index.constant) if index.constant in range(len(whole)) else index)
    if (handler := frame.dialect.find_method(whole, "index")) is None:
        raise frame.error(f"{describe(frame, whole)} cannot be indexed")
    item = handler(
        Call(frame, "index", given(frame, index) if is_slice else (node,), expected, receiver=whole)
    )
    return Memory(item) if isinstance(item, View) else item if isinstance(item, Memory) else Temporary(item)


@evaluates(syntax.Path, syntax.Field, syntax.Index)
def _read(frame: Frame, node: syntax.Node, expected: RustType) -> Any:
    return _content(frame, place_of(frame, node, expected))


def _is_data(item: Any) -> bool:
    """Whether a change through a reference would change the item itself, and not what it points to."""
    return isinstance(item, Value | tuple | Record | Enum | Range | Steps)


def borrowed(frame: Frame, place: Place, mutable: bool) -> Any:
    if isinstance(place, Memory):
        return place if place.indices or place.is_element else place.view
    item = _content(frame, place)
    points = isinstance(item, View | Memory) or frame.dialect.find_method(item, "deref")
    if not mutable or not (
        _is_data(item) or (points and isinstance(place, Slot) and frame.b.stage == "thread")
    ):
        return item
    if isinstance(place, Temporary):
        if place.name:
            raise _immutable(frame, place)
        if isinstance(held := in_memory(frame, "array", item), Stored):
            return held.view
        place = Slot(frame.fresh_key("temporary"))
        frame.session.names[place.key] = held
    frame.session.borrowed.add(place.key)
    return place


@evaluates(syntax.Borrow)
def _borrow(frame: Frame, node: syntax.Borrow, expected: RustType) -> Any:
    item = borrowed(frame, place_of(frame, node.operand, referent(expected)), node.mutable)
    return call_method(Call(frame, "&raw", receiver=(item,))) if node.raw else item


def _immutable(frame: Frame, place: Temporary) -> Exception:
    if not place.name:
        return frame.error("this cannot be assigned to")
    hint = "Declare it with `let mut`." if place.name in frame.locals else ""
    return frame.certain_error(f"{place.name} cannot be changed, because it is not mutable", hint)


def _assign(frame: Frame, target: syntax.Node, item: Any) -> None:
    with frame.b.at(frame.span(target)):
        if isinstance(target, syntax.Tuple | syntax.Array):
            if not isinstance(item, tuple) or len(item) != len(target.elements):
                raise frame.error(
                    f"{describe(frame, item)} cannot be unpacked into {len(target.elements)} places"
                )
            for pair in zip(target.elements, item, strict=True):
                _assign(frame, *pair)
        elif not isinstance(target, syntax.Wildcard):
            local = frame.locals.get(target.name) if isinstance(target, syntax.Path) else None
            write(frame, _writable(frame, target), conform(frame, item, local and local.type))


def _writable(frame: Frame, target: syntax.Node) -> Slot | Memory:
    if isinstance(place := place_of(frame, target), Temporary):
        raise _immutable(frame, place)
    return place


def _assigned_type(frame: Frame, target: syntax.Node) -> RustType:
    """What a place holds, found without evaluating anything."""
    match target:
        case syntax.Path((name,)) if name in frame.locals:
            local = frame.locals[name]
            held = frame.session.names.get(local.key)
            if isinstance(held, Stored) and guess_of(held.view.base):
                return None
            return local.type or type_of(frame, held, open_guesses=False)
        case syntax.Index(owner):
            return _element_type(_assigned_type(frame, owner))
        case syntax.Unary("*", operand):
            return referent(_assigned_type(frame, operand))
    return None


@evaluates(syntax.Assign)
def _assignment(frame: Frame, node: syntax.Assign, expected: RustType) -> Any:
    kind = None if node.operator in SHIFTS else _assigned_type(frame, node.target)
    item = frame.evaluate(node.value, kind)
    if not node.operator:
        _assign(frame, node.target, item)
        return UNIT
    with frame.b.at(span := frame.span(node.target)):
        old = read(frame, place := _writable(frame, node.target))
    if isinstance(old, Record) and associated(
        frame, old.type, name := f"{TRAIT_METHODS[node.operator]}_assign"
    ):
        return call_method(Call(frame, name, given(frame, item), receiver=place))
    new = operate(frame, node.operator, old, item)
    with frame.b.at(span):
        write(frame, place, new)
    return UNIT


# Calls


@evaluates(syntax.Call)
def _call(frame: Frame, node: syntax.Call, expected: RustType) -> Any:
    path = node.callee
    if not isinstance(path, syntax.Path) or (len(path.names) == 1 and path.name in frame.locals):
        return call(frame, frame.evaluate(path), node.arguments, expected)
    with frame.b.at(frame.span(path)):
        callee = meaning(frame, path, called=True)
    return call(frame, callee, node.arguments, expected)


@evaluates(syntax.MethodCall)
def _method_call(frame: Frame, node: syntax.MethodCall, expected: RustType) -> Any:
    if node.name == "into_iter" and isinstance(node.receiver, syntax.Path | syntax.Field):
        # It takes a copy of an array, which later changes do not reach.
        return call_method(Call(frame, node.name, node.arguments, receiver=frame.evaluate(node.receiver)))
    place = _followed(frame, place_of(frame, node.receiver))
    if isinstance(place, Memory) and place.is_element:
        with frame.b.at(frame.span(node.receiver)):
            place = Temporary(read(frame, place))
    generics = tuple(resolve_type(frame, each) for each in node.generics)
    receiver = place.item if isinstance(place, Temporary) else place
    return call_method(Call(frame, node.name, node.arguments, expected, generics, receiver))


@evaluates(syntax.Macro)
def _macro(frame: Frame, node: syntax.Macro, expected: RustType) -> Any:
    name = node.path.name
    if (handler := frame.dialect.find_macro(name)) is not None:
        return handler(Call(frame, f"{name}!", node.arguments, expected))
    frame.refuse_if_lacking(f"{name}!", f"{name}!")
    known = [f"{each}!" for layer in frame.dialect.layers for each in layer.macros]
    raise frame.certain_error(
        f"the macro {name}! is not available in kernels", did_you_mean(f"{name}!", known)
    )
