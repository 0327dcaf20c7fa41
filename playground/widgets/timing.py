"""The timing plot: every sample, the median and the spread."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from playground.diagnostics import count_of
from playground.runtime.results import Timing
from playground.widgets.bundles import MimeBundle
from playground.widgets.figures import figure_bundle, house_style, new_figure
from playground.widgets.palette import ACCENT, INK, MUTED, RULE
from playground.widgets.wording import byte_size, three_figures

# Below both of these, a bandwidth figure would describe the launch and not the kernel.
_LAUNCH_BOUND_SECONDS = 20e-6
_LAUNCH_BOUND_BYTES = 2**22


def timing_bundle(timing: Timing) -> MimeBundle:
    with house_style():
        return figure_bundle(timing_figure(timing), f"{_headline(timing)}. {_meaning(timing)}")


def timing_figure(timing: Timing) -> Figure:
    unit, seconds_per_unit = _unit(timing.median)
    samples = np.array(timing.samples) / seconds_per_unit
    low, high = np.percentile(samples, [25, 75])
    on_gpu = timing.backend == "gpu"
    colour = ACCENT if on_gpu else MUTED

    figure = new_figure(720, 220)
    figure.text(0.015, 0.91, _headline(timing), size=13, weight="bold")
    figure.text(0.015, 0.82, _meaning(timing), size=11.5, color=MUTED)
    axes = figure.add_axes((0.1, 0.19, 0.62, 0.56))
    runs = np.arange(1, len(samples) + 1)
    axes.plot(runs, samples, "o", color=colour, markersize=4, label=count_of(len(samples), "run"), zorder=3)
    axes.axhline(timing.median / seconds_per_unit, color=INK, linewidth=1, label="median")
    spread = f"middle half:\n{three_figures(low)} to {three_figures(high)} {unit}"
    axes.axhspan(low, high, color=colour, alpha=0.2, linewidth=0, label=spread)

    # From zero, so that a spread of one per cent looks like one per cent.
    axes.set_ylim(0, samples.max() * 1.2 or 1)
    axes.set_xlim(0.5, len(samples) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("run", size=11, color=MUTED, labelpad=2)
    axes.set_ylabel(f"{'GPU' if on_gpu else 'simulator'} time ({unit})", size=11, color=MUTED)
    axes.tick_params(labelsize=10, color=RULE, labelcolor=MUTED)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False, fontsize=11)
    return figure


def _unit(seconds: float) -> tuple[str, float]:
    return ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)


def _headline(timing: Timing) -> str:
    unit, seconds_per_unit = _unit(timing.median)
    median = f"{three_figures(timing.median / seconds_per_unit)} {unit}"
    if timing.backend == "gpu":
        return f"{timing.kernel} takes {median} on the {timing.device}"
    return f"Not GPU time: simulating {timing.kernel} takes {median}"


def _meaning(timing: Timing) -> str:
    if timing.backend != "gpu":
        return "This is the simulator's wall time on the CPU. It says nothing about speed on a GPU."
    if not timing.bytes_moved or not timing.median:
        return "Measured with CUDA events."
    arrays = f"Measured with CUDA events. {byte_size(timing.bytes_moved)} of arrays"
    if timing.median < _LAUNCH_BOUND_SECONDS and timing.bytes_moved < _LAUNCH_BOUND_BYTES:
        return f"{arrays}: so little work that this is mostly the cost of a launch."
    return f"{arrays} in that time is {three_figures(timing.bytes_moved / timing.median / 1e9)} GB/s."
