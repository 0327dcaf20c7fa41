"""Why each array of an accepted launch is safe, in words."""

from __future__ import annotations

from collections.abc import Collection

from playground.analysis.barriers import clock_of
from playground.analysis.divergence import group_of
from playground.diagnostics import listing
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer, storage_of
from playground.ir.walk import opt_out_of, view_of, writes

from .proof.conflicts import can_conflict

_BY_ROLE = {
    "Tensor": "nobody writes it",
    "Partition": "the pieces are disjoint",
    "Disjoint": "the threads' indices are unique",
}


def reason_for(program: Program, buffer: Buffer, doubted: Collection[ops.Op] = ()) -> str:
    if buffer.space == "global" and (role := program.role(buffer)) != "Mut":
        return _BY_ROLE[role]
    if program.opaque:
        return "not proved: C++ may write it, but it overlaps no other argument"
    if buffer.ring is not None:
        return f"only {buffer.ring} fills it, and each tile is read between its wait and its release"
    accesses = [
        op
        for op in program.all_ops
        if (view := view_of(op)) and storage_of(buffer) in map(storage_of, view.buffers)
    ]
    if checked := sorted(
        {op.span.line for op in doubted if (view := view_of(op)) and buffer in view.buffers}
    ):
        return f"checked: its accesses at {_lines(checked)} are watched as the kernel runs"
    covered = [op for op in accesses if not opt_out_of(op)]
    if not any(map(writes, accesses)):
        return _BY_ROLE["Tensor"]
    if not any(map(writes, covered)):
        return "not proved: its writes have opted out"
    if covered != accesses:
        return "not proved: some of its accesses have opted out, and the others cannot race with each other"
    atomics = [op for op in accesses if isinstance(op, ops.Atomic)]
    if atomics == accesses:
        return "every access is atomic, with a scope that covers all who use the element"
    if not can_conflict(program, accesses, buffer):
        return "every access stores the same constant, and nobody reads it"
    lines = sorted({op.span.line for op in program.all_ops if clock_of(op)})
    party = program.span.language.block_word if program.track == "tile" else "thread"
    proved = f"proved: no {party} uses an element that another writes"
    if lines:
        proved += f", unless a barrier ({_lines(lines)}) lies between"
    return f"{proved}, or both use atomics" if atomics else proved


def _lines(lines: list[int]) -> str:
    return f"{'lines' if len(lines) > 1 else 'line'} {listing(lines)}"


def convergence_of(program: Program) -> str:
    sync_points = [op for op in program.all_ops if group_of(op)]
    if not sync_points:
        return ""
    if any(map(opt_out_of, sync_points)):
        return (
            "Some barriers or warp operations have opted out of the proof that their threads all reach them."
        )
    return "Every barrier and warp operation is reached by all the threads that it waits for."
