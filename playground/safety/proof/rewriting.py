"""Puts terms in the place of unknowns, and simplifies again."""

from __future__ import annotations

from collections.abc import Mapping

from . import bits, calls, logic
from .budget import spend
from .terms import CONDITIONS, ZERO, Term, TermSymbol, combine, maximum, node, subterms, unknown


def rebuild(term: Term, args: list[Term]) -> Term:
    match term.op:
        case "sum":
            return combine(zip(term.data[0], args, strict=True), term.data[1])
        case "product":
            return args[0] * args[1]
        case "quotient":
            return args[0] // args[1]
        case "remainder":
            return args[0] % args[1]
        case "max":
            return maximum(*args)
        case "choice":
            return logic.choice(*args)
        case "and" | "or" | "xor":
            return bits.bitwise(term.op, *args)
        case "le" | "eq" | "ne":
            return {"le": logic.le, "eq": logic.eq, "ne": logic.ne}[term.op](args[0], term.data)
        case "all" | "any":
            return logic.all_of(args) if term.op == "all" else logic.any_of(args)
        case "call":
            return calls.rebuild_call(term.data, args)
    return node(term.op, term.data, *args)


class Substitution:
    """A term may have been simplified by using an unknown's interval. So the result is valid only where
    each replacement lies within the interval of the unknown that it replaces."""

    def __init__(self, replacements: Mapping[Term, Term]) -> None:
        self._done: dict[Term, Term] = {}
        self._symbols: set[TermSymbol] = set()
        for old, new in replacements.items():
            self.add(old, new)

    def add(self, old: Term, new: Term) -> None:
        """`old` must not be part of a term that has been rewritten already."""
        if old.value is None:
            self._done[old] = new
            self._symbols |= old.symbols

    def _affects(self, term: Term) -> bool:
        return not self._symbols.isdisjoint(term.symbols)

    def __call__(self, root: Term) -> Term:
        done = self._done
        for term in subterms(root, done, self._affects):
            spend(1 + len(term.args))
            args = [done[arg] for arg in term.args] if self._affects(term) else None
            done[term] = term if args is None or tuple(args) == term.args else rebuild(term, args)
        return done[root]


def twin(term: Term) -> Term:
    """An unknown's counterpart in the second thread."""
    if term.op != "unknown":
        return term
    return unknown(term.data[0]._replace(other=True), term.bounds)


def total(step: Term, iteration: Term, iterations: Term) -> Term:
    """The sum of `step`, which is never negative, for each `iteration` below `iterations`.

    The parts of the step that do not change become arguments, so that two threads which agree on those
    agree on the sum.
    """

    def changes(term: Term) -> bool:
        return not iteration.symbols.isdisjoint(term.symbols)

    fixed = [term for term in subterms(step, (), changes) if not changes(term) and term.value is None]
    given = [iteration, *fixed]
    formals = [unknown(TermSymbol("placeholder", f"formal{n}"), t.bounds) for n, t in enumerate(given)]
    stand_ins = [logic.truth(f) if t.op in CONDITIONS else f for t, f in zip(given, formals, strict=True)]
    template = maximum(Substitution(dict(zip(given, stand_ins, strict=True)))(step), ZERO)
    return node("total", (template, tuple(formals)), iterations, *fixed)
