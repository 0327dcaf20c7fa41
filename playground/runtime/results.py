"""What a launch and `check` return."""

from __future__ import annotations

from dataclasses import dataclass, field

from playground.ir.types import Dim3

from .backend import Backend
from .display import Displayable


@dataclass(frozen=True, repr=False)
class Launch(Displayable):
    """A launch that has finished, or that `k.launch` has put on a stream."""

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
    # False for a Rust `unsafe` whose contents have been proved all the same.
    is_needed: bool = True


@dataclass(frozen=True, repr=False)
class Verdict(Displayable):
    """Who owns each array of a launch that would be accepted, and why that is safe."""

    kernel: str
    grid: Dim3
    block: Dim3
    arguments: tuple[Ownership, ...]
    opt_outs: tuple[OptOut, ...]
    # What is known of the barriers and warp operations, if there are any.
    convergence: str = ""
    # The proof covers any launch with this block shape for which all of these hold.
    assumptions: tuple[str, ...] = ()
    # The lines of the accesses that are not proved, and so are watched as the kernel runs.
    checked_lines: list[int] = field(default_factory=list, hash=False)

    @property
    def unsafe_lines(self) -> list[int]:
        """The line of each opt-out."""
        return sorted({opt_out.line for opt_out in self.opt_outs if opt_out.line is not None})

    def __repr__(self) -> str:
        roles = ", ".join(f"{row.name}: {row.role}" for row in self.arguments)
        needed, needless = (
            ", ".join(f"{each.text} at line {each.line}" for each in self.opt_outs if each.is_needed is which)
            for which in (True, False)
        )
        outcome = f"opted out with {needed}" if needed else "safe"
        if self.checked_lines:
            checked = f"checked as it runs at line {', '.join(map(str, self.checked_lines))}"
            outcome = f"{outcome}; {checked}" if needed else checked
        if needless:
            outcome += f"; not needed: {needless}"
        return f"Verdict({self.kernel}({roles}), {outcome})"
