"""Where each element of an array, or of a window on it, goes on the page.

An array of any rank becomes planes of rows of cells, in NumPy's order:

    (300,)     one plane, wrapped: 5 rows of 64 cells, the last row short
    (50, 70)   one plane; with (16, 32) tiles it grows to (64, 96), the rest being padding
    (3, 4, 5)  three planes side by side

A window with too many elements gets an overview: one cell for every `steps[axis]` elements.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from playground.ir.types import WARP_SIZE, Array, Shape, ceil_div, next_power_of_two

from .drawing import Box

Cells = NDArray[np.int32]
Mask = NDArray[np.bool_]
# The indices shown along each axis. They may go past the array's end, into padding.
Window = tuple[range, ...]

NOBODY = -1
_TICKS_HEIGHT = 16
_PLANE_TITLE_HEIGHT = 16
_PLANE_GAP = 12
_LARGEST_CELL = 36
_ROW_HEIGHT = 22
_THINNEST_PLANE = 48
_MOST_PLANES = 64
# The window in which every cell has room for a thread's number.
_CLOSEST_ROWS, _CLOSEST_COLUMNS, _CLOSEST_LENGTH = 16, 32, 256


@dataclass(frozen=True)
class Sheet:
    shape: Shape
    start: Shape
    steps: Shape
    # Cells along each axis of the array, padding included.
    extent: Shape
    rows: int
    columns: int
    cell_width: float
    cell_height: float
    # The top left corner of each plane.
    origins: tuple[tuple[float, float], ...]

    @property
    def is_overview(self) -> bool:
        return any(step > 1 for step in self.steps)

    @property
    def bottom(self) -> float:
        return self.origins[-1][1] + self.rows * self.cell_height

    @property
    def planes(self) -> list[Box]:
        width, height = self.columns * self.cell_width, self.rows * self.cell_height
        return [(x, y, x + width, y + height) for x, y in self.origins]

    def sample(self, values: Array) -> Array:
        """The element that each cell inside the array stands for, from an array of the sheet's shape."""
        return np.asarray(self._covered(values)[tuple(slice(None, None, step) for step in self.steps)])

    def fold(self, sampled: Array) -> Cells:
        """From a sample to planes of rows of cells, with `NOBODY` outside the array."""
        cells = np.full(len(self.origins) * self.rows * self.columns, NOBODY, np.int32)
        padded = cells[: math.prod(self.extent)].reshape(self.extent)
        padded[tuple(slice(size) for size in sampled.shape)] = sampled
        return cells.reshape(-1, self.rows, self.columns)

    def anywhere(self, counts: Array, lowest: int, highest: float) -> Mask:
        """The cells with any element whose count is in that range, so that an overview hides nothing."""
        counts = self._covered(counts)
        return self.fold(pooled(np.asarray((counts >= lowest) & (counts <= highest)), self.steps)) > 0

    def inside(self) -> Mask:
        return np.equal(self.fold(self.sample(np.broadcast_to(np.int32(0), self.shape))), 0)

    def holding(self, indices: Array) -> Mask:
        """The cells that hold those elements. `indices` has a row for each axis."""
        mask = np.zeros(len(self.origins) * self.rows * self.columns, bool)
        cell, shown = np.zeros(indices.shape[1], np.int64), np.ones(indices.shape[1], bool)
        for index, start, step, cells in zip(indices, self.start, self.steps, self.extent, strict=True):
            along = (index - start) // step
            cell, shown = cell * cells + along, shown & (along >= 0) & (along < cells)
        mask[cell[shown]] = True
        return mask.reshape(-1, self.rows, self.columns)

    def tile_coordinates(self, tile: Sequence[int]) -> list[Array]:
        """For each axis, every cell's tile along it, shaped to broadcast against the others."""
        axes = zip(self.start, self.extent, self.steps, tile, strict=True)
        return list(np.ix_(*((start + np.arange(cells) * step) // size for start, cells, step, size in axes)))

    def tile_ids(self, tile: Sequence[int]) -> Cells:
        """The tile of each cell, padding included, numbered in NumPy's order."""
        counts = tuple(map(ceil_div, self.shape, tile))
        return self.fold(np.asarray(np.ravel_multi_index(self.tile_coordinates(tile), counts, mode="clip")))

    def _covered(self, values: Array) -> Array:
        axes = zip(self.start, self.extent, self.steps, strict=True)
        return np.asarray(values[tuple(slice(start, start + cells * step) for start, cells, step in axes)])


def pooled(mask: Mask, steps: Sequence[int]) -> Mask:
    """Whether each box of `steps` elements holds a true one."""
    for axis, step in enumerate(steps):
        if step > 1 and mask.size:
            mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], step), axis=axis)
    return mask


def whole(shape: Shape, tile: Shape | None) -> Window:
    pieces = tile or (1,) * len(shape)
    return tuple(range(ceil_div(size, piece) * piece) for size, piece in zip(shape, pieces, strict=True))


def around(outer: Window, element: Sequence[int], sizes: Sequence[int]) -> Window:
    """The part of that size which holds `element`. It moves by whole pages, so the cells stay in place."""
    starts = (at - at % size for at, size in zip(element, sizes, strict=True))
    return tuple(
        range(max(start, axis.start), min(start + size, axis.stop))
        for start, size, axis in zip(starts, sizes, outer, strict=True)
    )


def zoom_sizes(outer: Window) -> list[Shape]:
    """The size of the window at each level of zoom. Level 0 is the whole."""
    levels = [sizes := tuple(next_power_of_two(len(axis)) for axis in outer)]
    if len(sizes) > 2 and math.prod(sizes[:-2]) > 1:
        levels.append(sizes := (*[1] * (len(sizes) - 2), *sizes[-2:]))
    while len(sizes) == 1 and sizes[0] > _CLOSEST_LENGTH:
        levels.append(sizes := (max(sizes[0] // 4, _CLOSEST_LENGTH),))
    while len(sizes) > 1 and (sizes[-2] > _CLOSEST_ROWS or sizes[-1] > _CLOSEST_COLUMNS):
        rows = max(sizes[-2] // 2, sizes[-1] // 4, _CLOSEST_ROWS)
        levels.append(sizes := (*sizes[:-2], min(sizes[-2], rows), min(sizes[-1], 2 * rows)))
    return levels


def lay_out(
    shape: Shape, window: Window, room: Box, cell: tuple[float, float] | None = None, largest: float = 0
) -> Sheet:
    """The sheet of a non-empty window, as large as the `room` allows; or with cells of a given size."""
    left, top = room[0], room[1] + _TICKS_HEIGHT
    room_width, room_height = room[2] - left, room[3] - top
    largest = largest or _LARGEST_CELL
    lengths, start = tuple(map(len, window)), tuple(axis.start for axis in window)
    steps = _overview_steps(lengths, room_width, room_height)
    extent = tuple(map(ceil_div, lengths, steps))
    if len(shape) < 2:
        length = math.prod(extent)
        columns = _wrap_width(length)
        rows = ceil_div(length, columns)
        size = cell or (min(largest, room_width / columns), min(_ROW_HEIGHT, room_height * 0.75 / rows))
        return Sheet(shape, start, steps, extent, rows, columns, *size, ((left, top),))

    *leading, rows, columns = extent
    planes = math.prod(leading)
    title_height = _PLANE_TITLE_HEIGHT if leading else 0
    most_across = max(1, min(planes, int(room_width // 60)))
    # Planes of a 4-D array start a new line whenever the first index changes, if they can.
    choices = [n for n in range(1, most_across + 1) if len(leading) < 2 or leading[-1] % n == 0]
    if planes > 8 * choices[-1]:
        choices = [most_across]

    def cell_limits(across: int) -> tuple[float, float]:
        plane_width = (room_width + _PLANE_GAP) / across - _PLANE_GAP
        plane_height = max(
            min(_THINNEST_PLANE, room_height / 4), room_height / ceil_div(planes, across) - title_height
        )
        return min(largest, plane_width / columns), min(largest, plane_height / rows)

    # Past the size at which an id fits in a cell, fewer lines matter more than larger cells.
    few_lines = [count for count in choices if planes <= 8 * count] or choices
    across = max(few_lines, key=lambda count: (min(*cell_limits(count), 24), count))
    width, height = cell or _cell_size(*cell_limits(across), rows, columns)
    pitch_x = min(max(columns * width, 72), (room_width + _PLANE_GAP) / across - _PLANE_GAP) + _PLANE_GAP
    pitch_y = rows * height + title_height + _PLANE_GAP / 2
    origins = tuple(
        (left + plane % across * pitch_x, top + title_height + plane // across * pitch_y)
        for plane in range(planes)
    )
    return Sheet(shape, start, steps, extent, rows, columns, width, height, origins)


def _cell_size(widest: float, tallest: float, rows: int, columns: int) -> tuple[float, float]:
    """Cells are square, unless that would leave a long, thin array as a mere line, or no room for ids."""
    side = min(widest, tallest)
    if side < 4:
        return max(side, min(widest, _THINNEST_PLANE / columns)), max(
            side, min(tallest, _THINNEST_PLANE / rows)
        )
    side = math.floor(side)
    has_room_for_rows = side < 14 <= tallest and 4 * rows <= columns
    return (24 if 13 <= side < 24 <= widest else side), (14 if has_room_for_rows else side)


def _overview_steps(lengths: Shape, width: float, height: float) -> Shape:
    steps = [1] * len(lengths)

    def thin_out(axes: range, limit: float) -> None:
        while math.prod(ceil_div(lengths[axis], steps[axis]) for axis in axes) > max(limit, 1):
            # Axes of similar length are thinned together, so that a square array stays square.
            longest = max(lengths[axis] / steps[axis] for axis in axes)
            for axis in axes:
                if lengths[axis] / steps[axis] > longest / 2:
                    steps[axis] *= 2

    rank = len(lengths)
    thin_out(range(rank - 2), min(_MOST_PLANES, width * height / 3600))
    thin_out(range(rank), width * height * 0.6)
    if rank > 1:
        thin_out(range(rank - 2, rank - 1), 1.6 * height)
        thin_out(range(rank - 1, rank), 1.6 * width)
    return tuple(steps)


def _wrap_width(length: int) -> int:
    """A whole number of warps to the row, so that warps and blocks line up as rectangles."""
    if length <= WARP_SIZE:
        return length
    width = WARP_SIZE
    while length > width * (8 if width < 128 else width // 4):
        width *= 2
    return width
