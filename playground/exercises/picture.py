"""Draws an output with its wrong elements marked: a map of all of it, and the values near the first.

The map is text, so it can be read where styles are stripped, and by colour-blind readers.
"""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from itertools import groupby
from typing import Any

import numpy as np

from playground.ir.types import Array, ceil_div
from playground.widgets.palette import ERROR, INK, PAPER
from playground.widgets.wording import dimensions

from .values import RIGHT, UNWRITTEN, WRONG, OutputDiff, is_float, number

_SIGNS = {RIGHT: "\N{MIDDLE DOT}", UNWRITTEN: "\N{EN DASH}", WRONG: "\N{MULTIPLICATION SIGN}"}
_STYLES = {
    RIGHT: f"background:#cde6d7;color:{INK}",
    UNWRITTEN: f"background:#f6dd9c;color:{INK}",
    WRONG: f"background:{ERROR};color:{PAPER}",
}
_MEANINGS = {RIGHT: "right", WRONG: "wrong", UNWRITTEN: "not written"}
_OUTSIDE = -1
_MOST_ROWS, _MOST_COLUMNS = 40, 64
_NUMBERS_SHOWN = 8
_MOST_INPUTS = 4
_MAP = "margin:6px 0;font-size:11px;line-height:12px;letter-spacing:3px;white-space:pre;overflow-x:auto"
_NUMBER = "text-align:right;padding:2px 8px"


def picture_html(diff: OutputDiff, inputs: Mapping[str, Any]) -> str:
    is_small = diff.states.ndim == 1 and diff.states.size <= _NUMBERS_SHOWN
    return ("" if is_small else _map(diff)) + _numbers(diff, inputs)


def _map(diff: OutputDiff) -> str:
    states = diff.states
    if states.ndim == 1:
        each = 1 << (ceil_div(states.size, _MOST_ROWS * _MOST_COLUMNS) - 1).bit_length()
        marks = _padded(_worst(states[None], 1, each), 1, _MOST_COLUMNS).reshape(-1, _MOST_COLUMNS)
        labels = [f"[{row * each * _MOST_COLUMNS}]" for row in range(len(marks))]
        scale = f"{each} elements" if each > 1 else ""
    else:
        plane = states.reshape(-1, states.shape[-1])
        rows, columns = ceil_div(len(plane), _MOST_ROWS), ceil_div(plane.shape[1], _MOST_COLUMNS)
        marks = _worst(plane, rows, columns)
        starts = (np.unravel_index(row * rows, states.shape[:-1]) for row in range(len(marks)))
        labels = [f"[{', '.join(map(str, start))}]" for start in starts]
        scale = f"{dimensions((rows, columns))} elements" if rows * columns > 1 else ""
    width, every = max(map(len, labels)), 4 if len(marks) > 16 else 1
    lines = (
        f'<span style="letter-spacing:0">{"" if row % every else label:>{width}} </span>{_runs(marks[row])}'
        for row, label in enumerate(labels)
    )
    legend = " ".join(
        f"{_run(state, f'&nbsp;{_SIGNS[state]}&nbsp;')} {text}" for state, text in _MEANINGS.items()
    )
    caption = f"{escape(diff.name)}: {legend}" + (f". Each sign shows the worst of {scale}." if scale else "")
    return f'<div style="margin-top:8px">{caption}</div><pre style="{_MAP}">' + "\n".join(lines) + "</pre>"


def _padded(plane: Array, rows: int, columns: int) -> Array:
    return np.pad(plane, ((0, -len(plane) % rows), (0, -plane.shape[1] % columns)), constant_values=_OUTSIDE)


def _worst(plane: Array, rows: int, columns: int) -> Array:
    padded = _padded(plane, rows, columns)
    return np.asarray(padded.reshape(len(padded) // rows, rows, -1, columns).max(axis=(1, 3)))


def _runs(row: Array) -> str:
    runs = groupby(state for state in row.tolist() if state != _OUTSIDE)
    return "".join(_run(state, _SIGNS[state] * len(list(run))) for state, run in runs)


def _run(state: int, text: str) -> str:
    return f'<span style="{_STYLES[state]}">{text}</span>'


def _numbers(diff: OutputDiff, inputs: Mapping[str, Any]) -> str:
    *outer, at = diff.first_wrong
    length = diff.states.shape[-1]
    start = max(0, min(at - 2, length - _NUMBERS_SHOWN))
    indices = [(*outer, last) for last in range(start, min(start + _NUMBERS_SHOWN, length))]
    name = escape(diff.name)
    head, found, expected = [""], [_cell(f"your {name}")], [_cell(f"expected {name}")]
    for index in indices:
        state, ours, theirs = int(diff.states[index]), diff.expected[index], diff.found[index]
        head.append(f"[{', '.join(map(str, index))}]")
        shown = {RIGHT: number(ours), UNWRITTEN: _SIGNS[UNWRITTEN], WRONG: number(theirs, ours)}[state]
        found.append(_cell(shown, _STYLES[state]))
        expected.append(_cell(number(ours, theirs if state == WRONG else None)))
    given = [
        [_cell(text) for text in (escape(label), *(number(values[index]) for index in indices))]
        for label, values in _lined_up(diff, inputs).items()
    ]
    rows = ("".join(row) for row in (map(_cell, head), *given[:_MOST_INPUTS], found, expected))
    body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
    return f'<table style="margin:6px 0;table-layout:auto;font-size:12px"><tbody>{body}</tbody></table>'


def _lined_up(diff: OutputDiff, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The inputs that are scalars or have the output's shape. They help a reader to check an element."""
    shape = diff.states.shape
    return {
        name: np.broadcast_to(np.asarray(each, "f8" if is_float(np.asarray(each)) else None), shape)
        for name, each in inputs.items()
        if name != diff.name and (isinstance(each, int | float) or getattr(each, "shape", None) == shape)
    }


def _cell(html: str, style: str = "") -> str:
    return f'<td style="{_NUMBER};{style}">{html}</td>'
