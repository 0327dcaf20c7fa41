"""Finds the gathers and scatters that give each element to the same position of their tiles.

    x[row + i + arange(1024)]       where `i` is a multiple of 1024, and `row` does not change

In every such access, the element at `offset` has the position `(offset - row) % 1024`. With one layout, the
same thread then loads and stores it, and needs no barrier in between.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Access, Value

from .boxes import Boxes
from .progressions import Progressions


class Positions:
    def __init__(self, program: Program, progressions: Progressions) -> None:
        self._dependence, self._progressions = program.dependence, progressions
        self._boxes = Boxes(program, progressions)

    def key(self, access: Access) -> Hashable | None:
        """Is equal for two accesses to one array that agree on every element's position."""
        view, (index, *others) = access.view, access.indices
        if others or view.strides[0].constant != 1 or view.offset.constant != 0 or len(view.buffers) > 1:
            return None
        steps, length = self._progressions.of(index).steps, math.prod(index.shape)
        is_a_run = set(steps) == {1 << bit for bit in range(len(steps))}
        if not is_a_run or (form := self._boxes.affine(index, ignoring_wraps=True)) is None:
            return None
        start = {
            factors: coefficient % length
            for factors, coefficient in form.base.terms.items()
            if coefficient * math.prod(map(self._divisor, factors)) % length
        }
        is_fixed = all(self._never_changes(factor) for factors in start for factor in factors)
        return (steps, frozenset(start.items())) if is_fixed else None

    def _divisor(self, factor: Value) -> int:
        return 1 if factor.shape else self._progressions.divisor(factor)

    def _never_changes(self, value: Value) -> bool:
        places = (
            each for op in self._dependence.sources[value] for each in (op, *self._dependence.around(op))
        )
        return not any(isinstance(op, ops.For | ops.Loop) for op in places)
