"""The backward slice of a kernel's branches and addresses. Counting runs only these ops."""

from __future__ import annotations

from collections.abc import Iterator

from playground.analysis.slices import Node, ProgramSlice, backward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, view_of

_CONTROL = (ops.If, ops.For, ops.Loop, ops.Block, *ops.JUMPS)
_SYNC_OPS = (
    ops.Barrier,
    ops.BarrierVote,
    ops.BarrierArrive,
    ops.BarrierWait,
    ops.GridBarrier,
    ops.WarpBarrier,
    ops.Fence,
)


def placing_values(op: ops.Op) -> list[Value]:
    """What decides the addresses that an op touches. Which stage of a pipeline they lie in does not."""
    if isinstance(op, ops.PipelineCopy):
        return list(operands(op.windows))
    view = view_of(op)
    return [value for value in operands(place_of(op)) if view and value is not view.ticket]


def deciding_slice(program: Program) -> ProgramSlice:
    dynamic = [buffer for buffer in program.declared_buffers if buffer.shape is None]
    staging = [op for op in program.all_ops if isinstance(op, ops.PipelineOp | ops.PipelineRead)]
    sync_ops = [op for op in program.all_ops if isinstance(op, _SYNC_OPS)]

    def needs(node: Node) -> Iterator[Node]:
        if isinstance(node, Buffer):
            # Views of dynamic shared memory overlap.
            if node in dynamic:
                yield from dynamic
            if node.ring:
                yield from staging
            # A thread sees what another has stored only after a barrier or a fence.
            if node.space == "shared" or (node.space == "global" and node in program.written):
                yield from sync_ops
        elif isinstance(node, ops.Op):
            yield from operands(node)
            if not isinstance(node, ops.Pure | ops.Declare | ops.Assign):
                yield from (buffer for value in operands(node) for buffer in value.type.points_to)

    control = [op for op in program.all_ops if isinstance(op, _CONTROL)]
    addresses = [value for op in program.all_ops for value in placing_values(op)]
    return backward_slice(program.dependence, [*control, *addresses], needs)
