"""Follows garbage from an unassigned variable, an idle shuffle lane or C++'s signed overflow, to where it
is used.

Valid kernels often compute with such values and then discard the result, so only an effect counts.
"""

from __future__ import annotations

import numpy as np

from playground.ir import ops
from playground.ir.walk import operands

from . import explain
from .flatten import Branch, LoopEntry, Step
from .lanes import both
from .machine import Machine

_NOWHERE = np.zeros((1, 1), bool)


def follow(m: Machine, step: Step) -> None:
    """Runs before each step while any value is undefined."""
    op = step.op if isinstance(step, Branch) else step.loop.op if isinstance(step, LoopEntry) else step
    if not isinstance(op, ops.Op) or isinstance(op, ops.Declare):
        return
    inputs = [op.value] if isinstance(op, ops.Assign) else list(operands(op))
    if isinstance(op, ops.Shuffle):
        # The handler moves the marks between lanes along with the values.
        inputs = [op.lanes, op.selector]
    marks = [(position, m.undefined[value]) for position, value in enumerate(inputs) if value in m.undefined]
    mask = _NOWHERE
    for position, mark in marks:
        if isinstance(op, ops.Elementwise) and op.name == "select" and position and not op.operands[0].shape:
            mask = mask | (mark.mask & (m[op.operands[0]] == (position == 1)))
        else:
            mask = mask | mark.mask
    if isinstance(op, ops.Pure | ops.Assign):
        target = op.variable if isinstance(op, ops.Assign) else op.result
        if marks or target in m.undefined:
            m.mark_undefined(target, mask, marks[0][1].origin if marks else op)
    elif marks:
        origin = marks[0][1].origin
        case = m.overflows.get(origin, "")
        m.fault(op, both(m.active, mask), lambda at: explain.undefined_use(origin, op.span, m.who(at), case))
