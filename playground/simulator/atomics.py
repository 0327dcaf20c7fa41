"""The handler for atomics. Threads that update the same element do so in a seeded random order."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from playground.ir import ops
from playground.ir.numerics import unsigned
from playground.ir.types import Array

from .accesses import element_touches, observe
from .lanes import expand
from .machine import Machine, handles
from .tile_math import UFUNCS

_UPDATES: dict[str, Callable[..., Any]] = {
    **UFUNCS,
    "load": lambda old: old,
    "store": lambda old, value: value,
    "exch": lambda old, value: value,
    "cas": lambda old, expected, value: np.where(unsigned(old) == unsigned(expected), value, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}
# The same on Python's integers, which is quicker for one location.
_COUNTERS: dict[str, Callable[[int, int], int]] = {
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
_LOOK_AHEAD = 4096


@handles(ops.Atomic)
def _atomic(m: Machine, op: ops.Atomic) -> None:
    simulation = m.simulation
    result = expand(np.zeros((1, 1), op.result.dtype.numpy), len(op.result.shape))
    for touch in element_touches(m, op):
        if op.operation == "exch" and (initialised := touch.memory.storage.initialised) is not None:
            # An exchange is Numba's only way to spell an atomic store.
            initialised[touch.units] = True
        observe(m, touch)
        simulation.ordering.atomic(touch, op)
        data, positions = touch.memory.data.view(op.result.dtype.numpy), touch.flat_positions
        before = data[positions]
        operands = [touch.flat(m[operand]) for operand in op.operands]
        old = _apply(op.operation, data, positions, operands, simulation.random) if operands else before
        simulation.changes += not np.array_equal(unsigned(before), unsigned(data[positions]))
        result = touch.unflatten(old, result)
    m[op.result] = result


def _apply(
    operation: str, data: Array, positions: Array, operands: list[Array], random: np.random.Generator
) -> Array:
    """Updates `data`, and returns the value that each thread found."""
    order = random.permutation(positions.size)
    order = order[np.argsort(positions[order], kind="stable")]
    starts = np.flatnonzero(np.diff(positions[order], prepend=-1))
    counts = np.diff(starts, append=order.size)
    old = np.empty(order.size, data.dtype)
    # A few locations with long queues are served one at a time, and the many others in rounds.
    crowded = counts > math.isqrt(order.size) + 1
    for start, count in zip(starts[crowded], counts[crowded], strict=True):
        queue = order[start : start + count]
        at = positions[queue[0]]
        history = _serve_queue(operation, data[at : at + 1], [operand[queue] for operand in operands])
        old[queue], data[at] = history[:-1], history[-1]
    starts, counts = starts[~crowded], counts[~crowded]
    while starts.size:
        served = order[starts]
        old[served] = found = data[positions[served]]
        data[positions[served]] = _UPDATES[operation](found, *(operand[served] for operand in operands))
        starts, counts = starts[counts > 1] + 1, counts[counts > 1] - 1
    return old


def _serve_queue(operation: str, first: Array, operands: list[Array]) -> Array:
    """The values that one location goes through, from `first` to the last."""
    values = np.concatenate([first, operands[-1]])
    if operation in UFUNCS:
        return UFUNCS[operation].accumulate(values, dtype=values.dtype)
    if operation in ("store", "exch"):
        return values
    if operation == "cas":
        return _swaps(unsigned(first), *map(unsigned, operands)).view(first.dtype)
    history = accumulate(operands[0].tolist(), _COUNTERS[operation], initial=first.item())
    wrapped = [value % (1 << 8 * first.itemsize) for value in history]
    return np.array(wrapped, unsigned(first).dtype).view(first.dtype)


def _swaps(first: Array, expected: Array, values: Array) -> Array:
    """The same for compare-and-swaps. Most of a queue's fail, so this looks for the next that does not."""
    history, served = first.repeat(values.size + 1), 0
    changes = expected != values
    while served < values.size:
        ahead, held = slice(served, served + _LOOK_AHEAD), history[served]
        succeeds = (expected[ahead] == held) & changes[ahead]
        last = served + (int(succeeds.argmax()) if succeeds.any() else succeeds.size - 1)
        history[served : last + 1] = held
        history[last + 1] = values[last] if expected[last] == held else held
        served = last + 1
    return history
