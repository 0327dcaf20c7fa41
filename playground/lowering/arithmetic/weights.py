"""Leaves the last steps of a softmax's running sum until after its loop.

    for j in steps:                                     for j in steps:
        weight = weight * shrink + sum(p, axis=1)   =>      parts = parts * shrink + (sums within a thread)
                                                        weight = sum(parts, axis=1)

Four lanes share a row of a matmul's result, and so may four warps if there are few rows. Each keeps a part of
the sum, so that an iteration needs no shuffle or barrier for it. Only the order of the additions changes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from playground.analysis.loops import innermost_loop
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Type, f32, is_power_of_two
from playground.ir.values import Value, Variable, constant

from .passes import ArithmeticPass

# In each group of 8 columns, a lane holds 2 neighbours.
_LANES, _NEIGHBOURS = 4, 2
# With fewer rows than this, the warps of a block share out the columns.
_ROWS_OF_FOUR_WARPS = 64
_EXPONENTIALS = ("exp", "exp2", "exp2_ftz", "exp2_scaled", "exp_approx")


class _RunningSum(NamedTuple):
    reduction: ops.Reduce
    shrink: Value
    # The ops that the sum passes through in its loop.
    read: ops.Op
    assign: ops.Assign
    parts: Variable


def postpone_weights(program: Program) -> Program:
    if not (program.has(ops.Mma) and program.has(ops.Reduce)):
        return program
    postponing = _Postponing(program)
    return postponing.run() if postponing.sums else program


class _Postponing(ArithmeticPass):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.users = program.dependence.users
        self.partial_sums: dict[ops.Op, Value] = {}
        assigns = (op for op in program.all_ops if isinstance(op, ops.Assign))
        self.sums = {op.variable: found for op in assigns if (found := self._running_sum(op))}

    def visit(self, op: ops.Op) -> None:
        b = self.b
        for each in self.sums.values():
            if op is each.reduction:
                self.partial_sums[op] = self._partial_sums(each.reduction.source, each.parts)
        if not isinstance(op, ops.Declare | ops.Assign | ops.Read) or op.variable not in self.sums:
            super().visit(op)
            return
        reduction, shrink, read, assign, parts = self.sums[op.variable]
        if op is assign:
            shrunk = b.apply("mul", b.read(parts), b.reshape(shrink, (parts.shape[0], 1)))
            b.emit(ops.Assign, parts, b.apply("add", shrunk, self.partial_sums[reduction]))
        elif isinstance(op, ops.Declare):
            self.keep(replace(op, variable=parts))
        elif isinstance(op, ops.Assign):
            b.emit(ops.Assign, parts, constant(0, f32, parts.shape))
        elif op is not read:
            total = b.make(ops.Reduce, Type(f32, (parts.shape[0], 1)), b.read(parts), 1, "add")
            b.emit(ops.Reshape, op.result, total)

    def _partial_sums(self, terms: Value, parts: Variable) -> Value:
        (rows, columns), warps = terms.shape, parts.shape[1] // _LANES
        sums = self.b.reshape(
            terms, (rows, warps, columns // (warps * _LANES * _NEIGHBOURS), _LANES, _NEIGHBOURS)
        )
        for axis in (4, 2):
            shape = (*sums.shape[:axis], 1, *sums.shape[axis + 1 :])
            sums = self.b.make(ops.Reduce, Type(f32, shape), sums, axis, "add")
        return self.b.reshape(sums, parts.shape)

    def _unshaped(self, value: Value) -> Value:
        while isinstance(maker := self.maker(value), ops.Reshape):
            value = maker.source
        return value

    def _operands_in_any_order(self, value: Value, name: str) -> list[tuple[Value, ...]]:
        maker = self.maker(value)
        if isinstance(maker, ops.Elementwise) and maker.name == name and len(self.users[value]) == 1:
            return [maker.operands, maker.operands[::-1]]
        return []

    def _running_sum(self, assign: ops.Assign) -> _RunningSum | None:
        variable, loop = assign.variable, innermost_loop(self.program, assign)
        if loop is None or variable.dtype is not f32 or assign not in loop.body:
            return None
        for shrunk, added in self._operands_in_any_order(assign.value, "add"):
            for old, shrink in self._operands_in_any_order(shrunk, "mul"):
                match self.maker(old), self.maker(self._unshaped(added)):
                    case ops.Read(_, source) as read, ops.Reduce(_, terms, 1, "add") as reduction if (
                        source is variable
                        and len(self.users[old]) == 1
                        and len(terms.shape) == 2
                        and all(map(is_power_of_two, terms.shape))
                        and shrink.shape
                        and terms.shape[1] >= _LANES * _NEIGHBOURS
                        and any(
                            isinstance(op, ops.Mma) and op.result.shape == terms.shape for op in loop.body
                        )
                        and self._never_grows(shrink)
                        and self._starts_at_zero(variable, loop, (read, assign))
                    ):
                        rows, groups = terms.shape[0], terms.shape[1] // (_LANES * _NEIGHBOURS)
                        warps = min(groups, max(_ROWS_OF_FOUR_WARPS // rows, 1), 4)
                        parts = Variable(Type(f32, (rows, warps * _LANES)), variable.name)
                        return _RunningSum(reduction, shrink, read, assign, parts)
        return None

    def _never_grows(self, shrink: Value) -> bool:
        """Whether it is `exp(top - max(top, ...))`. An infinite factor would turn a part of zero into NaN."""
        power = self.maker(self._unshaped(shrink))
        if not (isinstance(power, ops.Elementwise) and power.name in _EXPONENTIALS):
            return False
        match self.maker(power.operands[0]):
            case ops.Elementwise(_, "sub", (old, new)):
                larger = self.maker(new)
                return isinstance(larger, ops.Elementwise) and larger.name == "max" and old in larger.operands
        return False

    def _starts_at_zero(self, variable: Variable, loop: ops.Op, update: tuple[ops.Op, ...]) -> bool:
        """Whether the loop has no other use of it, and all else that is assigned to it is zero."""
        others = [op for op in self.users[variable] if op not in update]
        return not any(
            loop in self.program.dependence.around(op)
            or (isinstance(op, ops.Assign) and op.value.constant != 0)
            for op in others
        )
