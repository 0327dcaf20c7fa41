"""Attention as textbooks and tutorials write it, with none of the tuning of `tile_kernels.attention`.

The arrays are (heads, positions, depth).
"""

import math

import playground as pg
from playground.lang import Const, Partition, Tensor, f32


@pg.tile
def divided(out: Partition, q: Tensor, k: Tensor, v: Tensor, CAUSAL: Const[bool], N: Const[int]):
    """The paper's formulas: a division by sqrt(D), `exp`, and a mask at every step."""
    M, D, length = out.shape[1], out.shape[2], k.shape[1]
    query, rows = load_tile_like(q, out).reshape(M, D), bid(1) * M + arange(M)[:, None]
    top, weight, acc = full((M, 1), -math.inf, f32), zeros((M, 1), f32), zeros((M, D), f32)
    for j in range(cdiv(min((bid(1) + 1) * M, length) if CAUSAL else length, N)):
        keys, columns = load(k, (bid(0), j, 0), (1, N, D)).reshape(N, D), j * N + arange(N)[None, :]
        scores = mma(query, keys.T, zeros((M, N), f32)) / math.sqrt(D)
        seen = (columns < length) & (columns <= rows) if CAUSAL else columns < length
        scores = where(seen, scores, -math.inf)
        new_top = max(top, max(scores, axis=1, keepdims=True))
        shares, shrink = exp(scores - new_top), exp(top - new_top)
        top, weight = new_top, weight * shrink + sum(shares, axis=1, keepdims=True)
        acc = mma(shares.astype(v.dtype), load(v, (bid(0), j, 0), (1, N, D)).reshape(N, D), acc * shrink)
    out.store((acc / weight).reshape(1, M, D))


@pg.tile
def by_operator(out: Partition, q: Tensor, k: Tensor, v: Tensor, CAUSAL: Const[bool], N: Const[int]):
    """With `@`, statistics of one axis, and no mask for the ragged end, which the overhang makes needless."""
    M, D = out.shape[1], out.shape[2]
    query = load_tile_like(q, out).reshape(M, D)
    top, weight, acc = full((M,), -math.inf, f32), zeros((M,), f32), zeros((M, D), f32)
    for j in range(cdiv(min((bid(1) + 1) * M, k.shape[1]) if CAUSAL else k.shape[1], N)):
        keys = load(k, (bid(0), j, 0), (1, N, D)).reshape(N, D)
        values = load(v, (bid(0), j, 0), (1, N, D)).reshape(N, D)
        scores = (query @ keys.T).astype(f32) * D**-0.5
        if CAUSAL:
            is_later = j * N + arange(N)[None, :] > bid(1) * M + arange(M)[:, None]
            scores = where(is_later, -math.inf, scores)
        new_top = maximum(top, max(scores, axis=1))
        shares, shrink = exp(scores - new_top[:, None]), exp(top - new_top)
        weight = shrink * weight + sum(shares, axis=1)
        acc = acc * shrink[:, None] + shares.astype(v.dtype) @ values
        top = new_top
    out.store((acc / weight[:, None]).reshape(1, M, D))


@pg.tile
def biased(out: Partition, q: Tensor, k: Tensor, v: Tensor, CAUSAL: Const[bool], N: Const[int]):
    """A scale that is known only at run time, and a mask that is added as a large negative number."""
    M, D, length = out.shape[1], out.shape[2], k.shape[1]
    scale, rows = 1 / sqrt(q.shape[2]), bid(1) * M + arange(M)
    query = load_tile_like(q, out).reshape(M, D)
    top, weight, acc = full((M, 1), -1e30, f32), zeros((M, 1), f32), zeros((M, D), f32)
    for start in range(0, min((bid(1) + 1) * M, length) if CAUSAL else length, N):
        keys = load(k, (bid(0), start // N, 0), (1, N, D), padding_mode="zero").reshape(N, D)
        values = load(v, (bid(0), start // N, 0), (1, N, D), padding_mode="zero").reshape(N, D)
        columns = start + arange(N)
        seen = rows[:, None] >= columns[None, :] if CAUSAL else columns[None, :] < length
        scores = mma(query, keys.T, zeros((M, N), f32)) * scale + where(seen, 0.0, -1e9)
        new_top = max(top, max(scores, axis=1, keepdims=True))
        shares, shrink = exp(scores - new_top), exp(top - new_top)
        top, weight = new_top, weight * shrink + sum(shares, axis=1, keepdims=True)
        acc *= shrink
        acc += mma(shares.astype(v.dtype), values, zeros((M, D), f32))
    out.store((acc / weight).reshape(1, M, D))
