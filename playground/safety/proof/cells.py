"""Small local arrays of integers, followed as one variable for each element."""

from __future__ import annotations

import math
from collections.abc import Mapping

from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.types import Buffer, Type
from playground.ir.values import Variable

from .logic import all_of, choice, eq
from .slicing import ProofSlice
from .state import Slot
from .terms import Term

_MOST_CELLS = 32


def arrays_to_follow(part: ProofSlice) -> list[Buffer]:
    """Those that the slice reads, unless a variable chooses among them or a fragment uses them."""
    accesses = [op for op in part.program.all_ops if isinstance(op, ops.Load | ops.Store)]
    read = {
        b for op in accesses if getattr(op, "result", None) in part.needed for b in op.access.view.buffers
    }
    mixed = {
        buffer
        for op in accesses
        for buffer in op.access.view.buffers
        if len(op.access.view.buffers) > 1 or access_shape(op.access)
    }
    return [
        buffer
        for buffer in part.program.declared_buffers
        if buffer.space == "local" and buffer.dtype.is_integer and buffer in read - mixed
        if math.prod(buffer.shape or ()) <= _MOST_CELLS
    ]


def cells_of(buffer: Buffer) -> list[Variable]:
    return [Variable(Type(buffer.dtype), buffer.name) for _ in range(math.prod(buffer.shape or ()))]


def after_store(
    cells: list[Variable], held: Mapping[Slot, Term], happens: Term, offset: Term, value: Term
) -> dict[Slot, Term]:
    return {cell: choice(all_of([happens, eq(offset, n)]), value, held[cell]) for n, cell in enumerate(cells)}
