"""Prints barriers, fences and warp operations."""

from __future__ import annotations

from playground.ir import ops, reports

from .accesses import FENCES
from .expressions import spell
from .writer import Writer, prints


@prints(reports.AnnounceWait)
def _announce_wait(w: Writer, op: reports.AnnounceWait) -> None:
    w.define(op.result, f"pg::announce_wait({op.place})")


@prints(reports.EndWait)
def _end_wait(w: Writer, op: reports.EndWait) -> None:
    w.line("pg::end_wait();")


@prints(ops.Barrier)
def _barrier(w: Writer, op: ops.Barrier) -> None:
    w.line("pg::sync_cluster();" if op.joins_cluster else "__syncthreads();")


@prints(ops.BarrierVote)
def _barrier_vote(w: Writer, op: ops.BarrierVote) -> None:
    function = f"__syncthreads_{op.mode}" if op.aligned else "pg::barrier_count"
    vote = f"{function}({w.text(op.predicate)})"
    w.define(op.result, vote if op.mode == "count" else f"{vote} != 0")


@prints(ops.GridBarrier)
def _grid_barrier(w: Writer, op: ops.GridBarrier) -> None:
    w.line("whole_grid.sync();")


@prints(ops.Fence)
def _fence(w: Writer, op: ops.Fence) -> None:
    w.line(FENCES[op.scope])


@prints(ops.WarpBarrier)
def _warp_barrier(w: Writer, op: ops.WarpBarrier) -> None:
    barrier = f"__syncwarp({w.text(op.lanes)});"
    w.line(f"{barrier}  // {op.purpose}" if op.purpose else barrier)


@prints(ops.Shuffle)
def _shuffle(w: Writer, op: ops.Shuffle) -> None:
    function = "__shfl_sync" if op.mode == "index" else f"__shfl_{op.mode}_sync"
    moved = f"{function}({w.text(op.lanes)}, pg::bits({w.text(op.value)}), {w.text(op.selector)}, {op.width})"
    w.define(op.result, f"pg::from_bits<{op.result.dtype}>({moved})")


@prints(ops.Vote)
def _vote(w: Writer, op: ops.Vote) -> None:
    w.define(op.result, f"__ballot_sync({w.text(op.lanes)}, {w.text(op.predicate)})")


@prints(ops.Match)
def _match(w: Writer, op: ops.Match) -> None:
    w.define(op.result, f"__match_any_sync({w.text(op.lanes)}, pg::bits({w.text(op.value)}))")


@prints(ops.ActiveLanes)
def _active_lanes(w: Writer, op: ops.ActiveLanes) -> None:
    w.define(op.result, "__activemask()")


@prints(ops.Clock)
def _clock(w: Writer, op: ops.Clock) -> None:
    register = "clock64" if op.unit == "cycles" else "globaltimer"
    w.line(f"{w.declaration(op.result)};")
    w.line(f'asm volatile("mov.u64 %0, %%{register};" : "=l"({w.text(op.result)}) :: "memory");')


@prints(ops.Collective)
def _collective(w: Writer, op: ops.Collective) -> None:
    dtype = op.result.dtype
    combine = f"[]({dtype} a, {dtype} b) {{ return {spell(op.combine, ['a', 'b'], dtype, dtype)}; }}"
    w.define(op.result, f"pg::{op.group}_{op.mode}({w.text(op.value)}, {w.text(op.identity)}, {combine})")
