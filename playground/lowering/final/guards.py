"""Guards each load, store and atomic, so that it can never leave its array.

An access that is out of range is reported by a Check, and skipped by its mask. Neither is a branch, which
would keep the compiler from overlapping the loads around it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, reduce

from playground.analysis.ranges import Ranges
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.control import when
from playground.ir.faults import bounds_check
from playground.ir.program import Program
from playground.ir.types import Dim3, u32, u64
from playground.ir.values import TRUE, Access, Value
from playground.ir.walk import regions

from ..emitter import Emitter
from .expanding import expand

# The checks that `checks=False` drops.
_BOUNDS_FAULTS = ("index", "tile", "slice")


def guard_accesses(
    program: Program, block: Dim3 | None, checks: bool, needless: frozenset[ops.Op]
) -> Program:
    # Most tile kernels mask all their accesses, and need no range analysis.
    ranges = cache(lambda: Ranges(program, block))

    settled = _settled(program, needless) if program.is_cpp else set()

    def guard(b: Emitter, op: ops.MemoryOp | ops.Check | ops.CallCpp) -> None:
        if isinstance(op, ops.CallCpp):
            _guard_call(b, op)
        elif isinstance(op, ops.Check):
            if op not in needless and (checks or op.kind not in _BOUNDS_FAULTS):
                b.keep(op)
        else:
            is_checked = op.access.checked and checks and op not in needless
            mask = TRUE if op in settled else op.access.mask
            wanted = b.both(mask, op.access.view.valid) if checks else mask
            _guard_access(b, op, wanted, _in_bounds(b, ranges(), op.access) if is_checked else TRUE)

    def choose(b: Emitter, op: ops.Elementwise) -> None:
        b.keep(replace(op, name="cast", operands=op.operands[1:2]) if op in settled else op)

    guarded = expand(program, ops.MemoryOp | ops.Check | ops.CallCpp, guard)
    return expand(guarded, ops.Elementwise, choose) if settled else guarded


def _settled(program: Program, needless: frozenset[ops.Op]) -> set[ops.Op]:
    """The accesses and selects whose condition is that of a needless check before them in their region.
    The mask of a vector is one: it is the test of the vector's alignment."""
    settled: set[ops.Op] = set()
    for region in (program.body, *(inner for op in program.all_ops for inner in regions(op))):
        holding: set[Value] = set()
        for op in region:
            match op:
                case ops.Check(condition) if op in needless:
                    holding.add(condition)
                case ops.Elementwise(_, "select", (condition, _, _)) if condition in holding:
                    settled.add(op)
                case ops.Load(access=access) | ops.Store(access=access) if access.mask in holding:
                    settled.add(op)
    return settled


def _guard_access(b: Emitter, op: ops.MemoryOp, wanted: Value, in_bounds: Value) -> None:
    view, mask, shape = (
        replace(op.access.view, valid=TRUE),
        b.both(wanted, in_bounds),
        access_shape(op.access),
    )
    # An access takes its shape from its mask, if it has no indices.
    mask = b.broadcast(mask, shape) if op.access.mask.shape else mask
    b.keep(replace(op, access=replace(op.access, view=view, mask=mask, checked=False)))
    if not in_bounds.constant:
        # With the check after the access, ptxas starts the access sooner, and makes shorter loops.
        b.keep(bounds_check(op, b.broadcast(b.either(b.apply("not", wanted), in_bounds), shape)))


def _in_bounds(b: Emitter, ranges: Ranges, access: Access) -> Value:
    tests = [_in_range(b, ranges, *pair) for pair in zip(access.indices, access.view.shape, strict=True)]
    inside, vector = reduce(b.both, tests, TRUE), access.vector
    if inside.shape and inside.constant is None and _has_whole_vectors(access):
        firsts = tuple(register - register % vector for register in range(inside.shape[0]))
        inside = b.make(ops.Pick, inside.type, inside, firsts)
    return b.named("in_bounds", inside)


def _has_whole_vectors(access: Access) -> bool:
    """Whether a flat array starts and ends between two vectors, so that one test serves each vector."""
    view, vector = access.view, access.vector
    is_flat = view.rank == 1 and view.offset.constant == 0 and view.strides[0].constant == 1
    is_aligned = all(buffer.alignment >= vector * view.dtype.itemsize for buffer in view.buffers)
    return vector > 1 and is_flat and is_aligned and view.shape[0].multiple_of >= vector


def _in_range(b: Emitter, ranges: Ranges, index: Value, extent: Value) -> Value:
    low, high = ranges.of(index)
    if 0 <= low <= high < ranges.of(extent)[0]:
        return TRUE
    if low >= 0 and index.dtype is extent.dtype:
        # This is how a kernel's own `if` is written, so NVRTC sees when that has tested the index already.
        return b.apply("lt", index, extent)
    # A negative index is a huge one once it is taken as unsigned.
    word = u64 if 64 in (index.dtype.bits, extent.dtype.bits) else u32
    return b.apply("lt", b.cast(index, word), b.cast(extent, word))


def _guard_call(b: Emitter, op: ops.CallCpp) -> None:
    """The user's C++ is not called with an array that was cut with a bad index. The result is then zero."""
    valid = reduce(b.both, [view.valid for view in op.arrays], TRUE)
    call = replace(op, arrays=tuple(replace(view, valid=TRUE) for view in op.arrays))
    if valid.constant:
        b.keep(call)
    elif op.result is None:
        with when(b, valid):
            b.keep(call)
    else:
        result = b.zeroed(op.result.name, op.result.dtype, op.result.shape)
        with when(b, valid):
            b.keep(replace(call, result=(returned := Value(op.result.type))))
            b.emit(ops.Assign, result, returned)
        b.emit(ops.Read, op.result, result)
