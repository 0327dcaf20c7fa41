"""The instructions on which mma.h builds `wmma`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from playground.frontend.core import fragments
from playground.ir import ops
from playground.ir.matrix_instructions import fragment_depth
from playground.ir.types import WARP_SIZE, Type, i64
from playground.ir.values import FALSE, TRUE, Field, Value

from .. import nodes
from ..errors import Unsupported
from .table import Call, dtype_of, intrinsic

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


@intrinsic("__pg_suits_ldmatrix")
def _suits_ldmatrix(call: Call, pointer: object, span: Value) -> Value:
    """Whether it points into a shared array of its own dtype that is known to have room for `span` elements.
    After a fault, ldmatrix reads from the start of the array."""
    pointee = call.function.parameters[0].type
    assert isinstance(pointee, nodes.PointerType)
    with suppress(Unsupported), call.b.inside([]):
        view, _ = call.reader.view(pointer, dtype_of(pointee.pointee))
        has_room = span.constant is not None and span.constant <= (view.shape[0].constant or 0)
        return TRUE if view.space == "shared" and has_room else FALSE
    return FALSE


@intrinsic("__pg_load_operand")
def _load_operand(
    call: Call, pointer: object, span: Value, stride: Value, is_left: Value, is_dense: Value
) -> tuple[Value, ...]:
    """As a Python kernel's `fragment.load_a` or `load_b`, which use ldmatrix where they can."""
    b, leaves = call.b, call.function.result.leaves
    array, first = call.reader.view(pointer, dtype := dtype_of(leaves[0].type))
    depth, first = fragment_depth(dtype), b.cast(first, i64)
    shape, steps = (len(leaves) * WARP_SIZE // depth, depth), (b.index(stride), b.index(1))
    steps = steps if is_dense.constant else steps[::-1]
    if not is_left.constant:
        shape, steps = shape[::-1], steps[::-1]
    fits = b.both(b.apply("ge", first, 0), b.apply("le", first, b.apply("sub", array.shape[0], span)))
    b.check(fits, "slice", ("this fragment starts at ", Field(first), f", and reaches outside {array.name}"))
    view = replace(array, offset=b.index(first), shape=tuple(map(b.index, shape)), strides=steps, valid=fits)
    kind = fragments.LEFT if is_left.constant else fragments.RIGHT
    registers = fragments.load(b, kind, view, (0, 0), shape, dtype).registers
    return tuple(b.make(ops.Pick, Type(dtype), registers, (n,)) for n in range(len(leaves)))
