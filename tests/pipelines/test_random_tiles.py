"""Seeded random tile shapes, dtypes, blocks and memory orders. PLAYGROUND_RANDOM_PROGRAMS sets how many."""

import os
import random

import numpy as np
import pytest

from support import distinct

from .kernels import simt

SEEDS = int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "6"))

BY_ELEMENTS = """
def gather(out: Mut, x: Tensor, shape: Const, stages: Const[int]):
    rows, columns = shape
    steps = range(out.shape[2] // columns)
    for k, tile in enumerate(pipeline(x, shape, stages=stages).tiles(blockIdx.y, blockIdx.x, steps)):
        for n in range(threadIdx.x, rows * columns, blockDim.x):
            i, j = n // columns, n % columns
            out[blockIdx.y, blockIdx.x * rows + i, k * columns + j] = tile[i, j]
"""

BY_FRAGMENTS = """
def gather(out: Mut, x: Tensor, shape: Const, stages: Const[int]):
    rows, columns = shape
    steps, across = range(out.shape[2] // columns), columns // {1}
    for k, tile in enumerate(pipeline(x, shape, stages=stages).tiles(blockIdx.y, blockIdx.x, steps)):
        for n in range(warpid, rows // {0} * across, blockDim.x // 32):
            part = fragment.{2}(tile, (n // across, n % across), ({0}, {1}))
            at = blockIdx.y, blockIdx.x * (rows // {0}) + n // across, k * across + n % across
            fragment.store(out, at, part)
"""


@pytest.mark.parametrize("seed", range(SEEDS))
def test_tiles_arrive_as_numpy_pads_them(launch, seed):
    rng = random.Random(seed)
    if seed % 2:
        loader, least = rng.choice([("load", (16, 8)), ("load_a", (16, 16)), ("load_b", (16, 8))])
        part = [length << rng.randint(0, 1) for length in least]
        shape = tuple(length << rng.randint(0, 2) for length in part)
        dtype = rng.choice(["f2", "f2", "f4", "i1"]) if loader == "load" else "f2"
        source, threads = BY_FRAGMENTS.format(*part, loader), 32 * rng.randint(1, 5)
    else:
        bits = rng.randint(0, 9)
        shape = tuple(rng.sample([1 << bits, 1 << rng.randint(0, 10 - bits)], 2))
        source, threads, dtype = (
            BY_ELEMENTS,
            rng.choice([7, 32, 64, 200]),
            rng.choice(["u1", "f2", "i4", "f8"]),
        )
    stages = rng.randint(1, min(4, max(1, 60_000 // (shape[0] * shape[1] * np.dtype(dtype).itemsize))))
    padded = 2, 2 * shape[0], 3 * shape[1]
    whole = distinct([-(-length // 16) * 16 for length in (1, *padded[1:])], dtype, seed)[:2]
    whole = rng.choice([whole, whole.swapaxes(1, 2).copy().swapaxes(1, 2)])
    x = whole[:, : rng.randint(1, padded[1]), : rng.randint(1, padded[2])]
    out = np.ones(padded, dtype)
    launch(simt(source)[(2, 2), threads], out, x, shape, stages)
    np.testing.assert_array_equal(out, np.pad(x, [(0, a - b) for a, b in zip(padded, x.shape, strict=True)]))
