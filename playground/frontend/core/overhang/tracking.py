"""The edges of every tile in a program, and how two edges combine when an op takes both tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.types import Number
from playground.ir.values import Value, Variable

from .edges import SCATTERED, Bits, Edge, Edges, EdgeSource
from .masks import Masks
from .scalars import Scalars
from .totals import Totals

# "ragged" is for any launch, and "whole" for those in which no tile overhangs. "written" is for people to
# read. "unpadded" treats the zero padding of every load as overhang.
Mode = Literal["ragged", "whole", "written", "unpadded"]


@dataclass(frozen=True)
class HeldEdge:
    """What is true of one edge of a variable at every assignment. A count is given if it is constant."""

    data: Number | None
    known: Number | None
    fill: Number | None
    sources: frozenset[EdgeSource]
    is_scanned: bool

    def joined(self, other: HeldEdge) -> HeldEdge:
        return HeldEdge(
            self.data if self.data == other.data else None,
            self.known if self.known == other.known else None,
            self.fill if self.fill == other.fill else None,
            self.sources | other.sources,
            self.is_scanned or other.is_scanned,
        )


Variables = dict[Value, dict[Bits, HeldEdge]]


class Tracker(Rewriter):
    def __init__(self, b: IRBuilder, program: Program, mode: Mode, assumed: Variables) -> None:
        super().__init__(b)
        self.mode, self.assumed = mode, assumed
        self.scalars = Scalars(b, program)
        self.masks = Masks(b, self.scalars, is_for_reading=mode == "written")
        self.totals = Totals(program, self.scalars.stepping_loops)
        self.edges: dict[Value, Edges] = defaultdict(dict)
        # For a result that is now masked: the value that its own op gives.
        self.renamed: dict[Value, Value] = {}
        # For a total that is part of the way through its updates: its start, and the edges that they met.
        self._chains: dict[Value, tuple[Value, Edges]] = {}
        self._counts: dict[tuple[Value, Bits, str], Variable] = {}
        self._assignments: dict[Value, list[Value]] = defaultdict(list)

    def _keep(self, op: ops.Op, edges: Edges | None = None) -> None:
        if (result := self.keep(op)) is not None:
            self.edges[result] = edges or {}

    def _define(self, result: Value, value: Value, edges: Edges) -> None:
        self.b.emit(ops.Elementwise, result, "cast", (value,))
        self.edges[result] = edges

    def _meet(self, a: Edge, b: Edge, may_disagree: bool) -> Edge:
        s = self.scalars
        is_strict = may_disagree and self.mode != "written"
        data = s.reach(a.data, b.data) if is_strict else s.least(a.data, b.data)
        is_plain = not is_strict and a.known is a.data and b.known is b.data
        covers = [edge.covers for edge in (a, b) if edge.known.constant != s.untouched.constant]
        return Edge(
            data,
            data if is_plain else s.least(a.known, b.known),
            None,
            a.sources | b.sources,
            frozenset.intersection(*covers) if covers else frozenset(),
            a.is_scanned or b.is_scanned,
        )

    def _met(self, parts: Sequence[Edges], may_disagree: bool = True) -> Edges:
        return {
            bits: reduce(lambda a, b: self._meet(a, b, may_disagree), edges)
            for bits, edges in by_bits(parts).items()
        }

    def _intersected(self, parts: Sequence[Edges]) -> Edges:
        return self._met(parts, may_disagree=False)

    def _unless_hidden(self, edges: Edges, condition: Value, truth: bool) -> Edges:
        """Drops the edges whose whole overhang is hidden, because the condition has that truth there."""
        s, result = self.scalars, dict(edges)
        for bits, edge in edges.items():
            if bits != SCATTERED and not s.is_complete(edge.data, bits):
                hidden = s.is_always(condition, truth, bits, s.least(edge.data, edge.known))
                if hidden.constant is not False:
                    data = s.choose(hidden, s.most(edge.data, s.padded), edge.data)
                    known = s.choose(hidden, s.untouched, edge.known)
                    result[bits] = replace(edge, data=data, known=known)
        return result

    def _fill_of(self, value: Value, bits: Bits) -> Number | None:
        if (edge := self.edges[value].get(bits)) is not None:
            return edge.fill
        maker = self.scalars.makers.get(value)
        if isinstance(maker, ops.Read) and value in self.totals.running:
            # The first guess, which the next rewriting confirms or drops.
            return (
                None if bits in self.assumed.get(maker.variable, {}) else self.totals.starts[maker.variable]
            )
        return value.constant

    def _agreed(self, edge: Edge) -> Value:
        """`known`, if some of the data has an undefined value. Otherwise a count that limits nothing."""
        s = self.scalars
        if self.mode == "written":
            return s.untouched
        return s.choose(s.less(edge.known, s.least(edge.data, s.padded)), edge.known, s.untouched)

    def _merged(self, a: Edge, b: Edge) -> Edge:
        s = self.scalars
        data = s.union(a.data, b.data)
        if a.known is a.data and b.known is b.data:
            return Edge(data, data, sources=a.sources | b.sources)
        known = s.least(s.most(a.known, b.known), self._agreed(a), self._agreed(b))
        return Edge(data, known, sources=a.sources | b.sources)


def by_bits(parts: Sequence[Edges]) -> dict[Bits, list[Edge]]:
    found = defaultdict(list)
    for part in parts:
        for bits, edge in part.items():
            found[bits].append(edge)
    return found


def unfilled(edge: Edge) -> Edge:
    return replace(edge, fill=None)
