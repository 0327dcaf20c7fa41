"""The six views. Each is a function from the subject and the reader's choice to a frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from playground.diagnostics import KernelError, RaceError
from playground.tracing.trace import Trace
from playground.widgets.inspector.frame import Choice, ViewFrame
from playground.widgets.inspector.subject import Subject
from playground.widgets.wording import geometry

from .code import code_frame
from .memory import memory_frame
from .ownership import ownership_frame
from .partition import partition_frame
from .race import race_frame
from .steps import steps_frame

VIEWS: dict[str, Callable[[Subject, Choice], ViewFrame]] = {
    "partition": partition_frame,
    "ownership": ownership_frame,
    "memory": memory_frame,
    "steps": steps_frame,
    "race": race_frame,
    "code": code_frame,
}


def first_choice(trace: Trace) -> Choice:
    """The view that was asked for, or else the Race view if there is a race, or else the first."""
    view, line = trace._opening or ("race" if "race" in trace.views else trace.views[0], None)
    return Choice(view, line=None if line is None else f"line:0:{line}")


def frame_of(trace: Trace, choice: Choice) -> ViewFrame:
    view = choice.view if choice.view in trace.views else trace.views[0]
    subject = Subject.of(trace)
    try:
        # Only these views depend on how the compiler assigns the work to threads.
        if view in ("ownership", "memory"):
            subject = Subject.of(trace, choice.arch)
        frame = VIEWS[view](subject, choice)
    except KernelError as error:
        frame = ViewFrame("This cannot be drawn.", controls=[subject.chip_control(choice.arch)])
        frame.findings.append(finding_text(error))
    shown = subject.trace
    if view != "race":
        races = [finding for finding in shown.findings if isinstance(finding, RaceError)]
        frame.findings += [f"RaceError: {race.message}. See the Race view." for race in races[:1]]
    frame.findings += [finding_text(each) for each in shown.findings if not isinstance(each, RaceError)]
    return replace(
        frame,
        notes=[*frame.notes, *shown.notes],
        title=f"{shown.kernel}: {geometry(shown.grid, shown.block, subject.block_word)}",
        block_word=subject.block_word,
        view=view,
        views=trace.views,
        grid=shown.grid,
        block=shown.block,
    )


def finding_text(error: KernelError) -> str:
    return f"{type(error).__name__}: {error}"
