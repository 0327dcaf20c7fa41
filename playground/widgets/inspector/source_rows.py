"""Lines of the cell inside a drawing, and the table of its accesses that most views end with."""

from __future__ import annotations

from playground.diagnostics import Span, count_of
from playground.ir.types import WARP_SIZE
from playground.simulator.recorder import Cost, Site
from playground.widgets.wording import transactions

from .drawing import (
    CHOSEN_ROW,
    CODE,
    EMPTY,
    MONO_ADVANCE,
    QUIET,
    ROW_TICK,
    WIDTH,
    Drawing,
    Font,
    Pen,
    Spot,
    shortened,
    text_width,
)
from .subject import Subject

ROW_HEIGHT = 18
_MOST_ROWS = 8
_NUMBER_WIDTH = 30
_BAR_LEFT, _BAR_WIDTH = 524, 48
_MARKED = Pen("accent", opacity=0.2)
_CAUSES_OF_WASTE = {"global": "not coalesced", "shared": "bank conflicts", "constant": "not a broadcast"}
# A row that is not aligned to a sector takes one sector more, which is not worth a warning.
_NOTABLE_WASTE = 1.5


def draw_line(
    drawing: Drawing, span: Span, left: float, y: float, width: float, mark: Pen | None = None
) -> None:
    """The line's number and its text, with the span marked and in view."""
    line = span.source.line(span.line).replace("\t", " ").rstrip()
    skipped = len(line) - len(line.lstrip())
    room = int((width - _NUMBER_WIDTH) / (MONO_ADVANCE * CODE.size))
    if mark and min(span.end, span.start + room - 2) - skipped > room - 1 and len(line) - skipped > room:
        skipped = min(span.start - 1, span.end - room + 4)
        line = f"{line[:skipped]}…{line[skipped + 1 :]}"
    text = shortened(line[skipped:], CODE, width - _NUMBER_WIDTH)
    x = left + _NUMBER_WIDTH
    if mark:
        start, end = (x + text_width(text[: max(at - skipped, 0)], CODE) for at in (span.start, span.end))
        drawing.box(mark, (start - 1, y - 7, end + 1, y + 7))
    drawing.label(ROW_TICK, x - 8, y, str(span.line))
    drawing.label(CODE, x, y, text)


def waste_of(cost: Cost) -> float:
    return cost.transactions / cost.ideal if cost.ideal else 1


def draw_accesses(drawing: Drawing, subject: Subject, chosen: int | None = None) -> None:
    """A row for each access, with its cost. Of too many, the chosen and the most wasteful are shown."""
    sites = subject.sites
    if not sites:
        return
    ranked = sorted(range(len(sites)), key=lambda n: (n != chosen, -waste_of(sites[n][1])))
    shown = sorted(ranked[:_MOST_ROWS])
    more = f" ({len(shown)} of {len(sites)} accesses)" if len(shown) < len(sites) else ""
    drawing.bottom += 8
    drawing.label(QUIET, 2, drawing.bottom + 8, f"Memory accesses{more}")
    drawing.label(QUIET, _BAR_LEFT, drawing.bottom + 8, "Modelled cost of a warp's request, on average")
    drawing.bottom += ROW_HEIGHT
    drawing.lines(Pen(stroke="rule"), [(2, drawing.bottom, WIDTH - 2, drawing.bottom)])
    drawing.bottom += 2
    region = drawing.region("Memory accesses")
    for number in shown:
        site, cost = sites[number]
        box = 0, drawing.bottom, WIDTH, drawing.bottom + ROW_HEIGHT
        if number == chosen:
            drawing.box(CHOSEN_ROW, box)
        _draw_access(drawing, site, cost, drawing.bottom + ROW_HEIGHT / 2)
        total = transactions(site.buffer.served_from, cost.transactions)
        text = f"{subject.name_site(site)}: {total} for {count_of(cost.requests, 'request')} in all."
        key, line = f"site:{number}", subject.line_key(site.span)
        sets = {"view": "memory", "site": number, "line": line, "request": None}
        region.spots.append(Spot(box, text, [key], [key], sets))
        drawing.bottom += ROW_HEIGHT


def _draw_access(drawing: Drawing, site: Site, cost: Cost, y: float) -> None:
    draw_line(drawing, site.span, 0, y, 372, _MARKED)
    drawing.label(Font(), 378, y, shortened(f"{site.kind} {site.buffer.name}", Font(), _BAR_LEFT - 382))
    if not cost.requests:
        drawing.label(QUIET, _BAR_LEFT, y, "never runs")
        return
    average, ideal = cost.transactions / cost.requests, cost.ideal / cost.requests
    words = transactions(site.buffer.served_from, average)
    if not ideal:
        drawing.label(Font(), _BAR_LEFT, y, f"{words}, by TMA")
        return
    for pen, count in ((EMPTY, WARP_SIZE), (Pen("warning"), average), (Pen("accent"), ideal)):
        drawing.box(pen, (_BAR_LEFT, y - 4, _BAR_LEFT + _BAR_WIDTH * min(count / WARP_SIZE, 1), y + 4))
    words += ", the ideal" if average == ideal else f", ideal {round(ideal, 1):g}"
    if is_wasteful := waste_of(cost) > _NOTABLE_WASTE:
        cause = _CAUSES_OF_WASTE[site.buffer.served_from]
        words += f": {'scattered or colliding' if site.kind == 'atomic' else cause}"
    drawing.label(Font(tone="warning" if is_wasteful else "ink"), _BAR_LEFT + _BAR_WIDTH + 8, y, words)
