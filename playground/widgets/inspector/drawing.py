"""Shapes, labels and hover areas, in CSS pixels. The browser and the still image paint only these.

A colour is "#rrggbb", a pattern ("hatch" or "dots") or a tone of the palette, which follows the theme.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from playground.widgets.palette import OWNER_COLOURS

WIDTH = 836
LEFT = 56
PLOT_WIDTH = 768
# A monospace character's width / its font size: 13 and 22 pixels in the still image.
MONO_ADVANCE = 13 / 22

# Left, top, right and bottom. One with no area is a line.
Box = tuple[float, float, float, float]
Changes = dict[str, Any]


@dataclass(frozen=True)
class Pen:
    fill: str = ""
    stroke: str = ""
    width: float = 1
    opacity: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Font:
    size: float = 11
    tone: str = "ink"
    anchor: Literal["start", "middle", "end"] = "start"
    mono: bool = False
    bold: bool = False
    # Whether it needs a pale outline, to be read over a pattern.
    backed: bool = False


TEXT = Font(12)
HEADING = Font(12, bold=True)
QUIET = Font(11, "muted")
TICK = Font(10, "muted", "middle")
ROW_TICK = Font(10, "muted", "end")
ON_CELL = Font(11, "dark", "middle")
CODE = Font(11, mono=True)

EMPTY = Pen("faint")
NEVER = Pen("hatch")
OUTLINE = Pen(stroke="rule")
CHOSEN = Pen(stroke="ink", width=2.5)
CHOSEN_ROW = Pen("accent", opacity=0.16)
UNWANTED = Pen("muted", opacity=0.25)
# The legend's swatch for "one colour for each owner".
OWNERS = [Pen(colour) for colour in OWNER_COLOURS[:3]]


@dataclass
class Shapes:
    pen: Pen
    boxes: list[Box] = field(default_factory=list)
    # From the first corner of a box to its second.
    lines: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class Raster:
    """An image with one pixel for each cell, for cells that are too many to draw as shapes."""

    box: Box
    png: bytes


@dataclass(frozen=True)
class Spot:
    """A hover area. Pointing at it shows `text`, and highlights all that has one of the keys in `lights`."""

    box: Box
    text: str
    keys: Sequence[str] = ()
    lights: Sequence[str] = ()
    # What a click does to the reader's choice.
    sets: Changes | None = None


@dataclass(frozen=True)
class Strip:
    """A spot for each thread of the block, side by side. Its state picks the text, where "#" is its name."""

    box: Box
    states: str
    texts: dict[str, str]
    lights: Sequence[str] = ()
    sets: Changes | None = None


@dataclass
class FocusRegion:
    """A stop of the Tab key, inside which the arrow keys move: some spots, or the cells of an array."""

    name: str
    spots: list[Spot] = field(default_factory=list)
    strips: list[Strip] = field(default_factory=list)
    cells: dict[str, Any] | None = None


class Drawing:
    """It is filled from the top down. Labels lie over all the layers."""

    def __init__(self) -> None:
        self.layers: list[Shapes | Raster] = []
        self.labels: dict[Font, list[tuple[float, float, str]]] = {}
        self.regions: list[FocusRegion] = []
        self.bottom = 0.0

    def boxes(self, pen: Pen, boxes: Iterable[Box]) -> None:
        self._shapes(pen).boxes.extend(boxes)

    def box(self, pen: Pen, box: Box) -> None:
        self.boxes(pen, [box])

    def lines(self, pen: Pen, lines: Iterable[Box]) -> None:
        self._shapes(pen).lines.extend(lines)

    def label(self, font: Font, x: float, y: float, text: str) -> None:
        """`y` is the middle of the line."""
        if text:
            self.labels.setdefault(font, []).append((round(x, 1), round(y, 1), text))

    def centred(self, font: Font, box: Box, *spellings: str) -> bool:
        """Writes the first spelling that fits in the box."""
        left, top, right, bottom = box
        text = next((each for each in spellings if text_width(each, font) <= right - left), "")
        self.label(font, (left + right) / 2, (top + bottom) / 2, text)
        return bool(text)

    def paragraph(self, text: str, font: Font = QUIET, gap: float = 0) -> None:
        self.bottom += gap
        for line in wrapped(text, font, WIDTH - 4):
            self.label(font, 2, self.bottom + 9, line)
            self.bottom += 17

    def key(self, entries: Iterable[tuple[Sequence[Pen], str]]) -> None:
        """A legend. Each swatch is made of its pens, side by side; with none, there are only words."""
        x = WIDTH + 1.0
        for pens, meaning in entries:
            indent = 24 if pens else 0
            width = indent + text_width(meaning, QUIET)
            if x + width > WIDTH:
                x, self.bottom = 2, self.bottom + 17
            top, share = self.bottom - 14, 18 / max(len(pens), 1)
            for at, pen in enumerate(pens):
                self.box(pen, (x + at * share, top, x + (at + 1) * share, top + 12))
            if pens and not pens[0].stroke:
                self.box(OUTLINE, (x, top, x + 18, top + 12))
            self.label(QUIET, x + indent, top + 6, meaning)
            x += width + 16

    def room(self, height: float) -> Box:
        """The area of that height just below what has been drawn."""
        return LEFT, self.bottom, LEFT + PLOT_WIDTH, self.bottom + height

    def region(self, name: str) -> FocusRegion:
        self.regions.append(FocusRegion(name))
        return self.regions[-1]

    def _shapes(self, pen: Pen) -> Shapes:
        if not (self.layers and isinstance(last := self.layers[-1], Shapes) and last.pen == pen):
            self.layers.append(last := Shapes(pen))
        return last


def colour_of(owner: int) -> str:
    return OWNER_COLOURS[owner % len(OWNER_COLOURS)]


def columns_of(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text))


def text_width(text: str, font: Font) -> float:
    """About its width in DejaVu, which is among the widest of the fonts that a browser may use."""
    if font.mono:
        return columns_of(text) * MONO_ADVANCE * font.size
    narrow = sum(char in " ,.:;()[]·'ijltfr" for char in text)
    return (0.64 * columns_of(text) - 0.29 * narrow) * font.size * (1.12 if font.bold else 1)


def wrapped(text: str, font: Font, width: float) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", font) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def shortened(text: str, font: Font, width: float) -> str:
    if text_width(text, font) <= width:
        return text
    text = text[: int(width / font.size * 3)]
    while text and text_width(f"{text}…", font) > width:
        text = text[:-1]
    return f"{text}…"
