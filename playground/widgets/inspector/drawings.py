"""What is drawn over the coloured cells: axes, borders, marks and labels, in CSS pixels.

Each shape and label names a style, which the widget's stylesheet and the still both define.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from playground.widgets.inspector.regions import Regions, borders, covering, rectangles
from playground.widgets.inspector.sheet import NOBODY, Cells, Mask, Sheet, ceil_div, pooled

ShapeStyle = Literal["grid", "border", "edge", "padding", "untouched", "repeated"]
LabelStyle = Literal["owner", "padding", "row", "column", "plane"]
Box = tuple[float, float, float, float]
Label = tuple[LabelStyle, float, float, str]
Spelling = Callable[[int], str]

_CHARACTER_WIDTH = 7
_NARROW_CHARACTERS = " ,()·"
_LINE_HEIGHT = 12
_SMALLEST_GRIDDED_CELL = 5
_SMALLEST_MARK = 5
_LEAST_BORDER_SPACING = 5
_MOST_BORDERS = 2000


@dataclass
class Drawing:
    shapes: list[tuple[ShapeStyle, list[Box]]] = field(default_factory=list)
    """Boxes as left, top, right and bottom; one with no area is a line."""
    labels: list[Label] = field(default_factory=list)


def frame(sheet: Sheet, tile: tuple[int, ...] | None) -> Drawing:
    """What every view of an array shares: its edge, its axes, and the padding beyond it."""
    inside = sheet.inside()
    drawing = Drawing(labels=_ticks(sheet) + _plane_titles(sheet))
    if tile is not None:
        padding = (sheet.tile_ids(tile) != NOBODY) & ~inside
        drawing.shapes.append(("padding", _boxes(sheet, [covering(plane) for plane in padding])))
    if min(sheet.cell_width, sheet.cell_height) >= _SMALLEST_GRIDDED_CELL:
        unique = np.arange(inside.size, dtype=np.int32).reshape(inside.shape)
        cells = np.where(inside, unique, np.int32(NOBODY))
        drawing.shapes.append(("grid", _boxes(sheet, [borders(plane) for plane in cells])))
    edges = [borders(plane.astype(np.int32) + NOBODY) for plane in inside]
    drawing.shapes.append(("edge", _boxes(sheet, edges)))
    return drawing


def marks(sheet: Sheet, untouched: Mask, repeated: Mask) -> Drawing:
    """Hatching and dots, grown where cells are tiny so that a lone element still shows."""
    down = math.ceil(_SMALLEST_MARK / sheet.cell_height)
    across = math.ceil(_SMALLEST_MARK / sheet.cell_width)
    limits = (sheet.columns, sheet.rows, sheet.columns, sheet.rows, 0)
    drawing = Drawing()
    masks: dict[ShapeStyle, Mask] = {"untouched": untouched, "repeated": repeated}
    for style, mask in masks.items():
        if mask.any():
            coarse = pooled(sheet.anywhere(mask), (1, down, across))
            regions = [
                np.minimum(covering(plane) * (across, down, across, down, 0), limits) for plane in coarse
            ]
            drawing.shapes.append((style, _boxes(sheet, regions)))
    return drawing


def owner_borders(sheet: Sheet, ids: Cells) -> list[tuple[ShapeStyle, list[Box]]]:
    """Lines around each owner's cells, unless there would be more line than colour."""
    cell_side = math.sqrt(sheet.cell_width * sheet.cell_height)
    perimeter = 2 * (sheet.rows + sheet.columns)
    most_cell_edges = perimeter + 2 * sheet.rows * sheet.columns * cell_side / _LEAST_BORDER_SPACING
    lines = [borders(plane, most_cell_edges) for plane in ids]
    return [("border", _boxes(sheet, lines))] if sum(map(len, lines)) <= _MOST_BORDERS else []


def region_labels(
    sheet: Sheet, ids: Cells, spellings: Sequence[Spelling], longest: int, style: LabelStyle = "owner"
) -> list[Label]:
    """Names each rectangle of one id with the first of `spellings` that fits.

    All are sized for the id `longest`, so that equal rectangles are labelled alike.
    """
    sizes = [_text_size(spell(longest)) for spell in spellings]
    least_width = math.ceil(min(width for width, _ in sizes) / sheet.cell_width)
    labels: list[Label] = []
    for (x, y), plane in zip(sheet.origins, ids, strict=True):
        regions = rectangles(plane, least_width)
        tall_enough = (regions[:, 3] - regions[:, 1]) * sheet.cell_height >= _LINE_HEIGHT
        for left, top, right, bottom, owner in regions[tall_enough].tolist():
            room = ((right - left) * sheet.cell_width, (bottom - top) * sheet.cell_height)
            fitting = (
                spell
                for spell, size in zip(spellings, sizes, strict=True)
                if size[0] <= room[0] and size[1] <= room[1]
            )
            if (spell := next(fitting, None)) is None:
                continue
            lines = spell(owner).splitlines()
            centre_x = round(x + (left + right) / 2 * sheet.cell_width, 1)
            first_y = y + (top + bottom) / 2 * sheet.cell_height - (len(lines) - 1) * (_LINE_HEIGHT + 2) / 2
            for number, line in enumerate(lines):
                labels.append((style, centre_x, round(first_y + number * (_LINE_HEIGHT + 2), 1), line))
    return labels


def fits_in_a_cell(sheet: Sheet, text: str) -> bool:
    width, height = _text_size(text)
    return width <= sheet.cell_width and height <= sheet.cell_height


def _text_size(text: str) -> tuple[int, int]:
    lines = text.splitlines()
    width = max(sum(4 if each in _NARROW_CHARACTERS else _CHARACTER_WIDTH for each in line) for line in lines)
    return width + 2, len(lines) * (_LINE_HEIGHT + 3) - 3


def _boxes(sheet: Sheet, planes: Sequence[Regions]) -> list[Box]:
    scale = (sheet.cell_width, sheet.cell_height) * 2
    return [
        (left, top, right, bottom)
        for origin, regions in zip(sheet.origins, planes, strict=True)
        for left, top, right, bottom in np.round(regions[:, :4] * scale + origin * 2, 1).tolist()
    ]


def _ticks(sheet: Sheet) -> list[Label]:
    """Indices along the first plane. A wrapped row starts at its label, and columns add to that."""
    if not sheet.shape:
        return []
    x, y = sheet.origins[0]
    wrapped = len(sheet.shape) == 1
    column_step = sheet.steps[-1]
    row_step = sheet.columns * column_step if wrapped else sheet.steps[-2]
    prefix = "+" if wrapped and sheet.rows > 1 else ""
    columns = min(sheet.columns, ceil_div(sheet.shape[-1], column_step))
    rows = ceil_div(sheet.shape[0 if wrapped else -2], row_step)

    widest = _text_size(f"{prefix}{columns * column_step}")[0]
    labels: list[Label] = [
        ("column", x + (column + 0.5) * sheet.cell_width, y - 8, f"{prefix}{column * column_step}")
        for column in range(0, columns, _tick_spacing(sheet.cell_width, widest))
    ]
    if not wrapped or sheet.rows > 1:
        labels.extend(
            ("row", x - 6, y + (row + 0.5) * sheet.cell_height, str(row * row_step))
            for row in range(0, rows, _tick_spacing(sheet.cell_height, _LINE_HEIGHT + 2))
        )
    return labels


def _tick_spacing(cell_size: float, label_size: float) -> int:
    """Every cell if its label fits, else a power of two, as tiles and warps are."""
    if cell_size >= label_size + 2:
        return 1
    return 1 << math.ceil(math.log2(2 * label_size / cell_size))


def _plane_titles(sheet: Sheet) -> list[Label]:
    if len(sheet.shape) < 3:
        return []
    labels: list[Label] = []
    first_top = sheet.origins[0][1]
    for (x, y), cell in zip(sheet.origins, np.ndindex(sheet.extent[:-2]), strict=True):
        index = ", ".join(str(position * step) for position, step in zip(cell, sheet.steps, strict=False))
        # The first line of planes leaves room for the column ticks beneath its titles.
        labels.append(("plane", x, y - (23 if y == first_top else 9), f"[{index}]"))
    return labels
