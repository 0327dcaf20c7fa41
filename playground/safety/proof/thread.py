"""What branches and loops share while a thread runs on symbols: its values, its record and its open jumps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from playground.analysis.barriers import clock_of
from playground.ir import ops

from .assumptions import Assumptions
from .budget import spend
from .slicing import ProofSlice
from .state import OpenJump, Slot, State
from .summary import Bypass, Summary, ThreadPlace
from .terms import Term
from .values import Values


class SymbolicThread(ABC):
    def __init__(self, part: ProofSlice, assumptions: Assumptions, ordered: bool) -> None:
        self.part = part
        self.summary = Summary(ThreadPlace(assumptions))
        self.values = Values(part, self.summary, follows_shuffles=ordered)
        self.jumps: list[OpenJump] = []
        # How many times the unrolled loops around the present op repeat it.
        self.copies = 1

    @abstractmethod
    def step(self, op: ops.Op, state: State) -> State | None:
        """The state after an op, or None if control does not go on to the next one."""

    def region(self, region: ops.Region, state: State | None) -> State | None:
        for op in region:
            if state is not None and op in self.part.kept:
                spend(2)
                state = self.step(op, state)
        return state

    def jump(self, target: ops.JumpTarget | None, state: State | None, continues: bool = False) -> None:
        if state is not None:
            self.jumps.append(OpenJump(target, state, len(self.summary.sync_points), continues))

    def land(self, arrives: Callable[[OpenJump], bool], since: int = 0) -> list[OpenJump]:
        """Takes the jumps that arrive here. They have missed the sync points on the way."""
        arrived = [jump for jump in self.jumps[since:] if arrives(jump)]
        self.jumps[since:] = [jump for jump in self.jumps[since:] if not arrives(jump)]
        for jump in arrived:
            self.bypass(jump.state, range(jump.after, len(self.summary.sync_points)), jump.target is None)
        return arrived

    def bypass(
        self, state: State | None, sync_points: range, by_returning: bool = False, repeats: Term | None = None
    ) -> None:
        if state is not None and sync_points:
            taken = state.path.condition
            self.summary.bypasses.append(
                Bypass(taken, self.values.iterations, sync_points, by_returning, repeats)
            )

    def slots_changed_by(self, op: ops.Op) -> Sequence[Slot | None]:
        if isinstance(op, ops.Store):
            return self.values.cells_behind(op)
        return [op.variable if isinstance(op, ops.Assign) else clock_of(op)]
