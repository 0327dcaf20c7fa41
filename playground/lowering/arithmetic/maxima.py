"""Takes the maximum of a matmul's result before that is rounded, as it is in `q @ k.T`.

Rounding keeps the order of numbers, so `max(round(x))` is exactly `round(max(x))`. A softmax then need not
wait for the rounding of all its scores, which can overlap their exponentials.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value

from .passes import ArithmeticPass


def hasten_maxima(program: Program) -> Program:
    if not (program.has(ops.Mma) and program.has(ops.Reduce)):
        return program
    hastening = _Hastening(program)
    return hastening.run() if any(map(hastening.steps_before, program.all_ops)) else program


def keeps_the_order(op: ops.Op | None) -> bool:
    """Whether it is a conversion between floats, or scales by a positive constant."""
    match op:
        case ops.Elementwise(result, "cast", (source,)):
            return all(value.dtype.is_float and value.dtype.bits >= 16 for value in (result, source))
        case ops.Elementwise(result, "mul" | "div", (_, factor)):
            return result.dtype.is_float and not factor.shape and 0 < (factor.constant or 0) < math.inf
    return False


class _Hastening(ArithmeticPass):
    def steps_before(self, op: ops.Op) -> list[ops.Elementwise]:
        """For a maximum: the ops that lead to it from a matmul, if they round and keep the order."""
        if not (isinstance(op, ops.Reduce) and op.combine == "max"):
            return []
        steps, maker = list[ops.Elementwise](), self.maker(op.source)
        while isinstance(maker, ops.Elementwise) and keeps_the_order(maker):
            steps.insert(0, maker)
            maker = self.maker(maker.operands[0])
        rounds = any(step.result.dtype.is_half for step in steps)
        return steps if rounds and isinstance(maker, ops.Mma) else []

    def visit(self, op: ops.Op) -> None:
        if not (steps := self.steps_before(op)):
            super().visit(op)
            return
        assert isinstance(op, ops.Reduce)
        source, shape = steps[0].operands[0], op.result.shape
        self.keep(replace(op, result=(top := Value(source.type.reshaped(shape))), source=source))
        for step in steps:
            top = self.b.raw(step.name, step.result.type.reshaped(shape), top, *step.operands[1:])
        self.b.emit(ops.Elementwise, op.result, "cast", (top,))
