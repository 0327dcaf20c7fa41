"""What is known of a tile's overhang.

Along each axis of a loaded tile, the data comes first and the overhang last, so one count describes both.
With every length padded to a power of two, an axis is a run of bits in an element's row-major position.
Transposes, broadcasts and nearly all reshapes only move those bits.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from playground.ir import ops
from playground.ir.layout import log2
from playground.ir.padding import padded, reshapes_in_place
from playground.ir.types import Number, Shape
from playground.ir.values import Value

# Where the bits of an element's index along a loaded axis now lie in its position, the lowest first. None
# is a bit that has been reduced or cut away, and counts as zero.
Bits = tuple[int | None, ...]
# After `cat` or `insert`, data may follow an overhang. Each element then has the index zero, and a count of
# its own: the counts are tiles.
SCATTERED: Bits = (None,)


@dataclass(frozen=True)
class EdgeSource:
    """A loaded axis that some data comes from."""

    extent: Value
    # Equal for two tiles that start at the same place.
    origin: Hashable
    # It may be another tile in each iteration of a loop.
    moves: bool


@dataclass(frozen=True)
class Edge:
    """Where a tile's data ends along one loaded axis."""

    # The elements whose index is below this hold data. See also `Scalars.padded` and `Scalars.untouched`.
    data: Value
    # The elements whose index is below this have a defined value. It is less than `data` after an op on tiles
    # of different lengths, and more in a running total, whose other elements keep their first value.
    known: Value
    # The value in the elements that hold no data, if it is a known constant.
    fill: Number | None = None
    sources: frozenset[EdgeSource] = frozenset()
    # The places, as (extent, origin), whose own overhang starts no later than `known`.
    covers: frozenset[Hashable] = frozenset()
    # The elements with no data repeat the last result of a scan, which is often taken from the tile's end.
    is_scanned: bool = False

    @property
    def moves(self) -> bool:
        return any(source.moves for source in self.sources)

    def continues(self, other: Edge) -> bool:
        """Whether the two are different tiles along one axis of one array."""
        return any(a.extent is b.extent and a.origin != b.origin for a in self.sources for b in other.sources)

    def shares_an_axis(self, other: Edge) -> bool:
        return any(a.extent is b.extent for a in self.sources for b in other.sources)


# A tile is the same all along any axis that is missing here, or was computed from indices alone.
Edges = dict[Bits, Edge]


def bits_of_axis(shape: Shape, axis: int) -> tuple[int, ...]:
    shape = padded(shape)
    lowest = sum(map(log2, shape[axis + 1 :]))
    return tuple(range(lowest, lowest + log2(shape[axis])))


def length_of(bits: Bits) -> int:
    """No index reaches this."""
    return 1 if bits == SCATTERED else 1 << len(bits)


def touches(bits: Bits, shape: Shape, axis: int) -> bool:
    return bits == SCATTERED or not set(bits).isdisjoint(bits_of_axis(shape, axis))


def moves_between(source: Shape, result: Shape, axes: Mapping[int, int] | None = None) -> dict[int, int]:
    """Where each bit goes if each axis of `source` becomes the one of `result` that `axes` gives, or else
    stays where it is. An axis that shrinks to one loses its bits."""
    pairs = {axis: axis for axis in range(len(source))} if axes is None else axes
    return {
        old: new
        for before, after in pairs.items()
        for old, new in zip(bits_of_axis(source, before), bits_of_axis(result, after), strict=False)
    }


def moves_elements(op: ops.Op) -> bool:
    """Whether it is a reshape such as (96,) to (2, 48), which no move of bits describes."""
    return isinstance(op, ops.Reshape) and not reshapes_in_place(op.source.shape, op.result.shape)


def moves_of(op: ops.Broadcast | ops.Reshape | ops.Permute) -> dict[int, int]:
    source, result = op.source.shape, op.result.shape
    if isinstance(op, ops.Reshape):
        return {bit: bit for bit in range(sum(map(log2, padded(source))))}
    axes = {old: new for new, old in enumerate(op.axes)} if isinstance(op, ops.Permute) else None
    return moves_between(source, result, axes)


def moved(bits: Bits, moves: Mapping[int, int]) -> Bits:
    result = [None if bit is None else moves.get(bit) for bit in bits]
    while result and result[-1] is None:
        result.pop()
    return tuple(result)
