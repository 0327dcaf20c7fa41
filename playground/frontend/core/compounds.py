"""Numbers and arrays that the IR does not have, and that are made of parts which it does.

A complex number is two floats. An array of them is two views of one buffer, each of every other float:

    memory   re0 im0 re1 im1 re2 im2
    parts    re0     re1     re2
                 im0     im1     im2

An array of bytes that is viewed as u32 is four such views, whose elements are put together by shifts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from playground.ir.types import CompoundDType, DType, Shape, Space, complex64, complex128, f64
from playground.ir.values import Operand, Value, View, constant

from . import allocation
from .builder import Builder
from .items import Composite


@dataclass(frozen=True)
class Complex(Composite):
    varying = ("real", "imag")
    # Both have one type.
    real: Operand
    imag: Operand

    def __str__(self) -> str:
        return "a complex number"

    @property
    def dtype(self) -> CompoundDType:
        return complex64 if isinstance(self.real, Value) and self.real.dtype is not f64 else complex128

    def adopt(self, item: Any) -> Any:
        if not isinstance(item, Value):
            return Complex(item, 0.0) if isinstance(item, Operand) else item
        return Complex(item, replace(constant(0, item.dtype), type=item.type.reshaped(())))


@dataclass(frozen=True)
class CompoundArray(Composite):
    """Element `i` is made of element `i` of each of the parts, which have one shape."""

    varying = ("views",)
    views: tuple[View, ...]
    dtype: DType

    def __str__(self) -> str:
        first = self.views[0]
        seen_as = "" if isinstance(self.dtype, CompoundDType) else f"{first.dtype} viewed as "
        return f"a {first.rank}-D {first.space} array of {seen_as}{self.dtype}"


@dataclass(frozen=True)
class NarrowedArray(Composite):
    """An array whose elements are each seen as several smaller ones, along its last axis."""

    varying = ("view",)
    view: View
    dtype: DType

    def __str__(self) -> str:
        return f"a {self.view.rank}-D {self.view.space} array of {self.view.dtype} viewed as {self.dtype}"


def split_last_axis(b: Builder, view: View, count: int, dtype: DType) -> CompoundArray:
    """The array whose elements are the rows of `view`, which have `count` parts."""
    rows = replace(view, shape=view.shape[:-1], strides=view.strides[:-1])
    offsets = (b.plus(view.offset, b.times(part, view.strides[-1])) for part in range(count))
    return CompoundArray(tuple(replace(rows, offset=offset) for offset in offsets), dtype)


def declare(b: Builder, space: Space, dtype: DType, shape: Shape) -> View | CompoundArray:
    """A shared or local array of any dtype."""
    if not isinstance(dtype, CompoundDType):
        return allocation.declare(b, space, space, dtype, shape)
    if shape != (0,):
        return split_last_axis(b, allocation.declare(b, space, space, dtype.part, (*shape, 2)), 2, dtype)
    return grouped(b, allocation.declare(b, space, space, dtype.part, shape), 2, dtype)


def grouped(b: Builder, view: View, count: int, dtype: DType) -> CompoundArray:
    """Takes each run of `count` elements along the last axis as one."""
    (*outer, length), (*outer_strides, stride) = view.shape, view.strides
    rows = replace(
        view,
        shape=(*outer, b.apply("floor_div", length, count), b.index(count)),
        strides=(*outer_strides, b.times(stride, count), stride),
    )
    return split_last_axis(b, rows, count, dtype)
