"""Integers that the host can compute from a kernel's inputs, such as the length of `x[:, n:]`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .elementwise import meaning
from .types import Array, DType
from .values import Value


@dataclass(frozen=True)
class Formula:
    """An elementwise op. The values among its operands are inputs and constants."""

    name: str
    dtype: DType
    operands: tuple[Formula | Value, ...]


def inputs_of(*formulas: Formula | Value) -> list[Value]:
    """The values that `evaluate` asks for."""
    found: list[Value] = []
    for each in formulas:
        found += inputs_of(*each.operands) if isinstance(each, Formula) else [each]
    return [value for value in dict.fromkeys(found) if value.constant is None]


def evaluate(formula: Formula | Value, inputs: Callable[[Value], Any]) -> Array:
    if isinstance(formula, Value):
        number = inputs(formula) if formula.constant is None else formula.constant
        return np.array(number, formula.dtype.numpy, ndmin=1)
    function = meaning(formula.name, formula.operands[-1].dtype, formula.dtype)
    with np.errstate(all="ignore"):
        return function(*(evaluate(operand, inputs) for operand in formula.operands))
