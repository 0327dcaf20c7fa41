"""Compares an output with the expected one, and says how they differ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.ir.types import Array, Shape

RIGHT, UNWRITTEN, WRONG = range(3)

_GARBAGE = -12345


def is_float(thing: object) -> bool:
    return isinstance(thing, np.ndarray) and thing.dtype.kind not in "iub"


def garbage_like(array: Array) -> Array:
    garbage = np.empty_like(array)
    garbage[...] = np.array(_GARBAGE).astype(array.dtype)
    return garbage


@dataclass(frozen=True, eq=False)
class OutputDiff:
    name: str
    before: Array
    found: Array
    expected: Array
    # RIGHT, UNWRITTEN or WRONG for each element.
    states: Array

    @property
    def first_wrong(self) -> Shape:
        return tuple(map(int, np.unravel_index(np.argmax(self.states != RIGHT), self.states.shape)))

    @property
    def is_untouched(self) -> bool:
        return bool((self.states == UNWRITTEN).all())

    @property
    def builds_on_garbage(self) -> bool:
        """Whether the first wrong element is the expected one added to the garbage that was there."""
        at = self.first_wrong
        before, found, expected = (float(each[at]) for each in (self.before, self.found, self.expected))
        return before == _GARBAGE and abs(found - before - expected) < 1

    def element(self, index: Shape) -> str:
        return f"{self.name}[{', '.join(map(str, index))}]"

    def _tally(self) -> str:
        elements = f"{self.states.size:,} elements of {self.name}"
        if (self.states == WRONG).all():
            return f"all {elements} are wrong"
        counts = {"wrong": np.sum(self.states == WRONG), "not written": np.sum(self.states == UNWRITTEN)}
        parts = (f"{n:,} {'is' if n == 1 else 'are'} {how}" for how, n in counts.items() if n)
        return f"of the {elements}, {' and '.join(parts)}"

    def in_words(self, writer: str) -> str:
        """`writer` is who wrote the first wrong element, if that is known."""
        at = self.first_wrong
        found, expected = self.found[at], self.expected[at]
        if self.is_untouched:
            return f"nothing is written to {self.name}. {self.element(at)} should be {number(expected)}."
        text = f"{self._tally()}. " if self.states.size > 1 else ""
        text += f"{self.element(at)} should be {number(expected, found)}, but "
        if self.states[at] == UNWRITTEN:
            return text + "is left as it was."
        text += f"{writer} makes it" if writer else "is"
        places = np.argwhere(self.expected == found)
        belongs = f", which belongs in {self.element(tuple(places[0]))}" if len(places) == 1 else ""
        return f"{text} {number(found, expected)}{belongs}."


def compare(name: str, before: Array, found: Array, expected: Array, allowed: Array | None) -> OutputDiff:
    """With nothing `allowed`, the two must be equal."""
    before, found, expected = (np.atleast_1d(each) for each in (before, found, expected))
    if is_float(found):
        before, found, expected = (each.astype("f8") for each in (before, found, expected))
    is_right = (found == expected) | ((found != found) & (expected != expected))
    if allowed is not None:
        is_right |= np.isfinite(expected) & (np.abs(found - expected) <= allowed)
    return OutputDiff(
        name, before, found, expected, np.select([is_right, found == before], [RIGHT, UNWRITTEN], WRONG)
    )


def number(value: Any, unlike: Any = None) -> str:
    """The value with few digits, as the last ones vary between CPUs, but enough to differ from `unlike`."""
    if not isinstance(value, np.floating) or (np.isfinite(value) and abs(value) < 1e9 and value % 1 == 0):
        return str(int(value))
    shown = (
        digits
        for digits in range(4 if abs(value) < 1000 else 6, 17)
        if unlike is None or f"{value:.{digits}g}" != f"{unlike:.{digits}g}"
    )
    return f"{value:.{next(shown, 4)}g}"
