"""An exercise as plain HTML, which needs no script and is the same on every machine."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from playground.diagnostics import count_of, listing
from playground.widgets.markup import code, display_block, folded, prose
from playground.widgets.wording import dimensions, geometry

from .cases import COSTS, Case
from .definition import ExerciseDefinition, cases_of

_LISTING = "margin:4px 0;font-size:12px;line-height:1.35;white-space:pre-wrap"


def exercise_html(exercise: ExerciseDefinition) -> str:
    cases = cases_of(exercise)
    call = code(f"{exercise.name}({', '.join(cases[0].arguments)})")
    tried = "".join(f"<li>{escape(_described(case))}</li>" for case in cases)
    parts = [
        f"<div><b>Exercise</b> {call}</div>",
        *(f'<p style="margin:6px 0">{prose(paragraph)}</p>' for paragraph in exercise.task.split("\n\n")),
        folded("How it is tried", f"<ul>{tried}</ul>"),
        folded("The starter", text_html(exercise.starter)) if exercise.starter else "",
        hints_html(exercise.hints),
    ]
    return display_block("exercise", "\n".join(parts), "font-size:14px")


def _described(case: Case) -> str:
    facts = [geometry(case.grid, case.block)] if case.grid and case.block else []
    facts += [f"tiles of {dimensions(case.tile)}"] if case.tile else []
    if limits := [count_of(int(most), *COSTS[cost]) for cost, most in case.budget.items()]:
        facts.append(f"at most {listing(limits)}")
    return case.label + (f": {'; '.join(facts)}" if facts else "")


def hints_html(hints: Sequence[str]) -> str:
    """Each is folded inside the one before, so they open in order."""
    html = ""
    for stage in range(len(hints), 0, -1):
        hint = f'<div style="margin:4px 0 4px 16px">{prose(hints[stage - 1])}</div>'
        html = folded(f"Hint {stage} of {len(hints)}", hint + html)
    return html


def text_html(text: str) -> str:
    return f'<pre style="{_LISTING}">{escape(text)}</pre>'
