"""The range analysis under a translation's assumptions. It tells where a plain operator is right.

Sizes are taken to be at most 2**28, and block indices at most 2**18. Arithmetic that only leads to an index
or a comparison of indices is taken not to overflow: where it does, the original has gone wrong too.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from playground.analysis.intervals import Interval
from playground.analysis.ranges import Ranges
from playground.analysis.slices import data_slice, forward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import defined, operands, place_of

from .nodes import LoadPart, StorePart, used

_SIZES = Interval(0, 2**28)
_GRID_SIDES = Interval(1, 2**18 + 1)
_LAUNCHES = {"dynamic_shared_bytes": _SIZES, **{f"gridDim.{axis}": _GRID_SIDES for axis in "xyz"}}
_GROWING = ("add", "sub", "mul", "neg")
_PASSING = (*_GROWING, "min", "max", "select")
_COMPARING = ("eq", "ne", "lt", "le", "gt", "ge")
_COMPUTING = (ops.Pure, ops.Assign, ops.Declare, ops.For)


class AssumedRanges(Ranges):
    def __init__(self, program: Program, body: ops.Region) -> None:
        program = replace(program, body=body)
        loaded = [value for op in program.all_ops if not isinstance(op, _COMPUTING) for value in defined(op)]
        # What comes from memory or from other threads, and so may be anything.
        self.data = forward_slice(body, loaded, _data_inputs)
        observed = [value for op in program.all_ops for value in _observed_by(op)]
        exact = data_slice(program.dependence, observed, lambda op: used(op) if _passes_on(op) else ()).needed
        indices = {op.result for op in program.all_ops if isinstance(op, ops.Elementwise) and _may_index(op)}
        sizes = {size: _SIZES for view in program.arrays.values() for size in view.shape + view.strides}
        super().__init__(program, None, _LAUNCHES | sizes, never_overflow=indices - exact - self.data)

    def inherit(self, new: Value, old: Value) -> None:
        if old in self._known:
            self._known.setdefault(new, self._known[old])

    def is_natural(self, value: Value) -> bool:
        return not value.dtype.is_float and self.of(value).low >= 0

    def is_below(self, value: Value, limit: int) -> bool:
        return self.is_natural(value) and self.of(value).high < limit


def _may_index(op: ops.Elementwise) -> bool:
    return op.name in _GROWING and op.result.dtype.kind == "signed" and op.result.dtype.bits >= 32


def _data_inputs(op: ops.Op) -> list[Value]:
    """A select gives one of its arms, whatever its condition comes from."""
    return used(op)[1:] if isinstance(op, ops.Elementwise) and op.name == "select" else used(op)


def _passes_on(op: ops.Op) -> bool:
    """Whether an op needs its operands to be exact only if its own result must be."""
    return isinstance(op, ops.Assign | ops.Read) or (isinstance(op, ops.Elementwise) and op.name in _PASSING)


def _observed_by(op: ops.Op) -> list[Value]:
    """The operands that must be exact: all but indices, the bounds of loops, and what is only compared."""
    if _passes_on(op) or isinstance(op, ops.For) or getattr(op, "name", "") in _COMPARING:
        return []
    place = op.at if isinstance(op, LoadPart | StorePart) else place_of(op)
    return list(Counter(used(op)) - Counter(operands(place)))
