"""A matmul of any dtype and shape, in plain multiply-adds."""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import ops
from playground.ir.control import counting
from playground.ir.layout import Bit, Layout, bits_of, log2
from playground.ir.values import Value

from ..registers import TileRegisters
from .operands import RegisterOperand


def fma_matmul(
    registers: TileRegisters,
    op: ops.Mma,
    layout: Layout,
    left: RegisterOperand,
    right: RegisterOperand,
    start: Value,
) -> Value:
    """Both operands go to shared memory, and each thread adds one outer product for each k.

    A few k are taken at a time, so that both operands are read as vectors.
    """
    b, rank, depth = registers.b, len(layout.shape), op.a.shape[-1]
    run = min(depth, VECTOR_BYTES // start.dtype.itemsize)
    total = b.variable("matmul", registers.spread(start, layout))
    stored = []
    for operand, k_axis in ((left, rank - 1), (right, rank - 2)):
        shape = operand.layout.shape
        weights = {bit: 1 << position for position, bit in enumerate(bits_of(shape))}
        memory = registers.scratch(operand.value.dtype, math.prod(shape), "operand")
        registers.store_shared(operand.value, operand.layout, memory, weights)
        line = layout.without([bit for bit in layout.bits if bit.axis == k_axis])
        lines = replace(line, registers=(*(Bit(k_axis, n) for n in range(log2(run))), *line.registers))
        stored.append((memory, weights, line, lines, run * math.prod(shape[k_axis + 1 :])))
    with counting(b, "step", b.index(depth // run), stoppable=False) as step:
        factors = []
        for memory, weights, line, lines, stride in stored:
            loaded = b.cast(registers.load_shared(lines, memory, weights, b.times(step, stride)), start.dtype)
            each_k = [registers.pick(loaded, range(k, lines.register_count, run)) for k in range(run)]
            factors.append([registers.convert(values, line, layout) for values in each_k])
        so_far = b.read(total)
        for pair in zip(*factors, strict=True):
            if start.dtype.is_float:
                so_far = b.apply("fma", *pair, so_far)
            else:
                so_far = b.apply("add", b.apply("mul", *pair), so_far)
        b.emit(ops.Assign, total, so_far)
    return b.read(total)
