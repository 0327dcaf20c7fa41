"""Kernels that several test files use."""

from functools import cache

import support


@cache
def simt(source):
    return support.simt(source)


COPY = """
def copy(out: Mut, x: Tensor, length: Const[int], stages: Const[int]):
    pipe = pipeline(x, length, stages=stages)
    own = range(blockIdx.x, cdiv(x.size, length), gridDim.x)
    for k, tile in zip(own, pipe.tiles(own)):
        for i in range(threadIdx.x, length, blockDim.x):
            if k * length + i < out.size:
                out[k * length + i] = tile[i]
"""

GEMM = """
@contract(block=128)
def gemm(c: Mut, a: Tensor, b: Tensor, depth: Const[int] = 32):
    row, col = blockIdx.y, blockIdx.x
    down, across = warpid // 2, warpid % 2
    pipe = pipeline(a, (64, depth), b, (depth, 64), stages=3)
    steps = range(cdiv(a.shape[1], depth))
    acc = fragment.zeros((32, 32))
    for a_tile, b_tile in pipe.tiles((row, steps), (steps, col)):
        left = fragment.load_a(a_tile, (down, 0), (32, depth))
        right = fragment.load_b(b_tile, (0, across), (depth, 32))
        acc = fragment.mma(left, right, acc)
    fragment.store(c, (2 * row + down, 2 * col + across), acc)
"""
