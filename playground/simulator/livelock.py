"""Detects a `while` loop that will never end, so that a trace need not run it up to the limit."""

from __future__ import annotations

import numpy as np

from playground.analysis.loops import exits
from playground.analysis.slices import backward_slice
from playground.ir import ops
from playground.ir.numerics import unsigned
from playground.ir.program import Program
from playground.ir.types import Array
from playground.ir.values import Variable
from playground.ir.walk import view_of, walk

from .machine import Machine

# Once in this many iterations, the loop's variables are compared with those of the iteration before.
_PERIOD = 256


class LivelockDetector:
    def __init__(self, program: Program, loop: ops.Loop) -> None:
        self._variables = _deciding_variables(program, loop)
        self._before: list[Array] = []

    def is_reached(self, m: Machine, iteration: int) -> bool:
        """Whether some thread's last iteration changed nothing that decides when it leaves."""
        if self._variables is None or m.out_of_step or iteration % _PERIOD not in (_PERIOD - 1, 0):
            return False
        before, self._before = self._before, [unsigned(m[variable]) for variable in self._variables]
        stuck = m.active
        for old, new in zip(before, self._before, strict=False):
            stuck = stuck & (old == new).all(axis=tuple(range(2, new.ndim)))
        return iteration % _PERIOD == 0 and bool(np.any(stuck))


def _deciding_variables(program: Program, loop: ops.Loop) -> list[Variable] | None:
    """The variables that the loop's exit depends on. None if it also depends on other threads or on writable
    memory."""
    deciding = backward_slice(program.dependence, exits(loop.body)).kept.intersection(walk(loop.body))
    for op in deciding:
        view = view_of(op)
        may_change = view and (view.space != "global" or not program.written.isdisjoint(view.buffers))
        if may_change or isinstance(op, ops.ThreadOp | ops.CallCpp):
            return None
    declared = {op.variable for op in deciding if isinstance(op, ops.Declare)}
    return list({op.variable for op in deciding if isinstance(op, ops.Assign)} - declared)
