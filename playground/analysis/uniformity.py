"""Uniformity analysis: the largest group of threads that agree on each value, and on reaching each op."""

from __future__ import annotations

from enum import IntEnum

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import operands, regions, result_of, view_of


class Uniformity(IntEnum):
    GRID = 0
    BLOCK = 1
    WARP = 2
    THREAD = 3


def _special(name: str) -> Uniformity:
    if name.startswith("blockIdx"):
        return Uniformity.BLOCK
    if name.startswith(("blockDim", "gridDim", "dynamic_shared")):
        return Uniformity.GRID
    return Uniformity.WARP if name == "warp" else Uniformity.THREAD


class Uniformities:
    """Threads that have returned do not count: they take no further part in anything."""

    def __init__(self, program: Program) -> None:
        self._program = program
        # Values and variables, and for each loop or block how far its jumps agree.
        self._levels: dict[Value | ops.JumpTarget, Uniformity] = {}
        self._control: dict[ops.Op, Uniformity] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(program.body, Uniformity.GRID)

    def of(self, value: Value | ops.JumpTarget) -> Uniformity:
        return self._levels.get(value, Uniformity.GRID)

    def control(self, op: ops.Op) -> Uniformity:
        """The largest group whose live threads all reach `op` together."""
        return self._control[op]

    def _raise_to(self, value: Value | ops.JumpTarget, level: Uniformity) -> None:
        if level > self.of(value):
            self._levels[value] = level
            self._changed = True

    def _visit(self, region: ops.Region, control: Uniformity) -> None:
        for op in region:
            self._control[op] = control
            level = max((self.of(value) for value in operands(op)), default=Uniformity.GRID)
            if isinstance(op, ops.Assign):
                self._raise_to(op.variable, max(level, control))
            elif isinstance(op, ops.Break | ops.Continue):
                self._raise_to(op.target, control)
            elif (result := result_of(op)) is not None:
                self._raise_to(result, self._result_level(op, level))
            jumps = self.of(op.target) if isinstance(op, ops.For | ops.Loop | ops.Block) else Uniformity.GRID
            for inner in regions(op):
                self._visit(inner, max(control, level, jumps))

    def _result_level(self, op: ops.Op, from_operands: Uniformity) -> Uniformity:
        if isinstance(op, ops.Special):
            return _special(op.name)
        if isinstance(op, ops.BarrierVote | ops.PipelineWait):
            return Uniformity.BLOCK
        if isinstance(op, ops.Collective) and op.mode == "reduce":
            return Uniformity.BLOCK if op.group == "block" else Uniformity.WARP
        if isinstance(op, ops.Vote):
            return max(Uniformity.WARP, self.of(op.lanes))
        if isinstance(op, ops.CallCpp) and self._program.track == "simt":
            return Uniformity.THREAD
        view = view_of(op)
        changing = view is not None and (
            view.space != "global" or not self._program.written.isdisjoint(view.buffers)
        )
        # Any other op with no operands takes its result from the hardware, as a clock or a lane's id does.
        reads_hardware = not operands(op) and not isinstance(op, ops.Iota | ops.Table)
        if changing or reads_hardware or isinstance(op, ops.Atomic | ops.ThreadOp):
            return Uniformity.THREAD if self._program.stage == "thread" else Uniformity.BLOCK
        return from_operands
