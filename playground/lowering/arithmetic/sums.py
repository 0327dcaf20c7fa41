"""Adds on the tensor cores: `acc + mma(x, y, zeros)` becomes `mma(x, y, acc)`.

The two differ only in the order of the sum. The second needs no registers for the product, and lets a loop
start its next matmul before this one has ended.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value

from .passes import ArithmeticPass


def fuse_sums(program: Program) -> Program:
    if not any(isinstance(op, ops.Mma) and op.accumulator.constant == 0 for op in program.all_ops):
        return program
    fusion = _SumFusion(program)
    fused = fusion.run()
    return fused if fusion.has_fused else program


class _SumFusion(ArithmeticPass):
    has_fused = False

    def visit(self, op: ops.Op) -> None:
        if isinstance(op, ops.Elementwise) and op.name == "add":
            for total, product in (op.operands, op.operands[::-1]):
                if self._can_start_a_sum(total) and (matmul := self._matmul_behind(product, op)):
                    self._fuse(op, matmul, total)
                    return
        super().visit(op)

    def _can_start_a_sum(self, total: Value) -> bool:
        """A bias is better added afterwards, when its load has had time to arrive."""
        return bool(total.shape) and not isinstance(self.maker(total), ops.Broadcast)

    def _matmul_behind(self, product: Value, user: ops.Op) -> ops.Mma | None:
        """The matmul from zero that gives this value, if only this user needs it, in the same region."""
        dependence, maker = self.program.dependence, self.maker(product)
        if maker is None or dependence.users[product] != [user]:
            return None
        if dependence.parents.get(maker) is not dependence.parents.get(user):
            return None
        if isinstance(maker, ops.Reshape):
            return self._matmul_behind(maker.source, maker)
        return maker if isinstance(maker, ops.Mma) and maker.accumulator.constant == 0 else None

    def _fuse(self, addition: ops.Elementwise, matmul: ops.Mma, total: Value) -> None:
        b, result = self.b, addition.result
        inner = result if result.shape == matmul.result.shape else Value(matmul.result.type)
        self.keep(replace(matmul, result=inner, accumulator=b.reshape(total, inner.shape)))
        if inner is not result:
            b.emit(ops.Reshape, result, inner)
        self.has_fused = True
