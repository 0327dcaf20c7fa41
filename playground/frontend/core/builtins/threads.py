"""A thread's place in the launch, its memories, and its barriers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from playground.frontend.core import compounds
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.core.items import Index2D, Namespace
from playground.ir import ops
from playground.ir.types import WARP_SIZE, DType, Shape, Space, Type, i32
from playground.ir.values import Operand, Value, View

from .table import DOCS, builtin, define

define("warpsize", WARP_SIZE, "The number of lanes in a warp: 32.")
DOCS.update(
    threadIdx="The thread's place in its block, from 0: `.x`, `.y` and `.z`.",
    blockIdx="The block's place in the grid, from 0: `.x`, `.y` and `.z`.",
    blockDim="How many threads a block has along `.x`, `.y` and `.z`.",
    gridDim="How many blocks the launch has along `.x`, `.y` and `.z`.",
    shared="Memory that the threads of one block share.",
    local="Memory of one thread.",
)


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


@builtin("grid", track="simt", doc="This thread's position in the launch, x first, as plain integers.")
def _grid(b: Builder, ndim: int) -> Value | tuple[Value, ...]:
    return _across_axes(b, ndim, lambda axis: b.special(f"position.{axis}"))


@builtin("gridsize", track="simt", doc="The number of threads in the launch along each axis, x first.")
def _gridsize(b: Builder, ndim: int) -> Value | tuple[Value, ...]:
    return _across_axes(
        b,
        ndim,
        lambda axis: b.compute(
            "mul", b.size_type(), [b.special(f"{name}.{axis}") for name in ("gridDim", "blockDim")]
        ),
    )


@builtin(
    "index_1d",
    track="simt",
    doc="This thread's index in a 1-D launch. Unchanged, it is the key to a Disjoint.",
)
def _index_1d(b: Builder) -> Value:
    return b.make(ops.Special, replace(b.size_type(), witness="index_1d"), "position.x")


@builtin(
    "index_2d",
    track="simt",
    doc=(
        "This thread's (row, col) in a 2-D launch; the row is y. Unchanged, they are the key to a Disjoint."
    ),
)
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


builtin(
    "shared.array",
    track="simt",
    doc="An uninitialised array. Shape 0 spans the launch's dynamic shared memory.",
)(_declaration("shared"))
builtin("local.array", track="simt", doc="An uninitialised array.")(_declaration("local"))


@builtin("syncthreads", track="simt", doc="Waits for every thread of the block that has not returned.")
def _syncthreads(b: Builder) -> None:
    b.emit(ops.Barrier)


def _voting_barrier(mode: str) -> Callable[..., Value]:
    def barrier(b: Builder, predicate: Operand) -> Value:
        return b.make(ops.BarrierVote, Type(i32), mode, b.truth(predicate))

    return barrier


for _mode, _result in {
    "count": "the number of threads in which the predicate holds",
    "and": "1 if the predicate holds in every thread, else 0",
    "or": "1 if the predicate holds in any thread, else 0",
}.items():
    builtin(f"syncthreads_{_mode}", track="simt", doc=f"A barrier that gives {_result}.")(
        _voting_barrier(_mode)
    )


@builtin(
    "grid_sync",
    "cg.GridGroup.sync",
    track="simt",
    doc=(
        "Waits for every thread of the launch that has not returned. All blocks must fit on the GPU at once."
    ),
)
def _grid_sync(b: Builder) -> None:
    b.emit(ops.GridBarrier)


@builtin("cg.this_grid", track="simt")
def _this_grid(b: Builder) -> Namespace:
    return Namespace("cg.GridGroup.", "this_grid()")


def _fence(scope: ops.Scope) -> Callable[[Builder], None]:
    def fence(b: Builder) -> None:
        b.emit(ops.Fence, scope)

    return fence


_FENCES: dict[ops.Scope, tuple[str, str]] = {
    "block": ("threadfence_block", "its own block sees"),
    "device": ("threadfence", "the whole GPU sees"),
    "system": ("threadfence_system", "the host and all GPUs see"),
}
for _scope, (_name, _who) in _FENCES.items():
    _doc = f"Orders this thread's accesses before and after it, as {_who} them."
    builtin(_name, track="simt", doc=_doc)(_fence(_scope))


@builtin("nanosleep", track="simt")
def _nanosleep(b: Builder, ns: Operand) -> None:
    """The hardware may sleep for any time from zero to twice `ns`, and here it is zero."""
