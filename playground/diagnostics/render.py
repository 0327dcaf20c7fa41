"""Turns a message, its labels and its hint into the text that users read."""

import textwrap
import unicodedata
from collections.abc import Sequence

from .spans import Label

_WIDEST_LINE = 160


def render(message: str, labels: Sequence[Label], hint: str, width: int | None = None) -> str:
    """With a `width`, long sentences are broken between words. Source lines never are."""
    parts = ["\n".join(_wrapped("", line, "  ", width) for line in message.split("\n"))]
    if labels:
        shown = _with_callers(labels)
        margin = max(len(label.span.place) for label in shown)
        parts.append("\n".join(_excerpt(label, margin, width) for label in shown))
    if hint:
        parts.append("\n".join(_wrapped("  ", line, "  ", width) for line in hint.splitlines()))
    return "\n\n".join(parts)


def _wrapped(start: str, text: str, indent: str, width: int | None) -> str:
    if width is None or len(start + text) <= width:
        return start + text
    return textwrap.fill(
        text,
        width,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _with_callers(labels: Sequence[Label]) -> list[Label]:
    shown: list[Label] = []
    for label in labels:
        shown.append(label)
        caller = label.span.caller
        while caller is not None:
            call = Label(caller, "called from here")
            if call not in shown:
                shown.append(call)
            caller = caller.caller
    return shown


def _excerpt(label: Label, margin: int, width: int | None) -> str:
    span = label.span
    line = span.source.line(span.line).rstrip()
    skipped = max(0, span.start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
    line = line[skipped : skipped + _WIDEST_LINE]
    start = _width(line[: span.start - skipped])
    carets = "^" * max(1, _width(line[: span.end - skipped]) - start)
    gutter = f"  {'':<{margin}} | "
    note = _wrapped(
        gutter + " " * start, f"{carets} {label.note}".rstrip(), gutter + " " * min(start, 24), width
    )
    return f"  {span.place:<{margin}} | {line.expandtabs(4)}\n{note}"


def _width(text: str) -> int:
    """The columns that `text` takes in a monospace font."""
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text.expandtabs(4)
    )
