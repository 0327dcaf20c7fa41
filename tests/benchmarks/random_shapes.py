"""Elementwise kernels, softmax and norms on seeded random shapes, beside `torch.compile`."""

import random
from dataclasses import dataclass
from functools import partial

import playground as pg
from benchmarks.report import OURS
from benchmarks.wide import Race, WideSet, ours, randn, torch_compiled
from playground.ir.types import next_power_of_two
from playground.lang import Partition, Tensor, f32

# For each class of shape: the range of a row's length, what that is a multiple of, and the array's size.
SHAPE_CLASSES = {
    "short rows": (100, 900, 8, 2**25),
    "short odd rows": (100, 900, 1, 2**25),
    "long odd rows": (1000, 9000, 1, 2**25),
    "tiny": (8, 300, 1, 2**13),
    "huge": (9000, 32000, 8, 2**27),
}


@pg.tile
def gated(y: Partition, x: Tensor, gate: Tensor):
    g = load_tile_like(gate, y).astype(f32)
    y.store(load_tile_like(x, y).astype(f32) * g / (1 + exp(-g)))


@pg.tile
def softmax(y: Partition, x: Tensor):
    rows = load_tile_like(x, y).astype(f32)
    weights = exp(rows - max(rows, axis=1, keepdims=True))
    y.store(weights / sum(weights, axis=1, keepdims=True))


@pg.tile
def layer_norm(y: Partition, x: Tensor, scale: Tensor, shift: Tensor):
    rows, width = load_tile_like(x, y).astype(f32), y.shape[1]
    centred = rows - sum(rows, axis=1, keepdims=True) / x.shape[1]
    spread = rsqrt(sum(centred * centred, axis=1, keepdims=True) / x.shape[1] + 1e-5)
    y.store(centred * spread * load(scale, 0, width) + load(shift, 0, width))


@pg.tile
def rms_norm(y: Partition, x: Tensor, scale: Tensor):
    rows = load_tile_like(x, y).astype(f32)
    spread = rsqrt(sum(rows * rows, axis=1, keepdims=True) / x.shape[1] + 1e-5)
    y.store(rows * spread * load(scale, 0, y.shape[1]))


def _gated(x, gate):
    return x * gate * gate.sigmoid()


def _softmax(x):
    return x.softmax(1)


def _layer_norm(x, scale, shift):
    import torch

    return torch.layer_norm(x, x.shape[1:], scale, shift, 1e-5)


def _rms_norm(x, scale):
    import torch

    return torch.rms_norm(x, x.shape[1:], scale, 1e-5)


IN_PYTORCH = {gated: _gated, softmax: _softmax, layer_norm: _layer_norm, rms_norm: _rms_norm}


@dataclass(frozen=True)
class Case:
    kernel: pg.Kernel
    rows: int
    length: int
    dtype: str

    def __str__(self):
        return f"{self.kernel.__name__} {self.dtype} {self.rows}x{self.length}"

    @property
    def input_shapes(self):
        matrix, row = (self.rows, self.length), (self.length,)
        return {
            gated: [matrix] * 2,
            softmax: [matrix],
            layer_norm: [matrix, row, row],
            rms_norm: [matrix, row],
        }[self.kernel]

    @property
    def tiles(self):
        """One row to a block, and enough rows to make 4,096 elements."""
        width = next_power_of_two(self.length)
        if self.kernel is gated:
            width = min(width, 1024)
        return list(dict.fromkeys([(1, width), (max(1, 4096 // width), width)]))


def cases(seed=0):
    """Each kernel on each class of shape."""
    choices, found = random.Random(seed), []
    for shortest, longest, multiple, size in SHAPE_CLASSES.values():
        for kernel in IN_PYTORCH:
            length = choices.randrange(shortest, longest)
            length = length | 1 if multiple == 1 else length - length % multiple
            rows = choices.randrange(size, 2 * size) // length
            found.append(Case(kernel, rows, length, choices.choice(["float32", "bfloat16", "float16"])))
    return found


def _race(case):
    inputs = [randn(*shape, dtype=case.dtype) for shape in case.input_shapes]
    output = randn(case.rows, case.length, dtype=case.dtype)
    contenders = {
        OURS: {f"tile {tile}": ours(case.kernel, pg.partition(output, tile), *inputs) for tile in case.tiles},
        "torch.compile": {"": torch_compiled(IN_PYTORCH[case.kernel], *inputs)},
    }

    def expected():
        return [IN_PYTORCH[case.kernel](*(array.float() for array in inputs))]

    return Race([output], expected, 1e-5 if case.dtype == "float32" else 1e-2, contenders)


SET = WideSet(
    "elementwise, softmax and norms on random shapes",
    {str(case): partial(_race, case) for case in cases()},
    worst_goal=0.95,
)
