"""Pads each side of each tile to a power of two, which every later pass takes for granted.

The added elements hold anything. An op that would be changed by them, or would act on them, gets a mask:

    sum(t)   for t of shape (96,)      =>      sum(where(arange(128) < 96, t, 0))

Windows and matmuls keep their true `lengths`, so a loop of matmuls needs no mask, and it neither loads nor
multiplies the padding.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np

from playground.diagnostics import CompileError
from playground.ir import arrays, ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.elementwise import identity
from playground.ir.layout import Layout
from playground.ir.padding import padded, reshapes_in_place
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter, with_regions
from playground.ir.types import Number, Shape
from playground.ir.values import TRUE, Access, Value
from playground.ir.walk import operands, result_of, substitute

from .registers import TileRegisters


def has_padding(program: Program) -> bool:
    tiles = (tile for op in program.all_ops for tile in (result_of(op), *operands(op)) if tile)
    return any(tile.shape != padded(tile.shape) for tile in tiles)


def pad_tiles(program: Program) -> tuple[Program, dict[Value, Shape]]:
    """The padded program, and the true shape of each of its tiles that has padding."""
    if not has_padding(program):
        return program, {}
    padder = _Padder(program)
    body = padder.rewritten(program.body)
    speculations = {padder.larger(value): each for value, each in program.speculations.items()}
    shapes = {larger: tile.shape for tile, larger in padder.padded_tiles.items()}
    return replace(program, body=body, speculations=speculations), shapes


@contextmanager
def explaining_padding(true_shapes: dict[Value, Shape]) -> Iterator[None]:
    """An error that names a padded shape also names the shape that was written."""
    try:
        yield
    except CompileError as error:
        for tile, shape in true_shapes.items():
            if f"shape {tile.shape}" in error.message:
                error.hint += f"\nA tile of shape {shape} takes as much room as one of {tile.shape}."
                break
        raise


class _Padder(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(IRBuilder(program.span, "tile", program.index_dtype))
        self.padded_tiles: dict[Value, Value] = {}

    def larger(self, value: Value) -> Value:
        if (shape := padded(value.shape)) == value.shape:
            return value
        if value not in self.padded_tiles:
            self.padded_tiles[value] = type(value)(
                replace(value.type, shape=shape), value.name, value.constant
            )
        return self.padded_tiles[value]

    def is_real(self, shape: Shape, axes: tuple[int, ...] | None = None) -> Value:
        """For each element of the padded tile, whether it lies within `shape` along these axes."""
        b, held = self.b, padded(shape)
        short = (axis for axis in axes or range(len(shape)) if shape[axis] < held[axis])
        return reduce(
            b.both, (b.apply("lt", tile_indices.iota(b, held, axis), shape[axis]) for axis in short), TRUE
        )

    def filled(self, tile: Value, number: Number, *axes: int) -> Value:
        b, is_real = self.b, self.is_real(tile.shape, axes)
        return (
            self.larger(tile)
            if is_real is TRUE
            else b.select(is_real, self.larger(tile), b.cast(number, tile.dtype), tile.type)
        )

    def is_zero_padded(self, tile: Value) -> bool:
        """Whether a padded tile comes straight from a load that leaves zeros in its padding."""
        while isinstance(maker := self.b.makers.get(tile), ops.Reshape | ops.Permute):
            tile = maker.source
        return isinstance(maker, ops.LoadTile) and maker.padding.constant == 0

    def visit(self, op: ops.Op) -> None:
        b, new = self.b, substitute(with_regions(op, self.rewritten), self.larger)
        if (result := result_of(op)) is not None and result.shape:
            new = replace(new, result=self.larger(result))  # type: ignore[call-arg]
        match op, new:
            case (
                ops.LoadTile(window=window) | ops.StoreTile(window=window),
                ops.LoadTile() | ops.StoreTile(),
            ) if window.shape != padded(window.shape):
                new = replace(
                    new, window=replace(new.window, shape=padded(window.shape), unpadded=window.shape)
                )
            case (_, ops.Load() | ops.Store() | ops.Atomic()) if isinstance(op, ops.MemoryOp):
                mask = b.both(new.access.mask, self.is_real(arrays.access_shape(op.access)))
                new = replace(new, access=replace(new.access, mask=mask))
            case ops.Check(condition), ops.Check():
                new = replace(
                    new, condition=b.either(new.condition, b.apply("not", self.is_real(condition.shape)))
                )
            case (
                ops.Reduce(_, source, axis, combine) | ops.Scan(_, source, axis, combine),
                ops.Reduce() | ops.Scan(),
            ):
                # Extremes ignore NaNs, so a NaN leaves the answer as it is even if all the data is NaN.
                is_extreme = combine in ("min", "max") and source.dtype.is_float
                neutral = math.nan if is_extreme else identity(combine, source.dtype)
                new = replace(new, source=self.filled(source, neutral, axis))
            case ops.Sort(_, keys, axis), ops.Sort():
                new = replace(new, keys=tuple(self.filled(key, key.dtype.highest, axis) for key in keys))
            case ops.Mma(_, left, right), ops.Mma():
                a, c = (
                    self.larger(tile)
                    if self.is_zero_padded(self.larger(tile))
                    else self.filled(tile, 0, len(tile.shape) - back)
                    for tile, back in ((left, 1), (right, 2))
                )
                new = replace(new, a=a, b=c, unpadded=(left.shape[-2], right.shape[-1], left.shape[-1]))
            case (ops.StorePart(_, tile) | ops.SumParts(tile), ops.StorePart() | ops.SumParts()):
                new = replace(new, unpadded=tile.shape)
            case ops.CallCpp(operands=given), ops.CallCpp():
                new = replace(new, operands=tuple(self.filled(value, 0) for value in given))
            case ops.Element(_, source, position), ops.Element():
                index = np.unravel_index(position, source.shape)
                new = replace(new, position=int(np.ravel_multi_index(index, padded(source.shape))))
            case ops.Reshape(reshaped, source), ops.Reshape() if not reshapes_in_place(
                source.shape, reshaped.shape
            ):
                new = ops.Repack(new.result, new.source, source.shape, reshaped.shape, span=op.span)
        self.keep(new)


def repack(registers: TileRegisters, op: ops.Repack, value: Value, source: Layout, result: Layout) -> Value:
    """One thread's code for it: the elements go through shared memory, in row-major order with no padding."""
    b, memory = registers.b, registers.scratch(value.dtype, math.prod(op.source_lengths))

    def elements(layout: Layout, lengths: Shape, mask: Value) -> Access:
        position = b.index(0)
        for axis, length in enumerate(lengths):
            index = registers.coordinates(layout, axis, b.index(0))
            position, mask = (
                b.plus(b.times(position, length), index),
                b.both(mask, b.apply("lt", index, length)),
            )
        return Access(memory, (position,), mask, checked=False)

    arrays.store(b, elements(source, op.source_lengths, registers.is_primary(source.replica_mask)), value)
    return arrays.load(b, elements(result, op.result_lengths, TRUE))
