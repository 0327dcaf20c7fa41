"""Turns what a user wrote for a name into an ipywidgets control."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import ipywidgets
import numpy as np

from playground.diagnostics import LaunchError
from playground.experiments.knobs import MEANINGS
from playground.frontend.core.lookup import host_dtype
from playground.ir.targets import BLOCK_THREADS
from playground.widgets.wording import dimensions

_MOST_OPTIONS = 10_000


def slider(name: str, spec: Any, start: Any = None) -> Any:
    """The control for `spec`. It starts at `start`, if that is among its values."""
    if isinstance(spec, ipywidgets.ValueWidget):
        spec.description = spec.description or name
        return spec
    meaning = MEANINGS.get(name.lower())
    looks = {"description": name, "style": {"description_width": "110px"}, "layout": {"width": "400px"}}
    if isinstance(spec, bool):
        return ipywidgets.Checkbox(spec, **looks)
    is_shape = meaning in ("tile", "block")
    if isinstance(spec, numbers.Real) or (is_shape and spec == start):
        start, spec = spec, _shapes_near(spec, meaning == "block") if is_shape else _range_near(spec, meaning)
    if isinstance(spec, range) and len(spec) > _MOST_OPTIONS:
        spec = min(spec[0], spec[-1]), max(spec[0], spec[-1]), abs(spec.step)
    if _is_range(spec) and meaning == "tile" and len(spec) == 2:
        spec = [1 << bit for bit in range(31) if spec[0] <= 1 << bit <= spec[1]]
    if _is_range(spec):
        is_whole = all(isinstance(each, numbers.Integral) for each in spec)
        low, high, step = (*spec, 1 if is_whole else (spec[1] - spec[0]) / 100)[:3]
        if not (isinstance(start, int | float) and low <= start <= high):
            start = low + (high - low) / 2 // step * step if meaning == "size" else low
        kind = ipywidgets.IntSlider if is_whole else ipywidgets.FloatSlider
        return kind(start, min=low, max=high, step=step, **looks)
    values = list(spec) if isinstance(spec, Iterable) and not isinstance(spec, str) else [spec]
    values = [each.tolist() if isinstance(each, np.ndarray | np.integer) else each for each in values]
    values = [tuple(each) if isinstance(each, list) else each for each in values]
    if not values:
        raise LaunchError(f"{name} has no values", hint=f"Give at least one: {name}=[...].")
    options = [(_label(value), value) for value in values]
    return ipywidgets.SelectionSlider(
        options=options, index=values.index(start) if start in values else 0, **looks
    )


def _is_range(spec: Any) -> bool:
    """(lowest, highest) or (lowest, highest, step), as in ipywidgets. (32, 64, 128) cannot be one."""
    if not (
        isinstance(spec, tuple) and len(spec) in (2, 3) and all(isinstance(n, numbers.Real) for n in spec)
    ):
        return False
    return bool(spec[0] < spec[1] and (len(spec) == 2 or 0 < spec[2] <= spec[1] - spec[0]))


def _range_near(value: Any, meaning: str | None) -> tuple[Any, Any]:
    if isinstance(value, numbers.Integral):
        return min(int(meaning == "size"), 2 * int(value)), max(2 * int(value), 32)
    return min(0.0, 2 * value), max(1.0, 2 * value)


def _shapes_near(shape: Any, is_block: bool) -> list[Any]:
    """Smaller and larger shapes, a factor of two apart. A block also gets other proportions."""
    extents = np.atleast_1d(shape)
    found = {tuple(extents.tolist())}
    for axis_first in (0, -1):
        for factor in (0.5, 2):
            scaled = extents.astype(float)
            for step in range(4):
                scaled[(axis_first + step) % min(len(scaled), 2)] *= factor
                found.add(tuple(np.maximum(scaled, 1).astype(int).tolist()))
    if len(extents) == 2:
        found |= {(int(extents.prod()) // side, side) for side in (1, 4, 8, 32) if extents.prod() % side == 0}
    shapes = sorted(
        (each for each in found if not is_block or np.prod(each) <= BLOCK_THREADS),
        key=lambda each: (np.prod(each), each),
    )
    return shapes if isinstance(shape, tuple) else [each[0] for each in shapes]


def _label(value: Any) -> str:
    if isinstance(value, tuple) and all(isinstance(each, int) for each in value):
        return dimensions(value)
    return str(host_dtype(value) or getattr(value, "__name__", value))
