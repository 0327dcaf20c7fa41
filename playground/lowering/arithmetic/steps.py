"""Divides a loop's scalars by multiplying, where the loop does not change the divisor.

`tap, c = divmod(step, n)` takes longer than a step's matmuls, and the next copy waits for it. With
`m = (2^32 - 1) // n`, which is computed before the loop, the high word of `step * m` is the
quotient or one less.
"""

from __future__ import annotations

from playground.analysis.boxes import is_index_arithmetic
from playground.analysis.loops import innermost_loop
from playground.analysis.ranges import Ranges
from playground.analysis.slices import forward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Type, i32, u32
from playground.ir.values import Value
from playground.ir.walk import defined, operands, walk

from ..hoisting import hoisted
from .passes import ArithmeticPass, is_named


def divide_steps(program: Program) -> Program:
    changing: dict[ops.Op, set[Value]] = {}

    def pays(op: ops.Op) -> bool:
        if not is_named(op, "floor_div", "floor_mod", "trunc_div", "trunc_mod"):
            return False
        (dividend, divisor), loop = operands(op), innermost_loop(program, op)
        if loop is None or dividend.shape or divisor.shape or divisor.constant is not None:
            return False
        if loop not in changing:
            made = [
                value for each in walk([loop]) if not is_index_arithmetic(each) for value in defined(each)
            ]
            changing[loop] = forward_slice(loop.body, made, operands)
        return divisor.dtype in (i32, u32) and dividend in changing[loop] and divisor not in changing[loop]

    if not (divisions := list(filter(pays, program.all_ops))):
        return program
    ranges = Ranges(program, None)
    return _Multiplying(program, {op for op in divisions if ranges.of(operands(op)[1]).low >= 0}).run()


class _Multiplying(ArithmeticPass):
    def __init__(self, program: Program, divisions: set[ops.Op]) -> None:
        super().__init__(program)
        self.divisions = divisions
        self.reciprocals: dict[tuple[ops.Op | None, Value], Value] = {}

    def positive(self, divisor: Value) -> Value:
        return self.b.cast(self.b.apply("max", divisor, 1), u32)

    def visit(self, op: ops.Op) -> None:
        if isinstance(op, ops.For | ops.Loop):
            own = [each for each in walk(op.body) if each in self.divisions]
            for divisor in dict.fromkeys(
                operands(each)[1] for each in own if innermost_loop(self.program, each) is op
            ):
                positive = self.positive(hoisted(self.b, divisor, op.body))
                self.reciprocals[op, divisor] = self.b.raw(
                    "trunc_div", Type(u32), self.b.cast(2**32 - 1, u32), positive
                )
        if not (isinstance(op, ops.Elementwise) and op in self.divisions):
            super().visit(op)
            return
        b, (dividend, divisor), dtype = self.b, op.operands, op.result.dtype
        # A negative number has its bits flipped for the floor, and is negated for truncation.
        sign = b.apply("shr", dividend, 31) if dtype is i32 else b.cast(0, u32)
        correction = sign if op.name.startswith("trunc") else b.cast(0, dtype)
        size = b.cast(b.apply("sub", b.apply("xor", dividend, sign), correction), u32)
        positive, estimate = (
            self.positive(divisor),
            b.apply("mulhi", size, self.reciprocals[innermost_loop(self.program, op), divisor]),
        )
        is_low = b.apply("ge", b.apply("sub", size, b.apply("mul", estimate, positive)), positive)
        whole = b.cast(b.apply("add", estimate, b.cast(is_low, u32)), dtype)
        result = b.apply("sub", b.apply("xor", whole, sign), correction)
        if op.name.endswith("mod"):
            result = b.apply("sub", dividend, b.apply("mul", result, divisor))
        b.emit(ops.Elementwise, op.result, "select", (b.apply("ne", divisor, 0), result, b.cast(0, dtype)))
