"""Chooses, from a launch's sizes, whether a kernel with no matmul runs flat, packed or in another order."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import ops
from playground.ir.targets import LARGEST_NARROW_INDEX, Target
from playground.ir.types import WARP_SIZE, Dim3, Shape, common_divisor, next_power_of_two
from playground.ir.values import View
from playground.lowering.scheduling.flat import AxisSource
from playground.lowering.scheduling.regrouping import Regrouping
from playground.lowering.sizing import largest_tile

from .arrays import ArrayArgument, is_row_major
from .builds import Build

# A smaller launch ends before the order of its blocks matters, and is quickest with little for each thread.
_LARGE_ELEMENTS = 1 << 20
_FLAT_WARPS = 8
# What a thread takes of a large array: at least this many elements, and this many bytes of its inputs.
_LEAST_ELEMENTS, _LEAST_BYTES = 4, 16
# A shorter side is taken to be meant, as in a lesson on coalescing.
_SHORTEST_SIDE_BYTES = 64
_PACKED_PIECES = 4
# With fewer blocks than this for each multiprocessor, nearly all run at once.
_BLOCKS_FOR_AN_ORDER = 32
# One warp takes a piece of up to this size if it is reduced. Otherwise only one that it would have anyway.
_MOST_REDUCED_ELEMENTS = 32 * WARP_SIZE
# A smaller launch fits in the L2 cache.
_STREAMED_ELEMENTS = 1 << 24


def regroup(
    build: Build, target: Target, grid: Dim3, arrays: Mapping[str, ArrayArgument]
) -> tuple[Build, Regrouping | None]:
    """The `warps` option keeps the kernel's own blocks."""
    program, options = build.source, build.options
    if program.stage != "tile" or options.warps or options.compiler != "playground" or program.has(ops.Mma):
        return build, None
    for regrouping in (
        _flat(build, arrays),
        *(way(build, target, grid) for way in (_packed, _ordered, _ahead)),
    ):
        if regrouping and (regrouped := build.regrouped(regrouping)):
            return regrouped, regrouping
    return build, None


def _flat(build: Build, arrays: Mapping[str, ArrayArgument]) -> Regrouping | None:
    if (kernel := build.elementwise) is None or len(kernel.piece) < 2:
        return None
    given = {view: arrays[name] for name, view in build.source.arrays.items()}
    dense = [window.view for window in kernel.sources if kernel.is_like_the_output(window)]
    shape, side = given[dense[0]].shape, kernel.piece[-1]
    if not all(given[view].shape == shape and _is_dense(view, given[view]) for view in dense):
        return None
    for window, sources in kernel.sources.items():
        needed = [_least_extent(source, shape, kernel.piece) for source in sources]
        if any(map(operator.lt, given[window.view].shape, needed)):
            return None
        # A transposed input is coalesced only when it is loaded in tiles.
        axes = zip(sources, needed, given[window.view].strides, strict=True)
        if any(each and each.axis == len(shape) - 1 and n > 1 and stride != 1 for each, n, stride in axes):
            return None
    elements, itemsize = math.prod(shape), min(view.dtype.itemsize for view in dense)
    is_large, is_odd = elements >= _LARGE_ELEMENTS, shape[-1] * itemsize % VECTOR_BYTES != 0
    if not (elements and (is_large or is_odd)) or (
        side < shape[-1] and side * itemsize < _SHORTEST_SIDE_BYTES
    ):
        return None
    loaded = sum(view.dtype.itemsize for view in dense if view.buffers[0] in build.source.read) or itemsize
    each = max(_LEAST_ELEMENTS, next_power_of_two(_LEAST_BYTES // loaded)) if is_large else 1
    return Regrouping(
        "flat", shape, each * _FLAT_WARPS * WARP_SIZE, _FLAT_WARPS, common_divisor(each, shape[-1])
    )


def _is_dense(view: View, array: ArrayArgument) -> bool:
    return view.buffers[0].alignment == VECTOR_BYTES and is_row_major(array.shape, array.strides, 1)


def _least_extent(source: AxisSource | None, shape: Shape, piece: Shape) -> int:
    if source is None:
        return 1
    return min(shape[source.axis], piece[source.axis]) if source.is_within_the_piece else shape[source.axis]


def _packed(build: Build, target: Target, grid: Dim3) -> Regrouping | None:
    program, pieces = build.source, grid[0]
    if math.prod(grid) != pieces or pieces < _PACKED_PIECES * target.multiprocessors:
        return None
    is_short_row = (
        program.has(ops.Reduce) and math.prod(largest_tile(program.all_ops)[1]) <= _MOST_REDUCED_ELEMENTS
    )
    return (
        Regrouping("packed", (pieces,), _PACKED_PIECES, 1)
        if is_short_row or build.lowered.threads == WARP_SIZE
        else None
    )


def _ordered(build: Build, target: Target, grid: Dim3) -> Regrouping | None:
    program, blocks = build.lowered, math.prod(grid)
    outputs = [view for view in program.arrays.values() if view.buffers[0].piece]
    if not outputs or any(view.rank > 3 or view.strides[-1].constant != 1 for view in outputs):
        return None
    if blocks in grid or not _BLOCKS_FOR_AN_ORDER * target.multiprocessors <= blocks <= LARGEST_NARROW_INDEX:
        return None
    warps = (program.threads or 0) // WARP_SIZE
    return None if program.has(ops.Print) else Regrouping("ordered", grid[: outputs[0].rank], 1, warps)


def _ahead(build: Build, target: Target, grid: Dim3) -> Regrouping | None:
    program, pieces = build.source, grid[0]
    if math.prod(grid) != pieces or not program.has(ops.Reduce):
        return None
    is_large = pieces * math.prod(largest_tile(program.all_ops)[1]) >= _STREAMED_ELEMENTS
    return Regrouping("ahead", (pieces,), 1, (build.lowered.threads or 0) // WARP_SIZE) if is_large else None
