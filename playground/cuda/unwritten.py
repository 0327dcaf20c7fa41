"""Finds the arrays in which an element that was never written could do harm.

NVRTC may give such an element another value at each use. An index made from it could then pass its bounds
check with one value, and reach memory with another.
"""

from __future__ import annotations

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.walk import operands, view_of


def arrays_that_decide(program: Program) -> set[Buffer]:
    """Those whose contents have a say in an address, or in which way a thread goes."""
    dependence = program.dependence
    accesses = [op for op in program.all_ops if isinstance(op, ops.MemoryOp)]
    causes: list[ops.Op] = [op for op in program.all_ops if isinstance(op, ops.If | ops.For)]
    causes += [
        maker for op in accesses for value in operands(op.access) for maker in dependence.sources[value]
    ]
    found: set[Buffer] = set()
    while True:
        read = {b for op in dependence.deciding(causes) if (view := view_of(op)) for b in view.buffers}
        if read == found:
            return found
        found = read
        # What is copied into one of them has a say too.
        causes += [
            op
            for op in accesses
            if not isinstance(op, ops.Load) and not found.isdisjoint(op.access.view.buffers)
        ]
