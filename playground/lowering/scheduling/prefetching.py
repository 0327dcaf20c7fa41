"""Lets each block start to bring into the L2 cache the tiles of the block that will take its place.

A block that holds a very long row has a multiprocessor to itself. It loads, reduces and then stores, so the
memory would be idle for much of its time.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.boxes import is_index_arithmetic
from playground.analysis.slices import data_slice
from playground.ir import arrays, hardware, ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import Copier
from playground.ir.scheduler import TileScheduler
from playground.ir.types import ceil_div, i32
from playground.ir.values import Access, Value
from playground.ir.verify import verify
from playground.ir.walk import operands, substitute

from ..pipelines.recipes import reads_an_input
from .numbers import LaunchNumbers

# What the cache fetches at once.
_FETCHED_BYTES = 64
# Of one block. More might leave the cache before it is used.
_MOST_BYTES = 1 << 17


def prefetching(source: Program, lowered: Program, distance: int) -> Program | None:
    """For a grid with one axis. None if no tile's place follows from the block's index alone."""
    b, numbers = IRBuilder(lowered.span, "thread", lowered.index_dtype), LaunchNumbers()
    block, room = b.special("blockIdx.x", i32), _MOST_BYTES
    has_successor = b.apply("lt", block, b.apply("sub", numbers["blocks"], distance))
    with b.inside([]) as body:
        successor = b.apply("add", block, distance)
        for load in source.body:
            if isinstance(load, ops.LoadTile) and reads_an_input(load, source):
                nbytes = math.prod(load.window.shape) * load.window.view.dtype.itemsize
                if nbytes <= room and (window := _window_of(b, source, load.window, successor)):
                    _prefetch(b, window, lowered.threads or 1)
                    room -= nbytes
    if room == _MOST_BYTES:
        return None
    b.emit(ops.If, has_successor, body, [])
    return verify(replace(lowered, body=b.region + lowered.body, scheduler=TileScheduler(numbers)))


def _window_of(b: IRBuilder, source: Program, window: ops.Window, block: Value) -> ops.Window | None:
    """The window that another block has, if it is another and its rows are long and contiguous."""
    needed = data_slice(source.dependence, operands(window)).kept
    own = [op for op in needed if isinstance(op, ops.Special) and op.name == "blockIdx.x"]
    if not own or not all(
        is_index_arithmetic(op) and not any(v.shape for v in operands(op)) for op in needed
    ):
        return None
    if (
        window.view.strides[-1].constant != 1
        or window.shape[-1] * window.view.dtype.itemsize < _FETCHED_BYTES
    ):
        return None
    copier = Copier(b)
    copier.values |= {op.result: b.cast(block, op.result.dtype) for op in own}
    copier.visit_all([op for op in source.body if op in needed and op not in own])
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
