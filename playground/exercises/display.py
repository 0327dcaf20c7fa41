"""An exercise and a report as plain HTML, which needs no script and is the same on every machine."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from playground.diagnostics import count_of, listing
from playground.widgets.markup import QUIET, code, display_block, folded, prose
from playground.widgets.palette import ERROR, MUTED, PAPER
from playground.widgets.wording import dimensions, geometry

from .cases import COSTS, Case
from .exercise import Exercise
from .report import NO_BUDGET, WORDS, Mark, Report

_COLOURS = {True: "#1b7a43", False: ERROR, None: MUTED}
_SIGNS = {True: "\N{CHECK MARK}", False: "\N{BALLOT X}", None: "\N{EN DASH}"}
_LISTING = "margin:4px 0;font-size:12px;line-height:1.35;white-space:pre-wrap"


def exercise_html(exercise: Exercise) -> str:
    cases = exercise._cases()
    call = code(f"{exercise.name}({', '.join(cases[0].arguments)})")
    tried = "".join(f"<li>{escape(_described(case))}</li>" for case in cases)
    parts = [
        f"<div><b>Exercise</b> {call}</div>",
        *(f'<p style="margin:6px 0">{prose(paragraph)}</p>' for paragraph in exercise.task.split("\n\n")),
        folded("How it is tried", f"<ul>{tried}</ul>"),
        folded("The starter", _listing(exercise.starter)) * bool(exercise.starter),
        _hints(exercise.hints),
    ]
    return display_block("exercise", "\n".join(parts), "font-size:14px")


def report_html(report: Report) -> str:
    marks = ((part, mark) for part, mark in report._marks.items() if mark is not NO_BUDGET)
    parts = [
        f"<div>{code(report.name)} <b>{'passes.' if report.passed else 'does not pass yet.'}</b></div>",
        *(_mark(part, mark, report._picture * (part == "values")) for part, mark in marks),
        f'<div style="{QUIET}">It printed:</div>{_listing(report.printed)}' * bool(report.printed),
        _hints(() if report.passed else report._hints),
    ]
    return display_block("report", "\n".join(parts), "font-size:14px")


def _mark(part: str, mark: Mark, picture: str) -> str:
    badge = (
        f'<span style="background:{_COLOURS[mark.passed]};color:{PAPER};padding:1px 8px;border-radius:9px;'
        f'white-space:nowrap">{_SIGNS[mark.passed]} {part.capitalize()} {WORDS[mark.passed]}</span>'
    )
    more = _listing(mark.details) * bool(mark.details) + picture
    return (
        f'<div style="margin:8px 0;font-size:13px;line-height:1.5">{badge} {escape(mark.message)}'
        f'<div style="margin-left:12px">{more}</div></div>'
    )


def _described(case: Case) -> str:
    facts = [geometry(case.grid, case.block)] if case.grid and case.block else []
    facts += [f"tiles of {dimensions(case.tile)}"] if case.tile else []
    if limits := [count_of(int(most), *COSTS[cost]) for cost, most in case.budget.items()]:
        facts.append(f"at most {listing(limits)}")
    return case.label + f": {'; '.join(facts)}" * bool(facts)


def _hints(hints: Sequence[str]) -> str:
    """Each is folded inside the one before, so they open in order."""
    html = ""
    for stage in range(len(hints), 0, -1):
        hint = f'<div style="margin:4px 0 4px 16px">{prose(hints[stage - 1])}</div>'
        html = folded(f"Hint {stage} of {len(hints)}", hint + html)
    return html


def _listing(text: str) -> str:
    return f'<pre style="{_LISTING}">{escape(text)}</pre>'
