"""A scene as the browser receives it: JSON, and one buffer that holds the cells."""

from __future__ import annotations

import dataclasses
import json
import zlib
from typing import Any

import numpy as np

from playground.runtime.results import Trace
from playground.widgets.inspector.scene import (
    CLOSE_UP_COLUMNS,
    CLOSE_UP_ROWS,
    WARP_SIZE,
    Scene,
    build_scene,
)
from playground.widgets.inspector.sheet import LEFT_MARGIN, PLOT_WIDTH, RIGHT_MARGIN, Cells
from playground.widgets.palette import OWNER_COLOURS

_MOST_CELLS = 1_300_000  # 1024 by 1024, with room for padding.
_FEWEST_CELLS = 1000
_MOST_BYTES = 4_000_000


@dataclasses.dataclass(frozen=True)
class Payload:
    scene: Scene
    description: str
    """The scene as JSON. In place of each array of cells stands its start and end in `cells`."""
    cells: bytes


def build_payload(trace: Trace) -> Payload:
    """The most detailed scene that is small enough to send. Only scattered owners need a second try."""
    most_cells = _MOST_CELLS
    while True:
        payload = _serialise(build_scene(trace, most_cells))
        if len(payload.description) + len(payload.cells) <= _MOST_BYTES or most_cells < _FEWEST_CELLS:
            return payload
        most_cells //= 4


def _serialise(scene: Scene) -> Payload:
    buffer = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            start = len(buffer)
            buffer.extend(_compressed(value))
            return [start, len(buffer)]
        if isinstance(value, np.integer):
            return int(value)
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    style = {
        "colours": OWNER_COLOURS,
        "width": LEFT_MARGIN + PLOT_WIDTH + RIGHT_MARGIN,
        "warp_size": WARP_SIZE,
        "close_up": {"left": LEFT_MARGIN, "rows": CLOSE_UP_ROWS, "columns": CLOSE_UP_COLUMNS},
    }
    description = json.dumps(plain(scene) | style, default=plain, separators=(",", ":"))
    return Payload(scene, description, bytes(buffer))


def _compressed(cells: Cells) -> bytes:
    # Neighbours' ids differ by a regular amount, so their differences deflate a hundredfold.
    differences = np.diff(cells.ravel(), prepend=np.int32(0))
    return zlib.compress(differences.astype("<i4", copy=False).tobytes(), level=1)
