"""Passes about threads that take different branches."""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.divergence import BlockOp, WarpOp, divergent_sync_points, may_split_a_warp
from playground.ir import ops, reports
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.types import ALL_LANES, Type, boolean, i32, u32
from playground.ir.values import FALSE, TRUE

from ..emitter import Emitter
from .expanding import expand

# An elementwise op on this many registers is too long to be run under a predicate.
_LONG_ARITHMETIC = 16


def keep_branches(program: Program) -> Program:
    """A tile kernel's whole block takes a branch or skips it, but ptxas does not know that. It would turn
    long arithmetic into predicated instructions, which take their time even when they are skipped."""

    def keep_branch(b: Emitter, op: ops.If) -> None:
        arm = op.then or op.otherwise
        if any(isinstance(n, ops.Elementwise) and math.prod(n.result.shape) >= _LONG_ARITHMETIC for n in arm):
            purpose = "Keeps this a branch, which the whole block takes or skips."
            arm.insert(0, ops.WarpBarrier(b.cast(ALL_LANES, u32), purpose=purpose, span=op.span))
        b.keep(op)

    return expand(program, ops.If, keep_branch)


def guard_divergence(program: Program) -> Program:
    """Keeps a SIMT kernel from hanging the GPU, if some threads may skip a barrier or a warp operation."""
    # Threads that wait at different barriers hang, unless all those barriers are of one kind, and none of
    # them promises, as __syncthreads() does, that whole warps arrive together.
    may_skip_barriers = program.cooperative or any(
        isinstance(op, BlockOp) or (isinstance(op, ops.Collective) and op.group == "block")
        for op in divergent_sync_points(program)
    )
    if may_split_a_warp(program):
        places = {op: place for place, op in enumerate(program.all_ops)}
        waits = WarpOp | BlockOp | ops.GridBarrier | ops.Collective
        program = expand(program, waits, lambda b, op: _announce_wait(b, op, places[op]))
    return expand(program, BlockOp, _as_counting_barrier) if may_skip_barriers else program


def _announce_wait(b: Emitter, op: ops.ThreadOp, place: int) -> None:
    """Lanes that wait for their whole warp in two different places would wait for ever."""
    if isinstance(op, WarpOp) and op.lanes.constant != ALL_LANES:
        b.keep(op)
        return
    apart = b.named("apart", b.apply("ne", b.make(ops.ActiveLanes, Type(u32)), b.cast(ALL_LANES, u32)))
    with when(b, apart), when(b, b.apply("not", b.make(reports.AnnounceWait, Type(boolean), place))):
        b.check(FALSE, "lane", reports.SPLIT_WARP)
        b.emit(ops.Return)
    b.keep(op)
    with when(b, apart):
        b.emit(reports.EndWait)


def _as_counting_barrier(b: Emitter, op: BlockOp) -> None:
    if isinstance(op, ops.Barrier):
        b.make(ops.BarrierVote, Type(i32), "count", TRUE, aligned=False)
    elif op.mode == "count":
        b.keep(replace(op, aligned=False))
    else:
        counted = b.apply("not", op.predicate) if op.mode == "and" else op.predicate
        count = b.make(ops.BarrierVote, Type(i32), "count", counted, aligned=False)
        b.emit(ops.Elementwise, op.result, "cast", (b.apply("eq" if op.mode == "and" else "ne", count, 0),))
