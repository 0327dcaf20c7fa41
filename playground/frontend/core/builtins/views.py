"""Other ways to see an array's memory: in another shape or dtype. Also the tables that are constants."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from playground.frontend.core import allocation, compounds, indexing, ownership
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import Complex, CompoundArray, NarrowedArray
from playground.frontend.core.items import ConstantArray, describe
from playground.ir import arrays
from playground.ir.faults import fields_of, format_message, shape_message
from playground.ir.types import Buffer, CompoundDType, DType, Type, boolean, i64
from playground.ir.values import TRUE, Field, Message, Operand, Value, View

from .arithmetic import operate
from .table import MEMBERS, Indices, builtin, flatten

AnyArray = View | CompoundArray


def _each_part(array: AnyArray, change: Callable[[View], View]) -> AnyArray:
    if isinstance(array, View):
        return change(array)
    return replace(array, views=tuple(map(change, array.views)))


def _required(b: Builder, view: View, holds: Value, message: Message) -> View:
    """The view, which is a fault to make and is never accessed unless something holds."""
    if holds.constant is False and all(value.constant is not None for value in fields_of(message)):
        raise b.error(format_message(message, lambda value: value.constant or 0))
    b.check(holds, "slice", message)
    return replace(view, valid=b.both(view.valid, holds))


def _reshaped(b: Builder, view: View, wanted: list[Value], unit: int) -> View:
    """`unit` is the distance between neighbouring elements."""
    ownership.require_whole_array(b, view, write=False)
    size, is_dense = indexing.size(b, view), TRUE
    for axis, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        dense = reduce(b.times, view.shape[axis + 1 :], b.index(unit))
        if stride is not dense and (stride.constant is None or stride.constant != dense.constant):
            is_dense = b.both(is_dense, b.either(b.apply("le", extent, 1), b.apply("eq", stride, dense)))
    is_dense = is_dense if is_dense.constant else b.either(b.apply("eq", size, 0), is_dense)
    view = _required(b, view, is_dense, (f"{view.name} is not contiguous, so it cannot be reshaped",))
    if len(wanted) == 1 and wanted[0].constant == -1:
        return replace(view, shape=(size,), strides=(b.index(unit),))
    # Each length is at most the size, so that the product in 64 bits cannot wrap round to it.
    known = [b.cast(extent, i64) for extent in wanted if extent.constant != -1]
    product, fits = b.cast(1, i64), TRUE
    for extent in known:
        is_small = b.both(b.apply("ge", extent, 0), b.apply("le", extent, b.index_dtype.highest))
        product = b.apply("mul", product, extent)
        fits = b.both(fits, b.both(is_small, b.apply("le", product, b.index_dtype.highest)))
    rest = b.raw("floor_div", Type(i64), b.cast(size, i64), product) if len(known) < len(wanted) else 1
    fits = b.both(fits, b.apply("eq", b.apply("mul", product, rest), size))
    message = (
        f"{view.name} has ",
        Field(size),
        " elements, so it cannot have shape ",
        *shape_message(wanted),
    )
    shape = tuple(b.cast(rest if extent.constant == -1 else extent, b.index_dtype) for extent in wanted)
    strides = tuple(reduce(b.times, shape[axis + 1 :], b.index(unit)) for axis in range(len(shape)))
    return replace(_required(b, view, fits, message), shape=shape, strides=strides)


@builtin(".reshape", member_of=(View, CompoundArray))
def _reshape(b: Builder, array: AnyArray, shape: Indices, *more: Operand) -> AnyArray:
    wanted = [indexing.scalar_index(b, indexing.integer_index(b, extent)) for extent in (*shape, *more)]
    if sum(extent.constant == -1 for extent in wanted) > 1:
        raise b.error("only one length of a shape can be -1")
    unit = 1 if isinstance(array, View) else len(array.views)
    return _each_part(array, lambda view: replace(_reshaped(b, view, wanted, unit), name=b.span.text))


@builtin(".ravel", member_of=(View, CompoundArray))
@builtin(".flat", member_of=(View, CompoundArray), is_property=True)
def _ravel(b: Builder, array: AnyArray) -> AnyArray:
    first = array if isinstance(array, View) else array.views[0]
    return array if first.rank == 1 else _reshape(b, array, (-1,))


@builtin(".view", member_of=(View, CompoundArray))
def _view(b: Builder, array: AnyArray, dtype: DType) -> AnyArray | NarrowedArray:
    if dtype is array.dtype:
        return array
    if isinstance(array, CompoundArray):
        return _view(b, _interleaved(b, array), dtype)
    ownership.require_whole_array(b, array, write=False)
    view, have, need = replace(array, name=b.span.text), array.dtype.itemsize, dtype.itemsize
    if have != need:
        view = _with_dense_rows(b, view, 1, array.name)
    if need > have:
        is_whole = b.apply("eq", b.apply("floor_mod", view.shape[-1], need // have), 0)
        message = (
            f"{array.name} has length ",
            Field(view.shape[-1]),
            f", which is no whole number of {dtype}",
        )
        view = _required(b, view, is_whole, message)
    if isinstance(dtype, CompoundDType):
        parts = _view(b, view, dtype.part)
        if not isinstance(parts, View):
            raise b.error(f"only an array of {dtype.part} can be viewed as {dtype}")
        return compounds.grouped(b, parts, 2, dtype)
    if view.rank == 1 and [(each.space, each.shape) for each in view.buffers] == [("shared", None)]:
        return _in_dynamic_shared_memory(b, view, dtype)
    if array.dtype is boolean:
        raise b.error(
            f"{array.name} holds bools, which a kernel reads as 0 or 1, so it cannot see their bytes",
            "Make the view on the host, as in mask.view(np.uint8). Declare an array of your own as u8.",
        )
    if need < have:
        return NarrowedArray(view, dtype)
    return CompoundArray((view,), dtype) if need == have else compounds.grouped(b, view, need // have, dtype)


def _with_dense_rows(b: Builder, view: View, unit: int, name: str) -> View:
    """Requires that neighbours along the last axis are `unit` elements apart."""
    if view.rank == 0:
        raise b.error("an array with no dimensions can be viewed only as a dtype of the same size")
    is_dense = b.either(b.apply("le", view.shape[-1], 1), b.apply("eq", view.strides[-1], unit))
    return _required(b, view, is_dense, (f"the last axis of {name} is not contiguous",))


def _interleaved(b: Builder, array: CompoundArray) -> View:
    """The parts, as the one array that they were cut from."""
    first, count = array.views[0], len(array.views)
    if count == 1:
        return first
    first = _with_dense_rows(b, first, count, first.name)
    shape = (*first.shape[:-1], b.times(first.shape[-1], count))
    return replace(first, shape=shape, strides=(*first.strides[:-1], b.index(1)))


def _in_dynamic_shared_memory(b: Builder, view: View, dtype: DType) -> View:
    """Arrays of all dtypes lie over those bytes, so this is a part of another of them."""
    start, length = (b.times(each, view.dtype.itemsize) for each in (view.offset, view.shape[0]))
    is_aligned = b.apply("eq", b.apply("floor_mod", start, dtype.itemsize), 0)
    message = (
        "a view as ",
        str(dtype),
        f" must start at a multiple of {dtype.itemsize} bytes, not at ",
        Field(start),
    )
    view = _required(b, view, is_aligned, message)
    offset, extent = (b.apply("floor_div", each, dtype.itemsize) for each in (start, length))
    whole = allocation.declare(b, view.buffers[0].name, "shared", dtype, (0,))
    strides = view.strides if dtype.itemsize == view.dtype.itemsize else whole.strides
    return replace(view, base=whole.base, offset=offset, shape=(extent,), strides=strides)


def _part(position: int) -> Callable[..., View]:
    def part(b: Builder, array: CompoundArray) -> View:
        if array.dtype.kind != "complex":
            raise b.error(f"{describe(array)} has no real and imaginary parts")
        return replace(array.views[position], name=b.span.text)

    return part


for _position, _name in enumerate((".real", ".imag")):
    builtin(_name, member_of=(CompoundArray,), is_property=True)(_part(_position))


def extents(b: Builder, array: CompoundArray | NarrowedArray) -> tuple[Operand, ...]:
    if isinstance(array, CompoundArray):
        return tuple(map(b.as_size, array.views[0].shape))
    *outer, last = map(b.as_size, array.view.shape)
    return (*outer, operate(b, "mul", last, array.view.dtype.itemsize // array.dtype.itemsize))


@builtin(".T", member_of=(CompoundArray,), is_property=True)
def _transposed(b: Builder, array: CompoundArray) -> AnyArray:
    return _each_part(array, lambda view: MEMBERS[View]["T"].function(b, view))


# Tables


def table_view(b: Builder, table: ConstantArray, name: str) -> AnyArray:
    """A constant array, which becomes part of the kernel's code."""
    values, dtype = table.values, table.dtype
    if isinstance(dtype, CompoundDType):
        values, dtype = values[..., None].view(dtype.part.numpy), dtype.part
    shape = [b.index(extent) for extent in values.shape]
    buffer = Buffer(name, "constant", dtype, shape=values.shape, contents=values)
    view = arrays.dense_view(b, buffer, shape)
    for earlier in b.declared[:-1]:
        if (known := earlier.type.points_to[0]).contents is not None and _is_same(known.contents, values):
            del b.declared[-1]
            view = replace(view, base=earlier)
            break
    return view if dtype is table.dtype else compounds.split_last_axis(b, view, 2, table.dtype)


def _is_same(a: Any, b: Any) -> bool:
    return bool((a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes())


@builtin("const.array_like", track="simt")
def _constant_array(b: Builder, array: AnyArray) -> AnyArray:
    if (array if isinstance(array, View) else array.views[0]).space != "constant":
        raise b.error(
            f"const.array_like() needs an array of the notebook, but is given {describe(array)}",
            "An argument needs no such call: index it as it is.",
        )
    return array


@builtin("numpy.array", "numpy.asarray")
def _array(b: Builder, values: Any, dtype: DType | None = None) -> ConstantArray:
    def on_host(item: Any) -> Any:
        if isinstance(item, tuple):
            return list(map(on_host, item))
        if isinstance(item, Complex):
            return item.dtype.numpy.type(complex(*map(on_host, item.parts())))
        return item.dtype.numpy.type(item.constant) if isinstance(item, Value) else item

    leaves = [
        part for leaf in flatten(values) for part in (leaf.parts() if isinstance(leaf, Complex) else [leaf])
    ]
    if not all(isinstance(leaf, Operand) and b.value(leaf).constant is not None for leaf in leaves):
        raise b.error(
            "kernels do not have arrays made at run time, so np.array() takes only constants",
            "A thread declares a local.array or a shared.array.",
        )
    try:
        return ConstantArray.of(np.array(on_host(values), dtype.numpy if dtype else None))
    except (ValueError, TypeError, OverflowError) as error:
        raise b.error(f"this array cannot be made: {error}") from None
