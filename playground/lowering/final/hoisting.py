"""Takes the bounds checks of `a[i]` out of a loop over `i` whose bounds are known only as it runs.

The loop ends early, at the first index that would be out of range, and that index is checked after it:

    for i in range(start, stop):            last = start if start < 0 else min(stop, len(a))
        total += a[i]                       for i in range(start, last):
                                                total += a[i]       with no check
                                            if the loop has ended early: check its next index

That reports the same fault. What the rest of the loop would have computed is unspecified in any case.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from playground.analysis.loops import exits
from playground.ir import ops
from playground.ir.arrays import within
from playground.ir.control import trip_count, when
from playground.ir.faults import bounds_check
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.types import i32
from playground.ir.walk import walk

from ..emitter import Emitter
from .expanding import expand


def hoist_checks(program: Program, needless: frozenset[ops.Op]) -> Program:
    arguments = {(view.base, view.shape) for view in program.arrays.values()}

    def follows(loop: ops.For, op: ops.MemoryOp) -> bool:
        access, view = op.access, op.access.view
        is_certain = bool(access.mask.constant and view.valid.constant)
        is_by_counter = access.indices == (loop.index,) and (view.base, view.shape) in arguments
        return is_certain and is_by_counter and access.checked and op not in needless

    def hoist(b: Emitter, loop: ops.For) -> None:
        chosen = [op for op in loop.body if isinstance(op, ops.MemoryOp) and follows(loop, op)]
        # Other threads would wait for one that ends a loop early.
        is_simple = not exits(loop.body) and not any(isinstance(op, ops.ThreadOp) for op in walk(loop.body))
        is_upward = loop.index.dtype is i32 is program.index_dtype and (loop.step.constant or 0) > 0
        if not (chosen and is_simple and is_upward):
            b.keep(loop)
            return
        last = reduce(partial(b.apply, "min"), (op.access.view.shape[0] for op in chosen), loop.stop)
        last = b.named("last", b.select(b.apply("lt", loop.start, 0), loop.start, last))
        unchecked: dict[ops.Op, ops.Op] = {
            op: replace(op, access=replace(op.access, checked=False)) for op in chosen
        }
        body = [unchecked.get(op, op) for op in loop.body]
        b.keep(shortened := replace(loop, stop=last, body=body))
        with when(b, b.apply("lt", last, loop.stop)):
            done = trip_count(b, shortened)
            following = b.apply("add", loop.start, b.apply("mul", b.cast(done, i32), loop.step))
            with when(b, b.apply("lt", done, trip_count(b, loop))):
                for op in chosen:
                    inside = within(b, following, op.access.view.shape[0])
                    b.keep(bounds_check(replace(op, access=replace(op.access, indices=(following,))), inside))

    return expand(program, ops.For, hoist)


def hoist_shared_sizes(program: Program) -> Program:
    """Reads the size of dynamic shared memory at the start. That takes inline PTX, which in a loop keeps
    NVRTC from moving loads out of the loop."""
    reads = [
        op for op in program.all_ops if isinstance(op, ops.Special) and op.name == "dynamic_shared_bytes"
    ]
    if not reads:
        return program
    return replace(program, body=[*reads, *rewrite(program.body, lambda op: [] if op in reads else [op])])
