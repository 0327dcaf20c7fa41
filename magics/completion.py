"""Tab completion of the built-ins, in the cells that hold kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .cell_kinds import magic_track, python_track
from .vocabulary import names_after, rust_names_after

_DOTTED = re.compile(r"@?((?:[A-Za-z_]\w*\.)*)(\w*)")
_RUST_PATH = re.compile(r"(\.|(?:\w+::)*)(\w*)$")


class _Matcher:
    def __init__(self, completer: Any) -> None:
        self._completer, self._completions = completer, completer.completions
        # Up to the cursor. None where a client sends only the line.
        self._cell: str | None = None
        self._offered: list[str] = []

    def completions(self, text: str, offset: int) -> Iterator[Any]:
        """Notes the cell, which IPython 7 does not show to a matcher."""
        self._cell, uses_jedi = text[:offset], self._completer.use_jedi
        in_a_kernel = magic_track(self._cell.rpartition("\n")[0]) is not None
        # Jedi knows nothing of kernels, and JupyterLab gives up on a first answer that waits for it to load.
        self._completer.use_jedi = uses_jedi and not in_a_kernel
        try:
            found = list(self._completions(text, offset))
        finally:
            self._cell, self._completer.use_jedi = None, uses_jedi
        for each in found:
            if each.text in self._offered and each.type == "<unknown>":
                each.type = "built-in"
        return (each for each in found if not (in_a_kernel and each.text.startswith("%")))

    def kernel_builtins(self, text: str) -> list[str]:
        """`text` is the word before the cursor, with its dots."""
        begun, names = self._candidates(text, self._completer.text_until_cursor)
        self._offered = [text + name[len(begun) :] for name in sorted(names) if name.startswith(begun)]
        return self._offered

    def _candidates(self, text: str, line: str) -> tuple[str, set[str]]:
        cell, dotted = self._cell, _DOTTED.fullmatch(text)
        if re.match(r"\s*[%!]", line):
            return "", set()
        if cell is None:
            return text, names_after("", None)
        if track := python_track(cell):
            if dotted and "#" not in line:
                return dotted[2], names_after(dotted[1].rstrip("."), track)
        elif (track := magic_track(cell)) and "//" not in line and (path := _RUST_PATH.search(line)):
            return path[2], rust_names_after(path[1], track)
        return "", set()


def add_completion(shell: Any) -> None:
    completer = shell.Completer
    matcher = _Matcher(completer)
    completer.completions = matcher.completions
    completer.custom_matchers.append(matcher.kernel_builtins)
