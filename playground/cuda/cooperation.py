"""Prints barriers, fences and warp operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playground.analysis.divergence import BlockOp, WarpOp, doubtful_meetings, may_split_a_warp
from playground.ir import ops
from playground.ir.values import FALSE

from .accesses import FENCES
from .expressions import spell, wrapped
from .status import SPLIT_WARP
from .writer import Writer, prints

_ALL_LANES = 0xFFFFFFFF


def _may_hang(w: Writer, op: ops.Op) -> bool:
    return may_split_a_warp(w.program) and (not isinstance(op, WarpOp) or op.lanes.constant == _ALL_LANES)


def _prints_meeting(kind: type) -> Callable[[Callable[[Writer, Any], None]], object]:
    def register(handler: Callable[[Writer, Any], None]) -> object:
        @prints(kind)
        def guarded(w: Writer, op: ops.Op) -> None:
            if not _may_hang(w, op):
                handler(w, op)
                return
            apart, check = w.names.fresh("apart"), ops.Check(FALSE, "lane", SPLIT_WARP, span=op.span)
            announced = w.checked(check, f"pg::announce_wait({w.program.all_ops.index(op)})")
            w.line(f"bool {apart} = __activemask() != {_ALL_LANES:#x};")
            w.line(f"if ({apart} && !{announced}) return;")
            handler(w, op)
            w.line(f"if ({apart}) pg::end_wait();")

        return guarded

    return register


def _barriers_may_be_skipped(w: Writer) -> bool:
    """Then threads may meet from different barriers. The hardware hangs unless all of those are of one
    kind, and none promises, as __syncthreads() does, that whole warps arrive together."""
    return w.program.cooperative or any(
        isinstance(op, BlockOp) or (isinstance(op, ops.Collective) and op.group == "block")
        for op in doubtful_meetings(w.program)
    )


@_prints_meeting(ops.Barrier)
def _barrier(w: Writer, op: ops.Barrier) -> None:
    w.line("pg::barrier_count(true);" if _barriers_may_be_skipped(w) else "__syncthreads();")


@_prints_meeting(ops.BarrierVote)
def _barrier_vote(w: Writer, op: ops.BarrierVote) -> None:
    predicate = w.text(op.predicate)
    if not _barriers_may_be_skipped(w):
        w.define(op.result, f"__syncthreads_{op.mode}({predicate}){' != 0' * (op.mode != 'count')}")
    elif op.mode == "and":
        w.define(op.result, f"pg::barrier_count(!{wrapped(predicate)}) == 0")
    else:
        w.define(op.result, f"pg::barrier_count({predicate}){' != 0' * (op.mode == 'or')}")


@_prints_meeting(ops.GridBarrier)
def _grid_barrier(w: Writer, op: ops.GridBarrier) -> None:
    w.line("whole_grid.sync();")


@prints(ops.Fence)
def _fence(w: Writer, op: ops.Fence) -> None:
    w.line(FENCES[op.scope])


@_prints_meeting(ops.WarpBarrier)
def _warp_barrier(w: Writer, op: ops.WarpBarrier) -> None:
    w.line(f"__syncwarp({w.text(op.lanes)});")


@_prints_meeting(ops.Shuffle)
def _shuffle(w: Writer, op: ops.Shuffle) -> None:
    function = "__shfl_sync" if op.mode == "index" else f"__shfl_{op.mode}_sync"
    moved = f"{function}({w.text(op.lanes)}, pg::bits({w.text(op.value)}), {w.text(op.selector)}, {op.width})"
    w.define(op.result, f"pg::from_bits<{op.result.dtype}>({moved})")


@_prints_meeting(ops.Vote)
def _vote(w: Writer, op: ops.Vote) -> None:
    w.define(op.result, f"__ballot_sync({w.text(op.lanes)}, {w.text(op.predicate)})")


@_prints_meeting(ops.Match)
def _match(w: Writer, op: ops.Match) -> None:
    w.define(op.result, f"__match_any_sync({w.text(op.lanes)}, pg::bits({w.text(op.value)}))")


@prints(ops.ActiveLanes)
def _active_lanes(w: Writer, op: ops.ActiveLanes) -> None:
    w.define(op.result, "__activemask()")


@_prints_meeting(ops.Collective)
def _collective(w: Writer, op: ops.Collective) -> None:
    dtype = op.result.dtype
    combine = f"[]({dtype} a, {dtype} b) {{ return {spell(op.combine, ['a', 'b'], dtype, dtype)}; }}"
    w.define(op.result, f"pg::{op.group}_{op.mode}({w.text(op.value)}, {w.text(op.identity)}, {combine})")
