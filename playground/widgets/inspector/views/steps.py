"""One block from barrier to barrier: who runs each line, what shared memory holds, a thread's variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnostics import count_of
from playground.ir.types import WARP_SIZE, Array
from playground.simulator.journal import Visit
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.drawing import (
    CHOSEN_ROW,
    CODE,
    EMPTY,
    HEADING,
    OWNERS,
    QUIET,
    ROW_TICK,
    WIDTH,
    Box,
    Drawing,
    Pen,
    Spot,
    Strip,
    shortened,
    text_width,
)
from playground.widgets.inspector.frame import Choice, NumberControl, ViewFrame, stepper, within
from playground.widgets.inspector.shared_values import draw_shared, spell
from playground.widgets.inspector.source_rows import ROW_HEIGHT, draw_line
from playground.widgets.inspector.strips import (
    ACTIVE,
    GONE,
    IDLE,
    draw_strip,
    draw_thread_ticks,
    states_of,
    strip_box,
)
from playground.widgets.inspector.subject import Subject

_STRIP_LEFT, _STRIP_WIDTH = 364, 384
_MOST_PHASES = 12
_MOST_LINES = 10
_PHASE_HEIGHT = 11
_HINT = "Point at a thread or a value. Click a line or a phase to go there, or a thread to follow it."


@dataclass(frozen=True)
class _ShownStep:
    visits: list[Visit]
    # Each phase is the lines up to a barrier, or to the end.
    phases: list[range]
    phase: int
    visit: int
    thread: int

    @property
    def so_far(self) -> list[Visit]:
        """The lines of this phase that have run."""
        return self.visits[self.phases[self.phase].start : self.visit + 1]


def steps_frame(subject: Subject, choice: Choice) -> ViewFrame:
    journal = subject.recording.journal(subject.block_of(choice), as_written=True)
    frame = ViewFrame(
        "", controls=subject.block_control(journal.block), hint=_HINT, notes=subject.replay_notes(journal)
    )
    if not journal.visits:
        frame.caption = f"{subject.name_block(journal.block).capitalize()} does nothing."
        return frame
    place, drawing = _place(subject, choice, journal.visits), frame.drawing
    lines, threads = place.phases[place.phase], subject.recording.geometry.block_threads
    if threads > 1:
        frame.controls.append(NumberControl("Thread", "thread", place.thread, threads - 1))
    frame.controls += stepper("Phase", "phase", place.phase, len(place.phases), visit=None)
    frame.controls += stepper("Step", "visit", place.visit - lines.start, len(lines), phase=place.phase)

    drawing.label(ROW_TICK, _STRIP_LEFT - 12, 8, "thread")
    draw_thread_ticks(drawing, _strip(threads, 0, 0), threads, 8)
    drawing.bottom = 18
    if len(place.phases) > 1:
        _draw_phases(drawing, subject, place)
    _draw_lines(drawing, subject, place)
    _draw_variables(drawing, subject, place)
    frame.controls += draw_shared(drawing, subject, choice, place.so_far, place.thread)
    frame.caption = _caption(subject, journal.block, place)
    return frame


def _place(subject: Subject, choice: Choice, visits: list[Visit]) -> _ShownStep:
    ends = sorted({*(at + 1 for at, visit in enumerate(visits) if visit.is_barrier), len(visits)})
    phases = [range(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
    thread = within(choice.thread, subject.recording.geometry.block_threads)
    linked = _linked_visit(subject, choice, visits, thread) if choice.phase is None else None
    if linked is not None:
        return _ShownStep(
            visits, phases, next(n for n, lines in enumerate(phases) if linked in lines), linked, thread
        )
    # In the second phase, shared memory has been filled and is being used.
    phase = within(choice.phase, len(phases), 1)
    return _ShownStep(
        visits, phases, phase, phases[phase][within(choice.visit, len(phases[phase]), len(visits))], thread
    )


def _linked_visit(subject: Subject, choice: Choice, visits: list[Visit], thread: int) -> int | None:
    """The step in which the thread uses the element that was chosen in another view, or else runs its
    line."""
    program = subject.recording.build.source
    shared = {
        usages.shared_key(subject, b): usages.place_shared(subject, b) for b in program.declared_buffers
    }
    placed = (shared | subject.recording.inputs.arrays).get(choice.array or "")
    on_line = [at for at, visit in enumerate(visits) if subject.line_key(visit.span) == choice.line]
    if placed and (position := choice.position_in(placed)) is not None:
        for at in on_line:
            if any(
                use.site.buffer is placed.buffer and position in use.positions[thread : thread + 1]
                for use in visits[at].uses
            ):
                return at
    return next((at for at in on_line if visits[at].active[thread]), on_line[0] if on_line else None)


def _caption(subject: Subject, block: int, place: _ShownStep) -> str:
    visit, lines = place.visits[place.visit], place.phases[place.phase]
    stretch = "which passes no barrier"
    if len(place.phases) > 1:
        before, last = place.visits[lines.start - 1], place.visits[lines[-1]]
        start = f"the barrier at {subject.name_line(before.span)}" if place.phase else "the start"
        end = f"the barrier at {subject.name_line(last.span)}" if last.is_barrier else "the end"
        stretch = f"phase {place.phase + 1} of {len(place.phases)}, from {start} to {end}"
    active = np.count_nonzero(visit.active)
    return (
        f"{subject.name_block(block).capitalize()}, {stretch}. "
        f"{active:,} of {count_of(len(visit.active), 'thread')} "
        f"{'has' if active == 1 else 'have'} just run {subject.name_line(visit.span)}."
    )


def _strip(threads: int, top: float, height: float) -> Box:
    return strip_box(threads, _STRIP_LEFT, top, _STRIP_WIDTH, height)


def _window(count: int, chosen: int, most: int) -> range:
    """A page of rows with the chosen one among them."""
    start = max(min(chosen - chosen % most, count - most), 0)
    return range(start, min(start + most, count))


def _working(visits: list[Visit]) -> Array:
    working = np.zeros(len(visits[0].active), bool)
    for use in (use for visit in visits for use in visit.uses):
        if not use.by_tma:
            working |= (use.positions >= 0).any(axis=1)
    return working


def _draw_phases(drawing: Drawing, subject: Subject, place: _ShownStep) -> None:
    """A row for each phase, in which the shape of a reduction or a scan shows."""
    region, shown = drawing.region("Phases"), _window(len(place.phases), place.phase, _MOST_PHASES)
    drawing.label(HEADING, 2, drawing.bottom + 5, "Who uses memory in each phase")
    if len(shown) > 2:
        drawing.label(QUIET, 2, drawing.bottom + 22, "A barrier ends each phase.")
    for number in shown:
        lines, top = place.phases[number], drawing.bottom
        visits = place.visits[lines.start : lines.stop]
        states, sets = states_of(_working(visits), visits[0].live), {"phase": number, "visit": None}
        row = _STRIP_LEFT - 64, top, WIDTH, top + _PHASE_HEIGHT
        if number == place.phase:
            drawing.box(CHOSEN_ROW, row)
        draw_strip(drawing, _strip(len(states), top + 1, _PHASE_HEIGHT - 2), states)
        font = replace(ROW_TICK, size=9, tone="ink" if number == place.phase else "muted")
        y = top + _PHASE_HEIGHT / 2
        drawing.label(font, _STRIP_LEFT - 12, y, f"phase {number + 1}")
        drawing.label(font, WIDTH - 8, y, f"{states.count(ACTIVE):,}")
        text = (
            f"Phase {number + 1}: {count_of(states.count(ACTIVE), 'thread')} of {len(states):,} use memory."
        )
        region.spots.append(Spot(row, text, sets=sets))
        drawing.bottom += _PHASE_HEIGHT
    drawing.bottom += 10


def _draw_lines(drawing: Drawing, subject: Subject, place: _ShownStep) -> None:
    lines, region = place.phases[place.phase], drawing.region("Lines")
    shown = _window(len(lines), place.visit - lines.start, _MOST_LINES)
    of_phase = f" of phase {place.phase + 1}" if len(place.phases) > 1 else ""
    drawing.paragraph(f"Who runs each line{of_phase}", HEADING)
    if len(shown) < len(lines):
        pages = f"steps {shown.start + 1:,} to {shown.stop:,} of {len(lines):,}"
        drawing.label(QUIET, _STRIP_LEFT, drawing.bottom - 8, pages)
    first_top = drawing.bottom
    for number in shown:
        visit, top = place.visits[lines[number]], drawing.bottom
        y, key, line = top + ROW_HEIGHT / 2, subject.line_key(visit.span), subject.name_line(visit.span)
        if lines[number] == place.visit:
            drawing.box(CHOSEN_ROW, (0, top, WIDTH, top + ROW_HEIGHT))
        draw_line(drawing, visit.span, 0, y, _STRIP_LEFT - 8)
        states = states_of(visit.active, visit.live)
        draw_strip(drawing, box := _strip(len(states), top + 2, ROW_HEIGHT - 4), states)
        drawing.label(ROW_TICK, WIDTH - 8, y, f"{states.count(ACTIVE):,} of {len(states):,}")
        if visit.is_barrier:
            drawing.lines(Pen(stroke="ink", width=2), [(2, top + ROW_HEIGHT, WIDTH - 2, top + ROW_HEIGHT)])
        sets = {"phase": place.phase, "visit": number, "line": key}
        text = f"{line.capitalize()} is run by {states.count(ACTIVE):,} of {count_of(len(states), 'thread')}."
        row = 0, top, _STRIP_LEFT - 4, top + ROW_HEIGHT
        region.spots.append(Spot(row, text, [f"step:{number}", key], [f"used:{number}"], sets))
        texts = {ACTIVE: f"# runs {line}.", IDLE: f"# skips {line}.", GONE: "# has returned."}
        region.strips.append(Strip(box, states, texts, sets=sets))
        drawing.bottom += ROW_HEIGHT
    left, _, right, _ = _strip(len(states), 0, 0)
    width = (right - left) / len(states)
    x = left + place.thread * width
    drawing.box(Pen(stroke="ink", width=1.2), (x - 0.5, first_top, x + max(width, 2) + 0.5, drawing.bottom))
    drawing.bottom += 4
    legend = [(OWNERS[: math.ceil(len(states) / WARP_SIZE)], "active, coloured by warp"), ([EMPTY], "idle")]
    if GONE in states:
        legend.append(([Pen("paper")], "returned"))
    drawing.key([*legend, ([Pen(stroke="ink")], f"thread {place.thread}")])


def _draw_variables(drawing: Drawing, subject: Subject, place: _ShownStep) -> None:
    known: dict[str, tuple[Array, Visit]] = {}
    for visit in place.visits[: place.visit + 1]:
        for name, values, assigners in visit.assigned:
            if assigners[place.thread] and (name not in known or known[name][0] != values[place.thread]):
                known[name] = values[place.thread], visit
    name = subject.recording.geometry.name_thread(place.thread).split(" of ")[0]
    title = f"Thread {place.thread}" + (f" {name[7:]}" if "(" in name else "")
    drawing.paragraph(
        f"{title}: warp {place.thread // WARP_SIZE}, lane {place.thread % WARP_SIZE}", HEADING, gap=8
    )
    if not known:
        drawing.paragraph("It has assigned no variable yet.")
        return
    region, x = drawing.region("Variables"), 2.0
    drawing.bottom += 20
    for name, (value, visit) in known.items():
        text = shortened(f"{name} = {spell(value, CODE, 140)}", CODE, 300)
        if x + (width := text_width(text, CODE) + 10) > WIDTH:
            x, drawing.bottom = 2, drawing.bottom + 21
        box = x, drawing.bottom - 18, x + width, drawing.bottom
        drawing.box(CHOSEN_ROW if visit is place.visits[place.visit] else EMPTY, box)
        drawing.label(CODE, x + 5, drawing.bottom - 9, text)
        said = f"In thread {place.thread}, {name} is {value}, since {subject.name_line(visit.span)}."
        region.spots.append(Spot(box, said, lights=[subject.line_key(visit.span)]))
        x += width + 5
