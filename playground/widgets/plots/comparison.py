"""The plot of a comparison: a bar for each contender."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from playground.diagnostics import count_of, listing
from playground.experiments.comparison import Comparison
from playground.timing.timing import Timing
from playground.widgets.palette import INK, MUTED
from playground.widgets.plots import charts
from playground.widgets.plots.timing import draw_waste
from playground.widgets.wording import byte_size

_ROW_HEIGHT = 28
# As a multiple of the slowest GPU time.
_LONGEST_BAR = 3


def draw_comparison(comparison: Comparison) -> Axes:
    timings = list(comparison.timings.values())
    names = [charts.shortened(name, 24) for name in comparison]
    unchecked = "Their results were not checked." if len(names) > 1 else ""
    agreement = "Their results agree." if comparison.checked else unchecked
    draw = _modelled if comparison.modelled else _measured
    return draw(comparison, timings, names, [agreement, *charts.caveats(timings)])


def _margin(names: list[str]) -> float:
    return 30 + 7 * max(map(len, names))


def _measured(comparison: Comparison, timings: list[Timing], names: list[str], notes: list[str]) -> Axes:
    medians = np.array([0 if timing.modelled else timing.median for timing in timings])
    fastest = min((timing for timing in timings if not timing.modelled), key=lambda timing: timing.median)
    notes[0] += " Bars are medians, and whiskers hold the middle half of the runs."
    if comparison.backend == "gpu":
        notes.append(
            "GPU time by CUDA events, with the L2 cache flushed. Compiling and host copies are left out."
        )
    others = [t for t in timings if t is not fastest and not t.modelled]
    tied = [fastest, *(t for t in others if t.spread[0] <= fastest.spread[1])]
    leaders = listing(charts.shortened(timing.kernel, 24) for timing in tied)
    verdict = f"{leaders} is fastest" if len(tied) == 1 else f"{leaders} are tied"
    headline = f"{verdict if others else 'Time'} on the {fastest.device}"
    axes = charts.framed(headline, notes, _ROW_HEIGHT * len(names), _margin(names), 290)

    on_gpu = [timing.median for timing in timings if timing.backend == "gpu"]
    longest = min(medians.max(), _LONGEST_BAR * max(on_gpu, default=np.inf))
    unit, scale = charts.time_unit(longest)
    colours = [MUTED if t.backend == "cpu" else charts.colour(0 if t.launches else 1) for t in timings]
    charts.draw_bars(axes, list(medians / scale), colours, longest / scale)
    for row, timing in enumerate(timings):
        if medians[row] <= longest and not timing.modelled:
            axes.plot(np.array(timing.spread) / scale, [row, row], "|-", color=INK, linewidth=1, markersize=7)
    charts.label_rows(axes, names, [_remark(timing, fastest) for timing in timings])
    charts.label_axes(axes, f"time ({unit}); shorter is better")
    return axes


def _remark(timing: Timing, fastest: Timing) -> str:
    if timing.modelled:
        return "not measured: it ran on the simulator"
    speed = "bound by the launch" if timing.launch_bound else charts.speed_of(timing)
    parts = [
        charts.duration(timing.median),
        charts.slowdown(timing, fastest),
        "by the host's clock" if timing.backend == "cpu" else speed,
        count_of(timing.launches, "launch", "launches") if timing.launches > 1 else "",
        f"on the {timing.device}" if timing.backend == "gpu" and timing.device != fastest.device else "",
    ]
    return ", ".join(filter(None, parts))


def _modelled(comparison: Comparison, timings: list[Timing], names: list[str], notes: list[str]) -> Axes:
    works = [timing.work if timing.launches else None for timing in timings]
    asked = np.array([work.sector_bytes if work else 0 for work in works])
    needed = np.array([work.bytes_moved if work else 0 for work in works])
    prefix, scale = charts.prefix_of(max(asked.max(), needed.max()))
    notes[0] += " There is no GPU to time them on."
    notes.append(
        "Solid: the bytes needed. Hatched: bytes fetched again (a cache may serve them), or never used."
    )
    if all(timing.launch_bound for timing in timings if timing.launches):
        notes.append("This is so little work that on a GPU it would be bound by the launch.")
    remarks = [
        byte_size(work.sector_bytes or work.bytes_moved) + charts.shared_passes(work.passes)
        if work
        else "not a kernel, so not modelled"
        for work in works
    ]
    headline = f"{charts.MODELLED}: what each kernel asks of global memory"
    axes = charts.framed(headline, notes, _ROW_HEIGHT * len(names), _margin(names), 260)
    draw_waste(axes, names, needed / scale, np.maximum(asked, needed) / scale, remarks)
    charts.label_axes(axes, f"modelled traffic ({prefix}B); shorter is better")
    return axes
