"""Rolls accesses back into the loops that they might have been unrolled from.

`z[i]`, `z[i + 4]` and `z[i + 8]` become one access to `z[i + 4 * iteration]`, so that a thousand stores make
one pair to compare, and not half a million.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .budget import spend
from .logic import all_of, conjuncts, le
from .summary import SymbolicAccess
from .terms import Term, TermSymbol, from_parts, parts, unknown

# Fewer accesses than this are quicker to compare one by one.
_FEWEST_WORTH_ROLLING = 12
_MOST_NESTED_LOOPS = 3


@dataclass(frozen=True)
class Bundle:
    """Accesses, and one that may touch whatever any of them does."""

    cover: SymbolicAccess
    uses: list[SymbolicAccess]
    # The smaller bundles that it was rolled from.
    members: Sequence[Bundle] = ()


def rolled(bundles: list[Bundle]) -> list[Bundle]:
    covers = [bundle.cover for bundle in bundles]
    by_index = all(use.indices is not None and use.buffer is covers[0].buffer for use in covers)
    for depth in range(_MOST_NESTED_LOOPS):
        if len(bundles) < _FEWEST_WORTH_ROLLING:
            break
        families: dict[object, list[tuple[tuple[Term, ...], Bundle]]] = defaultdict(list)
        for bundle in bundles:
            use = bundle.cover
            place = use.indices if by_index and use.indices is not None else (use.offset,)
            key = use.buffer, tuple(use.clocks.values()), tuple(map(_moving_part, place))
            families[key].append((place, bundle))
        spend(10 * len(bundles))
        bundles = [
            _roll(run, depth, by_index) for family in families.values() for run in _evenly_spaced(family)
        ]
    return bundles


def _moving_part(term: Term) -> Term:
    """Without what is the same for the whole launch."""
    return from_parts({t: f for t, f in parts(term)[0].items() if any(s.kind != "input" for s in t.symbols)})


_Run = list[tuple[tuple[Term, ...], Bundle]]


def _evenly_spaced(family: _Run) -> Iterator[_Run]:
    run: _Run = []
    for entry in sorted(family, key=lambda entry: [term.low + term.high for term in entry[0]]):
        if len(run) > 1 and _step(run[-1][0], entry[0]) != _step(run[0][0], run[1][0]):
            yield run
            run = []
        run.append(entry)
    yield run


def _step(start: Sequence[Term], end: Sequence[Term]) -> list[Term]:
    return [after - before for before, after in zip(start, end, strict=True)]


def _roll(run: _Run, depth: int, by_index: bool) -> Bundle:
    members = [bundle for _, bundle in run]
    if len(members) == 1:
        return members[0]
    iteration = unknown(TermSymbol("iteration", f"rolled {depth} of {len(run)}"), (0, len(run) - 1))
    first, second = run[0][0], run[1][0]
    place = tuple(start + step * iteration for start, step in zip(first, _step(first, second), strict=True))
    model = members[0].cover
    cover = replace(
        model,
        wanted=_condition([member.cover.wanted for member in members], iteration),
        inside=_condition([member.cover.inside for member in members], iteration),
        # Where every access has indices, they alone are compared.
        offset=model.offset if by_index else place[0],
        indices=place if by_index else None,
    )
    return Bundle(cover, [use for member in members for use in member.uses], members)


def _condition(conditions: Sequence[Term], iteration: Term) -> Term:
    """A condition that iteration n meets if `conditions[n]` holds: their shared facts, and linear bounds."""
    shared = set.intersection(*({*conjuncts(condition)} for condition in conditions))
    limits: dict[Term, dict[int, Term]] = defaultdict(dict)
    for number, condition in enumerate(conditions):
        for fact in conjuncts(condition):
            if fact.op == "le" and fact not in shared:
                spend(4)
                limits[_moving_part(fact.args[0])][number] = fact.args[0] - fact.data
    moving = []
    for excess in limits.values():
        if len(excess) == len(conditions):
            step = excess[1] - excess[0]
            if all(excess[number] is excess[0] + step * number for number in excess):
                moving.append(le(excess[0] + step * iteration, 0))
    return all_of([*(fact for fact in conjuncts(conditions[0]) if fact in shared), *moving])
