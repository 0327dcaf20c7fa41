"""Recovers a cell as the user typed it, since IPython drops and changes lines before a magic sees them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from IPython.core.inputtransformer2 import cell_magic

from playground.frontend.core.text import is_cpp, is_rust, split_lines, visible

from .cell_kinds import MAGIC, find_magic


def lift_magic(lines: list[str]) -> list[str]:
    """An input transformer. IPython takes a cell magic only from the very start of a cell."""
    if (found := find_magic(lines)) is None:
        return lines
    position, _ = found
    magic = re.sub(r"^.*?(%%\w+)[^\S\n]*", r"\1 ", visible(lines[position]), count=1)
    # IPython refuses an empty body with a usage message, which does not fail the cell.
    lifted = [magic.rstrip() + "\n", *(lines[position + 1 :] or ["\n"])]
    # The transformers that follow would take the >>> that closes nested generics for a Python prompt.
    body = "".join(lifted[1:])
    return cell_magic(lifted) if is_rust(body) or is_cpp(body) else lifted


@dataclass(frozen=True)
class RawCell:
    name: str
    text: str
    magic_line: int


class RawCells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._latest = ""

    def remember(self, info: Any) -> None:
        self._latest = info.raw_cell or ""

    def current(self, magic: str, line: str, body: str) -> RawCell:
        # The shell's own count is one ahead inside a magic on some versions of IPython.
        count = getattr(self._shell.displayhook.exec_result, "execution_count", None)
        name = f"In[{count}]" if count else "cell"
        lines = split_lines(self._latest)
        found = find_magic(lines)
        given = f"%%{magic} {line}\n{body}"
        if found and _words("\n".join(lines[found[0] :])) == _words(given):
            return RawCell(name, self._latest, found[0] + 1)
        # The magic was called from code, as run_cell_magic does.
        return RawCell(name, given, 1)


def _words(cell: str) -> list[str]:
    return MAGIC.sub(r"%%\1 ", visible(cell), count=1).split()
