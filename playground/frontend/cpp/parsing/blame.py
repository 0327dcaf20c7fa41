"""Says which of clang's errors concern a function."""

from __future__ import annotations

import re
from functools import cached_property

from ..nodes import At, Diagnostic
from . import libclang
from .libclang import Cursor, Kind, children, identity, kind

_MACRO = re.compile(r"#\s*define\s+(\w+)((?:.*\\\n)*.*)")
# A file, and the first and the last line in it.
_Lines = tuple[str, int, int]


class Blame:
    def __init__(
        self, text: str, errors: list[Diagnostic], top_level: list[Cursor], places: libclang.Places
    ) -> None:
        self._text, self._errors, self._top_level, self._places = text, errors, top_level, places
        self._mentioned: dict[int, set[str]] = {}

    def errors_in(self, used: list[Cursor]) -> list[Diagnostic]:
        """Those inside these declarations, and those in other declarations that they seem to mention.

        Clang drops what uses a broken declaration, and says nothing more about it.
        """
        if not self._errors:
            return []
        extents = list(map(self._lines, used))
        mentioned = set().union(*map(self._broken_names_in, used)) if any(self._owners) else set()
        found = []
        for error, owner in zip(self._errors, self._owners, strict=True):
            places = [error.at, *(at for note, at in error.notes if note.endswith("requested here"))]
            if owner in mentioned or any(_is_within(at, lines) for at in places for lines in extents):
                found.append(error)
        return found

    def _lines(self, cursor: Cursor) -> _Lines:
        return self._places.name(cursor).file, *self._places.lines(cursor)

    @cached_property
    def _owners(self) -> list[str | None]:
        """The name of the declaration around each error. None for host code, and outside any declaration."""
        placed = [(cursor, self._lines(cursor)) for cursor in self._top_level]

        def owner_of(at: At) -> str | None:
            if (outer := next((cursor for cursor, lines in placed if _is_within(at, lines)), None)) is None:
                return None
            methods = (each for each in children(outer) if kind(each) in libclang.ANY_FUNCTION)
            owner = next((each for each in methods if _is_within(at, self._lines(each))), outer)
            is_function = kind(owner) in libclang.ANY_FUNCTION
            is_on_host = is_function and Kind.DEVICE_ATTRIBUTE not in libclang.attributes(owner)
            return None if is_on_host else str(owner.spelling)

        return [owner_of(error.at) for error in self._errors]

    @cached_property
    def _macros(self) -> dict[str, set[str]]:
        """The words in each macro."""
        found: dict[str, set[str]] = {}
        for name, body in _MACRO.findall(self._text):
            found.setdefault(name, set()).update(re.findall(r"\w+", body))
        return found

    def _broken_names_in(self, cursor: Cursor) -> set[str]:
        """Those in the macros that it uses count too, but not its own variables and parameters."""
        if (key := identity(cursor)) not in self._mentioned:
            words, added = set[str](), {token.spelling for token in libclang.tokens_of(cursor)}
            while added:
                words |= added
                added = {word for name in added for word in self._macros.get(name, ())} - words
            if words := words.intersection(self._owners):
                inner = (each for child in children(cursor) for each in (child, *libclang.descendants(child)))
                words -= {each.spelling for each in inner if kind(each) in (Kind.VARIABLE, Kind.PARAMETER)}
            self._mentioned[key] = words
        return self._mentioned[key]


def _is_within(at: At, lines: _Lines) -> bool:
    return at.file == lines[0] and lines[1] <= at.line <= lines[2]
