"""Two threads' timelines, and the element or the barrier on which they conflict."""

from __future__ import annotations

from dataclasses import replace

from playground.diagnostics import RaceError
from playground.diagnostics.witness import Moment, Party, Witness
from playground.widgets.inspector.drawing import (
    CODE,
    HEADING,
    ON_CELL,
    OWNERS,
    QUIET,
    TEXT,
    WIDTH,
    Drawing,
    FocusRegion,
    Font,
    Pen,
    Spot,
    colour_of,
    shortened,
    text_width,
)
from playground.widgets.inspector.frame import Choice, Option, OptionGroup, ViewFrame, within
from playground.widgets.inspector.source_rows import draw_line
from playground.widgets.inspector.strips import ACTIVE, GONE, IDLE, draw_block_threads
from playground.widgets.inspector.subject import RESTART, Subject

_COLUMN = 348
_LEFTS = (2, WIDTH - _COLUMN - 2)
_ROW, _CULPRIT_ROW = 22, 42
_ALARM = Pen(stroke="error", width=2)
_ALARMED = Font(11, "error", bold=True)


def race_frame(subject: Subject, choice: Choice) -> ViewFrame:
    races = [finding for finding in subject.trace.findings if isinstance(finding, RaceError)]
    number = within(choice.race, len(races))
    frame = error_frame(races[number], subject)
    frame.findings.append(f"RaceError: {races[number]}")
    if len(races) > 1:
        names = (" and ".join(dict.fromkeys(str(label.span.line) for label in race.labels)) for race in races)
        choices = [
            Option(f"{at + 1}: line {name}", {"race": at}, at == number) for at, name in enumerate(names)
        ]
        frame.controls.append(OptionGroup("Race", choices))
        frame.caption += f" This is race {number + 1} of {len(races)}."
    return frame


def error_frame(error: RaceError, subject: Subject | None = None) -> ViewFrame:
    """With no subject, it stands alone under the error's own text."""
    frame = ViewFrame(f"{error.message[:1].upper()}{error.message[1:]}.")
    # The error for a pipeline that is used out of order has no pair of threads to draw.
    if (witness := error._witness) is None:
        return frame
    _draw_timelines(frame.drawing, witness, subject)
    if witness.attendance:
        _draw_attendance(frame.drawing, witness)
    frame.hint = "Point at a step."
    if subject is None:
        frame.hint += " The kernel's trace() shows this launch in the other views."
    elif _has_steps(subject):
        frame.hint += " Click it to follow that thread in the Steps view."
    return frame


def _has_steps(subject: Subject | None) -> bool:
    return subject is not None and "steps" in subject.trace.views


def _draw_timelines(drawing: Drawing, witness: Witness, subject: Subject | None) -> None:
    parties, region = witness.parties, drawing.region("Timelines")
    moments = [moment for party in parties for moment in party.moments]
    rows: dict[int, tuple[float, float]] = {}
    y = 32.0
    for time in sorted({moment.time for moment in moments}):
        together = [moment for moment in moments if moment.time == time]
        if any(moment.follows_gap for moment in together):
            y += 14
        rows[time] = y, (y := y + (_CULPRIT_ROW if any(moment.is_culprit for moment in together) else _ROW))
    culprits = [rows[next(m.time for m in party.moments if m.is_culprit)] for party in parties]
    top, bottom = min(row[0] for row in culprits), max(row[1] for row in culprits)
    if witness.element:
        drawing.box(Pen("error", opacity=0.08), (0, top - 2, WIDTH, bottom))
    for number, (party, left) in enumerate(zip(parties, _LEFTS, strict=True)):
        header = left, 2, left + _COLUMN, 24
        drawing.box(Pen(colour_of(number)), header)
        drawing.centred(
            replace(ON_CELL, size=12, bold=True), header, party.name, shortened(party.name, HEADING, _COLUMN)
        )
        drawing.lines(Pen(stroke=colour_of(number), width=3), [(left + 5, 24, left + 5, y + 4)])
        for moment in party.moments:
            _draw_moment(
                drawing, region, party, moment, _action(witness, moment), left, rows[moment.time], subject
            )
    if parties[0].block == parties[1].block:
        barriers = [{m.time for m in party.moments if not m.verb} for party in parties]
        middles = (sum(rows[time]) / 2 for time in barriers[0] & barriers[1])
        drawing.lines(
            Pen(stroke="ink", width=2), [(_LEFTS[0] + _COLUMN, at, _LEFTS[1], at) for at in middles]
        )
    drawing.bottom = y + 10
    if witness.element:
        _draw_element(drawing, region, witness, [sum(row) / 2 - 1 for row in culprits])


def _action(witness: Witness, moment: Moment) -> str:
    if moment.is_culprit:
        return f"{moment.verb} {witness.element}".strip()
    return f"{moment.verb or 'passes'} {moment.span.text}"


def _draw_moment(
    drawing: Drawing,
    region: FocusRegion,
    party: Party,
    moment: Moment,
    action: str,
    left: float,
    row: tuple[float, float],
    subject: Subject | None,
) -> None:
    top, span = row[0], moment.span
    box = left + 12, top, left + _COLUMN, top + (_CULPRIT_ROW - 4 if moment.is_culprit else _ROW - 2)
    if moment.follows_gap:
        drawing.label(QUIET, left + 44, top - 9, "…")
    drawing.box(Pen("error" if moment.is_culprit else "ink"), (left + 2, top + 7, left + 8, top + 13))
    if moment.is_culprit:
        drawing.box(_ALARM, box)
        draw_line(drawing, span, left + 10, top + 11, _COLUMN - 14, Pen("error", opacity=0.2))
        drawing.label(_ALARMED, left + 40, top + 28, shortened(action, _ALARMED, _COLUMN - 46))
    elif moment.verb:
        drawing.label(replace(CODE, tone="muted"), left + 40, top + 10, shortened(action, CODE, _COLUMN - 44))
    else:
        text = shortened(span.text, CODE, _COLUMN - 80)
        drawing.label(CODE, left + 40, top + 10, text)
        drawing.lines(
            Pen(stroke="ink", width=2),
            [(left + 48 + text_width(text, CODE), top + 11, left + _COLUMN, top + 11)],
        )
    if not moment.is_culprit:
        drawing.label(Font(10, "muted", "end"), left + 32, top + 10, str(span.line))
    sets = None
    if subject is not None and _has_steps(subject):
        sets = {"view": "steps", "block": party.block, "thread": party.thread, "element": None}
        sets = {**sets, **RESTART, "line": subject.line_key(span)}
    keys = [f"line:{span.place}", "element"] if moment.is_culprit else [f"line:{span.place}"]
    region.spots.append(Spot(box, f"{span.place}: {party.name} {action}.", keys, keys, sets))


def _draw_element(drawing: Drawing, region: FocusRegion, witness: Witness, heights: list[float]) -> None:
    font = replace(CODE, size=12, tone="error", bold=True, anchor="middle")
    name, x, y = shortened(witness.element, font, 100), WIDTH / 2, sum(heights) / 2
    half = max(text_width(name, font) / 2 + 6, 24)
    box = x - half, y - 14, x + half, y + 14
    drawing.lines(
        _ALARM, [(_LEFTS[0] + _COLUMN, heights[0], box[0], y), (box[2], y, _LEFTS[1] + 2, heights[1])]
    )
    drawing.box(Pen("paper", "error", 2), box)
    drawing.label(font, x, y, name)
    first, second = witness.parties
    region.spots.append(
        Spot(box, f"Both {first.name} and {second.name} use {witness.element}.", ["element"], ["element"])
    )
    same_block = first.block == second.block
    blocks = f"{first.moments[0].span.language.block_word}s"
    why = "No barrier lies between the two red steps" if same_block else f"No barrier orders two {blocks}"
    drawing.paragraph(
        f"Time runs down, but each side goes at its own pace. {why}, so either may come first.", TEXT
    )


def _draw_attendance(drawing: Drawing, witness: Witness) -> None:
    states = "".join({"arrives": ACTIVE, "absent": IDLE}.get(each, GONE) for each in witness.attendance)
    drawing.paragraph(f"The threads of block {witness.parties[0].block}", HEADING, gap=4)
    texts = {ACTIVE: "# arrives.", IDLE: "# does not arrive.", GONE: "# is not waited for."}
    draw_block_threads(drawing, states, texts, Pen("error"))
    arriving = OWNERS, f"{states.count(ACTIVE):,} arrive, coloured by warp"
    drawing.key([arriving, ([Pen("error")], f"{states.count(IDLE):,} do not")])
