"""Makes two warpgroups take turns at the arithmetic between a loop's matrix products.

Left alone they move in step: both use the tensor cores, and then both leave them idle. Taking
turns, one multiplies while the other computes, as in attention's softmax.
"""

from __future__ import annotations

from playground.ir import hardware, ops
from playground.ir.walk import walk

from .products import GROUP_THREADS


def insert_turns(body: ops.Region, threads: int) -> None:
    loops = [op for op in walk(body) if isinstance(op, ops.For) and not op.stoppable]
    if threads == 2 * GROUP_THREADS and sum(_take_turns_in(loop.body) for loop in loops):
        body.insert(0, hardware.Turn("first", span=body[0].span))


def _take_turns_in(body: ops.Region) -> bool:
    starts = [at for at, op in enumerate(body) if isinstance(op, hardware.GroupFence)]
    waits = [at for at, op in enumerate(body) if isinstance(op, hardware.GroupWait)]
    # At a block barrier, the group whose turn it is would wait for the other for ever.
    if (
        not (waits and starts)
        or waits[0] >= starts[-1]
        or any(isinstance(op, ops.Barrier) for op in walk(body))
    ):
        return False
    body.insert(starts[-1], hardware.Turn("pass", span=body[starts[-1]].span))
    body.insert(waits[0] + 1, hardware.Turn("take", span=body[waits[0]].span))
    return True
