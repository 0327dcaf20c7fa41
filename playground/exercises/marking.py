"""Tries an answer on each case, and marks its values, its safety and its budget apart."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.diagnostics import KernelError, KernelFault, RaceError, count_of, listing
from playground.widgets.wording import geometry

from .cases import COSTS, Case
from .errors import quoted
from .launches import Observed, observe
from .picture import picture_html
from .report import NO_BUDGET, Mark, Report
from .values import RIGHT, WRONG, Comparison, compare

if TYPE_CHECKING:
    from .exercise import Exercise

_MOST_PRINTED_LINES = 20
_LUCK: dict[type, str] = {
    RaceError: " That is luck: the simulator runs threads in step, and a GPU does not.",
    KernelFault: " That is luck: the playground steps over a fault, and CUDA C++ does not.",
}


@dataclass(frozen=True)
class _Trial:
    case: Case
    seen: Observed
    # The first argument that does not hold what it should.
    wrong: Comparison | None = None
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


def mark(exercise: Exercise, answer: Callable[..., Any], cases: Sequence[Case]) -> Report:
    trials: list[_Trial] = []
    for case in cases:
        trials.append(_try(answer, case))
        if not trials[-1].seen.finished:
            break
    wrong = next((trial for trial in trials if trial.wrong), None)
    telling = next((trial for trial in trials if trial.wrong or trial.seen.hazard), trials[0])
    lines = telling.seen.printed.splitlines()
    return Report(
        exercise.name,
        _values(trials, wrong),
        _safety(trials, exercise.allow_unsafe),
        _budget(trials),
        "\n".join(lines[:_MOST_PRINTED_LINES] + ["…"] * (len(lines) > _MOST_PRINTED_LINES)),
        _hints=tuple(exercise.hints),
        _picture=picture_html(wrong.wrong, wrong.inputs) if wrong and wrong.wrong else "",
    )


def _try(answer: Callable[..., Any], case: Case) -> _Trial:
    before = {name: each.copy() for name, each in case.arguments.items() if isinstance(each, np.ndarray)}
    try:
        call = case.call(answer)
    except KernelError as error:
        return _Trial(case, Observed(failure=error))
    seen = observe(call, with_traffic=bool({"sectors", "passes"} & case.budget.keys()))
    if not seen.finished:
        return _Trial(case, seen)
    inputs = {name: each for name, each in (case.arguments | before).items() if name not in case.expected}
    # The inputs must be as they were.
    expected = case.expected | {name: each for name, each in before.items() if name in inputs}
    with np.errstate(all="ignore"):
        compared = (
            compare(name, before[name], case.arguments[name], each, case.allowed.get(name))
            for name, each in expected.items()
        )
        wrong = next((each for each in compared if (each.states != RIGHT).any()), None)
    return _Trial(case, seen, wrong, inputs)


def _values(trials: list[_Trial], first_wrong: _Trial | None) -> Mark:
    last = trials[-1]
    failure = quoted(last.seen.failure) if last.seen.failure else ""
    if first_wrong is not None and (wrong := first_wrong.wrong) is not None:
        right = [trial.case.label for trial in trials[: trials.index(first_wrong)]]
        text = (
            f"{first_wrong.place}: {wrong.in_words(_writer(first_wrong, wrong))}{_advice(first_wrong, wrong)}"
        )
        text += f" It was right with {'; '.join(right)}." * bool(right)
        return Mark(False, text + f" {last.place}, it cannot be run:" * bool(failure), failure)
    if failure:
        return Mark(False, f"{last.place}, it cannot be run:", failure)
    if not last.seen.finished:
        return trials[-1].cut_short
    if idle := next((trial for trial in trials if not trial.seen.launches), None):
        return Mark(
            False, f"{idle.place}, the numbers are right, but no kernel was launched to compute them."
        )
    luck = next(filter(None, (_LUCK.get(type(trial.seen.hazard)) for trial in trials)), "")
    return Mark(True, f"Right with {'; '.join(trial.case.label for trial in trials)}.{luck}")


def _advice(trial: _Trial, wrong: Comparison) -> str:
    """For the slips that come of thinking in NumPy."""
    name = wrong.name
    if name in trial.inputs:
        return f" {name} is an input, and must not change."
    if wrong.builds_on_garbage:
        return f" {name} starts as garbage and not as zeros, so write an element before you add to it."
    if wrong.is_untouched and trial.case.track and trial.case.language != "rust":
        store = f"{name}.store(…)" if trial.case.tile else f"{name}[…] = …"
        return f" A kernel gives its results with {store}, and not by assigning to the name {name}."
    return ""


def _writer(trial: _Trial, wrong: Comparison) -> str:
    if (plan := trial.seen.plan) is None or wrong.states[wrong.first_wrong] != WRONG:
        return ""
    output = trial.case.arguments[wrong.name]
    for name, writers in trial.seen.writers.items():
        if plan.arguments.arrays[name].owner is output:
            thread = int(np.atleast_1d(writers)[wrong.first_wrong])
            # A tile kernel is simulated with one thread a block.
            is_tiled = plan.build.source.track == "tile"
            return (plan.geometry.name_block if is_tiled else plan.geometry.name_thread)(thread)
    return ""


def _safety(trials: list[_Trial], allow_unsafe: bool) -> Mark:
    for trial in trials:
        if trial.seen.hazard is not None:
            return Mark(False, f"{trial.place}:", quoted(trial.seen.hazard))
    if not trials[-1].seen.finished:
        return trials[-1].cut_short
    if not any(trial.seen.launches for trial in trials):
        return Mark(None, "No kernel was launched.")
    lines = sorted({span.line for trial in trials for span in trial.seen.opt_outs})
    if not lines:
        return Mark(True, "Proved free of races, and no index was out of range.")
    where = f"unsafe at line{'s' * (len(lines) > 1)} {listing(lines)}"
    if allow_unsafe:
        return Mark(True, f"No race was seen, but {where} lifts the proof.")
    return Mark(False, f"This exercise asks for an answer that is proved, and {where} lifts the proof.")


def _budget(trials: list[_Trial]) -> Mark:
    if not any(trial.case.budget for trial in trials):
        return NO_BUDGET
    over = [trial for trial in trials if trial.seen.finished and trial.overspent]
    if not over and not trials[-1].seen.finished:
        return trials[-1].cut_short
    # The sizes grow, and waste is plainest on a large one.
    trial = (over or [trial for trial in trials if trial.case.budget])[-1]
    counts = [
        f"{count_of(trial.spent(cost), *COSTS[cost])} ({int(most):,} allowed)"
        for cost, most in trial.case.budget.items()
    ]
    costliest = [
        f"line {line}: {text} takes {count_of(count, *COSTS[cost])}"
        for cost in trial.overspent
        for (line, text), count in trial.seen.costs[cost].most_common(3)
    ]
    modelled = " Counts are modelled, not measured." * bool({"sectors", "passes"} & trial.case.budget.keys())
    return Mark(not over, f"{trial.place}: {listing(counts)}.{modelled}", "\n".join(costliest))
