"""Gives the pieces of a mapped partition to the blocks: in bands, and perhaps several to a block.

The kernel's body runs once for each piece, and inside it `bid` and `num_blocks` still speak of pieces.
So each piece keeps exactly one owner, and no schedule needs an opt-out.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from playground.ir import ops, tiles
from playground.ir.builder import Builder
from playground.ir.program import Program
from playground.ir.types import Type
from playground.ir.values import Value
from playground.ir.verify import verify


def map_pieces(program: Program, band: int) -> Program:
    b = Builder(program.span, "tile", program.index_dtype)
    view, piece = next(
        (view, view.buffers[0].piece) for view in program.arrays.values() if view.buffers[0].piece
    )
    counts = [tiles.tile_count(b, extent, length) for extent, length in zip(view.shape, piece, strict=True)]
    counts += [b.index(1)] * (3 - len(counts))
    number, target = Value(Type(b.index_dtype), "piece"), ops.Target()
    pieces = reduce(b.times, counts)
    with b.inside([]) as body:
        known = {f"gridDim.{axis}": count for axis, count in zip("xyz", counts, strict=True)}
        known |= {
            f"blockIdx.{axis}": at
            for axis, at in zip("xyz", _coordinates(b, number, counts, band), strict=True)
        }
        done = ops.Target()
        b.emit(ops.Block, done, _rewritten(program.body, known, done))
    b.emit(
        ops.For,
        target,
        number,
        b.special("blockIdx.x"),
        pieces,
        b.special("gridDim.x"),
        body,
    )
    return verify(replace(program, body=b.region))


def _coordinates(b: Builder, number: Value, counts: list[Value], band: int) -> tuple[Value, Value, Value]:
    """Pieces go down a band of rows, then across it, then on to the next band. The last band may be short."""

    def divide(dividend: Value, divisor: Value) -> tuple[Value, Value]:
        quotient, rest = (
            b.raw(op, Type(b.index_dtype), dividend, divisor) for op in ("trunc_div", "trunc_mod")
        )
        return quotient, rest

    rows, columns, _ = counts
    layer, in_layer = divide(number, b.times(rows, columns))
    height = b.apply("min", rows, band)
    band_number, in_band = divide(in_layer, b.times(columns, height))
    top = b.times(band_number, height)
    column, down = divide(in_band, b.apply("min", b.apply("sub", rows, top), height))
    return b.plus(top, down), column, layer


def _rewritten(region: ops.Region, known: dict[str, Value], next_piece: ops.Target) -> ops.Region:
    def rewrite(op: ops.Op) -> ops.Op:
        match op:
            case ops.Special(result, name):
                return ops.Elementwise(result, "cast", (known[name],), span=op.span)
            case ops.Return():
                return ops.Break(next_piece, span=op.span)
            case ops.If(_, then, otherwise):
                arms = [_rewritten(arm, known, next_piece) for arm in (then, otherwise)]
                return replace(op, then=arms[0], otherwise=arms[1])
            case ops.For() | ops.Loop() | ops.Block():
                return replace(op, body=_rewritten(op.body, known, next_piece))
        return op

    return list(map(rewrite, region))
