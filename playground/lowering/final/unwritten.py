"""Freezes the arrays in which an element that was never written could do harm.

NVRTC may give such an element another value at each use. An index made from it could then pass its bounds
check with one value, and reach memory with another.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.slices import Node, backward_slice
from playground.ir import ops, reports
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.walk import operands, view_of


def freeze_unwritten_arrays(program: Program) -> Program:
    # Dynamic shared memory comes from outside the kernel, so NVRTC assumes nothing of its contents.
    static = {
        buffer: address
        for address, buffer in zip(program.declared, program.declared_buffers, strict=True)
        if buffer.shape is not None and buffer.scratch_offset is None and buffer.contents is None
    }
    deciding = _deciding_arrays(program) if static else frozenset()
    frozen = [reports.Freeze(static[buffer], span=program.span) for buffer in static if buffer in deciding]
    return replace(program, body=[*frozen, *program.body]) if frozen else program


def _deciding_arrays(program: Program) -> frozenset[Buffer]:
    """The arrays on whose contents an address, a branch or a loop depends."""

    def needs(node: Node) -> list[Node]:
        view = view_of(node) if isinstance(node, ops.Op) else None
        return [*operands(node), *(view.buffers if view else ())]

    branches = [op for op in program.all_ops if isinstance(op, ops.If | ops.For)]
    addresses = operands(tuple(op.access for op in program.all_ops if isinstance(op, ops.MemoryOp)))
    return backward_slice(program.dependence, [*branches, *addresses], needs).buffers
