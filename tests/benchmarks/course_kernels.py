"""Classic course kernels in Numba-CUDA's spelling. The very same functions run in ours and in Numba."""

import types

from numba_peer import import_cuda

THREADS = 256
WARP = 32
WHOLE_WARP = 0xFFFFFFFF
BINS = 256
TRANSPOSE_TILE = 32
TRANSPOSE_PADDED = 33  # One more column puts the elements of a column in different banks.
TRANSPOSE_ROWS = 8
MATMUL_TILE = 16


def jit(function):
    """Only a mark, by which the playground gives a function Numba's meaning."""
    return function


@jit
def add(z, x, y):
    i = cuda.grid(1)
    if i < z.size:
        z[i] = x[i] + y[i]


@jit
def stencil(out, x):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = x[i] + x[i + 1] + x[i + 2]


@jit
def transpose(out, x):
    tile = cuda.shared.array((TRANSPOSE_TILE, TRANSPOSE_PADDED), float32)
    tx = cuda.threadIdx.x
    ty = cuda.threadIdx.y
    top = cuda.blockIdx.y * TRANSPOSE_TILE
    left = cuda.blockIdx.x * TRANSPOSE_TILE
    for j in range(0, TRANSPOSE_TILE, TRANSPOSE_ROWS):
        if top + ty + j < x.shape[0] and left + tx < x.shape[1]:
            tile[ty + j, tx] = x[top + ty + j, left + tx]
    cuda.syncthreads()
    for j in range(0, TRANSPOSE_TILE, TRANSPOSE_ROWS):
        if left + ty + j < x.shape[1] and top + tx < x.shape[0]:
            out[left + ty + j, top + tx] = tile[tx, ty + j]


@jit
def tree_sums(sums, x):
    partial = cuda.shared.array(THREADS, float32)
    thread = cuda.threadIdx.x
    partial[thread] = x[cuda.grid(1)]
    cuda.syncthreads()
    active = THREADS // 2
    while active >= 1:
        if thread < active:
            partial[thread] += partial[thread + active]
        cuda.syncthreads()
        active //= 2
    if thread == 0:
        sums[cuda.blockIdx.x] = partial[0]


@jit
def shuffle_sums(sums, x):
    warp_sums = cuda.shared.array(WARP, float32)
    thread = cuda.threadIdx.x
    total = float32(0)
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        total += x[i]
    for step in range(5):
        total += cuda.shfl_down_sync(WHOLE_WARP, total, 16 >> step)
    if thread % WARP == 0:
        warp_sums[thread // WARP] = total
    cuda.syncthreads()
    if thread == 0:
        for warp in range(1, THREADS // WARP):
            total += warp_sums[warp]
        sums[cuda.blockIdx.x] = total


@jit
def histogram(counts, x):
    block_counts = cuda.shared.array(BINS, int32)
    thread = cuda.threadIdx.x
    block_counts[thread] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(block_counts, x[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, thread, block_counts[thread])


@jit
def matmul(c, a, b):
    a_tile = cuda.shared.array((MATMUL_TILE, MATMUL_TILE), float32)
    b_tile = cuda.shared.array((MATMUL_TILE, MATMUL_TILE), float32)
    tx = cuda.threadIdx.x
    ty = cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, a.shape[1], MATMUL_TILE):
        a_tile[ty, tx] = a[row, start + tx]
        b_tile[ty, tx] = b[start + ty, column]
        cuda.syncthreads()
        for k in range(MATMUL_TILE):
            total += a_tile[ty, k] * b_tile[k, tx]
        cuda.syncthreads()
    c[row, column] = total


def for_numba(function):
    """`function` as a Numba kernel. Unlike the playground, Numba needs the built-ins among its globals."""
    cuda = import_cuda()
    from numba import float32, int32

    names = {**function.__globals__, "cuda": cuda, "float32": float32, "int32": int32}
    return cuda.jit(types.FunctionType(function.__code__, names))
