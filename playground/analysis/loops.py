"""Which loop an op lies in, and how a loop's body can be left."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import walk


def innermost_loop(program: Program, op: ops.Op) -> ops.For | ops.Loop | None:
    around = program.dependence.around(op)
    return next((outer for outer in around if isinstance(outer, ops.For | ops.Loop)), None)


def exits(region: ops.Region) -> list[ops.Op]:
    """The returns, and the breaks and continues whose target lies outside the region."""
    own = {op.target for op in walk(region) if isinstance(op, ops.For | ops.Loop | ops.Block)}
    return [op for op in walk(region) if isinstance(op, ops.JUMPS) and getattr(op, "target", None) not in own]
