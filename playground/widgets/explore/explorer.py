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

from playground.diagnostics import KernelError, RaceError
from playground.experiments.experiment import Experiment
from playground.experiments.settings import spelled
from playground.runtime.display import Displayable
from playground.tracing.trace import Trace
from playground.widgets.bundles import MimeBundle
from playground.widgets.explore.sliders import slider
from playground.widgets.inspector.frame import Choice
from playground.widgets.inspector.views import first_choice
from playground.widgets.inspector.widget import inspector_bundle, race_bundle

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PACKAGE = str(Path(__file__).parents[2])
# An element, a thread or a step may not exist at the next setting, but these keep their meaning.
_LASTING_CHOICES = ("view", "arch", "array", "site", "line", "access", "colouring", "language")

Draw = Callable[[Experiment, Mapping[str, Any]], list[object]]


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """`.sliders` holds the controls by name, and `.result` or `.error` what their present values gave."""

    # If this method existed, ipywidgets 7 would show the widget without its still picture.
    _ipython_display_ = None

    def __init__(self, experiment: Experiment, starts: Mapping[str, Any], draw: Draw, view: str) -> None:
        self._experiment, self._draw, self._view = experiment, draw, view
        # What the reader has chosen in each inspector, from the top.
        self._choices: dict[int, Choice] = {}
        self.sliders = {name: slider(name, spec, starts.get(name)) for name, spec in experiment.knobs.items()}
        self.output = ipywidgets.Output()
        self.result: object = None
        self.error: Exception | None = None
        self._open_widgets: list[Any] = []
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
        printed, old, self._open_widgets = io.StringIO(), self._open_widgets, []
        try:
            with redirect_stdout(printed):
                results = self._draw(self._experiment, self.settings)
            outputs = [self._output_of(result, place) for place, result in enumerate(results)]
            self.result, self.error = results[-1] if results else None, None
        except Exception as error:
            # It may be the user's own function that fails, and nobody would see an observer's traceback.
            outputs, self.result, self.error = [_output_of_error(error)], None, error
            if isinstance(error, RaceError) and error.labels:
                outputs.append(self._adopt(race_bundle(error)))
        if text := printed.getvalue():
            outputs.insert(0, {"output_type": "stream", "name": "stdout", "text": text})
        self.output.outputs = tuple(outputs)
        _close(old)

    def _output_of(self, result: object, place: int) -> dict[str, Any]:
        if not isinstance(result, Trace):
            return _display_data(_bundle_of(result))
        trace = result.view(self._view) if self._view in result.views else result
        opening = self._choices.get(place) or first_choice(trace)
        data, metadata = inspector_bundle(trace, opening)
        output = self._adopt(({**data, "text/plain": repr(trace)}, metadata))

        def remember(_inspector: object, request: dict[str, Any], _buffers: object) -> None:
            chosen = Choice.from_browser({key: request["choice"].get(key) for key in _LASTING_CHOICES})
            if place in self._choices or chosen != opening:
                self._choices[place] = chosen

        self._open_widgets[-1].on_msg(remember)
        return output

    def _adopt(self, bundle: MimeBundle) -> dict[str, Any]:
        """The bundle as an output. Its widget will be closed at the next redraw."""
        reference = f"IPY_MODEL_{bundle[0][_WIDGET]['model_id']}"
        self._open_widgets.append(ipywidgets.widget_serialization["from_json"](reference, None))
        return _display_data(bundle)

    def close(self) -> None:
        _close(getattr(self, "_open_widgets", []))
        super().close()

    def __repr__(self) -> str:
        return f"Explorer({', '.join(self._experiment.contenders)}, {spelled(self.settings)})"

    def _repr_mimebundle_(self, **_: object) -> MimeBundle:
        """The live widget, with the present picture for viewers that run no kernel."""
        data = _view_of(self)
        for output in self.output.outputs:
            if "image/png" in output.get("data", ()):
                return data | {"image/png": output["data"]["image/png"]}, output["metadata"]
        return data, {}


def _bundle_of(result: object) -> MimeBundle:
    if isinstance(result, Displayable):
        # Called directly, since IPython's formatter would hide an error in it.
        return result._repr_mimebundle_()
    if isinstance(result, ipywidgets.Widget):
        return _view_of(result), {}
    shell = InteractiveShell.instance() if InteractiveShell.initialized() else None
    bundle: MimeBundle = (getattr(shell, "display_formatter", None) or DisplayFormatter()).format(result)
    return bundle


def _view_of(widget: Any) -> dict[str, Any]:
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"text/plain": repr(widget), _WIDGET: view}


def _display_data(bundle: MimeBundle) -> dict[str, Any]:
    data = {
        kind: base64.b64encode(each).decode() if isinstance(each, bytes) else each
        for kind, each in bundle[0].items()
    }
    return {"output_type": "display_data", "data": data, "metadata": bundle[1]}


def _output_of_error(error: Exception) -> dict[str, Any]:
    if isinstance(error, KernelError):
        lines = error._render_traceback_()
    else:
        user_frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(_PACKAGE)
        ]
        lines = "".join(
            traceback.format_list(user_frames) + traceback.format_exception_only(error)
        ).splitlines()
    return {"output_type": "error", "ename": type(error).__name__, "evalue": str(error), "traceback": lines}


def _close(widgets: list[Any]) -> None:
    """Unless they are closed, the kernel and the browser keep every picture that was ever drawn."""
    while widgets:
        widget = widgets.pop()
        widget.close()
        widget.layout.close()
