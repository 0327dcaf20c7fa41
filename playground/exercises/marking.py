"""Tries an answer on each case, and marks its values, its safety and its budget separately."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playground.diagnostics import KernelError, KernelFault, RaceError, count_of, listing
from playground.widgets.wording import geometry

from .cases import COSTS, Case
from .definition import ExerciseDefinition
from .errors import quoted
from .launches import Observed, observe
from .picture import picture_html
from .report import NO_BUDGET, Mark, Report
from .values import RIGHT, WRONG, OutputDiff, compare

_MOST_PRINTED_LINES = 20
_LUCK: dict[type, str] = {
    RaceError: " That is luck: the simulator runs threads in lockstep, and a GPU does not.",
    KernelFault: " That is luck: the playground skips a faulting access, and CUDA C++ does not.",
}


@dataclass(frozen=True)
class _Attempt:
    case: Case
    seen: Observed
    # The first argument that does not hold what it should.
    wrong: OutputDiff | None = None
    # The arguments that are not outputs, as they were given.
    inputs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        if (plan := self.seen.plan) is None:
            return f"With {self.case.label}"
        launch = plan.geometry
        is_tiled = plan.build.source.track == "tile"
        blocks = count_of(launch.blocks, "block") if is_tiled else geometry(launch.grid, launch.block)
        return f"With {self.case.label}, as {blocks}"

    @property
    def cut_short(self) -> Mark:
        return Mark(None, f"{self.place}, the answer did not run to its end.")

    def spent(self, cost: str) -> int:
        return self.seen.launches if cost == "launches" else self.seen.costs[cost].total()

    @property
    def overspent(self) -> list[str]:
        return [cost for cost, most in self.case.budget.items() if self.spent(cost) > most]


def mark(exercise: ExerciseDefinition, answer: Callable[..., Any], cases: Sequence[Case]) -> Report:
    attempts: list[_Attempt] = []
    for case in cases:
        attempts.append(_try(answer, case))
        if not attempts[-1].seen.finished:
            break
    wrong = next((attempt for attempt in attempts if attempt.wrong), None)
    shown = next((attempt for attempt in attempts if attempt.wrong or attempt.seen.hazard), attempts[0])
    lines = shown.seen.printed.splitlines()
    if len(lines) > _MOST_PRINTED_LINES:
        lines[_MOST_PRINTED_LINES:] = ["…"]
    return Report(
        exercise.name,
        _values(attempts, wrong),
        _safety(attempts, exercise.allow_unsafe),
        _budget(attempts),
        "\n".join(lines),
        _hints=tuple(exercise.hints),
        _picture=picture_html(wrong.wrong, wrong.inputs) if wrong and wrong.wrong else "",
    )


def _try(answer: Callable[..., Any], case: Case) -> _Attempt:
    before = {name: each.copy() for name, each in case.arguments.items() if isinstance(each, np.ndarray)}
    try:
        call = case.call(answer)
    except KernelError as error:
        return _Attempt(case, Observed(failure=error))
    seen = observe(call, with_traffic=bool({"sectors", "passes"} & case.budget.keys()))
    if not seen.finished:
        return _Attempt(case, seen)
    inputs = {name: each for name, each in (case.arguments | before).items() if name not in case.expected}
    # The inputs must be as they were.
    expected = case.expected | {name: each for name, each in before.items() if name in inputs}
    with np.errstate(all="ignore"):
        compared = (
            compare(name, before[name], case.arguments[name], each, case.allowed.get(name))
            for name, each in expected.items()
        )
        wrong = next((each for each in compared if (each.states != RIGHT).any()), None)
    return _Attempt(case, seen, wrong, inputs)


def _values(attempts: list[_Attempt], first_wrong: _Attempt | None) -> Mark:
    last = attempts[-1]
    failure = quoted(last.seen.failure) if last.seen.failure else ""
    if first_wrong is not None and (wrong := first_wrong.wrong) is not None:
        right = [attempt.case.label for attempt in attempts[: attempts.index(first_wrong)]]
        text = (
            f"{first_wrong.place}: {wrong.in_words(_writer(first_wrong, wrong))}{_advice(first_wrong, wrong)}"
        )
        if right:
            text += f" It was right with {'; '.join(right)}."
        return Mark(False, text + (f" {last.place}, it cannot be run:" if failure else ""), failure)
    if failure:
        return Mark(False, f"{last.place}, it cannot be run:", failure)
    if not last.seen.finished:
        return attempts[-1].cut_short
    if idle := next((attempt for attempt in attempts if not attempt.seen.launches), None):
        return Mark(
            False, f"{idle.place}, the numbers are right, but no kernel was launched to compute them."
        )
    luck = next(filter(None, (_LUCK.get(type(attempt.seen.hazard)) for attempt in attempts)), "")
    return Mark(True, f"Right with {'; '.join(attempt.case.label for attempt in attempts)}.{luck}")


def _advice(attempt: _Attempt, wrong: OutputDiff) -> str:
    """Advice on the mistakes that NumPy's habits cause."""
    name = wrong.name
    if name in attempt.inputs:
        return f" {name} is an input, and must not change."
    if wrong.builds_on_garbage:
        return f" {name} starts as garbage and not as zeros, so write an element before you add to it."
    if wrong.is_untouched and attempt.case.track and attempt.case.language != "rust":
        store = f"{name}.store(…)" if attempt.case.tile else f"{name}[…] = …"
        return f" A kernel gives its results with {store}, and not by assigning to the name {name}."
    return ""


def _writer(attempt: _Attempt, wrong: OutputDiff) -> str:
    if (plan := attempt.seen.plan) is None or wrong.states[wrong.first_wrong] != WRONG:
        return ""
    output = attempt.case.arguments[wrong.name]
    for name, writers in attempt.seen.writers.items():
        if plan.arguments.arrays[name].owner is output:
            thread = int(np.atleast_1d(writers)[wrong.first_wrong])
            # A tile kernel is simulated with one thread a block.
            is_tiled = plan.build.source.track == "tile"
            return (plan.geometry.name_block if is_tiled else plan.geometry.name_thread)(thread)
    return ""


def _safety(attempts: list[_Attempt], allow_unsafe: bool) -> Mark:
    for attempt in attempts:
        if attempt.seen.hazard is not None:
            return Mark(False, f"{attempt.place}:", quoted(attempt.seen.hazard))
    if not attempts[-1].seen.finished:
        return attempts[-1].cut_short
    if not any(attempt.seen.launches for attempt in attempts):
        return Mark(None, "No kernel was launched.")
    lines = sorted({span.line for attempt in attempts for span in attempt.seen.opt_outs})
    if not lines:
        return Mark(True, "Proved free of races, and no index was out of range.")
    where = f"unsafe at {'lines' if len(lines) > 1 else 'line'} {listing(lines)}"
    if allow_unsafe:
        return Mark(True, f"No race was seen, but {where} turns the proof off.")
    return Mark(False, f"This exercise asks for an answer that is proved, and {where} turns the proof off.")


def _budget(attempts: list[_Attempt]) -> Mark:
    if not any(attempt.case.budget for attempt in attempts):
        return NO_BUDGET
    over = [attempt for attempt in attempts if attempt.seen.finished and attempt.overspent]
    if not over and not attempts[-1].seen.finished:
        return attempts[-1].cut_short
    # The sizes grow, and waste is plainest on a large one.
    attempt = (over or [attempt for attempt in attempts if attempt.case.budget])[-1]
    counts = [
        f"{count_of(attempt.spent(cost), *COSTS[cost])} ({int(most):,} allowed)"
        for cost, most in attempt.case.budget.items()
    ]
    costliest = [
        f"line {line}: {text} takes {count_of(count, *COSTS[cost])}"
        for cost in attempt.overspent
        for (line, text), count in attempt.seen.costs[cost].most_common(3)
    ]
    modelled = (
        " Counts are modelled, not measured." if {"sectors", "passes"} & attempt.case.budget.keys() else ""
    )
    return Mark(not over, f"{attempt.place}: {listing(counts)}.{modelled}", "\n".join(costliest))
