"""The roofline plot: each kernel's speed against its operations per byte, under the GPU's ceilings."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from playground.diagnostics import listing
from playground.timing.ceilings import RECORDED, RECORDED_DEVICE, Ceilings
from playground.timing.timing import Roofline, Timing, ceilings_of
from playground.timing.work import Work
from playground.widgets.palette import INK, PAPER, RULE
from playground.widgets.plots import charts


def draw_roofline(roofline: Roofline) -> Axes:
    is_modelled = roofline.backend != "gpu"
    ceilings = ceilings_of(roofline.timings) or RECORDED
    placed = [
        (t, t.work) for t in roofline.timings if t.work and (t.flops if is_modelled else t.flops_per_second)
    ]
    placed = [(t, work) for t, work in placed if t.backend != "cpu" and work.bytes_moved]
    if is_modelled:
        headline = f"{charts.MODELLED}: the most that each kernel's counts allow"
        notes = [
            f"There is no GPU, so each kernel is put on a roof that was recorded on an {RECORDED_DEVICE}."
        ]
    else:
        headline = f"Roofline on the {roofline.hardware}"
        notes = [
            "The ceilings are measured. Bytes and operations are counted from the kernel, each element once."
        ]
    if left_out := [t.kernel for t in roofline.timings if not any(t is other for other, _ in placed)]:
        names = listing(dict.fromkeys(map(charts.shortened, left_out[:6])))
        more = " and more" if len(left_out) > 6 else ""
        notes.append(f"Left out, with no arithmetic counted on a GPU: {names}{more}.")
    axes = charts.framed(headline, notes, max(250, 16 * len(placed) + 40), left=84, right=210)

    units = {work.unit for _, work in placed} or {"f32"}
    roofs = {unit: rate for unit, rate in ceilings.operations.items() if unit in units}
    xs = [work.intensity for _, work in placed]
    ys = [
        _allowed(work, ceilings) if is_modelled else timing.flops_per_second or 0 for timing, work in placed
    ]
    ridges = [rate / ceilings.bandwidth for rate in roofs.values()] or [1]
    low, high = min([*xs, min(ridges) / 30]) / 2, max([*xs, max(ridges) * 8]) * 2
    top = max(roofs.values(), default=high * ceilings.bandwidth)
    axes.set(xscale="log", yscale="log", xlim=(low, high))
    axes.set_ylim(min([*ys, low * ceilings.bandwidth]) / 2, max([*ys, top]) * 3)
    for unit, rate in roofs.items():
        axes.plot([rate / ceilings.bandwidth, high], [rate, rate], color=INK, linewidth=1.3)
        _annotate(axes, f"{unit}: {charts.flop_rate(rate)}", high, rate, ha="right")
    slope = np.array([low, top / ceilings.bandwidth])
    axes.plot(slope, slope * ceilings.bandwidth, color=INK, linewidth=1.3)
    (x0, y0), (x1, y1) = axes.transData.transform(np.column_stack([slope, slope * ceilings.bandwidth]))
    middle, angle = np.sqrt(slope.prod()), np.degrees(np.arctan2(y1 - y0, x1 - x0))
    text = f"memory: {charts.byte_rate(ceilings.bandwidth)}"
    _annotate(axes, text, middle, middle * ceilings.bandwidth, ha="center", rotation=angle)

    for number, ((timing, _), x, y) in enumerate(zip(placed, xs, ys, strict=True)):
        _mark(axes, number, timing, x, y)
    charts.explain_hollow_markers(axes, [timing for timing, _ in placed])
    axes.minorticks_off()
    axes.grid(color=RULE, linewidth=0.5)
    charts.tick_labels(axes.xaxis, lambda value: f"{value:,g}")
    charts.tick_labels(axes.yaxis, charts.with_prefix)
    charts.label_axes(
        axes, "operations for each byte moved", "modelled limit (FLOP/s)" if is_modelled else "FLOP/s"
    )
    if placed:
        charts.legend(axes)
    return axes


def _allowed(work: Work, ceilings: Ceilings) -> float:
    return min(work.intensity * ceilings.bandwidth, ceilings.operations.get(work.unit or "", np.inf))


def _annotate(axes: Axes, text: str, x: float, y: float, ha: str, rotation: float = 0) -> None:
    axes.annotate(
        text,
        (x, y),
        (-3, 7),
        textcoords="offset points",
        size=10.5,
        ha=ha,
        rotation=rotation,
        rotation_mode="anchor",
    )


def _mark(axes: Axes, number: int, timing: Timing, x: float, y: float) -> None:
    colour = charts.colour(number)
    axes.plot(
        [x],
        [y],
        charts.marker(number),
        color=colour,
        markerfacecolor=PAPER if timing.launch_bound else colour,
        markersize=1.3 * charts.marker_size(number),
        label=charts.shortened(timing.kernel, 28).lstrip("_"),
    )
