"""The anywidget that carries a scene to the browser."""

from __future__ import annotations

import re
from importlib.resources import files

import anywidget
import traitlets

from playground.runtime.results import Trace
from playground.widgets.bundles import MimeBundle
from playground.widgets.inspector.payload import build_payload
from playground.widgets.inspector.still import still_bundle

_STATIC = files(__package__) / "static"
_MODULES = ("dom.js", "cells.js", "readout.js", "closeup.js", "plot.js", "reports.js", "inspector.js")


def _script() -> str:
    """The modules as one, each after those it imports: anywidget cannot resolve relative imports."""
    source = "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in _MODULES)
    return re.sub(r'^import \{[^}]*\} from "\./\w+\.js";$', "", source, flags=re.MULTILINE)


class Inspector(anywidget.AnyWidget):
    _esm = _script()
    _css = (_STATIC / "inspector.css").read_text(encoding="utf-8")

    scene = traitlets.Unicode().tag(sync=True)
    cells = traitlets.Bytes().tag(sync=True)


def inspector_bundle(trace: Trace) -> MimeBundle:
    """The live widget, with a still of its first frame for viewers that run no kernel."""
    payload = build_payload(trace)
    data, metadata = still_bundle(payload.scene)
    live = Inspector(scene=payload.description, cells=payload.cells)._repr_mimebundle_()
    live_data, live_metadata = live or ({}, {})
    live_data.pop("text/plain", None)
    return data | live_data, metadata | live_metadata
