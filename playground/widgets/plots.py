"""Gives each kind of measurement its figure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playground.runtime.experiments.comparison import Comparison
from playground.runtime.experiments.sweeps import Sweep
from playground.runtime.experiments.tuning import Tuning
from playground.runtime.measuring.measurement import Measurement
from playground.runtime.measuring.timing import Roofline, Timing
from playground.widgets.comparison import draw_comparison
from playground.widgets.figures import house_style
from playground.widgets.roofline import draw_roofline
from playground.widgets.sweep import draw_sweep
from playground.widgets.timing import draw_timing
from playground.widgets.tuning import draw_tuning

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
