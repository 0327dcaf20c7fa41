"""Recovers how a row, a slice or a transpose was cut from its array, since cuTile cannot index by strides.

The IR has only an offset and strides. They are sums and products of the array's own strides, each of which
is a value of its own as long as none is known to be one.
"""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.values import Value, View


@dataclass(frozen=True)
class Cut:
    array: View
    # For each axis of the array, the index of the view's first element.
    corner: tuple[Value, ...]
    # For each axis of the view, the array's axis that it runs along, and its step.
    axes: tuple[int, ...]
    steps: tuple[Value, ...]

    def indices(self, b: IRBuilder, within_view: tuple[Value, ...]) -> tuple[Value, ...]:
        found = list(self.corner)
        for axis, step, index in zip(self.axes, self.steps, within_view, strict=True):
            moved = index if step.constant == 1 else b.apply("mul", index, step)
            found[axis] = moved if found[axis].constant == 0 else b.apply("add", found[axis], moved)
        return tuple(found)


def cut_of(b: IRBuilder, view: View, array: View) -> Cut | None:
    """None if the view depends on the path that led to it."""

    def terms(value: Value) -> list[tuple[int, Value]]:
        """The axes whose strides it is a sum of multiples of, and the multipliers."""
        if value in array.strides:
            return [(array.strides.index(value), b.index(1))]
        match b.makers.get(value):
            case ops.Elementwise(_, "add", (left, right)):
                first, second = terms(left), terms(right)
                return first + second if first and second else []
            case ops.Elementwise(_, "mul", (left, right)):
                pairs = (left, right), (right, left)
                return [(axis, b.times(other, n)) for part, other in pairs for axis, n in terms(part)]
        return []

    offset, strides = terms(view.offset), [terms(stride) for stride in view.strides]
    if not (offset or view.offset.constant == 0) or any(len(each) != 1 for each in strides):
        return None
    corner = [b.index(0)] * array.rank
    for axis, start in offset:
        corner[axis] = b.plus(corner[axis], start)
    return Cut(array, tuple(corner), tuple(s[0][0] for s in strides), tuple(s[0][1] for s in strides))
