"""The most that a GPU can do, measured on it once in each process."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from playground.cuda import peaks
from playground.runtime.cache import cached_build, cubin_file
from playground.runtime.gpu import Gpu

from .records import DamageError
from .stopwatch import between_events

_COPIED_BYTES = 1 << 29
_PEAK_SECONDS = 5e-4
_FIRST_ITERATIONS = 8
_BLOCKS_PER_MULTIPROCESSOR = 4


@dataclass(frozen=True)
class Ceilings:
    # Bytes a second, read plus written, in a large copy.
    bandwidth: float
    # Operations a second, for the units that were asked about.
    operations: dict[str, float]
    # The time of the smallest kernel that reads and writes memory.
    launch_seconds: float

    def __post_init__(self) -> None:
        if not all((self.bandwidth, self.launch_seconds, *self.operations.values())):
            raise DamageError("a ceiling is zero")


# For pictures on a machine with no GPU: what `measure_ceilings` gave on this one.
RECORDED_DEVICE = "NVIDIA H100 80GB HBM3"
RECORDED = Ceilings(
    2.99e12,
    {
        "f32": 65.0e12,
        "f64": 30.5e12,
        "tensor f16": 897e12,
        "tensor tf32": 470e12,
        "tensor fp8": 1779e12,
        "tensor i8": 1912e12,
    },
    4.13e-6,
)


def measure_ceilings(gpu: Gpu, units: Iterable[str]) -> Ceilings:
    with gpu.in_use():
        return Ceilings(_bandwidth(gpu), {unit: _rate(gpu, unit) for unit in units}, _launch_seconds(gpu))


@cache
def _bandwidth(gpu: Gpu) -> float:
    nbytes = min(_COPIED_BYTES, gpu.runtime.memGetInfo()[0] // 4) // 256 * 256
    # Not from CuPy's pool, which would keep it.
    memory = gpu.cuda.Memory(2 * nbytes)
    gpu.runtime.memsetAsync(memory.ptr, 0x5A, nbytes, gpu.stream.ptr)
    seconds = between_events(gpu, lambda: gpu.copy(memory.ptr + nbytes, memory.ptr, nbytes))
    return float(2 * nbytes / statistics.median(seconds))


@cache
def _launch_seconds(gpu: Gpu) -> float:
    return _timer(gpu, peaks.SMALLEST, 1, 1)(0)


@cache
def _rate(gpu: Gpu, unit: str) -> float:
    peak, blocks = peaks.peak_of(unit, gpu.target), _BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors
    seconds = _timer(gpu, peak.source, blocks, peaks.BLOCK_THREADS)
    iterations = max(_FIRST_ITERATIONS, int(_FIRST_ITERATIONS * _PEAK_SECONDS / seconds(_FIRST_ITERATIONS)))
    return peak.operations * blocks * iterations / seconds(iterations)


def _timer(gpu: Gpu, source: str, blocks: int, threads: int) -> Callable[[int], float]:
    with cubin_file(cached_build(source, gpu.target.arch).cubin) as path:
        kernel = gpu.cupy.RawModule(path=path).get_function("peak")
    out = gpu.cuda.alloc(8192)

    def seconds(iterations: int) -> float:
        arguments = np.uint64(out.ptr), np.int32(iterations)
        return statistics.median(between_events(gpu, lambda: kernel((blocks,), (threads,), arguments)))

    return seconds
