"""Frees a window's address from the check of its tile index, where that is safe.

After a fault, the first tile stands in for one that is out of range, so that no origin is negative or wraps
round. If an index can do neither, the window's mask is enough, and the access need not wait for the check.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.ranges import for_any_launch
from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.values import Value


def drop_stand_ins(program: Program) -> Program:
    checked = {op.condition for op in program.all_ops if isinstance(op, ops.Check) and op.kind == "tile"}
    if not checked:
        return program
    body = _Unguarding(program, checked).rewritten(program.body)
    remove_dead_code(body)
    return replace(program, body=body)


class _Unguarding(Rewriter):
    def __init__(self, program: Program, checked: set[Value]) -> None:
        super().__init__(IRBuilder(program.span, "tile", program.index_dtype))
        self.checked, self.ranges = checked, for_any_launch(program)

    def visit(self, op: ops.Op) -> None:
        if isinstance(op, ops.LoadTile | ops.StoreTile):
            origin = tuple(map(self.unguarded, op.window.origin, op.window.shape))
            op = replace(op, window=replace(op.window, origin=origin))
        super().visit(op)

    def unguarded(self, origin: Value, length: int) -> Value:
        makers, guarded, step = self.b.makers, origin, 1
        match makers.get(origin):
            case ops.Elementwise(_, "mul", (factor, Value(constant=int() as step))):
                guarded = factor
        match makers.get(guarded):
            case ops.Elementwise(_, "select", (exists, index, _)) if exists in self.checked:
                low, high = self.ranges.of(index)
                if low >= 0 and high * step + length - 1 <= origin.dtype.highest:
                    return self.b.times(index, step)
        return origin
