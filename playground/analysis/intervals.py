"""Arithmetic on intervals of integers. Nothing wraps here: the caller compares a result with its dtype."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from playground.ir.types import DType, ceil_div

# A shift or a power by more than this is out of every dtype's range, unless its other operand is tiny.
_LARGEST_EXPONENT = 65
# Their extremes lie at the corners of their operands' intervals.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
}


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def contains(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def intersect(self, other: Interval) -> Interval:
        """If they have nothing in common, the code is never reached, so any answer is true. It is `self`."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else self


def whole(dtype: DType) -> Interval:
    return Interval(int(dtype.lowest), int(dtype.highest))


def hull(intervals: Iterable[Interval]) -> Interval:
    """The smallest interval that contains them all."""
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))


def corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x, y in product(a, b)]
    return Interval(min(results), max(results))


def computed(name: str, operands: Sequence[Interval]) -> Interval | None:
    """The interval of an elementwise op's exact result, or None if there is no rule for it."""
    a, b = operands[0], operands[-1]
    if name in _MONOTONIC:
        return corners(_MONOTONIC[name], a, b)
    match name:
        case "cast":
            return a
        case "select":
            return hull(operands[1:])
        case "neg":
            return Interval(-a.high, -a.low)
        case "abs":
            return Interval(max(a.low, -a.high, 0), a.magnitude)
        case "floor_div" | "trunc_div" if b.low > 0 and (name == "floor_div" or a.low >= 0):
            return corners(operator.floordiv, a, b)
        case "cdiv" if b.low > 0:
            return corners(ceil_div, a, b)
        case "floor_div" | "trunc_div" | "cdiv" if b.low >= 0:
            # A zero divisor gives zero.
            return Interval(min(a.low, 0), max(a.high, 0))
        case "floor_div" | "trunc_div":
            return Interval(-a.magnitude, a.magnitude)
        case "floor_mod" | "trunc_mod" if a.low >= 0 and (b.low >= 0 or name == "floor_mod"):
            return Interval(min(b.low + 1, 0), min(a.high, max(b.high - 1, 0)))
        case "floor_mod":
            return Interval(min(b.low + 1, 0), max(b.high - 1, 0))
        case "trunc_mod":
            return Interval(min(a.low, 0), max(a.high, 0))
        case "and" if a.low >= 0 or b.low >= 0:
            return Interval(0, min(high for low, high in operands if low >= 0))
        case "and" | "or" | "xor":
            top = 1 << max((~end if end < 0 else end).bit_length() for end in (*a, *b))
            return Interval(0 if min(a.low, b.low) >= 0 else -top, top - 1)
        case "shl" | "shr":
            shift = operator.lshift if name == "shl" else operator.rshift
            counts = Interval(*(min(max(count, 0), _LARGEST_EXPONENT) for count in b))
            shifted = corners(shift, a, counts)
            # A negative count shifts every bit out.
            return shifted if b.low >= 0 else hull([shifted, Interval(-1 if a.low < 0 else 0, 0)])
        case "pow":
            top = max(a.magnitude, 1) ** min(max(b.high, 0), _LARGEST_EXPONENT)
            return Interval(0 if a.low >= 0 else -top, top)
        case "popc" | "clz" | "ffs":
            return Interval(0, 64)
    return None
