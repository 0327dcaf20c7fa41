"""Course kernels in CUDA C++: built by us with checks on, against the same text through NVRTC alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

import playground as pg
from benchmarks.report import OURS
from benchmarks.wide import Race, WideSet, ours

SOURCE = Path(__file__).with_name("cpp_kernels.cu")
THREADS = 256


@dataclass(frozen=True)
class Case:
    grid: tuple
    block: tuple
    arguments: tuple
    """The output comes first. A number has the type of its parameter."""
    expected: Callable
    """What NumPy makes of the other arguments."""
    shared_bytes: int = 0


class HostArrays:
    def __init__(self):
        self.random = np.random.default_rng(0)

    def zeros(self, *shape, dtype="float32"):
        return np.zeros(shape, dtype)

    def floats(self, *shape):
        return self.random.random(shape, np.float32)

    def integers(self, below, size, dtype="int32"):
        return self.random.integers(0, below, size, dtype)

    def multiples(self, step, size):
        return np.arange(size, dtype=np.int32) * step


class DeviceArrays:
    def __init__(self):
        import torch

        self.torch = torch

    def zeros(self, *shape, dtype="float32"):
        return self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device="cuda")

    def floats(self, *shape):
        return self.torch.rand(shape, device="cuda")

    def integers(self, below, size, dtype="int32"):
        return self.torch.randint(below, (size,), dtype=getattr(self.torch, dtype), device="cuda")

    def multiples(self, step, size):
        return self.torch.arange(size, dtype=self.torch.int32, device="cuda") * step


def _sgemm(side, block, make, n):
    k = n if n > 256 else 32
    arguments = (
        make.zeros(n, n),
        make.floats(n, k),
        make.floats(k, n),
        *np.int32([n, n, k]),
        np.float32(0.5),
    )
    return Case((n // side, n // side), block, arguments, lambda a, b, *_: 0.5 * a @ b)


def _tree_sum(per_block, make, n):
    arguments = (make.zeros(n // per_block), make.floats(n), np.uint32(n))
    return Case(
        (n // per_block,), (THREADS,), arguments, lambda x, _: x.reshape(-1, per_block).sum(1), 4 * THREADS
    )


def _strided_sum(vector, make, n):
    blocks = min(2048, n // 2048)
    arguments = (make.zeros(blocks), make.floats(n), np.uint32(n))
    return Case(
        (blocks,), (THREADS,), arguments, lambda x, _: x.reshape(-1, blocks, vector * THREADS).sum((0, 2))
    )


def _transpose(make, n):
    return Case(
        (n // 32, n // 32),
        (32, 8),
        (make.zeros(n, n), make.floats(n, n), *np.int32([n, n])),
        lambda x, *_: x.T,
    )


def _histogram(make, n):
    arguments = (make.zeros(256, dtype="uint32"), make.integers(256, n, "uint8"), np.int32(n))
    return Case((min(2048, n // 2048),), (THREADS,), arguments, lambda x, _: np.bincount(x, minlength=256))


def _convolve(make, n):
    def expected(image, weights, radius, *_):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, radius), weights.shape)
        return (windows * weights).sum((2, 3))

    arguments = (make.zeros(n, n), make.floats(n, n), make.floats(5, 5), *np.int32([2, n, n]))
    return Case((n // 32, n // 8), (32, 8), arguments, expected)


def _scan(make, n):
    arguments = (make.zeros(n), make.floats(n), np.int32(n))
    return Case((n // THREADS,), (THREADS,), arguments, lambda x, _: x.reshape(-1, THREADS).cumsum(1).ravel())


def _softmax(make, n):
    arguments = (make.zeros(n, n), make.floats(n, n), np.int32(n))
    return Case((n,), (THREADS,), arguments, lambda x, _: np.exp(x) / np.exp(x).sum(1, keepdims=True))


def _sparse(make, n):
    def expected(starts, columns, values, x, _):
        return np.add.reduceat(values * x[columns], starts[:-1])

    matrix = make.multiples(16, n + 1), make.integers(n, 16 * n), make.floats(16 * n)
    return Case((n // THREADS,), (THREADS,), (make.zeros(n), *matrix, make.floats(n), np.int32(n)), expected)


def _gravity(make, n):
    def expected(bodies, _):
        apart = (bodies[None] - bodies[:, None]) * [1, 1, 1, 0]
        return (apart * (bodies[:, 3] * ((apart**2).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)

    return Case((n // 128,), (128,), (make.zeros(n, 4), make.floats(n, 4), np.int32(n)), expected)


def _mandelbrot(make, n):
    def expected(size, most):
        axis = 3 * np.arange(size) / size
        c = axis - 2 + 1j * (axis[:, None] - 1.5)
        z, steps = 0 * c, np.zeros(c.shape)
        for _ in range(most):
            is_near = abs(z) <= 2
            z, steps = np.where(is_near, z * z + c, z), steps + is_near
        return steps

    arguments = (make.zeros(n, n, dtype="int32"), *np.int32([n, n // 8]))
    return Case((n // 16, n // 16), (16, 16), arguments, expected)


# For each kernel: what makes its case, a size for the simulator, and a size for a GPU.
CASES = {
    "sgemm_naive": (partial(_sgemm, 32, (32, 32)), 64, 1024),
    "sgemm_coalesced": (partial(_sgemm, 32, (1024,)), 64, 2048),
    "sgemm_shared": (partial(_sgemm, 16, (16, 16)), 64, 2048),
    "sgemm_column_tiled": (partial(_sgemm, 64, (512,)), 64, 2048),
    "sgemm_register_tiled": (partial(_sgemm, 128, (256,)), 128, 2048),
    "sgemm_vectorised": (partial(_sgemm, 128, (256,)), 128, 2048),
    "sgemm_warp_tiled": (partial(_sgemm, 128, (128,)), 128, 2048),
    "sum_interleaved": (partial(_tree_sum, THREADS), 2**12, 2**25),
    "sum_strided": (partial(_tree_sum, THREADS), 2**12, 2**25),
    "sum_sequential": (partial(_tree_sum, 2 * THREADS), 2**12, 2**26),
    "sum_shuffled": (partial(_strided_sum, 1), 2**12, 2**26),
    "sum_vectorised": (partial(_strided_sum, 4), 2**12, 2**26),
    "transpose": (_transpose, 64, 8192),
    "histogram": (_histogram, 2**12, 2**28),
    "convolve": (_convolve, 64, 4096),
    "scan_blocks": (_scan, 2**12, 2**25),
    "softmax": (_softmax, 64, 8192),
    "sparse_times_vector": (_sparse, 256, 2**20),
    "gravity": (_gravity, 128, 2**15),
    "mandelbrot": (_mandelbrot, 64, 2048),
}


@cache
def _kernels():
    return pg.cpp(SOURCE.read_text())


def kernel_for(name, case, **options):
    return getattr(_kernels(), name).options(**options)[case.grid, case.block, 0, case.shared_bytes]


def _race(name):
    build, _, size = CASES[name]
    case = build(DeviceArrays(), size)
    output, alone = case.arguments[0], ours(kernel_for(name, case, compiler="nvrtc"), *case.arguments)

    def expected():
        """The tests compare the kernel itself with NumPy."""
        output.zero_()
        alone()()
        return [output]

    contenders = {OURS: {"": ours(kernel_for(name, case), *case.arguments)}, "NVRTC alone": {"": alone}}
    return Race([output], expected, 1e-3, contenders, reset=output.zero_, accumulates=name == "histogram")


SET = WideSet("CUDA C++", {name: partial(_race, name) for name in CASES}, mean_goal=0.97, worst_goal=0.85)
