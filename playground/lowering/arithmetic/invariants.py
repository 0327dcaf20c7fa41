"""Moves the tiles that a loop never changes out of it.

    for j in range(n):                                  scaled = load(q, (i, 0), shape) * scale
        scaled = load(q, (i, 0), shape) * scale    =>   for j in range(n):
        acc = mma(scaled, keys(j), acc)                     acc = mma(scaled, keys(j), acc)

The C++ compiler does this for plain arithmetic, but not for loads, reductions, matmuls or a move to shared
memory. A load's bounds check stays in the loop, so a loop that never runs still has no fault: a tile that
is out of range is read from a harmless place.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.pressure import held_in_registers, register_pressure
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.walk import defined, operands, walk

from .passes import MOVES, is_named

# Half of a multiprocessor's. Beyond that, it is better to load a tile again than to spill it.
_MOST_REGISTERS = 1 << 15
_MOST_RECIPROCALS = 4


def hoist_invariants(program: Program) -> Program:
    if not program.has(ops.For, ops.Loop):
        return program
    held = held_in_registers(program)
    moved: list[ops.Op] = []

    def hoisted(loop: ops.Op) -> ops.Region:
        # What leaves an outer loop would take up registers during the inner ones, which matter more.
        if not isinstance(loop, ops.For | ops.Loop) or any(
            isinstance(op, ops.For | ops.Loop) for op in walk(loop.body)
        ):
            return [loop]
        worthwhile = [
            op
            for op in invariant_ops(loop, loop.body, program)
            if defined(op)[0] in held and not isinstance(op, (*MOVES, ops.Read)) and not _widens(op)
        ]
        kept = data_slice(Dependence(loop.body), worthwhile).kept if worthwhile else frozenset()
        moved.extend(kept)
        rest = replace(loop, body=[op for op in loop.body if op not in kept])
        return [*(op for op in loop.body if op in kept), rest]

    changed = replace(program, body=rewrite(program.body, hoisted))
    if not moved:
        return program
    allowed = max(_MOST_REGISTERS, register_pressure(program).registers)
    return changed if register_pressure(changed).registers <= allowed else program


def hoist_reciprocals(program: Program) -> Program:
    """For one thread's code. The C++ compiler leaves a division in a loop if it is under a branch."""

    def is_worthwhile(op: ops.Op) -> bool:
        of_integers = is_named(op, "trunc_div", "trunc_mod", "floor_div", "floor_mod")
        is_slow = operands(op)[1].constant is None if of_integers else is_named(op, "div")
        return is_slow and math.prod(defined(op)[0].shape) <= _MOST_RECIPROCALS

    def hoisted(loop: ops.Op) -> ops.Region:
        if not (
            isinstance(loop, ops.For | ops.Loop) and any(map(is_worthwhile, inside := list(walk(loop.body))))
        ):
            return [loop]
        divisions = filter(is_worthwhile, invariant_ops(loop, inside, program))
        kept = data_slice(Dependence(loop.body), divisions).kept
        rest = rewrite(loop.body, lambda op: [] if op in kept else [op])
        return [*(op for op in inside if op in kept), replace(loop, body=rest)]

    has_work = any(map(is_worthwhile, program.all_ops))
    return replace(program, body=rewrite(program.body, hoisted)) if has_work else program


def invariant_ops(loop: ops.For | ops.Loop, among: ops.Region, program: Program) -> list[ops.Op]:
    changing = {value for op in walk([loop]) for value in defined(op)}
    found = []
    for op in among:
        is_input = isinstance(op, ops.LoadTile) and program.written.isdisjoint(op.window.view.buffers)
        # A running matmul writes its accumulator with no assignment.
        is_pure = isinstance(op, ops.Pure) and not (isinstance(op, ops.Read) and program.stage == "thread")
        if (is_input or is_pure) and changing.isdisjoint(operands(op)):
            changing.difference_update(defined(op))
            found.append(op)
    return found


def _widens(op: ops.Op) -> bool:
    """Whether the result would take more registers than the operands, for all of the loop."""
    if not isinstance(op, ops.Elementwise):
        return False
    return op.name == "cast" and op.result.dtype.bits > op.operands[0].dtype.bits
