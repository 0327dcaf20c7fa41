"""The rules for changes of shape, reductions, scans, sorts and matmuls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce

from playground.ir import ops, tile_indices
from playground.ir.elementwise import identity
from playground.ir.types import Shape, Type
from playground.ir.values import Value

from .arithmetic import Arithmetic
from .edges import (
    SCATTERED,
    Edge,
    Edges,
    EdgeSource,
    bits_of_axis,
    moved,
    moves_between,
    moves_elements,
    moves_of,
    touches,
)
from .tracking import unfilled


class Algebra(Arithmetic):
    # Changes of shape

    def _moved(self, edges: Edges, moves: Mapping[int, int], on_counts: Callable[[Value], Value]) -> Edges:
        """`on_counts` rearranges the counts that are tiles."""
        parts = []
        for bits, edge in edges.items():
            if bits == SCATTERED:
                data, known = (
                    on_counts(count) if count.shape else count for count in (edge.data, edge.known)
                )
                parts.append({bits: replace(edge, data=data, known=known)})
            else:
                new = moved(bits, moves)
                parts.append({new: edge if len(new) == len(bits) else replace(edge, covers=frozenset())})
        return self._intersected(parts)

    def _rearranged(self, op: ops.Broadcast | ops.Reshape | ops.Permute) -> Edges:
        def on_counts(count: Value) -> Value:
            result = Value(Type(count.dtype, op.result.shape))
            self._keep(replace(op, result=result, source=count))
            return result

        edges = self.edges[op.source]
        if moves_elements(op):
            # An edge with no bits is the same for all the elements, wherever they go.
            others = {bits: edge for bits, edge in edges.items() if bits}
            edges = self._intersected(
                [{(): edges[()]} if () in edges else {}, self._element_by_element(others, op.source.shape)]
            )
        return self._moved(edges, moves_of(op), on_counts)

    def _element_by_element(self, edges: Edges, shape: Shape) -> Edges:
        if not (found := self.masks.ragged(edges).values()):
            return {}
        self.masks.require_agreement(edges)
        are_used = self.masks.are_used
        data = self.b.index(self.b.broadcast(self.masks.holds_data(edges, shape), shape))
        self.masks.are_used = are_used
        fill = 0 if all(edge.fill == 0 for edge in found) else None
        return {SCATTERED: Edge(data, data, fill, frozenset().union(*(edge.sources for edge in found)))}

    def _join(self, op: ops.Elementwise) -> None:
        """A select of `cat` or `insert`, whose condition says which part each element belongs to."""
        b, s, (condition, *arms) = self.b, self.scalars, op.operands
        first, second = (self.edges[arm] for arm in arms)
        edges = {
            bits: unfilled(edge)
            for bits, edge in first.items()
            if bits in second
            and s.same(edge.data, second[bits].data)
            and s.same(edge.known, second[bits].known)
        }
        rests = [{bits: edge for bits, edge in part.items() if bits not in edges} for part in (first, second)]
        if any(map(self.masks.ragged, rests)):
            for rest in rests:
                self.masks.require_agreement(rest)
            are_used = self.masks.are_used
            flags = [self.masks.holds_data(rest, op.result.shape) for rest in rests]
            self.masks.are_used = are_used
            found = [edge for rest in rests for edge in self.masks.ragged(rest).values()]
            data = b.index(b.broadcast(b.select(condition, flags[0], flags[1]), op.result.shape))
            fill = 0 if all(edge.fill == 0 for edge in found) else None
            joined = Edge(data, data, fill, frozenset().union(*(edge.sources for edge in found)))
            edges = self._intersected([edges, {SCATTERED: joined}])
        self._keep(op, edges)

    def _extracted(self, op: ops.Reduce, choice: ops.Elementwise) -> Edges:
        """The reduction of `extract`, which takes the part whose number along an axis is given."""
        b, s, (chosen, split, _) = self.b, self.scalars, choice.operands
        comparison = self.scalars.makers[chosen]
        assert isinstance(comparison, ops.Elementwise)
        number, cut, edges = b.index(comparison.operands[1]), bits_of_axis(split.shape, op.axis), {}
        for bits, edge in self.edges[split].items():
            if bits != SCATTERED and touches(bits, split.shape, op.axis):
                terms = [
                    b.times(b.apply("and", b.apply("shr", number, cut.index(bit)), 1), 1 << place)
                    for place, bit in enumerate(bits)
                    if bit is not None and bit in cut
                ]
                offset = reduce(b.plus, terms)
                is_last = edge.is_scanned and set(bits) <= {None, *cut}
                data = s.after(edge.known if is_last else edge.data, offset)
                known = data if edge.known is edge.data else s.after(edge.known, offset)
                sources = (
                    EdgeSource(each.extent, (each.origin, s.key(number)), each.moves or s.moves(number))
                    for each in edge.sources
                )
                edge = Edge(data, known, edge.fill, frozenset(sources))
            edges[bits] = edge

        def on_counts(count: Value) -> Value:
            taken = b.select(chosen, count, 0)
            return b.make(ops.Reduce, Type(count.dtype, op.result.shape), taken, op.axis, "add")

        return self._moved(edges, moves_between(split.shape, op.result.shape), on_counts)

    # Reductions, scans and matmuls

    def _along(self, tile: Value, axis: int, combine: str) -> tuple[Value, Edges]:
        """The tile made ready to be combined along an axis, and the edges that it has then."""
        edges = self.edges[tile]
        crossed = _crossing(edges, tile.shape, axis)
        self.masks.require_agreement(crossed)
        neutral = identity(combine, tile.dtype)
        return self.masks.without_effect(crossed, tile, combine), {
            bits: edge if edge.fill == neutral == 0 else unfilled(edge) for bits, edge in edges.items()
        }

    def _reduced(self, edges: Edges, source: Shape, axis: int, result: Shape) -> Edges:
        """A result holds data if any of its terms does. With no terms at all, it is the identity."""
        b, moves = self.b, moves_between(source, result, {n: n for n in range(len(source)) if n != axis})

        def on_counts(count: Value) -> Value:
            shape = (*source[:axis], 1, *source[axis + 1 :])
            return b.broadcast(b.make(ops.Reduce, Type(count.dtype, shape), count, axis, "max"), result)

        left = {bits: edge for bits, edge in edges.items() if bits in ((), SCATTERED) or moved(bits, moves)}
        return self._moved(left, moves, on_counts)

    def _reduce(self, op: ops.Reduce) -> None:
        maker = self.scalars.makers.get(op.source)
        if isinstance(maker, ops.Elementwise) and maker.role == "extracts":
            self._keep(op, self._extracted(op, maker))
            return
        source, edges = self._along(op.source, op.axis, op.combine)
        self._keep(replace(op, source=source), self._reduced(edges, source.shape, op.axis, op.result.shape))

    def _scan(self, op: ops.Scan) -> None:
        source, edges = self._along(op.source, op.axis, op.combine)
        self._keep(replace(op, source=source), self._scanned(edges, source.shape, op.axis))

    def _scanned(self, edges: Edges, shape: Shape, axis: int) -> Edges:
        return {bits: unfilled(edge) for bits, edge in edges.items()} | {
            bits: Edge(edge.data, self.scalars.untouched, None, edge.sources, is_scanned=True)
            for bits, edge in _crossing(edges, shape, axis).items()
        }

    def _sort(self, op: ops.Sort) -> None:
        """The overhang is given the highest keys, so the data comes first in the result."""
        b, shape, result = self.b, op.keys[0].shape, op.result.shape
        edges = self._intersected([self.edges[key] for key in op.keys])
        crossed = _crossing(edges, shape, op.axis)
        self.masks.require_agreement(crossed)
        keys = tuple(self.masks.where_data(crossed, key, key.dtype.highest) for key in op.keys)
        others = {bits: unfilled(edge) for bits, edge in edges.items() if bits not in crossed}
        parts = [self._moved(others, moves_between(shape, result), lambda count: count)]
        if edge := crossed.pop(bits_of_axis(shape, op.axis), None) if len(crossed) == 1 else None:
            covers = edge.covers if result == shape else frozenset()
            parts.append(
                {bits_of_axis(result, op.axis): Edge(edge.data, edge.data, None, edge.sources, covers)}
            )
        elif self.masks.ragged(crossed):
            # The data is not just the start of each line, so each line's elements are counted.
            flags = b.index(b.broadcast(self.masks.holds_data(crossed, shape), shape))
            lines = Type(flags.dtype, (*shape[: op.axis], 1, *shape[op.axis + 1 :]))
            counts = b.make(ops.Reduce, lines, flags, op.axis, "add")
            data = b.index(b.apply("lt", tile_indices.iota(b, result, op.axis), counts))
            sources = frozenset().union(*(each.sources for each in crossed.values()))
            parts.append({SCATTERED: Edge(data, data, None, sources)})
        self._keep(replace(op, keys=keys), self._intersected(parts))

    def _combined(self, op: ops.Combined) -> None:
        s = self.scalars
        earlier, later = (self._intersected([self.edges[v] for v in side]) for side in (op.earlier, op.later))
        if op.scanned_axis is not None:
            crossed = _crossing(later, op.result.shape, op.scanned_axis)
            value = self.masks.where_data(crossed, op.value, op.without_later)
            self._define(op.result, value, self._scanned(later, op.result.shape, op.scanned_axis))
            return
        differing = [
            bits
            for bits in earlier | later
            if not (bits in earlier and bits in later and s.same(earlier[bits].data, later[bits].data))
        ]
        value, edges = op.value, {}
        for side, otherwise in ((later, op.without_later), (earlier, op.without_earlier)):
            crossed = {bits: side[bits] for bits in differing if bits in side}
            self.masks.require_agreement(crossed)
            value = self.masks.where_data(crossed, value, otherwise)
        for bits in earlier.keys() & later.keys():
            edges[bits] = (
                self._merged(earlier[bits], later[bits]) if bits in differing else unfilled(earlier[bits])
            )
        self._define(op.result, value, edges)

    def _mma(self, op: ops.Mma) -> None:
        rank, given, parts = len(op.result.shape), [], []
        for tile, axis in ((op.a, rank - 1), (op.b, rank - 2)):
            masked, edges = self._along(tile, axis, "add")
            given.append(masked)
            parts.append(self._reduced(edges, tile.shape, axis, op.result.shape))
        product, before = self._intersected(parts), self.edges[op.accumulator]
        edges = self._met([before, product]) if op not in self.totals.updates else dict(before)
        for bits in edges | product:
            adds_zero = bits in product and all(part[bits].fill == 0 for part in parts if bits in part)
            fill = self._fill_of(op.accumulator, bits) if adds_zero else None
            if op in self.totals.updates and bits in product:
                edges[bits] = self._grown(before.get(bits), product[bits], adds_zero, fill)
            else:
                edges[bits] = replace(edges[bits], fill=fill)
        self._keep(replace(op, a=given[0], b=given[1]), edges)


def _crossing(edges: Edges, shape: Shape, axis: int) -> Edges:
    return {bits: edge for bits, edge in edges.items() if touches(bits, shape, axis)}
