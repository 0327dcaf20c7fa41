"""Finds the accesses in which each warp takes 32 aligned neighbours of one row, which one lane can claim.

    for j in range(threadIdx.x, width, blockDim.x):
        cache[slots[blockIdx.x], j] = ...

Lane `n` has the run's element `n`, and lane 0 takes part whenever any lane does. So two warps collide in a
run just when their first lanes do, and the lanes of one warp never collide.
"""

from __future__ import annotations

from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import WARP_SIZE, Dim3
from playground.ir.values import Value
from playground.ir.walk import operands, walk


class WarpRows:
    def __init__(self, program: Program, block: Dim3) -> None:
        self._program, self._uniformities = program, Uniformities(program)
        self._has_whole_warps = program.stage == "thread" and block[0] % WARP_SIZE == 0

    def covers(self, op: ops.Op) -> bool:
        if not (self._has_whole_warps and isinstance(op, ops.MemoryOp) and op.access.indices):
            return False
        *row, column = op.access.indices
        if not (op.access.mask.constant and all(map(self._is_uniform, row)) and self._follows_lanes(column)):
            return False
        jumps = (jump for jump in self._program.all_ops if isinstance(jump, ops.JUMPS))
        if any(self._uniformities.control(jump) > Uniformity.WARP for jump in jumps):
            return False
        return all(self._keeps_first_lanes(outer, op) for outer in self._program.dependence.around(op))

    def _maker(self, value: Value) -> ops.Op | None:
        """What computes it, but for casts that keep every bit."""
        maker = next(iter(self._program.dependence.sources[value]), None) if value.constant is None else None
        if isinstance(maker, ops.Elementwise) and maker.name == "cast":
            source = maker.operands[0]
            is_exact = (
                source.dtype.is_integer and value.dtype.is_integer and source.dtype.bits <= value.dtype.bits
            )
            return self._maker(source) if is_exact else None
        return maker

    def _is_uniform(self, value: Value) -> bool:
        return not value.shape and self._uniformities.of(value) <= Uniformity.WARP

    def _is_whole_warps(self, value: Value) -> bool:
        """Whether it is a multiple of 32, and the same in all lanes."""
        match self._maker(value):
            case ops.Special(_, "blockDim.x"):
                return True
            case ops.Elementwise(_, "mul", factors):
                return self._is_uniform(value) and any(map(self._is_whole_warps, factors))
        return value.dtype.is_integer and value.constant is not None and value.constant % WARP_SIZE == 0

    def _follows_lanes(self, value: Value) -> bool:
        """Whether it is the lane's number plus such a multiple."""
        match self._maker(value):
            case ops.Special(_, "threadIdx.x" | "position.x"):
                return True
            case ops.For(start=start, step=step):
                return self._follows_lanes(start) and self._is_whole_warps(step)
            case ops.Elementwise(_, "add", (a, b)):
                return any(self._is_whole_warps(x) and self._follows_lanes(y) for x, y in ((a, b), (b, a)))
        return False

    def _keeps_first_lanes(self, outer: ops.Op, op: ops.Op) -> bool:
        if all(map(self._is_uniform, operands(outer))):
            return True
        if isinstance(outer, ops.If):
            return op in walk(outer.then) and self._holds_in_first_lanes(outer.condition)
        if not isinstance(outer, ops.For):
            return False
        step = self._maker(outer.step)
        goes_up = (outer.step.constant or 0) > 0 or isinstance(step, ops.Special)
        return goes_up and self._follows_lanes(outer.index) and self._is_uniform(outer.stop)

    def _holds_in_first_lanes(self, condition: Value) -> bool:
        match self._maker(condition):
            case ops.Elementwise(_, "lt" | "le", (low, high)) if self._follows_lanes(low):
                return self._is_uniform(high)
            case ops.Elementwise(_, "and", tests):
                return all(map(self._holds_in_first_lanes, tests))
        return self._is_uniform(condition)
