"""How much shared memory a block takes, with the arrays of the generated code's prelude.

The simulator and a GPU are held to this one count.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import Buffer, Type, ceil_div, u64
from playground.ir.values import Address

from .divergence import may_split_a_warp

# In words of 8 bytes: each warp's total, each warp's note of where it waits, and a grid barrier's leader.
_TOTALS, _NOTES, _LEADER = 32, 32, 1
_SPILLED_NAME = "prelude_words"


def spilled_words(program: Program) -> Buffer | None:
    """The buffer in dynamic shared memory that holds the prelude's arrays, if they are not static."""
    own = (buffer for buffer in program.declared_buffers if buffer.scratch_offset is not None)
    return next((buffer for buffer in own if buffer.name == _SPILLED_NAME), None)


def prelude_bytes(program: Program) -> int:
    if (spilled := spilled_words(program)) is not None:
        return spilled.nbytes
    has_totals = any(isinstance(op, ops.Collective) and op.group == "block" for op in program.all_ops)
    parts = (
        (_TOTALS, has_totals),
        (_NOTES, may_split_a_warp(program)),
        (_LEADER, program.has(ops.GridBarrier)),
    )
    words = sum(size for size, is_needed in parts if is_needed)
    return ceil_div(words * u64.itemsize, 16) * 16


def with_room_for_the_prelude(program: Program) -> Program:
    """Moves the prelude's arrays to dynamic shared memory, if the kernel's own fill the static kind."""
    if not (needed := prelude_bytes(program)) or program.static_shared_bytes + needed <= STATIC_SHARED_BYTES:
        return program
    shape = (_TOTALS + _NOTES + _LEADER,)
    buffer = Buffer(_SPILLED_NAME, "shared", u64, shape=shape, scratch_offset=program.scratch_bytes)
    address = Address(Type(u64, points_to=(buffer,)), buffer.name)
    return replace(program, declared=(*program.declared, address))


def block_bytes(program: Program) -> int:
    """The shared memory of one block, without the dynamic shared memory that a launch asks for."""
    static = program.static_shared_bytes + (0 if spilled_words(program) else prelude_bytes(program))
    alignment = max((buffer.scratch_alignment for buffer in program.declared_buffers), default=1)
    return ceil_div(static, alignment) * alignment + program.scratch_bytes
