"""Divides an array into cells, each with shadow words of its own, and finds the cells of an access."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from playground.analysis.progressions import Progressions
from playground.ir import ops
from playground.ir.arrays import access_shape, within
from playground.ir.layout import log2
from playground.ir.program import Program
from playground.ir.shadow import ShadowPart
from playground.ir.types import WARP_SIZE, Buffer, Dim3, Shape, Type, boolean, i32, storage_of
from playground.ir.values import FALSE, Access, Value, View
from playground.ir.walk import place_of, view_of

from ..emitter import Emitter
from ..padding import has_padding
from .warp_rows import WarpRows


class Cells(NamedTuple):
    numbers: Value
    # Where the access really happens.
    mask: Value
    # As the kernel wrote them, for the message.
    indices: tuple[Value, ...]


def part_for(
    program: Program, block: Dim3, buffers: Sequence[Buffer], accesses: Sequence[ops.Op], words: int
) -> ShadowPart:
    """For the accesses to buffers that lie in the same bytes."""
    name, index = buffers[0].name, Type(program.index_dtype)
    start, block_words = Value(index, f"{name}_shadow"), Value(index, f"{name}_block_words")
    cell_bytes = min(buffer.dtype.itemsize for buffer in buffers)
    tile = _common_tile(program, accesses) or _warps_run(program, block, accesses)
    if tile is None and program.stage == "tile" and not has_padding(program):
        progressions = Progressions(program)
        cell_bytes *= min(_run_length(progressions, place) for place in map(place_of, accesses) if place)
    return ShadowPart(buffers[0], tile, cell_bytes, words, start, block_words)


def _common_tile(program: Program, accesses: Sequence[ops.Op]) -> Shape | None:
    """Tiles of one grid are the same or disjoint, so one claim serves for a whole tile."""
    shapes: set[Shape | None] = set()
    for place in map(place_of, accesses):
        is_on_grid = isinstance(place, ops.Window) and place.on_grid and _is_an_argument(program, place.view)
        shapes.add(place.shape if isinstance(place, ops.Window) and is_on_grid else None)
    return shapes.pop() if len(shapes) == 1 else None


def _warps_run(program: Program, block: Dim3, accesses: Sequence[ops.Op]) -> Shape | None:
    views = [view for view in map(view_of, accesses) if view]
    if all(_is_an_argument(program, view) for view in views) and all(
        map(WarpRows(program, block).covers, accesses)
    ):
        return (*[1] * (views[0].rank - 1), WARP_SIZE)
    return None


def _run_length(progressions: Progressions, place: Access | ops.Window) -> int:
    """The rows of the tile are made of aligned runs of this many neighbours in memory. If any element of a
    run is used then its first is, so two accesses collide in a run just when they do in its first element."""
    view, divisor = place.view, progressions.divisor
    shape = place.shape if isinstance(place, ops.Window) else access_shape(place)
    if not shape or not view.rank or view.strides[-1].constant != 1:
        return 1
    length = min(shape[-1], divisor(view.offset), *map(divisor, view.strides[:-1]))
    if isinstance(place, ops.Window):
        return min(length, divisor(place.origin[-1]))
    bits = log2(math.prod(shape))
    *rows, column, mask = (progressions.of(value, bits) for value in (*place.indices, place.mask))
    for count in range(log2(length), 0, -1):
        are_neighbours = column.steps[:count] == tuple(1 << bit for bit in range(count))
        are_neighbours &= all(row.steps[:count] == (0,) * count for row in rows)
        is_aligned = column.keeping([bit < count for bit in range(bits)]).divisor >= 1 << count
        if are_neighbours and is_aligned and all(step in (0, -1) for step in mask.steps[:count]):
            return 1 << count
    return 1


def _is_an_argument(program: Program, view: View) -> bool:
    return any(
        (view.base, view.offset, view.shape, view.strides)
        == (each.base, each.offset, each.shape, each.strides)
        for each in program.arrays.values()
    )


def cells_of(b: Emitter, program: Program, part: ShadowPart, place: Access | ops.Window) -> Iterator[Cells]:
    """There are several if an element is wider than another in the same bytes."""
    view = place.view
    mask = b.both(view.valid, _lies_in(b, program, view, part.buffer))
    if isinstance(place, Access):
        indices, mask = place.indices, b.both(mask, place.mask)
    elif part.tile:
        indices = place.origin
    else:
        steps = (b.make(ops.Iota, Type(i32, place.shape), axis) for axis in range(view.rank))
        indices = tuple(map(b.plus, place.origin, steps))
    if isinstance(place, ops.Window) or place.checked:
        mask = reduce(b.both, (within(b, *pair) for pair in zip(indices, view.shape, strict=True)), mask)
    if part.tile and isinstance(place, Access):
        mask = b.both(mask, b.apply("eq", b.apply("and", indices[-1], part.tile[-1] - 1), 0))
    if part.tile:
        number = b.index(0)
        for start, extent, length in zip(indices, view.shape, part.tile, strict=True):
            count = b.plus(b.apply("floor_div", b.plus(extent, -1), length), 1)
            number = b.plus(b.times(number, count), b.apply("floor_div", start, length))
        yield Cells(number, mask, indices)
        return
    offset = reduce(b.plus, map(b.times, indices, view.strides), view.offset)
    if (run := part.cell_bytes // view.dtype.itemsize) > 1:
        along = b.make(ops.Iota, Type(i32, offset.shape), len(offset.shape) - 1)
        is_first = b.apply("eq", b.apply("and", along, run - 1), 0)
        yield Cells(b.apply("shr", offset, log2(run)), b.both(mask, is_first), indices)
    each = view.dtype.itemsize // part.cell_bytes
    for cell in range(each):
        yield Cells(b.plus(b.times(offset, each), cell), mask, indices)


def _lies_in(b: Emitter, program: Program, view: View, buffer: Buffer) -> Value:
    """A view may be of one of several arrays, as when two are swapped in a loop."""
    own = [each for each in view.buffers if storage_of(each) is storage_of(buffer)]
    if len(own) == len(view.buffers):
        return b.value(True)
    addresses = {
        each.type.points_to[0]: each for each in (*program.declared, *program.inputs) if each.type.points_to
    }
    return reduce(
        b.either, (b.make(ops.SameArray, Type(boolean), view.base, addresses[each]) for each in own), FALSE
    )
