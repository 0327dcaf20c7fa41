"""What a symbolic thread holds at one point, and how that is merged where paths meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from playground.analysis.barriers import Clock
from playground.ir import ops
from playground.ir.values import Value

from .logic import FALSE, all_of, any_of, choice, negate
from .paths import PathCondition
from .terms import Term

Slot = Value | Clock


@dataclass(frozen=True)
class State:
    path: PathCondition
    held: dict[Slot, Term]

    def given(self, condition: Term) -> State | None:
        """None if no thread can be in that state."""
        path = self.path.given(condition)
        return None if path.condition is FALSE else State(path, self.held)

    def holding(self, changes: dict[Slot, Term]) -> State:
        return replace(self, held=self.held | changes)

    def mapped(self, function: Callable[[Term], Term]) -> State:
        decisions = tuple(map(function, self.path.decisions))
        return State(PathCondition(decisions), {slot: function(term) for slot, term in self.held.items()})


@dataclass(frozen=True)
class OpenJump:
    """A jump whose target has not been reached yet. A return has none."""

    target: ops.JumpTarget | None
    state: State
    # How many sync points came before it.
    after: int
    continues: bool = False


def merge(entry: State, arrivals: Iterable[State | None]) -> State | None:
    """Joins paths that all went through `entry`."""
    states = [state for state in arrivals if state is not None]
    return _merged(states, list(entry.held), len(entry.path.decisions)) if states else None


def _merged(states: Sequence[State], slots: list[Slot], shared: int) -> State:
    if len(states) == 1:
        return State(states[0].path, {slot: states[0].held[slot] for slot in slots})
    first = states[0].path.decisions
    while shared < len(first) and all(
        s.path.decisions[shared : shared + 1] == (first[shared],) for s in states
    ):
        shared += 1
    # Telling the paths apart by one decision keeps a value as uniform as that decision is.
    test = all_of(first[shared : shared + 1])
    then, otherwise = (
        [s for s in states if s.path.decisions[shared : shared + 1] == (t,)] for t in (test, negate(test))
    )
    if not (then and otherwise and len(then) + len(otherwise) == len(states)):
        test, then, otherwise = all_of(first[shared:]), list(states[:1]), list(states[1:])
    one, other = _merged(then, slots, shared), _merged(otherwise, slots, shared)
    either = any_of(all_of(state.path.decisions[shared:]) for state in (one, other))
    held = {slot: choice(test, one.held[slot], other.held[slot]) for slot in slots}
    return State(PathCondition(first[:shared]).given(either), held)
