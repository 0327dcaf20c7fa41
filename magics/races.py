"""Draws a RaceError under the text that IPython has printed for it."""

from __future__ import annotations

from typing import Any

from IPython.display import display

from playground.diagnostics import RaceError


def show_race(result: Any) -> None:
    error = getattr(result, "error_in_exec", None)
    if isinstance(error, RaceError) and error._witness:
        # The widgets load only when there is something to draw.
        from playground.widgets.inspector.widget import race_bundle

        data, metadata = race_bundle(error)
        display(data, metadata=metadata, raw=True)
