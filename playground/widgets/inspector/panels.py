"""Draws one array, in the cells that its `Sheet` lays out: colours, axes, padding, borders, marks and
labels."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from playground.ir.types import Shape, ceil_div
from playground.widgets.palette import OWNER_COLOURS

from .drawing import EMPTY, ON_CELL, QUIET, ROW_TICK, TICK, Box, Drawing, Font, Pen, Raster, text_width
from .regions import Regions, borders, covering, rectangles
from .sheet import NOBODY, Cells, Mask, Sheet, Window, pooled

Spelling = Callable[[int], str]

PADDING = Pen("muted", opacity=0.3)
REPEATED = Pen("dots")
BORDER = Pen(stroke="dark", width=1.1)
TILE_BORDER = Pen(stroke="muted", width=1, opacity=0.55)
_GRID = Pen(stroke="muted", width=0.6, opacity=0.35)
_EDGE = Pen(stroke="ink", width=1.8)
_SMALLEST_GRIDDED_CELL = 6
_LEAST_BORDER_SPACING = 5
_MOST_BORDERS = 2500
_PALETTE = bytes.fromhex("".join(colour[1:] for colour in OWNER_COLOURS)) + bytes(3)


class Panel:
    def __init__(self, drawing: Drawing, sheet: Sheet, tile: Shape | None = None) -> None:
        self.drawing, self.sheet = drawing, sheet
        self.inside = sheet.inside()
        self.padding = (
            np.zeros_like(self.inside) if tile is None else (sheet.tile_ids(tile) >= 0) & ~self.inside
        )
        self.fill(PADDING, self.padding)

    def colour(self, ids: Cells) -> None:
        blank = len(OWNER_COLOURS)
        for box, plane in zip(self.sheet.planes, ids, strict=True):
            image = Image.fromarray(np.where(plane < 0, blank, plane % blank).astype(np.uint8))
            image.putpalette(_PALETTE)
            image.save(png := io.BytesIO(), "PNG", transparency=blank, compress_level=1)
            self.drawing.layers.append(Raster(box, png.getvalue()))

    def blank(self) -> None:
        self.fill(EMPTY, self.inside)

    def fill(self, pen: Pen, mask: Mask, least: float = 0) -> None:
        """Covers the cells of `mask`, grown to `least` pixels so that a lone element still shows."""
        if not mask.any():
            return
        sheet = self.sheet
        down, across = (max(1, math.ceil(least / size)) for size in (sheet.cell_height, sheet.cell_width))
        limits = (sheet.columns, sheet.rows, sheet.columns, sheet.rows, 0)
        if least and _has_room(mask, down, across):
            down = across = 1
        coarse = pooled(mask, (1, down, across))
        regions = [np.minimum(covering(plane) * (across, down, across, down, 0), limits) for plane in coarse]
        for region in regions:
            # A region that the right or bottom edge has cut short is extended left or up instead.
            region[:, :2] = np.clip(region[:, 2:4] - (across, down), 0, region[:, :2])
        self.drawing.boxes(pen, self._boxes(regions))

    def outline(self, pen: Pen, mask: Mask) -> None:
        lines = [borders(plane.astype(np.int32) + NOBODY) for plane in mask]
        if sum(map(len, lines)) <= _MOST_BORDERS:
            self.drawing.lines(pen, self._boxes(lines))

    def outline_window(self, window: Window) -> None:
        """A dashed box round a part of the array, which is shown larger below."""
        axes = zip(window, self.sheet.steps, strict=True)
        corners = np.meshgrid(*(np.arange(axis.start, axis.stop, step) for axis, step in axes), indexing="ij")
        mask = self.sheet.holding(np.reshape(corners, (len(window), -1)))
        boxes = [_grown(box, 5) for box in self._boxes([covering(plane) for plane in mask])]
        self.drawing.boxes(Pen(stroke="#ffffff", width=1.6), boxes)
        self.drawing.boxes(Pen(stroke="dark", width=1.6, dashed=True), boxes)

    def divide(self, pen: Pen, ids: Cells) -> bool:
        """Lines around the cells of each id, unless they would be so dense as to hide the colours."""
        sheet = self.sheet
        side = math.sqrt(sheet.cell_width * sheet.cell_height)
        owned = np.count_nonzero(ids >= 0, axis=(1, 2))
        most = 2 * (sheet.rows + sheet.columns) + 2 * owned * side / _LEAST_BORDER_SPACING
        lines = [borders(plane, limit) for plane, limit in zip(ids, most, strict=True)]
        if is_drawn := 0 < sum(map(len, lines)) <= _MOST_BORDERS:
            self.drawing.lines(pen, self._boxes(lines))
        return is_drawn

    def grid(self) -> None:
        if min(self.sheet.cell_width, self.sheet.cell_height) >= _SMALLEST_GRIDDED_CELL:
            unique = np.arange(self.inside.size, dtype=np.int32).reshape(self.inside.shape)
            cells = np.where(self.inside, unique, np.int32(NOBODY))
            self.drawing.lines(_GRID, self._boxes([borders(plane) for plane in cells]))

    def edge(self) -> None:
        """Draws the array's outline and its indices. Call it last, so that they lie on top."""
        self.outline(_EDGE, self.inside)
        self._ticks()
        self._plane_titles()
        self.drawing.bottom = max(self.drawing.bottom, self.sheet.bottom + 5)

    def name_regions(
        self, ids: Cells, spellings: Sequence[Spelling], font: Font = ON_CELL, longest: int | None = None
    ) -> bool:
        """Names each rectangle of one id with the first spelling that fits, sized for the highest id so
        that equal rectangles are labelled alike."""
        sheet, pitch, named = self.sheet, font.size + 3, False
        if (highest := int(ids.max())) < 0:
            return False
        widest = [spell(highest if longest is None else longest).splitlines() for spell in spellings]
        sizes = [
            (max(text_width(line, font) for line in lines) + 2, len(lines) * pitch - 3) for lines in widest
        ]
        least_width = math.ceil(min(width for width, _ in sizes) / sheet.cell_width)
        for (x, y), plane in zip(sheet.origins, ids, strict=True):
            regions = rectangles(plane, least_width)
            tall_enough = (regions[:, 3] - regions[:, 1]) * sheet.cell_height >= font.size
            for left, top, right, bottom, owner in regions[tall_enough].tolist():
                room = (right - left) * sheet.cell_width, (bottom - top) * sheet.cell_height
                fitting = (at for at, size in enumerate(sizes) if size[0] <= room[0] and size[1] <= room[1])
                if (at := next(fitting, None)) is not None:
                    lines, named = spellings[at](owner).splitlines(), True
                    first = y + (top + bottom) / 2 * sheet.cell_height - (len(lines) - 1) * pitch / 2
                    for row, line in enumerate(lines):
                        self.drawing.label(
                            font, x + (left + right) / 2 * sheet.cell_width, first + row * pitch, line
                        )
        return named

    def cell_font(self, longest: str) -> Font | None:
        """The largest font in which that text fits in a cell."""
        fonts = (replace(ON_CELL, size=size) for size in (11, 10, 9, 8, 7.8))
        width, height = self.sheet.cell_width, self.sheet.cell_height
        return next((f for f in fonts if text_width(longest, f) + 4 <= width and f.size + 2 <= height), None)

    def cell_box(self, plane: int, row: int, column: int) -> Box:
        (x, y), width, height = self.sheet.origins[plane], self.sheet.cell_width, self.sheet.cell_height
        return x + column * width, y + row * height, x + (column + 1) * width, y + (row + 1) * height

    def _boxes(self, planes: Sequence[Regions]) -> list[Box]:
        scale = (self.sheet.cell_width, self.sheet.cell_height) * 2
        return [
            (left, top, right, bottom)
            for origin, regions in zip(self.sheet.origins, planes, strict=True)
            for left, top, right, bottom in np.round(regions[:, :4] * scale + origin * 2, 1).tolist()
        ]

    def _ticks(self) -> None:
        """Indices along the first plane. In a wrapped vector, index = row label + column label."""
        sheet = self.sheet
        if not sheet.shape:
            return
        (x, y), is_vector = sheet.origins[0], len(sheet.shape) == 1
        is_wrapped = is_vector and sheet.rows > 1
        step, first = sheet.steps[-1], 0 if is_wrapped else sheet.start[-1]
        prefix = "+" if is_wrapped else ""
        columns = min(sheet.columns, ceil_div(sheet.shape[-1] - sheet.start[-1], step))
        widest = text_width(f"{prefix}{first + columns * step}", TICK)
        for column in range(0, columns, _tick_spacing(sheet.cell_width, widest)):
            self.drawing.label(
                TICK, x + (column + 0.5) * sheet.cell_width, y - 8, f"{prefix}{first + column * step}"
            )
        if is_wrapped or not is_vector:
            axis = 0 if is_vector else -2
            step, first = sheet.columns * step if is_vector else sheet.steps[-2], sheet.start[axis]
            rows = min(sheet.rows, ceil_div(sheet.shape[axis] - first, step))
            for row in range(0, rows, _tick_spacing(sheet.cell_height, 11)):
                font = ROW_TICK if first + rows * step < 10**7 else replace(ROW_TICK, size=8.5)
                self.drawing.label(font, x - 5, y + (row + 0.5) * sheet.cell_height, str(first + row * step))

    def _plane_titles(self) -> None:
        sheet = self.sheet
        if len(sheet.shape) < 3:
            return
        for (x, y), cell in zip(sheet.origins, np.ndindex(sheet.extent[:-2]), strict=True):
            axes = zip(cell, sheet.start, sheet.steps, strict=False)
            index = ", ".join(str(start + at * step) for at, start, step in axes)
            # The first line of planes leaves room for the column ticks beneath its titles.
            self.drawing.label(QUIET, x, y - (23 if y == sheet.origins[0][1] else 9), f"[{index}]")


def _has_room(mask: Mask, down: int, across: int) -> bool:
    """Whether it is made of a few rectangles, each large enough as it is."""
    if np.count_nonzero(np.diff(mask, axis=2)) > 8 * mask.shape[1] * len(mask):
        return False
    regions = np.concatenate([covering(plane) for plane in mask])
    return bool((regions[:, 2:4] - regions[:, :2] >= (across, down)).all())


def _tick_spacing(cell_size: float, label_size: float) -> int:
    """The cells from one tick to the next: 1 if the labels fit, or else a power of two, like tiles."""
    if cell_size >= label_size + 4:
        return 1
    return 1 << math.ceil(math.log2(2 * label_size / cell_size))


def _grown(box: Box, least: float) -> Box:
    left, top, right, bottom = box
    return left, top, max(right, left + least), max(bottom, top + least)
