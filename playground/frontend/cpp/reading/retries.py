"""Makes the first read of a compare-and-swap loop atomic.

    int old = *address, assumed;
    do { assumed = old; old = atomicCAS(address, assumed, f(assumed)); } while (assumed != old);

CUDA's programming guide builds every other atomic so. The plain read would race with other threads' swaps,
though the loop is right for any value that it gives. As a relaxed atomic, it races with no atomic.
"""

from __future__ import annotations

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.rewriting import rewrite
from playground.ir.values import TRUE
from playground.ir.walk import operands, walk


def with_atomic_guesses(body: ops.Region) -> ops.Region:
    """A guess is a load from the swap's own array that its expected value is computed from."""
    swaps = [op for op in walk(body) if isinstance(op, ops.Atomic) and op.operation == "cas"]
    if not swaps:
        return body
    dependence, guesses = Dependence(body), dict[ops.Op, ops.Op]()
    for swap in swaps:
        sources = data_slice(
            dependence, swap.operands[:1], lambda op: () if isinstance(op, ops.MemoryOp) else operands(op)
        )
        for load in sources.kept:
            if isinstance(load, ops.Load) and _may_be_guess(load, swap):
                guesses[load] = ops.Atomic(
                    load.result, "load", load.access, (), swap.scope, "relaxed", span=load.span
                )
    return rewrite(body, lambda op: [guesses.get(op, op)])


def _may_be_guess(load: ops.Load, swap: ops.Atomic) -> bool:
    is_one_element = load.access.vector == 1 and load.access.mask is TRUE
    return is_one_element and load.access.view.buffers == swap.access.view.buffers
