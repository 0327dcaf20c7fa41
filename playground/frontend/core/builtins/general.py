"""The attributes of arrays and values, and what a kernel tells its compiler."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, get_args

from playground.frontend.core import indexing, ownership, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import CompoundArray, NarrowedArray
from playground.frontend.core.items import UnsafeMark, describe
from playground.ir.types import DType
from playground.ir.values import Operand, Value, View

from .arithmetic import operate
from .table import builtin
from .views import extents


def plain(value: Value) -> Operand:
    """A known size as a literal, so that it can be used wherever a constant is needed."""
    return value if value.constant is None else value.constant


Shaped = Value | View | CompoundArray | NarrowedArray


@builtin(".shape", member_of=get_args(Shaped), is_property=True)
def shape_of(b: Builder, x: Shaped) -> tuple[Operand, ...]:
    if not isinstance(x, View):
        return x.shape if isinstance(x, Value) else extents(b, x)
    return tiles.piece_shape(b, x) if x.buffers[0].piece else tuple(map(b.as_size, x.shape))


@builtin(".size", member_of=get_args(Shaped), is_property=True)
def _size(b: Builder, x: Shaped) -> Operand:
    return reduce(partial(operate, b, "mul"), shape_of(b, x) or (1,))


@builtin(".ndim", member_of=get_args(Shaped), is_property=True)
def _ndim(b: Builder, x: Shaped) -> int:
    return len(x.shape if isinstance(x, Value | View) else extents(b, x))


@builtin(".dtype", member_of=get_args(Shaped), is_property=True)
def _dtype(b: Builder, x: Shaped) -> DType:
    return x.dtype


@builtin(".itemsize", member_of=(View, CompoundArray, NarrowedArray), is_property=True)
def _itemsize(b: Builder, x: Shaped) -> int:
    return x.dtype.itemsize


@builtin(".strides", member_of=(View,), is_property=True)
def _strides(b: Builder, x: View) -> tuple[Operand, ...]:
    if x.space == "constant":
        raise b.error(
            f"{x.name} is copied into the kernel's code, which does not keep its strides",
            f"Pass {x.name} as an argument.",
        )
    return tuple(operate(b, "mul", b.as_size(stride), x.dtype.itemsize) for stride in x.strides)


@builtin(".T", member_of=(Value, View), is_property=True)
def _reversed_axes(b: Builder, x: View | Value) -> View | Value:
    axes = range(len(x.shape) - 1, -1, -1)
    if isinstance(x, Value):
        return tiles.permute(b, x, axes)
    ownership.require_whole_array(b, x, write=False)
    return indexing.permuted(x, axes, f"{x.name}.T")


@builtin("len")
def _len(b: Builder, x: Any) -> Operand:
    if isinstance(x, tuple):
        return len(x)
    if isinstance(x, Shaped) and (shape := shape_of(b, x)):
        return shape[0]
    raise b.error(f"{describe(x)} has no length")


@builtin(
    "unsafe",
    doc="`with unsafe():` lifts the proof of race freedom for the accesses inside. Bounds checks stay.",
)
def _unsafe(b: Builder) -> UnsafeMark:
    return UnsafeMark()


@builtin("static_assert", doc="A CompileError unless the constant condition holds.")
def _static_assert(b: Builder, condition: int, message: Any = "") -> None:
    if not condition:
        raise b.error(f"static_assert failed{f': {message}' if isinstance(message, str) and message else ''}")


@builtin("static_eval", "ensure_constant")
def _static_eval(b: Builder, value: Any) -> Any:
    if isinstance(value, Value) and value.constant is None:
        raise b.error("this must be a constant, but is known only at run time")
    return value


@builtin("assume_divisible_by")
def _assume_divisible_by(b: Builder, x: Operand, divisor: int) -> Operand:
    """A hint for cuTile's compiler. Alignment is read from the arguments here, and nothing is assumed."""
    return x
