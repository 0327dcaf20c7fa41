"""Tells whether a cell, as far as it has been typed, holds kernels, and of which track and language."""

from __future__ import annotations

import re
from typing import cast

from playground.frontend.parsing import is_rust
from playground.ir.program import Track

_MAGIC = re.compile(r"(?:[\s\ufeff\u200b]|#.*\n)*%%(tile|simt)(?![\w.?])")
_DECORATOR = re.compile(r"(?m)^\s*@(?:pg|playground)\.(tile|simt)\b")


def magic_track(cell: str) -> Track | None:
    found = _MAGIC.match(cell)
    return cast("Track", found[1]) if found else None


def python_track(cell: str) -> Track | None:
    """That of its magic, or else of its last decorator. None for Rust."""
    return None if is_rust(cell) else magic_track(cell) or next(reversed(_DECORATOR.findall(cell)), None)
