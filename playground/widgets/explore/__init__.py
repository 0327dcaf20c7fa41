"""`pg.explore`: what it is given, and what it draws for one setting of its sliders."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from playground.diagnostics import LaunchError, listing
from playground.experiments import knobs
from playground.experiments.calls import BoundCall, as_call, parameters_of
from playground.experiments.experiment import Experiment, read_experiment
from playground.kernel import Kernel
from playground.runtime.partition import Partitioned
from playground.runtime.results import Launch
from playground.runtime.watching import watching

if TYPE_CHECKING:
    from playground.widgets.explore.explorer import Explorer


_MOST_TRACES = 4


def explore(*subject: Any, view: str = "", **sliders: Any) -> Explorer:
    """Sliders over a launch's pictures, which are redrawn as they move.

        pg.explore(add, pg.partition(z, 128), x, y)
        pg.explore(copy[4, 64], z, x, block=[32, 64, 128], STRIDE=(1, 32))
        pg.explore(lambda n, tile: add(pg.partition(z[:n], tile), x[:n], y[:n]), n=(1, 1000), tile=[32, 128])

    The subject and the names are those of `sweep`. A slider is a list of values, (lowest, highest), (lowest,
    highest, step), a value to start from, or a widget. With none, there is one for whatever can be varied.
    `view` is the inspector's view to open on, such as "memory".
    """
    from playground.widgets.explore.explorer import Explorer
    from playground.widgets.inspector.views import VIEWS

    if (view := str(view).strip().lower()) and view not in VIEWS:
        raise LaunchError(f"the inspector has no view {view!r}", hint=f"It has {listing(VIEWS)}.")
    experiment = read_experiment(subject, sliders)
    starts = _starts(experiment)
    specs = experiment.knobs | {n: v for n, v in _defaults(experiment).items() if n not in experiment.knobs}
    if not (specs := specs or starts):
        raise LaunchError("there is nothing to explore", hint="Name some values, as in size=(1, 1000).")
    return Explorer(replace(experiment, knobs=specs), starts | _defaults(experiment), results_at, view)


def _can_slide(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _defaults(experiment: Experiment) -> dict[str, Any]:
    parameters: list[inspect.Parameter] = [p for f in experiment.functions for p in parameters_of(f) or ()]
    return {p.name: p.default for p in parameters if _can_slide(p.default)}


def _starts(experiment: Experiment) -> dict[str, Any]:
    """The starting value of each slider: its value in the launch that was given."""
    if experiment.maker or not experiment.kernels:
        return {}
    call = next(
        c
        for c in experiment.calls({}).values()
        if isinstance(c, BoundCall) and isinstance(c.function, Kernel)
    )
    kernel, arguments = knobs.kernel_of(call), knobs.named_arguments(call)
    size = max(knobs.largest_shape(arguments), default=0)
    found: dict[str, Any] = {"size": size} if size else {}
    for argument in arguments.values():
        if isinstance(argument, Partitioned):
            found["tile"] = _as_written(argument.tile_shape, len(argument.tile_shape))
    if (block := kernel._request.block) and not kernel._builds().header.contract:
        found["block"] = _as_written(
            block, max((axis + 1 for axis in range(3) if block[axis] > 1), default=1)
        )
    # A scalar that equals the size changes with the size, so it gets no slider of its own.
    scalars = {name: value for name, value in arguments.items() if _can_slide(value) and value != size}
    return found | scalars | {n: v for n, v in kernel._launchable().constants().items() if _can_slide(v)}


def _as_written(shape: tuple[int, ...], rank: int) -> Any:
    return shape[0] if rank == 1 else shape[:rank]


def results_at(experiment: Experiment, settings: Mapping[str, Any]) -> list[object]:
    """The trace of each kernel. For a function, what it returns, or else the traces of its launches."""
    results: list[object] = []
    for call in experiment.calls(settings).values():
        assert isinstance(call, BoundCall)
        results += _results_of(call)
    return results


def _results_of(call: BoundCall) -> list[object]:
    if isinstance(call.function, Kernel):
        return [call.function.trace(*call.args, **call.kwargs)]
    traces: list[object] = []

    def trace(kernel: Kernel, args: Any, kwargs: Any) -> None:
        if len(traces) < _MOST_TRACES:
            traces.append(kernel.trace(*args, **kwargs))

    with watching(trace):
        returned = call()
    if (launch := as_call(returned)) and isinstance(launch.function, Kernel):
        return _results_of(launch)
    shown = [
        each for each in (returned if isinstance(returned, tuple | list) else [returned]) if each is not None
    ]
    return [*traces, *(each for each in shown if not isinstance(each, Launch))]
