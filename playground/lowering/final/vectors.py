"""Splits a vector access whose mask may end in the middle of a vector.

One instruction moves a whole vector or nothing, as the mask of its last element says.
With vectors of 4 and an array of 10 elements:

    element    0 1 2 3   4 5 6 7   8 9 . .
    mask       1 1 1 1   1 1 1 1   1 1 0 0
    whole      1 1 1 1   1 1 1 1   0 0 0 0     these are moved as vectors
    the rest   0 0 0 0   0 0 0 0   1 1 0 0     these are moved one by one

Whole vectors move under a predicate, so that all are in flight at once. Few threads hold the vector that
crosses the edge, so its elements are left to one branch.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.types import Type, boolean, u32
from playground.ir.values import Access, Value

from .expanding import Emitter, expand


def split_ragged_vectors(program: Program) -> Program:
    makers = {op.result: op for op in program.all_ops if isinstance(op, ops.Pick | ops.Elementwise)}

    def is_ragged(mask: Value, vector: int) -> bool:
        """Whether the registers of one vector may have different masks."""
        match makers.get(mask):
            case ops.Pick(registers=picked):
                return any(source != picked[r - r % vector] for r, source in enumerate(picked))
            case ops.Elementwise(operands=operands):
                return any(is_ragged(operand, vector) for operand in operands)
        return bool(mask.shape) and mask.constant is None

    def split(b: Emitter, op: ops.Load | ops.Store) -> None:
        if op.access.vector > 1 and is_ragged(op.access.mask, op.access.vector):
            _split(b, op)
        else:
            b.keep(op)

    return expand(program, ops.Load | ops.Store, split)


def _split(b: Emitter, op: ops.Load | ops.Store) -> None:
    mask, vector = op.access.mask, op.access.vector

    @contextmanager
    def at_the_edge() -> Iterator[Access]:
        """Opens the branch, and gives the access to the elements that the whole vectors have left out."""
        with when(b, b.make(ops.CrossesEdge, Type(boolean), mask, vector)):
            lasts = tuple(register | (vector - 1) for register in range(mask.shape[0]))
            whole = b.named("whole", b.make(ops.Pick, mask.type, mask, lasts))
            yield replace(op.access, mask=b.both(mask, b.apply("not", whole)), vector=1)

    if isinstance(op, ops.Store):
        b.keep(op)
        with at_the_edge() as scalars:
            b.keep(replace(op, access=scalars))
        return

    # Narrow elements stay packed in words until after the branch. Unpacking them would wait for the load.
    tile, itemsize = op.result.type, op.result.dtype.itemsize
    is_packed = itemsize < 4 <= itemsize * vector
    held = Type(u32, (tile.shape[0] * itemsize // 4,)) if is_packed else tile
    name = op.result.name or f"{op.access.view.name}_loaded"
    loaded = b.variable(name, b.make(ops.Load, held, op.access, op.padding, packed=is_packed))
    with at_the_edge() as scalars:
        so_far = b.make(hardware.Unpack, tile, b.read(loaded)) if is_packed else b.read(loaded)
        elements = b.make(ops.Load, tile, scalars, so_far)
        b.emit(ops.Assign, loaded, b.make(hardware.Pack, held, elements) if is_packed else elements)
    if is_packed:
        b.emit(hardware.Unpack, op.result, b.read(loaded))
    else:
        b.emit(ops.Read, op.result, loaded)
