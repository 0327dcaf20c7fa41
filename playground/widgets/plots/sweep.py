"""The plot of a sweep: a line for each contender, under the measured ceiling."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from playground.diagnostics import count_of
from playground.experiments.settings import spelled
from playground.experiments.sweeps import Point, Sweep
from playground.timing.timing import Timing, ceilings_of
from playground.widgets.palette import INK, PAPER, RULE
from playground.widgets.plots import charts
from playground.widgets.wording import dimensions

_MOST_TICKS = 9
_WIDE_RANGE = 16

Height = Callable[[Timing], float | None]


def draw_sweep(sweep: Sweep) -> Axes:
    is_modelled, name = sweep.modelled, sweep.parameters[0]
    points = [p for p in sweep.points if (p.timing.launches > 0 if is_modelled else not p.timing.modelled)]
    timings = [point.timing for point in points]
    notes = charts.caveats(timings)
    if is_modelled:
        headline = f"{charts.MODELLED}: memory traffic against {name}"
        notes.append(
            "There is no GPU to time on. These are the sectors that each kernel asks for, before any cache."
        )
    else:
        quantity = {"time": "Time", "GB/s": "Bandwidth", "FLOP/s": "FLOP/s"}[sweep.metric]
        headline = f"{quantity} against {name} on the {sweep.hardware}"
        notes.append("Medians, with the middle half of the runs shaded. The work is counted from the kernel.")
    if sweep.refused:
        first, more = sweep.refused[0], len(sweep.refused) - 1
        others = (
            f" So {'was' if more == 1 else 'were'} {count_of(more, 'other')}: see .refused." if more else ""
        )
        notes.append(f"{spelled(first.settings)} was refused: {first.reason}.{others}")

    series: dict[str, list[Point]] = {}
    varied = [each for each in sweep.parameters[1:] if len({repr(p.settings[each]) for p in points}) > 1]
    has_several_kernels = len({timing.kernel for timing in timings}) > 1
    for point in points:
        parts = [
            point.timing.kernel if has_several_kernels or not varied else "",
            spelled({n: point.settings[n] for n in varied}),
        ]
        label = ", ".join(filter(None, parts)) + (" (CPU)" if point.timing.backend == "cpu" else "")
        series.setdefault(label, []).append(point)

    axes = charts.framed(headline, notes, max(220, 17 * len(series) + 70))
    place = _x_axis(axes, [point.settings[name] for point in points])
    height, y_label = (
        (_modelled_traffic, "modelled traffic") if is_modelled else _measured_axis(axes, sweep, timings)
    )
    for number, (label, line) in enumerate(series.items()):
        line.sort(key=lambda point: place(point.settings[name]))
        xs = np.array([place(point.settings[name]) for point in line])
        _draw_line(axes, number, label, xs, [point.timing for point in line], height, sweep.metric == "time")
    if is_modelled and points:
        line = next(iter(series.values()))
        needed = [point.timing.bytes_moved or np.nan for point in line]
        axes.plot(
            [place(p.settings[name]) for p in line],
            needed,
            "--",
            color=INK,
            linewidth=1,
            label="bytes needed",
        )
    charts.explain_hollow_markers(axes, timings)
    _y_range(axes, may_be_logarithmic=is_modelled or sweep.metric == "time")
    if is_modelled or sweep.metric == "time":
        charts.tick_labels(axes.yaxis, partial(charts.with_prefix, unit="B") if is_modelled else _seconds)
    axes.grid(axis="y", color=RULE, linewidth=0.5)
    charts.label_axes(axes, name, y_label)
    charts.legend(axes)
    return axes


def _draw_line(
    axes: Axes, number: int, label: str, xs: np.ndarray, timings: list[Timing], height: Height, is_time: bool
) -> None:
    ys = np.array([height(timing) for timing in timings], float)
    colour, marker = charts.colour(number), charts.marker(number)
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    label = charts.shortened(label, 26).lstrip("_")
    size = charts.marker_size(number)
    axes.plot(
        xs, ys, marker=marker, color=colour, markersize=size, linewidth=size / 4, label=label, clip_on=False
    )
    tiny = [timing.launch_bound for timing in timings]
    axes.scatter(
        xs[tiny], ys[tiny], size**2, PAPER, marker=marker, edgecolors=colour, zorder=3, clip_on=False
    )
    if not timings[0].modelled:
        ratios = (
            np.array([np.divide(t.spread, t.median) if t.median else (1, 1) for t in timings]).clip(1e-3).T
        )
        axes.fill_between(
            xs, *(ys * ratios if is_time else ys / ratios), color=colour, alpha=0.2, linewidth=0
        )


def _x_axis(axes: Axes, values: list[Any]) -> Callable[[Any], float]:
    """Numbers that grow by factors get a logarithmic scale. Shapes are evenly spaced."""
    distinct = list({repr(value): value for value in values}.values())
    is_numeric = all(type(value) in (int, float) for value in distinct)
    places = {repr(value): float(value if is_numeric else at) for at, value in enumerate(distinct)}
    ticks = sorted(distinct, key=lambda value: places[repr(value)])
    if is_numeric and len(ticks) > 2 and ticks[0] > 0:
        gaps, factors = np.diff(np.array(ticks, float)), np.diff(np.log(np.array(ticks, float)))
        if factors.std() / factors.mean() < gaps.std() / gaps.mean():
            axes.set_xscale("log")
            axes.minorticks_off()
    ticks = ticks[:: -(-len(ticks) // _MOST_TICKS) or 1] if is_numeric else ticks
    as_powers = (
        is_numeric
        and all(type(v) is int and v > 0 and v.bit_count() == 1 for v in ticks)
        and max(ticks, default=0) > 2**16
    )
    labels = [_power_of_two(value) if as_powers else _spelled(value) for value in ticks]
    is_crowded = sum(len(label) + 2 for label in labels) > 72
    axes.set_xticks(
        [places[repr(value)] for value in ticks],
        labels,
        rotation=20 if is_crowded else 0,
        size=8 if is_crowded else 10,
    )
    return lambda value: places[repr(value)]


def _power_of_two(value: int) -> str:
    return "2" + str(value.bit_length() - 1).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _spelled(value: Any) -> str:
    if isinstance(value, tuple) and all(type(each) is int for each in value):
        return dimensions(value).replace(" ", "")
    if type(value) is int:
        return f"{value:,}"
    return f"{value:g}" if type(value) is float else charts.shortened(str(value), 16)


def _seconds(value: float) -> str:
    unit, scale = charts.time_unit(value)
    return f"{value / scale:.4g} {unit}" if value else "0"


def _modelled_traffic(timing: Timing) -> float | None:
    return (timing.work.sector_bytes or timing.work.bytes_moved) if timing.work else None


def _measured_axis(axes: Axes, sweep: Sweep, timings: list[Timing]) -> tuple[Height, str]:
    ceilings = ceilings_of(timings)

    def rule(height: float, label: str) -> None:
        axes.axhline(height, color=INK, linestyle="--", linewidth=1, label=label)

    if sweep.metric == "time":
        if ceilings:
            rule(ceilings.launch_seconds, f"smallest kernel:\n{charts.duration(ceilings.launch_seconds)}")
        return lambda timing: timing.median, "time"
    if sweep.metric == "GB/s":
        if ceilings:
            rule(ceilings.bandwidth / 1e9, f"measured copy:\n{charts.byte_rate(ceilings.bandwidth)}")
        return lambda timing: (timing.bytes_per_second or np.nan) / 1e9, "GB/s"
    used = {timing.work.unit for timing in timings if timing.work}
    roofs = {unit: rate for unit, rate in (ceilings.operations if ceilings else {}).items() if unit in used}
    prefix, scale = charts.prefix_of(max([*roofs.values(), *(t.flops_per_second or 0 for t in timings)]))
    for unit, rate in roofs.items():
        rule(rate / scale, f"measured peak, in\n{unit}:\n{charts.flop_rate(rate)}")
    return lambda timing: (timing.flops_per_second or 0) / scale, f"{prefix}FLOP/s"


def _y_range(axes: Axes, may_be_logarithmic: bool) -> None:
    heights = np.concatenate([[np.nan], *(np.asarray(line.get_ydata(), float) for line in axes.lines)])
    heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
    if may_be_logarithmic and heights.max() > _WIDE_RANGE * heights.min():
        axes.set_yscale("log")
        axes.set_ylim(heights.min() / 1.6, heights.max() * 1.6)
    else:
        axes.set_ylim(0, 1.1 * heights.max())
