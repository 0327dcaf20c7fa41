"""Where each element of an array goes on the page.

An array of any rank becomes planes of rows of cells, in NumPy's order:

    (300,)     one plane, wrapped: 5 rows of 64 cells, the last row short
    (50, 70)   one plane; with (16, 32) tiles it grows to (64, 96), the rest being padding
    (3, 4, 5)  three planes side by side

An array with too many elements gets an overview: one cell for every `steps[axis]` elements.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int32]
Mask = NDArray[np.bool_]

NOBODY = -1
LEFT_MARGIN = 56
RIGHT_MARGIN = 12
PLOT_WIDTH = 768
_PLOT_HEIGHT = 352
_TICKS_HEIGHT = 18
_PLANE_TITLE_HEIGHT = 16
_PLANE_GAP = 12
_LARGEST_CELL = 36
_ROW_HEIGHT = 22
_THINNEST_PLANE = 48
_MOST_PLANES = 64


@dataclass(frozen=True)
class Sheet:
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    extent: tuple[int, ...]
    """Cells along each axis of the array, padding included."""
    rows: int
    columns: int
    cell_width: float
    cell_height: float
    origins: tuple[tuple[float, float], ...]
    """The top left corner of each plane, in CSS pixels."""

    @property
    def is_overview(self) -> bool:
        return any(step > 1 for step in self.steps)

    @property
    def height(self) -> int:
        return math.ceil(self.origins[-1][1] + self.rows * self.cell_height) + 4

    def sample(self, values: NDArray[np.integer]) -> Cells:
        """One value for each cell, from an array of the sheet's shape; `NOBODY` outside the array."""
        sampled = np.asarray(values)[tuple(slice(None, None, step) for step in self.steps)]
        return self._fold(np.asarray(sampled))

    def anywhere(self, mask: Mask) -> Mask:
        """The cells that stand for at least one element of `mask`, so an overview hides nothing."""
        return self._fold(pooled(np.asarray(mask), self.steps)) > 0

    def inside(self) -> Mask:
        return np.equal(self.sample(np.broadcast_to(np.int32(0), self.shape)), 0)

    def tile_ids(self, tile: Sequence[int]) -> Cells:
        """The tile of each cell, padding included, numbered in NumPy's order."""
        ids = np.zeros((), np.int32)
        for size, cells, step, tile_size in zip(self.shape, self.extent, self.steps, tile, strict=True):
            along_axis = (np.arange(cells) * step // tile_size).astype(np.int32)
            ids = ids[..., None] * ceil_div(size, tile_size) + along_axis
        return self._fold(ids)

    def _fold(self, values: NDArray[np.integer] | Mask) -> Cells:
        cells = np.full(len(self.origins) * self.rows * self.columns, NOBODY, np.int32)
        padded = cells[: math.prod(self.extent)].reshape(self.extent)
        padded[tuple(slice(size) for size in values.shape)] = values
        return cells.reshape(-1, self.rows, self.columns)


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def pooled(mask: Mask, steps: Sequence[int]) -> Mask:
    """Whether each box of `steps` elements holds a true one."""
    for axis, step in enumerate(steps):
        if step > 1:
            mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], step), axis=axis)
    return mask


def lay_out(shape: tuple[int, ...], tile: tuple[int, ...] | None, most_cells: int) -> Sheet:
    """The sheet of a non-empty array."""
    padded = shape
    if tile is not None:
        padded = tuple(ceil_div(size, piece) * piece for size, piece in zip(shape, tile, strict=True))
    steps = _overview_steps(padded, most_cells)
    extent = tuple(map(ceil_div, padded, steps))
    if len(shape) < 2:
        length = math.prod(extent)
        columns = _wrap_width(length)
        rows = ceil_div(length, columns)
        width = min(_LARGEST_CELL, PLOT_WIDTH / columns)
        height = min(_ROW_HEIGHT, _PLOT_HEIGHT * 0.75 / rows)
        return Sheet(shape, steps, extent, rows, columns, width, height, ((LEFT_MARGIN, _TICKS_HEIGHT),))

    *leading, rows, columns = extent
    planes = math.prod(leading)
    title_height = _PLANE_TITLE_HEIGHT if leading else 0
    # Planes of a 4-D array start a new line whenever the first index changes, if they can.
    choices = [
        count for count in range(1, min(planes, 12) + 1) if len(leading) < 2 or leading[-1] % count == 0
    ]
    if planes > 8 * choices[-1]:
        choices = list(range(1, 13))

    def cell_limits(across: int) -> tuple[float, float]:
        lines = ceil_div(planes, across)
        plane_width = (PLOT_WIDTH + _PLANE_GAP) / across - _PLANE_GAP
        plane_height = max(_THINNEST_PLANE, _PLOT_HEIGHT / lines - title_height)
        return min(_LARGEST_CELL, plane_width / columns), min(_LARGEST_CELL, plane_height / rows)

    # Past the size at which an id fits in a cell, fewer lines matter more than larger cells.
    across = max(
        (count for count in choices if planes <= 8 * count), key=lambda n: (min(*cell_limits(n), 24), n)
    )
    widest, tallest = cell_limits(across)
    side = min(widest, tallest)
    side = math.floor(side) if side >= 4 else side
    # Cells are square, unless that would leave a long, thin array as a mere line.
    width = max(side, min(widest, _THINNEST_PLANE / columns)) if side < 4 else side
    height = max(side, min(tallest, _THINNEST_PLANE / rows)) if side < 4 else side
    pitch_x = min(max(columns * width, 72), (PLOT_WIDTH + _PLANE_GAP) / across - _PLANE_GAP) + _PLANE_GAP
    pitch_y = rows * height + title_height + _PLANE_GAP / 2
    top = _TICKS_HEIGHT + title_height
    origins = tuple(
        (LEFT_MARGIN + plane % across * pitch_x, top + plane // across * pitch_y) for plane in range(planes)
    )
    return Sheet(shape, steps, extent, rows, columns, width, height, origins)


def _overview_steps(shape: tuple[int, ...], most_cells: int) -> tuple[int, ...]:
    steps = [1] * len(shape)

    def thin_out(axes: range, limit: int) -> None:
        while math.prod(ceil_div(shape[axis], steps[axis]) for axis in axes) > limit:
            # Axes of like length are thinned together, so that a square array stays square.
            longest = max(shape[axis] / steps[axis] for axis in axes)
            for axis in axes:
                if shape[axis] / steps[axis] > longest / 2:
                    steps[axis] *= 2

    thin_out(range(len(shape) - 2), _MOST_PLANES)
    thin_out(range(len(shape)), most_cells)
    return tuple(steps)


def _wrap_width(length: int) -> int:
    """A whole number of warps to the row, so that warps and blocks line up as rectangles."""
    if length <= 32:
        return length
    width = 32
    while length > width * (8 if width < 128 else width // 4):
        width *= 2
    return width
