"""Pointers. Each is an array and an offset into it, so its accesses are checked and proved like any other.

    p = pointers.to_element(b, a, [i, j])          &a[i][j]
    p = p.moved(b, n)                              p + n
    p = p.cast(b, f32, (4,))                       (float4*)p
    p.pointees(b)[p.offset]                        *p

With a tile of offsets, it is a tile of pointers into one array.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, Self

from playground.ir import arrays
from playground.ir.types import DType, Shape, i64, u64
from playground.ir.values import TRUE, Field, Value, View

from . import allocation
from .builder import Builder
from .items import Composite

_DYNAMIC_SHARED = "dynamic_shared"


@dataclass(frozen=True)
class Pointer(Composite):
    varying: ClassVar[tuple[str, ...]] = ("array", "offset")
    # The whole allocation, with one dimension.
    array: View
    # It counts pointees, which may be larger or smaller than the array's elements.
    offset: Value
    # The pointee is an array of this dtype and shape, or one number. With no dtype, the offset counts bytes.
    dtype: DType | None
    shape: Shape = ()

    def __str__(self) -> str:
        return "a pointer"

    @property
    def pointee_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize if self.dtype else 1

    def moved(self, b: Builder, count: Value, backward: bool = False, dtype: DType | None = i64) -> Self:
        """Adds in `dtype`; with None, in the dtype that the offset and the count promote to."""
        if dtype and self.offset.constant == 0 and not backward:
            return replace(self, offset=count)
        terms = (b.cast(each, dtype) if dtype else each for each in (self.offset, count))
        return replace(self, offset=b.apply("sub" if backward else "add", *terms))

    def pointees_in(self, b: Builder, nbytes: Value) -> Value:
        """A distance in bytes as a number of pointees. It is a fault if that is not a whole number."""
        return _scaled(b, nbytes, 1, self.pointee_bytes)

    def cast(self, b: Builder, dtype: DType | None, shape: Shape = ()) -> Self:
        """The same address with another pointee. It is a fault if the address is not aligned for that."""
        array, result = self.array, replace(self, dtype=dtype, shape=shape)
        if dtype and dtype is not array.dtype and array.space == "shared" and array.buffers[0].shape is None:
            array = dynamic_shared(b, dtype)
        offset = _scaled(b, self.offset, self.pointee_bytes, result.pointee_bytes)
        return replace(result, array=array, offset=offset)

    def address(self, b: Builder) -> Value:
        """In bytes, from the start of the allocation."""
        start = b.apply("mul", b.cast(self.array.offset, u64), self.array.dtype.itemsize)
        return b.apply("add", start, b.apply("mul", b.cast(self.offset, u64), self.pointee_bytes))

    def bytes_from(self, b: Builder, other: Pointer) -> Value:
        if other.array.buffers != self.array.buffers:
            raise b.error("pointers into different arrays cannot be compared or subtracted")
        return b.apply("sub", *(b.cast(each.address(b), i64) for each in (self, other)))

    @property
    def can_be_dereferenced(self) -> bool:
        """Only one number can be seen as another dtype, and only as one of the same width."""
        held = self.array.dtype
        is_punned = self.dtype is not None and self.dtype.bits == held.bits and math.prod(self.shape) == 1
        return self.dtype is held or is_punned

    def pointees(self, b: Builder) -> View:
        """The array with one pointee at each index of its first axis."""
        if not self.shape:
            return self.array
        (length,), (stride,) = self.array.shape, self.array.strides
        shape = (b.apply("floor_div", length, math.prod(self.shape)), *map(b.index, self.shape))
        strides = tuple(b.times(stride, math.prod(self.shape[axis:])) for axis in range(len(shape)))
        return replace(self.array, shape=shape, strides=strides)

    def require_inside(self, b: Builder, mask: Value) -> None:
        """Checks a tile of pointers. It is a fault if one that the mask selects is outside the array."""
        name, (length,) = self.array.name, self.array.shape
        harmless = b.either(b.apply("not", mask), arrays.within(b, self.offset, length))
        b.check(harmless, "index", (f"a pointer is outside {name}, whose size is ", Field(length)))

    def strided_view(self, b: Builder, shape: Sequence[Value], strides: Sequence[Value]) -> View:
        """The array that starts here. It is a fault if that reaches outside the allocation."""
        array, (length,), (unit,) = self.array, self.array.shape, self.array.strides
        last, fits = b.cast(self.offset, i64), b.apply("ge", self.offset, 0)
        for extent, stride in zip(shape, strides, strict=True):
            highest = b.cast(b.apply("max", b.apply("sub", extent, 1), 0), i64)
            last = b.apply("add", last, b.apply("mul", highest, stride))
            fits = reduce(b.both, [b.apply("ge", each, 0) for each in (extent, stride)], fits)
        fits = b.both(fits, b.apply("lt", last, length))
        b.check(fits, "slice", (f"this view reaches outside {array.name}, whose size is ", Field(length)))
        return replace(
            array,
            offset=b.times(self.offset, unit),
            shape=tuple(map(b.index, shape)),
            strides=tuple(b.times(stride, unit) for stride in strides),
            valid=fits,
        )


def to_element(b: Builder, view: View, indices: Sequence[Value] = ()) -> Pointer:
    """Missing indices are zero."""
    offset = b.index(0)
    for index, extent in zip((*indices, *[offset] * view.rank), view.shape, strict=False):
        if offset.constant != 0:
            index = b.apply("add", b.apply("mul", b.cast(offset, i64), extent), b.cast(index, i64))
        offset = index
    return Pointer(flattened(b, view), offset, view.dtype)


def flattened(b: Builder, view: View) -> View:
    """The elements of an array in row-major order. It is a fault if they do not lie in that order."""
    if view.rank == 1:
        return view
    is_dense, size = TRUE, b.index(1)
    for extent, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        fits = b.apply("eq", stride, size)
        is_dense = b.both(is_dense, fits if fits.constant else b.either(fits, b.apply("le", extent, 1)))
        size = b.times(size, extent)
    b.check(is_dense, "assert", (f"{view.name} is used as a flat slice, but its rows are not contiguous",))
    return replace(view, shape=(size,), strides=(b.index(1),), valid=b.both(view.valid, is_dense))


def dynamic_shared(b: Builder, dtype: DType) -> View:
    """All of the launch's dynamic shared memory. It is declared once for each dtype."""
    spanning = (base for base in b.declared if base.type.points_to[0].shape is None)
    declared = (base for base in spanning if (base.name, base.dtype) == (_DYNAMIC_SHARED, dtype))
    base = next(declared, None) or allocation.declare(b, _DYNAMIC_SHARED, "shared", dtype, (0,)).base
    length = b.apply("floor_div", b.special("dynamic_shared_bytes"), dtype.itemsize)
    return View(_DYNAMIC_SHARED, base, b.index(0), (length,), (b.index(1),))


def _scaled(b: Builder, offset: Value, factor: int, divisor: int) -> Value:
    common = math.gcd(factor, divisor)
    if factor != common:
        offset = b.apply("mul", b.cast(offset, i64), factor // common)
    if divisor != common:
        is_aligned = b.apply("eq", b.apply("floor_mod", offset, divisor // common), 0)
        b.check(is_aligned, "assert", (f"this pointer is not aligned to {divisor} bytes",))
        offset = b.apply("floor_div", offset, divisor // common)
    return offset
