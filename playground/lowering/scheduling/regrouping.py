"""Ways to run a kernel that is bound by memory that differ from how it is written.

    flat      An elementwise kernel runs as if its arrays had one dimension. See `flat`.
    ordered   A grid's first axis counts rows, so its blocks would go down the columns. These go along rows.
    packed    A GPU starts too few blocks each second to keep its memory busy with short rows. So one warp
              takes each piece, and a block has several warps.
    ahead     Blocks that reduce rows, packed or not, fetch for those that follow. See `prefetching`.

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
from playground.ir.values import Value
from playground.ir.verify import verify
from playground.ir.walk import place_of

from .numbers import LaunchNumbers, with_reciprocal


@dataclass(frozen=True)
class Regrouping:
    kind: Literal["flat", "ordered", "packed", "ahead"]
    # The shape of the arrays, or of the grid; and how many elements or pieces each block takes.
    shape: Shape
    per_block: int
    # For each flat tile, or for each piece.
    warps: int
    # A flat kernel's rows are a multiple of this.
    run: int = 1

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
        if self.kind == "ordered":
            return "the blocks take the pieces in the order of memory"
        if self.kind == "ahead":
            return "each block brings the tiles of a later block into the L2 cache"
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
    return _with_block_indices(program, b, known, TileScheduler(numbers, pieces_in_a_block=pieces))


def ordered(program: Program, rank: int) -> Program:
    """One thread's program, whose grid of this rank is taken with its last axis fastest."""
    b, numbers = IRBuilder(program.span, "thread", program.index_dtype), LaunchNumbers()
    at, counts = [b.special("blockIdx.x", i32)], [numbers[f"extent{axis}"] for axis in range(rank)]
    for axis in range(rank - 1, 0, -1):
        at[:1] = numbers.divide(b, at[0], f"extent{axis}")
    if program.has(ops.Check, ops.For, ops.Loop) or any(
        getattr(place_of(op), "checked", 0) for op in program.all_ops
    ):
        number = at[-1]
        for index, count in zip(at[-2::-1], counts[-2::-1], strict=True):
            number = b.apply("add", b.apply("mul", number, count), index)
        b.emit(ops.EnterPiece, number)
    known = {f"blockIdx.{axis}": index for axis, index in zip("xyz", at, strict=False)}
    known |= {f"gridDim.{axis}": count for axis, count in zip("xyz", counts, strict=False)}
    return _with_block_indices(program, b, known, TileScheduler(numbers))


def _with_block_indices(
    program: Program, b: IRBuilder, known: dict[str, Value], scheduler: TileScheduler
) -> Program:
    """`b` has built the values that stand for some special registers."""

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Special) and op.name in known:
            return [ops.Elementwise(op.result, "cast", (known[op.name],), span=op.span)]
        return [op]

    return verify(replace(program, body=b.region + rewrite(program.body, rule), scheduler=scheduler))
