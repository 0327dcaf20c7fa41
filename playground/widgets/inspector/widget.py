"""The anywidget that shows a frame, and asks for the next when the reader chooses something."""

from __future__ import annotations

import base64
import dataclasses
import json
import re
import threading
from importlib.resources import files
from typing import Any

import anywidget
import numpy as np
import traitlets

from playground.diagnostics import RaceError
from playground.tracing.trace import Trace
from playground.widgets.bundles import MimeBundle

from .drawing import WIDTH, Drawing
from .frame import Choice, ViewFrame
from .still import still_bundle
from .views import first_choice, frame_of
from .views.race import error_frame

_STATIC = files(__package__) / "static"
_MODULES = ("dom", "paint", "cells", "readout", "spots", "stage", "listing", "controls", "inspector")
# A widget lives as long as the Jupyter kernel, so the memory that widgets' traces keep needs a limit.
MOST_KEPT_BYTES = 1 << 28
_EVICTED = "To save memory, newer traces have taken this one's place. Run the cell again to explore it."


def _script() -> str:
    """The modules as one, each after those it imports: anywidget cannot resolve relative imports."""
    source = "\n".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _MODULES)
    return re.sub(r'^import \{[^}]*\} from "\./\w+\.js";$', "", source, flags=re.MULTILINE)


def _plain(value: Any) -> Any:
    if isinstance(value, Drawing):
        labels = list(value.labels.items())
        return {
            "width": WIDTH,
            "height": value.bottom + 2,
            "layers": value.layers,
            "labels": labels,
            "regions": value.regions,
        }
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, np.generic):
        return value.item()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def as_json(thing: ViewFrame | Choice) -> str:
    return json.dumps(thing, default=_plain, separators=(",", ":"))


class Inspector(anywidget.AnyWidget):
    _esm = _script()
    _css = (_STATIC / "inspector.css").read_text(encoding="utf-8")

    first_frame = traitlets.Unicode().tag(sync=True)
    first_choice = traitlets.Unicode().tag(sync=True)

    def __init__(self, frame: ViewFrame, choice: Choice, trace: Trace | None) -> None:
        super().__init__(first_frame=as_json(frame), first_choice=as_json(choice))
        self.on_msg(_answer)
        if trace is not None:
            _keep(self, trace)

    def close(self) -> None:
        with _lock:
            _traces.pop(self, None)
        super().close()


# The inspectors that can still answer, the most recently used last.
_traces: dict[Inspector, Trace] = {}
# A kernel may answer the browser on another thread than the one that runs cells.
_lock = threading.RLock()


def _keep(inspector: Inspector, trace: Trace) -> None:
    """Keeps the trace, and makes room by evicting the largest ones, but never the latest two."""
    with _lock:
        _traces.pop(inspector, None)
        _traces[inspector] = trace
        sizes = {each._recording: each._recording.nbytes for each in _traces.values()}
        for older in sorted(list(_traces)[:-2], key=lambda each: -sizes[_traces[each]._recording]):
            if sum(sizes[kept] for kept in {each._recording for each in _traces.values()}) <= MOST_KEPT_BYTES:
                break
            del _traces[older]


def _answer(inspector: Inspector, request: dict[str, Any], _buffers: object) -> None:
    if "id" not in request:
        return
    # The browser waits for an answer to each request, so there must be one even if drawing fails.
    answer = {"id": request["id"], "problem": "This frame could not be drawn. The kernel's log says why."}
    try:
        if (trace := _traces.get(inspector)) is None:
            answer["problem"] = _EVICTED
        else:
            frame = frame_of(trace, Choice.from_browser(request["choice"]))
            answer = {"id": request["id"], "frame": as_json(frame)}
            _keep(inspector, trace)
    finally:
        inspector.send(answer)


def _bundle(frame: ViewFrame, choice: Choice, trace: Trace | None = None) -> MimeBundle:
    """The live widget, with a still of its first frame for viewers that run no kernel."""
    data, metadata = still_bundle(frame)
    inspector = Inspector(frame, choice, trace)
    live_data, live_metadata = inspector._repr_mimebundle_() or ({}, {})
    live_data.pop("text/plain", None)
    return data | live_data, metadata | live_metadata


def inspector_bundle(trace: Trace, choice: Choice | None = None) -> MimeBundle:
    choice = choice or first_choice(trace)
    return _bundle(frame_of(trace, choice), choice, trace)


def race_bundle(error: RaceError) -> MimeBundle:
    data, metadata = _bundle(error_frame(error), Choice())
    return data | {"text/plain": f"The picture of {type(error).__name__}({error.message!r})"}, metadata
