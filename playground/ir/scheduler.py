"""What a kernel's tile scheduler needs from the host. `lowering.scheduling` makes it."""

from __future__ import annotations

from dataclasses import dataclass

from .values import Value, View


@dataclass(frozen=True, eq=False)
class TileScheduler:
    """The kernel is launched with a grid of its own, whose blocks work out which piece to take."""

    # The numbers that each launch supplies, by name. "blocks" is the length of that grid.
    numbers: dict[str, Value]
    # How many blocks make a cluster, and which of them the running block is.
    cluster: int = 1
    rank: Value | None = None
    # For split-K: global memory for a count of arrivals for each piece, and for the parts' sums.
    # The counts are zero before and after a launch.
    workspace: tuple[View, ...] = ()
    # If several, threadIdx.y tells them apart. A thread has the same number in the launch as without this.
    pieces_in_a_block: int = 1

    @property
    def inputs(self) -> tuple[Value, ...]:
        return *self.numbers.values(), *(view.base for view in self.workspace)
