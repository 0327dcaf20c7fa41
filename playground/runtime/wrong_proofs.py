"""The simulator watches proved launches too. If it sees a race in one, the proof was wrong."""

from __future__ import annotations

from playground.diagnostics import RaceError
from playground.safety.proof.prover import prover_of

from .plan import Plan


def proved_race_free(plan: Plan) -> bool:
    """Whether the proof ruled out every divergence, and every race that has not opted out."""
    if plan.checked_lines:
        return False
    prover = prover_of(plan.build.source)
    return not prover.has_work or prover.attempt(plan.geometry, plan.scalars).is_clear


def blaming_the_proof(race: RaceError) -> RaceError:
    race.message = f"the proof was wrong: {race.message}"
    race.hint = (
        f"{race.hint}\nThis launch was proved free of races, and yet the simulator saw this one. That is "
        "a bug in the playground: please report it, with this kernel and its launch."
    )
    return race
