"""The slice of one candidate race, as a program. It needs no data, so it is quick to simulate at any size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from playground.analysis.barriers import clock_of
from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import only, rewrite
from playground.ir.types import storage_of
from playground.ir.values import Address, Value, constant
from playground.ir.walk import place_of, result_of, substitute, view_of

from .candidates import CandidateRace
from .conflicts import contested_accesses
from .slicing import ProofSlice, slice_for


def replayable_slice(program: Program, candidate: CandidateRace) -> Program | None:
    """None unless a race in the slice is sure to be a race in the kernel too."""
    if candidate.buffer is None:
        return (
            None if isinstance(candidate.ops[0], ops.Convergent) else _as_program(program, candidate.ops, ())
        )
    has_pipeline = any(
        isinstance(op, ops.Convergent) and op.group == "block" and not clock_of(op) for op in program.all_ops
    )
    if program.hands_over or has_pipeline:
        return None
    barriers = [op for op in program.all_ops if clock_of(op)]
    # The buffer's other accesses are kept if possible. They initialise it, and may race earlier.
    neighbours = [
        op
        for op in contested_accesses(program)
        if (view := view_of(op)) and storage_of(candidate.buffer) in map(storage_of, view.buffers)
    ]
    return _as_program(program, neighbours, barriers) or _as_program(program, candidate.ops, barriers)


def slice_of_line(program: Program, span: Span) -> Program | None:
    """The accesses and checks that were written there. None if they depend on data."""
    here = (op for op in program.all_ops if op.span == span)
    return _as_program(program, [op for op in here if isinstance(op, ops.Check) or place_of(op)], ())


def _needs_data(op: ops.Op, part: ProofSlice) -> bool:
    if result_of(op) not in part.needed:
        return False
    is_followed = isinstance(op, ops.Vote | ops.Match | ops.ActiveLanes)
    is_followed |= isinstance(op, ops.Shuffle) and op.mode == "index"
    return place_of(op) is not None or (isinstance(op, ops.ThreadOp) and not is_followed)


def _as_program(program: Program, chosen: Sequence[ops.Op], barriers: Sequence[ops.Op]) -> Program | None:
    part = slice_for(program, chosen, barriers)
    if any(_needs_data(op, part) for op in part.kept):
        return None

    def stand_in(value: Value) -> Value:
        is_there = value in part.needed or value.constant is not None or isinstance(value, Address)
        return value if is_there else constant(0, value.dtype, value.shape)

    def without_data(op: ops.Op) -> ops.Region:
        new = substitute(op, stand_in)
        is_store = isinstance(op, ops.Store | ops.StoreTile) and op.value.constant is None
        if not (is_store and isinstance(new, ops.Store | ops.StoreTile)):
            return [new]
        # Stores of one constant would not race.
        copy = ops.Elementwise(Value(new.value.type), "cast", (new.value,), span=op.span)
        return [copy, replace(new, value=copy.result)]

    # An error's hint lists the indices that the kernel never reads, so keep all those that it does read.
    ids = [replace(op, result=Value(op.result.type)) for op in program.all_ops if isinstance(op, ops.Special)]
    body = rewrite(only(program.body, part.kept), without_data)
    return replace(program, body=[*ids, *body])
