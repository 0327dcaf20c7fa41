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

from .doubts import Doubt, Kind
from .logic import FALSE, TRUE, all_equal, all_of, choice, eq, implies, le, lt, negate
from .rewriting import Substitution
from .summary import Bypass, Meeting, Other, Summary
from .terms import Term, congruent
from .values import names_lane


def meetings_to_prove(program: Program) -> list[ops.Op]:
    """Those that uniform control flow alone does not vouch for."""
    if program.stage != "thread" or not program.has(ops.ThreadOp):
        return []
    uniformities = Uniformities(program)
    returns = [uniformities.control(op) for op in program.all_ops if isinstance(op, ops.Return)]

    def may_lack_a_thread(op: ops.Unanimous) -> bool:
        # A short last warp depends on the launch.
        levels = [*returns, *map(uniformities.of, op.agreed)]
        return op.group == "warp" or max(levels, default=Uniformity.GRID) > Uniformity.BLOCK

    return [
        op
        for op in program.all_ops
        if may_diverge(op, uniformities) or (isinstance(op, ops.Unanimous) and may_lack_a_thread(op))
    ]


class Convergence:
    def __init__(self, summary: Summary) -> None:
        self.summary, self.place = summary, summary.place
        self.near, self.far = Other(self.place, same_block=True), Other(self.place, same_block=False)

    def doubts(self) -> Iterator[Doubt]:
        for number, meeting in enumerate(self.summary.meetings):
            is_unanimous = isinstance(meeting.op, ops.Unanimous)
            for other in (self.near, self.far) if group_of(meeting.op) == "grid" else (self.near,):
                needed = all_of([meeting.reached, other.is_distinct, self._is_needed(meeting, other)])
                for bypass in self.summary.bypasses if needed is not FALSE else ():
                    if number in bypass.meetings and (is_unanimous or not bypass.by_returning):
                        missed = self._misses(meeting, bypass, other)
                        yield self._doubt("divergence", meeting, other, [needed, missed])
                if given := [*meeting.agreed, *([meeting.lanes] if meeting.lanes else [])]:
                    differ = negate(all_equal(given, [self._alongside(meeting, term) for term in given]))
                    both = self._alongside(meeting, meeting.reached)
                    yield self._doubt("disagreement", meeting, other, [needed, differ, both])
            if is_unanimous and group_of(meeting.op) == "warp":
                whole_warps = math.prod(self.place.assumptions.block) // WARP_SIZE
                yield self._doubt(
                    "short warp", meeting, self.near, [meeting.reached, le(whole_warps, self.place.warp)]
                )

    def _doubt(self, kind: Kind, meeting: Meeting, other: Other, conditions: list[Term]) -> Doubt:
        blocks = self.place.flat_block, other(self.place.flat_block)
        return Doubt(kind, (meeting.op,), all_of(conditions), blocks, needs_proof=not opt_out_of(meeting.op))

    def _alongside(self, meeting: Meeting, term: Term) -> Term:
        """The term of a second thread of the block, in the same turns."""
        return Substitution({self.near(turn): turn for turn in meeting.turns})(self.near(term))

    def _is_needed(self, meeting: Meeting, other: Other) -> Term:
        if group_of(meeting.op) != "warp":
            return TRUE
        named = TRUE if meeting.lanes is None else self._names_other(meeting, meeting.lanes)
        return all_of([eq(self.place.warp, other(self.place.warp)), named, meeting.waits])

    def _names_other(self, meeting: Meeting, mask: Term) -> Term:
        if (vote := self._vote_behind(congruent(mask, 1 << WARP_SIZE))) is not None:
            iterations, voted = vote
            named = all_of([self._alongside(meeting, voted), eq(mask, self._alongside(meeting, mask))])
            # After a loop that lanes leave at different times, each holds the mask of its own last vote.
            same_vote = all_equal(iterations, [self._alongside(meeting, each) for each in iterations])
            return implies(same_vote, named)
        if mask.op == "choice":
            return choice(mask.args[0], *(self._names_other(meeting, arm) for arm in mask.args[1:]))
        return names_lane(mask, self.near(self.place.lane))

    def _vote_behind(self, mask: Term) -> tuple[tuple[Term, ...], Term] | None:
        """If a vote gave this mask: the iterations in which it was taken, and what held in each lane that it
        names."""
        if mask.op != "unknown" or mask.data[0].kind != "data":
            return None
        if (vote := self.summary.voters.get(mask.data[0].label)) is None:
            return None
        turns, voted = vote
        iterations = mask.args[: len(turns)]
        return iterations, Substitution(dict(zip(turns, iterations, strict=True)))(voted)

    def _misses(self, meeting: Meeting, bypass: Bypass, other: Other) -> Term:
        ours, theirs = meeting.turns[: len(bypass.turns)], [other(turn) for turn in bypass.turns]
        if bypass.repeats is None:
            return Substitution(dict(zip(theirs, ours, strict=True)))(other(bypass.taken))
        # The other thread left the loop in a turn after which this one went on.
        went_on = Substitution({ours[-1]: theirs[-1]})(bypass.repeats)
        left = Substitution(dict(zip(theirs[:-1], ours, strict=False)))(other(bypass.taken))
        return all_of([left, went_on, lt(theirs[-1], ours[-1])])
