"""A thread's place in the launch, its memories, and its barriers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from playground.frontend.core import compounds
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.items import Index2D, Namespace
from playground.ir import ops
from playground.ir.types import WARP_SIZE, DType, Shape, Space, Type, i32
from playground.ir.values import Operand, Value, View

from .table import TABLE, builtin

TABLE["warpsize"] = WARP_SIZE


def _special(name: str) -> Callable[[Builder], Value]:
    def read(b: Builder) -> Value:
        return b.special(name)

    return read


for _register in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
    for _axis in "xyz":
        builtin(f"{_register}.{_axis}", track="simt", is_property=True)(_special(f"{_register}.{_axis}"))


def _across_axes(b: Builder, ndim: int, along: Callable[[str], Value]) -> Value | tuple[Value, ...]:
    if ndim not in (1, 2, 3):
        raise b.error(f"a launch has 1, 2 or 3 dimensions, not {ndim}")
    return along("x") if ndim == 1 else tuple(map(along, "xyz"[:ndim]))


@builtin("grid", track="simt")
def _grid(b: Builder, ndim: int) -> Value | tuple[Value, ...]:
    return _across_axes(b, ndim, lambda axis: b.special(f"position.{axis}"))


@builtin("gridsize", track="simt")
def _gridsize(b: Builder, ndim: int) -> Value | tuple[Value, ...]:
    return _across_axes(
        b,
        ndim,
        lambda axis: b.compute(
            "mul", b.size_type(), [b.special(f"{name}.{axis}") for name in ("gridDim", "blockDim")]
        ),
    )


@builtin("index_1d", track="simt")
def _index_1d(b: Builder) -> Value:
    return b.make(ops.Special, replace(b.size_type(), witness="index_1d"), "position.x")


@builtin("index_2d", track="simt")
def _index_2d(b: Builder) -> Index2D:
    return Index2D(
        b.make(ops.Special, replace(b.size_type(), witness="row"), "position.y"),
        b.make(ops.Special, replace(b.size_type(), witness="column"), "position.x"),
    )


def _declaration(space: Space) -> Callable[..., View | CompoundArray]:
    def array(b: Builder, shape: Shape, dtype: DType, alignment: int | None = None) -> View | CompoundArray:
        if alignment not in (None, 1, 2, 4, 8, 16):
            raise b.error("arrays are aligned to 16 bytes, and no other alignment can be asked for")
        return compounds.declare(b, space, dtype, shape)

    return array


builtin("shared.array", track="simt")(_declaration("shared"))
builtin("local.array", track="simt")(_declaration("local"))


@builtin("syncthreads", track="simt")
def _syncthreads(b: Builder) -> None:
    b.emit(ops.Barrier)


def _voting_barrier(mode: Literal["count", "and", "or"]) -> Callable[..., Value]:
    def barrier(b: Builder, predicate: Operand) -> Value:
        return b.make(ops.BarrierVote, Type(i32), mode, b.truth(predicate))

    return barrier


builtin("syncthreads_count", track="simt")(_voting_barrier("count"))
builtin("syncthreads_and", track="simt")(_voting_barrier("and"))
builtin("syncthreads_or", track="simt")(_voting_barrier("or"))


@builtin("grid_sync", "cg.GridGroup.sync", track="simt")
def _grid_sync(b: Builder) -> None:
    b.emit(ops.GridBarrier)


@builtin("cg.this_grid", track="simt")
def _this_grid(b: Builder) -> Namespace:
    return Namespace("cg.GridGroup.", "this_grid()")


def _fence(scope: ops.Scope) -> Callable[[Builder], None]:
    def fence(b: Builder) -> None:
        b.emit(ops.Fence, scope)

    return fence


builtin("threadfence_block", track="simt")(_fence("block"))
builtin("threadfence", track="simt")(_fence("device"))
builtin("threadfence_system", track="simt")(_fence("system"))


@builtin("nanosleep", track="simt")
def _nanosleep(b: Builder, ns: Operand) -> None:
    """The hardware may sleep for any time from zero to twice `ns`, and here it is zero."""
