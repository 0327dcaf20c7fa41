"""Time, bandwidth or FLOP/s against a size, a tile shape or any other setting."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from playground.diagnostics import CompileError, LaunchError, count_of
from playground.kernel import Kernel
from playground.runtime.display import figure_of
from playground.runtime.progress import progress_bar
from playground.timing.records import DamageError
from playground.timing.timing import Roofline, Timing, TimingGroup

from .agreement import Tolerance
from .calls import BoundCall, as_call
from .comparison import Comparison, gather, run_comparison
from .experiment import Experiment, read_experiment
from .settings import listed, plain_settings, spelled
from .trials import ContenderRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metric = Literal["time", "GB/s", "FLOP/s"]

_METRICS: dict[Metric, str] = {
    "time": "time seconds s ms us latency",
    "GB/s": "gb/s tb/s gbps gbs bandwidth bytes",
    "FLOP/s": "flop/s flops gflop/s tflop/s gflops tflops",
}


@dataclass(frozen=True)
class Point:
    settings: dict[str, Any]
    timing: Timing


@dataclass(frozen=True)
class Refusal:
    """A setting that could not be launched, such as a tile too large for shared memory."""

    settings: dict[str, Any]
    reason: str


@dataclass(frozen=True, repr=False)
class Sweep(TimingGroup):
    # The first is the plot's x axis.
    parameters: tuple[str, ...]
    points: tuple[Point, ...]
    refused: tuple[Refusal, ...]
    metric: Metric

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parameters or any(
            p.settings.keys() != set(self.parameters) for p in self.points + self.refused
        ):
            raise DamageError("its settings are not those of its parameters")

    @property
    def timings(self) -> tuple[Timing, ...]:
        return tuple(point.timing for point in self.points)

    def _members(self) -> Collection[Timing]:
        return self.timings

    @property
    def data(self) -> list[dict[str, Any]]:
        return [point.timing.data[0] | point.settings for point in self.points]

    def plot(self, metric: str | None = None) -> Figure:
        """A new figure of "time", "GB/s" or "FLOP/s". With no GPU, each shows the modelled traffic."""
        return figure_of(replace(self, metric=_metric(metric or self.metric)))

    def roofline(self) -> Roofline:
        return Roofline(
            tuple(replace(p.timing, kernel=f"{p.timing.kernel}, {spelled(p.settings)}") for p in self.points)
        )

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(timing.kernel for timing in self.timings))
        points = count_of(len(self.points), "point")
        return self._described(f"{names} over {', '.join(self.parameters)}, {points}")


def _metric(name: object) -> Metric:
    for metric, spellings in _METRICS.items():
        if str(name).strip().lower() in spellings.split():
            return metric
    raise LaunchError(f"{name!r} is not a metric", hint='Choose "time", "GB/s" or "FLOP/s".')


def sweep(
    *subject: Any,
    metric: str | None = None,
    check: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    progress: bool | None = None,
    **values: Any,
) -> Sweep:
    """Times kernels at every combination of the values, and plots them against the first. No array changes.

        pg.sweep(add, pg.partition(z, 128), x, y, tile=[128, 512, 2048])
        pg.sweep({"tiles": add, "torch": torch.add}, make_arguments, n=[2**20, 2**24], metric="GB/s")
        pg.sweep(lambda n: scale[n // 256, 256](z[:n], x[:n]), n=[2**20, 2**24])

    The subject is a kernel, or a dict of contenders as for `compare`, and then their arguments or a function
    that makes them. Or it is a function that launches kernels. A name is a parameter of that function, or a
    kernel's parameter, constant or option, or size, tile, block or grid.
    """
    if isinstance(values.get("y"), str):
        metric = values.pop("y")
    chosen = None if metric is None else _metric(metric)
    experiment = read_experiment(subject, values)
    knobs = {name: listed(name, given) for name, given in experiment.knobs.items()}
    if not knobs:
        raise LaunchError(
            "there is nothing to sweep over", hint="Name some values, as in size=[2**16, 2**20]."
        )
    grid = [dict(zip(knobs, each, strict=True)) for each in itertools.product(*knobs.values())]
    checking = Tolerance(rtol, atol) if check else None
    points, refused, errors = [], [], []
    with progress_bar(len(grid), progress) as report:
        for done, settings in enumerate(grid):
            shown = plain_settings(settings)
            report(done, spelled(shown))
            try:
                points += [Point(shown, timing) for timing in _timings(experiment, settings, checking)]
            except (CompileError, LaunchError) as error:
                refused.append(Refusal(shown, error.message))
                errors.append(error)
    if not points:
        raise errors[0]
    parameters = tuple(sorted(knobs, key=lambda name: len(knobs[name]) == 1))
    return Sweep(parameters, tuple(points), tuple(refused), chosen or _telling_metric(points))


def _telling_metric(points: list[Point]) -> Metric:
    bounds = {point.timing.bound for point in points}
    return "FLOP/s" if "compute" in bounds else "GB/s" if "memory" in bounds else "time"


def _timings(experiment: Experiment, settings: dict[str, Any], check: Tolerance | None) -> list[Timing]:
    calls = experiment.calls(settings)
    if experiment.shares_arguments:
        return list(run_comparison(calls, check).timings.values())
    found: list[Timing] = []
    for name, call in calls.items():
        assert isinstance(call, BoundCall)
        (trial := ContenderRun(name, call)).run(False, {})
        made = trial.returned
        if isinstance(made, Timing | Comparison):
            timings = [made] if isinstance(made, Timing) else list(made.timings.values())
        elif not trial.launches and _are_contenders(made):
            timings = list(run_comparison(gather([made], {})[0], check).timings.values())
        else:
            timings = [trial.timing({}, next(iter(found), None))]
        if len(timings) == 1 and len(calls) > 1:
            timings = [replace(timings[0], kernel=name)]
        elif (
            len(timings) == 1
            and trial.launches
            and not isinstance(call.function, Kernel)
            and name == "lambda"
        ):
            timings = [
                replace(timings[0], kernel=" + ".join(dict.fromkeys(t.kernel for t in trial.launches)))
            ]
        found += timings
    return found


def _are_contenders(thing: Any) -> bool:
    """A function may only set things up, and return what is to be timed."""
    each = (
        list(thing.values()) if isinstance(thing, Mapping) else thing if isinstance(thing, list) else [thing]
    )
    return bool(each) and all(map(as_call, each))
