"""How far a right answer may be from the expected one, whatever the order of its additions.

The error of a sum of n terms grows with sqrt(n) and with the size of the terms, which may cancel in the
result.
Both are estimated by perturbing the reference's inputs slightly, so that no exercise has to state them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from playground.ir.types import Array

from .values import is_float

Reference = Callable[[Mapping[str, Any]], dict[str, Array]]

_NUDGES = 3
_NUDGE = 2.0**-20
# Allowed for a short sum, the arithmetic around it, and math functions.
_FEW_ROUNDINGS = 12
# If nudging this share of the inputs moves under a quarter of the outputs, their sums are short.
_SPARSE = 1 / 64


def rounding_allowed(
    reference: Reference, arguments: Mapping[str, Any], expected: Mapping[str, Array]
) -> dict[str, Array]:
    """The absolute error that is allowed in each element of each float output."""
    floats = {name: each for name, each in arguments.items() if is_float(each)}
    outputs = [name for name in expected if name in floats]
    if not outputs:
        return {}
    random = np.random.RandomState(0)

    def moved_by(noise: Mapping[str, Array], scale: float) -> dict[str, Array]:
        nudged = {name: each.astype("f8") * (1 + scale * noise[name]) for name, each in floats.items()}
        results = reference({**arguments, **nudged})
        return {name: np.abs(results[name] - expected[name]) / scale for name in outputs}

    terms = dict.fromkeys(outputs, np.zeros(()))
    for _ in range(_NUDGES):
        noise = {name: random.standard_normal(each.shape) for name, each in floats.items()}
        far, near = moved_by(noise, _NUDGE), moved_by(noise, _NUDGE / 16)
        for name in outputs:
            # At a discontinuity, as in floor(), the two estimates differ. That is not rounding error.
            is_smooth = np.abs(far[name] - near[name]) <= far[name] / 2
            terms[name] = np.maximum(terms[name], np.where(is_smooth, far[name], 0))
    sparse = moved_by({name: random.random(each.shape) < _SPARSE for name, each in floats.items()}, _NUDGE)
    longest = max(each.size for each in floats.values())
    step = float(np.finfo("f8" if all(each.itemsize == 8 for each in floats.values()) else "f4").eps)
    allowed = {}
    for name in outputs:
        is_short = np.count_nonzero(sparse[name] > 0) < sparse[name].size / 4
        roundings = _FEW_ROUNDINGS + (0 if is_short else math.sqrt(longest))
        size = np.abs(expected[name])
        stored = ml_dtypes.finfo(floats[name].dtype)  # type: ignore[no-untyped-call]
        allowed[name] = (
            step * roundings * (size + terms[name]) + 2 * float(stored.eps) * size + float(stored.tiny)
        )
    return allowed
