"""Kernels as a learner would type them, each with a launch. They run here, or as a notebook's cells."""

import textwrap
from dataclasses import dataclass
from functools import cache

from support import cell

SETUP = """\
import numpy as np
import playground as pg

def ramp(*shape, dtype="f4"):
    return (np.arange(np.prod(shape, dtype=int)) % 97).reshape(shape).astype(dtype)"""


@dataclass(frozen=True)
class Example:
    track: str
    source: str
    # The kernel with its geometry, and the arguments.
    kernel: str
    arguments: str

    def cell(self, verb=".trace"):
        """Its first line is the magic's, so the source starts at line 2."""
        return f"%%{self.track} {self.kernel}{verb}({self.arguments})\n{textwrap.dedent(self.source).strip()}"

    def names(self):
        names = {}
        exec(SETUP, names)
        cell(self.track, self.source, names)
        return names

    def trace(self):
        return _trace(self)

    def given(self, arguments, kernel=None):
        return Example(self.track, self.source, kernel or self.kernel, arguments)


@cache
def _trace(example):
    return eval(f"{example.kernel}.trace({example.arguments})", example.names())


ADD = Example(
    "tile",
    """
    def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
        z.store(load_tile_like(x, z) + load_tile_like(y, z))
    """,
    "add",
    "pg.partition(ramp(40, 80), (16, 32)), ramp(40, 80), ramp(40, 80)",
)
LARGE_ADD = ADD.given("pg.partition(ramp(1024, 1024), (32, 32)), ramp(1024, 1024), ramp(1024, 1024)")

MATMUL = Example(
    "tile",
    """
    def matmul(c: Partition, a: Tensor, b: Tensor):
        M, N = c.shape
        acc = zeros((M, N), f32)
        for k in range(cdiv(a.shape[1], 32)):
            left = load(a, (bid(0), k), (M, 32))
            right = load(b, (k, bid(1)), (32, N))
            acc = mma(left, right, acc)
        c.store(acc)
    """,
    "matmul",
    'pg.partition(ramp(176, 240), (64, 64)), ramp(176, 128, dtype="f2"), ramp(128, 240, dtype="f2")',
)

MAPPED = Example(
    "tile",
    """
    def flip(y: Partition, x: Tensor):
        y.store(load(x, (bid(1), bid(0)), y.shape).T)
    """,
    "flip",
    "pg.partition(ramp(48, 64), (16, 16)).map(band=2, blocks=4), ramp(64, 48)",
)

VECADD = Example(
    "simt",
    """
    @contract(block=256)
    def vecadd(c: Disjoint[f32], a: Tensor[f32], b: Tensor[f32]):
        i = index_1d()
        if i < c.size:
            c[i] = a[i] + b[i]
    """,
    "vecadd",
    "ramp(1000), ramp(1000), ramp(1000)",
)

TRANSPOSE = Example(
    "simt",
    """
    def transpose(out, x):
        tile = shared.array((32, 32), f32)
        tx, ty = threadIdx.x, threadIdx.y
        top, left = blockIdx.y * 32, blockIdx.x * 32
        for j in range(0, 32, 8):
            tile[ty + j, tx] = x[top + ty + j, left + tx]
        syncthreads()
        for j in range(0, 32, 8):
            out[left + ty + j, top + tx] = tile[tx, ty + j]
    """,
    "transpose[(2, 2), (32, 8)]",
    "ramp(64, 64), ramp(64, 64)",
)

STRIDED = Example(
    "simt",
    """
    def every_third(c: Disjoint, x):
        i = index_1d()
        if i < c.size:
            c[i] = x[3 * i]
    """,
    "every_third[2, 64]",
    "ramp(120), ramp(360)",
)

TREE = Example(
    "simt",
    """
    def tree_sum(sums, x):
        s = shared.array(128, f32)
        t = threadIdx.x
        s[t] = x[blockIdx.x * 128 + t]
        syncthreads()
        half = 64
        while half > 0:
            if t < half:
                s[t] += s[t + half]
            syncthreads()
            half //= 2
        if t == 0:
            sums[blockIdx.x] = s[0]
    """,
    "tree_sum[3, 128]",
    "ramp(3), ramp(384)",
)

REVERSE = Example(
    "simt",
    """
    def reverse(out, x):
        s = shared.array(64, f32)
        t = threadIdx.x
        s[t] = x[t]  # <img src=x>
        out[t] = s[63 - t]
    """,
    "reverse[1, 64]",
    "ramp(64), ramp(64)",
)

DIVERGENT = Example(
    "simt",
    """
    def diverge(c: Disjoint):
        if threadIdx.x < 40:
            syncthreads()
        c[index_1d()] = 1
    """,
    "diverge[1, 64]",
    "ramp(64)",
)
