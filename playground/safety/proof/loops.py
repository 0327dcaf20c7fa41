"""Runs a loop on symbols: once, for an unknown iteration, or unrolled if it is short and irregular."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from playground.analysis.intervals import Interval
from playground.analysis.uniformity import Uniformity
from playground.ir import ops
from playground.ir.values import Value
from playground.ir.walk import operands, walk

from .budget import TooLargeError
from .logic import FALSE, TRUE, all_of, any_of, between, choice, conjuncts, eq, le, lt, negate
from .recurrences import Form, Recurrences
from .rewriting import Substitution
from .state import OpenJump, Slot, State, merge
from .terms import ZERO, Term, TermSymbol, congruent, constant, from_parts, maximum, parts, unknown
from .thread import SymbolicThread
from .values import TRIAL, positions

# No GPU runs long enough to take more iterations, or to pass more barriers.
_ENDLESS = 1 << 60
_MOST_UNROLLED_ITERATIONS = 64
_MOST_COPIES = 1024


def run_loop(execution: SymbolicThread, op: ops.For | ops.Loop, entry: State) -> State | None:
    loop = _SymbolicLoop(execution, op, entry)
    after = loop.run()
    execution.summary.iterations.append((op.target, loop.most_iterations()))
    return after


class _SymbolicLoop:
    def __init__(self, execution: SymbolicThread, op: ops.For | ops.Loop, entry: State) -> None:
        self.execution, self.values, self.summary = execution, execution.values, execution.summary
        self.op, self.entry = op, entry
        self.inner = [inner for inner in walk(op.body) if inner in execution.part.kept]
        changed = {slot for inner in self.inner for slot in execution.slots_changed_by(inner)}
        self.carried = [slot for slot in entry.held if slot in changed]
        self.first_jump = len(execution.jumps)
        self.last_iteration = _ENDLESS
        if isinstance(op, ops.For):
            self.start, self.stop, self.step = (self.values[v] for v in (op.start, op.stop, op.step))
            self.last_iteration = min(_ENDLESS, entry.path.bounds(self._trips()).high - 1)

    def run(self) -> State | None:
        if self.last_iteration < 0:
            return self.entry
        room = min(_MOST_UNROLLED_ITERATIONS, _MOST_COPIES // self.execution.copies)
        is_exponential = any(map(_is_exponential, self.inner))
        if self.last_iteration == 0 or (self.last_iteration < room and is_exponential):
            return self._unrolled()
        if is_exponential and isinstance(self.op, ops.For) and self._trips().has("input"):
            # With the launch's own numbers the loop is probably short, and that proof is far quicker.
            raise TooLargeError
        forms: dict[Slot, Form] = {}
        if self.carried or isinstance(self.op, ops.Loop):
            if (recurrences := self._study()) is None:
                self.last_iteration = 0
                return self._unrolled()
            if (
                recurrences.irregular
                and room > 1
                and (iterations := recurrences.iterations_to_end(room)) is not None
            ):
                self.last_iteration = iterations
                return self._unrolled()
            if isinstance(self.op, ops.Loop):
                recurrences.limit_by_tests()
            forms, self.last_iteration = recurrences.forms, recurrences.last_iteration
        return self._rolled(forms)

    def most_iterations(self) -> int | None:
        if isinstance(self.op, ops.For):
            stop, step = map(self.entry.path.bounds, (self.stop, self.step))
            is_upward = step.low > 0
            if not (is_upward or (self.op.step.constant or 0) < 0):
                return None
            if not self.op.index.dtype.holds(stop.high + step.high if is_upward else stop.low + step.low):
                return None
        return self.last_iteration + 1

    def _trips(self) -> Term:
        up = maximum((self.stop - self.start - 1) // maximum(self.step, constant(1)) + 1, ZERO)
        down = maximum((self.start - self.stop - 1) // maximum(-self.step, constant(1)) + 1, ZERO)
        return choice(lt(0, self.step), up, choice(lt(self.step, 0), down, ZERO))

    def _goes_on(self, iteration: Term) -> Term:
        """Whether the loop's own test lets an iteration start."""
        if isinstance(self.op, ops.Loop):
            return TRUE
        index = self.start + iteration * self.step
        return choice(
            lt(0, self.step), lt(index, self.stop), all_of([lt(self.step, 0), lt(self.stop, index)])
        )

    def _iteration(self, state: State, iteration: Term) -> State | None:
        """Runs the body. Returns the state at the next iteration's start, and leaves the exits as jumps."""
        execution, op = self.execution, self.op
        if isinstance(op, ops.For):
            self.values.known[op.index] = self.start + iteration * self.step
        at_end = execution.region(op.body, state.given(state.path.settled(self._goes_on(iteration))))
        skips = execution.land(lambda jump: jump.continues and jump.target is op.target, self.first_jump)
        return merge(state, [*(jump.state for jump in skips), at_end])

    def _unrolled(self) -> State | None:
        execution, state = self.execution, self.entry
        copies = execution.copies
        execution.copies *= self.last_iteration + 1
        for number in range(self.last_iteration + 1):
            iteration = constant(number)
            execution.jump(self.op.target, state.given(negate(state.path.settled(self._goes_on(iteration)))))
            self.values.loops.append(number)
            repeat = self._iteration(state, iteration)
            self.values.loops.pop()
            if repeat is None:
                break
            state = repeat
        else:
            # A `while` loop has been shown to end before this.
            execution.jump(self.op.target, state if isinstance(self.op, ops.For) else None)
        execution.copies = copies
        exits = execution.land(lambda jump: jump.target is self.op.target, self.first_jump)
        return merge(self.entry, [jump.state for jump in exits])

    def _counter(self, detail: str) -> Term:
        return unknown(
            TermSymbol("iteration", self.values.label(self.op, detail)), (0, max(self.last_iteration, 1))
        )

    def _study(self) -> Recurrences | None:
        """Runs one iteration on placeholders, and records nothing. None if the loop never repeats."""
        values, summary, iteration = self.values, self.summary, self._counter(TRIAL)
        before: dict[Slot, Term] = {}
        for number, slot in enumerate(self.carried):
            symbol = TermSymbol("placeholder", values.label(self.op, str(number)))
            if isinstance(slot, Value):
                before[slot] = values.placeholder(symbol, slot)
            else:
                before[slot] = unknown(symbol, (0, _ENDLESS))
        records: list[list[Any]] = [summary.uses, summary.checks, summary.sync_points, summary.bypasses]
        records += [summary.arithmetic, summary.iterations]
        lengths = [len(record) for record in records]
        values.loops.append(iteration)
        repeat = self._iteration(self.entry.holding(before), iteration)
        values.loops.pop()
        for record, length in zip(records, lengths, strict=True):
            del record[length:]
        del self.execution.jumps[self.first_jump :]
        if repeat is None:
            return None
        recurrences = Recurrences(self.entry, iteration, before, repeat, self._guess, self.last_iteration)
        recurrences.solve()
        return recurrences

    def _guess(self, slot: Slot, what: str, within: Interval | None) -> Form:
        values, detail = self.values, f"{what}{self.carried.index(slot)}"
        if not isinstance(slot, Value):
            raise TooLargeError
        bounds, level = within or values.bounds_of(slot), values.level_of(slot)
        return lambda iterations: values.opaque(
            self.op, bounds, level, [iterations, *positions(slot.shape)], "guess", detail, slot.name
        )

    def _holding(self, forms: dict[Slot, Form], iteration: Term) -> State:
        held = {slot: form(iteration) for slot, form in forms.items()}
        fits = [between(term, *self.values.bounds_of(s)) for s, term in held.items() if isinstance(s, Value)]
        return State(self.entry.path.given(all_of(fits)), self.entry.held | held)

    def _rolled(self, forms: dict[Slot, Form]) -> State | None:
        execution, summary, iteration = self.execution, self.summary, self._counter("iteration")
        first_use, first_sync_point, head = (
            len(summary.uses),
            len(summary.sync_points),
            self._holding(forms, iteration),
        )
        self.values.loops.append(iteration)
        repeat = self._iteration(head, iteration)
        repeats = FALSE if repeat is None else self._own_decisions(repeat)
        sync_points = range(first_sync_point, len(summary.sync_points))
        execution.bypass(self.entry.given(negate(self._goes_on(iteration))), sync_points)
        exits = execution.land(lambda jump: True, self.first_jump)
        for jump in exits:
            execution.bypass(jump.state, sync_points, jump.target is None, repeats)
        self.values.loops.pop()

        endings = _endings(repeats, iteration)

        def has_reached(number: Term) -> Term:
            """Every earlier iteration has repeated. That is stated of the last one, and of the endings."""
            return all_of(
                any_of([negate(between(earlier, 0, number - 1)), Substitution({iteration: earlier})(repeats)])
                for earlier in (number - 1, *endings)
            )

        if endings or self._works_before_it_tests():
            summary.uses[first_use:] = [
                replace(use, wanted=all_of([use.wanted, has_reached(iteration)]))
                for use in summary.uses[first_use:]
            ]
        if not exits and isinstance(self.op, ops.For):
            return State(self.entry.path, self._holding(forms, self._trips()).held)
        arrivals = []
        for jump in exits:
            last = self._last_iteration(iteration.high + 1, returns=jump.target is None)
            moved = jump.state.mapped(Substitution({iteration: last})).given(le(last, iteration.high))
            if (state := moved and moved.given(has_reached(last))) is not None:
                if jump.target is self.op.target:
                    arrivals.append(state)
                else:
                    execution.jumps.append(OpenJump(jump.target, state, sync_points.stop, jump.continues))
        if isinstance(self.op, ops.For):
            last, trips = self._last_iteration(iteration.high + 1, returns=False), self._trips()
            finished = State(self.entry.path, self._holding(forms, trips).held)
            if (state := finished.given(all_of([eq(last, trips), has_reached(trips)]))) is not None:
                arrivals.append(state)
        after = merge(self.entry, arrivals)
        everyone_arrives = len(execution.jumps) == self.first_jump
        if after is not None and everyone_arrives and all(after.held[s] is self.entry.held[s] for s in forms):
            return self.entry
        return after

    def _own_decisions(self, state: State) -> Term:
        return all_of(state.path.decisions[len(self.entry.path.decisions) :])

    def _works_before_it_tests(self) -> bool:
        """As in a do-while loop. An access is then guarded only by the previous iteration's test."""
        watched = [at for at, op in enumerate(self.inner) if op in self.execution.part.watched]
        return bool(watched) and any(
            isinstance(op, ops.Break | ops.Return) for op in self.inner[watched[0] :]
        )

    def _last_iteration(self, most: int, returns: bool) -> Term:
        """The iteration in which the thread leaves the loop."""
        uniformities, op = self.values.uniformities, self.op
        levels = [uniformities.control(op), uniformities.of(op.target), *map(uniformities.of, operands(op))]
        level = Uniformity.THREAD if returns else max(levels)
        return self.values.opaque(op, Interval(0, most), level, (), "guess", "return" if returns else "exit")


def _endings(repeats: Term, iteration: Term) -> list[Term]:
    """The iterations in which a test such as `p != end` would fail. It holds again after them, so that the
    test alone does not bound the loop. A wrong guess here only adds a fact that is of no use."""
    found = []
    for test in conjuncts(repeats):
        if test.op == "ne":
            factors, offset = parts(congruent(test.args[0] - test.data, 1 << 32))
            step, rest = factors.pop(iteration, 0), from_parts(factors, offset)
            if step and iteration.symbols.isdisjoint(rest.symbols):
                found.append((rest if step < 0 else -rest) // abs(step))
    return found


def _is_exponential(op: ops.Op) -> bool:
    return (
        isinstance(op, ops.Elementwise)
        and op.name in ("shl", "shr", "pow")
        and op.operands[1].constant is None
    )
