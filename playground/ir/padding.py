"""A tile whose side is not a power of two is held as if it were the next one: (96, 40) as (128, 64).

Each axis is then a run of bits in an element's padded row-major position, which layouts and the overhang
analysis both rely on.
"""

from __future__ import annotations

from itertools import accumulate
from operator import mul

from .types import Shape, next_power_of_two


def padded(shape: Shape) -> Shape:
    return tuple(map(next_power_of_two, shape))


def reshapes_in_place(source: Shape, result: Shape) -> bool:
    """Whether each element keeps its padded position. It does from (96,) to (3, 32), but not to (2, 48)."""

    def gaps(shape: Shape) -> list[tuple[int, int]]:
        """Each run of elements that some padding follows: its length, and that length with the padding."""
        sizes = (accumulate(reversed(each), mul) for each in (shape, padded(shape)))
        runs = zip(reversed(shape), *sizes, strict=True)
        return [(real, held) for side, real, held in runs if side != next_power_of_two(side)]

    return gaps(source) == gaps(result)
