"""A frame as a PNG, for GitHub, nbconvert and other viewers with no kernel.

It is painted with Pillow, since importing matplotlib would take longer than all the rest of a first picture.
"""

from __future__ import annotations

import importlib.util
import io
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from playground.widgets import palette
from playground.widgets.bundles import MimeBundle
from playground.widgets.png import png_bundle

from .drawing import (
    CODE,
    QUIET,
    ROW_TICK,
    WIDTH,
    Box,
    Drawing,
    Font,
    Pen,
    Raster,
    Shapes,
    shortened,
    text_width,
)
from .frame import CodeLine, Listing, ViewFrame

_SCALE = 2
_MARGIN = 8
_MOST_FINDINGS = 2
_MOST_CODE_LINES = 28
_TONES = {
    "ink": palette.INK,
    "dark": palette.INK,
    "muted": palette.MUTED,
    "rule": palette.RULE,
    "faint": palette.FAINT,
    "paper": palette.PAPER,
    "accent": palette.ACCENT,
    "warning": palette.WARNING,
    "error": palette.ERROR,
}
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


def still_bundle(frame: ViewFrame) -> MimeBundle:
    parts = [
        _heading(frame),
        frame.drawing,
        _listing(frame.listing) if frame.listing else Drawing(),
        _ending(frame),
    ]
    height = math.ceil(sum(part.bottom for part in parts)) + 2 * _MARGIN
    image = Image.new("RGB", ((WIDTH + 2 * _MARGIN) * _SCALE, height * _SCALE), palette.PAPER)
    top = float(_MARGIN)
    for part in parts:
        _ImagePainter(image, top).paint(part)
        top += part.bottom
    return png_bundle(image, WIDTH + 2 * _MARGIN, f"{frame.title}. {frame.caption}".lstrip(". "))


def _heading(frame: ViewFrame) -> Drawing:
    drawing, right = Drawing(), WIDTH - 2.0
    for view in frame.views[::-1]:
        font = Font(12, "accent" if view == frame.view else "muted", "end", bold=view == frame.view)
        drawing.label(font, right, 9, view.capitalize())
        right -= text_width(view, font) + 16
    if frame.title:
        drawing.paragraph(shortened(frame.title, font := Font(13, bold=True), right), font)
        drawing.lines(Pen(stroke="rule"), [(2, 22, WIDTH - 2, 22)])
    drawing.paragraph(frame.caption, Font(12.5), gap=9 if frame.title else 0)
    drawing.bottom += 6
    return drawing


def _ending(frame: ViewFrame) -> Drawing:
    drawing = Drawing()
    for note in frame.notes:
        drawing.paragraph(note, Font(11.5), gap=4)
    for finding in frame.findings[:_MOST_FINDINGS]:
        headline, *details = finding.splitlines()
        drawing.paragraph(headline, replace(CODE, tone="error", bold=True), gap=8)
        for line in details:
            drawing.label(CODE, 2, drawing.bottom + 7, shortened(line, CODE, WIDTH))
            drawing.bottom += 14 if line else 5
    if (left_out := len(frame.findings) - _MOST_FINDINGS) > 0:
        drawing.paragraph(f"And {left_out} more in the trace's findings.", replace(QUIET, tone="error"))
    return drawing


def _listing(listing: Listing) -> Drawing:
    drawing, half = Drawing(), WIDTH / 2
    for left, title, lines in ((0, "Cell", listing.source), (half, listing.title, listing.lines)):
        drawing.label(QUIET, left + 2, 8, title)
        wanted = [at for at, line in enumerate(lines) if line.key == listing.opening]
        first = max(min(wanted[0] - 3, len(lines) - _MOST_CODE_LINES), 0) if wanted else 0
        for row, line in enumerate(lines[first:][:_MOST_CODE_LINES]):
            _draw_code_line(
                drawing, line, (left, 18 + row * 15, left + half - 8, 33 + row * 15), listing.chosen
            )
    return drawing


def _draw_code_line(drawing: Drawing, line: CodeLine, box: Box, chosen: str) -> None:
    left, top, right, bottom = box
    if line.colour:
        drawing.box(Pen(line.colour, opacity=0.8 if line.key == chosen else 0.3), box)
    drawing.label(ROW_TICK, left + 24, top + 7.5, line.number)
    code = "".join(text for _, text in line.tokens)
    drawing.label(CODE, left + 32, top + 7.5, shortened(code, CODE, right - left - 32))
    drawing.bottom = max(drawing.bottom, bottom)


@cache
def _typeface(size: float, mono: bool, bold: bool) -> ImageFont.FreeTypeFont:
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None
    name = f"DejaVuSans{'Mono' if mono else ''}{'-Bold' if bold else ''}.ttf"
    path = Path(spec.origin or "").parent / "mpl-data" / "fonts" / "ttf" / name
    # Linux distributions take the fonts out of matplotlib, and Pillow then finds the system's by name.
    return ImageFont.truetype(
        path if path.exists() else name, size * _SCALE, layout_engine=ImageFont.Layout.BASIC
    )


def _rgba(colour: str, opacity: float = 1) -> tuple[int, ...]:
    return *ImageColor.getrgb(_TONES.get(colour, colour))[:3], round(255 * opacity)


class _ImagePainter:
    def __init__(self, image: Image.Image, top: float) -> None:
        self.image, self.top = image, top
        self.draw = ImageDraw.Draw(image, "RGBA")

    def paint(self, drawing: Drawing) -> None:
        for layer in drawing.layers:
            if isinstance(layer, Raster):
                left, top, right, bottom = self._pixels(layer.box)
                size = max(right - left, 1), max(bottom - top, 1)
                cells = (
                    Image.open(io.BytesIO(layer.png)).convert("RGBA").resize(size, Image.Resampling.NEAREST)
                )
                self.image.paste(cells, (left, top), cells)
            else:
                self._shapes(layer)
        for font, labels in drawing.labels.items():
            typeface, fill = _typeface(font.size, font.mono, font.bold), _rgba(font.tone)
            for x, y, text in labels:
                self.draw.text(
                    self._pixels((x, y, x, y))[:2],
                    text,
                    fill,
                    typeface,
                    _ANCHORS[font.anchor],
                    stroke_width=3 if font.backed else 0,
                    stroke_fill=palette.PAPER,
                )

    def _pixels(self, box: Box) -> tuple[int, int, int, int]:
        left, right = (round((x + _MARGIN) * _SCALE) for x in box[::2])
        top, bottom = (round((y + self.top) * _SCALE) for y in box[1::2])
        return left, top, right, bottom

    def _shapes(self, shapes: Shapes) -> None:
        pen, lines = shapes.pen, list(map(self._pixels, shapes.lines))
        for left, top, right, bottom in map(self._pixels, shapes.boxes):
            if pen.fill in ("hatch", "dots"):
                self._pattern(pen.fill, left, top, right, bottom)
            elif pen.fill:
                corners = left, top, max(right - 1, left), max(bottom - 1, top)
                self.draw.rectangle(corners, _rgba(pen.fill, pen.opacity))
            lines += [(left, top, right, top), (left, bottom, right, bottom)]
            lines += [(left, top, left, bottom), (right, top, right, bottom)]
        for line in lines if pen.stroke and pen.width else ():
            self._line(pen, *line)

    def _line(self, pen: Pen, left: int, top: int, right: int, bottom: int) -> None:
        colour, width = _rgba(pen.stroke, pen.opacity), max(round(pen.width * _SCALE), 1)
        if left != right and top != bottom:
            self.draw.line((left, top, right, bottom), colour, width)
            return
        (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
        length, before = right - left + bottom - top, width // 2
        for start in range(0, length + 1, 14) if pen.dashed else [0]:
            stop = min(start + 5, length) if pen.dashed else length
            x0, x1, y0, y1 = (
                (left + start, left + stop, top, top)
                if top == bottom
                else (left, left, top + start, top + stop)
            )
            self.draw.rectangle(
                (x0 - before, y0 - before, x1 - before + width - 1, y1 - before + width - 1), colour
            )

    def _pattern(self, name: str, left: int, top: int, right: int, bottom: int) -> None:
        if right > left and bottom > top:
            y, x = np.ogrid[top:bottom, left:right]
            mask = (x + y) % 12 < 2 if name == "hatch" else (x % 12 < 3) & (y % 12 < 3)
            self.image.paste(
                _TONES["muted" if name == "hatch" else "dark"], (left, top), Image.fromarray(mask)
            )
