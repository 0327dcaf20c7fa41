"""What a check found, and how that is shown as text and as HTML."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import Any

from playground.widgets.markup import QUIET, code, display_block
from playground.widgets.palette import ERROR, MUTED, PAPER

from .display import hints_html, text_html

_COLOURS = {True: "#1b7a43", False: ERROR, None: MUTED}
_SIGNS = {True: "\N{CHECK MARK}", False: "\N{BALLOT X}", None: "\N{EN DASH}"}
_WORDS = {True: "passed", False: "failed", None: "not checked"}


@dataclass(frozen=True)
class Mark:
    """The result for the values, the safety or the budget. `passed` is None if it could not be checked."""

    passed: bool | None
    message: str
    # An error's text, or the counts.
    details: str = ""

    def __bool__(self) -> bool:
        return self.passed is True


NO_BUDGET = Mark(True, "This exercise has none.")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """It is true if the answer passed, and `print` gives all of it as text."""

    name: str
    values: Mark
    safety: Mark
    budget: Mark
    # What the answer printed, on the first size that failed or else on the first.
    printed: str = ""
    _hints: tuple[str, ...] = field(default=(), kw_only=True)
    # The wrong elements, as HTML.
    _picture: str = field(default="", kw_only=True)

    @property
    def passed(self) -> bool:
        return all(self._marks.values())

    @property
    def _marks(self) -> dict[str, Mark]:
        return {"values": self.values, "safety": self.safety, "budget": self.budget}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        marks = ", ".join(f"{part} {_WORDS[mark.passed]}" for part, mark in self._marks.items())
        return f"Report({self.name}, {marks})"

    def __str__(self) -> str:
        lines = [f"{self.name}: {'passed' if self.passed else 'not yet'}"]
        for part, mark in self._marks.items():
            lines.append(f"{part.capitalize()} {_WORDS[mark.passed]}. {mark.message}")
            if mark.details:
                lines.append(textwrap.indent(mark.details, "    "))
        if self.printed:
            lines += ["It printed:", textwrap.indent(self.printed, "    ")]
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": _html(self), "text/plain": str(self)}


def _html(report: Report) -> str:
    marks = ((part, mark) for part, mark in report._marks.items() if mark is not NO_BUDGET)
    parts = [
        f"<div>{code(report.name)} <b>{'passes.' if report.passed else 'does not pass yet.'}</b></div>",
        *(_mark(part, mark, report._picture if part == "values" else "") for part, mark in marks),
        f'<div style="{QUIET}">It printed:</div>{text_html(report.printed)}' if report.printed else "",
        hints_html(() if report.passed else report._hints),
    ]
    return display_block("report", "\n".join(parts), "font-size:14px")


def _mark(part: str, mark: Mark, picture: str) -> str:
    badge = (
        f'<span style="background:{_COLOURS[mark.passed]};color:{PAPER};padding:1px 8px;border-radius:9px;'
        f'white-space:nowrap">{_SIGNS[mark.passed]} {part.capitalize()} {_WORDS[mark.passed]}</span>'
    )
    more = (text_html(mark.details) if mark.details else "") + picture
    return (
        f'<div style="margin:8px 0;font-size:13px;line-height:1.5">{badge} {escape(mark.message)}'
        f'<div style="margin-left:12px">{more}</div></div>'
    )
