import numpy as np

from support import distinct, simt, tile

SIMT_MATMUL = """
    def product(c, a, b):
        sa, sb = shared.array((16, 16), f32), shared.array((16, 16), f32)
        col, row = grid(2)
        tx, ty = threadIdx.x, threadIdx.y
        total = f32(0)
        for k in range(0, a.shape[1], 16):
            sa[ty, tx] = a[row, k + tx]
            sb[ty, tx] = b[k + ty, col]
            syncthreads()
            for j in range(16):
                total += sa[ty, j] * sb[j, tx]
            syncthreads()
        c[row, col] = total
"""
TILE_MATMUL = """
    def matmul(c: Partition, a, b):
        total = zeros(c.shape, f32)
        for k in range(cdiv(a.shape[1], 64)):
            total = mma(load(a, (bid(0), k), (c.shape[0], 64)), load(b, (k, bid(1)), (64, c.shape[1])), total)
        c.store(total)
"""
ADD = """
    def add(z: Partition, x: Tensor, y: Tensor):
        z.store(load_tile_like(x, z) + load_tile_like(y, z))
"""
VECADD = """
    @contract(block=256)
    def vecadd(c: Disjoint, a, b):
        i = index_1d()
        if i < c.size:
            c[i] = a[i] + b[i]
"""

add, vecadd = tile(ADD), simt(VECADD)
gather = simt("""
    STRIDE = 1
    STEP = STRIDE * 1
    def gather(c: Disjoint, a, n):
        i = index_1d()
        if i < n:
            c[i] = a[i * STEP % n]
""")


def vectors(n=1000, dtype="f4"):
    return np.zeros(n, dtype), distinct(n, dtype, 1), distinct(n, dtype, 2)
