"""Raw pointers: the methods and casts of Rust, over the pointers of the core."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from playground.frontend.core.pointers import Pointer, to_element
from playground.frontend.rust import syntax
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core.slices import part_of_slice
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.operators import COMPARISONS
from playground.frontend.rust.places import in_memory, read, write
from playground.frontend.rust.scalars import narrowed
from playground.frontend.rust.types import Named, PointerTo, RustType, layout_of, spell, usize
from playground.frontend.rust.values import UNIT, Array, MemoryRef, Range, Stored, Typed
from playground.ir.types import DType, Shape, i64
from playground.ir.values import FALSE, Value, View


@dataclass(frozen=True)
class RawPointer(Typed, Pointer):
    target: RustType = None

    @property
    def rust_type(self) -> RustType:
        return PointerTo(self.target)

    def for_python(self) -> Any:
        return self.array if self.offset.constant == 0 else self

    __str__ = Pointer.__str__


def pointee_of(frame: Frame, target: RustType) -> tuple[DType | None, Shape]:
    """The dtype and the shape of what a pointer points to, if that is a number or an array of them."""
    element, lengths = layout_of(target)
    dtype = frame.dialect.dtype_in(element) if isinstance(element, Named) else element
    is_known = isinstance(dtype, DType) and all(isinstance(length, int) and length for length in lengths)
    return (dtype, tuple(lengths)) if is_known else (None, ())


def pointer_to(frame: Frame, item: Any) -> Any:
    """What a reference becomes. One to a variable stays as it is, and can only be read and written."""
    if isinstance(item, Array) and isinstance(stored := in_memory(frame, "array", item), Stored):
        item = stored.view
    if isinstance(item, View):
        item = MemoryRef(item)
    if not isinstance(item, MemoryRef):
        return item
    frame.dialect.share(item.view)
    found = to_element(frame.b, item.view, item.indices)
    return RawPointer(found.array, found.offset, found.dtype, target=found.dtype)


def recast(frame: Frame, pointer: RawPointer, target: RustType) -> RawPointer:
    if target is None:
        return pointer
    return replace(pointer.cast(frame.b, *pointee_of(frame, target)), target=target)


def cast_pointer(frame: Frame, item: Any, kind: RustType) -> Any:
    if isinstance(kind, PointerTo) and isinstance(found := pointer_to(frame, item), RawPointer):
        if kind.mutable:
            frame.dialect.share(found.array, to_write=True)
        return recast(frame, found, kind.target)
    if isinstance(kind, PointerTo) and not (isinstance(item, Value) and item.dtype is usize):
        return item
    if isinstance(item, RawPointer) and isinstance(kind, DType) and kind.is_integer:
        return frame.b.cast(item.address(frame.b), kind)
    return NotImplemented


@CORE.method(tuple, "&raw")
def _raw(call: Call) -> Any:
    return pointer_to(call.frame, call.receiver[0])


@CORE.macro("addr_of", "addr_of_mut")
def _address_macro(call: Call) -> Any:
    call.require_count(1)
    return call.frame.evaluate(
        syntax.Borrow(call.nodes[0], "mut" in call.name, True, span=call.nodes[0].span)
    )


@CORE.method((View, Array), "as_ptr", "as_mut_ptr", takes=0)
def _as_pointer(call: Call) -> Any:
    found = pointer_to(call.frame, call.receiver)
    if not isinstance(found, RawPointer) or (isinstance(call.receiver, Array) and "mut" in call.name):
        raise call.frame.lacks("pointers into this array", "Index it, or give it a `let mut` of its own.")
    return found


def memory_at(frame: Frame, pointer: RawPointer) -> MemoryRef:
    array, offset = pointer.array, pointer.offset
    if not pointer.can_be_dereferenced:
        raise frame.unsupported(
            f"{array.name} holds {spell(array.dtype)}, so it cannot be used as {spell(pointer.target)}",
            "Use its own type, and convert with to_bits() and shifts.",
        )
    if pointer.shape:
        return MemoryRef(pointer.pointees(frame.b), (offset,))
    punned = None if pointer.dtype is array.dtype else pointer.dtype
    return MemoryRef(array, (narrowed(frame, offset) or offset,), punned)


@CORE.method(RawPointer, "deref")
def _deref(call: Call) -> Any:
    return call.frame.dialect.pointee(memory_at(call.frame, call.receiver), call.receiver.target)


@CORE.method(RawPointer, "read", "read_volatile", "read_unaligned", takes=0)
def _read(call: Call) -> Any:
    return read(call.frame, memory_at(call.frame, call.receiver))


@CORE.method(RawPointer, "write", "write_volatile", "write_unaligned")
def _write(call: Call) -> Any:
    (item,) = call.arguments(call.receiver.target)
    write(call.frame, memory_at(call.frame, call.receiver), item)
    return UNIT


_MOVES = [
    f"{wrapping}{byte}{move}"
    for wrapping in ("", "wrapping_")
    for byte in ("", "byte_")
    for move in ("add", "sub", "offset")
]


@CORE.method(RawPointer, *_MOVES)
def _move(call: Call) -> Any:
    frame, b, pointer = call.frame, call.b, call.receiver
    if pointer.dtype is None and "byte" not in call.name:
        raise frame.lacks(
            f"arithmetic on pointers to {spell(pointer.target)}", "Point to numbers or arrays of them."
        )
    (amount,) = call.arguments(i64 if call.name.endswith("offset") else usize)
    amount = narrowed(frame, amount) or b.cast(amount, i64)
    if "byte" in call.name:
        amount = pointer.pointees_in(b, amount)
    return pointer.moved(b, amount, backward=call.name.endswith("sub"))


@CORE.method(RawPointer, "cast", "cast_const", "cast_mut", takes=0)
def _cast(call: Call) -> Any:
    target = call.generic(0) or getattr(call.expected, "target", None) if call.name == "cast" else None
    return cast_pointer(call.frame, call.receiver, PointerTo(target, call.name == "cast_mut"))


@CORE.method(RawPointer, "addr")
def _address(call: Call) -> Any:
    return call.receiver.address(call.b)


@CORE.method(RawPointer, "is_null")
def _is_null(call: Call) -> Value:
    return FALSE


def _distance(call: Call) -> Value:
    """In bytes."""
    call.require_count(1)
    pointer: Pointer = call.receiver
    return pointer.bytes_from(call.b, call.instance(0, RawPointer, "a pointer"))


@CORE.method(
    RawPointer, "offset_from", "offset_from_unsigned", "byte_offset_from", "byte_offset_from_unsigned"
)
def _offset_from(call: Call) -> Value:
    size = 1 if "byte" in call.name else call.receiver.pointee_bytes
    return call.b.cast(
        call.b.apply("trunc_div", _distance(call), size), usize if "unsigned" in call.name else i64
    )


@CORE.method(RawPointer, *COMPARISONS)
def _compare(call: Call) -> Value:
    return call.b.apply(COMPARISONS[call.name], _distance(call), 0)


def slice_from(frame: Frame, pointer: RawPointer, length: Value) -> Any:
    place = memory_at(frame, pointer)
    if place.punned is not None:
        raise frame.error(
            f"{place.view.name} holds {spell(place.view.dtype)}, so it is no slice of {spell(pointer.target)}"
        )
    start = frame.b.cast(pointer.offset, usize)
    part = Range(None, length) if start.constant == 0 else Range(start, frame.b.apply("add", start, length))
    return frame.dialect.pointee(part_of_slice(frame, place.view, part), pointer.target)


@CORE.function("slice::from_raw_parts", "slice::from_raw_parts_mut", takes=2)
def _from_raw_parts(call: Call) -> Any:
    return slice_from(call.frame, call.instance(0, RawPointer, "a pointer"), call.argument(1, usize))
