"""Kernels as a Numba-CUDA course would write them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import playground as pg
from support import distinct, run, simt, unsafe_simt

pytestmark = pytest.mark.usefixtures("backend")


def test_a_tiled_matmul_with_imports_and_signatures():
    kernel = simt("""
        import numba
        from numba import cuda, float32
        SIDE = 8

        @cuda.jit(device=True, inline=True)
        def padded(matrix, row, col):
            if row < matrix.shape[0] and col < matrix.shape[1]:
                return matrix[row][col]
            return 0.

        @cuda.jit("void(float32[:, :], float32[:, :], float32[:, :])", fastmath=True)
        def product(c, a, b):
            left = cuda.shared.array(shape=(SIDE, SIDE), dtype=float32)
            right = cuda.shared.array((SIDE, SIDE), numba.types.float32)
            col, row = cuda.grid(2)
            tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
            total = float32(0)
            for start in range(0, a.shape[1], SIDE):
                left[ty, tx] = padded(a, row, start + tx)
                right[ty, tx] = padded(b, start + ty, col)
                cuda.syncthreads()
                for n in range(SIDE):
                    total += left[ty, n] * right[n, tx]
                cuda.syncthreads()
            if row < c.shape[0] and col < c.shape[1]:
                c[row, col] = total
    """)
    a, b, c = distinct((11, 19)), distinct((19, 13)), np.zeros((11, 13), "f4")
    run(kernel[(2, 2), (8, 8)], c, a, b)
    assert_array_equal(c, a @ b)


def test_a_grid_stride_histogram_under_forall():
    kernel = simt("""
        import math
        import numpy as np
        from numba import cuda

        @cuda.jit
        def histogram(counts, x, low, high):
            width = (high - low) / len(counts)
            for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
                bin = np.int32(math.floor((x[i] - low) / width))
                if 0 <= bin < counts.shape[0]:
                    cuda.atomic.add(counts, bin, 1)
    """)
    x, counts = distinct(1000) + 0.5, np.zeros(8, "i4")
    run(kernel.forall(300), counts, x, 100.0, 900.0)
    assert_array_equal(counts, np.histogram(x, 8, (100, 900))[0])


def test_threads_that_skip_a_grid_barrier_and_end_get_a_warning_and_the_result(backend, recwarn):
    kernel = unsafe_simt("""
        @cuda.jit
        def k(out, marks):
            i = cuda.grid(1)
            if i % 3 == 0:
                marks[i] = i
                everyone = cuda.cg.this_grid()
                everyone.sync()
                out[i // 3] = marks[99 - i]
    """)
    out = np.zeros(34)
    kernel[2, 50](out, np.zeros(100))
    assert_array_equal(out, np.arange(99, -1, -3))
    warned = [w.message.error.message for w in recwarn if w.category is pg.RaceWarning]
    assert warned == ["a divergent barrier: only 34 of the launch's 100 live threads reach it"] * (
        backend == "sim"
    )


def each_pair(expressions, x, y):
    stores = "".join(f"\n    out[{row}, i] = {expression}" for row, expression in enumerate(expressions))
    kernel = simt(f"def k(out, xs, ys):\n    i = cuda.grid(1)\n    x, y = xs[i], ys[i]{stores}")
    out = np.zeros((len(expressions), x.size))
    run(kernel[1, x.size], out, x, y)
    return out


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_frexp_and_remainder_are_exact(dtype):
    x = np.array([0, 1, -2.5, 7.5, 1e30, np.finfo(dtype).smallest_subnormal, 5, -0.3], dtype)
    y = np.array([1, 2, 1, -1, 3, 1, np.inf, 0.2], dtype)
    out = each_pair(["math.frexp(x)[0]", "math.frexp(x)[1]", "math.remainder(x, y)"], x, y)
    assert_array_equal(out, [*np.frexp(x), list(map(math.remainder, x, y))])


def test_fp16_and_libdevice_names_compute_in_their_own_dtype():
    x, y = np.array([0.1, 2.7]), np.array([3.3, 0.4])
    halves = each_pair(["cuda.fp16.hmul(x, y)", "cuda.fp16.hlt(x, y)", "cuda.fp16.hrcp(y)"], x, y)
    assert_array_equal(halves, [x.astype("f2") * y.astype("f2"), x < y, 1 / y.astype("f2")])
    singles = each_pair(["libdevice.fast_expf(x)", "libdevice.powf(x, y)", "libdevice.sincosf(x)[1]"], x, y)
    assert_allclose(singles, [np.exp(x), x**y, np.cos(x)], 1e-6)


@pytest.mark.parametrize(
    ("opening", "expression", "feature"),
    [
        ("", "np.random.rand()", "random numbers"),
        ("", "cuda.float32x4(1, 2, 3, 4)", "vector types"),
        ("", "np.empty(3)[0]", "arrays made at run time"),
        ("", "math.nextafter(1.0, 2.0)", "math.nextafter is not available"),
    ],
)
def test_what_is_missing_is_named(opening, expression, feature):
    with pytest.raises(pg.CompileError, match=feature):
        simt(f"{opening}\n@cuda.jit\ndef k(out):\n    out[0] = {expression}")
