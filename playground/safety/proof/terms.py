"""Expressions over unbounded integers. Equal ones are one object, and each knows an interval that holds it.

Conditions are terms too, with the values 0 and 1; `logic` builds them.
"""

from __future__ import annotations

import math
import threading
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

from playground.analysis.intervals import Interval, computed

# "data" is what memory or another thread supplies, and a "guess" what a loop does to a variable that cannot
# be followed. A "placeholder" exists only while a loop is studied.
Kind = Literal["input", "block", "thread", "position", "iteration", "data", "guess", "placeholder"]


class TermSymbol(NamedTuple):
    kind: Kind
    label: str
    # Whether it belongs to the second of two threads.
    other: bool = False


class Term:
    __slots__ = ("__weakref__", "args", "bounds", "data", "high", "low", "negation", "op", "order", "symbols")

    def __init__(self, op: str, data: Any, args: tuple[Term, ...], bounds: Interval) -> None:
        self.op, self.data, self.args = op, data, args
        self.low, self.high = self.bounds = bounds
        own = [data[0]] if op == "unknown" else []
        self.symbols: frozenset[TermSymbol] = frozenset(own).union(*[arg.symbols for arg in args])
        # The same in every process, so that the solver always meets the same text and gives the same verdict.
        self.order: int = hash((zlib.crc32(f"{op}{data}".encode()), *[arg.order for arg in args]))
        self.negation: Term | None = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.order}>"

    @property
    def value(self) -> int | None:
        return self.low if self.low == self.high else None

    def has(self, *kinds: Kind) -> bool:
        return any(symbol.kind in kinds for symbol in self.symbols)

    def __add__(self, other: Term | int) -> Term:
        return combine([(1, self), (1, as_term(other))])

    def __sub__(self, other: Term | int) -> Term:
        return combine([(1, self), (-1, as_term(other))])

    def __neg__(self) -> Term:
        return combine([(-1, self)])

    def __mul__(self, other: Term | int) -> Term:
        return _product(self, as_term(other))

    def __floordiv__(self, other: Term | int) -> Term:
        return _quotient(self, as_term(other))

    def __mod__(self, other: Term | int) -> Term:
        return _remainder(self, as_term(other))


_terms: WeakValueDictionary[object, Term] = WeakValueDictionary()
# Two threads that prove at once must not each make a term of their own.
_interning = threading.Lock()


def node(op: str, data: Any, *args: Term) -> Term:
    """The term as it is written, unless its interval leaves it only one value."""
    key = op, data, args
    if (term := _terms.get(key)) is None:
        bounds = interval(op, data, [arg.bounds for arg in args])
        if bounds.low == bounds.high and (op != "sum" or args):
            return constant(bounds.low)
        with _interning:
            term = _terms.setdefault(key, Term(op, data, args, bounds))
    return term


def interval(op: str, data: Any, args: Sequence[Interval]) -> Interval:
    match op, args:
        case "sum", _:
            factors, low = data
            high = low
            for factor, (least, most) in zip(factors, args, strict=True):
                low += factor * (least if factor > 0 else most)
                high += factor * (most if factor > 0 else least)
            return Interval(low, high)
        case "unknown" | "call", _:
            return Interval(data[1], data[2])
        case "total", [iterations, *_]:
            return Interval(0, max(iterations.high, 0) * data[0].high)
    found = Interval(0, 1) if op in CONDITIONS else computed(_ELEMENTWISE_NAMES.get(op, op), args)
    assert found is not None, op
    return found


_ELEMENTWISE_NAMES = {"product": "mul", "quotient": "floor_div", "remainder": "floor_mod", "choice": "select"}
CONDITIONS = ("le", "eq", "ne", "all", "any")


def constant(number: int) -> Term:
    return node("sum", ((), number))


ZERO, ONE = constant(0), constant(1)


def as_term(operand: Term | int) -> Term:
    return operand if isinstance(operand, Term) else constant(operand)


def unknown(symbol: TermSymbol, bounds: tuple[int, int], args: Iterable[Term] = ()) -> Term:
    """Any number within `bounds`; with `args`, any function of them."""
    return node("unknown", (symbol, *bounds), *args)


def in_order(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: term.order)


def parts(term: Term) -> tuple[dict[Term, int], int]:
    """A term as the factor of each summand, and a constant."""
    if term.op != "sum":
        return {term: 1}, 0
    return dict(zip(term.args, term.data[0], strict=True)), term.data[1]


def from_parts(factors: Mapping[Term, int], offset: int = 0) -> Term:
    summands = in_order(term for term, factor in factors.items() if factor)
    if len(summands) == 1 and not offset and factors[summands[0]] == 1:
        return summands[0]
    return node("sum", (tuple(factors[term] for term in summands), offset), *summands)


def combine(scaled: Iterable[tuple[int, Term]], offset: int = 0) -> Term:
    factors: dict[Term, int] = {}
    for scale, term in scaled:
        inner, inner_offset = parts(term)
        offset += scale * inner_offset
        for summand, factor in inner.items():
            factors[summand] = factors.get(summand, 0) + scale * factor
    return from_parts(factors, offset)


def _without_common_factor(term: Term) -> tuple[int, Term]:
    factors, offset = parts(term)
    common = math.gcd(offset, *factors.values()) * (-1 if term.high <= 0 else 1)
    return common, from_parts({summand: f // common for summand, f in factors.items()}, offset // common)


def _product(a: Term, b: Term) -> Term:
    for known, rest in ((a, b), (b, a)):
        if known.value is not None:
            return combine([(known.value, rest)])
    (first, a), (second, b) = _without_common_factor(a), _without_common_factor(b)
    return combine([(first * second, node("product", None, *in_order((a, b))))])


def split(term: Term, divisor: int) -> tuple[Term, Term]:
    """`whole` and `rest`, such that the term is `whole * divisor + rest`."""
    factors, offset = parts(term)
    whole = {summand: factor // divisor for summand, factor in factors.items() if factor % divisor == 0}
    rest = {summand: factor for summand, factor in factors.items() if summand not in whole}
    return from_parts(whole, offset // divisor), from_parts(rest, offset % divisor)


def _quotient(dividend: Term, divisor: Term) -> Term:
    """Rounds down. Like the remainder, it is zero where the divisor is, as in a kernel."""
    if (number := divisor.value) is None:
        return node("quotient", None, dividend, divisor)
    if number <= 0:
        return -dividend // -number if number else ZERO
    whole, rest = split(dividend, number)
    # (x // a + y) // b is written as (x + a * y) // (a * b), so that equal quotients get the same term.
    for summand, factor in parts(rest)[0].items():
        if factor == 1 and summand.op == "quotient" and (inner := summand.args[1].value) is not None:
            return whole + ((rest - summand) * inner + summand.args[0]) // (inner * number)
    return whole + node("quotient", None, rest, divisor)


def _remainder(dividend: Term, divisor: Term) -> Term:
    if (number := divisor.value) is None:
        return node("remainder", None, dividend, divisor)
    if number <= 0:
        return -(-dividend % -number) if number else ZERO
    rest = split(dividend, number)[1]
    if rest.low // number == rest.high // number:
        return rest - rest.low // number * number
    if (plain := congruent(rest, number)) is not rest:
        return plain % divisor
    return node("remainder", None, rest, divisor)


def congruent(term: Term, modulus: int) -> Term:
    """A term that is equal modulo `modulus`, without the remainders that make no difference to that."""
    factors, offset = parts(term)

    def plain(summand: Term) -> Term:
        divisor = summand.args[1].value if summand.op == "remainder" else None
        return summand.args[0] if divisor is not None and divisor % modulus == 0 else summand

    return combine([(factor, plain(summand)) for summand, factor in factors.items()], offset)


def maximum(a: Term, b: Term) -> Term:
    difference = a - b
    if difference.low >= 0 or difference.high <= 0:
        return a if difference.low >= 0 else b
    return node("max", None, *in_order((a, b)))


def minimum(a: Term, b: Term) -> Term:
    return -maximum(-a, -b)


def subterms(
    root: Term, done: Container[Term] = (), enters: Callable[[Term], bool] = lambda _: True
) -> Iterator[Term]:
    """Each once, after its arguments. Terms nest too deeply for recursion."""
    seen: set[Term] = set()
    pending = [(root, False)]
    while pending:
        term, ready = pending.pop()
        if ready:
            yield term
        elif term not in seen and term not in done:
            seen.add(term)
            pending.append((term, True))
            if enters(term):
                pending += [(arg, False) for arg in term.args]
