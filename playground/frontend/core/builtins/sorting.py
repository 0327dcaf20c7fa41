"""Sorts of tiles. As in NumPy and PyTorch, a NaN counts as larger than every number."""

from __future__ import annotations

from playground.frontend.core import sorting, tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.ir.types import i32, next_power_of_two
from playground.ir.values import Value

from .table import builtin


def _axis(b: Builder, x: Value, axis: int | None, dim: int | None) -> int:
    """NumPy calls it `axis`, and PyTorch and Triton `dim`."""
    if not x.shape:
        raise b.error("only a tile can be sorted, but this is a scalar")
    if axis is not None and dim is not None:
        raise b.error("axis and dim mean the same, so give only one")
    given = dim if axis is None else axis
    return tiles.normalise_axis(b, -1 if given is None else given, len(x.shape))


def _values(b: Builder, x: Value, axis: int, count: int, descending: bool) -> Value:
    return tile_algebra.with_weakness_of(b, sorting.first_values(b, x, axis, count, descending), [x])


def _with_indices(b: Builder, x: Value, axis: int, count: int, descending: bool) -> tuple[Value, Value]:
    values, positions = sorting.first_values_and_positions(b, x, axis, count, descending)
    return tile_algebra.with_weakness_of(b, values, [x]), b.converted(positions, b.size_type(i32))


@builtin(
    "sort",
    track="tile",
    doc=(
        "The tile sorted along an axis, by default the last. A NaN counts as the largest. With "
        "`return_indices`, also the position that each element had."
    ),
)
def _sort(
    b: Builder,
    x: Value,
    axis: int | None = None,
    descending: bool = False,
    *,
    dim: int | None = None,
    return_indices: bool = False,
) -> Value | tuple[Value, Value]:
    axis = _axis(b, x, axis, dim)
    build = _with_indices if return_indices else _values
    return build(b, x, axis, x.shape[axis], descending)


@builtin("argsort", track="tile", doc="The positions that sort a tile. Equal elements keep their order.")
def _argsort(
    b: Builder, x: Value, axis: int | None = None, descending: bool = False, *, dim: int | None = None
) -> Value:
    axis = _axis(b, x, axis, dim)
    return _with_indices(b, x, axis, x.shape[axis], descending)[1]


@builtin(
    "topk",
    track="tile",
    doc=(
        "The `k` largest elements along an axis, largest first; or the smallest, smallest first. With "
        "`return_indices`, also their positions, and of equal elements the earlier one comes first."
    ),
)
def _topk(
    b: Builder,
    x: Value,
    k: int,
    axis: int | None = None,
    largest: bool = True,
    *,
    dim: int | None = None,
    return_indices: bool = False,
) -> Value | tuple[Value, Value]:
    axis = _axis(b, x, axis, dim)
    if not 1 <= k <= x.shape[axis]:
        raise b.error(f"k must be from 1 to {x.shape[axis]}, the length of axis {axis}, but is {k}")
    if not tiles.is_tile_side(k):
        larger = next_power_of_two(k)
        raise b.error(
            f"k is the length of a tile, so it is a power of two or a multiple of 8, but this is {k}",
            f"Take the top {larger}. A store into an array of length {k} drops the rest, and "
            f"where(arange({larger}) < {k}, top, ...) hides them.",
        )
    build = _with_indices if return_indices else _values
    return build(b, x, axis, k, largest)
