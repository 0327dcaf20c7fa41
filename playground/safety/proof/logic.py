"""Conditions and choices, simplified as they are built. Most formulas collapse here, and need no solver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from .budget import spend
from .terms import CONDITIONS, ONE, ZERO, Term, as_term, from_parts, in_order, node, parts

TRUE, FALSE = ONE, ZERO


def le(a: Term | int, b: Term | int) -> Term:
    difference = as_term(a) - b
    spend(3 + len(difference.args))
    if difference.high <= 0 or difference.low > 0:
        return TRUE if difference.high <= 0 else FALSE
    factors, offset = parts(difference)
    common = math.gcd(*factors.values())
    return node("le", -offset // common, from_parts({term: f // common for term, f in factors.items()}))


def lt(a: Term | int, b: Term | int) -> Term:
    return le(as_term(a) + 1, b)


def between(term: Term, low: Term | int, high: Term | int) -> Term:
    return all_of([le(low, term), le(term, high)])


def eq(a: Term | int, b: Term | int) -> Term:
    difference = as_term(a) - b
    spend(3 + len(difference.args))
    if not difference.low <= 0 <= difference.high:
        return FALSE
    factors, offset = parts(difference)
    if not factors:
        return TRUE
    common = math.gcd(*factors.values()) * (1 if next(iter(factors.values())) > 0 else -1)
    if offset % common:
        return FALSE
    factors, offset = {term: factor // common for term, factor in factors.items()}, offset // common
    if (digits := _digit_by_digit(factors, offset)) is not None:
        return digits
    summed = from_parts(factors)
    if summed.op in CONDITIONS:
        return summed if offset else negate(summed)
    return node("eq", -offset, summed)


def _digit_by_digit(factors: dict[Term, int], offset: int) -> Term | None:
    """`256 * a + b == 0` means `a == 0 and b == 0` where b lies within 255 of zero."""
    by_size, base = sorted(factors, key=lambda term: -abs(factors[term])), 0
    for count, term in enumerate(by_size[:-1], 1):
        if (base := math.gcd(base, factors[term])) == 1:
            break
        small = from_parts({t: factors[t] for t in by_size[count:]}, offset)
        first, last = -(-small.low // base), small.high // base
        if first > last:
            return FALSE
        if first == last:
            large = from_parts({t: factors[t] for t in by_size[:count]})
            return all_of([eq(small, first * base), eq(large, -first * base)])
    return None


def ne(a: Term | int, b: Term | int) -> Term:
    return negate(eq(a, b))


def all_equal(left: Sequence[Term], right: Sequence[Term]) -> Term:
    return all_of(eq(a, b) for a, b in zip(left, right, strict=True))


def truth(term: Term) -> Term:
    if term.op == "choice" and (term.low, term.high) == (0, 1) and {TRUE, FALSE} & {*term.args}:
        # `a and b` gives this choice. As a conjunction, `a` is still usable if nothing is known of `b`.
        return choice(term.args[0], truth(term.args[1]), truth(term.args[2]))
    return term if term.op in CONDITIONS else ne(term, 0)


def negate(condition: Term) -> Term:
    if condition.value is not None:
        return FALSE if condition.value else TRUE
    if condition.negation is None:
        op, args = condition.op, condition.args
        if op == "le":
            opposite = node("le", -condition.data - 1, -args[0])
        elif op in ("eq", "ne"):
            opposite = node("ne" if op == "eq" else "eq", condition.data, *args)
        else:
            assert op in CONDITIONS, op
            opposite = node("any" if op == "all" else "all", None, *in_order(map(negate, args)))
        condition.negation, opposite.negation = opposite, condition
    return condition.negation


def conjuncts(condition: Term) -> tuple[Term, ...]:
    return condition.args if condition.op == "all" else () if condition is TRUE else (condition,)


def all_of(conditions: Iterable[Term]) -> Term:
    found: dict[Term, None] = {}
    for condition in conditions:
        if condition is FALSE:
            return FALSE
        found.update(dict.fromkeys(conjuncts(condition)))
    if len(found) <= 1:
        return next(iter(found), TRUE)
    spend(sum(len(term.args) if term.op == "any" else 1 for term in found))
    # For each sum, the tightest upper limit on it.
    limits: dict[Term, int] = {}
    for term in found:
        if term.op == "le":
            limits[term.args[0]] = min(term.data, limits.get(term.args[0], term.data))

    def holds(term: Term) -> bool:
        if term.op == "le":
            return bool(limits.get(term.args[0], math.inf) <= term.data)
        return all(map(holds, term.args)) if term.op == "all" else term in found

    kept, changed = [], False
    for term in found:
        if term.op == "any":
            if any(map(holds, term.args)):
                continue
            options = [option for option in term.args if not holds(negate(option))]
            changed |= len(options) < len(term.args)
            kept.append(term if len(options) == len(term.args) else any_of(options))
        elif holds(negate(term)):
            return FALSE
        elif term.op != "le" or term.data == limits[term.args[0]]:
            kept.append(term)
    return all_of(kept) if changed or len(kept) <= 1 else node("all", None, *in_order(kept))


def any_of(conditions: Iterable[Term]) -> Term:
    return negate(all_of(map(negate, conditions)))


def implies(premise: Term, conclusion: Term) -> Term:
    return any_of([negate(premise), conclusion])


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.value is not None or then is otherwise:
        return otherwise if condition is FALSE else then
    if all(arm.op in CONDITIONS or arm in (TRUE, FALSE) for arm in (then, otherwise)):
        return any_of([all_of([condition, then]), all_of([negate(condition), otherwise])])
    first, second = parts(then)[0], parts(otherwise)[0]
    spend(len(first) + len(second))
    if shared := {term: factor for term, factor in first.items() if second.get(term) == factor}:
        common = from_parts(shared)
        return common + choice(condition, then - common, otherwise - common)
    return node("choice", None, condition, then, otherwise)


def table(index: Term, entries: Sequence[Term]) -> Term:
    """The last entry stands for all later indices."""
    result = entries[-1]
    for position in reversed(range(len(entries) - 1)):
        result = choice(le(index, position), entries[position], result)
    return result


def by_cases(term: Term, function: Callable[[Term], Term], most: int = 80) -> Term | None:
    """`function` of a term that chooses among a few constants, applied to each. None for any other term."""
    cases, scale, offset = [], 1, 0
    if term.op == "sum" and len(term.args) == 1:
        ((scale,), offset), term = term.data, term.args[0]
    if term.op in CONDITIONS:
        cases, term = [(term, ONE)], ZERO
    while term.op == "choice" and term.args[1].value is not None and len(cases) < most:
        cases.append((term.args[0], term.args[1]))
        term = term.args[2]
    if term.op in CONDITIONS:
        cases, term = [*cases, (term, ONE)], ZERO
    if not cases or term.value is None:
        return None
    result = function(term * scale + offset)
    for condition, number in reversed(cases):
        result = choice(condition, function(number * scale + offset), result)
    return result
