"""Tells whether a cell, as far as it has been typed, holds Python kernels, and of which track."""

from __future__ import annotations

import re
from typing import cast

from playground.ir.program import Track

_MAGIC = re.compile(r"(?:[\s\ufeff\u200b]|#.*\n)*%%(tile|simt)(?![\w.?])")
_DECORATOR = re.compile(r"(?m)^\s*@(?:pg|playground)\.(tile|simt)\b")
_RUST = re.compile(r"(?m)^\s*(?:#\[|(?:pub\s+|unsafe\s+)*(?:fn|mod|use)\s+\w)")


def magic_track(cell: str) -> Track | None:
    found = _MAGIC.match(cell)
    return cast("Track", found[1]) if found and not _RUST.search(cell) else None


def kernel_track(cell: str) -> Track | None:
    """That of its magic, or else of its last decorator."""
    return magic_track(cell) or next(reversed(_DECORATOR.findall(cell)), None)
