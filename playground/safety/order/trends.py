"""Predicts, from one iteration of a loop, how many more will take the same branches.

Each integer has a slope: what it gains from one iteration to the next. Every op says how its result's slope
follows from its operands' slopes. It also limits the number of iterations for which that slope, and the
outcome of every comparison, stay the same. Slopes are floats, which are exact up to `_EXACT`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from playground.ir import ops
from playground.ir.types import Array
from playground.ir.values import Value

_EXACT = 2.0**51
_FLAT: Array = np.zeros(1)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Trend:
    """Arrays have an element for each block, or one for all. A `mask` names the blocks that run an op."""

    def __init__(self, slopes: dict[Value, Array], iterations: Array) -> None:
        self.slopes = {value: slope for value, slope in slopes.items() if slope.any()}
        # How many iterations after this one are sure to go the same way.
        self.iterations = np.minimum(iterations, _EXACT)

    def slope(self, value: Value) -> Array:
        return self.slopes.get(value, _FLAT)

    def set(self, value: Value, slope: Array) -> None:
        if slope.any():
            self.slopes[value] = slope
        else:
            self.slopes.pop(value, None)

    def limit(self, mask: Array, iterations: Array | float) -> None:
        self.iterations = np.where(mask, np.minimum(self.iterations, iterations), self.iterations)

    def follow(self, op: ops.Elementwise, read: Callable[[Value], Array], mask: Array) -> None:
        if not any(operand in self.slopes for operand in op.operands):
            self.slopes.pop(op.result, None)
            return
        slopes = list(map(self.slope, op.operands))
        numbers = [read(operand).astype(float) for operand in op.operands]
        name, slope = op.name, _FLAT
        if name in ("add", "sub"):
            slope = slopes[0] + slopes[1] if name == "add" else slopes[0] - slopes[1]
        elif name == "neg":
            slope = -slopes[0]
        elif name == "cast" and op.result.dtype.is_integer:
            slope = slopes[0]
        elif name == "mul":
            self.limit(mask & (slopes[0] != 0) & (slopes[1] != 0), 0)
            slope = slopes[0] * numbers[1] + slopes[1] * numbers[0]
        elif name == "select":
            slope = np.where(numbers[0], slopes[1], slopes[2])
        elif name in (*_COMPARISONS, "min", "max"):
            self._keep_order(numbers[0], numbers[1], slopes[0] - slopes[1], mask)
            if name not in _COMPARISONS:
                slope = np.where((numbers[0] < numbers[1]) == (name == "min"), *slopes)
        else:
            for own in slopes:
                self.limit(mask & (own != 0), 0)
        self.set(op.result, slope)
        self.keep_in_range(op.result, read(op.result), mask)

    def _keep_order(self, left: Array, right: Array, slope: Array, mask: Array) -> None:
        gap = left - right
        iterations = np.where(gap * slope > 0, np.inf, np.maximum(abs(gap) - 1, 0) // abs(slope))
        self.limit(mask & (slope != 0), iterations)
        self.limit(mask & (slope != 0) & (np.maximum(abs(left), abs(right)) > _EXACT), 0)

    def keep_in_range(self, value: Value, numbers: Array, mask: Array) -> None:
        """A slope holds only until the value wraps around."""
        if (slope := self.slopes.get(value)) is not None:
            low, high = max(value.dtype.lowest, -_EXACT), min(value.dtype.highest, _EXACT)
            now = numbers.astype(float)
            room = np.where((low <= now) & (now <= high), np.where(slope > 0, high - now, now - low), 0)
            self.limit(mask & (slope != 0), room // abs(slope))
