"""The vector add that `playground doctor` runs, once on each track and once in C++."""

from typing import Any, Literal

import numpy as np

import playground as pg
from playground.lang import Disjoint, Partition, Tensor, contract, f32, index_1d, load_tile_like

ELEMENTS = 1024
TRACKS = ("tile", "SIMT", "C++")


@pg.tile
def tile_add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]) -> None:
    z.store(load_tile_like(x, z) + load_tile_like(y, z))


@pg.simt
@contract(block=256)
def simt_add(z: Disjoint[f32], x: Tensor[f32], y: Tensor[f32]) -> None:
    i = index_1d()
    if i < z.size:
        z[i] = x[i] + y[i]


_CPP_ADD = """
__global__ void add(float* z, const float* x, const float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    z[i] = x[i] + y[i];
}
"""


def add_and_check(track: str, backend: Literal["gpu", "sim"]) -> str:
    z = np.full(ELEMENTS, np.nan, np.float32)
    kernel, (output, x, y) = _kernel_and_arguments(track, z)
    with pg.use(backend):
        kernel(output, x, y)
    if wrong := np.count_nonzero(z != x + y):
        raise ArithmeticError(f"{wrong:,} of {ELEMENTS:,} sums are wrong")
    return f"{ELEMENTS:,} sums are right"


def build(track: str, arch: str) -> str:
    kernel, arguments = _kernel_and_arguments(track, np.empty(ELEMENTS, np.float32))
    return f"compiles to {kernel.compile(*arguments, arch=arch).registers} registers"


def _kernel_and_arguments(track: str, z: np.ndarray) -> tuple[Any, tuple[Any, ...]]:
    # Every element is different, so a wrong index gives a wrong sum.
    x = np.arange(ELEMENTS, dtype=np.float32)
    y = x * x
    if track == "C++":
        return pg.cpp(_CPP_ADD).add.forall(ELEMENTS), (z, x, y)
    return (tile_add, (pg.partition(z, 128), x, y)) if track == "tile" else (simt_add, (z, x, y))
