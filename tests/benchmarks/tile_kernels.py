"""The tile track's benchmark kernels: plain tile programs, with checks on."""

import math

import playground as pg
from playground.lang import Const, Mut, Partition, Tensor, f32


@pg.tile
def transpose(y: Partition, x: Tensor):
    y.store(load(x, (bid(1), bid(0)), y.shape[::-1]).T)


@pg.tile
def total(out: Mut[f32], x: Tensor[f32], TILE: Const[int]):
    atomic_add(out, 0, sum(load(x, bid(0), TILE)))


@pg.tile
def softmax(y: Partition[f32], x: Tensor[f32]):
    rows = load_tile_like(x, y, padding_mode="neg_inf")
    weights = exp(rows - max(rows, axis=1, keepdims=True))
    y.store(weights / sum(weights, axis=1, keepdims=True))


@pg.tile
def layer_norm(y: Partition, x: Tensor, scale: Tensor, shift: Tensor):
    width, length = y.shape[1], x.shape[1]
    rows = load_tile_like(x, y).astype(f32)
    centred = where(arange(width) < length, rows - sum(rows, axis=1, keepdims=True) / length, 0)
    spread = rsqrt(sum(centred * centred, axis=1, keepdims=True) / length + 1e-5)
    y.store(centred * spread * load(scale, 0, width) + load(shift, 0, width))


@pg.tile
def matmul(c: Partition, a: Tensor, b: Tensor, K: Const[int] = 64):
    M, N = c.shape
    acc = zeros((M, N), f32)
    for k in range(cdiv(a.shape[1], K)):
        acc = mma(load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N)), acc)
    c.store(acc)


@pg.tile
def matmul_by_operator(c: Partition, a: Tensor, b: Tensor, K: Const[int]):
    M, N = c.shape
    acc = zeros((M, N), f32)
    for k in range(cdiv(a.shape[1], K)):
        acc += load(a, (bid(0), k), (M, K)) @ load(b, (k, bid(1)), (K, N))
    c.store(acc)


@pg.tile
def matmul_as(c: Partition, a: Tensor, b: Tensor, DTYPE: Const, K: Const[int]):
    M, N = c.shape
    acc = zeros((M, N), c.dtype)
    for k in range(cdiv(a.shape[1], K)):
        x, y = load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N))
        acc = mma(x.astype(DTYPE), y.astype(DTYPE), acc)
    c.store(acc)


@pg.tile
def matmul_bias_relu(c: Partition, a: Tensor, b: Tensor, bias: Tensor, K: Const[int] = 64):
    M, N = c.shape
    acc = zeros((M, N), f32)
    for k in range(cdiv(a.shape[1], K)):
        acc = mma(load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N)), acc)
    c.store(max(acc + load(bias, bid(1), N), 0))


@pg.tile
def attention(
    out: Partition,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    CAUSAL: Const[bool],
    N: Const[int] = 128,
    H: Const[int] = 0,
):
    """The arrays are (heads, positions, depth). With H = 1, `out` and `q` are (positions, heads, depth)."""
    M, D = out.shape[1 - H], out.shape[2]
    head, first, length = bid(H), bid(1 - H) * M, k.shape[1]
    scale = math.log2(math.e) / math.sqrt(D)
    query = load_tile_like(q, out).reshape(M, D)
    top, weight, acc = full((M, 1), -math.inf, f32), zeros((M, 1), f32), zeros((M, D), f32)
    # From here on, some of a tile's keys are hidden.
    clear = min(first + 1, length) if CAUSAL else length
    for j in range(cdiv(min(first + M, length) if CAUSAL else length, N)):
        scores = mma(query, load(k, (head, j, 0), (1, N, D)).reshape(N, D).T, zeros((M, N), f32))
        if (j + 1) * N > clear:
            last = min(first + arange(M)[:, None], length - 1) if CAUSAL else length - 1
            scores = where(j * N + arange(N)[None, :] <= last, scores, -math.inf)
        new_top = max(top, max(scores, axis=1, keepdims=True) * scale)
        shares = exp2(scores * scale - new_top, flush_to_zero=True)
        shrink = exp2(top - new_top, flush_to_zero=True)
        top, weight = new_top, weight * shrink + sum(shares, axis=1, keepdims=True)
        acc = mma(shares.astype(v.dtype), load(v, (head, j, 0), (1, N, D)).reshape(N, D), acc * shrink)
    out.store((acc * (1 / weight)).reshape(out.shape))
