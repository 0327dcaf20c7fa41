"""Whatever slip is made in a kernel, the answer is a KernelError or a result."""

import ast
import copy
import random

import numpy as np
import pytest

import playground as pg
from playground.simulator import Limits
from playground.tracing import tracer
from support import cell, distinct

MUTANTS = 200

KERNELS = {
    "simt": """
N = 4

def weigh(value, weights=(1, 2.5)) -> f32:
    for position, weight in enumerate(weights):
        if value > weight:
            return value * weights[position]
    return -value

@contract(block=(8,), requires="x.shape[0] >= N")
def k(z: Disjoint[f32], x: Tensor[f32, 2], counts, n: Const[int], scale=0.5):
    i = index_1d()
    s = shared.array((N, 2), dtype=x.dtype)
    s[i // 2, i % 2] = max(x[i, -1], 0) ** 2
    syncthreads()
    total, row = 0, x[i, 1:]
    for j in range(0, len(row), n):
        if j == 2 or not i:
            continue
        total += weigh(row[j]) if 0 < j <= n else sqrt(s[j, 0])
    while total > 9:
        total /= 4
        break
    assert i in (0, 1) or i >> 1, f"thread {i:3d}"
    with unsafe():
        atomic.add(counts, i & 1, shfl_xor_sync(0xFF, i, 1))
    z[i] = round(total * scale, 1) + int(total)
""",
    "tile": """
def k(z: Partition, x: Tensor[f32, (-1, 4)], counts: Mut, n: Const[int], scale: f32 = 0.5):
    total = zeros((2, 4), dtype=f32)
    for j in range(num_tiles(x, 0, (2, 4))):
        t = load(x, (j, 0), (2, 4), padding_mode="nan")
        total += where(isnan(t), 0, t) * arange(4)[None, :]
    if bid(0) == 1:
        total = transpose(total).reshape(2, -1) // n
    with unsafe():
        counts[bid(0)] = cdiv(x.shape[0], n)
    z.store(z.load() + exp(-total.astype(f16)).reshape(z.shape) * scale)
""",
}
ODDITIES = """
0; -1; 3; 2**31; 2**64; 1e400; 1.5; True; None; ...; 'f32'; ''; (); (1,); (0, 0); ((1, 2), 3); x; z;
counts; x.shape; x[0]; x[::0]; x[None]; f16; bool; u64(1); int; cuda; atomic; Tensor; Const;
range(2); k; unsafe(); print(); f'{n}'; contract(); min; x.T; len(x); n / 0; n // 0; x[0, 0];
zeros(()); arange(2); index_2d(); (x, 1); zip(); tuple(x)
"""
OPERATORS = [*ast.operator.__subclasses__()]


def mutate(tree, rng):
    nodes = list(ast.walk(tree))
    expressions = [node for node in nodes if isinstance(node, ast.expr)]
    slots = [
        (node, field, position, child)
        for node in nodes
        if not isinstance(node, ast.JoinedStr | ast.FormattedValue)
        for field, value in ast.iter_fields(node)
        for position, child in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(child, ast.expr | ast.stmt | ast.operator)
    ]
    node, field, position, child = rng.choice(slots)
    if isinstance(child, ast.operator):
        new = rng.choice(OPERATORS)()
    elif isinstance(child, ast.stmt):
        new = rng.choice(
            [ast.Pass(), ast.Return(), *(other for other in nodes if isinstance(other, ast.stmt))]
        )
    elif rng.random() < 0.6:
        new = ast.parse(rng.choice(ODDITIES.split(";")).strip(), mode="eval").body
    else:
        new = rng.choice(expressions)
    if position is None:
        setattr(node, field, copy.deepcopy(new))
    else:
        getattr(node, field)[position] = copy.deepcopy(new)


def trace(track, source):
    """A trace lowers and simulates, and gives up on an endless loop. The C++ is printed too."""
    z = np.zeros(8, "f4") if track == "simt" else pg.partition(np.zeros(16, "f4"), 8)
    arguments = z, distinct((8, 4)), np.zeros(2, "i4"), 2
    plan, _ = cell(track, f"def nothing(): pass\n{source}")._plan(arguments, {})
    assert "__global__" in plan.build.cuda.text
    return tracer.trace(plan, Limits(loop_iterations=50, work=1e6))


@pytest.mark.parametrize("track", KERNELS)
def test_only_kernel_errors_escape(sim, track):
    assert trace(track, KERNELS[track]).findings == []
    survivors = 0
    for seed in range(MUTANTS):
        tree, rng = ast.parse(KERNELS[track]), random.Random(seed)
        for _ in range(1 + seed % 2):
            mutate(tree, rng)
        try:
            trace(track, ast.unparse(tree))
            survivors += 1
        except pg.KernelError as error:
            assert error.message in str(error)  # noqa: PT017
        except Exception as error:
            error.add_note(ast.unparse(tree))
            raise
    assert 0 < survivors < MUTANTS
