"""With every access in doubt, the claims find a race in just those random kernels that have one."""

import os

import pytest
from proof.judging import LIMITS
from proof.planting import LOGGING
from proof.random_kernels import random_kernel

import playground as pg
from playground.runtime.on_simulator import stage
from playground.safety.proof.conflicts import contested_accesses
from playground.safety.proof.doubts import obstacle_to_checks
from playground.simulator import simulate


def verdicts(seed):
    """The simulator's and the claims'. None if the launch fails in another way, or cannot be checked."""
    made = random_kernel(seed)
    try:
        plan, _ = made.compiled(LOGGING[made.track])._plan(made.arguments, {})
        source = plan.build.source
        outcome = simulate(source, plan.geometry, stage(plan, True), plan.scalars, limits=LIMITS)
    except (pg.CompileError, pg.RaceError):
        return None
    accesses = frozenset(contested_accesses(source))
    is_cut_short = outcome.fault or outcome.finished_blocks < plan.geometry.blocks
    is_overlaid = any("overlap" in race.message for race in outcome.races)
    if not accesses or is_cut_short or is_overlaid or obstacle_to_checks(source, accesses):
        return None
    plan = plan.checking(accesses)
    try:
        simulate(plan.build.final, plan.geometry, stage(plan, True), plan.scalars, limits=LIMITS)
    except pg.RaceError:
        return bool(outcome.refusable_races), True
    return bool(outcome.refusable_races), False


@pytest.mark.parametrize("first", range(0, int(os.environ.get("RANDOM_CLAIMED_KERNELS", "40")), 20))
def test_the_claims_agree_with_the_simulator(first, sim):
    found = {seed: pair for seed in range(first, first + 20) if (pair := verdicts(seed))}
    assert found
    assert [seed for seed, (seen, claimed) in found.items() if seen != claimed] == []
