"""The instruction on which mma.h builds `wmma`."""

from __future__ import annotations

from playground.frontend.core import fragments
from playground.ir.values import Value

from .table import Call, intrinsic

_SUMS = 4


@intrinsic("__pg_mma")
def _mma(call: Call, *elements: Value) -> tuple[Value, ...]:
    operands, sums = list(elements[:-_SUMS]), elements[-_SUMS:]
    # A lane holds twice as much of the left operand as of the right one.
    count = len(operands) // 3
    left, right = operands[:-count], operands[-count:]
    if left[0].dtype.is_integer:
        # wmma multiplies bytes 16 deep, and the instruction 32 deep.
        left, right = (side + [call.b.cast(0, side[0].dtype)] * len(side) for side in (left, right))
    return fragments.multiply_elements(call.b, left, right, sums)


@intrinsic("__pg_tf32")
def _round_to_tf32(call: Call, x: Value) -> Value:
    return call.b.round_to_tf32(x, ties_away=True)
