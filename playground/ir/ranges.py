"""The interval that each integer is sure to lie in, from which bounds checks can be dropped or halved."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product

from . import ops
from .program import Program
from .targets import BLOCK_EXTENTS, GRID_EXTENTS, LARGEST_NARROW_INDEX
from .types import WARP_SIZE, Dim3, i32
from .values import Value

Interval = tuple[int, int]

# Their extremes lie at the corners; for the last two, once the right operand is known to be positive.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "floor_div": operator.floordiv,
    "shr": lambda value, count: value >> min(count, 64),
}


class Ranges:
    def __init__(self, program: Program, block: Dim3 | None) -> None:
        self._block, self._narrow = block, program.index_dtype is i32 and program.track == "simt"
        self._known: dict[Value, Interval] = {
            extent: (0, int(extent.dtype.highest))
            for view in program.arrays.values()
            for extent in view.shape
        }
        for op in program.all_ops:
            if isinstance(op, ops.Special):
                self._note(op.result, self._special(op.name))
            elif isinstance(op, ops.Elementwise) and all(
                v.dtype.is_integer for v in (op.result, *op.operands)
            ):
                self._note(op.result, _computed(op.name, [self.of(operand) for operand in op.operands]))
            elif isinstance(op, ops.For):
                start, stop, step = map(self.of, (op.start, op.stop, op.step))
                if step[0] >= 0 or step[1] <= 0:
                    self._note(op.index, (start[0], stop[1] - 1) if step[0] >= 0 else (stop[0] + 1, start[1]))

    def of(self, value: Value) -> Interval:
        if value.constant is not None:
            return int(value.constant), int(value.constant)
        return self._known.get(value) or (int(value.dtype.lowest), int(value.dtype.highest))

    def _note(self, value: Value, interval: Interval | None) -> None:
        # A result that might wrap could be anything.
        if interval is not None and interval[0] <= interval[1] and all(map(value.dtype.holds, interval)):
            self._known[value] = interval

    def _special(self, name: str) -> Interval | None:
        register, _, letter = name.partition(".")
        if not letter:
            return (0, WARP_SIZE - 1) if register in ("lane", "warp") else None
        axis = "xyz".index(letter)
        threads, blocks = (self._block or BLOCK_EXTENTS)[axis], GRID_EXTENTS[axis]
        if self._narrow and self._block:
            blocks = min(blocks, LARGEST_NARROW_INDEX // threads)
        return {
            "threadIdx": (0, threads - 1),
            "blockIdx": (0, blocks - 1),
            "position": (0, blocks * threads - 1),
            "blockDim": (threads if self._block else 1, threads),
            "gridDim": (1, blocks),
        }[register]


def _computed(name: str, operands: list[Interval]) -> Interval | None:
    left, right = operands[0], operands[-1]
    if name == "cast":
        return left
    if name == "floor_mod" and right[0] > 0:
        return 0, right[1] - 1
    if name == "and" and (tops := [high for low, high in operands if low >= 0]):
        return 0, min(tops)
    if name not in _MONOTONIC or right[0] < {"floor_div": 1, "shr": 0}.get(name, right[0]):
        return None
    corners = [_MONOTONIC[name](a, b) for a, b in product(left, right)]
    return min(corners), max(corners)
