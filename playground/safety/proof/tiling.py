"""Simplifies a formula about tiles of flat offsets, for a launch whose numbers are known.

A matmul in grouped order stores at `(128 * m + i) * 3000 + 128 * n + j`, where `m` and `n` come from the
block's number by divisions that z3 cannot follow. There are too many elements to try, but few blocks. So:

1. Trying every block gives the exact ranges of `m` and `n`, and unknowns with those ranges stand in for them.
2. The mask says that `128 * n + j < 3000`, so two offsets are equal only if their rows and columns are.
   That leaves `m == m' and n == n'`, which trying every block decides.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from . import enumeration
from .logic import FALSE, all_of, conjuncts, eq
from .paths import PathCondition
from .rewriting import Substitution
from .terms import CONDITIONS, Term, TermSymbol, from_parts, parts, subterms, unknown

_MOST_SPLITS = 6


@dataclass(frozen=True)
class Outline:
    # It can hold if the original can. It has stand-ins for the numbers that are the same for a whole tile.
    relaxed: Term
    # It can hold if and only if the original can.
    exact: Term


def outline(formula: Term) -> Outline:
    guards = [each for each in conjuncts(formula) if not each.has("position")]
    stand_ins: dict[Term, Term] = {}
    for is_other in (False, True):
        corners = [term for term in _corners(formula) if all(s.other == is_other for s in term.symbols)]
        if (ranges := enumeration.ranges_of(corners, guards)) is None:
            return Outline(FALSE, FALSE)
        for term, bounds in ranges.items():
            stand_ins[term] = unknown(TermSymbol("guess", f"corner {len(stand_ins)}", is_other), bounds)
    relaxed = _by_rows_and_columns(_without_wraps(Substitution(stand_ins)(formula)))
    originals = {stand_in: term for term, stand_in in stand_ins.items() if stand_in.value is None}
    # The ranges hold only under the guards, so those must stay as they were.
    return Outline(relaxed, all_of([Substitution(originals)(relaxed), *guards]))


def _corners(formula: Term) -> list[Term]:
    """The largest terms that are the same for a whole tile, and are not linear."""

    def is_corner(term: Term) -> bool:
        return term.op not in ("sum", "unknown", *CONDITIONS) and not term.has("position", "data", "guess")

    return [term for term in subterms(formula, enters=lambda term: not is_corner(term)) if is_corner(term)]


def _without_wraps(formula: Term) -> Term:
    """Drops each `%` that changes nothing where the masks are true, as an overflow's usually does."""
    remainders = [term for term in subterms(formula) if term.op == "remainder" and term.args[1].low > 0]
    facts = all_of(fact for fact in conjuncts(formula) if set(subterms(fact)).isdisjoint(remainders))
    path, plain = PathCondition((facts,)), Substitution({})
    for term in remainders:
        if (divisor := term.args[1].value) is not None:
            low, high = path.bounds(dividend := plain(term.args[0]))
            if low <= high and low // divisor == high // divisor:
                plain.add(term, dividend - low // divisor * divisor)
    return plain(formula)


def _by_rows_and_columns(formula: Term) -> Term:
    for _ in range(_MOST_SPLITS):
        limits = PathCondition(tuple(fact for fact in conjuncts(formula) if fact.op == "le"))
        split = all_of(_split(fact, limits) if fact.op == "eq" else fact for fact in conjuncts(formula))
        if split is formula:
            break
        formula = split
    return formula


def _split(equation: Term, limits: PathCondition) -> Term:
    """`stride * a + b == 0` means `a == 0 and b == 0` where the limits keep `b` within a stride of zero."""
    factors, offset = parts(equation.args[0] - equation.data)
    sizes = sorted({abs(factor) for factor in factors.values()}, reverse=True)
    for stride in dict.fromkeys([*sizes, *(math.gcd(*sizes[:count]) for count in range(2, len(sizes)))]):
        small = {term: factor for term, factor in factors.items() if factor % stride}
        if not small:
            continue
        # Each thread's part is bounded on its own, since its mask speaks of that part.
        sides = [
            limits.bounds(from_parts({t: f for t, f in small.items() if enumeration.is_theirs(t) == side}))
            for side in (False, True)
        ]
        first = -(-(offset + sum(side.low for side in sides)) // stride)
        last = (offset + sum(side.high for side in sides)) // stride
        if first > last:
            return FALSE
        if first == last:
            large = from_parts({term: factor for term, factor in factors.items() if term not in small})
            return all_of([eq(from_parts(small, offset), first * stride), eq(large, -first * stride)])
    return equation
