"""A kernel cut down to what one doubt is about. It needs no data, and is quick to simulate at any size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import only, rewrite
from playground.ir.types import storage_of
from playground.ir.values import Address, Value, constant
from playground.ir.walk import place_of, result_of, substitute, view_of

from .conflicts import contested_accesses
from .doubts import Doubt
from .execution import clock_of
from .slicing import Slice, slice_for


def skeleton_for(program: Program, doubt: Doubt) -> Program | None:
    """None if a race in it would not be sure to be one in the kernel."""
    if doubt.buffer is None:
        return None if isinstance(doubt.ops[0], ops.Unanimous) else _cut_down(program, doubt.ops, ())
    has_pipeline = any(
        isinstance(op, ops.Unanimous) and op.group == "block" and not clock_of(op) for op in program.all_ops
    )
    if program.hands_over or has_pipeline:
        return None
    barriers = [op for op in program.all_ops if clock_of(op)]
    # The other accesses keep reads from being uninitialised, and may be where the race first shows.
    neighbours = [
        op
        for op in contested_accesses(program)
        if (view := view_of(op)) and storage_of(doubt.buffer) in map(storage_of, view.buffers)
    ]
    return _cut_down(program, neighbours, barriers) or _cut_down(program, doubt.ops, barriers)


def _needs_data(op: ops.Op, part: Slice) -> bool:
    if result_of(op) not in part.needed:
        return False
    is_followed = isinstance(op, ops.Vote | ops.Match | ops.ActiveLanes)
    is_followed |= isinstance(op, ops.Shuffle) and op.mode == "index"
    return place_of(op) is not None or (isinstance(op, ops.ThreadOp) and not is_followed)


def _cut_down(program: Program, chosen: Sequence[ops.Op], barriers: Sequence[ops.Op]) -> Program | None:
    part = slice_for(program, chosen, barriers)
    if any(_needs_data(op, part) for op in part.kept):
        return None

    def stand_in(value: Value) -> Value:
        is_there = value in part.needed or value.constant is not None or isinstance(value, Address)
        return value if is_there else constant(0, value.dtype, value.shape)

    # A message may say which ids the kernel never reads.
    ids = [replace(op, result=Value(op.result.type)) for op in program.all_ops if isinstance(op, ops.Special)]
    body = rewrite(only(program.body, part.kept), lambda op: [substitute(op, stand_in)])
    return replace(program, body=[*ids, *body])
