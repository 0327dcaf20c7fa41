"""A translation as plain HTML: the outcome, both sources side by side, ownership and opt-outs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from html import escape

from playground.diagnostics import Source, listing
from playground.diagnostics.languages import LANGUAGES
from playground.frontend.core.functions import AnyFunction
from playground.ir.signature import ArrayFacts, ConstFacts, Parameter
from playground.translate.subject import Passed
from playground.translate.translation import Translation
from playground.widgets.listings import box, listings_block, numbered
from playground.widgets.markup import QUIET, code, machine_dependent, prose, table

_LISTING = "max-height:560px;white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere"
_SIGNS = {True: ("✓", "#2e9e4f"), False: ("✗", "#e5484d"), None: ("?", "#c98a00")}
_HEADING = "margin-top:10px;font-weight:600"

# Who has an array before the launch, during it and after it.
_OWNERS = {
    "Tensor": ("you, and any other reader", "lent to all, to read", "you, unchanged"),
    "Partition": ("you alone", "each block owns one piece", "you, with the results"),
    "Disjoint": ("you alone", "each thread owns one element", "you, with the results"),
    "Mut": ("you alone", "all threads may write it", "you, with the results"),
}
_SCALAR = ("you", "each thread has a copy", "you, unchanged")
_CONSTANT = ("you", "built into the code", "you, unchanged")


def translation_html(translation: Translation) -> str:
    parts = [
        _outcome(translation),
        _sources(translation),
        _ownership(translation),
        _opt_outs(translation),
    ]
    if notes := translation._output.notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        parts.append(f'<div style="{_HEADING}">Also</div><ul style="margin:4px 0">{items}</ul>')
    return listings_block(parts, "translation")


def _outcome(translation: Translation) -> str:
    (sign, colour), trial = _SIGNS[translation.agrees], translation._trial
    where = f" They ran on copies of the arguments, on the {trial.launch.device}." if trial.launch else ""
    html = (
        f'<div><b style="color:{colour}">{sign}</b> {code(translation._subject.header.name)} in '
        f"{escape(translation._output.dialect)}. <b>{escape(translation.outcome)}</b>"
        f"{machine_dependent(escape(where))}</div>"
    )
    error = trial.error
    return html + (box(f"{type(error).__name__}: {escape(str(error))}") if error else "")


def _sources(translation: Translation) -> str:
    subject, output = translation._subject, translation._output
    original: list[str] = []
    for source, numbers in _excerpts(output.functions or (subject.function,)).items():
        marked = {span.line for span in subject.program.opt_outs if span.source is source}
        for number, row in zip(numbers, numbered(source, numbers, marked), strict=True):
            original += ["", row] if original and number - 1 not in numbers else [row]
    lines = tuple(output.source.splitlines())
    source = Source("", lines, language=LANGUAGES[output.language])
    columns = [
        _column(f"The original, in {subject.language.capitalize()}", original, subject.language),
        _column(
            f"The translation, in {output.dialect}",
            numbered(source, range(1, len(lines) + 1), output.opt_outs),
            output.language,
        ),
    ]
    return (
        f'<div style="display:flex;flex-wrap:wrap;gap:0 12px;margin-top:8px">{"".join(columns)}</div>'
        f'<div style="{QUIET}">Pasted into a cell, it is called as {code(_launch_line(translation))}.</div>'
    )


def _column(title: str, rows: list[str], language: str) -> str:
    """Long lines wrap, so that both columns stay whole and side by side."""
    text = "".join(map(_hanging, rows))
    return (
        f'<div style="flex:{4 if language == "rust" else 2} 1 320px;min-width:0">'
        f'<div style="{QUIET}">{escape(title)}</div>{box(text, _LISTING)}</div>'
    )


def _hanging(row: str) -> str:
    """Gives a line a hanging indent, so that its wrapped part does not look like a new line."""
    text = re.sub(r"<[^>]*>", "", row)
    depth = len(text) - len(re.sub(r"^\s*\d*\s*", "", text)) + 2
    return f'<div style="padding-left:{depth}ch;text-indent:-{depth}ch">{row or " "}</div>'


def _excerpts(functions: Iterable[AnyFunction]) -> dict[Source, list[int]]:
    """The lines to show of each cell: the functions that were translated, and the cell's constants."""
    shown: dict[Source, set[int]] = defaultdict(set)
    for function in functions:
        shown[function.span.source].update(function.device_lines())
    return {source: sorted(numbers) for source, numbers in shown.items()}


def _launch_line(translation: Translation) -> str:
    output, facts = translation._output, translation._subject.facts

    def argument(name: str, passed: Passed) -> str:
        origin = passed.origin
        spelled = {
            "extent": f"{name}={origin}.shape[{passed.axis}]",
            "piece": f"{name}={origin}.tile_shape[{passed.axis}]",
            "flat": f"{origin}.reshape(-1)",
            "whole": f"{origin}.array" if getattr(facts[origin], "piece", None) else origin,
        }
        return spelled.get(
            passed.form, f"{name}={origin}" if isinstance(facts[origin], ConstFacts) else origin
        )

    return f"{output.entry}({', '.join(argument(*each) for each in output.arguments.items())})"


def _ownership(translation: Translation) -> str:
    subject, output, kernel = translation._subject, translation._output, translation.kernel
    theirs: dict[str, Parameter] = {p.name: p for p in kernel._builds().header.parameters} if kernel else {}
    became = {
        passed.origin: theirs[name].span.text
        for name, passed in output.arguments.items()
        if name in theirs and passed.form not in ("extent", "piece")
    }
    rows = []
    for parameter in subject.header.parameters:
        name, facts = parameter.name, subject.facts[parameter.name]
        if parameter.ties:
            continue
        owners = _CONSTANT if isinstance(facts, ConstFacts) else _SCALAR
        if isinstance(facts, ArrayFacts):
            owners = _OWNERS[subject.program.role(subject.program.arrays[name].buffers[0])]
        texts = (parameter.span.text, became.get(name, ""))
        rows.append((*map(code, texts), *_in_rust(owners, " ".join(texts))))
    headings = ("Original", "Translation", "Before the launch", "During it", "After it")
    return f'<div style="{_HEADING}">Who owns each argument</div>{table(headings, rows)}' if rows else ""


def _in_rust(owners: tuple[str, str, str], declarations: str) -> tuple[str, str, str]:
    """Adjusts the owners that the role implies, where Rust's types promise more or less than that."""
    before, during, after = owners
    is_written = owners is not _OWNERS["Tensor"]
    if "*mut " in declarations or (is_written and "&Tensor" in declarations):
        return before, f"{during}; Rust does not track it", after
    if "Atomic" in declarations:
        return before, "lent to all, to change atomically", after
    if "&mut Tensor" in declarations:
        return before, f"moved in: {during}", f"{after}, by unpartition()"
    if "DisjointSlice" in declarations:
        return (
            before,
            "lent to the launch alone: "
            + (during if owners is _OWNERS["Disjoint"] else "its threads write it"),
            after,
        )
    return owners


def _opt_outs(translation: Translation) -> str:
    lines: dict[str, list[int]] = defaultdict(list)
    for line, reasons in translation._output.opt_outs.items():
        for reason in reasons.split("\n"):
            lines[reason].append(line)
    rows = [("the translation", listing(numbers), prose(reason)) for reason, numbers in lines.items()]
    rows += [
        (
            "the original",
            str(span.line),
            f"{code(span.text.partition('{')[0].strip())} opts out of the proof.",
        )
        for span in translation._subject.program.opt_outs
    ]
    if not rows:
        return f'<div style="{_HEADING}">No opt-outs</div><div>Both versions are safe code throughout.</div>'
    return f'<div style="{_HEADING}">Opt-outs</div>{table(("In", "Line", "Why"), rows)}'
