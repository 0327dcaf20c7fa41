"""Arrays and slices. library.rs has the methods that are loops."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.frontend.core import ownership
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.calls import apply
from playground.frontend.rust.control import RustControl
from playground.frontend.rust.core.iterators import counting
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.inference import UntypedArray
from playground.frontend.rust.loops import Steps
from playground.frontend.rust.places import (
    MOST_ELEMENTS,
    as_view,
    conform,
    element_of,
    in_memory,
    part_of,
    whole_array,
)
from playground.frontend.rust.scalars import compare, narrowed, widened
from playground.frontend.rust.types import ArrayOf, Reference, RustType, SliceOf, referent, spell, usize
from playground.frontend.rust.values import (
    NONE,
    OPTION,
    RESULT,
    UNIT,
    Array,
    MemoryRef,
    Range,
    Slot,
    Stored,
    option,
)
from playground.ir.values import Field, Value, View

_MOST_UNROLLED = 32
_SLICES = (View, Array)


def length_of(frame: Frame, whole: View | Array) -> Value:
    if isinstance(whole, View) and whole.rank == 0:
        raise frame.error(f"{whole.name} has no length")
    return frame.b.cast(len(whole), usize) if isinstance(whole, Array) else widened(frame, whole.shape[0])


@CORE.method(_SLICES, "len", takes=0)
def _len(call: Call) -> Value:
    return length_of(call.frame, call.receiver)


def _reference(call: Call, index: Value) -> Any:
    """To an element of the receiver."""
    frame, whole = call.frame, call.receiver
    if isinstance(whole, View):
        return element_of(frame, whole, index)
    step = index if index.constant is None else int(index.constant)
    if isinstance(call.place, Slot) and call.name in ("iter_mut", "get_mut", "into_iter"):
        frame.session.borrowed.add(call.place.key)
        return Slot(call.place.key, (*call.place.path, step))
    return part_of(frame, whole, step)


@CORE.method((*_SLICES, MemoryRef), "iter", "iter_mut", "into_iter", takes=0)
def _iter(call: Call) -> Steps:
    if isinstance(call.receiver, MemoryRef):
        call = replace(call, receiver=as_view(call.frame, call.receiver))
    frame, whole = call.frame, call.receiver
    if isinstance(call.place, Slot) and call.name == "iter_mut":
        frame.session.borrowed.add(call.place.key)
    is_short = isinstance(whole, Array) and (len(whole) <= _MOST_UNROLLED or not isinstance(whole[0], Value))
    return counting(
        frame, length_of(frame, whole), lambda index: _reference(call, index), is_unrolled=is_short
    )


def _bounds(frame: Frame, whole: View | Array, part: Range) -> tuple[Value, Value, Value]:
    """The start and the end of a part, and whether it lies within the whole."""
    b, length = frame.b, length_of(frame, whole)
    start = b.cast(0, usize) if part.start is None else conform(frame, part.start, usize)
    stop = length if part.stop is None else conform(frame, part.stop, usize)
    stop = b.apply("add", stop, 1) if part.inclusive else stop
    return start, stop, b.both(compare(frame, "le", start, stop), compare(frame, "le", stop, length))


def _part(frame: Frame, whole: View | Array, start: Value, stop: Value, fits: Value) -> View | Array:
    b = frame.b
    if isinstance(whole, Array):
        if start.constant is not None and stop.constant is not None:
            return Array(whole[int(start.constant) : int(stop.constant)])
        if not isinstance(stored := in_memory(frame, "array", whole), Stored):
            raise frame.error("this array can be sliced only with constants")
        whole = stored.view
    ownership.require_whole_array(b, whole, write=False)
    first, last = (narrowed(frame, end) or b.index(end) for end in (start, stop))
    length = b.apply("sub", last, first)
    return replace(
        whole,
        name=b.span.text.lstrip("&"),
        offset=b.plus(whole.offset, b.times(first, whole.strides[0])),
        shape=(length if fits.constant else b.select(fits, length, 0), *whole.shape[1:]),
        valid=b.both(whole.valid, fits),
    )


def part_of_slice(frame: Frame, whole: View | Array, part: Range) -> View | Array:
    start, stop, fits = _bounds(frame, whole, part)
    length = Field(length_of(frame, whole))
    frame.b.check(
        fits, "slice", ("the range ", Field(start), "..", Field(stop), " is not within a slice of ", length)
    )
    return _part(frame, whole, start, stop, fits)


@CORE.method((*_SLICES, MemoryRef), "index")
def _index(call: Call) -> Any:
    whole = call.receiver if isinstance(call.receiver, Array) else as_view(call.frame, call.receiver)
    return part_of_slice(call.frame, whole, call.instance(0, Range, "a range"))


@CORE.method(_SLICES, "get", "get_mut", takes=1)
def _get(call: Call) -> Any:
    frame, whole = call.frame, call.receiver
    if isinstance(index := call.argument(0, hint=usize), Range):
        start, stop, fits = _bounds(frame, whole, index)
        return option(fits, _part(frame, whole, start, stop, fits))
    index = conform(frame, index, usize)
    inside = compare(frame, "lt", index, length_of(frame, whole))
    if isinstance(whole, View):
        return option(inside, _reference(call, index))
    return RustControl(frame).branch(
        inside, lambda: OPTION.make("Some", _reference(call, index)), lambda: NONE
    )


def _as_array(frame: Frame, whole: View | Array, kind: RustType) -> Any:
    """`Ok` with the slice as an array, or as a reference to one, if it has that length."""
    b, array = frame.b, referent(kind)
    conform(frame, whole, Reference(SliceOf(array.element)))
    fits = compare(frame, "eq", length_of(frame, whole), b.cast(array.length, usize))

    def converted() -> Any:
        if isinstance(whole, Array):
            return RESULT.make("Ok", whole)
        sized = replace(whole, shape=(b.index(array.length), *whole.shape[1:]))
        return RESULT.make("Ok", sized if isinstance(kind, Reference) else whole_array(frame, sized))

    return RustControl(frame).branch(fits, converted, lambda: RESULT.make("Err", UNIT))


@CORE.method(_SLICES, "try_into", takes=0)
def _try_into(call: Call) -> Any:
    frame = call.frame
    origin = (frame.instance, frame.node)
    if (kind := frame.inference.arrays.get(origin)) is None:
        return RESULT.make("Ok", UntypedArray(frame.inference, origin))
    return _as_array(frame, call.receiver, kind)


@CORE.function("Any::try_from", takes=1)
def _try_from(call: Call) -> Any:
    if not isinstance(array := referent(call.receiver), ArrayOf) or not isinstance(array.length, int):
        raise call.frame.unsupported(f"{spell(call.receiver)} has no function try_from")
    whole = call.instance(0, (*_SLICES, MemoryRef), "a slice")
    return _as_array(
        call.frame, whole if isinstance(whole, Array) else as_view(call.frame, whole), call.receiver
    )


@CORE.method(View, "as_chunks", "as_chunks_mut", takes=0)
def _as_chunks(call: Call) -> tuple[View | Array, View | Array]:
    """The slice as arrays of one length, and the elements that are left over."""
    frame, b, whole, length = call.frame, call.b, call.receiver, call.generic(0)
    if not isinstance(length, int) or length < 1:
        raise frame.error(f"{call.name} needs the length of a chunk", f"Write {call.name}::<4>().")
    count = b.apply("floor_div", whole.shape[0], length)
    rest = part_of_slice(frame, whole, Range(widened(frame, b.times(count, length)), None))
    shape = (count, b.index(length), *whole.shape[1:])
    return replace(whole, shape=shape, strides=(b.times(whole.strides[0], length), *whole.strides)), rest


@CORE.method(_SLICES, "map")
def _map(call: Call) -> Array:
    (function,) = call.arguments(None)
    return Array(apply(call.frame, function, part) for part in whole_array(call.frame, call.receiver))


@CORE.function("array::from_fn")
def _from_fn(call: Call) -> Array:
    kind = call.expected if isinstance(call.expected, ArrayOf) else ArrayOf(call.generic(0), call.generic(1))
    if not isinstance(kind.length, int) or not 0 <= kind.length <= MOST_ELEMENTS:
        raise call.frame.error("the length of this array is not known", "Write its type on a `let`.")
    (function,) = call.arguments(None)
    return Array(
        apply(call.frame, function, call.b.cast(at, usize), expected=kind.element)
        for at in range(kind.length)
    )
