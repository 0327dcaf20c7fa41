"""The plot of one timing: every run with the median and the spread, or with no GPU the modelled traffic."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from playground.diagnostics import count_of
from playground.simulator.traffic import SECTOR_BYTES
from playground.timing.timing import Timing
from playground.timing.work import Traffic, Work
from playground.widgets.palette import ACCENT, INK
from playground.widgets.plots import charts
from playground.widgets.wording import byte_size, three_figures, transactions

_MOST_ACCESSES = 12


def draw_timing(timing: Timing) -> Axes:
    return _modelled(timing) if timing.modelled else _measured(timing)


def _measured(timing: Timing) -> Axes:
    unit, scale = charts.time_unit(timing.median)
    samples, (low, high) = np.array(timing.samples) / scale, np.array(timing.spread) / scale
    on_gpu = timing.backend == "gpu"
    method = "CUDA events, warmed up, L2 flushed." if on_gpu else "The host's clock."
    apart = [("compiling", timing.compile_seconds), ("host copies", timing.copy_seconds)]
    if left_out := [f"{what} ({charts.duration(seconds)})" for what, seconds in apart if seconds]:
        method += f" Not included: {', '.join(left_out)}."
    headline = (
        f"{charts.shortened(timing.kernel)} takes {charts.duration(timing.median)} on the {timing.device}"
    )
    axes = charts.framed(headline, [_meaning(timing), method, *charts.caveats([timing])], 120)

    runs = np.arange(1, len(samples) + 1)
    axes.plot(runs, samples, "o", color=ACCENT, markersize=4, label=count_of(len(samples), "run"), zorder=3)
    axes.axhline(timing.median / scale, color=INK, linewidth=1, label="median")
    spread = f"middle half:\n{three_figures(low)} to {three_figures(high)} {unit}"
    axes.axhspan(low, high, color=ACCENT, alpha=0.2, linewidth=0, label=spread)
    # From zero, so that a spread of one per cent looks like one per cent.
    axes.set_ylim(0, samples.max() * 1.2 or 1)
    axes.set_xlim(0.5, len(samples) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    charts.label_axes(axes, "run", f"{'GPU' if on_gpu else 'CPU'} time ({unit})")
    charts.legend(axes)
    return axes


def _meaning(timing: Timing) -> str:
    work, ceilings = timing.work, timing.ceilings
    if work is None or ceilings is None:
        return ""
    if timing.launch_bound:
        floor = f"the smallest kernel takes {charts.duration(ceilings.launch_seconds)}"
        return f"Bound by the launch: it moves {byte_size(work.bytes_moved)}, and {floor}."
    if timing.bound == "compute" and work.unit in ceilings.operations:
        share = (timing.flops_per_second or 0) / ceilings.operations[work.unit]
        peak = f"{share:.0%} of the measured {work.unit} peak"
        return f"{_operations(work)} in that time is {charts.speed_of(timing)}: {peak}."
    share = (timing.bytes_per_second or 0) / ceilings.bandwidth
    return (
        f"{byte_size(work.bytes_moved)} in that time is {charts.speed_of(timing) or 'nothing'}: "
        f"{share:.0%} of a plain copy's {charts.byte_rate(ceilings.bandwidth)}."
    )


def _operations(work: Work) -> str:
    prefix, scale = charts.prefix_of(work.flops)
    return f"{three_figures(work.flops / scale)} {prefix}FLOP" if prefix else f"{work.flops} FLOP"


def _modelled(timing: Timing) -> Axes:
    work, notes = timing.work, charts.caveats([timing])
    if work is not None and work.basis != "arrays":
        notes.append(
            f"It needs {byte_size(work.bytes_moved)} of its arrays, asks for {byte_size(work.sector_bytes)} "
            f"in {SECTOR_BYTES}-byte sectors, and does {_operations(work)}."
        )
    if timing.launch_bound:
        notes.append("That is so little that on a GPU it would be bound by the launch.")
    if timing.samples:
        notes.append(
            f"Not GPU time: the simulator took {charts.duration(timing.median)}, which says nothing of a GPU."
        )
    accesses = [each for each in (work.traffic if work else ()) if each.ideal]
    if len(accesses) > _MOST_ACCESSES:
        notes.append(f"These are the {_MOST_ACCESSES} costliest of {len(accesses)} accesses.")
        costliest = sorted(accesses, key=lambda each: -each.count)[:_MOST_ACCESSES]
        accesses = [each for each in accesses if each in costliest][:_MOST_ACCESSES]
    headline = f"{charts.MODELLED}: the memory traffic of {charts.shortened(timing.kernel)}"
    axes = charts.framed(headline, notes, 22 * max(len(accesses), 1) + 6, left=190, right=250)
    names = [charts.shortened(f"line {each.line}: {each.kind} {each.array}", 28) for each in accesses]
    ratios = np.array([each.count / each.ideal for each in accesses])
    draw_waste(axes, names, np.minimum(ratios, 1), ratios, list(map(_cost, accesses)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    charts.tick_labels(axes.xaxis, lambda value: f"{value:g}\N{MULTIPLICATION SIGN}")
    charts.label_axes(axes, "modelled cost, as a multiple of the ideal")
    return axes


def _cost(access: Traffic) -> str:
    amount = transactions(access.space, access.count)
    return f"{amount}, ideal" if access.count <= access.ideal else f"{amount}, ideally {access.ideal:,}"


def draw_waste(
    axes: Axes, names: list[str], needed: np.ndarray, asked: np.ndarray, remarks: list[str]
) -> None:
    """One bar in each row: solid for what is needed, and hatched for the rest."""
    rows = np.arange(len(names))
    axes.barh(
        rows, asked, charts.BAR_HEIGHT, color="#fbe3b3", edgecolor=charts.colour(1), hatch="////", linewidth=0
    )
    axes.barh(rows, needed, charts.BAR_HEIGHT, color=charts.colour(0))
    charts.label_rows(axes, names, remarks)
    axes.set_xlim(0, max(asked.max(initial=0), 1))
