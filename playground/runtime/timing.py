"""How long a launch takes."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from . import on_gpu, on_simulator
from .backend import Backend
from .display import Displayable
from .gpu import Gpu
from .plan import Plan


@dataclass(frozen=True, repr=False)
class Timing(Displayable):
    """Seconds for each run. On the backend "sim" they are the simulator's, and say nothing about a GPU."""

    kernel: str
    backend: Backend
    device: str
    samples: tuple[float, ...]
    # The size of the array arguments.
    bytes_moved: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __repr__(self) -> str:
        caveat = ", simulator time and not GPU time" * (self.backend == "sim")
        return f"Timing({self.kernel}, backend={self.backend!r}{caveat})"


def measure(plan: Plan, gpu: Gpu | None) -> Timing:
    name = plan.header.name
    nbytes = sum(array.placement.footprint.size * array.dtype.itemsize for array in plan.arrays.values())
    if gpu is None:
        return Timing(name, "sim", "simulator", tuple(on_simulator.samples(plan)), nbytes)
    return Timing(name, "gpu", gpu.name, tuple(on_gpu.samples(gpu, plan)), nbytes)
