"""Builds views of arrays, and the loads, stores and atomic updates of their elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from . import ops
from .builder import IRBuilder
from .types import Buffer, DType, Shape, Type
from .values import Access, Address, Operand, Value, View, constant

_INTEGER_ONLY_ATOMICS = ("and", "or", "xor", "inc", "dec")


def address_of(buffer: Buffer) -> Value:
    return Address(Type(buffer.dtype, points_to=(buffer,)), buffer.name)


def dense_view(b: IRBuilder, buffer: Buffer, shape: Sequence[Value]) -> View:
    """Declares a buffer, and views it in row-major order."""
    strides = [reduce(b.times, shape[axis + 1 :], b.index(1)) for axis in range(len(shape))]
    b.declared.append(address_of(buffer))
    return View(buffer.name, b.declared[-1], b.index(0), tuple(shape), tuple(strides))


def within(b: IRBuilder, index: Value, extent: Value) -> Value:
    return b.both(b.apply("ge", index, 0), b.apply("lt", index, extent))


def access_shape(access: Access) -> Shape:
    return max((value.shape for value in (*access.indices, access.mask)), key=len)


def _fitted(b: IRBuilder, access: Access, operand: Operand, dtype: DType | None = None) -> Value:
    value, shape = b.coerce(operand, dtype or access.view.dtype), access_shape(access)
    if value.shape and not shape:
        raise b.error(
            f"one element of {access.view.name} cannot hold a tile of shape {value.shape}",
            "Write a tile with z.store(tile) or store(array, index, tile).",
        )
    return b.broadcast(value, shape) if value.shape else value


def _in_table(access: Access) -> Value | None:
    """The element, if the array and the place in it are constants."""
    view, (buffer, *others) = access.view, access.view.buffers
    numbers = [value.constant for value in (view.offset, *access.indices, *view.shape, *view.strides)]
    if buffer.contents is None or others or None in numbers or access_shape(access):
        return None
    offset, *rest = (int(number or 0) for number in numbers)
    axes = [rest[axis :: view.rank] for axis in range(view.rank)]
    if not (view.valid.constant and access.mask.constant and all(0 <= i < n for i, n, _ in axes)):
        return None
    return constant(buffer.contents.flat[offset + sum(i * step for i, _, step in axes)].item(), view.dtype)


def load(b: IRBuilder, access: Access, padding: Operand = 0) -> Value:
    view = access.view
    if (known := _in_table(access)) is not None:
        return known
    if (ring := view.buffers[0].ring) is not None:
        b.emit(ops.PipelineRead, ring, view.ticket, view.name)
    result_type = Type(view.dtype, access_shape(access))
    return b.make(ops.Load, result_type, access, _fitted(b, access, padding))


def store(b: IRBuilder, access: Access, value: Operand) -> None:
    b.emit(ops.Store, access, _fitted(b, access, value))


def atomic(
    b: IRBuilder,
    operation: str,
    access: Access,
    operands: Sequence[Operand],
    scope: ops.Scope,
    order: ops.Order,
    dtype: DType | None = None,
) -> Value:
    """With a `dtype`, it works on the element's bits as that."""
    view, dtype = access.view, dtype or access.view.dtype
    if view.buffers[0].ring is not None:
        raise b.error(f"{view.name} is a pipeline's tile, so it needs no atomics", "Read it directly.")
    if view.space == "local":
        raise b.error(f"{view.name} is local to one thread, so it needs no atomics", "Assign to it directly.")
    if view.space == "constant":
        raise b.error(f"{view.name} is a constant, so it needs no atomics", "Read it directly.")
    if view.dtype.bits < 32 and not (view.dtype.is_half and operation in ("add", "min", "max")):
        raise b.error(
            f"the hardware has no atomic {operation} on {view.dtype}",
            f"Give {view.name} a dtype of 32 or 64 bits.",
        )
    if dtype.is_float and operation in _INTEGER_ONLY_ATOMICS:
        raise b.error(f"atomic {operation} works on integers, but {view.name} holds {view.dtype}")
    typed = tuple(_fitted(b, access, operand, dtype) for operand in operands)
    result_type = Type(dtype, access_shape(access))
    return b.make(ops.Atomic, result_type, operation, access, typed, scope, order)
