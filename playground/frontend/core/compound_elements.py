"""Reads and writes the elements of arrays that are made of parts: complex ones, and those of another view."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from playground.ir.types import UNSIGNED, CompoundDType, DType, boolean, u8
from playground.ir.values import Operand, Value, View

from . import indexing
from .builder import Builder
from .builtins.complexes import convert
from .compounds import Complex, CompoundArray, NarrowedArray
from .indexing import SliceKey
from .items import describe

# These index one plain array.
Read = Callable[[View, list[Any]], Any]
Write = Callable[[View, list[Any], Any], None]


def bits_of(b: Builder, value: Value) -> Value:
    return b.cast(value, u8) if value.dtype is boolean else b.bitcast(value, UNSIGNED[value.dtype.itemsize])


def from_bits(b: Builder, word: Value, dtype: DType) -> Value:
    """The number that the low bytes of `word` hold."""
    low = b.cast(word, UNSIGNED[dtype.itemsize])
    return b.cast(low, boolean) if dtype is boolean else b.bitcast(low, dtype)


def read_compound(b: Builder, array: CompoundArray, keys: list[Any], read: Read) -> Any:
    parts = [read(view, keys) for view in array.views]
    if isinstance(parts[0], View):
        return replace(array, views=tuple(parts))
    if array.dtype.kind == "complex":
        return Complex(*parts)
    if isinstance(array.dtype, CompoundDType):
        raise _only_for_drawing(b)
    # A GPU is little-endian: the first part has the lowest bits.
    word, width = UNSIGNED[array.dtype.itemsize], 8 * parts[0].dtype.itemsize
    shifted = (b.apply("shl", b.cast(bits_of(b, part), word), at * width) for at, part in enumerate(parts))
    return from_bits(b, reduce(lambda low, high: b.apply("or", low, high), shifted), array.dtype)


def write_compound(b: Builder, array: CompoundArray, keys: list[Any], item: Any, write: Write) -> None:
    parts: list[Any]
    if isinstance(item, CompoundArray) and (item.dtype, len(item.views)) == (array.dtype, len(array.views)):
        parts = list(item.views)
    elif isinstance(array.dtype, CompoundDType) and array.dtype.kind != "complex":
        raise _only_for_drawing(b)
    elif isinstance(array.dtype, CompoundDType) and isinstance(item, Operand | Complex):
        parts = list(convert(b, item, array.dtype).parts())
    elif isinstance(item, Operand):
        word, dtype = bits_of(b, b.cast(item, array.dtype)), array.views[0].dtype
        shifts = (8 * dtype.itemsize * at for at in range(len(array.views)))
        parts = [from_bits(b, b.apply("shr", word, shift), dtype) for shift in shifts]
    else:
        raise b.error(f"{describe(item)} cannot be stored in {describe(array)}")
    for view, part in zip(array.views, parts, strict=True):
        write(view, keys, part)


def _only_for_drawing(b: Builder) -> Exception:
    return b.error(
        "a generator's state can only be drawn from", "Write xoroshiro128p_uniform_float32(states, index)."
    )


def read_narrowed(b: Builder, array: NarrowedArray, keys: list[Any], read: Read) -> Any:
    view, count = array.view, array.view.dtype.itemsize // array.dtype.itemsize
    if len(keys) < view.rank or keys[-1] == SliceKey():
        return replace(array, view=read(view, keys))
    if any(isinstance(key, SliceKey) for key in keys):
        raise b.error(f"{describe(array)} cannot be sliced along its last axis", "Slice it before .view().")
    index = indexing.element_index(b, keys[-1], b.times(view.shape[-1], count))
    # An index that is still negative is a fault, and must not count from the end again.
    place = b.select(b.apply("lt", index, 0), view.shape[-1], b.apply("floor_div", index, count))
    word = bits_of(b, read(view, [*keys[:-1], place]))
    shift = b.apply("mul", b.apply("floor_mod", index, count), 8 * array.dtype.itemsize)
    return from_bits(b, b.apply("shr", word, b.cast(shift, word.dtype)), array.dtype)
