"""Rules a formula out by trying every thread, which is quick and works for any bit trick.

The cases of each of the two threads are listed separately, and the two lists are joined on the address. A
condition on an unknown with too many values to list is dropped, which can only let more pairs through.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from playground.analysis.intervals import Interval
from playground.ir.types import Array

from . import bits, calls
from .budget import spend
from .logic import conjuncts
from .terms import Term, congruent, from_parts, node, parts, subterms

_FEW_CASES, _MANY_CASES = 1 << 15, 1 << 21
_FIRST_FEW = 4
_PAIRS_FOR_A_CASE = 4
_ROWS_AT_A_TIME = 1 << 15
_CASES_OF_A_STEP = 256
_LARGEST = (1 << 63) - 1


def _fits(term: Term) -> bool:
    numbers = [*term.data[0], term.data[1]] if term.op == "sum" else []
    numbers += [term.data] if term.op in ("le", "eq", "ne") else []
    is_function = term.op == "total" or (term.op == "unknown" and bool(term.args))
    return not is_function and _are_small([term.low, term.high, *numbers])


def _are_small(numbers: list[int]) -> bool:
    return all(-_LARGEST - 1 <= number <= _LARGEST for number in numbers)


def _compute(term: Term, args: list[Array]) -> Array:
    match term.op:
        case "sum":
            scaled = (arg * factor for arg, factor in zip(args, term.data[0], strict=True))
            return np.asarray(sum(scaled, np.int64(term.data[1])))
        case "call":
            return calls.compute(term.data[0], args)
        case "choice":
            return np.where(*args)
        case "le" | "eq" | "ne":
            test = {"le": np.less_equal, "eq": np.equal, "ne": np.not_equal}[term.op]
            return np.asarray(test(args[0], term.data))
    binary: dict[str, Callable[[Array, Array], Array]] = {
        "product": np.multiply,
        "quotient": np.floor_divide,
        "remainder": np.mod,
        "max": np.maximum,
        "all": np.bitwise_and,
        "any": np.bitwise_or,
        **bits.OPERATORS,
    }
    return np.asarray(reduce(binary[term.op], args))


class _Cases:
    """A column of numbers for each unknown."""

    def __init__(self, columns: dict[Term, Array], length: int) -> None:
        self.columns, self.length = columns, length
        self._known = dict(columns)

    @staticmethod
    def every(unknowns: Sequence[Term], first: int) -> _Cases:
        """Every thread of a block, and the `first` values of each other unknown."""
        shape = [_size(term) if term.has("thread") else min(first, _size(term)) for term in unknowns]
        grids = np.indices(shape, np.int64).reshape(len(shape), math.prod(shape))
        return _Cases(
            {term: grid + term.low for term, grid in zip(unknowns, grids, strict=True)}, math.prod(shape)
        )

    def __getitem__(self, root: Term) -> Array:
        if self.length > _ROWS_AT_A_TIME:
            batches = np.array_split(np.arange(self.length), -(-self.length // _ROWS_AT_A_TIME))
            return np.concatenate([self.rows(batch)[root] for batch in batches])
        for term in subterms(root, self._known):
            self._known[term] = _compute(term, [self._known[arg] for arg in term.args]).astype(
                np.int64, copy=False
            )
        return np.broadcast_to(self._known[root], self.length)

    def rows(self, chosen: Array) -> _Cases:
        return _Cases({term: column[chosen] for term, column in self.columns.items()}, len(chosen))

    def where(self, conditions: Sequence[Term]) -> _Cases:
        kept = reduce(
            np.logical_and, (self[condition] for condition in conditions), np.ones(self.length, bool)
        )
        return self.rows(np.flatnonzero(kept))


def _size(unknown: Term) -> int:
    return unknown.high - unknown.low + 1


def is_theirs(term: Term) -> bool:
    return any(symbol.other for symbol in term.symbols)


def _sides(equation: Term) -> tuple[Term, Term]:
    factors = parts(equation.args[0])[0]
    theirs = from_parts({term: -factor for term, factor in factors.items() if is_theirs(term)}, equation.data)
    return from_parts({term: factor for term, factor in factors.items() if not is_theirs(term)}), theirs


def _computable(*roots: Term) -> set[Term]:
    computable: set[Term] = set()
    for term in (term for root in roots for term in subterms(root, computable)):
        spend(4)
        if computable.issuperset(term.args) and _fits(term):
            computable.add(term)
    return computable


def ranges_of(terms: Sequence[Term], guards: Sequence[Term]) -> dict[Term, Interval] | None:
    """The values that terms take where the guards hold, for as many as can be tried. None if nowhere."""
    computable, unknowns, chosen = _computable(*terms, *guards), dict[Term, None](), []
    for term in terms:
        with_its_own = unknowns | dict.fromkeys(each for each in subterms(term) if each.op == "unknown")
        if term in computable and math.prod(map(_size, with_its_own)) <= _MANY_CASES:
            unknowns = with_its_own
            chosen.append(term)
    if not chosen:
        return {}
    usable = [
        guard
        for guard in guards
        if guard in computable and all(each in unknowns for each in subterms(guard) if each.op == "unknown")
    ]
    with np.errstate(all="ignore"):
        cases = _Cases.every(list(unknowns), _MANY_CASES).where(usable)
        spend(cases.length * len(chosen) // _CASES_OF_A_STEP)
        if not cases.length:
            return None
        return {term: Interval(int((found := cases[term]).min()), int(found.max())) for term in chosen}


def rules_out(formula: Term, thoroughly: bool = False) -> bool:
    computable, conditions = _computable(formula), []
    for condition in conjuncts(formula):
        if condition in computable:
            conditions.append(condition)
        elif condition.op == "eq":
            # It then holds modulo 2**64 too, which is how NumPy's sums wrap.
            factors, offset = parts(congruent(condition.args[0] - condition.data, 1 << 64))
            if factors and computable.issuperset(factors) and _are_small([*factors.values(), -offset]):
                conditions.append(node("eq", -offset, from_parts(factors)))
    return _have_no_solution(tuple(conditions), thoroughly)


@lru_cache(maxsize=1024)
def _have_no_solution(conditions: Sequence[Term], thoroughly: bool) -> bool:
    most_cases = _MANY_CASES if thoroughly else _FEW_CASES
    unknowns = {term.data[0]: term for c in conditions for term in subterms(c) if term.op == "unknown"}
    equations = {c: _sides(c) for c in conditions if c.op == "eq" and is_theirs(c)}
    equations = {c: sides for c, sides in equations.items() if _are_small([*parts(sides[1])[0].values()])}
    in_theirs = {symbol for _, theirs in equations.values() for symbol in theirs.symbols}
    in_equations = {
        symbol for condition in conditions if condition.op == "eq" for symbol in condition.symbols
    }
    left, right = list[Term](), list[Term]()
    for symbol in sorted(
        unknowns, key=lambda s: (s.kind != "thread", s not in in_equations, _size(unknowns[s]), s)
    ):
        sides = [right] if symbol.other else [left, right] if symbol in in_theirs else [left]
        is_useful = symbol.kind == "thread" or (
            (thoroughly or symbol in in_equations) and symbol.kind != "input"
        )
        if is_useful and all(
            math.prod(map(_size, [*side, unknowns[symbol]])) <= most_cases for side in sides
        ):
            for side in sides:
                side.append(unknowns[symbol])
    ours, theirs = ({term.data[0] for term in side} for side in (left, right))
    conditions = [condition for condition in conditions if condition.symbols <= ours | theirs]
    keys = [equations[c] for c in conditions if c in equations] + [(t, t) for t in left if t in right]

    def has_none_among(first: int) -> bool:
        a = _Cases.every(left, first).where([c for c in conditions if c.symbols <= ours])
        b = _Cases.every(right, first).where([c for c in conditions if c.symbols <= theirs])
        if not (a.length and b.length):
            return True
        if (pairs := _join(a, b, keys, most_cases * _PAIRS_FOR_A_CASE)) is None:
            return False
        return not pairs.where(
            [c for c in conditions if not (c.symbols <= ours or c.symbols <= theirs)]
        ).length

    with np.errstate(all="ignore"):
        # Most races show in the first blocks and iterations, which spares trying the rest.
        return (not thoroughly or has_none_among(_FIRST_FEW)) and has_none_among(most_cases)


def _small(numbers: Array) -> Array:
    """Numbers of at most 31 bits that are equal where these are."""
    if int(numbers.max()) - int(numbers.min()) < 1 << 31:
        return np.asarray(numbers - numbers.min())
    return np.unique(numbers, return_inverse=True)[1]


def _join(a: _Cases, b: _Cases, keys: Sequence[tuple[Term, Term]], most: int) -> _Cases | None:
    """The pairs whose keys are equal; None if there are too many."""
    ranks = np.zeros(a.length + b.length, np.int64)
    for ours, theirs in keys:
        digits = _small(np.concatenate([a[ours], b[theirs]]))
        ranks = _small(ranks) * (digits.max() + 1) + digits
    # Searching in order is several times as quick.
    mine, order = np.argsort(ranks[: a.length]), np.argsort(ranks[a.length :])
    sought, among = ranks[mine], ranks[a.length + order]
    firsts, ends = np.searchsorted(among, sought, "left"), np.searchsorted(among, sought, "right")
    counts = ends - firsts
    if (total := int(counts.sum())) > most:
        return None
    partners = order[np.arange(total) + np.repeat(ends - np.cumsum(counts), counts)]
    return _Cases(a.rows(np.repeat(mine, counts)).columns | b.rows(partners).columns, total)
