"""Which accesses to one element race if nothing orders them. The proof, the simulator and the checks of a
checked launch all ask here, so they agree."""

from __future__ import annotations

from functools import cache
from typing import Literal, NamedTuple

from . import ops
from .program import Program
from .types import Buffer, storage_of
from .walk import writes


class AccessKind(NamedTuple):
    writes: bool
    # Among which threads it is atomic, if it is.
    atomic_in: Literal["block", "launch"] | None = None
    # The dtype and the digits of the constant that it stores, if it stores one.
    constant: str | None = None


READ, WRITE = AccessKind(writes=False), AccessKind(writes=True)


def kind_of(program: Program, op: ops.Op, buffer: Buffer) -> AccessKind:
    if isinstance(op, ops.Atomic):
        return AccessKind(
            writes(op), "block" if op.scope == "block" and buffer.space == "global" else "launch"
        )
    if (
        isinstance(op, ops.Store | ops.StoreTile)
        and op.value.constant is not None
        and _is_marked(program, buffer)
    ):
        return AccessKind(True, None, f"{op.value.dtype} {op.value.constant!r}")
    return WRITE if writes(op) else READ


def _is_marked(program: Program, buffer: Buffer) -> bool:
    """Whether several threads may store one constant in it. Shared memory is there to be read."""
    return buffer.space == "global" or storage_of(buffer) not in map(storage_of, program.read)


@cache
def conflict(a: AccessKind, b: AccessKind, same_block: bool = False) -> bool:
    """Whatever conflicts within a block also conflicts between blocks."""
    if not (a.writes or b.writes) or (a.constant is not None and a.constant == b.constant):
        return False
    if a.atomic_in and b.atomic_in:
        return not same_block and "block" in (a.atomic_in, b.atomic_in)
    return True
