"""Places in the user's source."""

from __future__ import annotations

from dataclasses import dataclass

from .languages import PYTHON, Language


@dataclass(frozen=True, eq=False)
class Source:
    """A cell, or a function cut out of a file."""

    name: str
    lines: tuple[str, ...]
    first_line: int = 1
    language: Language = PYTHON

    def line(self, number: int) -> str:
        index = number - self.first_line
        return self.lines[index] if 0 <= index < len(self.lines) else ""


@dataclass(frozen=True)
class Span:
    """A run of characters on one line. Inside an inlined helper, `caller` is the call."""

    source: Source
    line: int
    start: int
    end: int
    caller: Span | None = None

    @property
    def text(self) -> str:
        return self.source.line(self.line)[self.start : self.end]

    @property
    def language(self) -> Language:
        return self.source.language

    @property
    def place(self) -> str:
        return f"{self.source.name}, line {self.line}"


@dataclass(frozen=True)
class Label:
    """A span, and what to say under it."""

    span: Span
    note: str = ""
