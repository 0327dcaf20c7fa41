"""Each course kernel at a given size: its geometry, its inputs and the answer from NumPy.

Inputs are small whole numbers, so every order of summing gives exactly the same answer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import course_kernels
from benchmarks.course_kernels import BINS, MATMUL_TILE, THREADS, TRANSPOSE_ROWS, TRANSPOSE_TILE


@dataclass(frozen=True)
class Workload:
    function: Callable
    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: tuple[np.ndarray, ...]
    expected: np.ndarray
    sizes: tuple[int, ...] = ()
    """The arguments that CUDA C++ needs besides the arrays."""

    def blank_output(self):
        """Zeros, which a histogram needs and which no other kernel's answer is."""
        return np.zeros_like(self.expected)

    def verify(self, output):
        if wrong := np.count_nonzero(output != self.expected):
            raise ArithmeticError(f"{wrong:,} of {output.size:,} results are wrong")


def _numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(1, 32, shape, np.uint8).astype(np.float32)


def _blocks(extent, per_block):
    return -(-extent // per_block)


def add(size):
    x, y = _numbers(size), _numbers(size, seed=1)
    return Workload(course_kernels.add, (_blocks(size, THREADS),), (THREADS,), (x, y), x + y, (size,))


def stencil(size):
    x = _numbers(size + 2)
    expected = x[:-2] + x[1:-1] + x[2:]
    return Workload(course_kernels.stencil, (_blocks(size, THREADS),), (THREADS,), (x,), expected)


def transpose(rows, columns):
    x = _numbers((rows, columns))
    grid = _blocks(columns, TRANSPOSE_TILE), _blocks(rows, TRANSPOSE_TILE)
    block = TRANSPOSE_TILE, TRANSPOSE_ROWS
    return Workload(course_kernels.transpose, grid, block, (x,), x.T.copy(), (rows, columns))


def tree_sums(size):
    x = _numbers(size)
    expected = x.reshape(-1, THREADS).sum(axis=1)
    return Workload(course_kernels.tree_sums, (size // THREADS,), (THREADS,), (x,), expected)


def shuffle_sums(size, blocks):
    x = _numbers(size)
    expected = x.reshape(-1, blocks, THREADS).sum(axis=(0, 2))
    return Workload(course_kernels.shuffle_sums, (blocks,), (THREADS,), (x,), expected, (size,))


def histogram(size, blocks):
    x = np.random.default_rng(0).integers(0, BINS, size, np.uint8)
    expected = np.bincount(x, minlength=BINS).astype(np.int32)
    return Workload(course_kernels.histogram, (blocks,), (THREADS,), (x,), expected, (size,))


def matmul(rows, depth, columns):
    a, b = _numbers((rows, depth)), _numbers((depth, columns), seed=1)
    grid, block = (columns // MATMUL_TILE, rows // MATMUL_TILE), (MATMUL_TILE, MATMUL_TILE)
    return Workload(course_kernels.matmul, grid, block, (a, b), a @ b, (depth, columns))
