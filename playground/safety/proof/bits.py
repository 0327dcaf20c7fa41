"""Bitwise operations on terms, in two's complement of unbounded width."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from .terms import ZERO, Term, combine, constant, in_order, node

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def runs_of_ones(mask: int) -> Iterator[range]:
    while mask:
        first = (mask & -mask).bit_length() - 1
        after = mask + (1 << first)
        yield range(first, (after & -after).bit_length() - 1)
        mask &= after


def masked(term: Term, mask: int) -> Term:
    if mask < 0:
        if mask & -mask == -mask:
            return term // -mask * -mask
        return term - masked(term, ~mask)
    return combine((1 << run.start, term // (1 << run.start) % (1 << len(run))) for run in runs_of_ones(mask))


def bitwise(name: str, a: Term, b: Term) -> Term:
    if a.value is not None and b.value is not None:
        return constant(OPERATORS[name](a.value, b.value))
    if a is b:
        return ZERO if name == "xor" else a
    for known, rest in ((a, b), (b, a)):
        if known.value is not None and name == "and":
            return masked(rest, known.value)
        if known is ZERO:
            return rest
    for narrow, wide in ((a, b), (b, a)):
        reach = 1 << narrow.high.bit_length()
        # The bits above the narrow operand's pass through, and stay open to plain arithmetic.
        if narrow.low >= 0 and (wide.low < 0 or wide.high >= reach):
            low_bits = bitwise(name, narrow, wide % reach)
            return low_bits if name == "and" else wide // reach * reach + low_bits
    return node(name, None, *in_order((a, b)))
