"""Finds what a loop's variables hold at the start of any iteration, from what one iteration does to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from playground.analysis.intervals import Interval
from playground.ir.types import DType
from playground.ir.values import Value

from .logic import FALSE, all_of, choice, conjuncts, le, lt, table
from .paths import PathCondition
from .rewriting import Substitution, total
from .state import Slot, State
from .terms import Term, TermSymbol, combine, congruent, constant, parts

# What a variable holds after so many iterations.
Form = Callable[[Term], Term]
# Makes an unknown function of the iteration, as uniform as the variable, with a name and perhaps an interval.
Guess = Callable[[Slot, str, Interval | None], Form]

# Doubling a 64-bit number settles at zero within this many iterations.
_LONGEST_ORBIT = 72
_LONGEST_SYMBOLIC_ORBIT = 4
_MOST_REPLACEMENTS = 6
_ITERATIONS_TO_TRY = tuple(1 << bits for bits in range(7, 35, 3))


def _without_wrap(term: Term, modulus: int, depth: int = 8) -> Term:
    factors, offset = parts(congruent(term, modulus))

    def plain(summand: Term) -> Term:
        if summand.op != "choice" or not depth:
            return summand
        return choice(summand.args[0], *(_without_wrap(arm, modulus, depth - 1) for arm in summand.args[1:]))

    return combine([(factor, plain(summand)) for summand, factor in factors.items()], offset)


def _integer_type(slot: Slot) -> DType | None:
    is_integer = isinstance(slot, Value) and slot.dtype.is_integer and not slot.type.points_to
    return slot.dtype if isinstance(slot, Value) and is_integer else None


@dataclass
class Recurrences:
    entry: State
    # One iteration, numbered `iteration`, takes the variables from `before` to those of `repeat`.
    iteration: Term
    before: dict[Slot, Term]
    repeat: State
    guess: Guess
    # No thread starts a later iteration than this.
    last_iteration: int
    forms: dict[Slot, Form] = field(default_factory=dict)
    # The variables that unrolling would follow better.
    irregular: list[Slot] = field(default_factory=list)
    _solving: dict[tuple[Slot, ...], Substitution] = field(default_factory=dict)

    def solve(self) -> None:
        while pending := [slot for slot in self.before if slot not in self.forms]:
            for slot in pending:
                if (form := self._stepping(slot) or self._following(slot) or self._cycling(slot)) is not None:
                    self.forms[slot] = form
                    break
            else:
                # None has a closed form. Guess the one that the most others depend on, and try again.
                waits = Counter(needed for other in pending for needed in self._needs(self._after(other)))
                slot = max(pending, key=waits.__getitem__)
                self.forms[slot] = self._replacing(slot) or self._anything(slot)
                if not self.repeat.held[slot].has("data", "guess"):
                    self.irregular.append(slot)

    def limit_by_tests(self) -> None:
        """A test such as `k * step < n` would hold again once the product wraps round. If it surely fails in
        some iteration before that, no thread gets so far."""
        tests = all_of(test for each in self._decisions for test in conjuncts(each) if not test.has("data"))
        solved = Substitution({self.before[s]: self.forms[s](self.iteration) for s in self._needs(tests)})
        goes_on = solved(tests)
        for iteration in _ITERATIONS_TO_TRY if self._changes(goes_on) else ():
            if iteration >= self.last_iteration:
                return
            if Substitution({self.iteration: constant(iteration)})(goes_on) is FALSE:
                self.last_iteration = iteration

    def iterations_to_end(self, most: int) -> int | None:
        """The last iteration that any thread can start, if that is among the first `most`."""
        held = {slot: self.entry.held[slot] for slot in self.before}
        for iteration in range(most):
            now = Substitution(
                {self.iteration: constant(iteration), **{self.before[s]: held[s] for s in held}}
            )
            goes_on = now(all_of(self._decisions))
            if goes_on is FALSE or iteration >= self.last_iteration:
                return iteration
            if goes_on.has("input") and not goes_on.has("thread", "block", "data"):
                break
            held = {slot: now(self.repeat.held[slot]) for slot in held}
            # The trip count depends on a size. Give up here: the proof for the exact sizes will unroll it.
            if any(held[slot].has("input") for slot in self.irregular):
                break
            # A value has moved to another lane or position, which only unrolling can follow.
            if any(map(self._needs, held.values())):
                return self.last_iteration if self.last_iteration < most else None
        return None

    @property
    def _decisions(self) -> tuple[Term, ...]:
        """What holds of an iteration that is followed by another."""
        return self.repeat.path.decisions[len(self.entry.path.decisions) :]

    def _after(self, slot: Slot) -> Term:
        """What an iteration leaves in a variable, in terms of only those that have no form yet."""
        after = self.repeat.held[slot]
        solved = tuple(s for s in self.forms if self._symbol(s) in after.symbols)
        if solved not in self._solving:
            self._solving[solved] = Substitution(
                {self.before[s]: self.forms[s](self.iteration) for s in solved}
            )
        return self._solving[solved](after)

    def _symbol(self, slot: Slot) -> TermSymbol:
        symbol: TermSymbol = self.before[slot].data[0]
        return symbol

    def _needs(self, term: Term) -> list[Slot]:
        return [slot for slot in self.before if self._symbol(slot) in term.symbols]

    def _changes(self, term: Term) -> bool:
        return not self.iteration.symbols.isdisjoint(term.symbols)

    def _stepping(self, slot: Slot) -> Form | None:
        """For a variable that each iteration adds to."""
        start, after, dtype = self.entry.held[slot], self._after(slot), _integer_type(slot)
        step = after - self.before[slot]
        if not (is_exact := not self._needs(step)) and dtype is not None:
            step = _without_wrap(after, 1 << dtype.bits) - self.before[slot]
        if self._needs(step):
            return None
        is_exact = is_exact or (dtype is not None and self._stops_short_of_wrapping(slot, step, dtype))
        if is_exact and dtype is not None and (step.low > 0 or step.high < 0):
            low, high = self.repeat.path.bounds(self.repeat.held[slot])
            iterations = (high - start.low) // step.low if step.low > 0 else (start.high - low) // -step.high
            self.last_iteration = min(self.last_iteration, max(iterations, 0))
        # A count of barriers never goes down, even if the interval of its step includes negative numbers.
        sign = 1 if step.low >= 0 or not isinstance(slot, Value) else -1 if step.high <= 0 else 0
        if self._changes(step) and not sign:
            return None
        if self._changes(step) and isinstance(slot, Value) and not step.has("data", "guess"):
            self.irregular.append(slot)

        def form(iterations: Term) -> Term:
            moved = (
                total(step * sign, self.iteration, iterations) * sign
                if self._changes(step)
                else step * iterations
            )
            return (
                start + moved if is_exact or dtype is None else PathCondition().wrapped(start + moved, dtype)
            )

        return form

    def _stops_short_of_wrapping(self, slot: Slot, step: Term, dtype: DType) -> bool:
        """A loop that tests its variable after the step limits what the next iteration starts from."""
        start, (low, high) = self.entry.held[slot], self.repeat.path.bounds(self.repeat.held[slot])
        if step.low >= 0:
            return dtype.holds(max(start.high, high) + step.high)
        return step.high <= 0 and dtype.holds(min(start.low, low) + step.low)

    def _following(self, slot: Slot) -> Form | None:
        """For a variable that each iteration sets afresh."""
        start, after = self.entry.held[slot], self._after(slot)
        if self._needs(after):
            return None
        return lambda iterations: choice(
            le(iterations, 0), start, Substitution({self.iteration: iterations - 1})(after)
        )

    def _cycling(self, slot: Slot) -> Form | None:
        """For variables that come back to what they once held: swapped buffers, parities, halved strides."""
        group, after = [slot], {}
        for member in group:
            if member in self.forms or self._changes(term := self._after(member)):
                return None
            after[member] = term
            group += [other for other in self._needs(term) if other not in group]
        tests = all_of(test for test in self._decisions if any(m in group for m in self._needs(test)))
        orbit = [[self.entry.held[member] for member in group]]
        while True:
            now = Substitution(dict(zip((self.before[member] for member in group), orbit[-1], strict=True)))
            held = [self._in_register(member, now(after[member])) for member in group]
            if held in orbit:
                break
            if len(orbit) >= _LONGEST_SYMBOLIC_ORBIT and now(tests) is FALSE:
                # The loop ends here, long before a doubled number would settle at zero.
                self.last_iteration, held = min(self.last_iteration, len(orbit) - 1), orbit[-1]
                break
            is_constant = all(term.value is not None for term in held)
            if len(orbit) >= (_LONGEST_ORBIT if is_constant else _LONGEST_SYMBOLIC_ORBIT):
                return None
            if any(map(self._needs, held)):
                return None
            orbit.append(held)
        lead, entries = orbit.index(held), [state[0] for state in orbit]
        if lead:
            self.irregular.append(slot)

        def form(iterations: Term) -> Term:
            cycle = table((iterations - lead) % (len(entries) - lead), entries[lead:])
            return table(iterations, [*entries[:lead], cycle])

        return form

    def _replacing(self, slot: Slot) -> Form | None:
        """For a variable that each iteration keeps or sets afresh, such as the index of a running maximum."""
        start, options, pending = self.entry.held[slot], list[Term](), [self._after(slot)]
        while pending and len(options) + len(pending) <= _MOST_REPLACEMENTS:
            if not self._needs(term := pending.pop()):
                options.append(term)
            elif term.op == "choice":
                pending += term.args[1:]
            elif term is not self.before[slot]:
                return None
        if pending or _integer_type(slot) is None:
            return None
        # A loop is visited again after a loop around it has been studied, perhaps with other options.
        name = hash(tuple(option.order for option in options))
        which = self.guess(slot, f"which of {name} for ", Interval(0, len(options)))
        when = self.guess(slot, f"when of {name} for ", Interval(0, self.iteration.high))

        def form(iterations: Term) -> Term:
            latest = table(
                which(iterations), [start, *map(Substitution({self.iteration: when(iterations)}), options)]
            )
            return choice(lt(when(iterations), iterations), latest, start)

        return form

    def _anything(self, slot: Slot) -> Form:
        later = self.guess(slot, "", None)
        return lambda iterations: choice(le(iterations, 0), self.entry.held[slot], later(iterations))

    def _in_register(self, slot: Slot, term: Term) -> Term:
        dtype = _integer_type(slot)
        return PathCondition().wrapped(term, dtype) if dtype is not None and term.value is not None else term
