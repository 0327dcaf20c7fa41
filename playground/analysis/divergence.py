"""Barriers and warp operations that some threads might skip, and the ops that decide whether they do."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import opt_out_of, walk

from .slices import backward_slice
from .uniformity import Uniformities, Uniformity

WarpOp = ops.WarpBarrier | ops.Shuffle | ops.Vote | ops.Match
BlockOp = ops.Barrier | ops.BarrierVote


def group_of(op: ops.Op) -> Literal["warp", "block", "grid"] | None:
    """The threads that wait for each other at an op, if any do."""
    if isinstance(op, ops.Collective | ops.Unanimous):
        return op.group
    if isinstance(op, ops.GridBarrier):
        return "grid"
    return "warp" if isinstance(op, WarpOp) else "block" if isinstance(op, BlockOp) else None


def may_diverge(op: ops.Op, uniformities: Uniformities) -> bool:
    if (group := group_of(op)) is None:
        return False
    lanes = uniformities.of(op.lanes) if isinstance(op, WarpOp) else Uniformity.GRID
    return max(uniformities.control(op), lanes) > Uniformity[group.upper()]


@lru_cache(maxsize=256)
def doubtful_meetings(program: Program) -> dict[ops.Op, bool]:
    """For each, whether memory or another thread has a say in who reaches it."""
    if program.track != "simt" or not program.has(ops.ThreadOp):
        return {}
    uniformities = Uniformities(program)
    meetings = (op for op in program.all_ops if isinstance(op, WarpOp | BlockOp | ops.Collective))
    return {op: _depends_on_data(program, op) for op in meetings if may_diverge(op, uniformities)}


def may_split_a_warp(program: Program) -> bool:
    """Indices alone never split a warp in an accepted launch. Under `unsafe`, loaded values might."""
    return any(by_data and opt_out_of(op) for op, by_data in doubtful_meetings(program).items())


def _depends_on_data(program: Program, meeting: ops.Op) -> bool:
    dependence = program.dependence
    around = list(dependence.around(meeting))
    *_, last = walk(around[-1:] or [meeting])
    earlier = program.all_ops[: program.all_ops.index(last) + 1]
    causes = around + [op for op in earlier if isinstance(op, ops.Return)]
    lanes = [meeting.lanes] if isinstance(meeting, WarpOp) else []
    part = backward_slice(dependence, [*causes, *lanes])
    return any(isinstance(op, ops.MemoryOp | ops.ThreadOp) for op in part.kept)
