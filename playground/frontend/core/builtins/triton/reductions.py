"""Triton's reductions, scans and sorts, and the functions that are made of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from playground.frontend.core import sorting, tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.reductions import combiner
from playground.frontend.core.builtins.table import Builtin
from playground.frontend.core.control import Control, LoopExits, PathState
from playground.frontend.core.items import Counted, Helper, describe
from playground.frontend.core.triton import TRITON, approximately
from playground.ir import arrays, tile_indices
from playground.ir.types import UNSIGNED, DType, Type, boolean, f32, i32, is_power_of_two, u32
from playground.ir.values import Operand, Value

from .arithmetic import on_each_element, widened_from_bf16
from .dtypes import converted
from .names import tl

# A histogram and a gather compare each element with each position, this many pairs at a time.
_MOST_PAIRS = 8192


def _reduced(b: Builder, x: Value, combine: str, axis: int | None, keep_dims: int) -> Value:
    return tile_algebra.reduce(b, x, combine, None if axis is None else [axis], bool(keep_dims))


def _for_adding(b: Builder, x: Value, dtype: DType | None) -> Value:
    if dtype is None and not x.dtype.is_float and x.dtype.bits < 32:
        dtype = i32 if x.dtype.kind == "signed" else u32
    return converted(b, x, dtype or x.dtype)


@tl("sum", method_of=(Value,))
def _sum(
    b: Builder, input: Value, axis: int | None = None, keep_dims: int = False, dtype: DType | None = None
) -> Value:
    return _reduced(b, _for_adding(b, input, dtype), "add", axis, keep_dims)


def _extreme(combine: str) -> Callable[..., Any]:
    def function(
        b: Builder,
        input: Value,
        axis: int | None = None,
        return_indices: int = False,
        return_indices_tie_break_left: int = True,
        keep_dims: int = False,
    ) -> Any:
        x = widened_from_bf16(b, input)
        if return_indices:
            return _reduced(b, x, combine, axis, keep_dims), _position(combine)(
                b, x, axis, keep_dims=keep_dims
            )
        if x.dtype.bits < 32:
            x = b.cast(x, f32 if x.dtype.is_float else i32)
        return _reduced(b, x, combine, axis, keep_dims)

    return function


def _position(combine: str) -> Callable[..., Value]:
    def function(
        b: Builder, input: Value, axis: int | None, tie_break_left: int = True, keep_dims: int = False
    ) -> Value:
        return b.coerce(tile_algebra.arg_reduce(b, input, combine, axis, bool(keep_dims), False), i32)

    return function


def _bitwise(combine: str) -> Callable[..., Value]:
    def function(b: Builder, input: Value, axis: int | None = None, keep_dims: int = False) -> Value:
        if input.dtype.is_float:
            raise b.error(f"this combines the bits of integers, but is given {describe(input)}")
        return _reduced(b, input, combine, axis, keep_dims)

    return function


for _name in ("min", "max"):
    tl(_name, method_of=(Value,))(_extreme(_name))
    tl(f"arg{_name}", method_of=(Value,))(_position(_name))
tl("xor_sum", method_of=(Value,))(_bitwise("xor"))
tl("reduce_or", method_of=(Value,))(_bitwise("or"))


@tl("softmax", method_of=(Value,))
def _softmax(
    b: Builder, x: Value, dim: int | None = None, keep_dims: int = False, ieee_rounding: int = False
) -> Value:
    """As in Triton, the maximum and the sum are broadcast along the first axis unless `keep_dims` is set."""
    largest = _extreme("max")(b, x, dim or 0, keep_dims=keep_dims)
    powers = approximately(b, b.apply("exp", TRITON.operate(b, "sub", (x, largest))))
    return TRITON.operate(b, "div", (powers, _sum(b, powers, dim or 0, keep_dims)))


@tl("cumsum", method_of=(Value,))
def _cumsum(
    b: Builder, input: Value, axis: int = 0, reverse: int = False, dtype: DType | None = None
) -> Value:
    return tile_algebra.scan(
        b, _for_adding(b, widened_from_bf16(b, input), dtype), "add", axis, bool(reverse)
    )


@tl("cumprod", method_of=(Value,))
def _cumprod(b: Builder, input: Value, axis: int = 0, reverse: int = False) -> Value:
    x = widened_from_bf16(b, input)
    return b.coerce(tile_algebra.scan(b, x, "mul", axis, bool(reverse)), x.dtype)


@tl("reduce", method_of=(Value,))
def _reduce(
    b: Builder,
    input: Value | tuple[Value, ...],
    axis: int | None,
    combine_fn: Helper | Builtin,
    keep_dims: int = False,
) -> Any:
    parts = input if isinstance(input, tuple) else (input,)
    rank = len(parts[0].shape)
    if axis is None:
        parts = tuple(b.reshape(part, (math.prod(part.shape),)) for part in parts)
    results = tile_algebra.reduce_by(
        b, parts, combiner(b, on_each_element(b, combine_fn)), axis or 0, bool(keep_dims)
    )
    if axis is None and keep_dims:
        results = [b.reshape(result, (1,) * rank) for result in results]
    return tuple(results) if isinstance(input, tuple) else results[0]


@tl("associative_scan", method_of=(Value,))
def _associative_scan(
    b: Builder,
    input: Value | tuple[Value, ...],
    axis: int,
    combine_fn: Helper | Builtin,
    reverse: int = False,
) -> Any:
    parts = input if isinstance(input, tuple) else (input,)
    results = tile_algebra.scan_by(b, parts, combiner(b, on_each_element(b, combine_fn)), axis, bool(reverse))
    return tuple(results) if isinstance(input, tuple) else results[0]


# Sorting and permuting


def _axis(b: Builder, x: Value, dim: int | None) -> int:
    return tiles.normalise_axis(b, -1 if dim is None else dim, len(x.shape))


@tl("sort", method_of=(Value,))
def _sort(b: Builder, x: Value, dim: int | None = None, descending: int = False) -> Value:
    axis = _axis(b, x, dim)
    return sorting.first_values(b, x, axis, x.shape[axis], bool(descending))


@tl("topk")
def _topk(b: Builder, x: Value, k: int, dim: int | None = None) -> Value:
    axis = _axis(b, x, dim)
    if not is_power_of_two(k) or k > x.shape[axis]:
        raise b.error(f"k must be a power of two up to {x.shape[axis]}, but is {k}")
    return sorting.first_values(b, x, axis, k, True)


def _as_bits(b: Builder, x: Value) -> Value:
    return b.cast(x, u32) if x.dtype is boolean else b.bitcast(x, UNSIGNED[x.dtype.itemsize])


def _from_bits(b: Builder, bits: Value, dtype: DType) -> Value:
    return b.cast(bits, dtype) if dtype is boolean else b.bitcast(bits, dtype)


def _partners(b: Builder, x: Value, axis: int, distance: int) -> Value:
    """Element `i` is `x[i ^ distance]` along the axis."""
    run = distance * math.prod(x.shape[axis + 1 :])
    pairs = b.reshape(_as_bits(b, x), (math.prod(x.shape) // (2 * run), 2, run))
    swapped = b.apply("xor", pairs, _reduced(b, pairs, "xor", 1, True))
    return _from_bits(b, b.reshape(swapped, x.shape), x.dtype)


def _distances(length: int) -> list[int]:
    return [length >> step for step in range(1, length.bit_length())]


@tl("flip", method_of=(Value,))
def _flip(b: Builder, x: Value, dim: int | None = None) -> Value:
    axis = _axis(b, x, dim)
    for distance in _distances(x.shape[axis]):
        x = _partners(b, x, axis, distance)
    return x


@tl("bitonic_merge")
def _bitonic_merge(b: Builder, x: Value, dim: int | None = None, descending: int = False) -> Value:
    axis = _axis(b, x, dim)
    for distance in _distances(x.shape[axis]):
        partners = _partners(b, x, axis, distance)
        is_later = b.truth(b.apply("and", tile_indices.iota(b, x.shape, axis), distance))
        takes_larger = b.apply("ne", is_later, bool(descending))
        x = b.select(b.apply("ne", b.apply("gt", x, partners), takes_larger), partners, x)
    return x


# Comparing each element with each position


def _in_steps(b: Builder, steps: int, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    """What `step` makes of the last result and the step's number, for each number in turn."""
    if steps == 1:
        return step(start, b.value(0))
    state = PathState({"result": start})

    def body(number: Value, exits: LoopExits) -> None:
        state.names["result"] = step(state.names["result"], number)

    Control(b, state).for_each(Counted(0, steps, 1), Type(i32), ["result"], body)
    result: Value = state.names["result"]
    return result


def _positions(b: Builder, shape: tuple[int, ...], axis: int, number: Value) -> Value:
    return b.apply("add", tile_indices.iota(b, shape, axis), b.apply("mul", number, shape[axis]))


@tl("histogram", method_of=(Value,))
def _histogram(b: Builder, input: Value, num_bins: int, mask: Operand | None = None) -> Value:
    if len(input.shape) != 1 or input.dtype.is_float or not is_power_of_two(num_bins):
        raise b.error(
            "tl.histogram takes a 1-D tile of integers, and a number of bins that is a power of two"
        )
    (length,) = input.shape
    at_once = min(num_bins, max(1, _MOST_PAIRS // length))
    shape = (num_bins // at_once, at_once)
    wanted = b.broadcast(b.truth(True if mask is None else mask), input.shape)

    def count(counts: Value, number: Value) -> Value:
        hits = b.apply("and", b.apply("eq", input, _positions(b, (at_once, 1), 0, number)), wanted)
        is_this_row = b.apply("eq", tile_indices.iota(b, shape, 0), number)
        return b.select(is_this_row, _reduced(b, hits, "add", 1, False), counts)

    return b.reshape(_in_steps(b, shape[0], tiles.full(b, shape, 0, i32), count), (num_bins,))


@tl("gather", method_of=(Value,))
def _gather(b: Builder, src: Value, index: Value, axis: int) -> Value:
    axis = tiles.normalise_axis(b, axis, len(src.shape))
    before, length, after = src.shape[:axis], src.shape[axis], src.shape[axis + 1 :]
    if (
        index.dtype.is_float
        or len(index.shape) != len(src.shape)
        or (before, after) != (index.shape[:axis], index.shape[axis + 1 :])
    ):
        raise b.error(
            f"tl.gather cannot index {describe(src)} with {describe(index)}",
            "The indices are integers, and the two shapes differ only along the axis.",
        )
    message = (f"an index of tl.gather is outside its axis, whose length is {length}",)
    b.check(arrays.within(b, index, b.value(length)), "assert", message)
    outer, inner = math.prod(before), math.prod(after)
    at_once = min(length, max(1, _MOST_PAIRS // math.prod(index.shape)))
    bits = b.reshape(_as_bits(b, src), (outer, 1, length, inner))
    wanted = b.reshape(index, (outer, index.shape[axis], 1, inner))

    def pick(found: Value, number: Value) -> Value:
        part = tile_algebra.extract(b, bits, (0, 0, number, 0), (outer, 1, at_once, inner))
        hits = b.select(b.apply("eq", wanted, _positions(b, (1, 1, at_once, 1), 2, number)), part, 0)
        return b.apply("or", found, _reduced(b, hits, "or", 2, True))

    found = _in_steps(b, length // at_once, tiles.full(b, wanted.shape, 0, bits.dtype), pick)
    return _from_bits(b, b.reshape(found, index.shape), src.dtype)
