"""Whether the accesses that a proof left in doubt can be checked completely as the kernel runs."""

from __future__ import annotations

from collections.abc import Collection

from playground.analysis.barriers import clock_of
from playground.analysis.slices import data_slice
from playground.analysis.stretches import stretch_of
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import ALL_LANES
from playground.ir.walk import operands, place_of

from .candidates import CandidateRace
from .deciding import Answer
from .prover import Attempt, OpenCandidate

_SIGNALS = ("cas", "exch", "load", "store")


def obstacle_to_checks(program: Program, doubted: Collection[ops.Op]) -> str | None:
    """The checks count whole barriers. If something else may order two of the accesses, this names it."""
    stretch = stretch_of(program, doubted)
    for op in program.all_ops[stretch]:
        if isinstance(op, ops.WarpBarrier) and op.lanes.constant != ALL_LANES:
            return f"the barrier for part of a warp at line {op.span.line}"
        if isinstance(op, ops.BarrierArrive | ops.BarrierWait):
            return f"the arrive-and-wait barrier at line {op.span.line}"
    releases = any(_orders(op, ops.RELEASING) for op in program.all_ops[stretch.start + 1 :])
    acquires = any(_orders(op, ops.ACQUIRING) for op in program.all_ops[: stretch.stop - 1])
    may_hand_over = releases and acquires and _signals(program) and not _only_claims_places(program, doubted)
    return "locks, flags or fences" if may_hand_over else None


def crosses_a_block_barrier(program: Program, candidate: CandidateRace) -> bool:
    """Whether it is between two blocks, with a barrier of the block and none of the grid on the way."""
    if len(set(candidate.ops)) < 2 or candidate.blocks[0] is candidate.blocks[1]:
        return False
    clocks = set(map(clock_of, program.all_ops[stretch_of(program, candidate.ops)]))
    return "block" in clocks and "grid" not in clocks


def mistaken_barrier(program: Program, attempt: Attempt) -> OpenCandidate | None:
    """A read of what another block may write, at indices that are known, as if a block's barrier held back
    all blocks. Only luck in the data keeps that from racing, so it is refused and not checked."""
    for each in attempt.open_candidates:
        candidate = each.candidate
        is_known = not any(address.has("data", "guess") for address in candidate.addresses)
        is_read = any(isinstance(op, ops.Load) for op in candidate.ops)
        if (
            each.answer is Answer.POSSIBLE
            and is_known
            and is_read
            and crosses_a_block_barrier(program, candidate)
        ):
            return each
    return None


def _orders(op: ops.Op, orders: tuple[str, ...]) -> bool:
    return isinstance(op, ops.Fence) or (isinstance(op, ops.Atomic) and op.order in orders)


def _only_claims_places(program: Program, doubted: Collection[ops.Op]) -> bool:
    """As a search does that marks a node and queues it. A lock would need a second atomic on its array, to
    release it, and a flag a second access in doubt, to take what was handed over."""
    arrays = [
        buffer for op in program.all_ops if isinstance(op, ops.Atomic) for buffer in op.access.view.buffers
    ]
    return len(doubted) == 1 and len(set(arrays)) == len(arrays) and not program.has(ops.Fence)


def _signals(program: Program) -> bool:
    """Some languages give every atomic an order. One that only counts, and that nothing tests, is no flag."""
    atomics = [op for op in program.all_ops if isinstance(op, ops.Atomic) and op.order != "relaxed"]
    if program.has(ops.Fence) or any(op.operation in _SIGNALS for op in atomics):
        return True
    tests = [op.condition for op in program.all_ops if isinstance(op, ops.If)]
    tests += [op.stop for op in program.all_ops if isinstance(op, ops.For)]
    tests += [op.access.mask for op in program.all_ops if isinstance(op, ops.Load)]
    tested = data_slice(program.dependence, tests, lambda op: () if place_of(op) else operands(op)).needed
    return any(op.result in tested for op in atomics)
