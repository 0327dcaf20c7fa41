"""Finds the place that an expression names, and reads it, borrows it or assigns to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from playground.diagnostics import did_you_mean
from playground.ir.values import Value, View

from . import syntax
from .arguments import Call, given
from .calls import call_method
from .constants import value_named
from .frame import Frame, evaluates
from .inference import guess_of
from .loops import Steps
from .operators import SHIFTS, TRAIT_METHODS, operate, overload
from .places import conform, describe, element_of, in_memory, part_of, read, type_of, value_of, write
from .types import Reference, RustType, element_type, referent, usize
from .values import OPTION, UNIT, Array, Enum, MemoryRef, Range, Record, Slot, Stored


@dataclass(frozen=True)
class Temporary:
    """A value that is in no place. `name` is that of the immutable variable that it is part of."""

    item: Any
    name: str = ""


Place = Slot | MemoryRef | Temporary


def place_of(frame: Frame, node: syntax.Node, expected: RustType = None) -> Place:
    with frame.b.at(frame.span(node)):
        match node:
            case syntax.Path((name,)) if name in frame.locals:
                local = frame.locals[name]
                held = frame.session.names.get(local.key)
                if isinstance(held, Stored):
                    return MemoryRef(held.view)
                return Slot(local.key) if local.mutable else Temporary(read(frame, Slot(local.key)), name)
            case syntax.Path():
                item = value_named(frame, node, expected)
                return item if isinstance(item, MemoryRef) else Temporary(item, str(node))
            case syntax.FieldAccess(owner, name):
                return _member(frame, followed(frame, place_of(frame, owner)), name)
            case syntax.Index(owner, index):
                return _element(frame, followed(frame, place_of(frame, owner)), index, expected)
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
    if isinstance(item, Slot | MemoryRef):
        return item
    if isinstance(item, View) and frame.b.stage == "thread":
        return MemoryRef(item)
    return Temporary(item, f"*{node.span.text}")


def followed(frame: Frame, place: Place) -> Place:
    """Fields, indices and methods see through references."""
    while not isinstance(place, MemoryRef) and isinstance(
        item := _content(frame, place), Slot | MemoryRef | View
    ):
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
    raise frame.unsupported(f"{describe(frame, whole)} has no field {name}", hint)


def _part(frame: Frame, place: Place, step: int | Value) -> Place:
    if isinstance(place, Slot):
        return Slot(place.key, (*place.path, step))
    return Temporary(part_of(frame, _content(frame, place), step), getattr(place, "name", ""))


def _element(frame: Frame, place: Place, node: syntax.Node, expected: RustType) -> Place:
    whole = place if isinstance(place, MemoryRef) and not place.is_element else _content(frame, place)
    is_slice = isinstance(whole, Array | MemoryRef) or (isinstance(whole, View) and frame.b.stage == "thread")
    index = value_of(frame, frame.evaluate(node, usize)) if is_slice else None
    if is_slice and not isinstance(index, Range):
        if frame.dialect.find_method(index, "in_bounds"):
            message = "a slice is indexed with a usize, but this is a thread's index"
            raise frame.error(message, "Take its number with .get().", at=node)
        with frame.b.at(frame.span(node)):
            index = conform(frame, index, usize)
        if not isinstance(whole, Array):
            return element_of(frame, whole, index)
        return _part(frame, place, int(index.constant) if index.constant in range(len(whole)) else index)
    if (handler := frame.dialect.find_method(whole, "index")) is None:
        raise frame.error(f"{describe(frame, whole)} cannot be indexed")
    item = handler(
        Call(frame, "index", given(frame, index) if is_slice else (node,), expected, receiver=whole)
    )
    item = MemoryRef(item) if isinstance(item, View) else item
    return item if isinstance(item, MemoryRef) else Temporary(item)


@evaluates(syntax.Path, syntax.FieldAccess, syntax.Index)
def content_of(frame: Frame, node: syntax.Node, expected: RustType) -> Any:
    return _content(frame, place_of(frame, node, expected))


def _is_data(item: Any) -> bool:
    """Whether a change through a reference would change the item itself, and not what it points to."""
    return isinstance(item, Value | tuple | Record | Enum | Range | Steps)


def borrowed(frame: Frame, place: Place, mutable: bool) -> Any:
    if isinstance(place, MemoryRef):
        return place if place.indices or place.is_element else place.view
    item = _content(frame, place)
    points = isinstance(item, View | MemoryRef) or frame.dialect.find_method(item, "deref")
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
    hint = ""
    if place.name in frame.locals:
        is_reference = isinstance(place.item, Slot) or getattr(place.item, "is_element", False)
        hint = (
            f"It is a reference. Write *{place.name} to change the number that it refers to."
            if is_reference
            else "Declare it with `let mut`."
        )
    elif place.name.startswith("*"):
        hint = "Only a &mut reference can be written through."
    return frame.certain_error(f"{place.name} cannot be changed, because it is not mutable", hint)


def _assign(frame: Frame, target: syntax.Node, item: Any) -> None:
    with frame.b.at(frame.span(target)):
        if isinstance(target, syntax.Tuple | syntax.ArrayLiteral):
            if not isinstance(item, tuple) or len(item) != len(target.elements):
                raise frame.error(
                    f"{describe(frame, item)} cannot be unpacked into {len(target.elements)} places"
                )
            for pair in zip(target.elements, item, strict=True):
                _assign(frame, *pair)
        elif not isinstance(target, syntax.Wildcard):
            local = frame.locals.get(target.name) if isinstance(target, syntax.Path) else None
            write(frame, _writable(frame, target), conform(frame, item, local and local.type))


def _writable(frame: Frame, target: syntax.Node) -> Slot | MemoryRef:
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
            return element_type(_assigned_type(frame, owner))
        case syntax.Unary("*", operand):
            return referent(_assigned_type(frame, operand))
    return None


@evaluates(syntax.Assignment)
def _assignment(frame: Frame, node: syntax.Assignment, expected: RustType) -> Any:
    kind = None if node.operator in SHIFTS else _assigned_type(frame, node.target)
    item = frame.evaluate(node.value, kind)
    if not node.operator:
        _assign(frame, node.target, item)
        return UNIT
    with frame.b.at(span := frame.span(node.target)):
        old = read(frame, place := _writable(frame, node.target))
    if isinstance(old, Record) and (
        method := overload(
            frame, name := f"{TRAIT_METHODS[node.operator]}_assign", (old, value_of(frame, item))
        )
    ):
        return call_method(Call(frame, name, given(frame, item), receiver=place), method)
    new = operate(frame, node.operator, old, item)
    with frame.b.at(span):
        write(frame, place, new)
    return UNIT
