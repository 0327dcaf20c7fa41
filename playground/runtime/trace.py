"""What a simulated launch did, as plain data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from playground.diagnostics import KernelError, LaunchError, count_of, listing
from playground.ir.program import Track
from playground.ir.types import Array, Dim3, Role, Shape

from .display import Displayable
from .recording import Recording


@dataclass(frozen=True, eq=False)
class Owners:
    """For each element: the lowest block and thread that used it, or -1, and how often it was used."""

    block: Array
    thread: Array
    count: Array


@dataclass(frozen=True)
class AccessCount:
    """The modelled cost of one access in the source, summed over the launch."""

    line: int
    array: str
    kind: str
    space: str
    requests: int
    sectors: int | None
    passes: int | None


@dataclass(frozen=True)
class TracedArray:
    name: str
    shape: Shape
    dtype: str
    role: Role
    written: bool
    read: bool
    tile: Shape | None


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayable):
    kernel: str
    track: Track
    grid: Dim3
    block: Dim3
    arrays: tuple[TracedArray, ...]
    accesses: tuple[AccessCount, ...]
    findings: list[KernelError]
    notes: tuple[str, ...]
    # The runs of blocks that were traced: all of them, unless the launch is too large.
    traced_blocks: tuple[range, ...]
    _owners: Callable[[str, bool], Owners] = field(kw_only=True)
    _recording: Recording = field(kw_only=True)

    def writers(self, name: str) -> Owners:
        """Who wrote each element of the array parameter `name`. Ids are flat, x fastest."""
        return self._owners(self._known(name), True)

    def readers(self, name: str) -> Owners:
        """Who read each element of the array parameter `name`."""
        return self._owners(self._known(name), False)

    def _known(self, name: str) -> str:
        names = [array.name for array in self.arrays]
        if name not in names:
            raise LaunchError(
                f"{self.kernel} has no array parameter {name!r}", hint=f"It has {listing(names)}."
            )
        return name

    def __repr__(self) -> str:
        found = listing(dict.fromkeys(type(finding).__name__ for finding in self.findings))
        findings = count_of(len(self.findings), "finding") + (f": {found}" if self.findings else "")
        requests = count_of(sum(access.requests for access in self.accesses), "request")
        requests += " in sampled blocks" * self._recording.is_sampled
        return f"Trace({self.kernel}, grid={self.grid}, block={self.block}, {requests}, {findings})"
