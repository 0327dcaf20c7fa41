"""A Rust function's parameters and generics, as a launch or a Python caller sees them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.core.builtins.table import is_number
from playground.frontend.core.items import describe
from playground.ir.signature import ArrayAnnotation, LengthOf, Parameter, Tie
from playground.ir.types import DType, Shape, Type, f32
from playground.ir.values import Value, View

from . import syntax
from .dialect import ArrayParameter
from .frame import Frame
from .paths import members_of
from .places import MOST_ELEMENTS
from .scalars import from_host
from .types import ArrayOf, Named, Reference, RustType, TupleOf, Unbound, referent, spell
from .values import Array, Record, Slot

# What a generic kernel is tried with when its cell is run.
_SAMPLE_EXTENT = 16
# An axis, and the rank that has it.
_NAMED_AXES = {"len": (0, 1), "rows": (0, 2), "cols": (1, 2)}


@dataclass(frozen=True)
class Lent:
    """A made-up argument for a `&mut` parameter."""

    item: Any


def array_parameter(frame: Frame, kind: RustType) -> ArrayParameter:
    array = frame.dialect.parameter(frame, kind)
    if array is None or not isinstance(array.element, DType | Unbound):
        raise frame.unsupported(f"a launch cannot supply {spell(kind)}", frame.dialect.parameter_hint)
    return array


def extents_of(frame: Frame, shape: RustType) -> Shape | None:
    """With -1 for each extent that is not a number. None if not even the rank is known."""
    if isinstance(shape, Unbound):
        rank = getattr(frame.generic_types.get(shape.name), "length", None)
        shape = (-1,) * rank if isinstance(rank, int) else None
    return (
        tuple(each if isinstance(each, int) else -1 for each in shape) if isinstance(shape, tuple) else None
    )


def annotation_of(frame: Frame, array: ArrayParameter, spelling: str) -> ArrayAnnotation:
    dtype = array.element if isinstance(array.element, DType) else None
    shape, map_shape = extents_of(frame, array.shape), extents_of(frame, array.map_shape)
    return ArrayAnnotation(array.role, dtype, shape, array.reshapes, spelling, map_shape)


def default_lengths(parameters: list[Parameter]) -> None:
    """The last parameters may be left out if they are named after the lengths of a slice or a pointer."""
    flat = {each.name for each in parameters if getattr(each.annotation, "reshapes", False)}
    for at, parameter in reversed(list(enumerate(parameters))):
        found = re.fullmatch(r"(\w+)_(?:(len|rows|cols)|dim(\d))", parameter.name)
        if not (found and found[1] in flat and getattr(parameter.annotation, "is_integer", False)):
            return
        axis, rank = _NAMED_AXES[found[2]] if found[2] else (int(found[3]), None)
        parameters[at] = replace(parameter, default=LengthOf(found[1], axis, rank))


def ties_of(name: str, array: ArrayParameter) -> Iterator[tuple[str, Tie]]:
    if isinstance(array.element, Unbound):
        yield array.element.name, Tie(name, "dtype")
    for shape, of_map in ((array.shape, False), (array.map_shape, True)):
        if isinstance(shape, Unbound):
            yield shape.name, Tie(name, "shape", of_map)
        for axis, extent in enumerate(shape if isinstance(shape, tuple) else ()):
            if isinstance(extent, Unbound):
                yield extent.name, Tie(name, axis, of_map)


def sample_of(kind: RustType) -> Any:
    if isinstance(kind, ArrayOf):
        return (_SAMPLE_EXTENT,) * (kind.length if isinstance(kind.length, int) else 1)
    return f32 if kind is None else True if spell(kind) == "bool" else _SAMPLE_EXTENT


def require_generic(frame: Frame, generic: syntax.Generic, value: object) -> None:
    kind = frame.generic_types.get(generic.name)
    if generic.type is None:
        fits, wanted = isinstance(value, DType | Named | Unbound), "a dtype, or the name of a struct"
    elif isinstance(kind, ArrayOf):
        fits = (
            isinstance(value, tuple) and len(value) == kind.length and all(isinstance(n, int) for n in value)
        )
        wanted = f"a tuple of {count_of(kind.length or 0, 'integer')}"
    else:
        fits = isinstance(value, int) and isinstance(kind, DType) and kind.holds(value)
        wanted = f"a number that fits in {spell(kind)}"
    if not fits:
        raise frame.error(f"{generic.name} must be {wanted}, but is {value!r}")


def from_python(frame: Frame, parameter: syntax.Node, item: Any, kind: RustType) -> Any:
    """Numbers are converted, as they are for an annotated parameter in Python."""
    target = referent(kind)
    if isinstance(item, Lent):
        slot = Slot(frame.fresh_key("lent"))
        frame.session.names[slot.key] = from_python(frame, parameter, item.item, target)
        frame.session.borrowed.add(slot.key)
        return slot
    if is_number(item) and isinstance(target, DType) and not getattr(item, "shape", ()):
        return frame.b.cast(item, target)
    if isinstance(item, View) and (array := frame.dialect.parameter(frame, kind)):
        if isinstance(array.shape, tuple) and len(array.shape) != item.rank:
            raise frame.error(
                f"{parameter.span.text} needs {count_of(len(array.shape), 'dimension')}, "
                f"but {item.name} has {item.rank}"
            )
        return array.wrap(frame, item)
    if (kinds := _member_types(frame, target)) is None or not (isinstance(item, tuple) or is_number(item)):
        return from_host(frame, parameter, item, None)
    if not isinstance(item, tuple) or len(item) != len(kinds):
        raise frame.error(
            f"{parameter.span.text} needs a tuple of {len(kinds)}, but is given {describe(item)}"
        )
    parts = tuple(from_python(frame, parameter, *pair) for pair in zip(item, kinds.values(), strict=True))
    if isinstance(target, Named):
        return Record(target, tuple(kinds), parts)
    return Array(parts) if isinstance(target, ArrayOf) else parts


def _member_types(frame: Frame, kind: RustType) -> dict[str, RustType] | None:
    match kind:
        case ArrayOf(element, int(length)) if 0 <= length <= MOST_ELEMENTS:
            return dict.fromkeys(map(str, range(length)), element)
        case TupleOf(elements):
            return {str(at): element for at, element in enumerate(elements)}
    return members_of(frame, kind)


def is_aggregate(frame: Frame, kind: RustType) -> bool:
    """A struct, a tuple or an array, by value. A launch takes a tuple for it, and compiles that in."""
    return _member_types(frame, kind) is not None


def made_up(frame: Frame, kind: RustType) -> Any:
    """Run-time values with which to try a function; None if the type holds more than numbers."""
    if isinstance(kind, DType):
        return Value(Type(kind))
    if isinstance(kind, Reference):
        item = made_up(frame, kind.target)
        return Lent(item) if kind.mutable and item is not None else item
    parts = tuple(made_up(frame, each) for each in (_member_types(frame, kind) or {}).values())
    return parts if parts and None not in parts else None
