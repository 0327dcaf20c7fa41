"""Triton's loads, stores and atomics: through pointers, block pointers and tensor descriptors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from playground.diagnostics import count_of
from playground.frontend.core import pointer_tiles, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import Indices
from playground.frontend.core.items import describe
from playground.frontend.core.pointer_tiles import BlockPointer, PointerTile
from playground.frontend.core.triton import TRITON, as_tensor
from playground.ir import ops
from playground.ir.types import DType, Shape, boolean, i8, i32
from playground.ir.values import TRUE, Operand, Value

from .dtypes import converted
from .names import LANGUAGE, member, tl

Order = Literal["acquire", "release", "acq_rel", "relaxed"]
Scope = Literal["gpu", "cta", "sys"]
Padding = Literal["", "zero", "nan"]
_SCOPES: dict[str | None, ops.Scope] = {None: "device", "gpu": "device", "cta": "block", "sys": "system"}


def _as_element(b: Builder, x: Operand, dtype: DType) -> Value:
    """In memory a bool is an i8, so 0.5 is stored as False."""
    is_by_way_of_i8 = dtype is boolean and b.value(x).dtype is not boolean
    return converted(b, converted(b, x, i8) if is_by_way_of_i8 else x, dtype)


def _mask(b: Builder, mask: Operand | None) -> Value:
    if mask is not None and b.value(mask).dtype is not boolean:
        raise b.error(
            f"a mask is made of True and False, but this is {describe(mask)}",
            "Compare it, as in offsets < n. Put each comparison in parentheses before you join them with &.",
        )
    return TRUE if mask is None else b.value(mask)


def _require_fit(b: Builder, pointer: PointerTile, what: str, value: Value, may_grow: bool = False) -> None:
    shape = pointer.offset.shape
    if value.shape and (not shape or not (may_grow or b.common_shape([shape, value.shape]) == shape)):
        raise b.error(
            f"{what} has shape {value.shape}, which does not fit {pointer}",
            "Add offsets of that shape to it, as in ptr + rows[:, None] * stride + columns[None, :].",
        )


def _padding(b: Builder, option: str, dtype: DType) -> float:
    if option == "nan" and not dtype.is_float:
        raise b.error(f'only floats can be padded with "nan", but this array holds {dtype}', 'Use "zero".')
    return math.nan if option == "nan" else 0


def _elements(
    b: Builder, pointer: Any, mask: Operand | None, boundary_check: Shape | None
) -> tuple[PointerTile, Value]:
    """The pointers that a load or a store goes through, and its mask."""
    if isinstance(pointer, BlockPointer) and pointer.offsets is not None:
        if mask is not None:
            raise b.error("a block pointer takes no mask", "Name the axes to check: boundary_check=(0, 1).")
        axes = [tiles.normalise_axis(b, axis, len(pointer.block_shape)) for axis in boundary_check or ()]
        return pointer.elements(b, pointer.offsets, axes)
    if not isinstance(pointer, PointerTile):
        is_descriptor = isinstance(pointer, BlockPointer)
        raise b.error(
            f"this needs a pointer, but is given {describe(pointer)}",
            "Write descriptor.load(offsets), or descriptor.store(offsets, value)."
            if is_descriptor
            else "Pass an array for it, and add the offsets to that, as in x_ptr + offsets.",
        )
    if boundary_check:
        raise b.error("boundary_check is for block pointers", "Give other pointers a mask.")
    return pointer, _mask(b, mask)


@tl("load")
def _load(
    b: Builder,
    pointer: Any,
    mask: Operand | None = None,
    other: Operand | None = None,
    boundary_check: Shape | None = (),
    padding_option: Padding | None = "",
    cache_modifier: str | None = "",
    eviction_policy: str | None = "",
    volatile: int = False,
) -> Value:
    if other is not None and mask is None:
        raise b.error("`other` stands in for what a mask leaves out, but this load has no mask")
    pointers, wanted = _elements(b, pointer, mask, boundary_check)
    filler = _padding(b, padding_option or "", pointers.dtype) if other is None else other
    padding = _as_element(b, filler, pointers.dtype)
    _require_fit(b, pointers, "the mask", wanted, may_grow=True)
    _require_fit(b, pointers, "`other`", padding, may_grow=True)
    return pointer_tiles.load(b, pointers, wanted, padding, bool(volatile))


@tl("store", method_of=(PointerTile,))
def _store(
    b: Builder,
    pointer: Any,
    value: Operand,
    mask: Operand | None = None,
    boundary_check: Shape | None = (),
    cache_modifier: str | None = "",
    eviction_policy: str | None = "",
) -> None:
    pointers, wanted = _elements(b, pointer, mask, boundary_check)
    pointer_tiles.store(b, pointers, wanted, *_operands(b, pointers, wanted, [value]))


def _operands(b: Builder, pointers: PointerTile, mask: Value, given: Sequence[Operand]) -> list[Value]:
    values = [_as_element(b, each, pointers.dtype) for each in given]
    _require_fit(b, pointers, "the mask", mask)
    for value in values:
        _require_fit(b, pointers, "the value", value)
    return values


def _atomic(operation: str) -> Callable[..., Value]:
    def update(
        b: Builder,
        pointer: Any,
        val: Operand,
        mask: Operand | None = None,
        sem: Order | None = None,
        scope: Scope | None = None,
    ) -> Value:
        pointers, wanted = _elements(b, pointer, mask, ())
        operands = _operands(b, pointers, wanted, [val])
        return pointer_tiles.atomic(
            b, operation, pointers, wanted, operands, _SCOPES[scope], sem or "acq_rel"
        )

    return update


@tl("atomic_cas", method_of=(PointerTile,))
def _atomic_cas(
    b: Builder, pointer: Any, cmp: Operand, val: Operand, sem: Order | None = None, scope: Scope | None = None
) -> Value:
    pointers, wanted = _elements(b, pointer, None, ())
    operands = _operands(b, pointers, wanted, [cmp, val])
    return pointer_tiles.atomic(b, "cas", pointers, wanted, operands, _SCOPES[scope], sem or "acq_rel")


# Block pointers


def _scalars(b: Builder, what: str, given: Indices, rank: int) -> tuple[Value, ...]:
    values = tuple(as_tensor(b, each) for each in given)
    if len(values) != rank:
        raise b.error(f"the block has {count_of(rank, 'axis', 'axes')}, but `{what}` has {len(values)}")
    if wrong := [each for each in values if each.dtype.is_float or math.prod(each.shape) > 1]:
        raise b.error(f"`{what}` is made of single integers, but one is {describe(wrong[0])}")
    return tuple(b.reshape(each, ()) for each in values)


def _block(
    b: Builder, base: PointerTile, shape: Indices, strides: Indices, block_shape: Shape, padding: str = ""
) -> BlockPointer:
    if base.offset.shape:
        raise b.error(f"the base of a block is one pointer, but this is {base}")
    rank = len(tiles.require_powers_of_two(b, block_shape))
    extents, steps = _scalars(b, "shape", shape, rank), _scalars(b, "strides", strides, rank)
    return BlockPointer.of(base, extents, steps, None, block_shape, _padding(b, padding, base.dtype))


@tl("make_block_ptr")
def _make_block_ptr(
    b: Builder,
    base: PointerTile,
    shape: Indices,
    strides: Indices,
    offsets: Indices,
    block_shape: Shape,
    order: Shape,
) -> BlockPointer:
    tiles.require_permutation(b, order, len(block_shape))
    block = _block(b, base, shape, strides, block_shape)
    return replace(block, offsets=_scalars(b, "offsets", offsets, len(block_shape)))


@tl("advance", method_of=(BlockPointer,))
def _advance(b: Builder, base: BlockPointer, offsets: Indices) -> BlockPointer:
    if base.offsets is None:
        raise b.error("a tensor descriptor cannot be advanced", "Give the offsets to its load or store.")
    moves = zip(base.offsets, _scalars(b, "offsets", offsets, len(base.offsets)), strict=True)
    moved = (old if step.constant == 0 else TRITON.operate(b, "add", (old, step)) for old, step in moves)
    return replace(base, offsets=tuple(moved))


# Tensor descriptors


@tl("make_tensor_descriptor", "_experimental_make_tensor_descriptor")
def make_tensor_descriptor(
    b: Builder,
    base: PointerTile,
    shape: Indices,
    strides: Indices,
    block_shape: Shape,
    padding_option: Padding = "zero",
) -> BlockPointer:
    return _block(b, base, shape, strides, block_shape, padding_option)


def _block_at(b: Builder, desc: BlockPointer, offsets: Indices) -> tuple[PointerTile, Value]:
    if desc.offsets is not None:
        raise b.error("a block pointer has no such method", "Give it to tl.load or tl.store.")
    rank = len(desc.block_shape)
    return desc.elements(b, _scalars(b, "offsets", offsets, rank), range(rank))


@tl("load_tensor_descriptor")
@member("load", of=(BlockPointer,))
def _load_block(b: Builder, desc: BlockPointer, offsets: Indices) -> Value:
    return pointer_tiles.load(b, *_block_at(b, desc, offsets), b.cast(desc.padding, desc.dtype))


@tl("store_tensor_descriptor")
def _store_block(b: Builder, desc: BlockPointer, offsets: Indices, value: Operand) -> None:
    pointers, mask = _block_at(b, desc, offsets)
    _store(b, pointers, value, mask)


@member("store", of=(BlockPointer,))
def _store_method(b: Builder, block: BlockPointer, *given: Any, **named: Any) -> Any:
    function = LANGUAGE["store_tensor_descriptor" if block.offsets is None else "store"]
    return function.call(b, [block, *given], named)


def _reduction_into_block(operation: str) -> Callable[..., None]:
    def update(b: Builder, desc: BlockPointer, offsets: Indices, value: Operand) -> None:
        pointers, mask = _block_at(b, desc, offsets)
        _atomic(operation)(b, pointers, value, mask, "relaxed")

    return update


def _rows(b: Builder, desc: BlockPointer, x_offsets: Value, y_offset: Operand) -> tuple[PointerTile, Value]:
    if desc.offsets is not None or desc.block_shape[:-1] != (1,) or len(x_offsets.shape) != 1:
        raise b.error("this takes a tensor descriptor whose block is one row, and a 1-D tile of row numbers")
    rows = b.reshape(b.coerce(x_offsets, i32), (*x_offsets.shape, 1))
    return desc.elements(b, (rows, *_scalars(b, "y_offset", (y_offset,), 1)), (0, 1))


@member("gather", of=(BlockPointer,))
def _gather_rows(b: Builder, desc: BlockPointer, x_offsets: Value, y_offset: Operand) -> Value:
    return pointer_tiles.load(b, *_rows(b, desc, x_offsets, y_offset), b.cast(desc.padding, desc.dtype))


@member("scatter", of=(BlockPointer,))
def _scatter_rows(b: Builder, desc: BlockPointer, value: Value, x_offsets: Value, y_offset: Operand) -> None:
    pointers, mask = _rows(b, desc, x_offsets, y_offset)
    _store(b, pointers, value, mask)


def _attribute(name: str, read: Callable[[BlockPointer], Any]) -> None:
    def function(b: Builder, desc: BlockPointer) -> Any:
        return read(desc)

    member(name, of=(BlockPointer,), is_property=True)(function)


_attribute("block_shape", lambda desc: desc.block_shape)
_attribute("shape", lambda desc: desc.tensor[1].shape)
_attribute("strides", lambda desc: desc.tensor[1].strides)
for _operation in ("add", "min", "max", "and", "or", "xor"):
    tl(f"atomic_{_operation}", method_of=(PointerTile,))(_atomic(_operation))
    member(f"atomic_{_operation}", of=(BlockPointer,))(_reduction_into_block(_operation))
tl("atomic_xchg", method_of=(PointerTile,))(_atomic("exch"))
