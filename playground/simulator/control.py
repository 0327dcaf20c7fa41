"""Handlers for branches, loops and returns."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.numerics import trip_count

from . import explain
from .flatten import Branch, Enter, Jump, LoopInfo, Repeat, Test
from .lanes import ALL
from .machine import Machine, handles

# Even a loop that seems to be working lets the other threads run this often.
_FAIR_TURNS = 128
_IDLE_TURNS_OF_A_SPIN = 20_000


@handles(Branch)
def _branch(m: Machine, step: Branch) -> bool:
    condition = m[step.op.condition]
    return m.split(condition if step.falls_through else ~condition, step.other.position)


@handles(Jump)
def _jump(m: Machine, step: Jump) -> bool:
    return m.go(step.to.position)


@handles(ops.Return)
def _return(m: Machine, op: ops.Return) -> bool:
    m.live = m.live & ~m.active
    m.advanced = True
    return m.switch()


@handles(Enter)
def _enter(m: Machine, step: Enter) -> None:
    loop, op = step.loop, step.loop.op
    m.iterations[loop] = 0
    if isinstance(op, ops.For) and loop.remaining:
        m[op.index] = m[op.start]
        m[loop.remaining] = trip_count(m[op.start], m[op.stop], m[op.step])


@handles(Test)
def _test(m: Machine, step: Test) -> bool:
    assert step.loop.remaining
    return m.split(m[step.loop.remaining] != 0, step.loop.end.position)


@handles(Repeat)
def _repeat(m: Machine, step: Repeat) -> bool:
    loop, op = step.loop, step.loop.op
    m.iterations[loop] += 1
    m.simulation.on_repeat(m, loop)
    if isinstance(op, ops.For) and loop.remaining:
        m[op.index] = m[op.index] + m[op.step]
        m[loop.remaining] = m[loop.remaining] - 1
    elif loop.may_wait and _should_yield(m, loop):
        m.out_of_step = m.advanced = True
        m.send(m.active, loop.head.position, m.parked)
        return m.switch()
    return m.go(loop.head.position)


def _should_yield(m: Machine, loop: LoopInfo) -> bool:
    """In lockstep, the thread that wins a lock would wait at the loop's end for those that it keeps out."""
    simulation = m.simulation
    changes, idle_turns = m.idle.get(loop, (-1, 0))
    idle_turns = idle_turns + 1 if changes == simulation.changes else 0
    m.idle[loop] = simulation.changes, idle_turns
    if idle_turns >= (_IDLE_TURNS_OF_A_SPIN if loop.variables else 2 * _FAIR_TURNS):
        blocks_to_come = m.chunk.first_block + m.chunk.blocks < simulation.geometry.blocks
        if blocks_to_come and not m.ready and loop.has_atomic:
            raise explain.unsupported_schedule(loop.op.span, m.chunk.blocks)
    if m.active is ALL or not (m.ready or m.parked):
        return False
    return (loop.has_atomic and idle_turns > 0) or m.iterations[loop] % _FAIR_TURNS == 0
