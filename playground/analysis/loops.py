"""Which loop an op lies in, how a loop's body can be left, and whether a loop only retries."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import reads, view_of, walk

from .slices import backward_slice, data_slice


def innermost_loop(program: Program, op: ops.Op) -> ops.For | ops.Loop | None:
    around = program.dependence.around(op)
    return next((outer for outer in around if isinstance(outer, ops.For | ops.Loop)), None)


def exits(region: ops.Region) -> list[ops.Op]:
    """The returns, and the breaks and continues whose target lies outside the region."""
    own = {op.target for op in walk(region) if isinstance(op, ops.For | ops.Loop | ops.Block)}
    return [op for op in walk(region) if isinstance(op, ops.JUMPS) and getattr(op, "target", None) not in own]


def only_retries(program: Program, loop: ops.For | ops.Loop) -> bool:
    """Whether every iteration tries a compare-and-swap that expects what an earlier access found there.

    Such a loop repeats only because another thread has succeeded, so unlike a lock it waits for nobody.
    """
    inside = set(walk(loop.body))
    swaps = [op for op in loop.body if isinstance(op, ops.Atomic) and op.operation == "cas"]
    if len(swaps) != 1 or any(isinstance(op, ops.For | ops.Loop) for op in inside):
        return False
    sources = data_slice(program.dependence, swaps[0].operands[:1]).kept & inside
    buffers = swaps[0].access.view.buffers
    deciding = backward_slice(program.dependence, exits(loop.body)).kept & inside
    reading = [view for op in deciding if reads(op) and (view := view_of(op))]
    watches_others = any(v.buffers != buffers and not program.written.isdisjoint(v.buffers) for v in reading)
    return not watches_others and any((view := view_of(op)) and view.buffers == buffers for op in sources)
