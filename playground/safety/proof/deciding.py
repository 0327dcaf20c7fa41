"""Decides whether a formula can hold: by simplifying, by enumerating, and by asking z3.

The budgets count z3's steps and not seconds, so a verdict is the same on every machine.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property
from typing import Any

from . import enumeration
from .bit_vectors import BitVectorScript, suits_bit_vectors
from .logic import FALSE, TRUE, all_of, between, conjuncts
from .rewriting import Substitution
from .smt import Script, is_beyond_z3
from .terms import Term, constant, parts, subterms
from .tiling import outline

_STEPS_OF_A_QUERY = 1_000_000
# Reading a formula takes z3 time, but no steps.
_STEPS_OF_A_TERM = 100


class Answer(Enum):
    IMPOSSIBLE = auto()
    POSSIBLE = auto()
    UNDECIDED = auto()


def _solved_for_one(condition: Term) -> tuple[Term, Term] | None:
    """An unknown and its value, from `x == c` or `x == y + c`. The second thread's unknowns go first."""
    if condition.op != "eq":
        return None
    factors = parts(condition.args[0])[0]
    if len(factors) > 2 or any(t.op != "unknown" or t.args or abs(f) != 1 for t, f in factors.items()):
        return None
    chosen = max(factors, key=lambda term: (term.data[0].other, term.data[0].kind != "input"))
    return chosen, chosen + (constant(condition.data) - condition.args[0]) * factors[chosen]


def simplified(formula: Term) -> Term:
    """A formula that can hold if and only if this one can, with fewer unknowns."""
    while True:
        replacements: dict[Term, Term] = {}
        for old, new in filter(None, map(_solved_for_one, conjuncts(formula))):
            taken = [*replacements, *replacements.values()]
            if all((old.symbols | new.symbols).isdisjoint(term.symbols) for term in taken):
                replacements[old] = new
        if not replacements:
            return formula
        ranges = [between(new, old.low, old.high) for old, new in replacements.items()]
        formula = all_of([Substitution(replacements)(formula), *ranges])


class Decider:
    def __init__(self, steps: int) -> None:
        self.steps_left = steps
        self.solver_calls = 0
        self._steps_counted = 0
        self._answers = {FALSE: Answer.IMPOSSIBLE, TRUE: Answer.POSSIBLE}

    def decide(self, formula: Term) -> Answer:
        formula = simplified(formula)
        if formula not in self._answers:
            self._answers[formula] = self._work_out(formula)
        return self._answers[formula]

    def _work_out(self, formula: Term) -> Answer:
        if enumeration.rules_out(formula):
            return Answer.IMPOSSIBLE
        if suits_bit_vectors(formula) and self._ask_in_bits(formula) is Answer.IMPOSSIBLE:
            return Answer.IMPOSSIBLE
        if formula.has("position") and not formula.has("input"):
            outlined = outline(formula)
            formula, relaxed = simplified(outlined.exact), simplified(outlined.relaxed)
            if formula is FALSE or enumeration.rules_out(formula):
                return Answer.IMPOSSIBLE
            if relaxed is not formula and self._ask(relaxed) is Answer.IMPOSSIBLE:
                return Answer.IMPOSSIBLE
        answer = self._ask(formula)
        is_open = answer is Answer.UNDECIDED or (answer is Answer.POSSIBLE and is_beyond_z3(formula))
        if is_open and self.steps_left > 0 and not formula.has("input"):
            self.steps_left -= _STEPS_OF_A_QUERY
            if enumeration.rules_out(formula, thoroughly=True):
                return Answer.IMPOSSIBLE
        return answer

    def rules_out(self, formula: Term) -> bool:
        return self.decide(formula) is Answer.IMPOSSIBLE

    def lowest(self, formula: Term, numbers: tuple[Term, ...]) -> list[int] | None:
        """The least values of `numbers`, in their order, with which the formula holds."""
        z3, script = self._z3, Script(formula)
        for position, number in enumerate(numbers):
            script.name_as_constant(number, f"n{position}")
        solver = self._solver(script)
        if self._check(solver) is not Answer.POSSIBLE:
            return None
        model, constants = solver.model(), [z3.Int(f"n{n}", self._context) for n in range(len(numbers))]
        for number, name in zip(numbers, constants, strict=True):
            least = number.low
            while least < (best := model.eval(name, True).as_long()):
                solver.push()
                solver.add(name <= (middle := (least + best - 1) // 2))
                if self._check(solver) is Answer.POSSIBLE:
                    model = solver.model()
                else:
                    least = middle + 1
                solver.pop()
            solver.add(name == best)
        return [model.eval(name, True).as_long() for name in constants]

    @cached_property
    def _z3(self) -> Any:
        import z3

        return z3

    @cached_property
    def _context(self) -> Any:
        """Each decider has its own context, so that earlier proofs cannot change how many steps it takes."""
        return self._z3.Context()

    def _solver(self, script: Script) -> Any:
        solver = self._z3.SimpleSolver(self._context)
        # With the older arithmetic engine, steps are a far better measure of time.
        solver.set("arith.solver", 2)
        solver.from_string(script.text())
        return solver

    def _ask(self, formula: Term) -> Answer:
        self.steps_left -= _STEPS_OF_A_TERM * sum(1 for _ in subterms(formula))
        return self._check(self._solver(Script(formula))) if self.steps_left > 0 else Answer.UNDECIDED

    def _ask_in_bits(self, formula: Term) -> Answer:
        solver = self._z3.SolverFor("QF_BV", self._context)
        solver.from_string(BitVectorScript(formula).text())
        return self._check(solver)

    def _check(self, solver: Any) -> Answer:
        if self.steps_left <= 0:
            return Answer.UNDECIDED
        # If z3 caught Ctrl-C, the interrupt would look like a spent budget, and be cached as the verdict.
        solver.set(rlimit=min(self.steps_left, _STEPS_OF_A_QUERY), ctrl_c=False)
        result = str(solver.check())
        counted = solver.statistics().get_key_value("rlimit count")
        self.steps_left -= counted - self._steps_counted
        self._steps_counted, self.solver_calls = counted, self.solver_calls + 1
        return {"unsat": Answer.IMPOSSIBLE, "sat": Answer.POSSIBLE}.get(result, Answer.UNDECIDED)
