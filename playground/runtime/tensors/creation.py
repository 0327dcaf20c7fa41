"""The tensors that are made from a shape. They allocate nothing yet, and are f32 unless told otherwise."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError
from playground.ir.types import (
    Array,
    CompoundDType,
    DType,
    Shape,
    f32,
    f64,
)

from ..geometry import as_tuple, whole_number
from ..storage import Recipe
from .tensor import Tensor, new_tensor, tensor_dtype

# Tensors that release 0.1.0 pickled name this module's `to_device`.
from .tensor import to_device as to_device

ShapeLike = int | Sequence[int]


def zeros(shape: ShapeLike, dtype: Any = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype)


def ones(shape: ShapeLike, dtype: Any = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype)


def full(shape: ShapeLike, fill_value: float, dtype: Any = None) -> Tensor:
    """A tensor with `fill_value` in every element."""
    lengths, kind = _shape(shape), tensor_dtype(dtype)
    number = _number("the value", fill_value)
    part = kind.part if isinstance(kind, CompoundDType) else kind
    if not part.holds(number) or not (part.is_float or number == int(number)):
        raise LaunchError(f"{kind} cannot hold {fill_value!r}", hint="Choose another dtype.")
    fill, size = np.array(number, kind.numpy), math.prod(lengths)
    return new_tensor(lengths, kind, Recipe(lambda: np.full(size, fill), fill))


def arange(start: float, /, stop: float | None = None, step: float = 1, *, dtype: Any = None) -> Tensor:
    """Evenly spaced values, as NumPy's `arange` gives."""
    kind = tensor_dtype(dtype)
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, gap = (_number("each argument of arange", each) for each in given)
    if not gap or not all(map(math.isfinite, (first, end, gap))):
        raise LaunchError("arange needs finite numbers, and a step that is not zero")
    size = max(
        0,
        int(-((first - end) // gap))
        if isinstance(first + end + gap, int)
        else math.ceil((end - first) / gap),
    )
    if size and not kind.is_float and not all(kind.holds(int(n)) for n in (first, first + (size - 1) * gap)):
        raise LaunchError(
            f"{kind} cannot hold the values from {first} to {end}", hint="Choose another dtype."
        )
    return new_tensor((size,), kind, Recipe(lambda: (first + gap * np.arange(size)).astype(kind.numpy)))


def rand(shape: ShapeLike, dtype: Any = None, *, seed: int | None = None) -> Tensor:
    """Random values from 0 up to, but not including, 1. A seed gives the same ones on both backends."""

    def draw(random: np.random.Generator, size: int, kind: DType) -> Array:
        values = random.random(size, (f64 if kind is f64 else f32).numpy).astype(kind.numpy, copy=False)
        # Rounding to 16 bits can reach 1.
        values[values == 1] = 0
        return values

    return _random(shape, dtype, seed, draw)


def randn(shape: ShapeLike, dtype: Any = None, *, seed: int | None = None) -> Tensor:
    """Standard normal values. A seed gives the same ones on both backends."""

    def draw(random: np.random.Generator, size: int, kind: DType) -> Array:
        values = random.standard_normal(size, (f64 if kind is f64 else f32).numpy)
        return values.astype(kind.numpy, copy=False)

    return _random(shape, dtype, seed, draw)


def _random(
    shape: ShapeLike, dtype: Any, seed: int | None, draw: Callable[[np.random.Generator, int, DType], Array]
) -> Tensor:
    if isinstance(dtype, int):
        raise LaunchError("a shape is one argument", hint=f"Write ({shape}, {dtype}), or seed={dtype}.")
    lengths, kind = _shape(shape), tensor_dtype(dtype)
    if not kind.is_float:
        raise LaunchError(
            f"random values are floats, not {kind}", hint="Draw them with NumPy: pg.to_device(...)."
        )
    entropy = np.random.SeedSequence(None if seed is None else whole_number("the seed", seed, 0))
    return new_tensor(
        lengths, kind, Recipe(lambda: draw(np.random.default_rng(entropy), math.prod(lengths), kind))
    )


def _shape(given: Any) -> Shape:
    return tuple(whole_number("each length of a shape", length, 0) for length in as_tuple(given))


def _number(what: str, given: Any) -> float:
    given = given.item() if isinstance(given, np.generic) else given
    if not isinstance(given, numbers.Real):
        raise LaunchError(f"{what} must be a number, but is {given!r}")
    if isinstance(given, int) and abs(given) > sys.float_info.max:
        raise LaunchError(f"{what} is too large for any dtype")
    return int(given) if isinstance(given, int) else float(given)
