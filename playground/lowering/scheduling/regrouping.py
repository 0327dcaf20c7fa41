"""Two ways to run a kernel that is bound by memory on other blocks than those of its own grid.

    flat      An elementwise kernel runs as if its arrays had one dimension. See `flat`.
    packed    A GPU starts too few blocks each second to keep its memory busy with short rows. So one warp
              takes each piece, and a block has several warps.

A trace still has the kernel's own blocks. `runtime.regrouping` chooses, from the sizes of a launch.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.scheduler import TileScheduler
from playground.ir.types import WARP_SIZE, Shape, ceil_div, i32
from playground.ir.verify import verify

from .numbers import LaunchNumbers, with_reciprocal


@dataclass(frozen=True)
class Regrouping:
    kind: Literal["flat", "packed"]
    # The shape of the arrays, or the number of pieces; and how many elements or pieces each block takes.
    shape: Shape
    per_block: int
    # For each flat tile, or for each piece.
    warps: int

    def numbers(self) -> dict[str, int]:
        count = math.prod(self.shape)
        numbers = {"blocks": ceil_div(count, self.per_block), "count": count}
        for axis, extent in enumerate(self.shape):
            numbers |= with_reciprocal(f"extent{axis}", extent)
        return numbers

    def __str__(self) -> str:
        if self.kind == "flat":
            return (
                f"the arrays are taken as flat, and each block computes {self.per_block:,} of their elements"
            )
        return f"each block takes {self.per_block} pieces, one for each of its warps"


def packed(program: Program, pieces: int) -> Program | None:
    """One warp's program, with this many warps to a block. None if it needs anything of the block."""
    if program.threads != WARP_SIZE or program.scratch_bytes or program.has(ops.Barrier, ops.For, ops.Loop):
        return None
    b, numbers = IRBuilder(program.span, "thread", program.index_dtype), LaunchNumbers()
    piece = b.apply(
        "add", b.apply("mul", b.special("blockIdx.x", i32), pieces), b.special("threadIdx.y", i32)
    )
    b.emit(ops.If, b.apply("ge", piece, numbers["count"]), [ops.Return(span=program.span)], [])
    known = {"blockIdx.x": piece, "gridDim.x": numbers["count"]}

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Special) and op.name in known:
            return [ops.Elementwise(op.result, "cast", (known[op.name],), span=op.span)]
        return [op]

    scheduler = TileScheduler({name: numbers[name] for name in ("blocks", "count")}, pieces_in_a_block=pieces)
    return verify(replace(program, body=b.region + rewrite(program.body, rule), scheduler=scheduler))
