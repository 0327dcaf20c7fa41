"""Tells whether a cell, as far as it has been typed, holds kernels, and of which track and language."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import cast

from playground.frontend.core.text import is_cpp, is_rust, split_lines, visible
from playground.ir.program import Track

NAMES = ("tile", "simt", "cpp")
MAGIC = re.compile(rf"\s*%%({'|'.join(NAMES)})(?![\w.?])")
_BLANK_OR_COMMENT = re.compile(r"\s*($|#|//)")
_DECORATOR = re.compile(r"(?m)^\s*@(?:pg|playground)\.(tile|simt)\b")


def find_magic(lines: Sequence[str]) -> tuple[int, str] | None:
    """Where our magic is, and which, if only blank lines and comments come before it."""
    in_comment = False
    for position, line in enumerate(map(visible, lines)):
        if in_comment or line.lstrip().startswith("/*"):
            in_comment = not line.rstrip().endswith("*/")
        elif found := MAGIC.match(line):
            return position, found[1]
        elif not _BLANK_OR_COMMENT.match(line):
            break
    return None


def magic_track(cell: str) -> Track | None:
    found = find_magic(split_lines(cell))
    return cast("Track", found[1]) if found and found[1] != "cpp" else None


def python_track(cell: str) -> Track | None:
    """The track of the cell's magic, or else of its last decorator. None for Rust and C++."""
    if is_rust(cell) or (magic_track(cell) and is_cpp(cell)):
        return None
    return magic_track(cell) or next(reversed(_DECORATOR.findall(cell)), None)
