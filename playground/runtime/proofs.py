"""Accepts a launch that is proved, and refuses any other: with a race, if the simulator can show one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from weakref import WeakSet

import numpy as np

from playground.diagnostics import LaunchError, RaceError
from playground.safety import reasons
from playground.safety.proof.prover import Attempt, Prover, Suspicion, prover_of
from playground.safety.proof.refusals import unproved
from playground.simulator import GlobalArray, Limits, simulate

from .on_simulator import stage
from .plan import Plan
from .verdict import OptOut, Ownership, Verdict

_OWNERS = {
    "Tensor": "shared by all, read-only",
    "Partition": "each block owns one piece",
    "Disjoint": "each thread owns one element",
    "Mut": "shared by all, writable",
}
# About a second, at most.
_REPLAY = Limits(work=4e8, ends_at_a_race=True)
_MOST_COPIED_ELEMENTS = 1 << 24

# Attempts whose doubts needed no proof, and have been replayed in vain.
_cleared: WeakSet[Attempt] = WeakSet()


def require_safe(plan: Plan) -> Attempt | None:
    """Raises unless every output has one owner and nothing can race. None if there was nothing to prove."""
    plan.require_single_owners()
    prover = prover_of(plan.build.source)
    if not prover.has_work:
        return None
    attempt = prover.attempt(plan.geometry, plan.scalars)
    if attempt.is_clear or attempt in _cleared:
        return attempt
    if (race := _witness(plan, prover, attempt)) is not None:
        race.hint += f"{chr(10) if chr(10) in race.hint else ' '}Nothing was launched."
        raise race.with_traceback(None)
    if not attempt.is_proved:
        raise unproved(prover.program, attempt)
    _cleared.add(attempt)
    return attempt


def _witness(plan: Plan, prover: Prover, attempt: Attempt) -> RaceError | None:
    by_indices = [each for each in attempt.suspicions if not prover.depends_on_data(each.doubt)]
    has_data = sum(array.span for array in plan.arrays.values()) <= _MOST_COPIED_ELEMENTS
    suspicions = attempt.suspicions if has_data and not attempt.is_proved else by_indices
    spans = {frozenset(op.span for op in each.doubt.ops) for each in by_indices}
    tried = []
    for blocks in _choices_of_blocks(plan, suspicions, attempt) if suspicions or has_data else ():
        if blocks not in tried:
            tried.append(blocks)
            for race in _replay(plan, blocks, has_data):
                places = [label.span for label in race.labels]
                # On stand-in data, only a race that the indices alone decide is real.
                if has_data or frozenset(places) in spans or frozenset(places[:1]) in spans:
                    return race
    return None


def _choices_of_blocks(
    plan: Plan, suspicions: Sequence[Suspicion], attempt: Attempt
) -> Iterator[list[range]]:
    """The lowest first, so that they are the ones named."""
    blocks = plan.geometry.blocks
    if suspicions or not attempt.is_proved:
        yield [range(blocks if plan.build.source.cooperative else min(blocks, 2))]
    if blocks > 2 and not plan.build.source.cooperative:
        for suspicion in suspicions:
            if max(suspicion.blocks, default=0) > 1:
                yield [range(block, block + 1) for block in suspicion.blocks]
        if not attempt.is_proved:
            yield [range(blocks)]


def _replay(plan: Plan, blocks: list[range], has_data: bool) -> Sequence[RaceError]:
    """Blocks may run in any order, so what these do on their own is something that the launch may do."""
    try:
        if has_data:
            staged = stage(plan, copy_outputs=True)
        else:
            # Zeros take no memory until they are touched.
            staged = {
                b: GlobalArray(np.zeros(a.span, a.dtype.numpy), a.origin) for b, a in plan.arrays.items()
            }
        outcome = simulate(
            plan.build.source, plan.geometry, staged, plan.scalars, limits=_REPLAY, blocks=blocks
        )
    except RaceError as divergence:
        return [divergence]
    except (LaunchError, MemoryError):
        return []
    return outcome.refusable_races


def verdict(plan: Plan) -> Verdict:
    program, attempt = plan.build.source, require_safe(plan)
    rows = []
    for name, view in program.arrays.items():
        role = program.role(view.buffers[0])
        rows.append(Ownership(name, role, _OWNERS[role], reasons.reason_for(program, view.buffers[0])))
    rows += [
        Ownership(buffer.name, "shared", "each block has its own", reasons.reason_for(program, buffer))
        for buffer in program.declared_buffers
        if buffer.space == "shared"
    ]
    opt_outs = [
        OptOut(span.line, span.text, "its accesses and barriers are not proved safe")
        for span in program.opt_outs
    ]
    if not plan.build.options.checks:
        opt_outs.append(OptOut(program.span.line, "checks=False", "indices are not checked on a GPU"))
    assumed = () if attempt is None else tuple(attempt.assumptions.describe(program))
    grid, block = plan.geometry.grid, plan.geometry.block
    return Verdict(
        program.name, grid, block, tuple(rows), tuple(opt_outs), reasons.convergence_of(program), assumed
    )
