"""Tab completion of the built-ins, in the cells that hold kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .cell_kinds import kernel_track
from .vocabulary import names_after

_DOTTED = re.compile(r"@?((?:[A-Za-z_]\w*\.)*)(\w*)")


class _Matcher:
    def __init__(self, completer: Any) -> None:
        self._completer, self._completions = completer, completer.completions
        # None where a client sends only the line.
        self._cell: str | None = None

    def completions(self, text: str, offset: int) -> Iterator[Any]:
        """Notes the cell, which IPython 7 does not show to a matcher."""
        self._cell = text[:offset]
        try:
            yield from self._completions(text, offset)
        finally:
            self._cell = None

    def kernel_builtins(self, text: str) -> list[str]:
        track = kernel_track(self._cell or "")
        line = self._completer.text_until_cursor
        if (self._cell is not None and track is None) or re.match(r"\s*[%!]|.*#", line):
            return []
        if not (parts := _DOTTED.fullmatch(text)) or (track is None and "." in text):
            return []
        owner, begun = parts.groups()
        names = names_after(owner.rstrip("."), track)
        return [text + name[len(begun) :] for name in sorted(names) if name.startswith(begun)]


def add_completion(shell: Any) -> None:
    completer = shell.Completer
    matcher = _Matcher(completer)
    completer.completions = matcher.completions
    completer.custom_matchers.append(matcher.kernel_builtins)
