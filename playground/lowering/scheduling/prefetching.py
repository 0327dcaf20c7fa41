"""Lets each block start to bring into the L2 cache the tiles of a later block.

A block that holds a row in its registers loads, reduces and then stores. Too few such blocks fit on a
multiprocessor to keep the memory busy all the time.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.slices import data_slice
from playground.ir import arrays, hardware, ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import Copier
from playground.ir.types import ceil_div, i32
from playground.ir.values import Access, Value
from playground.ir.verify import verify
from playground.ir.walk import operands, substitute

from ..pipelines.recipes import reads_an_input

# What the cache fetches at once.
_FETCHED_BYTES = 64
# How far ahead of the running blocks. With twice as much, an H100 evicts some of it before it is used.
_BYTES_AHEAD = 4 << 20
# A block with more was measured to be slower with prefetching.
_MOST_BYTES = 1 << 16


def prefetching(source: Program, lowered: Program) -> Program | None:
    """For a grid with one axis. None unless the kernel is such a reduction, of tiles that it can foresee."""
    windows = [op.window for op in source.body if isinstance(op, ops.LoadTile) and _streams(op, source)]
    nbytes = sum(math.prod(window.shape) * window.view.dtype.itemsize for window in windows)
    if not 0 < nbytes <= _MOST_BYTES or not source.has(ops.Reduce) or source.has(ops.For, ops.Loop):
        return None
    b, distance = IRBuilder(lowered.span, "thread", lowered.index_dtype), ceil_div(_BYTES_AHEAD, nbytes)
    block = b.special("blockIdx.x", i32)
    has_successor = b.apply("lt", block, b.apply("sub", b.special("gridDim.x", i32), distance))
    with b.inside([]) as body:
        successor = b.apply("add", block, distance)
        for window in windows:
            _prefetch(b, _window_of(b, source, window, successor), lowered.threads or 1)
    b.emit(ops.If, has_successor, body, [])
    return verify(replace(lowered, body=b.region + lowered.body))


def _is_the_block(op: ops.Op) -> bool:
    return isinstance(op, ops.Special) and op.name == "blockIdx.x"


def _streams(load: ops.LoadTile, source: Program) -> bool:
    """Whether it has contiguous rows, at a place that is computed from the block's index."""
    view, needed = load.window.view, data_slice(source.dependence, operands(load.window)).kept
    return (
        reads_an_input(load, source)
        and any(map(_is_the_block, needed))
        and all(isinstance(op, ops.Elementwise | ops.Special) and not op.result.shape for op in needed)
        and view.rank > 0
        and view.strides[-1].constant == 1
        and load.window.shape[-1] * view.dtype.itemsize >= _FETCHED_BYTES
    )


def _window_of(b: IRBuilder, source: Program, window: ops.Window, block: Value) -> ops.Window:
    needed, copier = data_slice(source.dependence, operands(window)).kept, Copier(b)
    for op in (op for op in source.body if op in needed):
        if isinstance(op, ops.Special) and _is_the_block(op):
            copier.values[op.result] = b.cast(block, op.result.dtype)
        else:
            copier.visit(op)
    return substitute(window, lambda value: copier.values.get(value, value))


def _prefetch(b: IRBuilder, window: ops.Window, threads: int) -> None:
    view, step = window.view, _FETCHED_BYTES // window.view.dtype.itemsize
    counts = (*window.shape[:-1], ceil_div(window.shape[-1], step))
    for first in range(0, math.prod(counts), threads):
        number = b.apply("add", b.special("threadIdx.x"), first)
        mask, indices = b.both(b.apply("lt", number, math.prod(counts)), view.valid), list[Value]()
        for axis, count in enumerate(counts):
            place = b.apply("floor_mod", b.apply("floor_div", number, math.prod(counts[axis + 1 :])), count)
            indices.append(b.plus(window.origin[axis], b.times(place, step if axis == view.rank - 1 else 1)))
            mask = b.both(mask, arrays.within(b, indices[-1], view.shape[axis]))
        b.emit(hardware.Prefetch, Access(view, tuple(indices), mask, checked=False))
