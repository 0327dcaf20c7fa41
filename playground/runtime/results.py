"""What the verbs return. Each result displays itself, and has a short, deterministic repr."""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir.types import Dim3

from .backend import Backend
from .compiled import Compiled
from .display import Displayable
from .timing import Timing
from .trace import AccessCount, Owners, Trace, TracedArray
from .verdict import OptOut, Ownership, Verdict

__all__ = [
    "AccessCount",
    "Backend",
    "Compiled",
    "Launch",
    "OptOut",
    "Owners",
    "Ownership",
    "Timing",
    "Trace",
    "TracedArray",
    "Verdict",
]


@dataclass(frozen=True, repr=False)
class Launch(Displayable):
    """A launch that has finished."""

    kernel: str
    backend: Backend
    grid: Dim3
    block: Dim3
    device: str
    # Why no GPU was used, if one was wanted.
    note: str = ""

    def __repr__(self) -> str:
        return f"Launch({self.kernel}, backend={self.backend!r}, grid={self.grid}, block={self.block})"
