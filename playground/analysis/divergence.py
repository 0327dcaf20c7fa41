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
    if isinstance(op, ops.Collective | ops.Convergent):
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
def divergent_sync_points(program: Program) -> dict[ops.Op, bool]:
    """Those that some threads may skip, and for each whether that depends on memory or on another thread."""
    if program.track != "simt" or not program.has(ops.ThreadOp):
        return {}
    uniformities = Uniformities(program)
    sync_points = (op for op in program.all_ops if isinstance(op, WarpOp | BlockOp | ops.Collective))
    return {op: _depends_on_data(program, op) for op in sync_points if may_diverge(op, uniformities)}


def may_split_a_warp(program: Program) -> bool:
    """Indices alone never split a warp in an accepted launch. Loaded values might: under `unsafe`, or after
    a race that a checked launch has yet to report."""
    divergent = divergent_sync_points(program).items()
    return any(by_data and (opt_out_of(op) or program.shadow) for op, by_data in divergent)


def _depends_on_data(program: Program, sync_point: ops.Op) -> bool:
    dependence = program.dependence
    around = list(dependence.around(sync_point))
    *_, last = walk(around[-1:] or [sync_point])
    earlier = program.all_ops[: program.all_ops.index(last) + 1]
    causes = around + [op for op in earlier if isinstance(op, ops.Return)]
    lanes = [sync_point.lanes] if isinstance(sync_point, WarpOp) else []
    part = backward_slice(dependence, [*causes, *lanes])
    return any(isinstance(op, ops.MemoryOp | ops.ThreadOp) for op in part.kept)
