"""Raw pointers. Each is an allocation and a position in it, so what it touches is checked and proved."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from playground.frontend.core import allocation
from playground.frontend.core.items import Composite
from playground.frontend.rust import syntax
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core.slices import part_of_slice
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.operators import COMPARISONS
from playground.frontend.rust.places import in_memory, read, write
from playground.frontend.rust.scalars import narrowed
from playground.frontend.rust.types import Named, PointerTo, RustType, layout_of, spell, usize
from playground.frontend.rust.values import UNIT, Array, Memory, Range, Stored, Typed
from playground.ir.types import DType, i64
from playground.ir.values import FALSE, TRUE, Value, View


@dataclass(frozen=True)
class Pointer(Typed, Composite):
    varying = ("view", "position")
    # The whole allocation, with one dimension.
    view: View
    # It counts what the pointer points to.
    position: Value
    target: RustType

    @property
    def rust_type(self) -> RustType:
        return PointerTo(self.target)

    def for_python(self) -> Any:
        return self.view if self.position.constant == 0 else self

    def __str__(self) -> str:
        return "a pointer"


def flattened(frame: Frame, view: View) -> View:
    """The elements of an array in row-major order, if that is how they lie."""
    if view.rank == 1:
        return view
    b, is_dense, size = frame.b, TRUE, frame.b.index(1)
    for extent, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        fits = b.apply("eq", stride, size)
        is_dense = b.both(is_dense, fits if fits.constant else b.either(fits, b.apply("le", extent, 1)))
        size = b.times(size, extent)
    b.check(is_dense, "assert", (f"{view.name} is used as a flat slice, but its rows are not contiguous",))
    return replace(view, shape=(size,), strides=(b.index(1),), valid=b.both(view.valid, is_dense))


def element_of_target(frame: Frame, target: RustType) -> tuple[DType | None, int]:
    """The dtype in what a pointer points to, and how many of those it holds."""
    element, lengths = layout_of(target)
    dtype = frame.dialect.dtype_in(element) if isinstance(element, Named) else element
    is_known = isinstance(dtype, DType) and all(isinstance(length, int) and length for length in lengths)
    return (dtype, math.prod(lengths)) if is_known else (None, 1)


def _size(frame: Frame, target: RustType) -> int:
    dtype, count = element_of_target(frame, target)
    return count * (dtype.itemsize if dtype else 1)


def _scaled(frame: Frame, position: Value, factor: int, divisor: int = 1) -> Value:
    b, common = frame.b, math.gcd(factor, divisor)
    if factor != common:
        position = b.apply("mul", b.cast(position, i64), factor // common)
    if divisor != common:
        is_aligned = b.apply("eq", b.apply("floor_mod", position, divisor // common), 0)
        b.check(is_aligned, "assert", (f"this pointer is not aligned to {divisor} bytes",))
        position = b.apply("floor_div", position, divisor // common)
    return position


def pointer_to(frame: Frame, item: Any) -> Any:
    """What a reference becomes. One to a variable stays as it is, and can only be read and written."""
    b = frame.b
    if isinstance(item, Array) and isinstance(stored := in_memory(frame, "array", item), Stored):
        item = stored.view
    if isinstance(item, View):
        item = Memory(item)
    if not isinstance(item, Memory):
        return item
    view, position = item.view, b.index(0)
    for index, extent in zip((*item.indices, *[position] * view.rank), view.shape, strict=False):
        is_first = position.constant == 0
        position = (
            index
            if is_first
            else b.apply("add", b.apply("mul", b.cast(position, i64), extent), b.cast(index, i64))
        )
    frame.dialect.share(view)
    return Pointer(flattened(frame, view), position, view.dtype)


def recast(frame: Frame, pointer: Pointer, target: RustType) -> Pointer:
    if target is None:
        return pointer
    view, (dtype, _) = pointer.view, element_of_target(frame, target)
    if dtype not in (None, view.dtype) and view.space == "shared" and view.buffers[0].shape is None:
        view = dynamic_shared(frame, dtype)
    return Pointer(
        view, _scaled(frame, pointer.position, _size(frame, pointer.target), _size(frame, target)), target
    )


def dynamic_shared(frame: Frame, dtype: DType) -> View:
    """All of the launch's dynamic shared memory."""
    view: View | None = frame.session.items.get(("dynamic", dtype))
    if view is None or view.base not in frame.b.declared:
        view = frame.session.items["dynamic", dtype] = allocation.declare(
            frame.b, "dynamic_shared", "shared", dtype, (0,)
        )
    # Its length must be computed on this path.
    return replace(
        view, shape=(frame.b.apply("floor_div", frame.b.special("dynamic_shared_bytes"), dtype.itemsize),)
    )


def address_of(frame: Frame, pointer: Pointer) -> Value:
    """In bytes, from the start of the allocation."""
    b, view = frame.b, pointer.view
    start = b.apply("mul", b.cast(view.offset, usize), view.dtype.itemsize)
    return b.apply(
        "add", start, b.apply("mul", b.cast(pointer.position, usize), _size(frame, pointer.target))
    )


def cast_pointer(frame: Frame, item: Any, kind: RustType) -> Any:
    if isinstance(kind, PointerTo) and isinstance(found := pointer_to(frame, item), Pointer):
        if kind.mutable:
            frame.dialect.share(found.view, to_write=True)
        return recast(frame, found, kind.target)
    if isinstance(kind, PointerTo) and not (isinstance(item, Value) and item.dtype is usize):
        return item
    if isinstance(item, Pointer) and isinstance(kind, DType) and kind.is_integer:
        return frame.b.cast(address_of(frame, item), kind)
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


@CORE.method((View, Array), "as_ptr", "as_mut_ptr")
def _as_pointer(call: Call) -> Any:
    call.require_count(0)
    found = pointer_to(call.frame, call.receiver)
    if not isinstance(found, Pointer) or (isinstance(call.receiver, Array) and "mut" in call.name):
        raise call.frame.lacks("pointers into this array", "Index it, or give it a `let mut` of its own.")
    return found


def memory_at(frame: Frame, pointer: Pointer) -> Memory:
    b, view, (dtype, count) = frame.b, pointer.view, element_of_target(frame, pointer.target)
    if dtype is None or dtype.bits != view.dtype.bits or (dtype is not view.dtype and count > 1):
        raise frame.unsupported(
            f"{view.name} holds {spell(view.dtype)}, so it cannot be used as {spell(pointer.target)}",
            "Use its own type, and convert with to_bits() and shifts.",
        )
    if not (lengths := layout_of(pointer.target)[1]):
        return Memory(
            view,
            (narrowed(frame, pointer.position) or pointer.position,),
            None if dtype is view.dtype else dtype,
        )
    shape = (b.apply("floor_div", view.shape[0], count), *map(b.index, lengths))
    strides = tuple(b.times(view.strides[0], math.prod(lengths[axis:])) for axis in range(len(shape)))
    return Memory(replace(view, shape=shape, strides=strides), (pointer.position,))


@CORE.method(Pointer, "deref")
def _deref(call: Call) -> Any:
    return call.frame.dialect.pointee(memory_at(call.frame, call.receiver), call.receiver.target)


@CORE.method(Pointer, "read", "read_volatile", "read_unaligned")
def _read(call: Call) -> Any:
    call.require_count(0)
    return read(call.frame, memory_at(call.frame, call.receiver))


@CORE.method(Pointer, "write", "write_volatile", "write_unaligned")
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


@CORE.method(Pointer, *_MOVES)
def _move(call: Call) -> Pointer:
    frame, b, pointer = call.frame, call.b, call.receiver
    if element_of_target(frame, pointer.target)[0] is None and "byte" not in call.name:
        raise frame.lacks(
            f"arithmetic on pointers to {spell(pointer.target)}", "Point to numbers or arrays of them."
        )
    (amount,) = call.arguments(i64 if call.name.endswith("offset") else usize)
    amount = narrowed(frame, amount) or b.cast(amount, i64)
    if "byte" in call.name:
        amount = _scaled(frame, amount, 1, _size(frame, pointer.target))
    if pointer.position.constant != 0 or call.name.endswith("sub"):
        amount = b.apply(
            "sub" if call.name.endswith("sub") else "add", b.cast(pointer.position, i64), b.cast(amount, i64)
        )
    return Pointer(pointer.view, amount, pointer.target)


@CORE.method(Pointer, "cast", "cast_const", "cast_mut")
def _cast(call: Call) -> Any:
    call.require_count(0)
    target = call.generic(0) or getattr(call.expected, "target", None) if call.name == "cast" else None
    return cast_pointer(call.frame, call.receiver, PointerTo(target, call.name == "cast_mut"))


@CORE.method(Pointer, "addr")
def _address(call: Call) -> Value:
    return address_of(call.frame, call.receiver)


@CORE.method(Pointer, "is_null")
def _is_null(call: Call) -> Value:
    return FALSE


def _distance(call: Call) -> Value:
    """In bytes."""
    call.require_count(1)
    other = call.instance(0, Pointer, "a pointer")
    if other.view.buffers != call.receiver.view.buffers:
        raise call.frame.error("pointers into different arrays cannot be compared or subtracted")
    first, second = (call.b.cast(address_of(call.frame, each), i64) for each in (call.receiver, other))
    return call.b.apply("sub", first, second)


@CORE.method(Pointer, "offset_from", "offset_from_unsigned", "byte_offset_from", "byte_offset_from_unsigned")
def _offset_from(call: Call) -> Value:
    size = 1 if "byte" in call.name else _size(call.frame, call.receiver.target)
    return call.b.cast(
        call.b.apply("trunc_div", _distance(call), size), usize if "unsigned" in call.name else i64
    )


@CORE.method(Pointer, *COMPARISONS)
def _compare(call: Call) -> Value:
    return call.b.apply(COMPARISONS[call.name], _distance(call), 0)


def slice_from(frame: Frame, pointer: Pointer, length: Value) -> Any:
    place = memory_at(frame, pointer)
    if place.punned is not None:
        raise frame.error(
            f"{place.view.name} holds {spell(place.view.dtype)}, so it is no slice of {spell(pointer.target)}"
        )
    start = frame.b.cast(pointer.position, usize)
    part = Range(None, length) if start.constant == 0 else Range(start, frame.b.apply("add", start, length))
    return frame.dialect.pointee(part_of_slice(frame, place.view, part), pointer.target)


@CORE.function("slice::from_raw_parts", "slice::from_raw_parts_mut")
def _from_raw_parts(call: Call) -> Any:
    call.require_count(2)
    return slice_from(call.frame, call.instance(0, Pointer, "a pointer"), call.argument(1, usize))
