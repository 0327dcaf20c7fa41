"""Turns results into what a notebook shows: HTML, plots and the inspector widget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from playground.lazy.graph import Graph
from playground.lazy.op import Op
from playground.runtime.compiled import Compiled
from playground.runtime.display import figure_of, mimebundle
from playground.runtime.results import Launch, Verdict
from playground.timing.measurement import Measurement
from playground.tracing.trace import Trace
from playground.widgets.bundles import MimeBundle, html_bundle
from playground.widgets.chains import chain_html
from playground.widgets.summaries import launch_html, verdict_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Pygments, matplotlib and anywidget are imported only when a result needs them.


@figure_of.register(Measurement)
def _figure(measurement: Measurement) -> Figure:
    from playground.widgets.plots import plot

    return plot(measurement)


mimebundle.register(Launch, lambda launch: html_bundle(launch_html(launch)))
mimebundle.register(Verdict, lambda verdict: html_bundle(verdict_html(verdict)))
mimebundle.register(Op, lambda op: html_bundle(chain_html(op._step.ticket)))
mimebundle.register(Graph, lambda graph: html_bundle(chain_html(graph._ticket)))


@mimebundle.register
def _compiled(compiled: Compiled) -> MimeBundle:
    from playground.widgets.listings import compiled_html

    return html_bundle(compiled_html(compiled))


@mimebundle.register
def _measurement(measurement: Measurement) -> MimeBundle:
    from playground.widgets.plots.figures import Picture

    return Picture._repr_mimebundle_(measurement.figure)


@mimebundle.register
def _trace(trace: Trace) -> MimeBundle:
    from playground.widgets.inspector.widget import inspector_bundle

    return inspector_bundle(trace)
