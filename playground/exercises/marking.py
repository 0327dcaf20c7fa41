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
class _CaseResult:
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
    results: list[_CaseResult] = []
    for case in cases:
        results.append(_try(answer, case))
        if not results[-1].seen.finished:
            break
    wrong = next((result for result in results if result.wrong), None)
    shown = next((result for result in results if result.wrong or result.seen.hazard), results[0])
    lines = shown.seen.printed.splitlines()
    if len(lines) > _MOST_PRINTED_LINES:
        lines[_MOST_PRINTED_LINES:] = ["…"]
    return Report(
        exercise.name,
        _values(results, wrong),
        _safety(results, exercise.allow_unsafe),
        _budget(results),
        "\n".join(lines),
        _hints=tuple(exercise.hints),
        _picture=picture_html(wrong.wrong, wrong.inputs) if wrong and wrong.wrong else "",
    )


def _try(answer: Callable[..., Any], case: Case) -> _CaseResult:
    before = {name: each.copy() for name, each in case.arguments.items() if isinstance(each, np.ndarray)}
    try:
        call = case.call(answer)
    except KernelError as error:
        return _CaseResult(case, Observed(failure=error))
    seen = observe(call, with_traffic=bool({"sectors", "passes"} & case.budget.keys()))
    if not seen.finished:
        return _CaseResult(case, seen)
    inputs = {name: each for name, each in (case.arguments | before).items() if name not in case.expected}
    # The inputs must be as they were.
    expected = case.expected | {name: each for name, each in before.items() if name in inputs}
    with np.errstate(all="ignore"):
        compared = (
            compare(name, before[name], case.arguments[name], each, case.allowed.get(name))
            for name, each in expected.items()
        )
        wrong = next((each for each in compared if (each.states != RIGHT).any()), None)
    return _CaseResult(case, seen, wrong, inputs)


def _values(results: list[_CaseResult], first_wrong: _CaseResult | None) -> Mark:
    last = results[-1]
    failure = quoted(last.seen.failure) if last.seen.failure else ""
    if first_wrong is not None and (wrong := first_wrong.wrong) is not None:
        right = [result.case.label for result in results[: results.index(first_wrong)]]
        text = (
            f"{first_wrong.place}: {wrong.in_words(_writer(first_wrong, wrong))}{_advice(first_wrong, wrong)}"
        )
        if right:
            text += f" It was right with {'; '.join(right)}."
        return Mark(False, text + (f" {last.place}, it cannot be run:" if failure else ""), failure)
    if failure:
        return Mark(False, f"{last.place}, it cannot be run:", failure)
    if not last.seen.finished:
        return results[-1].cut_short
    if idle := next((result for result in results if not result.seen.launches), None):
        return Mark(
            False, f"{idle.place}, the numbers are right, but no kernel was launched to compute them."
        )
    luck = next(filter(None, (_LUCK.get(type(result.seen.hazard)) for result in results)), "")
    return Mark(True, f"Right with {'; '.join(result.case.label for result in results)}.{luck}")


def _advice(result: _CaseResult, wrong: OutputDiff) -> str:
    """Advice on the mistakes that NumPy's habits cause."""
    name = wrong.name
    if name in result.inputs:
        return f" {name} is an input, and must not change."
    if wrong.builds_on_garbage:
        return f" {name} starts as garbage and not as zeros, so write an element before you add to it."
    if wrong.is_untouched and result.case.track and result.case.language != "rust":
        store = f"{name}.store(…)" if result.case.tile else f"{name}[…] = …"
        return f" A kernel gives its results with {store}, and not by assigning to the name {name}."
    return ""


def _writer(result: _CaseResult, wrong: OutputDiff) -> str:
    if (plan := result.seen.plan) is None or wrong.states[wrong.first_wrong] != WRONG:
        return ""
    output = result.case.arguments[wrong.name]
    for name, writers in result.seen.writers.items():
        array = plan.arguments.arrays[name]
        if array.owner is output or (array.given_shape and np.may_share_memory(array.owner, output)):
            thread = int(np.atleast_1d(writers)[wrong.first_wrong])
            # A tile kernel is simulated with one thread a block.
            is_tiled = plan.build.source.track == "tile"
            return (plan.geometry.name_block if is_tiled else plan.geometry.name_thread)(thread)
    return ""


def _safety(results: list[_CaseResult], allow_unsafe: bool) -> Mark:
    for result in results:
        if result.seen.hazard is not None:
            return Mark(False, f"{result.place}:", quoted(result.seen.hazard))
    if not results[-1].seen.finished:
        return results[-1].cut_short
    if not any(result.seen.launches for result in results):
        return Mark(None, "No kernel was launched.")
    lines = sorted({span.line for result in results for span in result.seen.opt_outs})
    if not lines and (checked := sorted({line for result in results for line in result.seen.checked_lines})):
        where = f"{'lines' if len(checked) > 1 else 'line'} {listing(checked)}"
        if allow_unsafe:
            return Mark(
                True, f"No race was seen, but other data might race at {where}, which is only checked."
            )
        return Mark(
            False, f"This exercise asks for an answer that is proved, and {where} can only be checked."
        )
    if not lines:
        return Mark(True, "Proved free of races, and no index was out of range.")
    where = f"unsafe at {'lines' if len(lines) > 1 else 'line'} {listing(lines)}"
    if allow_unsafe:
        return Mark(True, f"No race was seen, but {where} turns the proof off.")
    return Mark(False, f"This exercise asks for an answer that is proved, and {where} turns the proof off.")


def _budget(results: list[_CaseResult]) -> Mark:
    if not any(result.case.budget for result in results):
        return NO_BUDGET
    over = [result for result in results if result.seen.finished and result.overspent]
    if not over and not results[-1].seen.finished:
        return results[-1].cut_short
    # The sizes grow, and waste is plainest on a large one.
    result = (over or [result for result in results if result.case.budget])[-1]
    counts = [
        f"{count_of(result.spent(cost), *COSTS[cost])} ({int(most):,} allowed)"
        for cost, most in result.case.budget.items()
    ]
    costliest = [
        f"line {line}: {text} takes {count_of(count, *COSTS[cost])}"
        for cost in result.overspent
        for (line, text), count in result.seen.costs[cost].most_common(3)
    ]
    modelled = (
        " Counts are modelled, not measured." if {"sectors", "passes"} & result.case.budget.keys() else ""
    )
    return Mark(not over, f"{result.place}: {listing(counts)}.{modelled}", "\n".join(costliest))
