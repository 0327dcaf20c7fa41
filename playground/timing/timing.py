"""How long a launch takes, and where that puts it under the GPU's ceilings."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, Literal

import numpy as np

from .ceilings import Ceilings
from .measurement import Measurement
from .records import DamageError
from .work import Work

SIMULATOR = "simulator"


@dataclass(frozen=True, repr=False)
class Timing(Measurement):
    """Seconds for each run. On the backend "sim" they are the simulator's, and say nothing about a GPU."""

    kernel: str
    # "cpu" is for a callable that gives its result on the host, and is timed by the host's clock.
    backend: Literal["gpu", "sim", "cpu"]
    device: str
    # Empty where only the traffic was modelled.
    samples: tuple[float, ...]
    work: Work | None = None
    ceilings: Ceilings | None = None
    # Neither is part of the samples.
    compile_seconds: float = 0.0
    copy_seconds: float = 0.0
    # 0 for another library's callable, which is credited with the work of the kernel beside it.
    launches: int = 1
    # The lines whose accesses were checked for races as they ran. The samples include those checks.
    checked_lines: tuple[int, ...] = field(default=(), metadata={"optional": True})

    def __post_init__(self) -> None:
        if self.backend != "sim" and not self.samples:
            raise DamageError(f"{self.kernel} has no samples")

    @property
    def median(self) -> float:
        return statistics.median(self.samples or [math.nan])

    @property
    def spread(self) -> tuple[float, float]:
        """The seconds between which the middle half of the runs lie."""
        low, high = np.percentile(self.samples or [math.nan], [25, 75])
        return float(low), float(high)

    @property
    def modelled(self) -> bool:
        return self.backend == "sim"

    @property
    def bytes_moved(self) -> int | None:
        return self.work.bytes_moved if self.work else None

    @property
    def flops(self) -> int | None:
        """How many operations there are, with a multiply-add as two."""
        return self.work.flops if self.work and self.work.basis != "arrays" else None

    @property
    def bytes_per_second(self) -> float | None:
        return self._rate(self.bytes_moved)

    @property
    def flops_per_second(self) -> float | None:
        return self._rate(self.flops)

    def _rate(self, amount: int | None) -> float | None:
        return None if self.modelled or amount is None or not self.median else amount / self.median

    @property
    def launch_bound(self) -> bool:
        """Whether launching costs more than the work. With no GPU, that is judged from the counts."""
        if self.modelled:
            return bool(self.work and self.work.is_tiny and self.launches)
        floor = self.ceilings.launch_seconds * max(self.launches, 1) if self.ceilings else 0
        return self.median < 2 * floor

    @property
    def bound(self) -> Literal["launch", "memory", "compute"] | None:
        """The launch, or else the ceiling that allows this work the least speed."""
        if self.launch_bound:
            return "launch"
        if not (self.work and self.ceilings):
            return None
        return "compute" if self.work._is_compute_bound(self.ceilings) else "memory"

    @property
    def hardware(self) -> str:
        return self.device

    @property
    def data(self) -> list[dict[str, Any]]:
        is_counted = self.work is not None and self.work.basis != "arrays" and self.launches > 0
        row = {
            "name": self.kernel,
            "backend": self.backend,
            "seconds": None if self.modelled else self.median,
            "bytes_moved": self.bytes_moved,
            "flops": self.flops,
            "bytes_per_second": self.bytes_per_second,
            "flops_per_second": self.flops_per_second,
            "sector_bytes": self.work.sector_bytes if self.work and is_counted else None,
            "passes": self.work.passes if self.work and is_counted else None,
            "launch_bound": self.launch_bound,
        }
        return [row]

    def roofline(self) -> Roofline:
        """This timing under the GPU's ceilings."""
        return Roofline((self,))

    def __repr__(self) -> str:
        caveat = ", simulator time and not GPU time" if self.modelled else ""
        if self.checked_lines:
            caveat += ", including the checks for races"
        return f"Timing({self.kernel}, backend={self.backend!r}{caveat})"


class TimingGroup(Measurement):
    """A result that is made of several timings."""

    def _members(self) -> Collection[Timing]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        if not self._members():
            raise DamageError("it has no timings")

    @property
    def backend(self) -> str:
        """Of its timings' backends, the first of "gpu", "sim" and "cpu"."""
        return min((each.backend for each in self._members()), key=("gpu", "sim", "cpu").index)

    @property
    def hardware(self) -> str:
        backend = self.backend
        return " and ".join(dict.fromkeys(each.device for each in self._members() if each.backend == backend))

    @property
    def modelled(self) -> bool:
        return self.backend == "sim"

    def roofline(self) -> Roofline:
        """Its timings under the GPU's ceilings."""
        return Roofline(tuple(self._members()))

    def _described(self, subject: str) -> str:
        caveat = ", modelled" if self.modelled else ""
        return f"{type(self).__name__}({subject}, backend={self.backend!r}{caveat})"


@dataclass(frozen=True, repr=False)
class Roofline(TimingGroup):
    """Operations a second against operations a byte, under the measured ceilings."""

    timings: tuple[Timing, ...]

    def _members(self) -> Collection[Timing]:
        return self.timings

    @property
    def data(self) -> list[dict[str, Any]]:
        return [each.data[0] | {"intensity": each.work and each.work.intensity} for each in self.timings]

    def __repr__(self) -> str:
        return self._described(", ".join(each.kernel for each in self.timings))


def in_sequence(name: str, timings: Sequence[Timing]) -> Timing:
    """Launches that follow each other, as one."""
    first = timings[0]
    return Timing(
        name,
        first.backend,
        first.device,
        tuple(map(sum, zip(*(each.samples for each in timings), strict=False))),
        reduce(add, (each.work for each in timings if each.work)),
        ceilings_of(timings),
        # A kernel is compiled once, however often it is launched.
        sum({each.compile_seconds for each in timings}),
        sum(each.copy_seconds for each in timings),
        len(timings),
        tuple(sorted({line for each in timings for line in each.checked_lines})),
    )


def ceilings_of(timings: Iterable[Timing]) -> Ceilings | None:
    """Those of the first GPU, with every unit that was measured on it."""
    measured = [(each.device, each.ceilings) for each in timings if each.ceilings]
    if not measured:
        return None
    device, first = measured[0]
    rates = {unit: rate for on, each in measured if on == device for unit, rate in each.operations.items()}
    return Ceilings(first.bandwidth, rates, first.launch_seconds)
