"""The rules for ops that work element by element, for running totals and for variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from playground.ir import ops
from playground.ir.elementwise import identity
from playground.ir.types import Number, Type, boolean
from playground.ir.values import Value, Variable, constant

from .edges import SCATTERED, Bits, Edge, Edges
from .tracking import HeldEdge, Tracker, by_bits, unfilled

# These merge two tiles of one array into a partial result, as the first step of a reduction does.
_MERGING = ("add", "min", "max", "and", "or", "xor")
_COUNT_NAMES = {"data": "filled", "known": "defined"}


class Arithmetic(Tracker):
    def _is_total(self, op: ops.Elementwise, value: Value, edge: Edge) -> bool:
        """Whether the data ends where a total's does so far, and not where that of a new tile does."""
        return edge.known is not edge.data and not edge.is_scanned and self.totals.is_carried(value, op)

    def _beside_new_tiles(self, op: ops.Elementwise, value: Value) -> Edges:
        """An operand's edges. A total that has had only a ragged tile does not cut a longer one short."""
        edges = dict(self.edges[value])
        for other in op.operands:
            for bits, new in self.edges[other].items():
                is_new = new.moves and not self._is_total(op, other, new)
                if is_new and (edge := edges.get(bits)) and self._is_total(op, value, edge):
                    edges[bits] = replace(edge, data=self.scalars.untouched)
        return edges

    def _operand_edges(self, op: ops.Elementwise) -> list[Edges]:
        parts = [self._beside_new_tiles(op, value) for value in op.operands]
        if op.name == "select" and not op.role:
            condition = op.operands[0]
            parts[1:] = [
                self._unless_hidden(part, condition, truth)
                for part, truth in zip(parts[1:], (False, True), strict=True)
            ]
        elif op.name in ("and", "or") and op.result.dtype is boolean:
            if op.result.shape:
                parts = [self._unless_hidden(part, op.result, op.name == "or") for part in parts]
            else:
                # A scalar result is not computed yet, so only the first operand can hide the second.
                parts[1] = self._unless_hidden(parts[1], op.operands[0], op.name == "or")
        return parts

    def _folded(self, op: ops.Elementwise, bits: Bits) -> Number | None:
        """What an op makes of its operands' fills."""
        given = []
        for value in op.operands:
            if (fill := self._fill_of(value, bits)) is None:
                return None
            given.append(constant(fill, value.dtype))
        with self.b.inside([]):
            fill = self.b.raw(op.name, Type(op.result.dtype), *given).constant
        # A NaN would never compare equal to what was assumed.
        return fill if fill == fill else None

    def _elementwise(self, op: ops.Elementwise) -> None:
        s, parts, edges, merged = self.scalars, self._operand_edges(op), {}, []
        from_totals = {self.totals.is_running(v, op) for v in op.operands if self.edges[v]}
        is_running = len(from_totals) > 1
        for bits, found in by_bits(parts).items():
            first, last = found[0], found[-1]
            if len(found) == 2 and op.name in _MERGING and first.continues(last) and not is_running:
                edges[bits] = self._merged(first, last)
                merged.append(bits)
                is_exact = True
            elif self.mode == "written" and len(found) == 2 and from_totals == {True}:
                # A total has a value in every element, so the one that has had less data limits nothing.
                edges[bits], is_exact = self._merged(first, last), False
            else:
                # Where one factor has no data the product has none, so the other may be longer.
                may_disagree = not is_running and (op.name != "mul" or first.shares_an_axis(last))
                edges[bits] = reduce(lambda a, b: self._meet(a, b, may_disagree), found)
                counts = [self.edges[value][bits] for value in op.operands if bits in self.edges[value]]
                is_exact = (
                    all(s.same(edge.data, edges[bits].data) for edge in counts)
                    or (may_disagree and self.mode != "written" and all(e.data in s.ordinary for e in counts))
                    or (op.name == "mul" and all(edge.fill == 0 for edge in counts))
                )
            edges[bits] = replace(edges[bits], fill=self._folded(op, bits) if is_exact else None)
        if merged:
            given = tuple(
                self.masks.without_effect({bits: part[bits] for bits in merged}, value, op.name)
                for value, part in zip(op.operands, parts, strict=True)
            )
            if given != op.operands:
                op, edges = replace(op, operands=given), {bits: unfilled(e) for bits, e in edges.items()}
        self._keep(op, edges)

    # Running totals

    def _grown(self, total: Edge | None, new: Edge, is_kept: bool, fill: Number | None) -> Edge:
        """With `is_kept`, the total's elements keep their values where `new` has no data."""
        s = self.scalars
        total = total or Edge(s.untouched, s.untouched)
        known = s.least(total.known, self._agreed(new) if is_kept else s.least(new.known, new.data))
        return Edge(s.union(total.data, new.data), known, fill, total.sources | new.sources)

    def _is_start(self, total: Value) -> bool:
        return total in self.totals.carried_in or isinstance(self.scalars.makers.get(total), ops.Read)

    def _extended(self, op: ops.Elementwise, total: Value, news: Edges) -> Value:
        """A total that began as a ragged tile, made ready to take in a longer tile of the same array."""
        s, edges, defined = self.scalars, dict(self.edges[total]), {}
        if op.name not in _MERGING or op.role or not self._is_start(total):
            return total
        for bits, new in news.items():
            edge = edges.get(bits)
            if edge and new.moves and edge.continues(new) and not s.is_complete(edge.known, bits):
                defined[bits] = replace(edge, data=edge.known)
                known = s.least(s.most(edge.known, new.known), self._agreed(edge))
                edges[bits] = replace(edge, known=known)
        if not defined:
            return total
        extended = Value(total.type)
        masked = self.masks.without_effect(defined, total, op.name)
        self._define(extended, masked, {bits: unfilled(edge) for bits, edge in edges.items()})
        return extended

    def _rescales(self, op: ops.Elementwise, total: Value, given: Sequence[Value]) -> bool:
        """Whether these operands are meant for every element of the total, as in an online softmax."""
        if not (others := [value for value in given if value is not total]):
            # This ends a rescaling, as the `exp` of `exp(log(total) + shift)` does.
            return total not in self._chains and not self._is_start(total)
        # The other arm of a select may be the total itself, rescaled.
        moves = any(
            edge.moves and not (op.name == "select" and self._is_total(op, value, edge))
            for value in others
            for edge in self.edges[value].values()
        )
        return not moves and not self.totals.reduced[op].isdisjoint(others)

    def _chained(self, op: ops.Elementwise, total: Value, news: Edges) -> tuple[Value, Edges]:
        """Where one step of `total * 31 + t - mean` has no data, the steps with no edge are left out too.

        Gives the total without the earlier steps that are left out, and the edges past which this one is.
        """
        if op.role or self._rescales(op, total, op.operands):
            return total, {}
        start, earlier = self._chains.get(total, (total, {}))
        if op.result.dtype is not total.dtype:
            self._chains[op.result] = self.b.raw(op.name, op.result.type, start), earlier
            return total, {}
        self._chains[op.result] = start, earlier | news
        skipped, undone = (
            self.masks.ragged({bits: e for bits, e in ours.items() if e.moves and bits not in theirs})
            for ours, theirs in ((earlier, news), (news, earlier))
        )
        if start is total or not undone:
            return total, skipped
        kept = self.masks.where_data(undone, total, start)
        self.edges[kept] = {bits: unfilled(edge) for bits, edge in self.edges[total].items()}
        return kept, skipped

    def _update(self, op: ops.Elementwise, total: Value) -> None:
        if total in self.totals.carried_in:
            self._chains.pop(total, None)
        others = [
            (v, part) for v, part in zip(op.operands, self._operand_edges(op), strict=True) if v is not total
        ]
        news = self._met([part for _, part in others], may_disagree=False)
        factors = op.operands[:2]
        is_rescaled = op.name == "fma" and total in factors and self._rescales(op, total, factors)
        # Another total, such as a count, does not say where the data of this iteration ends.
        current = {
            bits: news[bits]
            for value, part in others
            for bits, edge in part.items()
            if not self._is_total(op, value, edge)
        }
        kept, skipped = (total, {}) if is_rescaled else self._chained(op, total, current)
        if kept is total:
            kept = self._extended(op, total, news)
        if kept is not total:
            op, total = replace(op, operands=tuple(kept if v is total else v for v in op.operands)), kept
        s, before = self.scalars, self.edges[total]
        edges = {bits: replace(edge, fill=self._folded(op, bits)) for bits, edge in before.items()}
        for bits, new in news.items():
            is_free = s.is_complete(new.data, bits) or (
                op.name in (*_MERGING, "mul")
                and self._fill_of(others[0][0], bits) == identity(op.name, total.dtype)
            )
            # An element that has no data in one iteration has none in any, unless the tile moves.
            if not is_free and new.moves:
                skipped.setdefault(bits, new)
            is_kept = is_free or new.moves
            edges[bits] = self._grown(
                before.get(bits), new, is_kept, self._fill_of(total, bits) if is_kept else None
            )
        if not skipped:
            self._keep(op, edges)
            return
        for bits in edges:
            if edges[bits].fill != self._fill_of(total, bits):
                edges[bits] = unfilled(edges[bits])
        updated = self.b.raw(op.name, op.result.type, *op.operands)
        self.renamed[op.result] = updated
        if is_rescaled:
            total, edges = self.b.apply("mul", *factors), {bits: unfilled(e) for bits, e in edges.items()}
        self._define(op.result, self.masks.where_data(skipped, updated, total), edges)

    def _variable(self, op: ops.Declare | ops.Assign | ops.Read) -> None:
        b, variable, edges = self.b, op.variable, {}
        if isinstance(op, ops.Assign):
            self._assignments[variable].append(op.value)
        for bits, held in self.assumed.get(variable, {}).items():
            counts = []
            for part, fixed in (("data", held.data), ("known", held.known)):
                key, shape = (variable, bits, part), variable.shape if bits == SCATTERED else ()
                if fixed is not None:
                    counts.append(b.index(fixed))
                elif isinstance(op, ops.Declare):
                    self._counts[key] = Variable(
                        Type(b.index_dtype, shape), f"{variable.name}_{_COUNT_NAMES[part]}"
                    )
                    b.emit(ops.Declare, self._counts[key])
                elif isinstance(op, ops.Assign):
                    count = getattr(self.edges[op.value].get(bits), part, self.scalars.untouched)
                    b.emit(ops.Assign, self._counts[key], b.broadcast(count, shape))
                else:
                    counts.append(b.make(ops.Read, self._counts[key].type, self._counts[key]))
            if isinstance(op, ops.Read):
                # A tile of an earlier iteration starts elsewhere, though its origin has the same formula.
                sources = frozenset(
                    replace(each, origin=variable) if each.moves or op.result in self.totals.running else each
                    for each in held.sources
                )
                edges[bits] = Edge(counts[0], counts[1], held.fill, sources, is_scanned=held.is_scanned)
        self._keep(op, edges)

    def _summary(self, variable: Value) -> dict[Bits, HeldEdge]:
        values, summary = self._assignments[variable], dict(self.assumed.get(variable, {}))
        untouched = self.scalars.untouched
        for bits in [*summary, *by_bits([self.edges[value] for value in values])]:
            for value in values:
                edge = self.edges[value].get(bits) or Edge(untouched, untouched, self._fill_of(value, bits))
                held = HeldEdge(
                    edge.data.constant, edge.known.constant, edge.fill, edge.sources, edge.is_scanned
                )
                summary[bits] = summary.get(bits, held).joined(held)
        return summary
