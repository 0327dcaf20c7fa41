"""Which ops order memory, and among which threads."""

from __future__ import annotations

from typing import Literal

from playground.ir import ops

# A clock counts the barriers of one kind that a thread has passed. If no barrier diverges, two accesses with
# equal counts have no such barrier between them. "warp" counts only the barriers that two lanes share.
Clock = Literal["grid", "block", "warp"] | tuple[type[ops.Op], ops.SplitBarrier]


def clock_of(op: ops.Op) -> Clock | None:
    """The count that an op advances, if it orders memory."""
    match op:
        case ops.Barrier() | ops.BarrierVote() | ops.Collective(group="block"):
            return "block"
        case ops.GridBarrier():
            return "grid"
        case ops.WarpBarrier():
            return "warp"
        case ops.BarrierArrive() | ops.BarrierWait():
            return type(op), op.barrier
    return None
