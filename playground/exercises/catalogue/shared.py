"""What several exercises have in common."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.exercises.data import distinct
from playground.ir.types import Array, ceil_div


def output(*shape: int) -> Array:
    return np.empty(shape, "f4")


def one_vector(n: int) -> dict[str, Any]:
    return dict(out=output(n), x=distinct(n))


def two_vectors(n: int) -> dict[str, Any]:
    return dict(out=output(n), x=distinct(n), y=distinct(n))


def in_pieces(x: Array, length: int) -> list[Array]:
    return np.split(x, range(length, x.size, length))


def blocks_over(rows: int, columns: int, side: int) -> tuple[int, int]:
    """A grid of square blocks, whose x runs along a row."""
    return ceil_div(columns, side), ceil_div(rows, side)
