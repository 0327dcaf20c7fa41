"""The checker's own error, and other errors as a report quotes them."""

from __future__ import annotations

import re
import traceback
from dataclasses import replace
from pathlib import Path

from playground.diagnostics import KernelError, Label, Span
from playground.diagnostics.render import render

# A magic's cell, and the files that IPython, ipykernel and Colab make up for a decorated function's.
_NUMBERED = re.compile(r"In\[\d*\]|<?ipython-input-.*|\d+\.py")


class ExerciseError(KernelError, ValueError):
    """There is no such exercise, or its definition has a mistake. A wrong answer raises nothing."""


def quoted(error: Exception) -> str:
    """The error's text without cell numbers, which would change each time that a notebook is run."""
    if not isinstance(error, KernelError):
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f", at line {frame.lineno}" for frame in frames if _NUMBERED.fullmatch(Path(frame.filename).name)
        ]
        return f"{type(error).__name__}{''.join(lines[-1:])}: {error}"
    labels = [Label(_unnumbered(label.span), label.note) for label in error.labels]
    return f"{type(error).__name__}: {render(error.message, labels, error.hint)}"


def _unnumbered(span: Span) -> Span:
    name = "cell" if _NUMBERED.fullmatch(span.source.name) else span.source.name
    return replace(
        span, source=replace(span.source, name=name), caller=span.caller and _unnumbered(span.caller)
    )
