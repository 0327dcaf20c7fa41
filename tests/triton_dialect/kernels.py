"""Kernels in the style of Triton's tutorials, as the text of a cell."""

IMPORTS = "import triton\nimport triton.language as tl\n"

ADD = """
@triton.jit
def add(x, y, z, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(z + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)
"""

SOFTMAX = """
@triton.jit
def softmax(y, x, x_stride, y_stride, rows, columns, BLOCK: tl.constexpr, num_stages: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=num_stages):
        values = tl.load(x + row * x_stride + at, mask=at < columns, other=-float("inf"))
        powers = tl.exp(values - tl.max(values, axis=0))
        tl.store(y + row * y_stride + at, powers / tl.sum(powers, axis=0), mask=at < columns)
"""

MATMUL = """
@triton.jit
def matmul(a, b, c, M, N, K, a_m, a_k, b_k, b_n, c_m, c_n,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    program = tl.program_id(0)
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    top = program // (GROUP * across) * GROUP
    height = min(down - top, GROUP)
    i = top + program % (GROUP * across) % height
    j = program % (GROUP * across) // height
    tl.assume(i >= 0)
    rows, columns, depth = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    left = a + ((rows % M)[:, None] * a_m + depth[None, :] * a_k)
    right = b + (depth[:, None] * b_k + (columns % N)[None, :] * b_n)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, tl.cdiv(K, BK)):
        x = tl.load(left, mask=depth[None, :] < K - k * BK, other=0.0)
        y = tl.load(right, mask=depth[:, None] < K - k * BK, other=0.0)
        total = tl.dot(x, y, total)
        left += BK * a_k
        right += BK * b_k
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + c_m * rows[:, None] + c_n * columns[None, :], total.to(c.dtype.element_ty), mask=inside)
"""
