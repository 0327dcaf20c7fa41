"""Chooses, from a launch's sizes, whether a kernel with no matmul runs flat or packed."""

from __future__ import annotations

import math
from collections.abc import Mapping

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import ops
from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, Dim3
from playground.lowering.scheduling.regrouping import Regrouping
from playground.lowering.sizing import largest_tile

from .arrays import ArrayArgument, is_row_major
from .builds import Build

# A smaller launch ends before the order of its blocks matters, and is quickest with little for each thread.
_LARGE_ELEMENTS = 1 << 20
_FLAT_WARPS = 8
# What a thread takes of a large array: at least this many elements, and this many bytes of each array.
_LEAST_ELEMENTS, _LEAST_BYTES = 4, 8
# A shorter side is taken to be meant, as in a lesson on coalescing.
_SHORTEST_SIDE_BYTES = 64
_PACKED_PIECES = 4
# One warp takes a piece of up to this size if it is reduced. Otherwise only one that it would have anyway.
_MOST_REDUCED_ELEMENTS = 32 * WARP_SIZE


def regroup(
    build: Build, target: Target, grid: Dim3, arrays: Mapping[str, ArrayArgument]
) -> tuple[Build, Regrouping | None]:
    """The `warps` option keeps the kernel's own blocks."""
    program, options = build.source, build.options
    if program.stage != "tile" or options.warps or options.compiler != "playground" or program.has(ops.Mma):
        return build, None
    for regrouping in (_flat(build, arrays), _packed(build, target, grid)):
        if regrouping and (regrouped := build.regrouped(regrouping)):
            return regrouped, regrouping
    return build, None


def _flat(build: Build, arrays: Mapping[str, ArrayArgument]) -> Regrouping | None:
    program = build.source
    windows = [op.window for op in program.all_ops if isinstance(op, ops.LoadTile | ops.StoreTile)]
    moved = {window.view.buffers[0] for window in windows}
    given = [arrays[name] for name, view in program.arrays.items() if view.buffers[0] in moved]
    if len({array.shape for array in given}) != 1 or any(buffer.alignment < VECTOR_BYTES for buffer in moved):
        return None
    if len(shape := given[0].shape) < 2 or not all(is_row_major(shape, array.strides, 1) for array in given):
        return None
    elements, side = math.prod(shape), windows[0].shape[-1]
    itemsize = min(array.dtype.itemsize for array in given)
    is_large, is_odd = elements >= _LARGE_ELEMENTS, shape[-1] * itemsize % VECTOR_BYTES != 0
    if not (elements and (is_large or is_odd)) or (
        side < shape[-1] and side * itemsize < _SHORTEST_SIDE_BYTES
    ):
        return None
    each = max(_LEAST_ELEMENTS, _LEAST_BYTES // itemsize) if is_large else 1
    return Regrouping("flat", elements, each * _FLAT_WARPS * WARP_SIZE, _FLAT_WARPS)


def _packed(build: Build, target: Target, grid: Dim3) -> Regrouping | None:
    program, pieces = build.source, grid[0]
    if math.prod(grid) != pieces or pieces < _PACKED_PIECES * target.multiprocessors:
        return None
    is_short_row = (
        program.has(ops.Reduce) and math.prod(largest_tile(program.all_ops)[1]) <= _MOST_REDUCED_ELEMENTS
    )
    return (
        Regrouping("packed", pieces, _PACKED_PIECES, 1)
        if is_short_row or build.lowered.threads == WARP_SIZE
        else None
    )
