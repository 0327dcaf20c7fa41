"""Finds the ops that decide where a kernel's threads go and what they touch. Counting runs no others."""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, result_of, view_of, writes

_CONTROL = (ops.If, ops.For, ops.Loop, ops.Block, *ops.JUMPS)
_MEETINGS = (
    ops.Barrier,
    ops.BarrierVote,
    ops.BarrierArrive,
    ops.BarrierWait,
    ops.GridBarrier,
    ops.WarpBarrier,
    ops.Fence,
)


@dataclass(frozen=True)
class Slice:
    kept: frozenset[ops.Op]
    # The buffers whose contents matter.
    buffers: frozenset[Buffer]


def placing_values(op: ops.Op) -> list[Value]:
    """What decides the addresses that an op touches. Which stage of a pipeline they lie in does not."""
    if isinstance(op, ops.PipelineCopy):
        return list(operands(op.windows))
    view = view_of(op)
    return [value for value in operands(place_of(op)) if view and value is not view.ticket]


def deciding_slice(program: Program) -> Slice:
    makers: dict[Value | Buffer, list[ops.Op]] = {}
    for op in program.all_ops:
        if made := op.variable if isinstance(op, ops.Declare | ops.Assign) else result_of(op):
            makers.setdefault(made, []).append(op)
        for buffer in view.buffers if writes(op) and (view := view_of(op)) else ():
            makers.setdefault(buffer, []).append(op)
    dynamic = [buffer for buffer in program.declared_buffers if buffer.shape is None]
    staging = [op for op in program.all_ops if isinstance(op, ops.PipelineOp | ops.PipelineRead)]
    meetings = [op for op in program.all_ops if isinstance(op, _MEETINGS)]

    kept: set[ops.Op] = set()
    buffers: set[Buffer] = set()
    pending: list[ops.Op | Value | Buffer] = [op for op in program.all_ops if isinstance(op, _CONTROL)]
    pending += [value for op in program.all_ops for value in placing_values(op)]
    while pending:
        item = pending.pop()
        if isinstance(item, Value):
            pending += makers.pop(item, [])
        elif isinstance(item, Buffer) and item not in buffers:
            buffers.add(item)
            pending += makers.pop(item, [])
            # Views of dynamic shared memory overlap.
            pending += dynamic if item in dynamic else []
            pending += staging if item.ring else []
            # What one thread stores, another sees only once they have met.
            is_exchanged = item.space == "shared" or (item.space == "global" and item in program.written)
            pending += meetings if is_exchanged else []
        elif isinstance(item, ops.Op) and item not in kept:
            kept.add(item)
            pending += operands(item)
            if not isinstance(item, ops.Pure | ops.Declare | ops.Assign):
                pending += [buffer for value in operands(item) for buffer in value.type.points_to]
    return Slice(frozenset(kept), frozenset(buffers))
