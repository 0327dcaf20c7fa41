"""The figure of each kind of measurement. `charts` has what they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playground.experiments.comparison import Comparison
from playground.experiments.sweeps import Sweep
from playground.experiments.tuning import Tuning
from playground.timing.measurement import Measurement
from playground.timing.timing import Roofline, Timing
from playground.widgets.plots.comparison import draw_comparison
from playground.widgets.plots.figures import house_style
from playground.widgets.plots.roofline import draw_roofline
from playground.widgets.plots.sweep import draw_sweep
from playground.widgets.plots.timing import draw_timing
from playground.widgets.plots.tuning import draw_tuning

_DRAWINGS: dict[type, Callable[[Any], Axes]] = {
    Timing: draw_timing,
    Comparison: draw_comparison,
    Sweep: draw_sweep,
    Roofline: draw_roofline,
    Tuning: draw_tuning,
}


def plot(measurement: Measurement) -> Figure:
    with house_style():
        figure = _DRAWINGS[type(measurement)](measurement).get_figure()
    assert isinstance(figure, Figure)
    return figure
