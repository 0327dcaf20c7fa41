"""Arithmetic on intervals of integers. Nothing wraps here: the caller compares a result with its dtype."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from playground.ir.types import DType

# The lowest and the highest value, both included.
Interval = tuple[int, int]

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


def whole(dtype: DType) -> Interval:
    return int(dtype.lowest), int(dtype.highest)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def overlap(a: Interval, b: Interval) -> Interval:
    """If they have nothing in common, the code is never reached, and `a` is as true as anything."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else a


def corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x, y in product(a, b)]
    return min(results), max(results)


def computed(name: str, operands: Sequence[Interval]) -> Interval | None:
    """The interval of an elementwise op's exact result, or None if there is no rule for it."""
    a, b = operands[0], operands[-1]
    if name in _MONOTONIC:
        return corners(_MONOTONIC[name], a, b)
    size = max(-a[0], a[1])
    match name:
        case "cast":
            return a
        case "select":
            return hull(operands[1:])
        case "neg":
            return -a[1], -a[0]
        case "abs":
            return max(a[0], -a[1], 0), size
        case "floor_div" | "trunc_div" if b[0] > 0 and (name == "floor_div" or a[0] >= 0):
            return corners(operator.floordiv, a, b)
        case "floor_div" | "trunc_div":
            # A zero divisor gives zero.
            return (min(a[0], 0), max(a[1], 0)) if b[0] >= 0 else (-size, size)
        case "floor_mod" | "trunc_mod" if a[0] >= 0 and b[0] >= 0:
            return 0, min(a[1], max(b[1] - 1, 0))
        case "floor_mod":
            return min(b[0] + 1, 0), max(b[1] - 1, 0)
        case "trunc_mod":
            return min(a[0], 0), max(a[1], 0)
        case "and" if a[0] >= 0 or b[0] >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "and" | "or" | "xor":
            top = 1 << max((~end if end < 0 else end).bit_length() for end in (*a, *b))
            return (0 if min(a[0], b[0]) >= 0 else -top), top - 1
        case "shl" | "shr":
            shift = operator.lshift if name == "shl" else operator.rshift
            low, high = (min(max(count, 0), _LARGEST_EXPONENT) for count in b)
            shifted = corners(shift, a, (low, high))
            # A negative count shifts every bit out.
            return shifted if b[0] >= 0 else hull([shifted, (-1 if a[0] < 0 else 0, 0)])
        case "pow":
            top = max(size, 1) ** min(max(b[1], 0), _LARGEST_EXPONENT)
            return (0 if a[0] >= 0 else -top), top
        case "popc" | "clz" | "ffs":
            return 0, 64
    return None
