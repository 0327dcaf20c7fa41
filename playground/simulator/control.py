"""Handlers for branches, loops and returns."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.numerics import trip_count

from . import explain
from .flatten import Branch, Goto, LoopBackEdge, LoopEntry, LoopInfo, LoopTest
from .lanes import ALL
from .machine import Machine, handles

# Even a loop that seems to be working lets the other threads run this often.
_YIELD_EVERY = 128
_IDLE_ITERATIONS_OF_A_SPIN = 20_000


@handles(Branch)
def _branch(m: Machine, step: Branch) -> bool:
    condition = m[step.op.condition]
    return m.split(condition if step.falls_through else ~condition, step.other.position)


@handles(Goto)
def _jump(m: Machine, step: Goto) -> bool:
    return m.go(step.to.position)


@handles(ops.Return)
def _return(m: Machine, op: ops.Return) -> bool:
    m.live = m.live & ~m.active
    m.advanced = True
    return m.switch()


@handles(LoopEntry)
def _enter(m: Machine, step: LoopEntry) -> None:
    loop, op = step.loop, step.loop.op
    m.iterations[loop] = 0
    if isinstance(op, ops.For) and loop.remaining:
        m[op.index] = m[op.start]
        m[loop.remaining] = trip_count(m[op.start], m[op.stop], m[op.step])


@handles(LoopTest)
def _test(m: Machine, step: LoopTest) -> bool:
    assert step.loop.remaining
    return m.split(m[step.loop.remaining] != 0, step.loop.end.position)


@handles(LoopBackEdge)
def _repeat(m: Machine, step: LoopBackEdge) -> bool:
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
    """Whether to let other threads run. In lockstep, a lock's holder would wait for those that spin on it."""
    simulation = m.simulation
    changes, idle_iterations = m.idle.get(loop, (-1, 0))
    idle_iterations = idle_iterations + 1 if changes == simulation.changes else 0
    m.idle[loop] = simulation.changes, idle_iterations
    if idle_iterations >= (_IDLE_ITERATIONS_OF_A_SPIN if loop.variables else 2 * _YIELD_EVERY):
        blocks_to_come = m.chunk.first_block + m.chunk.blocks < simulation.geometry.blocks
        if blocks_to_come and not m.ready and loop.has_atomic:
            raise explain.unsupported_schedule(loop.op.span, m.chunk.blocks)
    if m.active is ALL or not (m.ready or m.parked):
        return False
    return (loop.has_atomic and idle_iterations > 0) or m.iterations[loop] % _YIELD_EVERY == 0
