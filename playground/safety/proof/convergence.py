"""For each barrier and warp operation: can one thread wait there for another that does not come?"""

from __future__ import annotations

import math
from collections.abc import Iterator

from playground.analysis.divergence import group_of, may_diverge
from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import WARP_SIZE
from playground.ir.walk import opt_out_of

from .candidates import CandidateRace, Kind
from .logic import FALSE, TRUE, all_equal, all_of, choice, eq, implies, le, lt, negate
from .rewriting import Substitution
from .summary import Bypass, Other, Summary, SyncPoint
from .terms import Term, congruent
from .values import names_lane


def sync_points_to_prove(program: Program) -> list[ops.Op]:
    """The sync points that the uniformity analysis alone cannot show to be convergent."""
    if program.stage != "thread" or not program.has(ops.ThreadOp):
        return []
    uniformities = Uniformities(program)
    returns = [uniformities.control(op) for op in program.all_ops if isinstance(op, ops.Return)]

    def may_lack_a_thread(op: ops.Convergent) -> bool:
        # Whether the last warp has all 32 lanes depends on the launch.
        levels = [*returns, *map(uniformities.of, op.agreed)]
        return op.group == "warp" or max(levels, default=Uniformity.GRID) > Uniformity.BLOCK

    return [
        op
        for op in program.all_ops
        if may_diverge(op, uniformities) or (isinstance(op, ops.Convergent) and may_lack_a_thread(op))
    ]


class Convergence:
    def __init__(self, summary: Summary) -> None:
        self.summary, self.place = summary, summary.place
        self.near, self.far = Other(self.place, same_block=True), Other(self.place, same_block=False)

    def candidates(self) -> Iterator[CandidateRace]:
        for number, sync_point in enumerate(self.summary.sync_points):
            is_convergent = isinstance(sync_point.op, ops.Convergent)
            for other in (self.near, self.far) if group_of(sync_point.op) == "grid" else (self.near,):
                needed = all_of([sync_point.reached, other.is_distinct, self._is_needed(sync_point, other)])
                for bypass in self.summary.bypasses if needed is not FALSE else ():
                    if number in bypass.sync_points and (is_convergent or not bypass.by_returning):
                        missed = self._misses(sync_point, bypass, other)
                        yield self._candidate("divergence", sync_point, other, [needed, missed])
                if given := [*sync_point.agreed, *([sync_point.lanes] if sync_point.lanes else [])]:
                    differ = negate(all_equal(given, [self._alongside(sync_point, term) for term in given]))
                    both = self._alongside(sync_point, sync_point.reached)
                    yield self._candidate("disagreement", sync_point, other, [needed, differ, both])
            if is_convergent and group_of(sync_point.op) == "warp":
                whole_warps = math.prod(self.place.assumptions.block) // WARP_SIZE
                yield self._candidate(
                    "short warp",
                    sync_point,
                    self.near,
                    [sync_point.reached, le(whole_warps, self.place.warp)],
                )

    def _candidate(
        self, kind: Kind, sync_point: SyncPoint, other: Other, conditions: list[Term]
    ) -> CandidateRace:
        blocks = self.place.flat_block, other(self.place.flat_block)
        return CandidateRace(
            kind, (sync_point.op,), all_of(conditions), blocks, needs_proof=not opt_out_of(sync_point.op)
        )

    def _alongside(self, sync_point: SyncPoint, term: Term) -> Term:
        """The term of a second thread of the block, in the same iterations."""
        return Substitution({self.near(iteration): iteration for iteration in sync_point.iterations})(
            self.near(term)
        )

    def _is_needed(self, sync_point: SyncPoint, other: Other) -> Term:
        if group_of(sync_point.op) != "warp":
            return TRUE
        named = TRUE if sync_point.lanes is None else self._names_other(sync_point, sync_point.lanes)
        return all_of([eq(self.place.warp, other(self.place.warp)), named, sync_point.waits])

    def _names_other(self, sync_point: SyncPoint, mask: Term) -> Term:
        if (vote := self._vote_behind(congruent(mask, 1 << WARP_SIZE))) is not None:
            taken_in, voted = vote
            named = all_of([self._alongside(sync_point, voted), eq(mask, self._alongside(sync_point, mask))])
            # After a loop that lanes leave at different times, each holds the mask of its own last vote.
            same_vote = all_equal(taken_in, [self._alongside(sync_point, each) for each in taken_in])
            return implies(same_vote, named)
        if mask.op == "choice":
            return choice(mask.args[0], *(self._names_other(sync_point, arm) for arm in mask.args[1:]))
        return names_lane(mask, self.near(self.place.lane))

    def _vote_behind(self, mask: Term) -> tuple[tuple[Term, ...], Term] | None:
        """If a vote gave this mask: the iterations in which it was taken, and what held in each lane that it
        names."""
        if mask.op != "unknown" or mask.data[0].kind != "data":
            return None
        if (vote := self.summary.voters.get(mask.data[0].label)) is None:
            return None
        iterations, voted = vote
        taken_in = mask.args[: len(iterations)]
        return taken_in, Substitution(dict(zip(iterations, taken_in, strict=True)))(voted)

    def _misses(self, sync_point: SyncPoint, bypass: Bypass, other: Other) -> Term:
        ours, theirs = (
            sync_point.iterations[: len(bypass.iterations)],
            [other(iteration) for iteration in bypass.iterations],
        )
        if bypass.repeats is None:
            return Substitution(dict(zip(theirs, ours, strict=True)))(other(bypass.taken))
        # The other thread left the loop in an iteration after which this one went on.
        went_on = Substitution({ours[-1]: theirs[-1]})(bypass.repeats)
        left = Substitution(dict(zip(theirs[:-1], ours, strict=False)))(other(bypass.taken))
        return all_of([left, went_on, lt(theirs[-1], ours[-1])])
