"""One way to give a grid's pieces to the blocks of a GPU.

The neighbouring pieces that the blocks of one cluster take together make a *unit*. Units are numbered down
a band of rows, then across it, then on to the next band and the next layer. An *item* of work is a whole
unit, or one part of a unit whose loop is split. With 7 units, of which the last 2 are split in 2:

    item    0 1 2 3 4 5 6 7 8
    unit    0 1 2 3 4 5 6 5 6
    part    0 0 0 0 0 1 1 0 0
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from playground.diagnostics import count_of
from playground.ir.types import Dim3, ceil_div

from .numbers import with_reciprocal

# The limits of split-K, which set the size of its workspace.
MOST_PARTS, MOST_SPLIT_PIECES, MOST_PARTIAL_WORDS = 64, 256, 9 << 20


@dataclass(frozen=True)
class Variant:
    """The choices that are compiled into the kernel."""

    # The axes of the kernel's grid that count the rows, the columns and the layers. With none, the GPU is
    # given the kernel's own grid.
    order: Dim3 | None = None
    # Whether the last column is taken first.
    is_reversed: bool = False
    is_persistent: bool = False
    # How many neighbouring pieces of a column the blocks of a cluster take, and of a row each block takes.
    cluster: int = 1
    fused: int = 1
    splits: bool = False
    # The launch is sure to end in a moment, so its loops need not look for an interrupt. Clusters and
    # split-K rely on this, since a block that stopped early would leave the others waiting.
    is_brief: bool = False
    # No two blocks need to share a multiprocessor, so the stages can have all its shared memory.
    has_room: bool = False
    # How many blocks the registers must leave room for on a multiprocessor.
    resident: int = 1


@dataclass(frozen=True)
class Schedule:
    variant: Variant
    grid: Dim3
    multiprocessors: int
    # The rows of units in a band.
    band: int = 1
    # How many of the last units are split, and into how many parts.
    split_units: int = 0
    parts: int = 1
    # The words of workspace that one part of one piece needs.
    part_words: int = 0
    # How many more steps part 0 takes than the others.
    extra_steps: int = 0

    @property
    def counts(self) -> Dim3:
        """The rows, columns and layers of units."""
        rows, columns, layers = (self.grid[axis] for axis in self.variant.order or range(3))
        return ceil_div(rows, self.variant.cluster), ceil_div(columns, self.variant.fused), layers

    @property
    def units(self) -> int:
        return math.prod(self.counts)

    @property
    def items(self) -> int:
        return self.units + self.split_units * (self.parts - 1)

    @property
    def wave(self) -> int:
        """How many clusters run at once, with one block on each multiprocessor.

        Multiprocessors come in pairs, and in groups of 14 to 18 that a cluster cannot leave. So clusters of 4
        leave about one in eleven unused.
        """
        cluster = self.variant.cluster
        return max(1, (self.multiprocessors - (self.multiprocessors // 11 if cluster > 2 else 0)) // cluster)

    @property
    def blocks(self) -> int:
        cluster = self.variant.cluster
        return cluster * (min(self.items, self.wave) if self.variant.is_persistent else self.items)

    def __str__(self) -> str:
        variant, pieces = self.variant, math.prod(self.grid)
        words = f"the {count_of(pieces, 'piece')} of the grid are taken by {count_of(self.blocks, 'block')}"
        if variant.order and self.counts[1] > 1:
            rows, columns, _ = variant.order
            direction = "backwards along" if variant.is_reversed else "along"
            height = min(self.band * variant.cluster, self.grid[rows])
            words += f", in bands of {height:,} values of bid({rows}) that move {direction} bid({columns})"
        if variant.fused > 1:
            words += f". Each takes {variant.fused} neighbours at once, and loads once what they share"
        if variant.cluster > 1:
            words += f". Clusters of {variant.cluster} blocks share tiles by multicast"
        if variant.splits:
            split = min(self.split_units * variant.cluster * variant.fused, pieces)
            words += f". The loop of {count_of(split, 'piece')} is split among {self.parts} blocks each"
        return words

    def numbers(self) -> dict[str, int]:
        """All that the scheduler may ask for by name."""
        rows, columns, _ = self.counts
        band, split_pieces = min(self.band, rows), self.split_units * self.variant.cluster
        numbers = {f"pieces_{letter}": count for letter, count in zip("xyz", self.grid, strict=True)}
        numbers |= {
            "slots": self.items * self.variant.cluster,
            "whole_units": self.units - self.split_units,
            "full_bands": rows // band,
            "split_pieces": split_pieces,
            "extra_steps": self.extra_steps,
            "partial_words": split_pieces * self.parts * self.part_words,
        }
        divisors = {
            "blocks": self.blocks,
            "layer_units": rows * columns,
            "band_units": band * columns,
            "band_rows": band,
            "last_band_rows": rows % band,
            "split_units": self.split_units,
            "parts": self.parts,
        }
        for name, divisor in divisors.items():
            numbers |= with_reciprocal(name, divisor)
        return numbers
