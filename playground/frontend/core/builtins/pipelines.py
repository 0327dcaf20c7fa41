"""Pipelines of asynchronous copies, and the arrive-and-wait barrier."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.core import pipelines
from playground.frontend.core.builder import Builder
from playground.frontend.core.items import Counted, describe
from playground.frontend.core.pipelines import Pipeline
from playground.ir import control, ops
from playground.ir.promotion import promote_dtypes
from playground.ir.types import i32
from playground.ir.values import Value, View

from .iteration import numbered, zipped
from .table import builtin, constant_integer, is_number

_USAGE = "Write pipeline(x, 1024), or for two arrays pipeline(a, (64, 32), b, (32, 64), stages=3)."


def name_declaration(item: Pipeline | ops.SplitBarrier, name: str) -> None:
    """The first name that it is assigned to is the one in messages."""
    declared = item.ring if isinstance(item, Pipeline) else item
    if declared.name in (pipelines.UNNAMED, "barrier"):
        declared.name = name


def _items(item: Any) -> tuple[Any, ...]:
    return item if isinstance(item, tuple) else (item,)


@builtin(
    "pipeline",
    track="simt",
    doc=(
        "Carries tiles of read-only arrays into shared memory, as in pipeline(a, (64, 32), b, (32, 64)). "
        "It uses TMA on sm_90, cp.async on sm_80, and plain loads on sm_75."
    ),
)
def _pipeline(b: Builder, *arrays_and_shapes: Any, stages: int = 2) -> Pipeline:
    if not arrays_and_shapes or len(arrays_and_shapes) % 2:
        raise b.error("pipeline() takes each array followed by the shape of its tiles", _USAGE)
    tiled = []
    for array, given in zip(arrays_and_shapes[::2], arrays_and_shapes[1::2], strict=True):
        if not isinstance(array, View):
            raise b.error(f"pipeline() copies tiles of an array, but this is {describe(array)}", _USAGE)
        shape = tuple(n for n in map(constant_integer, _items(given)) if n is not None)
        if len(shape) != len(_items(given)):
            raise b.error(f"the shape of the tiles of {array.name} must be made of constant integers", _USAGE)
        tiled.append((array, shape))
    return pipelines.declare(b, tiled, stages)


def _tile_indices(
    b: Builder, pipeline: Pipeline, given: tuple[Any, ...], ranges: bool = False
) -> list[tuple[Any, ...]]:
    """One tuple for each array."""
    sources = pipeline.sources
    if len(sources) == 1 and len(given) > 1:
        given = (given,)
    if len(given) != len(sources):
        example = ", ".join(f"({', '.join('ijklmn'[: s.rank])})" if s.rank > 1 else "i" for s in sources)
        raise b.error(
            f"{pipeline.ring} carries {count_of(len(sources), 'array')}, "
            f"but is given {count_of(len(given), 'tile index', 'tile indices')}",
            f"Give one for each array, as in {pipeline.ring}.{'tiles' if ranges else 'copy'}({example}).",
        )
    for item in (item for index in given for item in _items(index)):
        if not (is_number(item) or (ranges and isinstance(item, Counted) and not item.around)):
            allowed = "integers and ranges" if ranges else "integers"
            raise b.error(f"a tile index is made of {allowed}, not {describe(item)}")
    return list(map(_items, given))


@builtin(
    ".copy",
    member_of=(Pipeline,),
    doc="Starts to copy one tile of each array into a free stage. Indices count tiles; zeros pad an edge.",
)
def _copy(b: Builder, pipeline: Pipeline, *indices: Any) -> None:
    pipelines.copy(b, pipeline, _tile_indices(b, pipeline, indices))


@builtin(
    ".wait",
    member_of=(Pipeline,),
    doc="Waits for the oldest copy. Gives its tile as a read-only array; with several arrays, a tuple.",
)
def _wait(b: Builder, pipeline: Pipeline) -> View | tuple[View, ...]:
    return pipelines.wait(b, pipeline)


@builtin(
    ".release",
    member_of=(Pipeline,),
    doc="Frees the stage that has been held longest. Its tiles can no longer be read.",
)
def _release(b: Builder, pipeline: Pipeline) -> None:
    b.emit(ops.PipelineRelease, pipeline=pipeline.ring)


@builtin(".stages", member_of=(Pipeline,), is_property=True)
def _stages(b: Builder, pipeline: Pipeline) -> int:
    return pipeline.ring.stages


@builtin(
    ".tiles",
    member_of=(Pipeline,),
    doc="For a `for` loop: the tiles at these indices, with ranges in place of those that change. "
    "The loop copies ahead, waits and releases by itself.",
)
def _tiles(b: Builder, pipeline: Pipeline, *indices: Any) -> Counted:
    """The whole protocol as a loop. A step begins by releasing the last one's stage, so that `continue`
    skips nothing; and it copies after its wait, so that one barrier can serve both."""
    ring, span, ahead = pipeline.ring, b.span, pipeline.ring.stages - 1
    walks = [
        [numbered(b, item) if isinstance(item, Counted) else item for item in index]
        for index in _tile_indices(b, pipeline, indices, ranges=True)
    ]
    ranges = [item for index in walks for item in index if isinstance(item, Counted)]
    if not ranges:
        raise b.error(
            "tiles() needs a range to go through",
            f"Put one in place of an index, as in {ring}.tiles(range(n)) or {ring}.tiles((row, range(n))).",
        )
    shortest = b.value(zipped(b, ranges).stop)
    count = b.cast(shortest, promote_dtypes(shortest.dtype, i32))

    def copy(step: Value) -> None:
        now = [[item.element(step) if isinstance(item, Counted) else item for item in i] for i in walks]
        pipelines.copy(b, pipeline, now, automatic=True)

    @contextmanager
    def started() -> Iterator[None]:
        with b.at(span):
            b.emit(ops.PipelineHandOver, pipeline=ring)
            if ahead:
                with control.counting(b, "tile_ahead", b.apply("min", count, ahead), stoppable=False) as step:
                    copy(step)
        yield
        with b.at(span):
            b.emit(ops.PipelineDrain, pipeline=ring, automatic=True)

    def advance(step: Value) -> View | tuple[View, ...]:
        with b.at(span):
            with control.when(b, b.apply("gt", step, 0)):
                b.emit(ops.PipelineRelease, pipeline=ring, automatic=True)
            if not ahead:
                copy(step)
            held = pipelines.wait(b, pipeline, automatic=True)
            if ahead:
                with control.when(b, b.apply("gt", b.apply("sub", count, step), ahead)):
                    copy(b.apply("add", step, ahead))
        return held

    return Counted(0, count, 1, advance, (started,))


@builtin(
    "barrier",
    track="simt",
    doc="An arrive-and-wait barrier for the block, with room for other work between the two.",
)
def _barrier(b: Builder) -> ops.SplitBarrier:
    return ops.SplitBarrier("barrier")


@builtin(".arrive", member_of=(ops.SplitBarrier,), doc="Says that this thread is ready, and goes on.")
def _arrive(b: Builder, barrier: ops.SplitBarrier) -> None:
    b.emit(ops.BarrierArrive, barrier)


@builtin(
    ".wait",
    member_of=(ops.SplitBarrier,),
    doc="Waits until every thread has arrived, and sees what each did before that.",
)
def _await(b: Builder, barrier: ops.SplitBarrier) -> None:
    b.emit(ops.BarrierWait, barrier)
