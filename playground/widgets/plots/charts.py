"""What the timing plots share: their frame, their colours and their units."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from playground.diagnostics import count_of
from playground.timing.timing import Timing
from playground.widgets.palette import INK, MUTED, PAPER, RULE
from playground.widgets.plots.figures import house_style, new_figure
from playground.widgets.wording import three_figures

WIDTH = 720
BAR_HEIGHT = 0.62
MODELLED = "Modelled, not measured"

# Okabe and Ito's, without the red that is kept for errors. Each has a marker too.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#000000", "#8a7b00")
_MARKERS = "osD^vPX<"
_HEADLINE_CHARACTERS = 86
_NOTE_CHARACTERS = 112
_LINE_HEIGHT = 16
_LONGEST_NAME = 34


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def marker_size(number: int) -> float:
    """Earlier markers are larger, so that they still show when later ones are drawn on top."""
    return max(9 - 3 * number, 4.5)


def shortened(name: str, length: int = _LONGEST_NAME) -> str:
    name = " ".join(name.split())
    return name if len(name) <= length else f"{name[: length // 2]}…{name[-(length // 2 - 1) :]}"


def framed(headline: str, notes: Sequence[str], height: float, left: float = 72, right: float = 190) -> Axes:
    """Axes of that many pixels' height under a headline and notes, which are also the figure's label."""
    lines = [line for note in notes if note for line in textwrap.wrap(note, _NOTE_CHARACTERS)]
    heading = textwrap.wrap(headline, _HEADLINE_CHARACTERS, max_lines=2, placeholder="…")
    under_heading = 12 + _LINE_HEIGHT * len(heading)
    top, bottom = under_heading + 10 + _LINE_HEIGHT * len(lines), 44
    total = top + height + bottom
    figure = new_figure(WIDTH, total)
    figure.set_label(" ".join([f"{headline}.", *filter(None, notes)]))
    figure.text(10 / WIDTH, 1 - 8 / total, "\n".join(heading), size=13, weight="bold", va="top")
    figure.text(
        10 / WIDTH,
        1 - under_heading / total,
        "\n".join(lines),
        size=11.5,
        color=MUTED,
        va="top",
        linespacing=1.4,
    )
    axes = figure.add_axes((left / WIDTH, bottom / total, 1 - (left + right) / WIDTH, height / total))
    axes.tick_params(which="both", labelsize=10, color=RULE, labelcolor=MUTED)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    return axes


def stamp(figure: Figure, text: str) -> None:
    """A remark in the bottom right corner, which is also added to the figure's label."""
    with house_style():
        figure.text(
            1 - 8 / WIDTH, 6 / figure.bbox_inches.height / 72, text, size=11, weight="bold", ha="right"
        )
    figure.set_label(f"{text}. {figure.get_label()}")


def label_axes(axes: Axes, x: str, y: str = "") -> None:
    axes.set_xlabel(x, size=11, color=MUTED, labelpad=3)
    axes.set_ylabel(y, size=11, color=MUTED)


def legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    axes.legend(handles, labels, loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False, fontsize=10.5)


def explain_hollow_markers(axes: Axes, timings: Sequence[Timing]) -> None:
    if any(timing.launch_bound for timing in timings):
        axes.plot([], [], "o", color=MUTED, markerfacecolor=PAPER, label="hollow: bound by\nthe launch")


def tick_labels(axis: Axis, spell: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))
    axis.set_minor_formatter(NullFormatter())


def time_unit(seconds: float) -> tuple[str, float]:
    return ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)


def duration(seconds: float) -> str:
    unit, scale = time_unit(seconds)
    return f"{three_figures(seconds / scale)} {unit}"


def prefix_of(amount: float) -> tuple[str, float]:
    scales = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))
    return next((each for each in scales if amount >= each[1]), ("", 1.0))


def with_prefix(amount: float, unit: str = "") -> str:
    """For a tick label, such as "1.5 MB"."""
    prefix, scale = prefix_of(amount)
    return f"{amount / scale:.4g} {prefix}{unit}"


def flop_rate(rate: float) -> str:
    prefix, scale = prefix_of(rate)
    return f"{three_figures(rate / scale)} {prefix}FLOP/s"


def byte_rate(rate: float) -> str:
    return f"{three_figures(rate / 1e9)} GB/s"


def speed_of(timing: Timing) -> str:
    """The rate that says most about a measured timing; empty if none does."""
    if timing.bound == "compute" and timing.flops_per_second:
        return flop_rate(timing.flops_per_second)
    return byte_rate(timing.bytes_per_second) if timing.bytes_per_second and not timing.launch_bound else ""


def caveats(timings: Sequence[Timing]) -> list[str]:
    uncounted = dict.fromkeys(t.kernel for t in timings if t.launches and t.work and t.work.basis == "arrays")
    note = f"{', '.join(uncounted)} could not be counted, so its bytes are the sizes of its arrays."
    is_sampled = any(t.modelled and t.work and t.work.basis == "sampled" for t in timings)
    notes = [note] if uncounted else []
    if checked := dict.fromkeys(t.kernel for t in timings if t.checked_lines):
        notes.append(f"The time of {', '.join(checked)} includes the checks for races.")
    return [*notes, "Counted from a sample of blocks and loop iterations."] if is_sampled else notes


def draw_bars(axes: Axes, lengths: Sequence[float], colours: Sequence[str], longest: float) -> None:
    """One bar in each row. A bar beyond `longest` is cut short, so that the others stay readable."""
    axes.barh(range(len(lengths)), lengths, BAR_HEIGHT, color=colours)
    axes.set_xlim(0, 1.04 * longest or 1)
    for row, (length, fill) in enumerate(zip(lengths, colours, strict=True)):
        if length > longest:
            ink = INK if fill == RULE else PAPER
            axes.text(longest, row, "off the scale ▸ ", color=ink, ha="right", va="center", size=10)


def slowdown(timing: Timing, fastest: Timing) -> str:
    """How many times as long it takes; empty for the fastest itself."""
    ratio = timing.median / (fastest.median or 1)
    return "" if timing is fastest else f"{ratio:,.{2 if ratio < 10 else 0}f}\N{MULTIPLICATION SIGN}"


def shared_passes(passes: int) -> str:
    return f", {count_of(passes, 'shared pass', 'shared passes')}" if passes else ""


def label_rows(axes: Axes, names: Sequence[str], remarks: Sequence[str]) -> None:
    """For horizontal bars: a name on the left of each, and a remark on the right."""
    axes.set_yticks(range(len(names)), names, size=11, color=INK)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    for row, remark in enumerate(remarks):
        axes.text(1.025, row, remark, transform=axes.get_yaxis_transform(), va="center", size=10.5)
