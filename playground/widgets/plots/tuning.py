"""The plot of a search: a bar for each candidate, best first, and why the others were rejected."""

from __future__ import annotations

from matplotlib.axes import Axes

from playground.diagnostics import count_of
from playground.experiments.settings import spelled
from playground.experiments.tuning import Candidate, Tuning
from playground.widgets.palette import ERROR, MUTED, RULE
from playground.widgets.plots import charts
from playground.widgets.wording import byte_size

_ROW_HEIGHT = 22
_MOST_BARS = 14
_MOST_FAILURES = 6
# As a multiple of the winner's.
_LONGEST_BAR = 6


def draw_tuning(tuning: Tuning) -> Axes:
    ranking = tuning.ranking
    failures = [each for each in tuning.candidates if each.outcome == "wrong"]
    failures += [each for each in tuning.candidates if each.outcome == "refused"]
    bars, rest = ranking[:_MOST_BARS], failures[:_MOST_FAILURES]
    names = [charts.shortened(spelled(each.settings), 40) for each in bars + rest]
    left = 30 + 6.5 * max(map(len, names))
    notes = _notes(tuning, len(tuning.candidates) - len(names))
    axes = charts.framed(_headline(tuning), notes, _ROW_HEIGHT * len(names), left, 210)

    costs = [(*each._cost, 0)[0] for each in bars]
    longest = min(max(costs), _LONGEST_BAR * costs[0]) or 1
    unit, scale = charts.prefix_of(longest) if tuning.modelled else charts.time_unit(longest)
    colours = [charts.colour(0) if each._cost == bars[0]._cost else RULE for each in bars]
    charts.draw_bars(axes, [cost / scale for cost in costs], colours, longest / scale)
    charts.label_rows(axes, names, [_remark(each, bars[0]) for each in bars])
    room = int((charts.WIDTH - left) / 5.6)
    for row, each in enumerate(rest, len(bars)):
        text = f"{each.outcome}: {each.reason}"
        text = text if len(text) <= room else f"{text[: room - 1]}…"
        colour = ERROR if each.outcome == "wrong" else MUTED
        axes.text(0.01, row, text, transform=axes.get_yaxis_transform(), va="center", size=10, color=colour)
    measure = f"modelled traffic ({unit}B)" if tuning.modelled else f"time ({unit})"
    charts.label_axes(axes, f"{measure}; shorter is better")
    return axes


def _headline(tuning: Tuning) -> str:
    best, (first, *others) = spelled(tuning.best), tuning.ranking
    if not tuning.modelled:
        return f"{tuning.kernel} is fastest with {best} on the {tuning.hardware}"
    if others and others[0]._cost == first._cost:
        return f"{charts.MODELLED}: the best of {tuning.kernel} are tied, so {best} is kept"
    return f"{charts.MODELLED}: {tuning.kernel} has the least traffic with {best}"


def _notes(tuning: Tuning, left_out: int) -> list[str]:
    counts = [each.outcome for each in tuning.candidates]
    tally = ", ".join(f"{counts.count(outcome)} {outcome}" for outcome in dict.fromkeys(sorted(counts)))
    return [
        f"{count_of(len(counts), 'candidate')}: {tally}. Results were checked against {tuning.reference}."
        + (f" {left_out} are only in .data." if left_out else ""),
        "There is no GPU to time them on, and less traffic is not always less time."
        if tuning.modelled
        else "Medians of GPU time by CUDA events, with the L2 cache flushed.",
        "Remembered from an earlier search; remember=False searches again." if tuning.remembered else "",
    ]


def _remark(candidate: Candidate, best: Candidate) -> str:
    timing = candidate.timing
    assert timing is not None
    assert best.timing is not None
    if timing.modelled:
        moved, passes = candidate._cost or (0, 0)
        return byte_size(int(moved)) + charts.shared_passes(int(passes))
    parts = [charts.duration(timing.median), charts.slowdown(timing, best.timing), charts.speed_of(timing)]
    return ", ".join(filter(None, parts))
