"""The inspector's first frame as a PNG, for GitHub, nbconvert and other viewers with no kernel."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array

from playground.widgets.bundles import MimeBundle
from playground.widgets.figures import figure_bundle, house_style, new_figure
from playground.widgets.inspector.drawings import Box, Drawing, LabelStyle, ShapeStyle
from playground.widgets.inspector.scene import (
    CLOSE_UP_COLUMNS,
    CLOSE_UP_ROWS,
    Colouring,
    Legend,
    Picture,
    Scene,
)
from playground.widgets.inspector.sheet import LEFT_MARGIN, NOBODY, PLOT_WIDTH, RIGHT_MARGIN, Cells
from playground.widgets.palette import ERROR, INK, MUTED, OWNER_COLOURS, PAPER

_WIDTH = LEFT_MARGIN + PLOT_WIDTH + RIGHT_MARGIN
_TEXT_LEFT = 8
_TEXT_COLUMNS = 118
_CLOSE_UP_CELL = (PLOT_WIDTH / CLOSE_UP_COLUMNS, 20)
_MOST_FINDINGS = 2

_LINE_STYLES: dict[ShapeStyle, dict[str, Any]] = {
    "grid": {"color": INK, "alpha": 0.14, "linewidth": 0.6},
    "border": {"color": INK, "linewidth": 1.2},
    "edge": {"color": INK, "linewidth": 1.8},
}
_AREA_STYLES: dict[ShapeStyle, dict[str, Any]] = {
    "padding": {"facecolor": "#e6e8eb"},
    "untouched": {"facecolor": "none", "edgecolor": MUTED, "hatch": "////"},
    "repeated": {"facecolor": "none", "edgecolor": INK, "hatch": "..."},
}
_LABEL_STYLES: dict[LabelStyle, dict[str, Any]] = {
    "owner": {"ha": "center", "size": 11},
    "padding": {"ha": "center", "size": 11, "color": MUTED, "style": "italic"},
    "row": {"ha": "right", "size": 10, "color": MUTED},
    "column": {"ha": "center", "size": 10, "color": MUTED},
    "plane": {"ha": "left", "size": 11},
}
# `NOBODY` indexes the last row, which is transparent.
_RGBA = (to_rgba_array([*OWNER_COLOURS, "none"]) * 255).astype(np.uint8)


class _Page:
    """Axes in CSS pixels, filled from the top down."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.top = 6.0

    def paragraph(self, text: str, **style: Any) -> None:
        for line in textwrap.wrap(text, _TEXT_COLUMNS):
            self.line(line, **style)

    def line(self, text: str, height: int = 18, **style: Any) -> None:
        self.axes.text(_TEXT_LEFT, self.top + height * 0.72, text, **style)
        self.top += height

    def cells(self, ids: Cells, box: Box) -> None:
        left, top, right, bottom = box
        colours = _RGBA[np.where(ids == NOBODY, NOBODY, ids % len(OWNER_COLOURS))]
        extent = (left, right, self.top + bottom, self.top + top)
        self.axes.imshow(colours, extent=extent, interpolation="nearest", aspect="auto")

    def draw(self, drawing: Drawing, on_pattern: bool = False) -> None:
        for style, boxes in drawing.shapes:
            corners = np.add(np.reshape(boxes, (-1, 4)), (0, self.top, 0, self.top))
            if style in _LINE_STYLES:
                lines = list(corners.reshape(-1, 2, 2))
                self.axes.add_collection(LineCollection(lines, capstyle="projecting", **_LINE_STYLES[style]))
            else:
                outlines = list(corners[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
                self.axes.add_collection(PolyCollection(outlines, linewidth=0, **_AREA_STYLES[style]))
        backing = {"facecolor": PAPER, "alpha": 0.8, "linewidth": 0, "pad": 1} if on_pattern else None
        for label_style, x, y, text in drawing.labels:
            self.axes.text(x, self.top + y, text, va="center", bbox=backing, **_LABEL_STYLES[label_style])

    def outline(self, box: Box) -> None:
        left, top, right, bottom = box
        xs, ys = [left, right, right, left, left], np.add([top, top, bottom, bottom, top], self.top)
        self.axes.plot(xs, ys, color=PAPER, linewidth=1.2)
        self.axes.plot(xs, ys, color=INK, linewidth=1.2, dashes=(3, 2))


def still_bundle(scene: Scene) -> MimeBundle:
    with house_style():
        figure = new_figure(_WIDTH, 100)
        page = _Page(figure.add_axes((0, 0, 1, 1)))
        title = f"{scene.kernel}: {scene.geometry}"
        page.paragraph(title, size=13, weight="bold")
        caption = _draw_picture(page, scene, scene.pictures[0]) if scene.pictures else ""
        _draw_reports(page, scene)
        height = round(page.top) + 6
        figure.set_figheight(figure.get_figwidth() * height / _WIDTH)
        page.axes.set(xlim=(0, _WIDTH), ylim=(height, 0))
        page.axes.set_axis_off()
        return figure_bundle(figure, f"{title}. {caption}".strip())


def _draw_picture(page: _Page, scene: Scene, picture: Picture) -> str:
    sheet, layer = picture.sheet, picture.layers[0]
    colouring: Colouring = scene.colouring
    caption, owners = layer.caption, layer.labels[colouring]
    colour_key = layer.colour_keys[colouring]
    if tiling := picture.tiling:
        colouring, caption, owners, colour_key = "block", tiling.caption, tiling.drawing, tiling.colour_key
    page.paragraph(caption)
    page.top += 4

    ids = layer.colour_ids(colouring)
    for (x, y), plane in zip(sheet.origins, ids, strict=True):
        page.cells(plane, (x, y, x + sheet.columns * sheet.cell_width, y + sheet.rows * sheet.cell_height))
    page.draw(picture.frame)
    page.draw(layer.marks)
    if not picture.tiling:
        page.draw(layer.block_borders)
    page.draw(owners, on_pattern=bool(layer.marks.shapes))

    rows = min(sheet.rows, CLOSE_UP_ROWS if len(sheet.shape) > 1 else 1)
    columns = min(sheet.columns, CLOSE_UP_COLUMNS)
    has_close_up = not (colouring == "thread" and layer.names_every_thread)
    if has_close_up:
        x, y = sheet.origins[0]
        page.outline((x, y, x + max(columns * sheet.cell_width, 4), y + max(rows * sheet.cell_height, 4)))
    page.top += sheet.height + 2
    _draw_legend(page, colour_key, picture.legend + layer.legend)
    page.paragraph(picture.note, size=11, color=MUTED)
    if has_close_up:
        page.top += 4
        page.paragraph(layer.close_up_caption, size=11, color=MUTED)
        _draw_close_up(page, picture, ids[0, :rows, :columns])
    return caption


def _draw_legend(page: _Page, colour_key: str, legend: Legend) -> None:
    def explain(meaning: str) -> None:
        page.axes.text(_TEXT_LEFT + 26, page.top + 9, meaning, size=11, color=MUTED, va="center")
        page.top += 17

    swatch = (_TEXT_LEFT, 3, _TEXT_LEFT + 20, 15)
    if colour_key:
        page.cells(np.array([[0, 1, 2]], np.int32), swatch)
        explain(colour_key)
    for style, meaning in legend:
        page.draw(Drawing([(style, [swatch])]))
        explain(meaning)


def _draw_close_up(page: _Page, picture: Picture, ids: Cells) -> None:
    sheet, layer = picture.sheet, picture.layers[0]
    (width, height), top = _CLOSE_UP_CELL, 16
    inside = sheet.inside()[0]
    drawing = Drawing()
    lines: list[Box] = []
    untouched: list[Box] = []
    repeated: list[Box] = []
    for row, column in np.ndindex(ids.shape):
        if not inside[row, column]:
            continue
        x, y = LEFT_MARGIN + column * width, top + row * height
        right, bottom = x + width, y + height
        lines += [(x, y, right, y), (x, bottom, right, bottom), (x, y, x, bottom), (right, y, right, bottom)]
        if (thread := layer.thread[0, row, column]) == NOBODY:
            untouched.append((x, y, right, bottom))
        else:
            drawing.labels.append(("owner", x + width / 2, y + height / 2, str(thread)))
        if layer.count[0, row, column] > 1:
            repeated.append((x, bottom - 5, right, bottom))
        if row == 0 and column % 4 == 0 and sheet.shape:
            drawing.labels.append(("column", x + width / 2, top - 8, f"[{column * sheet.steps[-1]}]"))
        if column == 0 and len(sheet.shape) > 1:
            drawing.labels.append(("row", x - 6, y + height / 2, f"[{row * sheet.steps[-2]}]"))
    drawing.shapes = [("grid", lines), ("untouched", untouched), ("repeated", repeated)]
    rows, columns = ids.shape
    page.cells(ids, (LEFT_MARGIN, top, LEFT_MARGIN + columns * width, top + rows * height))
    page.draw(drawing)
    page.top += top + rows * height + 4


def _draw_reports(page: _Page, scene: Scene) -> None:
    for finding in scene.findings[:_MOST_FINDINGS]:
        page.top += 8
        headline, *details = finding.splitlines()
        for line in textwrap.wrap(headline, _TEXT_COLUMNS):
            page.line(line, 15, family="monospace", size=11, color=ERROR, weight="bold")
        for detail in details:
            for line in textwrap.wrap(detail, _TEXT_COLUMNS, subsequent_indent="  ") or [""]:
                page.line(line, 14 if line else 6, family="monospace", size=11)
    if (left_out := len(scene.findings) - _MOST_FINDINGS) > 0:
        page.paragraph(f"And {left_out} more in the trace's findings.", size=11, color=ERROR)
    for note in scene.notes:
        page.paragraph(note, size=11, color=MUTED)
