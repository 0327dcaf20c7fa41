"""Ops that NumPy computes exactly as a GPU does, and that the solver knows only as functions.

A float is held as the signed integer with the same bits.
"""

from __future__ import annotations

import numpy as np

from playground.analysis.intervals import Interval, whole
from playground.ir.elementwise import meaning
from playground.ir.types import DTYPES, Array, DType, Number

from .terms import Term, constant, node

_DTYPES = {dtype.name: dtype for dtype in DTYPES}
_BIT_COUNTS = ("popc", "clz", "ffs")


def bounds_of(dtype: DType) -> Interval:
    if dtype.is_float:
        return Interval(-(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1)
    return whole(dtype)


def _held(values: Array, dtype: DType) -> Array:
    return values.view(f"i{dtype.itemsize}") if dtype.is_float else values


def _typed(held: Array, dtype: DType) -> Array:
    return held.astype(f"i{dtype.itemsize}").view(dtype.numpy) if dtype.is_float else held.astype(dtype.numpy)


def from_number(number: Number, dtype: DType) -> Term:
    with np.errstate(all="ignore"):
        return constant(int(_held(np.array([number], dtype.numpy), dtype)[0]))


def _as_array(term: Term) -> Array:
    return np.array([term.low % (1 << 64)], np.uint64)


def to_float(term: Term, dtype: DType) -> float:
    return float(_typed(_as_array(term), dtype)[0])


def compute(signature: tuple[str, str, str], operands: list[Array]) -> Array:
    name, source, result = signature[0], _DTYPES[signature[1]], _DTYPES[signature[2]]
    with np.errstate(all="ignore"):
        typed = np.broadcast_arrays(*(_typed(np.atleast_1d(operand), source) for operand in operands))
        return _held(np.asarray(meaning(name, source, result)(*typed), result.numpy), result)


def call(name: str, source: DType, result: DType, operands: list[Term]) -> Term:
    bounds = (0, source.bits) if name in _BIT_COUNTS else bounds_of(result)
    return rebuild_call(((name, source.name, result.name), *bounds), operands)


def rebuild_call(data: tuple[tuple[str, str, str], int, int], operands: list[Term]) -> Term:
    if any(operand.value is None for operand in operands):
        return node("call", data, *operands)
    return constant(int(compute(data[0], [_as_array(operand) for operand in operands])[0]))
