"""What the verbs return. Each result displays itself, and has a short, deterministic repr."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Literal

from playground.ir.types import Dim3

from .compiled import Compiled
from .display import Displayable
from .trace import AccessCount, Owners, Trace, TracedArray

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

Backend = Literal["gpu", "sim"]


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


@dataclass(frozen=True)
class Ownership:
    name: str
    role: str
    owner: str
    reason: str


@dataclass(frozen=True)
class OptOut:
    line: int | None
    text: str
    reason: str


@dataclass(frozen=True, repr=False)
class Verdict(Displayable):
    """Who owns each array of a launch that would be accepted, and why that is safe."""

    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[Ownership, ...]
    opt_outs: tuple[OptOut, ...]

    @property
    def unsafe_lines(self) -> list[int]:
        """The line of each opt-out."""
        return sorted({opt_out.line for opt_out in self.opt_outs if opt_out.line is not None})

    def __repr__(self) -> str:
        roles = ", ".join(f"{row.name}: {row.role}" for row in self.arguments)
        opt_outs = ", ".join(f"{opt_out.text} at line {opt_out.line}" for opt_out in self.opt_outs)
        return f"Verdict({self.kernel}({roles}), {f'opted out with {opt_outs}' if opt_outs else 'safe'})"


@dataclass(frozen=True, repr=False)
class Timing(Displayable):
    """Seconds for each run. On the backend "sim" they are the simulator's, and say nothing about a GPU."""

    kernel: str
    backend: Backend
    device: str
    samples: tuple[float, ...]
    # The size of the array arguments.
    bytes_moved: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __repr__(self) -> str:
        caveat = ", simulator time and not GPU time" * (self.backend == "sim")
        return f"Timing({self.kernel}, backend={self.backend!r}{caveat})"
