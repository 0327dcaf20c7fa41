"""The plain bf16 matmul kernel on seeded random shapes, beside cuBLAS: autotuned, and by default."""

import random
from functools import partial

import playground as pg
from benchmarks.report import OURS
from benchmarks.tile_kernels import matmul
from benchmarks.wide import Race, WideSet, library, ours, randn
from playground.experiments.autotuning import compile_together
from playground.experiments.calls import BoundCall
from playground.experiments.shortlist import matmul_shortlist

_winners = {}


def random_shapes(count, shortest=(16, 16, 16), longest=(16384, 16384, 16384), seed=0):
    """Each of m, n and k is a multiple of 16, whose logarithm is uniform."""
    draw = random.Random(seed).random
    return [
        tuple(
            round(low * (high / low) ** draw() / 16) * 16 for low, high in zip(shortest, longest, strict=True)
        )
        for _ in range(count)
    ]


def _race(c, a, b, variants, warm_ours=None):
    import torch

    contenders = {OURS: variants, "cuBLAS": {"": library(lambda: torch.mm(a, b, out=c))}}
    return Race([c], lambda: [a @ b], 6e-3, contenders, warm_ours=warm_ours)


def _autotuned(m, n, k):
    c, a, b = randn(m, n), randn(m, k), randn(k, n)

    def compile_candidates():
        given = BoundCall(matmul, (), {"c": c, "a": a, "b": b})
        compile_together(given, matmul_shortlist(given))

    def prepare():
        if (m, n, k) not in _winners:
            _winners[m, n, k] = pg.autotune(matmul, c, a, b, remember=False, progress=False)
        return partial(_winners[m, n, k].launch, c, a, b)

    return _race(c, a, b, {"autotuned": prepare}, compile_candidates)


def _by_default(m, n, k, tile):
    c, a, b = randn(m, n), randn(m, k), randn(k, n)
    return _race(c, a, b, {"default options": ours(matmul, pg.partition(c, tile), a, b)})


AUTOTUNED = WideSet(
    "bf16 matmul on random shapes, autotuned",
    {f"{m}x{n}x{k}": partial(_autotuned, m, n, k) for m, n, k in random_shapes(30)},
    mean_goal=1.0,
    worst_goal=0.85,
)
# With sides of at least 2,048, either tile gives about a block for each multiprocessor of an H100, or more.
# The last six have a long k, where the tensor cores are the limit and not the memory.
_FILLING = [
    *random_shapes(6, shortest=(2048, 2048, 16), seed=1),
    *random_shapes(6, shortest=(2048, 2048, 1024), longest=(8192, 8192, 8192), seed=2),
]
BY_DEFAULT = WideSet(
    "bf16 matmul on random shapes that fill the chip, with default options",
    {
        f"{m}x{n}x{k} in 128x{columns}": partial(_by_default, m, n, k, (128, columns))
        for m, n, k in _FILLING
        for columns in (128, 256)
    },
    mean_goal=0.9,
)
