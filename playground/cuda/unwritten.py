"""Finds the arrays in which an element that was never written could do harm.

NVRTC may give such an element another value at each use. An index made from it could then pass its bounds
check with one value, and reach memory with another.
"""

from __future__ import annotations

from playground.analysis.slices import Node, backward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.walk import operands, view_of


def arrays_that_decide(program: Program) -> frozenset[Buffer]:
    """Those whose contents have a say in an address, or in which way a thread goes."""

    def needs(node: Node) -> list[Node]:
        view = view_of(node) if isinstance(node, ops.Op) else None
        return [*operands(node), *(view.buffers if view else ())]

    branches = [op for op in program.all_ops if isinstance(op, ops.If | ops.For)]
    addresses = operands(tuple(op.access for op in program.all_ops if isinstance(op, ops.MemoryOp)))
    return backward_slice(program.dependence, [*branches, *addresses], needs).buffers
