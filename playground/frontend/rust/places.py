"""Reading, writing and borrowing variables and memory, and checking an item against a type."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.core import allocation, indexing, subscripts
from playground.frontend.core.control import choose
from playground.frontend.core.items import ABSENT, Conflict, same_kind_of_tuple
from playground.frontend.core.items import describe as describe_item
from playground.ir import arrays
from playground.ir.control import counting
from playground.ir.types import DType, Shape
from playground.ir.values import Field, Value, View

from .frame import Frame
from .inference import UntypedArray, dtype_of, guess_of, guessed, was_guessed
from .scalars import conversion_hint, name_of, narrowed, settled, unified
from .types import ArrayOf, Named, PointerTo, Reference, RustType, SliceOf, TupleOf, agree, referent, spell
from .values import OPTION, RESULT, UNASSIGNED, Array, Enum, MemoryRef, Record, Slot, Stored, Typed

MOST_ELEMENTS = 16384
_MOST_STORES_IN_A_ROW = 16


def type_of(frame: Frame, item: Any, open_guesses: bool = True) -> RustType:
    """Without `open_guesses`, a literal whose type is still open has none."""
    if (own := frame.dialect.type_of(frame, item)) is not None:
        return own
    match item:
        case Value() if not item.shape:
            return dtype_of(item) if open_guesses or guess_of(item) is None else None
        case Slot():
            return Reference(type_of(frame, _held(frame, item, for_its_type=True), open_guesses), True)
        case Array():
            return ArrayOf(type_of(frame, item[0], open_guesses) if item else None, len(item))
        case tuple():
            return TupleOf(tuple(type_of(frame, part, open_guesses) for part in item))
        case Enum() if item.kind in (OPTION, RESULT):
            held = (
                payload[0] if payload is not ABSENT and payload else None for payload in item.payloads[::-1]
            )
            arguments = tuple(type_of(frame, part, open_guesses) for part in held)
            return Named(item.kind.name, arguments[: 1 + (item.kind is RESULT)])
        case View():
            return MemoryRef(item).rust_type
        case Stored(view):
            return MemoryRef(view).rust_type.target
        case Typed():
            return item.rust_type
        case str():
            return Named("str")
    return None


def describe(frame: Frame, item: Any) -> str:
    if isinstance(item, Value) and guess_of(item):
        return name_of(item)
    kind = type_of(frame, item)
    return describe_item(item) if kind is None else spell(kind)


def conform(frame: Frame, item: Any, kind: RustType) -> Any:
    """The item under a type. Literals learn from it, and anything that disagrees is an error."""
    if kind is None:
        return item
    target = referent(kind)
    if isinstance(kind, PointerTo) and isinstance(item, Slot | MemoryRef | View):
        # A reference coerces to a pointer. One to a variable has no other form.
        if isinstance(item, Slot):
            return item
        if (pointer := frame.dialect.cast(frame, item, kind)) is not NotImplemented:
            return pointer
    seen = Reference(kind.target) if isinstance(kind, PointerTo) else kind
    if (
        isinstance(referent(seen), Named)
        and (own := frame.dialect.conform(frame, item, seen)) is not NotImplemented
    ):
        return own
    if isinstance(kind, DType):
        item = value_of(frame, item)
    item = _taught(frame, item, kind)
    if not agree(kind, type_of(frame, item)) or (isinstance(kind, DType) and not isinstance(item, Value)):
        is_number = isinstance(item, Value) and isinstance(target, DType)
        hint = conversion_hint([item], target) if is_number else _unwrapping_hint(item)
        hint = "End it with a semicolon." if kind == TupleOf() else hint
        raise frame.error(f"{spell(kind)} is expected here, but this is {describe(frame, item)}", hint)
    return item


def _unwrapping_hint(item: Any) -> str:
    is_option = isinstance(item, Enum) and item.kind is OPTION
    return "Take out its value with `if let Some(x) = ...`." if is_option else ""


def _taught(frame: Frame, item: Any, kind: RustType) -> Any:
    match item, referent(kind):
        case Value(), DType() as dtype:
            return settled(frame, item, dtype)
        case UntypedArray(), ArrayOf(length=int()):
            item.settle(kind)
            # This ends the attempt, and the next one knows the type.
            raise frame.error(f"this is {item}")
        case Slot(), _:
            _taught(frame, _held(frame, item, for_its_type=True), kind)
        case View() | MemoryRef(), ArrayOf(element) | SliceOf(element) | (DType() as element):
            while isinstance(element, ArrayOf):
                element = element.element
            guess = guess_of((item if isinstance(item, View) else item.view).base)
            if guess and isinstance(element, DType) and guess.suits(element):
                guess.settle(element)
        case Array(), ArrayOf(element) | SliceOf(element):
            return Array(_taught(frame, part, element) for part in item)
        case tuple(), TupleOf(elements) if len(item) == len(elements):
            return tuple(_taught(frame, *pair) for pair in zip(item, elements, strict=True))
        case Enum(payloads=(other, tuple([held]))), Named("Option" | "Result") as named:
            return replace(item, payloads=(other, (_taught(frame, held, named.argument(0)),)))
    return item


def share_types(frame: Frame, first: Any, second: Any) -> None:
    """Two items have one type, so the literals in each learn from the other."""
    match first, second:
        case Value(), Value() if was_guessed(first) or was_guessed(second):
            with frame.b.inside([]):
                unified(frame, [first, second])
        case (tuple(), tuple()):
            for pair in zip(first, second, strict=False):
                share_types(frame, *pair)
        case Enum(), Enum():
            share_types(frame, first.payloads, second.payloads)
        case Record(), Record():
            share_types(frame, first.members, second.members)


# Reading


def value_of(frame: Frame, item: Any) -> Any:
    """Follows references to variables and to single elements."""
    while isinstance(item, Slot) or (isinstance(item, MemoryRef) and item.is_element):
        item = read(frame, item)
    return item


def whole_array(frame: Frame, item: Any) -> Any:
    """Like `value_of`, but it also reads all of an array in memory."""
    item = value_of(frame, item)
    item = MemoryRef(item) if isinstance(item, View) else item
    return read(frame, item) if isinstance(item, MemoryRef) else item


def scalar(frame: Frame, item: Any, what: str = "a number") -> Value:
    found = value_of(frame, item)
    if not isinstance(found, Value):
        raise frame.error(
            f"{what} is expected here, but this is {describe(frame, found)}", _unwrapping_hint(found)
        )
    return found


def read(frame: Frame, place: Slot | MemoryRef) -> Any:
    if isinstance(place, Slot):
        return _held(frame, place)
    view = place.view
    if place.is_element:
        loaded = arrays.load(frame.b, indexing.element(frame.b, view, place.indices, write=False))
        if place.punned is not None:
            return frame.b.bitcast(loaded, place.punned)
        return guessed(frame.b.coerce(loaded, dtype_of(view.base)), guess_of(view.base))
    return Array(read(frame, part) for part in _rows(frame, place))


def _rows(frame: Frame, place: MemoryRef) -> list[MemoryRef]:
    extents = [extent.constant for extent in place.view.shape[len(place.indices) :]]
    if None in extents or math.prod(int(extent or 0) for extent in extents) > MOST_ELEMENTS:
        raise frame.error(
            f"{place.view.name} is too large to copy, or has no fixed length", "Borrow it with &."
        )
    return [MemoryRef(place.view, (*place.indices, frame.b.index(at))) for at in range(int(extents[0] or 0))]


def _held(frame: Frame, slot: Slot, for_its_type: bool = False) -> Any:
    if slot.key not in frame.session.names:
        raise frame.error("this refers to a variable that no longer exists", "Return the value itself.")
    item = frame.session.names[slot.key]
    item = ABSENT if item is UNASSIGNED else item
    if isinstance(item, Conflict):
        raise frame.error(
            f"{slot.key} is {item.first} on one path to here, and {item.second} on another",
            "Give it one type on all of them, and use a reference before the paths join.",
        )
    for step in slot.path:
        item = part_of(frame, item, 0 if for_its_type and isinstance(step, Value) else step)
    if item is ABSENT and not for_its_type:
        raise frame.error(f"{slot.key} is used before it is assigned", "Give it a value on every path.")
    return item


def _parts(item: Any) -> Any:
    return item.members if isinstance(item, Record) else item.payloads if isinstance(item, Enum) else item


def part_of(frame: Frame, item: Any, step: int | Value) -> Any:
    if isinstance(step, int):
        return _parts(item)[step] if item is not ABSENT and step < len(_parts(item)) else ABSENT
    _require_within(frame, step, len(item))
    picked = subscripts.read(frame.b, tuple(item), [step])
    is_number = isinstance(picked, Value) and isinstance(item[0], Value)
    return guessed(picked, guess_of(item[0])) if is_number else picked


def _require_within(frame: Frame, index: Value, length: int) -> None:
    if length == 0 or (index.constant is not None and index.constant >= length):
        raise frame.error(f"this index is out of range for an array of {count_of(length, 'element')}")


def as_view(frame: Frame, item: View | MemoryRef) -> View:
    if isinstance(item, View) or not item.indices:
        return item if isinstance(item, View) else item.view
    return indexing.subview(frame.b, item.view, item.indices, f"a row of {item.view.name}")


def element_of(frame: Frame, place: View | MemoryRef, index: Value) -> MemoryRef:
    place = MemoryRef(place) if isinstance(place, View) else place
    return MemoryRef(place.view, (*place.indices, narrowed(frame, index) or index))


# Writing


def write(frame: Frame, place: Slot | MemoryRef, item: Any) -> None:
    if isinstance(place, Slot):
        old = _held(frame, place, for_its_type=True)
        if old is not ABSENT:
            item = value_of(frame, item) if isinstance(old, Value) else item
            share_types(frame, old, item)
            item = conform(frame, item, type_of(frame, old, open_guesses=False))
        if isinstance(item, Value) and item.constant is None:
            item.name = item.name or place.key
        if place.path and old is ABSENT:
            _held(frame, place)
        whole = _with_part(frame, frame.session.names[place.key], place.path, item)
        frame.session.names[place.key] = whole
    elif place.is_element:
        _store(frame, place, item)
    else:
        _store_rows(frame, place, value_of(frame, item))


def _with_part(frame: Frame, whole: Any, path: tuple[int | Value, ...], item: Any) -> Any:
    if not path:
        return item
    b, step, parts = frame.b, path[0], list(_parts(whole))
    if isinstance(step, int):
        parts[step] = _with_part(frame, parts[step], path[1:], item)
    else:
        _require_within(frame, step, len(parts))
        problem = f" is out of range for an array of {count_of(len(parts), 'element')}"
        b.check(b.apply("lt", step, len(parts)), "index", ("index ", Field(step), problem))
        for at, old in enumerate(parts):
            parts[at] = select(frame, b.apply("eq", step, at), _with_part(frame, old, path[1:], item), old)
    if isinstance(whole, Record | Enum):
        return whole.with_parts([*whole.parts()[:-1], tuple(parts)])
    return same_kind_of_tuple(whole, parts)


def select(frame: Frame, condition: Value, then: Any, otherwise: Any) -> Any:
    """One of two items that are both at hand."""
    share_types(frame, then, otherwise)
    if condition.constant is not None:
        return then if condition.constant else otherwise
    chosen = choose(frame.b, condition, lambda: then, lambda: otherwise)
    if isinstance(chosen, Conflict):
        raise frame.error(f"this is {chosen.first} on one path, and {chosen.second} on the other")
    return guessed(chosen, guess_of(then)) if isinstance(chosen, Value) else chosen


def _store(frame: Frame, place: MemoryRef, item: Any) -> None:
    view, value = place.view, scalar(frame, item)
    if place.punned is not None:
        value = frame.b.bitcast(conform(frame, value, place.punned), view.dtype)
    share_types(frame, view.base, value)
    if guess_of(view.base) is None:
        value = conform(frame, value, dtype_of(view.base))
    arrays.store(frame.b, indexing.element(frame.b, view, place.indices, write=True), value)


def _store_rows(frame: Frame, place: MemoryRef, item: Any) -> None:
    b, rows = frame.b, _rows(frame, place)
    if not isinstance(item, Array) or len(item) != len(rows):
        raise frame.error(f"an array of {len(rows)} is expected here, but this is {describe(frame, item)}")
    if len(item) > _MOST_STORES_IN_A_ROW and all(part is item[0] for part in item):
        with counting(b, "", b.index(len(item))) as index:
            write(frame, MemoryRef(place.view, (*place.indices, index)), item[0])
        return
    for row, part in zip(rows, item, strict=True):
        write(frame, row, part)


def _leaf_and_shape(item: Any) -> tuple[Any, Shape]:
    if not isinstance(item, Array) or not item:
        return item, ()
    leaf, shape = _leaf_and_shape(item[0])
    return leaf, (len(item), *shape)


def in_memory(frame: Frame, name: str, item: Any) -> Any:
    """An array of numbers moves to local memory, where any index can reach it. Other items stay."""
    leaf, shape = _leaf_and_shape(item)
    if not shape or not isinstance(leaf, Value) or frame.b.stage == "tile" or frame.session.is_folding:
        return item
    view = allocation.declare(frame.b, name, "local", dtype_of(leaf), shape)
    guessed(view.base, guess_of(leaf))
    write(frame, MemoryRef(view), item)
    return Stored(view)
