"""All the threads of a block in one row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from playground.ir.types import WARP_SIZE, Array

from .drawing import EMPTY, LEFT, PLOT_WIDTH, TICK, Box, Changes, Drawing, Pen, Strip, colour_of, text_width

# The states of a thread, as a `Strip` spells them.
ACTIVE, IDLE, GONE = "a", "i", "g"
_WIDEST_THREAD = 28


def strip_box(threads: int, left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + min(width, threads * _WIDEST_THREAD), top + height


def states_of(active: Array, live: Array | bool = True) -> str:
    return "".join(np.where(active, ACTIVE, np.where(live, IDLE, GONE)).tolist())


def draw_strip(drawing: Drawing, box: Box, states: str, idle: Pen = EMPTY, active: Pen | None = None) -> None:
    """Active threads take their warp's colour, by default. Those that have returned leave a gap."""
    left, top, right, bottom = box
    width = (right - left) / len(states)
    starts = [at for at, state in enumerate(states) if at % WARP_SIZE == 0 or state != states[at - 1]]
    runs: dict[Pen, list[Box]] = {}
    for start, stop in zip(starts, [*starts[1:], len(states)], strict=True):
        if states[start] != GONE:
            pen = (active or Pen(colour_of(start // WARP_SIZE))) if states[start] == ACTIVE else idle
            runs.setdefault(pen, []).append((left + start * width, top, left + stop * width, bottom))
    for pen, boxes in runs.items():
        drawing.boxes(pen, boxes)
    if width >= 5:
        edges = (left + at * width for at in range(1, len(states)))
        drawing.lines(Pen(stroke="paper", width=0.8), [(x, top, x, bottom) for x in edges])


def draw_block_threads(
    drawing: Drawing,
    states: str,
    texts: dict[str, str],
    idle: Pen,
    active: Pen | None = None,
    sets: Changes | None = None,
) -> None:
    """A strip across the whole drawing, under its thread numbers. See `Strip` for `texts` and `sets`."""
    box = strip_box(len(states), LEFT, drawing.bottom + 14, PLOT_WIDTH, 18)
    draw_thread_ticks(drawing, box, len(states), box[1] - 7)
    draw_strip(drawing, box, states, idle, active)
    drawing.region("Threads").strips.append(Strip(box, states, texts, sets=sets))
    drawing.bottom = box[3] + 4


def draw_thread_ticks(drawing: Drawing, box: Box, threads: int, y: float) -> None:
    width = (box[2] - box[0]) / threads
    spacings: Sequence[int] = (1, 2, 4, 8, 16, 32, 64, 128, 256)
    spacing = next(each for each in spacings if each * width >= text_width(str(threads), TICK) + 8)
    for thread in range(0, threads, spacing):
        drawing.label(TICK, box[0] + (thread + 0.5) * width, y, str(thread))
