"""Gives the driving of the copy engine to a warp of its own.

A thread that starts copies between two matrix products holds up its whole warpgroup. So the block gets a
further warp, the feeder, which stands in for the first: it goes through the same loops and barriers, but
does nothing except start the copies, as soon as their stage is free. In a block with several pieces it is
therefore fetching the next piece while the others store this one.

The program stays whole, and is only printed twice. Every copy already waits for its stage, so running it
early changes nothing that the simulator has checked.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.program import Feeder, Program
from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE
from playground.ir.walk import walk

from ..products.choice import GROUP_THREADS
from ..registers import Owners

_CONTROL = (ops.For, ops.Loop, ops.Barrier, *ops.JUMPS)
_REPEATABLE = (ops.Pure, ops.Declare, ops.Assign, ops.Shuffle, hardware.Butterfly, hardware.Elect)
# Registers in a thread's variables. With the first, two blocks of two warpgroups fit a multiprocessor;
# with the second, so do their feeders.
_ROOM_FOR_TWO_BLOCKS, _ROOM_FOR_FEEDERS = 120, 72


def add_feeder(program: Program, owners: Owners, target: Target) -> Program:
    """Unchanged if a feeder would not pay, or would need tiles to follow the control flow."""
    fetching = [
        op
        for op in program.all_ops
        if isinstance(op, ops.If)
        and (op, None) in owners
        and any(isinstance(inner, hardware.CopyTensor) for inner in walk([op]))
    ]
    if not fetching or not (threads := _feeder_threads(program, target)):
        return program
    fetches = set(walk(list(fetching)))
    control = (op for op in program.all_ops if isinstance(op, _CONTROL))
    fed = frozenset(program.dependence.deciding([*fetches, *control]))
    if not all(_can_be_repeated(op, program) for op in fed - fetches):
        return program
    effects = [op for op in program.all_ops if op not in fetches and not isinstance(op, _REPEATABLE)]
    computing = frozenset(program.dependence.deciding(op for op in effects if not isinstance(op, ops.If)))
    return replace(program, feeder=Feeder(threads, fed, computing))


def _feeder_threads(program: Program, target: Target) -> int:
    """Zero where a second block, which hides the copies as well, would no longer fit."""
    if program.threads not in (GROUP_THREADS, 2 * GROUP_THREADS):
        return 0
    shapes = [op.variable.shape for op in program.all_ops if isinstance(op, ops.Declare)]
    held, is_one_group = sum(shape[0] for shape in shapes if shape), program.threads == GROUP_THREADS
    if 2 * program.scratch_bytes < target.shared_bytes and (is_one_group or held <= _ROOM_FOR_TWO_BLOCKS):
        return WARP_SIZE if held <= _ROOM_FOR_FEEDERS else 0
    # Only a whole warpgroup can hand its registers to the others.
    return WARP_SIZE if is_one_group else GROUP_THREADS


def _can_be_repeated(op: ops.Op, program: Program) -> bool:
    if isinstance(op, ops.Load):
        buffers = op.access.view.buffers
        return all(buffer.space == "global" and buffer not in program.written for buffer in buffers)
    return isinstance(op, (*_REPEATABLE, *_CONTROL, ops.If, ops.Block))
