"""Splits a vector access whose mask may end in the middle of a vector.

One instruction moves a whole vector or nothing, as the mask of its last element says.
With vectors of 4 and an array of 10 elements:

    element    0 1 2 3   4 5 6 7   8 9 . .
    mask       1 1 1 1   1 1 1 1   1 1 0 0
    whole      1 1 1 1   1 1 1 1   0 0 0 0     these are moved as vectors
    the rest   0 0 0 0   0 0 0 0   1 1 0 0     these are moved one by one

Whole vectors move under a predicate, so that all are in flight at once. Few threads hold a vector that
crosses the edge, so those are left to one branch. Inside it, each vector has a branch of its own: if ptxas
could overlap all their elements, it would set registers aside for that throughout the kernel.

    loaded = load x[indices] if mask, as vectors
    if any vector crosses the edge:
        for first in 0, 4, 8:
            if mask[first] and not mask[first + 3]:
                loaded[first:first + 4] = load x[indices[first:first + 4]] if mask[first:first + 4]
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.types import Type, boolean, i32, u32
from playground.ir.values import Access, Value

from ..emitter import Emitter
from .expanding import expand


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

    def split(b: Emitter, op: ops.MemoryOp) -> None:
        if op.access.vector > 1 and is_ragged(op.access.mask, op.access.vector):
            _split(b, op)
        else:
            b.keep(op)

    return expand(program, ops.MemoryOp, split)


def _split(b: Emitter, op: ops.MemoryOp) -> None:
    vector = op.access.vector
    if isinstance(op, ops.Store):
        b.keep(op)
        with _each_crossing_vector(b, op.access) as (first, scalars):
            b.emit(ops.Store, scalars, _vector_of(b, op.value, first, vector))
        return

    if isinstance(op, ops.Atomic):
        # Nothing uses the result of an atomic on vectors.
        b.keep(op)
        with _each_crossing_vector(b, op.access) as (first, scalars):
            given = tuple(_vector_of(b, value, first, vector) for value in op.operands)
            b.keep(
                replace(op, result=Value(Type(op.result.dtype, (vector,))), access=scalars, operands=given)
            )
        return

    # Narrow elements stay packed in words until after the branch. Unpacking them would wait for the load.
    dtype, count = op.result.dtype, op.result.shape[0]
    is_packed, per_word = dtype.itemsize < 4 <= dtype.itemsize * vector, 4 // dtype.itemsize
    held = Type(u32, (count // per_word,)) if is_packed else op.result.type
    name = op.result.name or f"{op.access.view.name}_loaded"
    loaded = b.variable(name, b.make(ops.Load, held, op.access, op.padding, packed=is_packed))
    with _each_crossing_vector(b, op.access) as (first, scalars):
        registers = b.make(ops.Load, Type(dtype, (vector,)), scalars, op.padding)
        if is_packed:
            registers = b.packed(registers)
            first = b.raw("trunc_div", first.type, first, b.value(per_word))
        b.emit(ops.Assign, loaded, registers, first)
    if is_packed:
        b.emit(hardware.Unpack, op.result, b.read(loaded))
    else:
        b.emit(ops.Read, op.result, loaded)


@contextmanager
def _each_crossing_vector(b: Emitter, access: Access) -> Iterator[tuple[Value, Access]]:
    """Opens the branches. Gives a vector's first register, and a scalar access to its elements."""
    mask, vector, first = access.mask, access.vector, Value(Type(i32), "first")
    with when(b, b.make(ops.CrossesEdge, Type(boolean), mask, vector)):
        with b.inside([]) as body:
            last = b.named("last", b.apply("add", first, vector - 1))
            starts_inside, ends_inside = (
                b.make(ops.RegistersAt, Type(boolean), mask, r) for r in (first, last)
            )
            with when(b, b.both(starts_inside, b.apply("not", ends_inside))):
                # The last element is outside here, but NVRTC would not see that by itself.
                all_but_last = b.make(ops.Table, Type(i32, (vector,)), (*[1] * (vector - 1), 0))
                inside = b.both(_vector_of(b, mask, first, vector), b.truth(all_but_last))
                indices = tuple(_vector_of(b, index, first, vector) for index in access.indices)
                yield first, replace(access, indices=indices, mask=inside, vector=1)
        start, stop, step = map(b.value, (0, mask.shape[0], vector))
        b.emit(ops.For, ops.JumpTarget(), first, start, stop, step, body, stoppable=False, unrolled=True)


def _vector_of(b: Emitter, tile: Value, first: Value, vector: int) -> Value:
    return b.make(ops.RegistersAt, Type(tile.dtype, (vector,)), tile, first) if tile.shape else tile
