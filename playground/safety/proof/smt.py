"""Writes a formula as SMT-LIB text in linear integer arithmetic.

z3's own non-linear reasoning ignores its step limit, so a product of two unknowns is declared as an unknown
function, together with the facts about products that index arithmetic needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations

from .bits import masked
from .budget import spend
from .logic import TRUE, all_equal, all_of, between, eq, implies, le, lt
from .rewriting import Substitution
from .terms import CONDITIONS, ZERO, Term, constant, minimum, subterms

_MOST_FACTOR_CASES = 32
_MOST_RELATED = 12
# z3 is told the intervals of these terms, because it cannot easily derive them from their definitions.
_BOUNDED = ("unknown", "call", "product", "quotient", "remainder", "total", "and", "or", "xor")


def _number(number: int) -> str:
    return str(number) if number >= 0 else f"(- {-number})"


def _applied(function: str, args: Iterable[str]) -> str:
    return f"({' '.join([function, *given])})" if (given := list(args)) else function


class Script:
    def __init__(self, formula: Term) -> None:
        self._lines: list[str] = []
        self._names: dict[Term, str] = {}
        self._functions: dict[object, str] = {}
        self._facts = [formula]
        # For each factor, its products and their other factors; the latest square's; the sums of each kind.
        self._products: dict[Term, list[tuple[Term, Term]]] = defaultdict(list)
        self._squares: list[Term] = []
        self._totals: dict[object, list[Term]] = defaultdict(list)

    def text(self) -> str:
        """The lines that have been written since the last call."""
        while self._facts:
            if (fact := self._facts.pop(0)) is not TRUE:
                self._lines.append(f"(assert {self._condition(fact)})")
        lines, self._lines = self._lines, []
        return "\n".join(lines)

    def name_as_constant(self, term: Term, name: str) -> None:
        self._lines += [f"(declare-const {name} Int)", f"(assert (= {name} {self._integer(term)}))"]

    def _name(self, root: Term) -> str:
        for term in subterms(root, self._names):
            if term.value is not None:
                self._names[term] = _number(term.value)
                continue
            # Defining one term can define others on the way.
            if term in self._names:
                continue
            spend(2)
            definition = self._define(term)
            name = self._names[term] = f"t{len(self._names)}"
            self._lines.append(
                f"(define-fun {name} () {'Bool' if term.op in CONDITIONS else 'Int'} {definition})"
            )
            if term.op in _BOUNDED:
                self._lines.append(f"(assert (<= {_number(term.low)} {name} {_number(term.high)}))")
        return self._names[root]

    def _integer(self, term: Term) -> str:
        return f"(ite {self._name(term)} 1 0)" if term.op in CONDITIONS else self._name(term)

    def _condition(self, term: Term) -> str:
        return self._name(term) if term.value is None else "true" if term.value else "false"

    def _function(self, identity: object, args: list[str], sort: str = "Int") -> str:
        key = identity, len(args)
        if key not in self._functions:
            self._functions[key] = f"f{len(self._functions)}"
            self._lines.append(
                f"(declare-fun {self._functions[key]} ({' '.join(['Int'] * len(args))}) {sort})"
            )
        return _applied(self._functions[key], args)

    def _define(self, term: Term) -> str:
        if term.op in ("all", "any"):
            return _applied("and" if term.op == "all" else "or", map(self._condition, term.args))
        args = [self._integer(arg) for arg in term.args]
        match term.op:
            case "sum":
                scaled = (f"(* {_number(f)} {arg})" for f, arg in zip(term.data[0], args, strict=True))
                return _applied("+", [*scaled, _number(term.data[1])])
            case "le" | "eq" | "ne":
                relation = {"le": "<=", "eq": "=", "ne": "distinct"}[term.op]
                return f"({relation} {args[0]} {_number(term.data)})"
            case "choice":
                return f"(ite {self._condition(term.args[0])} {args[1]} {args[2]})"
            case "max":
                return f"(ite (<= {args[0]} {args[1]}) {args[1]} {args[0]})"
            case "and" | "or" | "xor":
                return self._bitwise(term)
            case "quotient" if not _divides_by_unknown(term):
                return _applied("div", args)
            case "remainder" if not _divides_by_unknown(term):
                dividend, divisor = term.args
                return self._integer(dividend - dividend // divisor * divisor)
            case "quotient" | "remainder":
                self._relate_division(*term.args)
            case "product":
                self._relate_product(term)
            case "total":
                self._relate_total(term)
        return self._function((term.op, term.data and term.data[0]), args)

    def _bitwise(self, term: Term) -> str:
        a, b = term.args if term.args[0].value is None else term.args[::-1]
        if b.value is not None:
            return self._integer(a + b - masked(a, b.value) * (2 if term.op == "xor" else 1))
        width = max(bound.bit_length() for arg in term.args for bound in (arg.low, arg.high))
        weights = [1 << bit for bit in range(width)]
        if min(a.low, b.low) < 0:
            weights.append(-(1 << width))

        def number(bits: Iterable[str]) -> str:
            weighted = (f"(ite {bit} {_number(w)} 0)" for bit, w in zip(bits, weights, strict=True))
            return _applied("+", [*weighted, "0"])

        digits = []
        for arg in (a, b):
            digits.append([self._function(("bit", arg, len(weights), w), [], "Bool") for w in weights])
            self._lines.append(f"(assert (= {self._integer(arg)} {number(digits[-1])}))")
        return number(f"({term.op} {x} {y})" for x, y in zip(*digits, strict=True))

    def _relate_division(self, dividend: Term, divisor: Term) -> None:
        quotient, remainder = dividend // divisor, dividend % divisor
        exact = eq(dividend, quotient * divisor + remainder)
        self._facts += [
            implies(lt(0, divisor), all_of([exact, between(remainder, 0, divisor - 1)])),
            implies(lt(divisor, 0), all_of([exact, between(remainder, divisor + 1, 0)])),
            implies(eq(divisor, 0), all_of([eq(quotient, 0), eq(remainder, 0)])),
        ]

    def _relate_product(self, product: Term) -> None:
        narrow, wide = sorted(product.args, key=lambda factor: factor.high - factor.low)
        if narrow.high - narrow.low <= _MOST_FACTOR_CASES:
            cases = range(narrow.low, narrow.high + 1)
            self._facts += [implies(eq(narrow, number), eq(product, wide * number)) for number in cases]
            return
        for factor, rest in ((narrow, wide), (wide, narrow)):
            for other_product, other in [(ZERO, ZERO), *self._products[factor][-_MOST_RELATED:]]:
                gap, more = rest - other, product - other_product
                if gap.value is not None:
                    self._facts.append(eq(more, factor * gap))
                    continue
                self._facts.append(implies(eq(gap, 0), eq(more, 0)))
                for sign in (1, -1):
                    size = factor * sign
                    self._facts.append(implies(all_of([le(0, size), lt(0, gap)]), le(size, more * sign)))
                    self._facts.append(implies(all_of([le(0, size), lt(gap, 0)]), le(more * sign, -size)))
            self._products[factor].append((product, rest))
        if narrow.symbols == wide.symbols:
            # Two squares share no factor, but each shares one with the products in between.
            earlier, self._squares = self._squares, [narrow, wide]
            for factor in earlier:
                if factor.symbols != narrow.symbols:
                    self._name(narrow * factor)

    def _relate_total(self, total: Term) -> None:
        """For m < n, total(n) >= total(m) + step(m), since no step is negative."""
        template, formals = total.data
        iterations, *given = total.args
        self._facts.append(implies(le(iterations, 0), eq(total, 0)))
        self._facts.append(
            implies(le(0, iterations), between(total, iterations * template.low, iterations * template.high))
        )
        for earlier in self._totals[total.data][-_MOST_RELATED:]:
            for fewer, more in permutations((earlier, total)):
                step = Substitution(dict(zip(formals, fewer.args, strict=True)))(template)
                step = minimum(step, constant(template.high))
                follows = all_of(
                    [between(fewer.args[0], 0, more.args[0] - 1), all_equal(given, earlier.args[1:])]
                )
                self._facts.append(implies(follows, le(fewer + step, more)))
        if len(self._totals[total.data]) < _MOST_RELATED:
            self._totals[total.data].append(total)


def is_beyond_z3(formula: Term) -> bool:
    """Whether z3 sees some of its arithmetic as an unknown function, and so may find a false solution."""
    return any(
        (term.op in ("call", "product") or _divides_by_unknown(term)) and not term.has("data", "guess")
        for term in subterms(formula)
    )


def _divides_by_unknown(term: Term) -> bool:
    return term.op in ("quotient", "remainder") and term.args[1].value is None
