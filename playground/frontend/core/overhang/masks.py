"""Builds the tiles of flags, the selects and the checks that keep an overhang out of a result."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import reduce

from playground.ir import ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.elementwise import identity
from playground.ir.layout import log2
from playground.ir.padding import padded
from playground.ir.types import Shape, Type
from playground.ir.values import FALSE, TRUE, Message, Operand, Value, Variable

from .edges import SCATTERED, Bits, Edge, Edges, bits_of_axis, length_of
from .scalars import Scalars

_UNEQUAL = "this combines tiles whose data ends at different places, and one has no data where the other has"


class Masks:
    def __init__(self, b: IRBuilder, scalars: Scalars, is_for_reading: bool) -> None:
        self.b, self.scalars, self.is_for_reading = b, scalars, is_for_reading
        # Whether any op has been given a mask, and whether any check has been added.
        self.are_used = self.checks = False
        self._built: dict[Hashable, Value] = {}

    def ragged(self, edges: Edges) -> Edges:
        return {bits: edge for bits, edge in edges.items() if not self.scalars.is_complete(edge.data, bits)}

    def _below(self, bits: Bits, count: Value, shape: Shape) -> Value:
        """Whether each element's index is below the count. The result broadcasts to `shape`."""
        b = self.b
        if bits in ((), SCATTERED):
            return b.apply("gt", count, 0)
        for axis, length in enumerate(shape):
            if bits == bits_of_axis(shape, axis):
                line = b.apply("lt", tile_indices.iota(b, (length,)), count)
                return b.reshape(line, (length, *[1] * (len(shape) - axis - 1)))
        # Bits that are neighbours in the index and in the position move together.
        runs: dict[int, int] = {}
        for place, bit in enumerate(bits):
            if bit is not None:
                runs[bit - place] = runs.get(bit - place, 0) | 1 << place
        size, terms = math.prod(padded(shape)), []
        if padded(shape) == shape:
            position = tile_indices.iota(b, (size,))
        else:
            lowest = {axis: bits_of_axis(shape, axis)[0] for axis, length in enumerate(shape) if length > 1}
            parts = (b.apply("shl", tile_indices.iota(b, shape, axis), bit) for axis, bit in lowest.items())
            position = reduce(lambda x, y: b.apply("or", x, y), parts)
        for shift, kept in runs.items():
            term = b.apply("shr" if shift > 0 else "shl", position, abs(shift)) if shift else position
            is_all = shift >= 0 and kept == (1 << log2(size) - shift) - 1
            terms.append(term if is_all else b.apply("and", term, kept))
        return b.reshape(b.apply("lt", reduce(lambda x, y: b.apply("or", x, y), terms), count), shape)

    def holds_data(self, edges: Edges, shape: Shape) -> Value:
        """The result broadcasts to `shape`."""
        if not (counts := [(bits, edge.data) for bits, edge in self.ragged(edges).items()]):
            return TRUE
        self.are_used = True
        if (key := (shape, frozenset(counts))) not in self._built:
            self._built[key] = reduce(self.b.both, (self._below(*each, shape) for each in counts))
            self._built[key].name = "has_data"
        return self._built[key]

    @contextmanager
    def scope(self) -> Iterator[ops.Region]:
        """A new region. The masks that are built in it cannot be used after it."""
        outer, self._built = self._built, dict(self._built)
        with self.b.inside([]) as region:
            yield region
        self._built = outer

    def where_data(self, edges: Edges, tile: Value, otherwise: Operand) -> Value:
        """`tile` where the edges have data. A branch skips the select for a tile with no overhang."""
        b, edges = self.b, self.ragged(edges)
        if not edges:
            return tile
        otherwise = b.coerce(otherwise, tile.dtype)
        if self.is_for_reading or SCATTERED in edges or not tile.shape:
            return b.select(self.holds_data(edges, tile.shape), tile, otherwise)
        masked = Variable(Type(tile.dtype, tile.shape), "masked")
        b.emit(ops.Declare, masked)
        b.emit(ops.Assign, masked, tile)
        overhangs = reduce(
            b.either, [b.apply("lt", edge.data, length_of(bits)) for bits, edge in edges.items()]
        )
        with self.scope() as region:
            b.emit(ops.Assign, masked, b.select(self.holds_data(edges, tile.shape), tile, otherwise))
        b.emit(ops.If, overhangs, region, [])
        return b.make(ops.Read, masked.type, masked)

    def without_effect(self, edges: Edges, tile: Value, combine: str) -> Value:
        """The tile with an overhang that changes nothing when it is combined with data."""
        neutral = identity(combine, tile.dtype)
        edges = {bits: edge for bits, edge in edges.items() if edge.fill != neutral}
        if combine in ("min", "max") and tile.dtype.is_float and not self.is_for_reading:
            # Extremes ignore NaNs, so this leaves the answer as it is even if all the data is NaN.
            neutral = math.nan
        return self.where_data(edges, tile, neutral)

    def _check(self, condition: Value, message: Message) -> None:
        if not (condition.constant or self.is_for_reading):
            self.checks = True
            self.b.check(condition, "overhang", message)

    def _reaches(self, known: Value, needed: Value, bits: Bits) -> Value:
        s, b = self.scalars, self.b
        if s.is_complete(known, bits) or s.less(known, needed).constant is False:
            return TRUE
        known, needed = b.apply("max", known, 0), b.apply("min", needed, length_of(bits))
        if lost := next((place for place, bit in enumerate(bits) if bit is not None), 0):
            # Only every second or fourth index is left, so the last one that is needed may lie earlier.
            return b.apply("gt", known, b.apply("and", b.apply("sub", needed, 1), -(1 << lost)))
        return b.apply("ge", known, needed)

    def require_agreement(self, edges: Edges) -> None:
        for bits, edge in edges.items():
            self._check(self._reaches(edge.known, edge.data, bits), (_UNEQUAL,))

    def require_values(self, edges: Edges, shape: Shape, message: str, excused: Value = FALSE) -> None:
        """Checks that every element has a defined value, or else is a zero that a load put there."""
        for bits, edge in edges.items():
            if edge.fill == 0:
                self.require_agreement({bits: edge})
            elif not self.scalars.is_complete(edge.known, bits):
                self._check(self.b.either(self._below(bits, edge.known, shape), excused), (message,))

    def require_values_for(self, window: ops.Window, edges: Edges) -> None:
        """Likewise, but only of the elements that a store to this window does not clip."""
        s, view, others = self.scalars, window.view, dict(edges)
        message = f"this stores a tile's overhang, which holds no data, into elements of {view.name}"
        for axis, (extent, origin) in enumerate(zip(view.shape, window.origin, strict=True)):
            bits = bits_of_axis(window.shape, axis)
            if bits and (edge := others.pop(bits, None)) and (extent, s.key(origin)) not in edge.covers:
                self._check(self._suffices(edge, s.remaining(extent, origin), bits), (message,))
        if others:
            self.require_values(others, window.shape, message, tile_indices.overhang(self.b, window))

    def _suffices(self, edge: Edge, needed: Value, bits: Bits) -> Value:
        if edge.fill != 0:
            return self._reaches(edge.known, needed, bits)
        if self._reaches(edge.known, edge.data, bits).constant:
            return TRUE
        return self._reaches(edge.known, self.scalars.least(needed, edge.data), bits)
