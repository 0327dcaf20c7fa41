"""Builds a SIMT kernel's pipelines: rings of stages in shared memory, which tiles of arrays pass through.

Copies, waits and releases each go round the ring in order, so no op names a stage.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playground.diagnostics import count_of
from playground.ir import arrays, ops
from playground.ir.builder import IRBuilder
from playground.ir.layout import log2
from playground.ir.targets import HOPPER
from playground.ir.types import Buffer, Ring, Shape, Type, ceil_div, u32
from playground.ir.values import Field, Operand, View

from . import indexing, ownership, tiles

MOST_STAGES = 16
UNNAMED = "pipeline"
# TMA writes to multiples of 128 bytes, and its widest swizzle repeats after 1,024.
_STAGE_ALIGNMENT = 128
_BUFFER_ALIGNMENT = 1024


@dataclass(frozen=True, eq=False)
class Pipeline:
    ring: Ring
    sources: tuple[View, ...]
    # Each source's tile as the kernel reads it, but for the ticket.
    tiles: tuple[View, ...]

    def __str__(self) -> str:
        return "a pipeline"


def declare(b: IRBuilder, tiled: Sequence[tuple[View, Shape]], stages: int) -> Pipeline:
    if not 1 <= stages <= MOST_STAGES:
        raise b.error(f"a pipeline has from 1 to {MOST_STAGES} stages, not {stages}")
    ring = Ring(UNNAMED, stages)
    made = tuple(_make_room(b, ring, source, shape) for source, shape in tiled)
    b.emit(ops.PipelineDrain, pipeline=ring)
    return Pipeline(ring, tuple(source for source, _ in tiled), made)


def require_tile_of(b: IRBuilder, array: View, shape: Shape) -> None:
    if not 1 <= len(shape) <= array.rank:
        raise b.error(
            f"{array.name} has {count_of(array.rank, 'dimension')}, so it has no tiles of shape {shape}",
            "A tile has as many dimensions as its array, or fewer: then it spans the array's last ones.",
        )
    tiles.require_powers_of_two(b, shape)


def _make_room(b: IRBuilder, ring: Ring, source: View, shape: Shape) -> View:
    if source.space != "global":
        raise b.error(
            f"a pipeline copies from an array argument, but {source.name} is in {source.space} memory",
            "Read it directly.",
        )
    ownership.require_whole_array(b, source, write=False)
    require_tile_of(b, source, shape)
    dtype, name = source.dtype, source.buffers[0].name
    earlier = [address.type.points_to[0] for address in b.declared]
    end = max(
        (old.scratch_offset + old.nbytes for old in earlier if old.scratch_offset is not None), default=0
    )
    start = ceil_div(end, _BUFFER_ALIGNMENT) * _BUFFER_ALIGNMENT
    nbytes = ring.stages * max(math.prod(shape) * dtype.itemsize, _STAGE_ALIGNMENT)
    if start + nbytes > HOPPER.shared_bytes:
        raise b.error(
            f"pipelines take {start + nbytes:,} bytes of shared memory here, "
            f"but no chip gives a block more than {HOPPER.shared_bytes:,}",
            "Use smaller tiles or fewer stages.",
        )
    buffer = Buffer(
        f"{name}_stages",
        "shared",
        dtype,
        shape=(nbytes // dtype.itemsize,),
        scratch_offset=start,
        scratch_alignment=_BUFFER_ALIGNMENT,
        ring=ring,
    )
    ring.buffers.append(buffer)
    b.declared.append(arrays.address_of(buffer))
    # No copy instruction transposes, so the source's contiguous axis is contiguous in the stage too.
    units = [stride.constant == 1 for stride in source.strides[-len(shape) :]]
    order = sorted(range(len(shape)), key=lambda axis: (not units[axis], -axis))
    strides = [math.prod(shape[other] for other in order[: order.index(axis)]) for axis in range(len(shape))]
    return View(
        f"a tile of {name}",
        b.declared[-1],
        b.index(0),
        tuple(map(b.index, shape)),
        tuple(map(b.index, strides)),
    )


def padded_window(b: IRBuilder, array: View, index: Sequence[Operand], shape: Shape) -> ops.Window:
    """The tile at a tile index, which may lie beyond the array's end. A negative index is a fault."""
    if len(index) != array.rank:
        raise b.error(
            f"{array.name} has {count_of(array.rank, 'dimension')}, "
            f"but its tile is given {count_of(len(index), 'index', 'indices')}",
            "Give one index for each dimension of the array. They count tiles, not elements.",
        )
    lengths, origin = (1,) * (array.rank - len(shape)) + shape, []
    for operand, extent, length in zip(index, array.shape, lengths, strict=True):
        item = indexing.integer_index(b, operand)
        count = b.plus(b.apply("shr", b.plus(extent, -1), log2(length)), 1) if length > 1 else extent
        message = ("a tile of ", array.name, " has the negative index ", Field(item))
        b.check(b.apply("ge", item, 0), "index", message)
        # The first tile past the end stands in for all others, so that the origin never wraps round.
        origin.append(b.times(b.guarded(arrays.within(b, item, count), b.index(item), count), length))
    return ops.Window(array, tuple(origin), lengths)


def copy(
    b: IRBuilder, pipeline: Pipeline, indices: Sequence[Sequence[Operand]], automatic: bool = False
) -> None:
    windows, targets = [], []
    for source, tile, index in zip(pipeline.sources, pipeline.tiles, indices, strict=True):
        shape = tuple(int(extent.constant or 0) for extent in tile.shape)
        windows.append(padded_window(b, source, index, shape))
        leading = source.rank - tile.rank
        targets.append(
            replace(
                tile,
                shape=(b.index(1),) * leading + tile.shape,
                strides=(b.index(0),) * leading + tile.strides,
            )
        )
    b.emit(ops.PipelineCopy, tuple(windows), tuple(targets), pipeline=pipeline.ring, automatic=automatic)


def wait(b: IRBuilder, pipeline: Pipeline, automatic: bool = False) -> View | tuple[View, ...]:
    ticket = b.make(ops.PipelineWait, Type(u32), pipeline=pipeline.ring, automatic=automatic)
    ticket.name = "stage_ticket"
    held = tuple(replace(tile, ticket=ticket) for tile in pipeline.tiles)
    return held if len(held) > 1 else held[0]
