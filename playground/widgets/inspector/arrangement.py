"""Where each of a kernel's arrays goes when they share one picture."""

from __future__ import annotations

import math

from playground.ir.types import ceil_div
from playground.tracing.trace import TracedArray

from .drawing import LEFT, WIDTH, Box
from .sheet import Sheet, lay_out, whole

_HEIGHT = 400
_TITLE_HEIGHT = 36
_VECTOR_HEIGHT = 170


def arrange(arrays: list[TracedArray]) -> list[tuple[Sheet, Box]]:
    """Each array's cells, and the room that they and its title were given."""
    rooms = _rooms(arrays)
    return list(zip(_sheets(arrays, rooms), rooms, strict=True))


def _rooms(arrays: list[TracedArray]) -> list[Box]:
    """Matrices go side by side, as many across as makes them largest. Vectors get a line each."""
    matrices = [array for array in arrays if len(array.shape) > 1]

    def rooms(across: int) -> dict[str, Box]:
        lines = ceil_div(len(matrices), across)
        width, height = WIDTH / across, max(_HEIGHT / max(lines, 1), 170)
        corners = ((at % across * width, at // across * height) for at in range(len(matrices)))
        margin = LEFT if across == 1 else 40
        return {
            array.name: (x + margin, y + _TITLE_HEIGHT, x + width - 8, y + height)
            for array, (x, y) in zip(matrices, corners, strict=True)
        }

    def merit(across: int) -> float:
        sheets = _sheets(matrices, list(rooms(across).values()))
        sides = (min(s.cell_width / s.steps[-1], s.cell_height / s.steps[-2], 12) for s in sheets)
        return min(sides, default=1) * math.pow(across, 0.45)

    across = max(range(1, min(len(matrices), 4) + 1), key=merit, default=1)
    found, top = rooms(across), 0.0
    # Each line is only as tall as its tallest array.
    for first in range(0, len(matrices), across):
        line = [array.name for array in matrices[first : first + across]]
        for name in line:
            left, old_top, right, bottom = found[name]
            found[name] = left, top + _TITLE_HEIGHT, right, top + _TITLE_HEIGHT + bottom - old_top
        sheets = _sheets(matrices, list(found.values()))[first : first + across]
        top = max(sheet.bottom for sheet in sheets) + 8
    for array in arrays:
        if array.name not in found:
            height = _VECTOR_HEIGHT if len(arrays) < 4 else _VECTOR_HEIGHT * 0.7
            found[array.name] = LEFT, top + _TITLE_HEIGHT / 2 + 2, WIDTH - 12, top + _TITLE_HEIGHT + height
            top = _sheets([array], [found[array.name]])[0].bottom + 8
    return [found[array.name] for array in arrays]


def _sheets(arrays: list[TracedArray], rooms: list[Box]) -> list[Sheet]:
    """Matrices of similar size are drawn to one scale, so that their tiles can be compared."""
    pairs = list(zip(arrays, rooms, strict=True))
    sheets = [lay_out(array.shape, whole(array.shape, array.tile), room) for array, room in pairs]
    scales = [
        min(s.cell_width, s.cell_height) / s.steps[-1] if len(s.shape) > 1 else math.inf for s in sheets
    ]
    least = min(scales, default=0)
    return [
        lay_out(array.shape, whole(array.shape, array.tile), room, largest=least * sheet.steps[-1])
        if least < scale <= 2.5 * least
        else sheet
        for (array, room), sheet, scale in zip(pairs, sheets, scales, strict=True)
    ]
