"""The four kinds of kernel that Triton's tutorials teach, on the simulator and in Triton's interpreter.

Both sides run the same functions, so this module is imported only in a process of its own.
"""

import os
import statistics
import timeit

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton
import triton.language as tl

import playground as pg


@triton.jit
def add(z, x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(z + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(y, x, stride, columns, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + at, mask=at < columns, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y + row * stride + at, powers / tl.sum(powers, axis=0), mask=at < columns)


@triton.jit
def matmul(c, a, b, M, N, K: tl.constexpr, a_m, b_k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    program, down, across = tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN)
    top = program // (8 * across) * 8
    height, place = tl.minimum(down - top, 8), program % (8 * across)
    rows = (top + place % height) * BM + tl.arange(0, BM)
    columns, depth = place // height * BN + tl.arange(0, BN), tl.arange(0, BK)
    left = a + (rows % M)[:, None] * a_m + depth[None, :]
    right = b + depth[:, None] * b_k + (columns % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(left, mask=depth[None, :] < K - k, other=0.0)
        y = tl.load(right, mask=depth[:, None] < K - k, other=0.0)
        total = tl.dot(x, y, total)
        left += BK
        right += BK * b_k
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.float16), mask=inside)


@triton.jit
def attention(out, q, k, v, scale, N: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1) * N * D
    rows, depth = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    own = head + rows[:, None] * D + depth[None, :]
    query = tl.load(q + own)
    top, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    weighted = tl.zeros((BM, D), tl.float32)
    for start in range(0, N, BN):
        others = head + (start + tl.arange(0, BN))[:, None] * D + depth[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + others))) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        weighted = tl.dot(weights.to(tl.float16), tl.load(v + others), weighted * decay[:, None])
        top = new_top
    tl.store(out + own, (weighted / total[:, None]).to(tl.float16))


def _launch(name):
    """The kernel, its grid, its arguments with the output first, and the right output."""
    normal = np.random.default_rng(0).standard_normal
    if name == "add":
        x, y = normal((2, 2**20), "f4")
        return add, (1024,), (np.zeros_like(x), x, y, x.size, 1024), x + y
    if name == "softmax":
        x = normal((1823, 781), "f4")
        right = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        return softmax, (1823,), (np.zeros_like(x), x, 781, 781, 1024), right
    if name == "matmul":
        a, b = normal((2, 1024, 1024), "f4").astype("f2")
        arguments = np.zeros_like(a), a, b, 1024, 1024, 1024, 1024, 1024, 128, 128, 32
        return matmul, (64,), arguments, a.astype("f4") @ b.astype("f4")
    q, k, v = normal((3, 4, 1024, 64), "f4").astype("f2")
    weights = np.exp2(q.astype("f4") @ k.astype("f4").transpose(0, 2, 1) / 8)
    right = weights / weights.sum(2, keepdims=True) @ v.astype("f4")
    return attention, (16, 4), (np.zeros_like(q), q, k, v, 1 / 8, 1024, 64, 64, 64), right


def seconds(name, is_ours):
    kernel, grid, arguments, right = _launch(name)
    output = arguments[0]
    if is_ours:
        pg.use("sim")
        kernel = pg.tile(kernel)
    else:
        arguments = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in arguments]
    samples = timeit.repeat(lambda: kernel[grid](*arguments), number=1, repeat=5 if is_ours else 3)
    np.testing.assert_allclose(output, right, rtol=2e-3, atol=2e-3 if output.dtype == "f2" else 0)
    return statistics.median(samples)
