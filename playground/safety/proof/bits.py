"""Bitwise operations on terms, in two's complement of unbounded width."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from playground.ir.types import is_power_of_two

from .terms import ZERO, Term, combine, constant, in_order, node, parts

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


def possible_bits(term: Term, depth: int = 3) -> int:
    """A mask with every bit that the term can have set."""
    if term.value is not None:
        return term.value
    if term.low < 0:
        return -1
    below_highest = (1 << term.high.bit_length()) - 1
    if depth and term.op == "choice":
        return possible_bits(term.args[1], depth - 1) | possible_bits(term.args[2], depth - 1)
    if not depth or term.op != "sum":
        return below_highest
    factors, found = parts(term)
    for summand, factor in factors.items():
        own = possible_bits(summand, depth - 1) * factor if factor > 0 and is_power_of_two(factor) else -1
        if found < 0 or own < 0 or found & own:
            return below_highest
        found |= own
    return found


def reversed_bits(term: Term, width: int) -> Term:
    """For a term that is not negative."""
    bits = range(min(term.high.bit_length(), width))
    return combine((1 << width - 1 - bit, term // (1 << bit) % 2) for bit in bits)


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
    if name != "and" and not possible_bits(a) & possible_bits(b):
        return a + b
    for narrow, wide in ((a, b), (b, a)):
        reach = 1 << narrow.high.bit_length()
        # The bits above the narrow operand's pass through, and stay open to plain arithmetic.
        if narrow.low >= 0 and (wide.low < 0 or wide.high >= reach):
            low_bits = bitwise(name, narrow, wide % reach)
            return low_bits if name == "and" else wide // reach * reach + low_bits
    return node(name, None, *in_order((a, b)))
