"""The small results as HTML: where a launch ran, and why it is safe."""

from __future__ import annotations

import re
from html import escape

from playground.runtime.results import Launch, Verdict
from playground.widgets.markup import QUIET, SUMMARY, code, display_block, folded, machine_dependent, table
from playground.widgets.wording import geometry


def launch_html(launch: Launch) -> str:
    problem, *fix = re.split(r"(?<=\.)\s+", launch.note, maxsplit=1)
    opening, closing = "", f"the <b>{escape(launch.device)}</b>. {escape(problem)}".rstrip()
    if fix:
        # A laptop shows this under every launch, so all but the note's first sentence is folded.
        opening = f"<details>{SUMMARY}"
        closing += f"</summary>{escape(fix[0])}</details>"
    ran = f"{code(launch.kernel)} ran as {geometry(launch.grid, launch.block)} on "
    return display_block("launch", machine_dependent(opening) + ran + machine_dependent(closing), QUIET)


def verdict_html(verdict: Verdict) -> str:
    conclusion = "is checked for races as it runs" if verdict.checked_lines else "cannot race"
    if any(each.is_needed for each in verdict.opt_outs):
        conclusion = "may be launched, but not all of it is checked"
    parts = [f"{code(verdict.kernel)}, as {geometry(verdict.grid, verdict.block)}, <b>{conclusion}</b>."]
    if verdict.arguments:
        owners = (
            (code(each.name), code(each.role), escape(each.owner), escape(each.reason))
            for each in verdict.arguments
        )
        parts.append(table(("Argument", "Role", "Owner", "Why"), owners))
    if verdict.convergence:
        parts.append(f"<div>{escape(verdict.convergence)}</div>")
    if verdict.assumptions:
        facts = "".join(f"<li>{code(fact)}</li>" for fact in verdict.assumptions)
        title = "The proof also covers every launch with this block shape in which…"
        parts.append(folded(title, f"<ul>{facts}</ul>"))
    if verdict.opt_outs:
        opt_outs = (
            ("" if each.line is None else str(each.line), code(each.text), escape(each.reason))
            for each in verdict.opt_outs
        )
        parts.append(table(("Line", "Opt-out", "Why"), opt_outs))
    return display_block("verdict", "\n".join(parts), "font-size:13px")
