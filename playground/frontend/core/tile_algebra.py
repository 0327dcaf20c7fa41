"""Builds reductions, scans and matmuls, and cuts and joins tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from playground.ir import arrays, ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.promotion import promote_dtypes
from playground.ir.types import UNSIGNED, DType, Shape, Type, boolean, f32, f64, i32, i64, is_power_of_two
from playground.ir.values import Field, Operand, Value

from . import indexing, tiles
from .items import describe


def _computed_in(dtype: DType, combine: str) -> tuple[DType, DType]:
    """The dtype in which elements are combined, and that of the result."""
    if dtype is boolean and combine in ("add", "mul"):
        return i32, i32
    if dtype.is_fp8:
        return f32, f32
    return f32 if dtype.is_half else dtype, dtype


def _are_indices(tiles: Sequence[Value]) -> bool:
    return all(tile.type.weak and tile.dtype.is_integer for tile in tiles)


def with_weakness_of(b: IRBuilder, result: Value, sources: Sequence[Value]) -> Value:
    """Indices that have only been moved or repeated are still indices, which do not overflow."""
    return b.converted(result, Type(result.dtype, weak=True)) if _are_indices(sources) else result


def _widened(b: IRBuilder, tile: Value) -> Value:
    """Indices in 64 bits, for an op whose results must have its operands' dtype."""
    return b.converted(tile, Type(i64, weak=True)) if _are_indices([tile]) else tile


def _axes(b: IRBuilder, tile: Value, axes: Sequence[int] | None) -> list[int]:
    rank = len(tile.shape)
    found = list(range(rank)) if axes is None else [tiles.normalise_axis(b, axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise b.error(f"{tuple(axes or ())} names an axis twice")
    return found


def _squeezed(b: IRBuilder, tile: Value, axes: Sequence[int]) -> Value:
    return b.reshape(tile, tuple(extent for axis, extent in enumerate(tile.shape) if axis not in axes))


def reduce(b: IRBuilder, tile: Value, combine: str, axes: Sequence[int] | None, keepdims: bool) -> Value:
    working, result = _computed_in(tile.dtype, combine)
    chosen, partial = _axes(b, tile, axes), b.cast(tile, working)
    if len(chosen) == len(tile.shape) > 1:
        # One pass over a flat tile goes through shared memory once, and not once for each axis.
        total = reduce(b, b.reshape(tile, (math.prod(tile.shape),)), combine, None, keepdims=False)
        return b.broadcast(total, (1,) * len(chosen)) if keepdims else total
    for axis in chosen:
        if partial.shape[axis] > 1:
            shape = (*partial.shape[:axis], 1, *partial.shape[axis + 1 :])
            partial = b.make(ops.Reduce, Type(working, shape), partial, axis, combine)
    return b.cast(partial if keepdims else _squeezed(b, partial, chosen), result)


def arg_reduce(
    b: IRBuilder, tile: Value, combine: str, axis: int | None, keepdims: bool, nan_wins: bool
) -> Value:
    """The first position of the extreme. Unless they win, NaNs are passed over; all NaNs give 0."""
    rank = len(tile.shape)
    along = b.reshape(tile, (math.prod(tile.shape),)) if axis is None else tile
    axes = [0 if axis is None else tiles.normalise_axis(b, axis, rank)]
    length = along.shape[axes[0]]
    is_extreme = b.apply("eq", along, reduce(b, along, combine, axes, keepdims=True))
    if nan_wins and tile.dtype.is_float:
        is_nan = b.apply("isnan", along)
        is_extreme = b.select(reduce(b, is_nan, "or", axes, keepdims=True), is_nan, is_extreme)
    positions = b.select(is_extreme, tile_indices.iota(b, along.shape, axes[0]), length)
    first = reduce(b, positions, "min", axes, keepdims)
    first = (
        b.apply("and", first, length - 1) if is_power_of_two(length) else b.apply("floor_mod", first, length)
    )
    return b.reshape(first, (1,) * rank) if keepdims and axis is None else first


def scan(b: IRBuilder, tile: Value, combine: str, axis: int, reverse: bool) -> Value:
    working, result = _computed_in(tile.dtype, combine)
    axis = tiles.normalise_axis(b, axis, len(tile.shape))
    return b.cast(
        b.make(ops.Scan, Type(working, tile.shape), b.cast(tile, working), axis, combine, reverse), result
    )


# Cutting and joining. Both are a select along a new axis, which costs nothing where that axis lies in
# registers.


def _choose_parts(
    b: IRBuilder, role: Literal["extracts", "joins"], condition: Value, then: Value, otherwise: Value
) -> Value:
    chosen = b.select(condition, then, otherwise)
    if isinstance(op := b.makers.get(chosen), ops.Elementwise):
        b.region[-1] = b.makers[chosen] = replace(op, role=role)
    return chosen


def _split(shape: Shape, axis: int, parts: int) -> Shape:
    return (*shape[:axis], parts, shape[axis] // parts, *shape[axis + 1 :])


def _part_indices(b: IRBuilder, tile: Value, index: Sequence[Operand], shape: Shape) -> list[Value]:
    if not len(index) == len(shape) == len(tile.shape) or any(map(int.__mod__, tile.shape, shape)):
        raise b.error(
            f"a tile of shape {tile.shape} has no part of shape {shape} at {len(index)} indices",
            "Give one index for each axis, and a shape that divides the tile's.",
        )
    typed = [indexing.scalar_index(b, indexing.integer_index(b, item)) for item in index]
    for item, whole, length in zip(typed, tile.shape, shape, strict=True):
        words = f" is out of range: an axis of {whole} holds {whole // length} parts of {length}"
        exists = arrays.within(b, item, b.value(whole // length))
        if exists.constant is False:
            raise b.error(f"part {item.constant}{words}", "The index counts parts, not elements.")
        b.check(exists, "tile", ("part ", Field(item), words))
    return typed


def extract(b: IRBuilder, tile: Value, index: Sequence[Operand], shape: Shape) -> Value:
    return _extract(b, tile, index, tiles.require_tile_shape(b, shape))


def _extract(b: IRBuilder, tile: Value, index: Sequence[Operand], shape: Shape) -> Value:
    typed = _part_indices(b, tile, index, shape or (1,) * len(tile.shape))
    part = tile if tile.dtype is boolean else b.bitcast(tile, UNSIGNED[tile.dtype.itemsize])
    for axis, (item, whole) in enumerate(zip(typed, tile.shape, strict=True)):
        if (parts := whole // (shape[axis] if shape else 1)) > 1:
            split = b.reshape(part, _split(part.shape, axis, parts))
            chosen = b.apply("eq", tile_indices.iota(b, split.shape, axis), item)
            alone = _choose_parts(b, "extracts", chosen, split, b.cast(0, part.dtype))
            part = reduce(b, alone, "or", [axis], keepdims=False)
    part = b.reshape(part if tile.dtype is boolean else b.bitcast(part, tile.dtype), shape)
    return with_weakness_of(b, part, [tile])


def _repeated(b: IRBuilder, tile: Value, axis: int, times: int) -> Value:
    spread = b.reshape(tile, (*tile.shape[:axis], 1, *tile.shape[axis:]))
    spread = b.broadcast(spread, (*tile.shape[:axis], times, *tile.shape[axis:]))
    return b.reshape(spread, (*tile.shape[:axis], times * tile.shape[axis], *tile.shape[axis + 1 :]))


def _part_number(b: IRBuilder, shape: Shape, axis: int, length: int) -> Value:
    positions = tile_indices.iota(b, shape, axis)
    if is_power_of_two(length):
        return b.apply("shr", positions, length.bit_length() - 1)
    return b.apply("floor_div", positions, length)


def insert(b: IRBuilder, tile: Value, index: Sequence[Operand], part: Value) -> Value:
    given = (tile, part)
    if part.dtype is i64:
        tile = _widened(b, tile)
    part = b.broadcast(b.cast(part, tile.dtype), part.shape or (1,) * len(tile.shape))
    shape, chosen = part.shape, b.value(True)
    for axis, item in enumerate(_part_indices(b, tile, index, shape)):
        part = _repeated(b, part, axis, tile.shape[axis] // shape[axis])
        chosen = b.both(chosen, b.apply("eq", _part_number(b, tile.shape, axis, shape[axis]), item))
    return with_weakness_of(b, _choose_parts(b, "joins", chosen, part, tile), given)


def cat(b: IRBuilder, parts: Sequence[Value], axis: int) -> Value:
    shapes = list(dict.fromkeys(part.shape for part in parts))
    axis = tiles.normalise_axis(b, axis, len(shapes[0])) if len(shapes) == 1 else 0
    if len(shapes) != 1 or not tiles.is_tile_side(len(parts) * shapes[0][axis]):
        raise b.error(
            f"cat() joins 2, 4, 8... tiles of one shape, but is given {len(parts)} with shapes {shapes}",
            "Any number will do, if each dimension of the result is a power of two or a multiple of 8.",
        )
    return _cat(b, parts, axis)


def _cat(b: IRBuilder, parts: Sequence[Value], axis: int) -> Value:
    joined, *others = (_repeated(b, part, axis, len(parts)) for part in parts)
    for number, other in enumerate(others, 1):
        chosen = b.apply("eq", _part_number(b, joined.shape, axis, parts[0].shape[axis]), number)
        joined = _choose_parts(b, "joins", chosen, other, joined)
    return with_weakness_of(b, joined, parts)


# Reductions and scans by the user's function. It is given whole tiles of neighbours, the earlier ones first,
# so it must be associative but need not commute.

Combiner = Callable[[list[Value], list[Value]], list[Value]]


def _aligned(b: IRBuilder, parts: Sequence[Value], axis: int) -> tuple[Shape, int, list[Value]]:
    """The common shape, the axis, and the tiles as (before, axis, after)."""
    shape = b.common_shape([part.shape for part in parts])
    axis = tiles.normalise_axis(b, axis, len(shape))
    flat = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    wide = [b.cast(part, f32) if part.dtype.is_fp8 else _widened(b, part) for part in parts]
    return shape, axis, [b.reshape(b.broadcast(part, shape), flat) for part in wide]


def _halves(b: IRBuilder, parts: list[Value], runs: int) -> list[list[Value]]:
    """The first and the second halves of that many runs along axis 1, as (before, runs, half, after)."""
    before, length, after = parts[0].shape
    half = (before, runs, length // runs // 2, after)
    whole = [b.reshape(part, (before, runs, length // runs, after)) for part in parts]
    return [[_extract(b, part, (0, 0, side, 0), half) for part in whole] for side in (0, 1)]


def _without_runs(b: IRBuilder, parts: list[Value]) -> list[Value]:
    return [b.reshape(part, tiles.completed(part, (part.shape[0], -1, part.shape[-1]))) for part in parts]


def _runs(b: IRBuilder, parts: list[Value], runs: int) -> list[list[Value]]:
    """Each of that many runs along axis 1. A side that is no power of two leaves an odd number of them."""
    before, length, after = parts[0].shape
    if runs == 1:
        return [parts]
    return [
        [_extract(b, part, (0, n, 0), (before, length // runs, after)) for part in parts] for n in range(runs)
    ]


def _step(
    b: IRBuilder, combine: Combiner, earlier: list[Value], later: list[Value], *, both: bool = True
) -> list[Value]:
    """Without `both`, the result is of no interest where `later` holds no data."""
    return [
        b.make(ops.Combined, value.type, value, first, second, tuple(earlier), tuple(later) if both else ())
        for value, first, second in zip(combine(earlier, later), earlier, later, strict=True)
    ]


def reduce_by(
    b: IRBuilder, parts: Sequence[Value], combine: Combiner, axis: int, keepdims: bool
) -> list[Value]:
    shape, axis, totals = _aligned(b, parts, axis)
    while totals[0].shape[1] % 2 == 0:
        totals = _without_runs(b, _step(b, combine, *_halves(b, totals, totals[0].shape[1] // 2)))
    totals, *others = _runs(b, totals, totals[0].shape[1])
    for later in others:
        totals = _step(b, combine, totals, later)
    kept = (1,) if keepdims else ()
    return [b.reshape(total, (*shape[:axis], *kept, *shape[axis + 1 :])) for total in totals]


def scan_by(b: IRBuilder, parts: Sequence[Value], combine: Combiner, axis: int, reverse: bool) -> list[Value]:
    """After each step, `values` are scanned within runs twice as long, and `totals` has each run's total."""
    shape, axis, values = _aligned(b, parts, axis)
    given, totals, order = tuple(values), values, -1 if reverse else 1
    while totals[0].shape[1] % 2 == 0:
        runs = totals[0].shape[1] // 2
        (carry, rest), (done, later) = (_halves(b, items, runs)[::order] for items in (totals, values))
        later = _step(b, combine, [b.broadcast(item, later[0].shape) for item in carry], later, both=False)
        values = _without_runs(b, [_cat(b, pair[::order], 2) for pair in zip(done, later, strict=True)])
        totals = _without_runs(b, _step(b, combine, carry, rest))
    if (runs := totals[0].shape[1]) > 1:
        (totals, *rests), (done, *laters) = (_runs(b, items, runs)[::order] for items in (totals, values))
        scanned = [done]
        for rest, later in zip(rests, laters, strict=True):
            scanned.append(
                _step(b, combine, [b.broadcast(item, later[0].shape) for item in totals], later, both=False)
            )
            totals = _step(b, combine, totals, rest)
        values = [_cat(b, row[::order], 1) for row in zip(*scanned, strict=True)]
    ends = [
        b.make(ops.Combined, value.type, value, total, value, given, given, None if reverse else 1)
        for value, total in zip(values, totals, strict=True)
    ]
    return [b.reshape(value, shape) for value in ends]


# Matmuls


def _is_tf32(b: IRBuilder, tile: Value) -> bool:
    while isinstance(maker := b.makers.get(tile), ops.Reshape | ops.Permute | ops.Broadcast):
        tile = maker.source
    return tile in b.rounded_to_tf32


def _unrounded(b: IRBuilder, tile: Value) -> Value:
    """A tf32 operand as it was before. `Mma` rounds it itself, so a loaded tile can stay in shared memory."""
    if isinstance(maker := b.makers.get(tile), ops.Reshape | ops.Permute | ops.Broadcast):
        fields = (maker.axes,) if isinstance(maker, ops.Permute) else ()
        return b.make(type(maker), tile.type, _unrounded(b, maker.source), *fields)
    return b.rounded_to_tf32[tile]


def _matmul_shape(b: IRBuilder, x: Value, y: Value) -> Shape:
    if min(len(x.shape), len(y.shape)) < 2 or x.shape[-1] != y.shape[-2]:
        raise b.error(
            f"tiles of shapes {x.shape} and {y.shape} cannot be multiplied",
            "A tile of shape (m, k) multiplies one of shape (k, n). Leading axes are a batch.",
        )
    return (*b.common_shape([x.shape[:-2], y.shape[:-2]]), x.shape[-2], y.shape[-1])


def _accumulator_dtype(operand: DType) -> DType:
    if operand.is_float:
        return f64 if operand is f64 else f32
    return operand if operand.bits >= 32 else i32


def _yielded(b: IRBuilder, tile: Value, other: Value) -> Value:
    """A float with no stated type is f64 if any array is, and still yields to an f32."""
    return b.cast(tile, f32) if tile.type.weak and tile.dtype is f64 and other.dtype is f32 else tile


def mma(b: IRBuilder, x: Value, y: Value, accumulator: Value, truncates: bool = False) -> Value:
    """With `truncates`, operands of f32 are cut short to tf32."""
    x, y = _yielded(b, x, y), _yielded(b, y, x)
    shape = _matmul_shape(b, x, y)
    if accumulator.shape != shape:
        raise b.error(
            f"the matmul's result has shape {shape}, but the accumulator is {describe(accumulator)}",
            f"Start it as zeros({shape}, {_accumulator_dtype(x.dtype)}).",
        )
    are_bytes = x.dtype.bits == y.dtype.bits == 8 and x.dtype.is_float == y.dtype.is_float
    if x.dtype is not y.dtype and not are_bytes:
        raise b.error(
            f"mma() multiplies tiles of one dtype, but these hold {x.dtype} and {y.dtype}",
            "Convert one with .astype().",
        )
    if x.dtype.is_float and not accumulator.dtype.is_float:
        raise b.error(f"products of {x.dtype} cannot be accumulated in {accumulator.dtype}", "Use f32.")
    working = _accumulator_dtype(x.dtype)
    if accumulator.dtype.is_float != working.is_float or accumulator.dtype.bits > working.bits:
        working = _accumulator_dtype(accumulator.dtype)
    tf32, batches = _is_tf32(b, x) and _is_tf32(b, y), math.prod(shape[:-2])
    if tf32:
        x, y = _unrounded(b, x), _unrounded(b, y)

    def batched(tile: Value) -> Value:
        if batches == 1:
            return b.reshape(tile, tile.shape[-2:])
        return b.reshape(b.broadcast(tile, shape[:-2] + tile.shape[-2:]), (batches, *tile.shape[-2:]))

    start = batched(b.cast(accumulator, working))
    result = b.make(
        ops.Mma, start.type, batched(x), batched(y), start, tf32 or truncates, truncates=truncates
    )
    return b.cast(b.reshape(result, shape), accumulator.dtype)


def matmul(b: IRBuilder, x: Value, y: Value) -> Value:
    """NumPy's `@`. Sums are kept in 32 bits or more, and the result has the operands' dtype."""
    if not x.shape or not y.shape:
        raise b.error("@ multiplies tiles, but one side is a scalar", "Use * instead.")
    x, y = _yielded(b, x, y), _yielded(b, y, x)
    dtype = i64 if _are_indices([x, y]) else promote_dtypes(x.dtype, y.dtype)
    if x.dtype.is_fp8 and y.dtype.is_fp8:
        dtype, left, right = f32, x, y
    else:
        left, right = b.cast(x, dtype), b.cast(y, dtype)
    left = b.reshape(left, x.shape if len(x.shape) > 1 else (1, *x.shape))
    right = b.reshape(right, y.shape if len(y.shape) > 1 else (*y.shape, 1))
    zeros = tiles.full(b, _matmul_shape(b, left, right), 0, _accumulator_dtype(dtype))
    sums = mma(b, left, right, zeros)
    rank = len(sums.shape)
    added_axes = [axis for axis, operand in ((rank - 2, x), (rank - 1, y)) if len(operand.shape) == 1]
    result = with_weakness_of(b, _squeezed(b, b.cast(sums, dtype), added_axes), [x, y])
    if sums.dtype is not dtype:
        b.matmul_sums[result] = sums
    return result
