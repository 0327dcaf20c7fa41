"""Reads and writes an object of any type, wherever it is and whatever dtype it is held in.

An object is held in pieces: the elements of an array, or the cells of `Registers`. Usually each number is
one piece. If not, it is cut out of its piece, or put together from several, with shifts:

    pieces     |  f16  |  f16  |  f16  |  f16  |
    float2     |       x       |       y       |

A type that is aligned to more than its pieces, as `float4` is, moves in vector accesses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from playground.frontend.core import indexing
from playground.frontend.core.builder import Builder
from playground.frontend.core.compound_elements import bits_of, from_bits
from playground.frontend.core.control import choose
from playground.frontend.core.fragments import gathered
from playground.ir import arrays, ops
from playground.ir.types import UNSIGNED, DType, Type, i32, i64
from playground.ir.values import FALSE, TRUE, Access, Field, Value, View, constant

from .. import nodes
from ..errors import NarrowStore
from . import objects
from .objects import Memory, Place, Pointer, Registers, Target, alignment_of, dtype_of, in_units, unit_of
from .storage import Storage

# Numbers, by their offsets in bytes.
Pieces = dict[int, Value]


class Narrower(Exception):
    """An object is written in smaller pieces than it is held in, so the kernel must be built again."""

    def __init__(self, origin: object, dtype: DType) -> None:
        self.origin, self.dtype = origin, dtype


def parts_of(item: Any) -> tuple[Any, ...]:
    return item if isinstance(item, tuple) else (item,)


def whole_of(type_: nodes.Type, parts: Sequence[Any]) -> Any:
    return parts[0] if isinstance(type_, nodes.Scalar | nodes.PointerType) else tuple(parts)


def member(r: Storage, place: Place, type_: nodes.Type, offset: int) -> Place:
    is_inside = 0 <= offset <= place.type.size - type_.size and not isinstance(place.type, nodes.ArrayType)
    unit = unit_of(type_)
    if is_inside and place.type.alignment < unit and (offset % unit or place.type.size % unit):
        raise r.lacks(f"a member of the packed struct {place.type} that is not aligned")
    pointer = in_units(r.b, place.pointer, unit, offset)
    return Place(pointer, type_, place.subscripts if is_inside else None, place.inner + offset)


def load(r: Storage, place: Place) -> Any:
    leaves = r.leaves(place.type)
    if not leaves:
        return ()

    def read(targets: list[Any]) -> Any:
        if isinstance(targets[0], Registers):
            return whole_of(place.type, _read_registers(r, targets[0], place))
        pieces = _Elements(r, targets, place).read()
        is_given = targets[0].origin is None and targets[0].flat is not None
        if is_given and any(isinstance(leaf.type, nodes.PointerType) for leaf in leaves):
            raise r.lacks(f"a pointer that is read from {targets[0].name}")
        return whole_of(place.type, [_item(r, pieces, leaf.offset, leaf.type) for leaf in leaves])

    return for_each_target(r, place.pointer, read, place.type)


def store(r: Storage, place: Place, item: Any) -> None:
    items = dict(zip(r.leaves(place.type), parts_of(item), strict=True))

    def write(targets: list[Any]) -> Any:
        if isinstance(targets[0], Registers):
            _write_registers(r, targets[0], place, items)
        else:
            _Elements(r, targets, place).write(
                {leaf.offset: _number(r, part) for leaf, part in items.items()}
            )
        return ()

    if items:
        for_each_target(r, place.pointer, write, nodes.VOID)


def atomic(r: Storage, place: Place, use: Callable[[Access], Value]) -> Any:
    """`use` is given the element, whose dtype may be another of the same size."""

    def update(targets: list[Any]) -> Value:
        if isinstance(targets[0], Registers):
            raise r.b.error(f"{targets[0].name} is local to one thread, so it needs no atomics")
        elements = _Elements(r, targets, place)
        if elements.size != place.type.size:
            raise r.lacks(f"an atomic on {place.type} in an array of {elements.view.dtype}")
        access = elements.access(0, write=True)
        # The op is built for an array of the pointer's own dtype, and is then given the real one.
        base = Value(replace(access.view.base.type, dtype=dtype_of(place.type)))
        with r.b.inside([]) as region:
            result = use(replace(access, view=replace(access.view, base=base)))
        r.b.region += (replace(op, access=access) if isinstance(op, ops.Atomic) else op for op in region)
        return result

    return for_each_target(r, place.pointer, update, place.type)


def flat_view(r: Storage, pointer: Pointer, dtype: DType) -> tuple[View, Value]:
    """The array that a pointer is in, and its index there."""
    groups = _groups(r, pointer)
    if len(groups) != 1 or not isinstance(groups[0][0], Memory):
        raise r.lacks("this use of a pointer that may be null, or may point to memory of several kinds")
    view = _chosen_view(r, groups[0], pointer.which, dtype)
    if view.dtype is not dtype:
        raise r.lacks(f"this use of {view.name}, an array of {view.dtype}, as {dtype}")
    return view, objects.narrowed(r.b, in_units(r.b, pointer, dtype.itemsize).offset)


# Pointers with several targets


def _groups(r: Storage, pointer: Pointer) -> list[list[Any]]:
    """One op can serve all the arrays of one space and dtype."""
    if len(pointer.targets) == 1:
        return [list(pointer.targets)]
    groups: dict[object, list[Target]] = {}
    for target in sorted(pointer.targets, key=lambda target: -r.numbers[target]):
        view = target.flat if isinstance(target, Memory) else None
        kind = None if view is None else (view.space, view.dtype, alignment_of(view))
        if pointer.which.constant in (None, r.numbers[target]):
            groups.setdefault(kind or target, []).append(target)
    return list(groups.values()) or [[None]]


def _is_among(r: Storage, which: Value, targets: list[Target]) -> Value:
    return reduce(r.b.either, (r.b.apply("eq", which, r.numbers[target]) for target in targets))


def for_each_target(r: Storage, pointer: Pointer, use: Callable[[list[Any]], Any], result: nodes.Type) -> Any:
    """Branches on where the pointer points, unless that is known."""

    def among(groups: list[list[Target]]) -> Any:
        first, *others = groups
        if first == [None]:
            r.b.check(FALSE, "assert", ("this pointer is null, or has not been set",))
            return r.zero(result)
        if not others:
            return use(first)
        then, otherwise = partial(use, first), partial(among, others)
        return r.branch(_is_among(r, pointer.which, first), then, otherwise)

    return among(_groups(r, pointer))


def _chosen_view(r: Storage, targets: list[Memory], which: Value, wanted: DType) -> View:
    first = r.view_of(targets[0], wanted)
    if len(targets) == 1:
        return first
    rest = partial(_chosen_view, r, targets[1:], which, wanted)
    view: View = choose(r.b, _is_among(r, which, [targets[0]]), lambda: first, rest)
    return replace(view, name=" or ".join(target.name for target in reversed(targets)))


# Bits


def _number(r: Storage, item: Any) -> Value:
    return r.as_integer(item) if isinstance(item, Pointer) else item


def _item(r: Storage, pieces: Pieces, offset: int, type_: nodes.Type) -> Any:
    number = assembled(r.b, pieces, offset, dtype_of(type_))
    return r.as_pointer(number, type_.pointee) if isinstance(type_, nodes.PointerType) else number


def assembled(b: Builder, pieces: Pieces, offset: int, dtype: DType) -> Value:
    """The number whose bytes start at `offset`. Bytes that no piece has are zero."""
    if (same := pieces.get(offset)) is not None and same.dtype is dtype:
        return same
    word, terms = UNSIGNED[dtype.itemsize], []
    for start in range(offset - 7, offset + dtype.itemsize):
        if (piece := pieces.get(start)) is None or start + piece.dtype.itemsize <= offset:
            continue
        bits = bits_of(b, piece)
        if start < offset:
            bits = b.apply("shr", bits, 8 * (offset - start))
        bits = b.cast(bits, word)
        terms.append(b.cast(b.apply("shl", bits, 8 * (start - offset)), word) if start > offset else bits)
    return from_bits(b, reduce(partial(b.apply, "or"), terms) if terms else constant(0, word), dtype)


def scattered(b: Builder, value: Value) -> list[Value]:
    return [b.make(ops.Pick, Type(value.dtype), value, (register,)) for register in range(value.shape[0])]


def _positions(b: Builder, count: int) -> Value:
    return b.make(ops.Table, Type(i32, (count,)), tuple(range(count)))


# Arrays


class _Elements:
    """The elements that an object lies in."""

    def __init__(self, r: Storage, targets: list[Memory], place: Place) -> None:
        if not isinstance(targets[0], Memory):
            raise r.lacks("a function that is read as data")
        self.r, self.b, self.targets, self.place = r, r.b, targets, place
        self.view = _chosen_view(r, targets, place.pointer.which, objects.carrier(place.type))
        self.size = self.view.dtype.itemsize
        self.are_whole = place.type.alignment >= self.size

    def access(self, element: int, write: bool, count: int = 1) -> Access:
        """The object's element with this number, and those after it."""
        b, place, view, target = self.b, self.place, self.view, self.targets[0]
        if place.subscripts is not None and target.shaped and len(place.subscripts) == target.rank:
            view, inner = target.shaped, [b.index(place.inner // self.size + element)]
            indices = [*place.subscripts, *inner][: view.rank]
        else:
            first = in_units(b, place.pointer, self.size, element * self.size).offset
            indices = [objects.narrowed(b, first)]
        mask = TRUE
        if count > 1:
            mask = self._aligned(indices[-1] if view.rank == 1 else self._flat_index(element), count)
            last = indexing.integer_index(b, indices[-1])
            indices[-1] = b.compute("add", Type(last.dtype), [last, _positions(b, count)])
        if write and view.space == "constant":
            raise b.error(f"{view.name} is a constant, so it cannot be written")
        access = indexing.element(b, view, indices, write)
        volatile, cache = (
            place.is_volatile and view.space != "local",
            b.cache if view.space == "global" else "",
        )
        return replace(access, mask=mask, vector=count, volatile=volatile, cache=cache)

    def _flat_index(self, element: int) -> Value:
        return in_units(self.b, self.place.pointer, self.size, element * self.size).offset

    def _aligned(self, index: Value, count: int) -> Value:
        """A GPU would end the notebook's CUDA context at a misaligned vector, so that is skipped."""
        nbytes, skew = count * self.size, self.view.buffers[0].misalignment
        from_boundary = objects.plus(self.b, index, constant(skew // self.size, i64))
        is_whole = objects.divides(self.b, count, from_boundary)
        message = (
            f"misaligned address: a {self.place.type.spelling} must start at a multiple of {nbytes} bytes, ",
            f"which is {count} elements, but this one starts at element ",
            Field(index),
            f" of {self.view.name}"
            + (f", which itself starts {skew} bytes after a multiple of 16" if skew else ""),
        )
        hint = (
            f"Start each access at a multiple of {count} elements, and pad each row to such a length.\n"
            "Or move the elements before the first aligned one, and those after the last, one at a time."
        )
        self.b.check(is_whole, "assert", message, hint)
        return is_whole

    def _runs(self) -> Iterator[tuple[int, int]]:
        """The first element and the length of each access. Padding is left out."""
        type_, size = self.place.type, self.size
        used = {
            at // size for leaf in type_.leaves for at in range(leaf.offset, leaf.offset + leaf.type.size)
        }
        has_vectors = self.view.space in ("global", "shared")
        count = min(type_.alignment, alignment_of(self.view)) // size if has_vectors else 1
        wanted = min(type_.alignment, objects.WIDEST_VECTOR_BYTES) // size
        if count < wanted and len(self.view.buffers) == 1 and self.view.buffers[0].misalignment:
            # The accesses are narrower than C++ says, but CUDA's own would fault.
            self._aligned(self._flat_index(0), wanted)
        for first in range(0, type_.size // size, count):
            run = [element for element in range(first, first + count) if element in used]
            if len(run) == count and not self.place.is_volatile:
                yield first, count
            else:
                yield from ((element, 1) for element in run)

    def read(self) -> Pieces:
        b, pieces = self.b, {}
        if not self.are_whole:
            return {leaf.offset: self._read_part(leaf) for leaf in self.place.type.leaves}
        for first, count in self._runs():
            loaded = arrays.load(b, self.access(first, False, count))
            for element, value in enumerate(scattered(b, loaded) if count > 1 else [loaded], first):
                pieces[element * self.size] = value
        return pieces

    def _read_part(self, leaf: nodes.Leaf) -> Value:
        b, size = self.b, self.size
        byte = in_units(b, self.place.pointer, 1, leaf.offset).offset
        if leaf.type.size > self.place.type.alignment:
            raise self.r.lacks(f"a packed struct in an array of {self.view.dtype}")
        word = arrays.load(b, indexing.element(b, self.view, [objects.quotient(b, byte, size)], write=False))
        shift = b.apply("mul", b.compute("and", Type(i64), [byte, size - 1]), 8)
        return from_bits(
            b, b.compute("shr", Type(UNSIGNED[size]), [bits_of(b, word), shift]), dtype_of(leaf.type)
        )

    def write(self, pieces: Pieces) -> None:
        if not self.are_whole:
            target, dtype = self.targets[0], objects.carrier(self.place.type)
            if target.origin is not None:
                raise Narrower(target.origin, dtype)
            what = f"a store of {self.place.type} into {self.view.name}, an array of {self.view.dtype}"
            raise NarrowStore(self.r.lacks(what).message, self.b.span, target.name, dtype)
        for first, count in self._runs():
            offsets = range(first * self.size, (first + count) * self.size, self.size)
            values = [assembled(self.b, pieces, offset, self.view.dtype) for offset in offsets]
            stored = gathered(self.b, values) if count > 1 else values[0]
            arrays.store(self.b, self.access(first, True, count), stored)


# Registers


def _candidates(r: Storage, target: Registers, place: Place) -> list[tuple[int, Value]]:
    """Where in the object the place may be, and the condition for each."""
    b, pointer, last = r.b, place.pointer, target.size - place.type.size
    if (
        pointer.offset.constant is not None
        and 0 <= (start := int(pointer.offset.constant) * pointer.unit) <= last
    ):
        return [(start, TRUE)]
    pointers = {cell.offset for cell in target.cells if isinstance(cell.type, nodes.PointerType)}
    starts = [
        start
        for start in range(0, last + 1, pointer.unit)
        if all(
            (start + leaf.offset & -8 in pointers) == isinstance(leaf.type, nodes.PointerType)
            for leaf in place.type.leaves
        )
    ]
    found = [(start, b.apply("eq", pointer.offset, start // pointer.unit)) for start in starts]
    is_inside = reduce(b.either, (test for _, test in found), FALSE)
    b.check(is_inside, "index", (f"this access is outside {target.name}, which has {target.size} bytes",))
    return found


def _overlapped(target: Registers, start: int, size: int) -> list[nodes.Leaf]:
    if len(target.cells) == 1:
        return list(target.cells)
    return [cell for cell in target.cells if start - cell.type.size < cell.offset < start + size]


def _cell(r: Storage, target: Registers, cell: nodes.Leaf) -> Any:
    if (key := target.key(cell)) not in r.control.state.names:
        raise r.b.error(f"this points to {target.name}, which no longer exists")
    r.read.add(key)
    return r.control.state.names[key]


def _converted(r: Storage, items: dict[int, Any], offset: int, type_: nodes.Type) -> Any:
    """The number or the pointer at an offset among others."""
    if isinstance(same := items.get(offset), Pointer) and isinstance(type_, nodes.PointerType):
        return in_units(r.b, same, unit_of(type_.pointee))
    near = (at for at in range(offset - 7, offset + type_.size) if at in items)
    return _item(r, {at: _number(r, items[at]) for at in near}, offset, type_)


def _read_registers(r: Storage, target: Registers, place: Place) -> list[Any]:
    found = None
    for start, is_here in _candidates(r, target, place):
        held = {cell.offset: _cell(r, target, cell) for cell in _overlapped(target, start, place.type.size)}
        here = [_converted(r, held, start + leaf.offset, leaf.type) for leaf in place.type.leaves]
        found = here if found is None else list(map(partial(objects.selected, r.b, is_here), here, found))
    return found or list(parts_of(r.zero(place.type)))


def _write_registers(r: Storage, target: Registers, place: Place, items: dict[nodes.Leaf, Any]) -> None:
    for start, is_here in _candidates(r, target, place):
        given = {start + leaf.offset: item for leaf, item in items.items()}
        for cell in _overlapped(target, start, place.type.size):
            if cell.offset < start or cell.offset + cell.type.size > start + place.type.size:
                raise Narrower(target.origin, objects.carrier(place.type))
            key, item = target.key(cell), _converted(r, given, cell.offset, cell.type)
            if is_here is not TRUE:
                item = objects.selected(r.b, is_here, item, _cell(r, target, cell))
            if isinstance(item, Value) and not item.name and item.constant is None and not r.frame.is_library:
                item.name = key
            r.written.add(key)
            r.control.state.names[key] = objects.for_joining(r.b, item)
