"""The values in a block's shared arrays, with who has written and read them since the last barrier."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from playground.ir.types import WARP_SIZE, Array, Buffer, ceil_div
from playground.simulator.journal import Contents, Visit
from playground.widgets.wording import dimensions, subscript

from . import usage as usages
from .drawing import (
    EMPTY,
    HEADING,
    NEVER,
    ON_CELL,
    OWNERS,
    QUIET,
    ROW_TICK,
    TICK,
    WIDTH,
    Box,
    Drawing,
    Font,
    Pen,
    Spot,
    colour_of,
    shortened,
    text_width,
)
from .frame import Choice, Control, stepper, within
from .subject import Subject

_MARGIN = 40
_CELL_HEIGHT = 16
_MOST_ROWS = 16
_MOST_COLUMNS = 34
_MOST_ARRAYS = 6
_VALUE = replace(ON_CELL, size=9.5)
_OWN = Pen(stroke="ink", width=2)


def spell(value: Array, font: Font, width: float, most_digits: int = 7) -> str:
    """The number, rounded as far as it must be to fit."""
    number = float(value)
    exact = [str(value.item())] if value.dtype.kind in "biu" else []
    whole = [f"{number:.0f}"] if 10 <= abs(number) < 1e7 else []
    rounded = [re.sub(r"e\+?(-?)0*", r"e\1", f"{number:.{digits}g}") for digits in range(most_digits, 0, -1)]
    spellings = [*exact, *(text for text in rounded if "e" not in text), *whole, *rounded]
    return next((text for text in spellings if text_width(text, font) <= width), "…")


@dataclass(frozen=True)
class _Activity:
    """What has happened to each element so far in this phase. A thread is the lowest one, or -1 for none."""

    writer: Array
    reader: Array
    read_counts: Array
    is_own: Array
    # The steps of the phase that use each element.
    steps: list[list[int]]


def _activity(buffer: Buffer, size: int, visits: list[Visit], thread: int) -> _Activity:
    writer, reader = np.full((2, size), -1)
    found = _Activity(writer, reader, np.zeros(size, int), np.zeros(size, bool), [[] for _ in range(size)])
    for step, visit in enumerate(visits):
        for use in (use for use in visit.uses if use.site.buffer is buffer):
            made = (use.positions >= 0) & (use.positions < size)
            positions, threads = use.positions[made][::-1], np.nonzero(made)[0][::-1]
            (reader if use.site.kind == "load" else writer)[positions] = threads
            if use.site.kind == "load":
                found.read_counts[:] += np.bincount(positions, minlength=size)
            found.is_own[positions[threads == thread]] = True
            # Only the last few lines are on the page, so only they can be highlighted.
            for position in np.unique(positions).tolist() if step >= len(visits) - 10 else ():
                found.steps[position].append(step)
    return found


def draw_shared(
    drawing: Drawing, subject: Subject, choice: Choice, visits: list[Visit], thread: int
) -> list[Control]:
    """`visits` are the lines since the last barrier. Arrays too large for the page are cut into pages."""
    arrays = [(b, contents) for b, contents in visits[-1].shared.items() if contents.values.size]
    if not arrays:
        return []
    shown = arrays[:_MOST_ARRAYS]
    tables = [_ValueTable(subject, buffer, contents, visits, thread) for buffer, contents in shown]
    pages = max(table.pages for table in tables)
    page = within(choice.page, pages, next((table.own_page for table in tables if table.pages == pages), 0))
    half = WIDTH / 2
    side_by_side = len(tables) > 1 and all(table.columns <= 17 for table in tables)
    top = drawing.bottom + 10
    for number, table in enumerate(tables):
        if side_by_side and number % 2:
            table.draw(drawing, half, top, half, page)
        else:
            top = drawing.bottom + 10
            table.draw(drawing, 0, top, half if side_by_side else WIDTH, page)
    drawing.bottom += 4
    drawing.key(
        [
            (OWNERS, "written in this phase, by that warp"),
            ([Pen(stroke="accent", width=2)], "read in this phase"),
            ([_OWN], f"used by thread {thread}"),
            ([NEVER], "not initialised"),
        ]
    )
    if len(shown) < len(arrays):
        drawing.paragraph(f"The other {len(arrays) - len(shown)} shared arrays are in the Ownership view.")
    return stepper("Page", "page", page, pages)


class _ValueTable:
    def __init__(
        self, subject: Subject, buffer: Buffer, contents: Contents, visits: list[Visit], thread: int
    ) -> None:
        self.buffer, self.contents = buffer, contents
        self.shape = usages.place_shared(subject, buffer).shape
        self.size = contents.values.size
        self.activity = _activity(buffer, self.size, visits, thread)
        # A pipeline has a few long stages, so it is wrapped like a vector.
        self.is_matrix = len(self.shape) > 1 and buffer.ring is None
        known = contents.values[contents.initialised].astype(float)
        is_dense = self.size > 128 and bool(((np.abs(known) < 1000) & (known == np.floor(known))).all())
        self.length = self.shape[-1] if self.is_matrix else min(self.size, WARP_SIZE if is_dense else 16)
        self.columns = self.length if self.length <= _MOST_COLUMNS else WARP_SIZE
        self.rows = ceil_div(self.size, self.length)
        self.pages_across = ceil_div(self.length, self.columns)
        self.pages = ceil_div(self.rows, _MOST_ROWS) * self.pages_across
        row, column = divmod(int(self.activity.is_own.argmax()), self.length)
        self.own_page = row // _MOST_ROWS * self.pages_across + column // self.columns

    def draw(self, drawing: Drawing, left: float, top: float, width: float, page: int) -> None:
        down, across = divmod(min(page, self.pages - 1), self.pages_across)
        rows = range(self.rows)[down * _MOST_ROWS :][:_MOST_ROWS]
        columns = range(self.length)[across * self.columns :][: self.columns]
        title = f"{self.buffer.name} (shared, {dimensions(self.shape) or 'one'} {self.buffer.dtype})"
        title = shortened(title, HEADING, width - 130)
        drawing.label(HEADING, left + 2, top + 8, title)
        if self.pages > 1:
            pages = f"page {min(page + 1, self.pages)} of {self.pages}"
            drawing.label(QUIET, left + 12 + text_width(title, HEADING), top + 8, pages)
        margin = _MARGIN + 16 if len(self.shape) - self.is_matrix > 1 else _MARGIN
        x, y, cell = left + margin, top + 32, min((width - margin - 4) / self.columns, 64)
        is_wrapped = not self.is_matrix and self.rows > 1
        for at, column in enumerate(columns):
            tick = f"+{column}" if is_wrapped else str(column)
            drawing.label(replace(TICK, size=9), x + (at + 0.5) * cell, y - 7, tick)
        boxes: dict[int, Box] = {}
        for line, row in enumerate(rows):
            first = np.unravel_index(row * self.length, self.shape) if self.shape else ()
            name = ", ".join(map(str, first[:-1] if self.is_matrix else first))
            if self.is_matrix or is_wrapped:
                drawing.label(ROW_TICK, x - 5, y + (line + 0.5) * _CELL_HEIGHT, name)
            for at, column in enumerate(columns):
                if (position := row * self.length + column) < self.size:
                    corner = x + at * cell, y + line * _CELL_HEIGHT
                    boxes[position] = *corner, corner[0] + cell - 1, corner[1] + _CELL_HEIGHT - 1
        self._draw_cells(drawing, boxes, replace(_VALUE, size=8.5) if cell < 30 else _VALUE)
        drawing.bottom = max(drawing.bottom, y + len(rows) * _CELL_HEIGHT)

    def _draw_cells(self, drawing: Drawing, boxes: dict[int, Box], plain: Font) -> None:
        (values, initialised), activity = self.contents, self.activity
        region = drawing.region(f"Values of {self.buffer.name}")
        fills: dict[Pen, list[Box]] = {}
        for position, box in boxes.items():
            writer = int(activity.writer[position])
            pen = Pen(colour_of(writer // WARP_SIZE)) if writer >= 0 else EMPTY
            fills.setdefault(pen if initialised[position] else NEVER, []).append(box)
            if initialised[position]:
                font = replace(plain, tone="dark" if writer >= 0 else "ink")
                text = spell(values[position], font, box[2] - box[0] - 1, 4)
                drawing.label(font, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, text)
            region.spots.append(self._spot(position, box))
        for pen, same in fills.items():
            drawing.boxes(pen, same)
        read = (box for position, box in boxes.items() if activity.read_counts[position])
        drawing.boxes(Pen(stroke="accent"), [(b[0] + 0.5, b[1] + 0.5, b[2] - 0.5, b[3] - 0.5) for b in read])
        drawing.boxes(_OWN, [box for position, box in boxes.items() if activity.is_own[position]])

    def _spot(self, position: int, box: Box) -> Spot:
        activity, index = self.activity, np.unravel_index(position, self.shape) if self.shape else ()
        writer, reader = int(activity.writer[position]), int(activity.reader[position])
        values, initialised = self.contents
        value = f"= {values[position]}" if initialised[position] else "is not initialised"
        text = f"{self.buffer.name}{subscript([range(at, at + 1) for at in index])} {value}."
        if writer >= 0:
            text += f" Thread {writer} wrote it in this phase."
        if reads := int(activity.read_counts[position]):
            text += f" Thread {reader} read it" + (f", one of {reads:,} reads." if reads > 1 else ".")
        threads = [f"thread:{thread}" for thread in dict.fromkeys((writer, reader)) if thread >= 0]
        keys, lights = (
            threads + [f"{kind}:{step}" for step in activity.steps[position]] for kind in ("used", "step")
        )
        return Spot(
            box, text, keys, lights, {"thread": reader if writer < 0 else writer} if threads else None
        )
