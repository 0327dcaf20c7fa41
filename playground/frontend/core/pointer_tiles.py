"""Triton's pointers: one pointer, a tile of them, and a block pointer or tensor descriptor.

An array argument is seen as the flat run of elements from its lowest address to its highest. A pointer is
that run and an offset, so each access is a checked gather or scatter:

    tl.load(x + offsets, mask, other)      Load(Access(x, (offsets,), mask), other)

The run of a slice has gaps, which hold elements that are not its own. Those of `a[:, :3]`, with rows of 8,
are where `offset % 8 >= 3`. A fault is reported for them too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from playground.ir import arrays, ops, tile_indices
from playground.ir.signature import PointerFacts
from playground.ir.types import UNSIGNED, DType, Number, Shape, Type, boolean, i32, i64, u8
from playground.ir.values import TRUE, Access, Field, Operand, Value, View

from . import indexing
from .builder import Builder
from .items import Composite
from .pointers import Pointer


@dataclass(frozen=True)
class PointerTile(Pointer):
    """One pointer, or with a tile of offsets a tile of them."""

    varying = ("array", "offset", "gaps")
    dtype: DType
    # Its strides are the periods of the array's gaps, longest first, and its shape says how much of each
    # period is used. As a view, it stays constant in a loop that only moves the pointer.
    gaps: View | None = None

    def __str__(self) -> str:
        if self.offset.shape:
            return f"a tile of pointers to {self.dtype} with shape {self.offset.shape}"
        return f"a pointer to {self.dtype}"

    def at(self, offset: Value) -> Self:
        return replace(self, offset=offset)

    def plus(self, b: Builder, count: Operand, backward: bool = False) -> Self:
        """Addresses have 64 bits, so this never wraps. It takes 32 where the launch allows that."""
        count = b.value(count)
        if count.dtype.is_float:
            raise b.error(
                f"a pointer moves by a whole number of elements, but this is {count.dtype}",
                "Use // for integer division, or convert with .to(tl.int32).",
            )
        if self.offset.constant == 0 and not (backward or self.offset.shape):
            return self.at(
                b.converted(count, Type(i32 if i32.holds(count.dtype.highest) else i64, weak=True))
            )
        return self.at(b.exactly("sub" if backward else "add", (self.offset, count)))


def parameter(b: Builder, name: str, array: View, facts: PointerFacts) -> tuple[PointerTile, list[Value]]:
    """The pointer to an argument's first element, and the inputs that say how the array lies."""
    start, inputs = Value(Type(i32, weak=True), constant=0), []

    def given(suffix: str) -> Value:
        inputs.append(Value(Type(b.index_dtype), f"{name}.{suffix}"))
        return inputs[-1]

    if facts.is_shifted:
        array = replace(array, name=name, offset=given("lowest"), shape=(given("span"),))
        start = b.converted(given("origin"), Type(b.index_dtype, weak=True))
    # A pointer may be chosen among the launch's arrays, so each has as many gaps as any other.
    unused = (b.index(b.index_dtype.highest),) * (facts.most_gaps - facts.gaps)
    used, periods = ([given(f"{what}{n}") for n in range(facts.gaps)] for what in ("used", "period"))
    gaps = replace(array, shape=(*unused, *used), strides=(*unused, *periods)) if facts.most_gaps else None
    return PointerTile(array, start, array.dtype, gaps=gaps), inputs


# Accesses


def _access(b: Builder, pointer: PointerTile, offset: Value, mask: Value, write: bool) -> Access:
    array = pointer.array
    shape, (offset, mask) = b.broadcast_together([offset, mask])
    access = indexing.element(b, array, [b.broadcast(offset, shape)], write)
    if (is_own := _is_own(b, pointer.gaps, access.indices[0])) is not TRUE:
        is_outside = b.apply("not", arrays.within(b, access.indices[0], array.shape[0]))
        is_harmless = b.either(b.apply("not", mask), b.either(is_outside, is_own))
        b.emit(
            ops.Check,
            is_harmless,
            "index",
            (
                f"{array.name} + ",
                Field(access.indices[0]),
                f" lies in a gap between the elements of {array.name}",
            ),
            verb="writes it" if write else "reads it",
            hint="The array is not contiguous. Use its own strides, and mask each axis by its own length.",
        )
        mask = b.both(mask, is_harmless) if write else mask
    return replace(access, mask=TRUE if mask.constant else mask)


def _is_own(b: Builder, gaps: View | None, offset: Value) -> Value:
    is_own = TRUE
    for used, period in zip(gaps.shape, gaps.strides, strict=True) if gaps else ():
        if period.constant is None:
            word = UNSIGNED[max(offset.dtype.itemsize, period.dtype.itemsize)]
            offset = b.raw("trunc_mod", Type(word, offset.shape), b.cast(offset, word), b.cast(period, word))
            is_own = b.both(is_own, b.apply("lt", offset, b.cast(used, word)))
    return is_own


def _as_bits(b: Builder, value: Value) -> Value:
    return b.cast(value, u8) if value.dtype is boolean else b.bitcast(value, UNSIGNED[value.dtype.itemsize])


def _from_bits(b: Builder, bits: Value, dtype: DType) -> Value:
    bits = b.coerce(bits, UNSIGNED[dtype.itemsize])
    return b.cast(bits, boolean) if dtype is boolean else b.bitcast(bits, dtype)


def _parts(b: Builder, pointer: PointerTile) -> list[tuple[Value, int]]:
    """For a pointee of one or more of the array's elements: the offset of each, and its lowest bit."""
    size = pointer.array.dtype.itemsize
    if (count := pointer.dtype.itemsize // size) == 1:
        return [(pointer.offset, 0)]
    first = b.exactly("mul", (pointer.offset, count))
    return [(b.exactly("add", (first, n)), 8 * size * n) for n in range(count)]


def load(b: Builder, pointer: PointerTile, mask: Value, other: Value, volatile: bool = False) -> Value:
    held, dtype = pointer.array.dtype, pointer.dtype
    if other.shape:
        pointer = pointer.at(b.broadcast(pointer.offset, b.common_shape([pointer.offset.shape, other.shape])))

    def read(offset: Value, padding: Operand = 0) -> Value:
        return arrays.load(b, replace(_access(b, pointer, offset, mask, False), volatile=volatile), padding)

    if dtype is held:
        return read(pointer.offset, other)
    if (count := held.itemsize // dtype.itemsize) > 1:
        word = _as_bits(b, read(b.apply("floor_div", pointer.offset, count)))
        lowest_bit = b.apply("mul", b.apply("floor_mod", pointer.offset, count), 8 * dtype.itemsize)
        bits = b.apply("shr", word, b.cast(lowest_bit, word.dtype))
    else:
        wide = UNSIGNED[dtype.itemsize]
        parts = [b.apply("shl", b.cast(_as_bits(b, read(at)), wide), bit) for at, bit in _parts(b, pointer)]
        bits = reduce(lambda low, high: b.apply("or", low, high), parts)
    return b.select(mask, _from_bits(b, bits, dtype), other)


def store(b: Builder, pointer: PointerTile, mask: Value, value: Value) -> None:
    held = pointer.array.dtype
    if pointer.dtype.itemsize < held.itemsize:
        raise _wrong_width(b, pointer)
    for offset, bit in _parts(b, pointer):
        part = (
            value if pointer.dtype is held else _from_bits(b, b.apply("shr", _as_bits(b, value), bit), held)
        )
        arrays.store(b, _access(b, pointer, offset, mask, write=True), part)


def atomic(
    b: Builder,
    operation: str,
    pointer: PointerTile,
    mask: Value,
    operands: Sequence[Value],
    scope: ops.Scope,
    order: ops.Order,
) -> Value:
    held = pointer.array.dtype
    if pointer.dtype is not held and (pointer.dtype.bits != held.bits or held.bits < 32):
        raise _wrong_width(b, pointer)
    access = _access(b, pointer, pointer.offset, mask, write=True)
    return arrays.atomic(b, operation, access, operands, scope, order, pointer.dtype)


def _wrong_width(b: Builder, pointer: PointerTile) -> Exception:
    array = pointer.array
    return b.error(
        f"{array.name} holds {array.dtype}, so a pointer to {pointer.dtype} cannot change it like this",
        f"Pass a view of the array whose dtype is {pointer.dtype.numpy.name}.",
    )


# Blocks


@dataclass(frozen=True)
class BlockPointer(Composite):
    """A block of a strided tensor. A tensor descriptor is one whose offsets come with each access."""

    varying = ("tensor", "gaps", "offsets")
    # The pointer's array, followed by the tensor: its offset, shape and strides. As views, they stay
    # constant in a loop that only advances the offsets.
    tensor: tuple[View, View]
    gaps: View | None
    offsets: tuple[Value, ...] | None
    dtype: DType
    block_shape: Shape
    padding: Number = 0

    def __str__(self) -> str:
        kind = "tensor descriptor" if self.offsets is None else "block pointer"
        return f"a {kind} of {self.dtype} with block shape {self.block_shape}"

    @classmethod
    def of(
        cls,
        base: PointerTile,
        shape: Sequence[Value],
        strides: Sequence[Value],
        offsets: tuple[Value, ...] | None,
        block_shape: Shape,
        padding: Number = 0,
    ) -> BlockPointer:
        tensor = replace(base.array, offset=base.offset, shape=tuple(shape), strides=tuple(strides))
        return cls((base.array, tensor), base.gaps, offsets, base.dtype, block_shape, padding)

    def is_like(self, other: object) -> bool:
        return isinstance(other, BlockPointer) and (str(self), repr(self.padding)) == (
            str(other),
            repr(other.padding),
        )

    def elements(
        self, b: Builder, offsets: Sequence[Value], checked: Sequence[int]
    ) -> tuple[PointerTile, Value]:
        """The pointers to the block at these offsets, and which are in the shape along the `checked` axes."""
        (array, tensor), rank = self.tensor, len(self.block_shape)
        pointer, mask = PointerTile(array, tensor.offset, self.dtype, gaps=self.gaps), TRUE
        for axis, (start, length) in enumerate(zip(offsets, self.block_shape, strict=True)):
            may_be_negative = start.constant is None or start.constant < 0
            if start.constant is None and not start.shape and not b.is_refuted("is not negative"):
                start, may_be_negative = (
                    b.speculate(b.raw("cast", start.type, start), "is not negative"),
                    False,
                )
            along = tuple(length if each == axis else 1 for each in range(rank))
            index = b.exactly("add", (start, tile_indices.iota(b, along, axis)))
            if axis in checked:
                mask = b.both(mask, b.apply("lt", index, tensor.shape[axis]))
                mask = b.both(mask, b.apply("ge", index, 0)) if may_be_negative else mask
            stride = tensor.strides[axis]
            pointer = pointer.plus(b, index if stride.constant == 1 else b.exactly("mul", (index, stride)))
        return pointer, mask
