"""The widget of `pg.explore`: sliders above an output that is replaced whenever one moves."""

from __future__ import annotations

import base64
import io
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell

from playground.diagnostics import KernelError
from playground.runtime.display import Displayable
from playground.runtime.experiments import Experiment
from playground.runtime.sweeps import spelled
from playground.widgets.bundles import MimeBundle
from playground.widgets.sliders import slider

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PACKAGE = str(Path(__file__).parents[1])

Draw = Callable[[Experiment, Mapping[str, Any]], list[object]]


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """`.sliders` holds the controls by name, and `.result` or `.error` what their present values gave."""

    # With this, ipywidgets 7 would show the widget without its still picture.
    _ipython_display_ = None

    def __init__(self, experiment: Experiment, starts: Mapping[str, Any], draw: Draw) -> None:
        self._experiment, self._draw = experiment, draw
        self.sliders = {name: slider(name, spec, starts.get(name)) for name, spec in experiment.knobs.items()}
        self.output = ipywidgets.Output()
        self.result: object = None
        self.error: Exception | None = None
        self._ours: list[Any] = []
        super().__init__(
            [ipywidgets.Box(list(self.sliders.values()), layout={"flex_flow": "row wrap"}), self.output]
        )
        self._redraw()
        for control in self.sliders.values():
            control.observe(self._redraw, "value")

    @property
    def settings(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.sliders.items()}

    def _redraw(self, _change: object = None) -> None:
        printed, results = io.StringIO(), []
        try:
            with redirect_stdout(printed):
                results = self._draw(self._experiment, self.settings)
            outputs = list(map(_output_of, results))
            self.result, self.error = results[-1] if results else None, None
        except Exception as error:
            # It may be the user's own function that fails, and nobody would see an observer's traceback.
            outputs, self.result, self.error = [_output_of_error(error)], None, error
        views = [output["data"][_WIDGET] for output in outputs if _WIDGET in output.get("data", ())]
        made = [_widget_behind(view) for view in views]
        old, self._ours = self._ours, [each for each in made if not any(each is result for result in results)]
        if text := printed.getvalue():
            outputs.insert(0, {"output_type": "stream", "name": "stdout", "text": text})
        self.output.outputs = tuple(outputs)
        _close(old)

    def close(self) -> None:
        _close(getattr(self, "_ours", []))
        super().close()

    def __repr__(self) -> str:
        return f"Explorer({', '.join(self._experiment.contenders)}, {spelled(self.settings)})"

    def _repr_mimebundle_(self, **_: object) -> MimeBundle:
        """The live widget, with the present picture for viewers that run no kernel."""
        data = {
            "text/plain": repr(self),
            _WIDGET: {"version_major": 2, "version_minor": 0, "model_id": self.model_id},
        }
        for output in self.output.outputs:
            if "image/png" in output.get("data", ()):
                return data | {"image/png": output["data"]["image/png"]}, output["metadata"]
        return data, {}


def _output_of(result: object) -> dict[str, Any]:
    if isinstance(result, Displayable | ipywidgets.Widget) and hasattr(result, "_repr_mimebundle_"):
        # Called directly, since IPython's formatter would hide an error in it.
        bundle = result._repr_mimebundle_()
        data, metadata = bundle if isinstance(bundle, tuple) else (bundle, {})
    else:
        shell = InteractiveShell.instance() if InteractiveShell.initialized() else None
        data, metadata = (getattr(shell, "display_formatter", None) or DisplayFormatter()).format(result)
    data = {
        kind: base64.b64encode(each).decode() if isinstance(each, bytes) else each
        for kind, each in data.items()
    }
    return {"output_type": "display_data", "data": data, "metadata": metadata}


def _output_of_error(error: Exception) -> dict[str, Any]:
    if isinstance(error, KernelError):
        lines = error._render_traceback_()
    else:
        theirs = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(_PACKAGE)
        ]
        lines = "".join(traceback.format_list(theirs) + traceback.format_exception_only(error)).splitlines()
    return {"output_type": "error", "ename": type(error).__name__, "evalue": str(error), "traceback": lines}


def _widget_behind(view: Mapping[str, Any]) -> Any:
    return ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{view['model_id']}", None)


def _close(widgets: list[Any]) -> None:
    """Or the kernel and the browser would keep every picture that was ever drawn."""
    while widgets:
        widget = widgets.pop()
        widget.close()
        widget.layout.close()
