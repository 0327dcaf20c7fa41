"""Tries a proof for a whole class of launches and then for the one at hand, and remembers both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from playground.analysis.barriers import clock_of
from playground.analysis.recording import unrecorded
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.types import Buffer, Number
from playground.ir.values import Value
from playground.ir.walk import opt_out_of

from .assumptions import Assumptions, exactly, roughly
from .budget import TooLargeError, limited_to
from .candidates import CandidateRace
from .cells import arrays_to_follow
from .conflicts import Conflicts, contested_accesses
from .convergence import Convergence, sync_points_to_prove
from .deciding import Answer, Decider
from .execution import summarise
from .slicing import slice_for
from .summary import Summary
from .terms import maximum, minimum
from .tickets import ticket_takers

# In z3's steps, of which it takes one to five million a second.
_STEPS_FOR_A_CLASS = 300_000
_STEPS_FOR_A_LAUNCH = 6_000_000
_STEPS_FOR_A_WITNESS = 1_000_000
_WORK_FOR_A_CLASS = 150_000
_WORK_FOR_A_LAUNCH = 800_000
_MOST_OPEN_CANDIDATES = 4


@dataclass(frozen=True, eq=False)
class OpenCandidate:
    """A candidate race that could not be ruled out."""

    candidate: CandidateRace
    answer: Answer

    @cached_property
    def blocks(self) -> tuple[int, ...]:
        """The lowest blocks in which it might happen."""
        numbers = maximum(*self.candidate.blocks), minimum(*self.candidate.blocks)
        found = Decider(_STEPS_FOR_A_WITNESS).lowest(self.candidate.formula, numbers)
        return tuple(sorted(set(found or ())))


@dataclass(frozen=True, eq=False)
class Attempt:
    assumptions: Assumptions
    open_candidates: tuple[OpenCandidate, ...] = ()
    # The first op that needs a proof, if the kernel was too large to finish.
    gave_up_at: ops.Op | None = None
    origins: Mapping[str, tuple[ops.Op, str]] | None = None
    solver_calls: int = 0
    # False if it stopped at some open candidate, so that there may be more.
    is_exhaustive: bool = True

    @property
    def is_clear(self) -> bool:
        return not self.open_candidates and self.gave_up_at is None

    @property
    def doubts_only_data(self) -> bool:
        return (self.gave_up_at is None and self.is_exhaustive) and all(
            each.answer is Answer.POSSIBLE
            and any(address.has("data") for address in each.candidate.addresses)
            for each in self.open_candidates
        )

    @property
    def is_proved(self) -> bool:
        is_finished = self.gave_up_at is None or bool(opt_out_of(self.gave_up_at))
        return is_finished and not any(each.candidate.needs_proof for each in self.open_candidates)


class Prover:
    def __init__(self, program: Program, followed: Sequence[Buffer] = ()) -> None:
        self.program = program
        self.accesses, self.sync_points = contested_accesses(program), sync_points_to_prove(program)
        barriers = [op for op in program.all_ops if self.accesses and clock_of(op)]
        self.part = slice_for(program, [*self.accesses, *self.sync_points], barriers, (), followed)
        if self.accesses and (takers := ticket_takers(self.part)):
            self.part = slice_for(program, self.part.watched, barriers, takers, followed)
        self._inputs = self.part.inputs
        self._for_class = lru_cache(maxsize=64)(self._attempt_class)
        self._for_launch = lru_cache(maxsize=256)(self._attempt_launch)
        self._for_scalars = lru_cache(maxsize=64)(self._attempt_scalars)
        self._last_launch: tuple[Geometry | None, dict[Value, Number], frozenset[Value]] = (
            None,
            {},
            frozenset(),
        )
        self.doubted = lru_cache(maxsize=256)(self._doubted)

    @property
    def has_work(self) -> bool:
        return bool(self.part.watched)

    def attempt(
        self, geometry: Geometry, scalars: Mapping[Value, Number], may_check: bool = False
    ) -> Attempt:
        """With `may_check`, it need not try each value of a scalar to settle doubts that are about data."""
        general = self._for_class(roughly(self.program, self._inputs, geometry, scalars))
        if general.is_clear:
            return general
        if varying := self._varying(geometry, scalars):
            wider = self._for_scalars(exactly(self.program, self._inputs, geometry, scalars, varying))
            if wider.is_clear or (may_check and wider.doubts_only_data):
                return wider
        exact = self._for_launch(exactly(self.program, self._inputs, geometry, scalars))
        if not exact.is_proved and self._through_local_arrays is not None:
            closer = self._through_local_arrays.attempt(geometry, scalars)
            return closer if closer.is_clear else exact
        return exact

    def _varying(self, geometry: Geometry, scalars: Mapping[Value, Number]) -> frozenset[Value]:
        """The integer arguments that have changed since the last launch, if nothing else has. A position in
        a sequence is one, and may not matter to a proof that needs the exact sizes."""
        last_geometry, last, varying = self._last_launch
        now = {value: unrecorded(scalars[value]) for value in self._inputs}
        geometry = replace(geometry, grid=tuple(map(unrecorded, geometry.grid)))
        if geometry != last_geometry:
            varying = frozenset()
        elif changed := frozenset(value for value in now if now[value] != last[value]):
            arguments = self.program.parameters.values()
            are_scalars = all(value.dtype.is_integer and value in arguments for value in changed)
            varying = changed if are_scalars else frozenset()
        self._last_launch = geometry, now, varying
        return varying

    def _doubted(self, attempt: Attempt) -> frozenset[ops.Op] | None:
        """Both accesses of every pair that may race. None if a barrier or a warp operation may diverge."""
        found = [each.candidate for each in attempt.open_candidates if each.candidate.needs_proof]
        if any(candidate.buffer is None for candidate in found):
            return None
        doubted = {op for candidate in found for op in candidate.ops}
        if attempt.gave_up_at is None and attempt.is_exhaustive:
            return frozenset(doubted)
        if attempt.gave_up_at is None:
            with suppress(TooLargeError), limited_to(_WORK_FOR_A_LAUNCH):
                decider, summary = Decider(_STEPS_FOR_A_LAUNCH), summarise(self.part, attempt.assumptions)
                for candidate in Conflicts(self.program, summary, decider.rules_out).candidates():
                    is_new = candidate.needs_proof and not doubted.issuperset(candidate.ops)
                    if is_new and not decider.rules_out(candidate.formula):
                        doubted.update(candidate.ops)
                return frozenset(doubted)
        return frozenset(self.accesses) if self.accesses and self._converges(attempt.assumptions) else None

    def _converges(self, assumptions: Assumptions) -> bool:
        with suppress(TooLargeError), limited_to(_WORK_FOR_A_LAUNCH):
            summary = summarise(slice_for(self.program, self.sync_points), assumptions)
            candidates, decider = Convergence(summary).candidates(), Decider(_STEPS_FOR_A_LAUNCH)
            return all(decider.rules_out(each.formula) for each in candidates if each.needs_proof)
        return False

    @cached_property
    def _through_local_arrays(self) -> Prover | None:
        """A prover that also tracks small local arrays. It is tried second, because it can be much slower."""
        followed = [] if self.part.followed else arrays_to_follow(self.part)
        return Prover(self.program, followed) if followed else None

    def _attempt_class(self, assumptions: Assumptions) -> Attempt:
        with limited_to(_WORK_FOR_A_CLASS):
            return self._attempt(assumptions, _STEPS_FOR_A_CLASS, 1)

    def _attempt_scalars(self, assumptions: Assumptions) -> Attempt:
        with limited_to(_WORK_FOR_A_CLASS):
            return self._attempt(assumptions, _STEPS_FOR_A_CLASS, _MOST_OPEN_CANDIDATES)

    def _attempt_launch(self, assumptions: Assumptions) -> Attempt:
        if self.part.followed:
            # This is the second try. The first may have spent a whole budget, so this gets the smaller one.
            return self._attempt_class(assumptions)
        with limited_to(_WORK_FOR_A_LAUNCH):
            return self._attempt(assumptions, _STEPS_FOR_A_LAUNCH, _MOST_OPEN_CANDIDATES)

    def _attempt(self, assumptions: Assumptions, steps: int, most: int) -> Attempt:
        decider, found, origins, gave_up_at = Decider(steps), dict[object, OpenCandidate](), None, None
        is_exhaustive = True
        try:
            summary = summarise(self.part, assumptions)
            origins = summary.origins
            for candidate in self._candidates(summary, decider):
                key = candidate.kind, candidate.ops
                alike = [
                    each for each in found.values() if each.candidate.needs_proof == candidate.needs_proof
                ]
                if key in found or len(alike) >= most:
                    continue
                if (answer := decider.decide(candidate.formula)) is not Answer.IMPOSSIBLE:
                    found[key] = OpenCandidate(candidate, answer)
                    if most == 1 or (candidate.needs_proof and len(alike) + 1 == most):
                        is_exhaustive = False
                        break
        except TooLargeError:
            gave_up_at = min(
                self.part.watched, key=lambda op: (bool(opt_out_of(op)), self.program.all_ops.index(op))
            )
        return Attempt(
            assumptions, tuple(found.values()), gave_up_at, origins, decider.solver_calls, is_exhaustive
        )

    def _candidates(self, summary: Summary, decider: Decider) -> Iterator[CandidateRace]:
        # Barriers order accesses only if they converge, so that comes first.
        yield from Convergence(summary).candidates()
        yield from Conflicts(self.program, summary, decider.rules_out).candidates()


prover_of = lru_cache(maxsize=256)(Prover)
