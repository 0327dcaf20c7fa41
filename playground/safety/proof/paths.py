"""The decisions that bring a thread to a point, and what they say about the size of its numbers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from playground.analysis.intervals import Interval
from playground.ir.types import DType

from .budget import spend
from .calls import bounds_of
from .logic import FALSE, TRUE, all_of, conjuncts, negate
from .terms import Term, interval, parts

# How many decisions are combined, and how far into a term they are carried.
_DEPTH = 4
_MOST_LIMITS = 3
_NARROWED = ("product", "quotient", "remainder", "max", "choice")


@dataclass(frozen=True)
class PathCondition:
    decisions: tuple[Term, ...] = ()

    @cached_property
    def condition(self) -> Term:
        return all_of(self.decisions)

    def given(self, condition: Term) -> PathCondition:
        return self if condition is TRUE else PathCondition((*self.decisions, condition))

    def settled(self, condition: Term) -> Term:
        """The condition, or its value if the path leaves it only one."""
        if all_of([self.condition, condition]) is FALSE:
            return FALSE
        return TRUE if all_of([self.condition, negate(condition)]) is FALSE else condition

    def wrapped(self, term: Term, dtype: DType) -> Term:
        """What a register of that dtype holds for an exact result."""
        lowest, highest = bounds_of(dtype)
        if term.low < lowest or term.high > highest:
            low, high = self.bounds(term)
            if low < lowest or high > highest:
                return (term - lowest) % (highest - lowest + 1) + lowest
        return term

    def bounds(self, term: Term, depth: int = _DEPTH) -> Interval:
        return Interval(-self._most(-term, depth), self._most(term, depth))

    @cached_property
    def _limits(self) -> list[tuple[Term, dict[Term, int], int]]:
        """Sums, their factors, and the most that each can be."""
        limits = []
        for fact in conjuncts(self.condition):
            for sign in {"le": (1,), "eq": (1, -1)}.get(fact.op, ()):
                summed = fact.args[0] * sign
                limits.append((summed, parts(summed)[0], fact.data * sign))
        return limits

    @cached_property
    def _known(self) -> dict[tuple[Term, int], int]:
        return {}

    def _most(self, term: Term, depth: int) -> int:
        if not depth or term.value is not None:
            return term.high
        if (term, depth) not in self._known:
            spend(3 + len(term.args) + len(self._limits) // 2)
            self._known[term, depth] = min(
                term.high,
                self._by_summands(term, depth),
                *self._by_limits(term, depth),
                *self._by_minimum(term, depth),
            )
        return self._known[term, depth]

    def _by_summands(self, term: Term, depth: int) -> int:
        factors, most = parts(term)
        for summand, factor in factors.items():
            bounds = summand.bounds
            if summand.op in _NARROWED:
                narrowed = [self.bounds(arg, depth - 1) for arg in summand.args]
                # An empty interval comes only from a path that no thread takes.
                if all(low <= high for low, high in narrowed):
                    bounds = interval(summand.op, summand.data, narrowed)
            most += factor * (bounds.high if factor > 0 else bounds.low)
        return most

    def _by_minimum(self, term: Term, depth: int) -> list[int]:
        """`min(start + 64, n) - start` is at most 64. A minimum is a negated maximum."""
        for summand, factor in parts(term)[0].items():
            if summand.op == "max" and factor < 0 and len(term.args) > 1:
                return [self._most(term + (arm - summand) * factor, depth - 1) for arm in summand.args]
        return []

    def _by_limits(self, term: Term, depth: int) -> list[int]:
        factors, found = parts(term)[0], list[int]()
        for summed, limited, most in self._limits:
            ratios = [factors[summand] // f for summand, f in limited.items() if summand in factors]
            if (times := max(ratios, default=0)) > 0 and len(found) < _MOST_LIMITS:
                found.append(times * most + self._most(term - summed * times, depth - 1))
        return found
