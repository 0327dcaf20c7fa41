"""Conversions between types, by value and by their bytes, and each type's default."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

from playground.frontend.core.items import ABSENT
from playground.frontend.rust.arguments import Call, given
from playground.frontend.rust.calls import call as call_function
from playground.frontend.rust.calls import call_method
from playground.frontend.rust.core.numbers import with_arguments
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.inference import guessed
from playground.frontend.rust.paths import associated, members_of
from playground.frontend.rust.places import MOST_ELEMENTS, conform, describe, whole_array
from playground.frontend.rust.scalars import converted
from playground.frontend.rust.types import ArrayOf, Named, RustType, TupleOf, layout_of, spell, usize
from playground.frontend.rust.values import NONE, Array, Enum, Record
from playground.ir.types import UNSIGNED, DType, Type, boolean, i32, u8
from playground.ir.values import Value, constant


@CORE.method(object, "to_owned", "by_ref", "borrow", "assume_init", takes=0)
def _same(call: Call) -> Any:
    return call.receiver


@CORE.method(object, "clone", takes=0)
def _derived_clone(call: Call) -> Any:
    """Clones part by part, since a part's type may have a `clone` of its own."""

    def cloned(item: Any) -> Any:
        match item:
            case Record() | Enum() if method := associated(call.frame, item.rust_type, "clone"):
                return call_method(Call(call.frame, "clone", given(call.frame), receiver=item), method)
            case Record():
                return replace(item, members=cloned(item.members))
            case Enum():
                return replace(item, payloads=cloned(item.payloads))
            case tuple() if type(item) in (tuple, Array):
                return type(item)(map(cloned, item))
        return item

    return cloned(whole_array(call.frame, call.receiver))


@CORE.function("number::from", takes=1)
def _from(call: Call) -> Value:
    return converted(call.frame, call.scalar(0), call.receiver)


@CORE.method(Value, "into", takes=0)
@CORE.method(Record, "into", takes=0)
@CORE.method(tuple, "into", takes=0)
def _into(call: Call) -> Any:
    frame = call.frame
    is_between_numbers = isinstance(call.receiver, Value) and isinstance(call.expected, DType)
    if not is_between_numbers and (own := associated(frame, call.expected, "from")):
        return call_function(frame, own, given(frame, call.receiver))
    if not isinstance(call.receiver, Value):
        raise frame.unsupported(
            f"{describe(frame, call.receiver)} has no `into` that gives what is needed here",
            "Write `Target::from(value)`, with an `impl From` for the target.",
        )
    if isinstance(call.expected, DType):
        return converted(call.frame, call.receiver, call.expected)
    return _of_any_type(call, call.receiver)


@CORE.function("Into::into", "TryInto::try_into", takes=1)
def _by_its_trait(call: Call) -> Any:
    name, target = call.name.partition("::")[2], call.generic(0)
    result = call_method(Call(call.frame, name, expected=call.expected, receiver=call.argument(0)))
    return conform(call.frame, result, target if name == "into" else Named("Result", (target,)))


@CORE.function("internal::any_number")
def _any_number(call: Call) -> Value:
    """For library.rs: a zero or a one of the given type, or else of whatever type it meets."""
    number, dtype = call.scalar(0, i32), call.generic(0)
    return call.b.cast(number, dtype) if isinstance(dtype, DType) else _of_any_type(call, number)


@CORE.function("internal::absent")
def _absent(call: Call) -> Any:
    """For library.rs: a member that is never read. Where paths join, it takes the other path's value."""
    return ABSENT


def _of_any_type(call: Call, value: Value) -> Value:
    frame = call.frame
    guess = frame.inference.guess((frame.instance, frame.node), value.dtype, is_any_number=True)
    return guessed(call.b.raw("cast", Type(guess.dtype), value), guess)


@CORE.method(Value, "to_bits")
def _to_bits(call: Call) -> Value:
    (value,) = with_arguments(call, 0, "float")
    return call.b.bitcast(value, UNSIGNED[value.dtype.itemsize])


@CORE.function("number::from_bits")
def _from_bits(call: Call) -> Value:
    return call.b.bitcast(call.arguments(UNSIGNED[call.receiver.itemsize])[0], call.receiver)


def _leaves(item: Any) -> list[Any]:
    return [leaf for part in item for leaf in _leaves(part)] if isinstance(item, Array) else [item]


def _reinterpreted(call: Call, item: Any, kind: RustType) -> Any:
    """The bytes of a number or an array of numbers, lowest first, as another."""
    b, leaves, (dtype, lengths) = call.b, _leaves(item), layout_of(kind)
    sizes = [leaf.dtype.itemsize if isinstance(leaf, Value) and not leaf.shape else 0 for leaf in leaves]
    is_known = isinstance(dtype, DType) and all(isinstance(length, int) and length for length in lengths)
    if not (is_known and sizes and all(sizes)) or sum(sizes) != math.prod(lengths) * dtype.itemsize:
        raise call.frame.error(
            f"{describe(call.frame, item)} cannot be read as {spell(kind)}",
            "Both must be numbers or arrays of numbers, and have one size.",
        )
    unit, word = UNSIGNED[min(sizes[0], dtype.itemsize)], UNSIGNED[dtype.itemsize]
    words = [
        b.cast(leaf, u8) if leaf.dtype is boolean else b.bitcast(leaf, UNSIGNED[sizes[0]]) for leaf in leaves
    ]
    units = [
        b.cast(b.apply("shr", each, at), unit)
        for each in words
        for at in range(0, each.dtype.bits, unit.bits)
    ]
    parts: list[Any] = []
    for start in range(0, len(units), count := word.bits // unit.bits):
        shifted = [b.apply("shl", b.cast(units[start + at], word), at * unit.bits) for at in range(count)]
        bits = reduce(lambda a, c: b.apply("or", a, c), shifted)
        parts.append(b.cast(bits, dtype) if dtype is boolean else b.bitcast(bits, dtype))
    for length in reversed(lengths):
        parts = [Array(parts[at : at + length]) for at in range(0, len(parts), length)]
    return parts[0]


@CORE.function("mem::transmute")
def _transmute(call: Call) -> Any:
    (item,) = call.arguments(call.generic(0))
    return _reinterpreted(call, item, call.generic(1) or call.expected)


@CORE.method(Value, "to_le_bytes", "to_ne_bytes", "to_be_bytes")
def _to_bytes(call: Call) -> Array:
    (value,) = with_arguments(call, 0)
    return Array(
        _reinterpreted(call, value, ArrayOf(u8, value.dtype.itemsize))[:: -1 if "_be_" in call.name else 1]
    )


@CORE.function("number::from_le_bytes", "number::from_ne_bytes", "number::from_be_bytes")
def _from_bytes(call: Call) -> Any:
    given = whole_array(call.frame, *call.arguments(ArrayOf(u8, call.receiver.itemsize)))
    return _reinterpreted(call, Array(given[:: -1 if "_be_" in call.name else 1]), call.receiver)


@CORE.function("mem::size_of", "mem::align_of", takes=0)
def _size_of(call: Call) -> Value:
    dtype, lengths = layout_of(call.generic(0))
    if not isinstance(dtype, DType) or not all(isinstance(length, int) for length in lengths):
        raise call.frame.error(f"{call.name} is for numbers and arrays of them", "Write size_of::<f32>().")
    return call.b.cast(dtype.itemsize * (math.prod(lengths) if "size" in call.name else 1), usize)


def _default_of(call: Call, kind: RustType) -> Any:
    frame = call.frame
    match kind:
        case DType():
            return constant(0, kind)
        case ArrayOf(element, int(length)) if 0 <= length <= MOST_ELEMENTS:
            return Array([_default_of(call, element)] * length)
        case TupleOf(elements):
            return tuple(_default_of(call, element) for element in elements)
        case Named("Option"):
            return NONE
        case Named() if own := associated(frame, kind, "default"):
            return call_function(frame, own, ())
        case Named() if (members := members_of(frame, kind)) is not None:
            return Record(kind, tuple(members), tuple(_default_of(call, each) for each in members.values()))
    raise frame.error(
        f"{spell(kind)} has no default" if kind else "the type of this default is not known",
        "Write the value out.",
    )


@CORE.function("Default::default", "Any::default", "mem::zeroed", takes=0)
def _default(call: Call) -> Any:
    is_own = call.receiver is not None and getattr(call.receiver, "name", "") != "Default"
    return _default_of(call, call.receiver if is_own else call.generic(0) or call.expected)
