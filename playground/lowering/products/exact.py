"""A matrix product of any dtype and shape, in plain multiply-adds."""

from __future__ import annotations

import math

from playground.ir import ops
from playground.ir.layout import Layout, bits_of
from playground.ir.types import Type
from playground.ir.values import Value, Variable

from ..registers import Registers
from .operands import Held


def exact_product(
    registers: Registers, op: ops.Mma, layout: Layout, left: Held, right: Held, start: Value
) -> Value:
    """Both operands go to shared memory, and each thread adds one outer product for each k."""
    b, rank = registers.b, len(layout.shape)
    total = Variable(Type(start.dtype, (layout.register_count,)), "product")
    b.emit(ops.Declare, total)
    b.emit(ops.Assign, total, registers.spread(start, layout))
    stored = []
    for operand, k_axis in ((left, rank - 1), (right, rank - 2)):
        shape = operand.layout.shape
        weights = {bit: 1 << position for position, bit in enumerate(bits_of(shape))}
        memory = registers.scratch(operand.value.dtype, math.prod(shape), "operand")
        registers.store_shared(operand.value, operand.layout, memory, weights)
        line = layout.without([bit for bit in layout.bits if bit.axis == k_axis])
        stored.append((memory, weights, line, math.prod(shape[k_axis + 1 :])))
    k = Value(Type(b.index_dtype), "k")
    with b.inside([]) as body:
        factors = [
            registers.convert(
                b.cast(registers.load_shared(line, memory, weights, b.times(k, stride)), start.dtype),
                line,
                layout,
            )
            for memory, weights, line, stride in stored
        ]
        so_far = b.make(ops.Read, total.type, total)
        updated = (
            b.apply("fma", *factors, so_far)
            if start.dtype.is_float
            else b.apply("add", b.apply("mul", *factors), so_far)
        )
        b.emit(ops.Assign, total, updated)
    b.emit(ops.For, ops.Target(), k, b.index(0), b.index(op.a.shape[-1]), b.index(1), body, stoppable=False)
    return b.make(ops.Read, total.type, total)
