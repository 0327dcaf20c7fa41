"""Turns results into what a notebook shows: HTML, plots and the inspector widget."""

from __future__ import annotations

from playground.runtime.results import Compiled, Launch, Timing, Trace, Verdict
from playground.widgets.bundles import MimeBundle, html_bundle
from playground.widgets.summaries import launch_html, verdict_html

__all__ = ["MimeBundle", "mimebundle"]


def mimebundle(result: Launch | Verdict | Compiled | Timing | Trace) -> MimeBundle:
    """The data and metadata that display `result`. The caller adds `text/plain`."""
    # Pygments, matplotlib and anywidget load only when a result needs them.
    match result:
        case Launch():
            return html_bundle(launch_html(result))
        case Verdict():
            return html_bundle(verdict_html(result))
        case Compiled():
            from playground.widgets.listings import compiled_html

            return html_bundle(compiled_html(result))
        case Timing():
            from playground.widgets.timing import timing_bundle

            return timing_bundle(result)
        case Trace():
            from playground.widgets.inspector.widget import inspector_bundle

            return inspector_bundle(result)
    raise TypeError(f"{type(result).__name__} is not a result that the playground can display")
