"""NumPy's views, worked out on a footprint alone, since the memory may not exist yet."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from playground.diagnostics import LaunchError, a_or_an
from playground.safety.overlap import Footprint

from ..arrays import dense_strides


def indexed(whole: Footprint, key: Any) -> Footprint:
    items = list(key) if isinstance(key, tuple) else [key]
    for item in items:
        is_integer = isinstance(item, int | np.integer) and not isinstance(item, bool)
        if not (is_integer or item is None or item is Ellipsis or isinstance(item, slice)):
            raise IndexError(
                f"a tensor is indexed by integers, slices, None and ..., "
                f"not by {a_or_an(type(item).__name__)}. Index its to_host() instead."
            )
    _stand_in(whole)[tuple(items)]  # NumPy raises for any other mistake.
    if Ellipsis not in items:
        items.append(Ellipsis)
    unnamed = len(whole.shape) - sum(item is not None and item is not Ellipsis for item in items)
    at = items.index(Ellipsis)
    items[at : at + 1] = [slice(None)] * unnamed
    address, kept, axes = whole.address, [], zip(whole.shape, whole.strides, strict=True)
    for item in items:
        extent, stride = (1, 0) if item is None else next(axes)
        chosen = range(extent)[slice(None) if item is None else item]
        if isinstance(chosen, range):
            kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
            address += stride * chosen.start if chosen else 0
        else:
            address += stride * chosen
    return Footprint(address, tuple(e for e, _ in kept), tuple(s for _, s in kept), whole.itemsize)


def transposed(whole: Footprint, axes: Sequence[int]) -> Footprint:
    rank = len(whole.shape)
    try:
        _stand_in(whole).transpose(axes or None)
    except (TypeError, ValueError):
        raise LaunchError(f"{tuple(axes)} is not an order of this tensor's {rank} axes") from None
    order = normalize_axis_tuple(axes, rank) if axes else range(rank)[::-1]
    return replace(
        whole, shape=tuple(whole.shape[a] for a in order), strides=tuple(whole.strides[a] for a in order)
    )


def reshaped(whole: Footprint, lengths: Sequence[int]) -> Footprint:
    try:
        shape = _stand_in(whole).reshape(tuple(map(operator.index, lengths))).shape
    except (TypeError, ValueError):
        raise LaunchError(f"a tensor of shape {whole.shape} cannot take the shape {tuple(lengths)}") from None
    if whole.size <= 1:
        return replace(whole, shape=shape, strides=dense_strides(shape, whole.itemsize))
    # Runs of evenly spaced elements, innermost last. Each new axis must lie within one.
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(whole.shape, whole.strides, strict=True):
        if extent > 1:
            runs.append(
                (runs.pop()[0] * extent if runs and runs[-1][1] == extent * stride else extent, stride)
            )
    strides, (left, stride) = [], runs.pop()
    for extent in reversed(shape):
        if left == 1 and runs:
            left, stride = runs.pop()
        if left % extent:
            raise LaunchError(
                f"this view of shape {whole.shape} cannot take the shape {shape} without a copy",
                hint="Reshape a copy: pg.to_device(view).reshape(...).",
            )
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return replace(whole, shape=shape, strides=tuple(reversed(strides)))


def _stand_in(footprint: Footprint) -> Any:
    """An array of that shape which takes no memory."""
    return np.broadcast_to(np.False_, footprint.shape)
