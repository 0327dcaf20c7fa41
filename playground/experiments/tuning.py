"""The outcome of `autotune`: every candidate, the winner, and a way to launch it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from playground.diagnostics import LaunchError, count_of
from playground.kernel import Kernel
from playground.kernel.dynamo import traced
from playground.kernel.registry import register
from playground.lazy.op import Op
from playground.lazy.op import zip as zip_ops
from playground.lazy.steps import UNKNOWN
from playground.runtime.arrays import is_tracing
from playground.runtime.compiled import Compiled
from playground.runtime.results import Launch, Verdict
from playground.timing.records import DamageError
from playground.timing.timing import Roofline, Timing, TimingGroup
from playground.tracing.trace import Trace

from .calls import BoundCall
from .knobs import TunedCall, named_arguments
from .settings import spelled


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, Any]
    outcome: Literal["right", "wrong", "refused"]
    # None unless it is right.
    timing: Timing | None = None
    # Why it is wrong or refused.
    reason: str = ""

    @property
    def _cost(self) -> tuple[float, ...]:
        """The time on a GPU. With none, the modelled traffic of global and then of shared memory."""
        assert self.timing is not None
        work = self.timing.work
        if not self.timing.modelled:
            return (self.timing.median,)
        return (work.sector_bytes or work.bytes_moved, work.passes) if work else ()


@dataclass(frozen=True, repr=False)
class Tuning(TimingGroup):
    """It has the kernel's verbs, and applies the winner's settings."""

    kernel: str
    candidates: tuple[Candidate, ...]
    # What the results were compared with.
    reference: str

    def __post_init__(self) -> None:
        if any((each.outcome == "right") != (each.timing is not None) for each in self.candidates):
            raise DamageError("a candidate's outcome does not fit its timing")
        super().__post_init__()

    @property
    def ranking(self) -> list[Candidate]:
        """Those that are right, best first."""
        return sorted((each for each in self.candidates if each.timing), key=lambda each: each._cost)

    @property
    def best(self) -> dict[str, Any]:
        """The winner's settings."""
        return dict(self.ranking[0].settings)

    @property
    def remembered(self) -> bool:
        """Whether an earlier search was read from the cache."""
        return bool(vars(self).get("_remembered"))

    @property
    def data(self) -> list[dict[str, Any]]:
        return [
            (each.timing.data[0] if each.timing else {"name": self.kernel})
            | each.settings
            | {"outcome": each.outcome, "reason": each.reason}
            for each in self.candidates
        ]

    def roofline(self) -> Roofline:
        return Roofline(
            tuple(replace(c.timing, kernel=spelled(c.settings)) for c in self.ranking if c.timing)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Launch:
        if is_tracing():
            return traced(self)(*args, **kwargs)  # type: ignore[no-any-return]
        kernel, arguments = self._winner(args, kwargs)
        return kernel(**arguments)

    def launch(self, /, *args: Any, **kwargs: Any) -> Launch:
        if is_tracing():
            return traced(self).launch(*args, **kwargs)  # type: ignore[no-any-return]
        kernel, arguments = self._winner(args, kwargs)
        return kernel.launch(**arguments)

    def check(self, /, *args: Any, **kwargs: Any) -> Verdict:
        kernel, arguments = self._winner(args, kwargs)
        return kernel.check(**arguments)

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Compiled:
        kernel, arguments = self._winner(args, kwargs)
        return kernel.compile(arch=arch, **arguments)

    def trace(self, /, *args: Any, **kwargs: Any) -> Trace:
        kernel, arguments = self._winner(args, kwargs)
        return kernel.trace(**arguments)

    def lazy(self, /, *args: Any, **kwargs: Any) -> Op:
        """The winner's settings apply to what an op yields, once that is known."""
        given = (*args, *kwargs.values())

        def split(values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            return tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))

        def record(values: Sequence[Any]) -> Op:
            positional, named = split(values)
            return self.lazy(*positional, **named)

        known = [each._step.value if isinstance(each, Op) else each for each in given]
        if any(each is UNKNOWN for each in known):
            return zip_ops(*given).then(record)
        kernel, arguments = self._winner(*split(known))
        for name, each in named_arguments(BoundCall(kernel, args, kwargs)).items():
            if isinstance(each, Op):
                arguments[name] = each._picked(partial(_instead, arguments[name]))
        return kernel.lazy(**arguments)

    def time(self, /, *args: Any, **kwargs: Any) -> Timing:
        kernel, arguments = self._winner(args, kwargs)
        return kernel.time(**arguments)

    def __repr__(self) -> str:
        return self._described(f"{self.kernel}, {count_of(len(self.candidates), 'candidate')}")

    def _members(self) -> Collection[Timing]:
        return [each.timing for each in self.candidates if each.timing]

    def _attach(self, launcher: TunedCall, remembered: bool) -> Tuning:
        """These are not fields, since they are not saved."""
        vars(self).update(
            _launcher=launcher, _remembered=remembered, _name_in_graphs=register(self, self.kernel)
        )
        return self

    def __deepcopy__(self, _: object) -> Tuning:
        """As for a kernel. The copy of a model that holds it has the same one."""
        return self

    def _plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kernel, arguments = self._winner(args, kwargs)
        return kernel._plan((), arguments)

    def _winner(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Kernel, dict[str, Any]]:
        launcher: TunedCall | None = vars(self).get("_launcher")
        if launcher is None:
            raise LaunchError(
                "a tuning that was loaded from a file has no kernel to launch",
                hint=f"Apply its best settings yourself: {spelled(self.best)}.",
            )
        return launcher(args, kwargs)


def _instead(value: Any, _: Any) -> Any:
    return value
