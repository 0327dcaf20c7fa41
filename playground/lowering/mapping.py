"""Gives the pieces of a mapped partition to the blocks: in bands, and perhaps several to a block.

The kernel's body runs once for each piece, and inside it `bid` and `num_blocks` still speak of pieces.
So each piece keeps exactly one owner, and no schedule needs an opt-out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from playground.ir import ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.types import Type
from playground.ir.values import Value
from playground.ir.verify import verify


def map_pieces(program: Program, band: int) -> Program:
    b = IRBuilder(program.span, "tile", program.index_dtype)
    return verify(replace(program, body=mapped_body(b, program, program.body, band)))


def mapped_body(b: IRBuilder, program: Program, of_one_piece: ops.Region, band: int) -> ops.Region:
    partitions = [view for view in program.arrays.values() if view.buffers[0].piece]
    counts = tile_indices.grid_of_pieces(b, partitions[0])
    number, target = Value(Type(b.index_dtype), tile_indices.PIECE_NUMBER), ops.JumpTarget()
    pieces = reduce(b.times, counts)
    with b.inside([]) as body:
        at, done = tile_indices.piece_coordinates(b, number, counts, band), ops.JumpTarget()
        b.emit(ops.Block, done, as_one_piece(of_one_piece, at, counts, done))
    b.emit(ops.For, target, number, b.special("blockIdx.x"), pieces, b.special("gridDim.x"), body)
    return b.region


def as_one_piece(
    body: ops.Region, at: Sequence[Value], counts: Sequence[Value], next_piece: ops.JumpTarget
) -> ops.Region:
    """A kernel's body as the block `at` of a grid of `counts` would run it, op for op."""
    known = {f"blockIdx.{axis}": index for axis, index in zip("xyz", at, strict=True)}
    known |= {f"gridDim.{axis}": count for axis, count in zip("xyz", counts, strict=True)}

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Special):
            return [ops.Elementwise(op.result, "cast", (known[op.name],), span=op.span)]
        return [ops.Break(next_piece, span=op.span) if isinstance(op, ops.Return) else op]

    return rewrite(body, rule)
