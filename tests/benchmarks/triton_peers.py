"""Triton's side of the tile benchmarks. Each function returns a call that enqueues the kernel."""

import math
from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def _add(z, x, y, size, TILE: tl.constexpr):
    offsets = TILE * tl.program_id(0) + tl.arange(0, TILE)
    inside = offsets < size
    total = tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside)
    tl.store(z + offsets, total, mask=inside)


def add(z, x, y, tile):
    return partial(_add[(triton.cdiv(z.numel(), tile),)], z, x, y, z.numel(), TILE=tile)


@triton.jit
def _transpose(y, x, side, TILE: tl.constexpr):
    down = (TILE * tl.program_id(0) + tl.arange(0, TILE))[:, None]
    across = (TILE * tl.program_id(1) + tl.arange(0, TILE))[None, :]
    tl.store(y + side * across + down, tl.load(x + side * down + across))


def transpose(y, x, tile):
    return partial(_transpose[(len(x) // tile,) * 2], y, x, len(x), TILE=tile)


@triton.jit
def _softmax(y, x, WIDTH: tl.constexpr):
    offsets = WIDTH * tl.program_id(0) + tl.arange(0, WIDTH)
    values = tl.load(x + offsets)
    weights = tl.exp(values - tl.max(values, axis=0))
    tl.store(y + offsets, weights / tl.sum(weights, axis=0))


def softmax(y, x, warps):
    return partial(_softmax[(len(x),)], y, x, WIDTH=x.shape[1], num_warps=warps)


@triton.jit
def _layer_norm(y, x, scale, shift, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    offsets = WIDTH * tl.program_id(0) + columns
    values = tl.load(x + offsets).to(tl.float32)
    centred = values - tl.sum(values, axis=0) / WIDTH
    spread = tl.rsqrt(tl.sum(centred * centred, axis=0) / WIDTH + 1e-5)
    tl.store(y + offsets, centred * spread * tl.load(scale + columns) + tl.load(shift + columns))


def layer_norm(y, x, scale, shift, warps):
    return partial(_layer_norm[(len(x),)], y, x, scale, shift, WIDTH=x.shape[1], num_warps=warps)


@triton.jit
def _attend(state, query, k, v, head_start, start, stop, rows, scale, N: tl.constexpr, MASKED: tl.constexpr):
    top, weight, acc = state
    for at in range(start, stop, N):
        scores = tl.dot(query, tl.trans(k.load([head_start + at, 0])))
        if MASKED:
            scores = tl.where(at + tl.arange(0, N)[None, :] <= rows[:, None], scores, -float("inf"))
        new_top = tl.maximum(top, scale * tl.max(scores, axis=1))
        shares = tl.exp2(scale * scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        top, weight = new_top, shrink * weight + tl.sum(shares, axis=1)
        acc = tl.dot(shares.to(tl.float16), v.load([head_start + at, 0]), shrink[:, None] * acc)
    return top, weight, acc


@triton.jit
def _attention(
    out, q, k, v, length, scale, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr
):
    head_start, first = length * tl.program_id(1), M * tl.program_id(0)
    query, rows = q.load([head_start + first, 0]), first + tl.arange(0, M)
    state = tl.full([M], -float("inf"), tl.float32), tl.zeros([M], tl.float32), tl.zeros([M, D], tl.float32)
    if CAUSAL:
        state = _attend(state, query, k, v, head_start, 0, first, rows, scale, N, False)
        state = _attend(state, query, k, v, head_start, first, first + M, rows, scale, N, True)
    else:
        state = _attend(state, query, k, v, head_start, 0, length, rows, scale, N, False)
    _, weight, acc = state
    out.store([head_start + first, 0], (acc / weight[:, None]).to(tl.float16))


def attention(out, q, k, v, causal, rows, columns, warps, stages):
    heads, length, depth = q.shape
    described = [
        TensorDescriptor.from_tensor(array.view(-1, depth), [count, depth])
        for array, count in zip((out, q, k, v), (rows, rows, columns, columns), strict=True)
    ]
    scale = math.log2(math.e) / math.sqrt(depth)
    launch = _attention[(length // rows, heads)]
    return partial(
        launch, *described, length, scale, rows, columns, depth, causal, num_warps=warps, num_stages=stages
    )


@triton.jit
def _draw(ints, uniform, normal, offsets, seed, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    at = tl.load(offsets + places)
    tl.store(ints + places, tl.randint(seed, at))
    tl.store(uniform + places, tl.rand(seed, at))
    tl.store(normal + places, tl.randn(seed, at))


def draw(seed, offsets):
    """Triton's `randint`, `rand` and `randn`, for a test to compare ours with."""
    results = [torch.empty_like(offsets, dtype=each) for each in (torch.int64, torch.float32, torch.float32)]
    _draw[(1,)](*results, offsets, seed, len(offsets))
    return results
