"""The meaning of each elementwise op on terms. Integers wrap, exactly as in a kernel."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from playground.ir import ops
from playground.ir.types import DType, boolean

from ..floats import EXACT_ON_FLOATS
from . import calls
from .bits import bitwise, reversed_bits
from .logic import all_of, any_of, between, by_cases, choice, eq, le, lt, ne, negate, table, truth
from .paths import PathCondition
from .terms import ONE, ZERO, Term, constant, maximum, minimum

_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "eq": eq,
    "ne": ne,
    "lt": lt,
    "le": le,
    "gt": lambda a, b: lt(b, a),
    "ge": lambda a, b: le(b, a),
}
_RING: dict[str, Callable[..., Term]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}
_HIGHEST_EXPANDED_POWER = 4


def elementwise(op: ops.Elementwise, operands: list[Term], path: PathCondition) -> Term | None:
    """None if the result is not sure to be the same on a GPU and in NumPy."""
    name, source, result = op.name, op.operands[-1].dtype, op.result.dtype
    if name == "select":
        return choice(path.settled(truth(operands[0])), operands[1], operands[2])
    if source.is_float or result.is_float:
        if name in EXACT_ON_FLOATS or (result is source and _rounds_nothing(name, operands, source)):
            return calls.call(name, source, result, operands)
        return None
    if name in ("cast", "bitcast"):
        if result is boolean:
            return truth(operands[0])
        fits = result.holds(source.lowest) and result.holds(source.highest)
        return operands[0] if fits else path.wrapped(operands[0], result)
    if source is boolean and name in ("and", "or", "xor", "not"):
        conditions = [truth(operand) for operand in operands]
        if name == "xor":
            return choice(conditions[0], negate(conditions[1]), conditions[1])
        return negate(conditions[0]) if name == "not" else (all_of if name == "and" else any_of)(conditions)
    return _case_by_case(name, operands, source, result, path)


def is_in_range(op: ops.Elementwise, operands: list[Term], path: PathCondition) -> bool:
    """Whether C++'s own operator is sure to be defined for these integers, and to give the op's result."""
    dtype, (first, *_), last = op.result.dtype, operands, operands[-1]
    if not dtype.is_integer or dtype.bits < 32:
        return False
    if op.name in ("add", "sub", "mul"):
        exact = _RING[op.name](first, last)
        return dtype.kind == "signed" and path.wrapped(exact, dtype) is exact
    truncates = op.name in ("trunc_div", "trunc_mod")
    if truncates or (op.name in ("floor_div", "floor_mod") and dtype.kind == "unsigned"):
        return path.bounds(last).low > 0
    return False


def _rounds_nothing(name: str, operands: list[Term], dtype: DType) -> bool:
    if any(operand.value is None for operand in operands):
        return False
    numbers = [calls.to_float(operand, dtype) for operand in operands]
    if name == "log2":
        return math.frexp(numbers[0])[0] == 0.5 and numbers[0] >= sys.float_info.min
    if name not in _RING:
        return False
    rounded = calls.to_float(calls.call(name, dtype, dtype, operands), dtype)
    return all(map(math.isfinite, [rounded, *numbers])) and bool(
        getattr(operator, name)(*map(Fraction, numbers)) == rounded
    )


def _case_by_case(name: str, operands: list[Term], source: DType, result: DType, path: PathCondition) -> Term:
    """If an operand is one of a few constants, applies the op to each of them, which keeps it linear."""
    varying = [position for position, operand in enumerate(operands) if operand.value is None]
    is_linear = name in ("add", "sub", "min", "max", *_COMPARISONS)
    for at in reversed(varying) if len(varying) == 1 or not is_linear else ():

        def with_case(number: Term, at: int = at) -> Term:
            return _on_integers(name, [*operands[:at], number, *operands[at + 1 :]], source, result, path)

        if (found := by_cases(operands[at], with_case)) is not None:
            return found
    return _on_integers(name, operands, source, result, path)


def _on_integers(name: str, operands: list[Term], source: DType, result: DType, path: PathCondition) -> Term:
    a, b = operands[0], operands[-1]
    if name in _COMPARISONS:
        return _COMPARISONS[name](a, b)
    if name in _RING:
        return path.wrapped(_RING[name](*operands), result)
    match name:
        case "abs":
            return path.wrapped(maximum(a, -a), result)
        case "min" | "max":
            return minimum(a, b) if name == "min" else maximum(a, b)
        case "floor_div":
            return a // b if b.low >= 0 else path.wrapped(a // b, result)
        case "floor_mod":
            return a % b
        case "trunc_div" | "trunc_mod":
            rounded_away = all_of([ne(a % b, 0), choice(lt(a, 0), lt(0, b), lt(b, 0))])
            if name == "trunc_mod":
                return a % b - choice(rounded_away, b, ZERO)
            return path.wrapped(a // b + rounded_away, result)
        case "and" | "or" | "xor":
            return bitwise(name, a, b)
        case "brev" if a.low >= 0:
            return path.wrapped(reversed_bits(a, source.bits), result)
        case "not":
            return -a + int(result.lowest + result.highest)
        case "shl":
            return _by_count(b, result, path, lambda n: path.wrapped(a * (1 << n), result), ZERO)
        case "shr":
            return _by_count(b, result, path, lambda n: a // (1 << n), a // (1 << result.bits))
        case "pow" if b.value is not None and 0 <= b.value <= _HIGHEST_EXPANDED_POWER:
            return path.wrapped(reduce(operator.mul, [a] * b.value, ONE), result)
        case "pow" if a.value is not None:
            beyond = calls.call(name, source, result, operands)
            return _by_count(b, result, path, lambda n: path.wrapped(constant(a.low**n), result), beyond)
    return calls.call(name, source, result, operands)


def _by_count(
    count: Term, dtype: DType, path: PathCondition, result: Callable[[int], Term], beyond: Term
) -> Term:
    """`beyond` is the result for a count that is negative, or not below the dtype's width."""
    low, high = path.bounds(count)
    counts = range(max(low, 0), min(high + 1, dtype.bits))
    if not counts:
        return beyond
    within = table(count - counts.start, [result(n) for n in counts])
    if len(counts) > high - low:
        return within
    return choice(negate(between(count, 0, dtype.bits - 1)), beyond, within)
