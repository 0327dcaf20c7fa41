"""Writes a formula as SMT-LIB text on bit vectors, which suits one that takes numbers apart bit by bit.

The vectors are wide enough for every term, so nothing wraps. A term that has no such form becomes an unknown
within its interval, which can only let more cases through.
"""

from __future__ import annotations

from functools import reduce

from playground.ir.types import is_power_of_two

from .budget import spend
from .terms import CONDITIONS, Term, subterms

# With fewer bits than this, every case can be tried.
_MANY_BITS = 12
_BITWISE = {"and": "bvand", "or": "bvor", "xor": "bvxor"}


def _shift_of(term: Term) -> int | None:
    divisor = term.args[1].value if term.op in ("quotient", "remainder") else None
    return divisor.bit_length() - 1 if divisor and is_power_of_two(divisor) else None


def suits_bit_vectors(formula: Term) -> bool:
    terms = list(subterms(formula))
    if any(term.op in ("product", "quotient", "remainder") and _shift_of(term) is None for term in terms):
        return False
    single_bits = sum(term.op == "remainder" and _shift_of(term) == 1 for term in terms)
    return single_bits >= _MANY_BITS or any(term.op in _BITWISE and term.high >> _MANY_BITS for term in terms)


class BitVectorScript:
    def __init__(self, formula: Term) -> None:
        self._formula, self._terms = formula, list(subterms(formula))
        numbers = [number for term in self._terms for number in term.bounds]
        numbers += [term.data for term in self._terms if term.op in ("le", "eq", "ne")]
        self._width = max(number.bit_length() for number in numbers) + 1
        self._names = {term: f"t{number}" for number, term in enumerate(self._terms)}

    def text(self) -> str:
        lines = []
        for term, name in self._names.items():
            spend(2)
            sort = "Bool" if term.op in CONDITIONS else f"(_ BitVec {self._width})"
            if (definition := self._definition(term)) is not None:
                lines.append(f"(define-fun {name} () {sort} {definition})")
            else:
                low, high = map(self._number, term.bounds)
                lines.append(f"(declare-const {name} {sort})")
                lines.append(f"(assert (and (bvsle {low} {name}) (bvsle {name} {high})))")
        return "\n".join([*lines, f"(assert {self._condition(self._formula)})"])

    def _number(self, number: int) -> str:
        return f"(_ bv{number % (1 << self._width)} {self._width})"

    def _integer(self, term: Term) -> str:
        name = self._names[term]
        return f"(ite {name} {self._number(1)} {self._number(0)})" if term.op in CONDITIONS else name

    def _condition(self, term: Term) -> str:
        name = self._names[term]
        return name if term.op in CONDITIONS else f"(distinct {name} {self._number(0)})"

    def _definition(self, term: Term) -> str | None:
        args, shift = [self._integer(arg) for arg in term.args], _shift_of(term)
        match term.op:
            case "all" | "any":
                return f"({'and' if term.op == 'all' else 'or'} {' '.join(map(self._condition, term.args))})"
            case "le" | "eq" | "ne":
                test = {"le": "bvsle", "eq": "=", "ne": "distinct"}[term.op]
                return f"({test} {args[0]} {self._number(term.data)})"
            case "sum":
                return reduce(self._plus, zip(term.data[0], args, strict=True), self._number(term.data[1]))
            case "choice":
                return f"(ite {self._condition(term.args[0])} {args[1]} {args[2]})"
            case "max":
                return f"(ite (bvsle {args[0]} {args[1]}) {args[1]} {args[0]})"
            case "quotient" if shift is not None:
                return f"(bvashr {args[0]} {self._number(shift)})"
            case "remainder" if shift is not None:
                return f"(bvand {args[0]} {self._number((1 << shift) - 1)})"
        return f"({_BITWISE[term.op]} {' '.join(args)})" if term.op in _BITWISE else None

    def _plus(self, total: str, scaled: tuple[int, str]) -> str:
        factor, name = scaled
        return f"({'bvadd' if factor > 0 else 'bvsub'} {total} (bvmul {self._number(abs(factor))} {name}))"
