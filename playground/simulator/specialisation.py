"""Runs the producer and the consumer warps of a specialised kernel as two concurrent groups.

Each side has its own place in the code, and runs until it must wait for the other. The producer is resumed
whenever it may be able to go on. So each copy starts as early as the kernel's waits allow, and since it also
ends as late as they allow, a missing wait on either side shows as a use of memory that is being copied to.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from playground.ir import hardware, ops
from playground.ir.values import Value

from .flatten import Fork
from .lanes import both, simplified
from .machine import Machine, Side, handles


@handles(Fork)
def _fork(m: Machine, step: Fork) -> None:
    is_consumer = m.chunk.thread < step.op.consumer_threads
    m.is_split = True
    m.other_side = Side(step.consumer.position, both(m.active, is_consumer), is_producer=False)
    m.active = both(m.active, ~is_consumer)


@handles(hardware.SetRegisters)
def _set_registers(m: Machine, op: hardware.SetRegisters) -> None:
    """The simulator has no limit on registers."""


def wait_for_other_side(m: Machine) -> bool:
    """Lets the other side run, and tries this step again afterwards. False if the other side cannot run."""
    if m.other_side is None or m.other_side.is_blocked or m.other_side.at_barrier:
        return False
    m.change_sides().is_blocked = True
    return True


def wake_other_side(m: Machine) -> bool:
    """Ends a step that the other side may have been waiting for."""
    if m.other_side is None or m.other_side.at_barrier:
        return False
    m.other_side.is_blocked = False
    if m.other_side.is_producer:
        m.position += 1
        m.change_sides()
        return True
    return False


def sync_with_other_side(m: Machine, op: ops.Op, pass_barrier: Callable[[Machine, Any], None]) -> bool:
    """A block barrier pairs with the other side's next one, wherever that is in the code."""
    other, own = m.other_side, m.active
    assert m.asynchrony is not None
    if other is None or other.at_barrier is None:
        if other is not None and not other.is_blocked:
            if isinstance(op, ops.BarrierVote):
                # A trace goes on even if the other side never votes.
                m[op.result] = np.zeros((1, 1), np.int32)
            m.position += 1
            m.change_sides().at_barrier = op
            return True
        m.asynchrony.require(False, op, "only one side of a specialised block comes to this barrier")
        pass_barrier(m, op)
        return False
    theirs, other.at_barrier = other.at_barrier, None
    same_blocks = own.any(axis=1) == other.active.any(axis=1)
    m.asynchrony.require(
        same_blocks & (type(theirs) is type(op)), op, "the two sides of a block wait at different barriers"
    )
    m.active = simplified(own | other.active)
    if isinstance(op, ops.BarrierVote) and isinstance(theirs, ops.BarrierVote):
        votes = Value(op.predicate.type)
        m[votes] = np.where(own, m[op.predicate], m[theirs.predicate])
        pass_barrier(m, replace(op, predicate=votes))
        m[theirs.result] = m[op.result]
        del m.values[votes]
    else:
        pass_barrier(m, op)
    m.active = own
    return wake_other_side(m)
