"""What the reader has chosen, and the frame that is drawn for that choice."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from playground.tracing.recording import Placed

from .drawing import Changes, Drawing


@dataclass(frozen=True)
class Choice:
    """It is kept when the view changes, which links the views. For a field of None, each view has a
    default."""

    view: str | None = None
    arch: str | None = None
    # An array, by its key among the subject's; and an element of it.
    array: str | None = None
    element: tuple[int, ...] | None = None
    block: int | None = None
    thread: int | None = None
    # An access in the source, by its number.
    site: int | None = None
    # A source line, by its key.
    line: str | None = None
    access: str | None = None
    colouring: str | None = None
    zoom: int | None = None
    step: int | None = None
    request: int | None = None
    phase: int | None = None
    visit: int | None = None
    page: int | None = None
    race: int | None = None
    language: str | None = None

    @classmethod
    def from_browser(cls, sent: dict[str, Any]) -> Choice:
        known: dict[str, Any] = {each.name: sent.get(each.name) for each in fields(cls)}
        if known["element"] is not None:
            known["element"] = tuple(known["element"])
        return cls(**known)

    def position_in(self, placed: Placed | None) -> int | None:
        """The chosen element's position in that array's memory. None unless it has the array's rank."""
        if placed is None or self.element is None or len(self.element) != len(placed.shape):
            return None
        return placed.position(self.element)


def within(chosen: int | None, count: int, default: int = 0) -> int:
    """The choice, or else the default, brought into `range(count)`."""
    return max(0, min(default if chosen is None else chosen, count - 1))


@dataclass(frozen=True)
class Option:
    label: str
    sets: Changes
    is_chosen: bool


@dataclass(frozen=True)
class OptionGroup:
    """Buttons, or a menu if they would be too many."""

    name: str
    options: Sequence[Option]


@dataclass(frozen=True)
class NumberControl:
    """A slider, or a box for a number, that sets `key` to `scale` times a number from 0 to `last`."""

    name: str
    key: str
    value: int
    last: int
    # What else changes with it.
    sets: Changes = field(default_factory=dict)
    # The text beside a slider. If it is empty, the control is a number box.
    reading: str = ""
    scale: int = 1


Control = OptionGroup | NumberControl


def options(name: str, key: str, values: Iterable[str], chosen: str, **also: Any) -> OptionGroup:
    return OptionGroup(name, [Option(value, {key: value, **also}, value == chosen) for value in values])


def stepper(name: str, key: str, at: int, count: int, **also: Any) -> list[Control]:
    """A slider that reads "2 of 5", or none if there is nothing to choose."""
    return [NumberControl(name, key, at, count - 1, also, f"{at + 1} of {count}")] if count > 1 else []


@dataclass(frozen=True)
class CodeLine:
    # The key of the source line that it is, or that it came from.
    key: str
    number: str
    # Each token's Pygments class, and its text.
    tokens: Sequence[tuple[str, str]]
    colour: str = ""


@dataclass(frozen=True)
class Listing:
    title: str
    source: Sequence[CodeLine]
    lines: Sequence[CodeLine]
    chosen: str
    # The key of the line that is in view at first.
    opening: str


@dataclass
class ViewFrame:
    caption: str
    drawing: Drawing = field(default_factory=Drawing)
    controls: list[Control] = field(default_factory=list)
    # What the readout says while nothing is pointed at.
    hint: str = ""
    listing: Listing | None = None
    notes: list[str] = field(default_factory=list)
    # The text of errors. The first line of each is its headline.
    findings: list[str] = field(default_factory=list)
    # These are the same for all views, and are filled in last.
    title: str = ""
    view: str = ""
    views: Sequence[str] = ()
    grid: Sequence[int] = (1, 1, 1)
    block: Sequence[int] = (1, 1, 1)
    block_word: str = "block"
