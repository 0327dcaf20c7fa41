"""Inputs on which a wrong index cannot go unnoticed."""

from __future__ import annotations

import itertools
import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from playground.ir.types import Array, Shape, from_numpy

from .errors import ExerciseError

# Above 0, so that every element counts in a sum, and far enough from 0 that values differ from indices.
_LOWEST = 10

_outside_a_check = itertools.count()
_seeds: ContextVar[Iterator[int]] = ContextVar("seeds")


@contextmanager
def repeatable() -> Iterator[None]:
    """Inside, the n-th call of `distinct` always shuffles in the same way."""
    token = _seeds.set(itertools.count())
    try:
        yield
    finally:
        _seeds.reset(token)


def distinct(
    shape: int | Sequence[int], dtype: DTypeLike = "f4", between: tuple[float, float] | None = None
) -> Array:
    """An array of different values, shuffled anew at each call, but alike in every check.

    They are whole numbers from 10 up, or are spread evenly `between` two bounds, both included. Values
    repeat only where the dtype or the bounds have too few.
    """
    extents, dtype = _checked(shape, dtype, between)
    size = math.prod(extents)
    # Unlike a Generator's, RandomState's numbers are the same in every version of NumPy.
    order = np.random.RandomState(next(_seeds.get(_outside_a_check))).permutation(size)
    is_whole = dtype.kind in "iub"
    values: Array
    if between is None:
        low, high = _LOWEST, min(_LOWEST + size - 1, _highest_whole(dtype))
        values = order % 2 if dtype.kind == "b" else low + order % max(high - low + 1, 1)
    elif is_whole:
        low, count = int(between[0]), int(between[1]) - int(between[0]) + 1
        values = (low + order.astype(object) * count // max(size, 1)).astype(dtype)
    else:
        values = np.linspace(*between, size)[order]
    return np.asarray(values.reshape(extents).astype(dtype))


def whole_numbers(given: Any, least: int) -> Shape | None:
    """One integer or several, as a tuple. None if any is not an integer, or is below `least`."""
    try:
        found = tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        return None
    return found if all(each >= least for each in found) else None


def _checked(shape: Any, dtype: Any, between: Any) -> tuple[Shape, np.dtype[Any]]:
    usage = 'Write distinct(n), or distinct((rows, columns), "f4", between=(-1, 1)).'
    if (extents := whole_numbers(shape, 0)) is None:
        raise ExerciseError(f"{shape!r} is not a shape", hint=usage)
    try:
        known = from_numpy(np.dtype(dtype))
    except TypeError:
        known = None
    if known is None or known.numpy.kind == "c":
        raise ExerciseError(f"{dtype!r} is not a dtype that an exercise can use", hint=usage)
    if between is not None:
        bounds = list(between) if np.iterable(between) else []
        if (
            len(bounds) != 2
            or not all(isinstance(each, numbers.Real) for each in bounds)
            or bounds[0] > bounds[1]
        ):
            raise ExerciseError(f"between must be the lowest and the highest, but is {between!r}", hint=usage)
        limits = np.iinfo(known.numpy) if known.numpy.kind in "iu" else None
        if limits and not (limits.min <= bounds[0] and bounds[1] <= limits.max):
            raise ExerciseError(f"{known} cannot hold the numbers from {bounds[0]} to {bounds[1]}")
    return extents, known.numpy


def _highest_whole(dtype: np.dtype[np.generic]) -> int:
    """The largest n such that the dtype holds every integer from 0 to n exactly."""
    if dtype.kind in "iub":
        return 1 if dtype.kind == "b" else int(np.iinfo(dtype.name).max)
    return int(2 ** (ml_dtypes.finfo(dtype).nmant + 1))  # type: ignore[no-untyped-call]
