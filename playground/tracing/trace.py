"""What a simulated launch did, as plain data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from playground.diagnostics import KernelError, LaunchError, RaceError, count_of, listing
from playground.ir.program import Track
from playground.ir.types import Array, Dim3, Role, Shape
from playground.runtime.display import Displayable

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
    # The view that it opens on, and the line to look at.
    _opening: tuple[str, int | None] | None = field(default=None, kw_only=True)

    @property
    def views(self) -> tuple[str, ...]:
        """The inspector's views that apply to this launch."""
        has_elements = any(0 not in array.shape for array in self.arrays)
        has_blocks = 0 not in self.grid
        applies = {
            "partition": self.track == "tile" and has_elements and has_blocks,
            "ownership": True,
            "memory": any(access.requests for access in self.accesses),
            "steps": self.track == "simt" and has_blocks,
            "race": any(isinstance(finding, RaceError) for finding in self.findings),
            "code": True,
        }
        return tuple(name for name, does in applies.items() if does)

    def view(self, name: str, *, line: int | None = None) -> Trace:
        """The same trace, whose inspector and still open on one of `views`, at a `line` of the cell."""
        if (view := str(name).strip().lower()) not in self.views:
            raise LaunchError(
                f"this trace of {self.kernel} has no view {name!r}", hint=f"It has {listing(self.views)}."
            )
        lines = sorted({access.line for access in self.accesses})
        if view == "memory" and line is not None and line not in lines:
            raise LaunchError(
                f"line {line!r} of {self.kernel} has no memory access",
                hint=f"These lines do: {listing(lines)}.",
            )
        return replace(self, _opening=(view, line))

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
        if self._recording.is_sampled:
            requests += " in sampled blocks"
        return f"Trace({self.kernel}, grid={self.grid}, block={self.block}, {requests}, {findings})"
