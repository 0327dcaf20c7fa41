"""Turns results into what a notebook shows: HTML, plots and the inspector widget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from playground.lazy.graph import Graph
from playground.lazy.op import Op
from playground.runtime.compiled import Compiled
from playground.runtime.results import Launch, Verdict
from playground.timing.measurement import Measurement
from playground.tracing.trace import Trace
from playground.translate.translation import Translation
from playground.widgets.bundles import MimeBundle, html_bundle
from playground.widgets.chains import chain_html
from playground.widgets.summaries import launch_html, verdict_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["MimeBundle", "figure_of", "mimebundle"]


def figure_of(measurement: Measurement) -> Figure:
    from playground.widgets.plots import plot

    return plot(measurement)


def mimebundle(
    result: Launch | Verdict | Compiled | Measurement | Trace | Translation | Op | Graph,
) -> MimeBundle:
    """The data and metadata that display `result`. The caller adds `text/plain`."""
    # Pygments, matplotlib and anywidget load only when a result needs them.
    match result:
        case Launch():
            return html_bundle(launch_html(result))
        case Verdict():
            return html_bundle(verdict_html(result))
        case Op():
            return html_bundle(chain_html(result._step.ticket))
        case Graph():
            return html_bundle(chain_html(result._ticket))
        case Compiled():
            from playground.widgets.listings import compiled_html

            return html_bundle(compiled_html(result))
        case Measurement():
            from playground.widgets.plots.figures import Picture

            return Picture._repr_mimebundle_(result.figure)
        case Trace():
            from playground.widgets.inspector.widget import inspector_bundle

            return inspector_bundle(result)
        case Translation():
            from playground.widgets.translation import translation_html

            return html_bundle(translation_html(result))
    raise TypeError(f"{type(result).__name__} is not a result that the playground can display")
