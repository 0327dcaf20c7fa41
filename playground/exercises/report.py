"""What a check found."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

WORDS = {True: "passed", False: "failed", None: "not checked"}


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
        marks = ", ".join(f"{part} {WORDS[mark.passed]}" for part, mark in self._marks.items())
        return f"Report({self.name}, {marks})"

    def __str__(self) -> str:
        lines = [f"{self.name}: {'passed' if self.passed else 'not yet'}"]
        for part, mark in self._marks.items():
            lines.append(f"{part.capitalize()} {WORDS[mark.passed]}. {mark.message}")
            lines += [textwrap.indent(mark.details, "    ")] * bool(mark.details)
        return "\n".join(
            lines + [f"It printed:\n{textwrap.indent(self.printed, '    ')}"] * bool(self.printed)
        )

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        from .display import report_html

        return {"text/html": report_html(self), "text/plain": str(self)}
