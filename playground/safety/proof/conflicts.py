"""For each pair of accesses: can two threads make them on the same element, with no barrier between?"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations_with_replacement, product
from typing import TypeVar

from playground.analysis.barriers import Clock
from playground.ir import ops
from playground.ir.conflicts import conflict, kind_of
from playground.ir.program import Program
from playground.ir.types import Buffer, storage_of
from playground.ir.walk import opt_out_of, view_of, writes

from .budget import spend
from .candidates import CandidateRace, Kind
from .logic import FALSE, TRUE, all_equal, all_of, any_of, between, conjuncts, eq, implies, le, ne, negate
from .rewriting import Substitution
from .rolling import Bundle, rolled
from .summary import PEER, Other, Summary, SymbolicAccess
from .terms import ZERO, Term, parts, subterms
from .tickets import distinct_tickets, is_ever_reset

_T = TypeVar("_T")


def contested_accesses(program: Program) -> list[ops.Op]:
    """The accesses that need a proof, because neither ownership, an opt-out nor atomicity covers them."""
    by_storage: dict[Buffer | None, list[ops.Op]] = defaultdict(list)
    for op in program.all_ops:
        for buffer in view.buffers if (view := view_of(op)) and not opt_out_of(op) else ():
            if _is_unowned(program, buffer):
                by_storage[storage_of(buffer)].append(op)
    contested = [group for storage, group in by_storage.items() if can_conflict(program, group, storage)]
    return list(dict.fromkeys(op for group in contested for op in group))


def _is_unowned(program: Program, buffer: Buffer) -> bool:
    return buffer.space == "shared" or (buffer.space == "global" and program.role(buffer) == "Mut")


def can_conflict(program: Program, accesses: list[ops.Op], storage: Buffer | None) -> bool:
    kinds = {kind_of(program, op, storage or view.buffers[0]) for op in accesses if (view := view_of(op))}
    return any(conflict(*pair) for pair in combinations_with_replacement(kinds, 2))


def _conflict(program: Program, a: SymbolicAccess, b: SymbolicAccess, same_block: bool) -> bool:
    return conflict(kind_of(program, a.op, a.buffer), kind_of(program, b.op, b.buffer), same_block)


def _clock_between(other: Other) -> Clock:
    return "block" if other.same_block else "grid"


def _by_phase(uses: list[SymbolicAccess], clock: Clock) -> Iterable[list[SymbolicAccess]]:
    """Groups the accesses, so that a barrier always lies between two that are in different groups."""
    counts = [parts(use.clocks.get(clock, ZERO)) for use in uses]
    period = math.gcd(*(factor for factors, _ in counts for factor in factors.values()))
    phases = defaultdict(list)
    for use, (_, start) in zip(uses, counts, strict=True):
        phases[start % period if period else start].append(use)
    return phases.values()


def _pairs(ours: Sequence[_T], theirs: Sequence[_T]) -> Iterator[tuple[_T, _T]]:
    return combinations_with_replacement(ours, 2) if ours is theirs else product(ours, theirs)


class Conflicts:
    def __init__(self, program: Program, summary: Summary, rules_out: Callable[[Term], bool]) -> None:
        self.rules_out = rules_out
        self.program, self.summary, self.place = program, summary, summary.place
        self.near, self.far = Other(self.place, same_block=True), Other(self.place, same_block=False)
        self._tickets = distinct_tickets(summary)
        self._all_equal = cache(all_equal)
        self._happens = cache(lambda wanted, inside: all_of([wanted, inside]))
        # Each thread's warp clock counts the barriers that it shares with the other.
        self._with_peer = Substitution({PEER: self.near(self.place.lane)})
        self._as_peer = Substitution({self.near(PEER): self.place.lane})

    def candidates(self) -> Iterator[CandidateRace]:
        by_storage: dict[Buffer | None, list[SymbolicAccess]] = defaultdict(list)
        for use in self.summary.uses:
            if _is_unowned(self.program, use.buffer):
                by_storage[storage_of(use.buffer)].append(use)
        for storage, uses in by_storage.items():
            if self.near.is_distinct is not FALSE:
                yield from self._races(uses, self.near)
            if storage is not None and storage.space == "global" and self.far.is_distinct is not FALSE:
                yield from self._races(uses, self.far)
            if self.program.stage == "tile":
                yield from self._duplicates(uses)
        yield from self._overlays(by_storage[None])

    def _races(self, uses: list[SymbolicAccess], other: Other) -> Iterator[CandidateRace]:
        for phase in _by_phase(uses, _clock_between(other)):
            # Accesses that differ only in their kind, or in guards on data, are first tried all at once.
            bundles: dict[object, Bundle] = {}
            for use in phase:
                guard = all_of(term for term in conjuncts(use.wanted) if not term.has("data"))
                clocks = {
                    clock: at for clock, at in use.clocks.items() if other.same_block or clock == "grid"
                }
                key = use.buffer, use.offset, use.inside, guard, *clocks.values()
                bundles.setdefault(key, Bundle(replace(use, wanted=guard, clocks=clocks), [])).uses.append(
                    use
                )
            for pair in combinations_with_replacement(rolled(list(bundles.values())), 2):
                yield from self._races_between(*pair, other)

    def _races_between(self, ours: Bundle, theirs: Bundle, other: Other) -> Iterator[CandidateRace]:
        spend(1)
        a, b = ours.cover, theirs.cover
        first, second = (use.clocks.get(_clock_between(other), ZERO) for use in (a, b))
        if first.high < second.low or second.high < first.low:
            return
        if not any(writes(use.op) for use in chain(ours.uses, theirs.uses)):
            return
        pairs = _pairs(ours.uses, theirs.uses)
        conflicting = (pair for pair in pairs if _conflict(self.program, *pair, other.same_block))
        if (pair := next(conflicting, None)) is None:
            return
        apart = all_of([self._unordered(a, b, other), other.is_distinct])
        if all(
            self.rules_out(candidate.formula) for candidate in self._candidate("race", a, b, other, apart)
        ):
            return
        if ours.members or theirs.members:
            for smaller in _pairs(ours.members or [ours], theirs.members or [theirs]):
                yield from self._races_between(*smaller, other)
        else:
            for members in chain([pair], conflicting):
                yield from self._candidate("race", *members, other, apart)

    def _duplicates(self, uses: list[SymbolicAccess]) -> Iterator[CandidateRace]:
        for use in uses:
            if isinstance(use.op, ops.Store) and _conflict(self.program, use, use, same_block=True):
                same_iteration = all_equal(
                    use.iterations, [self.near(iteration) for iteration in use.iterations]
                )
                apart = negate(all_equal(use.positions, [self.near(at) for at in use.positions]))
                yield from self._candidate("duplicate", use, use, self.near, all_of([same_iteration, apart]))

    def _overlays(self, uses: list[SymbolicAccess]) -> Iterator[CandidateRace]:
        written = list({(use.op, use.buffer): use for use in uses if writes(use.op)}.values())
        for a, b in combinations_with_replacement(written, 2):
            if a.buffer is not b.buffer:
                yield from self._candidate("overlay", a, b, self.near, TRUE)

    def _candidate(
        self, kind: Kind, a: SymbolicAccess, b: SymbolicAccess, other: Other, condition: Term
    ) -> Iterator[CandidateRace]:
        if condition is FALSE:
            return
        if (formula := all_of([condition, self._same_element(a, b, other)])) is not FALSE:
            formula = all_of(
                [formula, self._happens(a.wanted, a.inside), other(self._happens(b.wanted, b.inside))]
            )
            formula = all_of([formula, *self._about_tickets(a, b, other)])
            blocks = self.place.flat_block, other(self.place.flat_block)
            yield CandidateRace(
                kind, (a.op, b.op), formula, blocks, a.buffer, (a.offset, b.offset), kind != "overlay"
            )

    def _about_tickets(self, a: SymbolicAccess, b: SymbolicAccess, other: Other) -> Iterator[Term]:
        ours, theirs = (self._tickets_in(use.offset) for use in (a, b))
        for first, second in product(ours, theirs):
            assert first.ticket
            assert second.ticket
            if first.buffer is not second.buffer or not (other.same_block or first.buffer.space == "global"):
                continue
            premises = [first.wanted, first.inside, other(second.wanted), other(second.inside)]
            premises.append(self._same_element(first, second, other))
            if is_ever_reset(self.program, first.buffer):
                premises.append(self._unordered(first, second, other))
            two_elements = negate(all_equal(first.positions, [other(at) for at in first.positions]))
            premises.append(any_of([other.is_distinct, two_elements if first is second else FALSE]))
            modulus = 1 << first.buffer.dtype.bits
            gap = (other(second.ticket[0]) - first.ticket[0]) % modulus
            takes_none = [le(first.ticket[1], 0), le(other(second.ticket[1]), 0)]
            apart = between(gap, first.ticket[1], -other(second.ticket[1]) + modulus)
            yield implies(all_of(premises), any_of([*takes_none, apart]))

    def _tickets_in(self, address: Term) -> list[SymbolicAccess]:
        terms = set(subterms(address)) if self._tickets else ()
        return [use for use in self._tickets if use.ticket and use.ticket[0] in terms]

    def _same_element(self, a: SymbolicAccess, b: SymbolicAccess, other: Other) -> Term:
        if a.indices is not None and b.indices is not None and a.buffer is b.buffer:
            return self._all_equal(a.indices, tuple(map(other, b.indices)))
        sizes = a.buffer.dtype.itemsize, b.buffer.dtype.itemsize
        return eq(a.offset * sizes[0] // max(sizes), other(b.offset) * sizes[1] // max(sizes))

    def _unordered(self, a: SymbolicAccess, b: SymbolicAccess, other: Other) -> Term:
        conditions = []
        for clock, count in a.clocks.items():
            if clock == "grid" or (clock == "block" and other.same_block):
                conditions.append(eq(count, other(b.clocks[clock])))
            elif clock == "warp" and other.same_block:
                level = eq(self._with_peer(count), self._as_peer(other(b.clocks[clock])))
                conditions.append(any_of([level, ne(self.place.warp, other(self.place.warp))]))
            elif isinstance(clock, tuple) and clock[0] is ops.BarrierWait and other.same_block:
                arrivals = ops.BarrierArrive, clock[1]
                conditions.append(le(count, other(b.clocks.get(arrivals, ZERO))))
                conditions.append(le(other(b.clocks[clock]), a.clocks.get(arrivals, ZERO)))
        return all_of(conditions)
