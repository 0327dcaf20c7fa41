"""The code for a GPU leaves out only what the launch's own numbers show that it does not need."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import playground as pg
from playground.ir import ops, reports
from support import run_lowered

N = 128
KERNELS = """
__global__ void rows(float* out, const float* x, int n, int stride) {
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += x[threadIdx.x * stride + k];
    out[threadIdx.x] = sum;
}
__global__ void scaled(int* out, const int* x, int factor) {
    out[threadIdx.x] = x[(int)threadIdx.x * factor & 3];
}
__global__ void vectors(float4* out, const float* x, int i) { out[threadIdx.x] = *(const float4*)(x + i); }
__global__ void strides(int* out, const int* x, int stop, int step) {
    for (int i = threadIdx.x; i < stop; i += step) out[threadIdx.x] += x[0];
}
__global__ void segment(int* out, const int* bounds, const int* x, const int* y) {
    for (int i = bounds[0]; i < bounds[1]; i += 3) out[0] += x[i] * y[i];
}
__global__ void collatz(int* x) {
    int steps = 0;
    for (int n = x[threadIdx.x]; n != 1; ++steps) {
        if (n > 5000) { n = n == 5001 ? 8 : n - 1; continue; }
        if (n == 7) break;
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    x[threadIdx.x] = steps;
}
__global__ void shrinking(int* left, int* out) { for (int i = 0; i < left[0]; ++i) left[0]--, out[0]++; }
"""


@pytest.fixture(scope="module")
def kernels():
    return pg.cpp(KERNELS)


def build_of(kernel, *arguments, blocks=1):
    return kernel[blocks, N]._plan(arguments, {})[0].build


def test_a_check_stays_if_one_index_is_out_of_range(kernels):
    out, x = np.zeros(N, "f4"), np.ones(N * N, "f4")
    assert not build_of(kernels.rows, out, x, N, N).final.has(reports.RecordFault)
    for arguments in [(x, N + 1, N), (x, N, N + 1), (x[:-1], N, N), (x, N, -1)]:
        with pytest.raises(pg.KernelFault, match="out of range"):
            run_lowered(kernels.rows[1, N], out, *arguments)


def test_other_sizes_share_the_code(kernels):
    out = np.zeros(N, "f4")
    assert (
        len({build_of(kernels.rows, out, np.ones(N * n, "f4"), n, n).cuda.text for n in (40, 57, 900)}) == 1
    )


def test_arithmetic_that_may_overflow_is_not_left_to_nvrtc(kernels):
    out = np.zeros(N * N, "i4")
    for factor, fits in [(2**24, True), (2**25, False)]:
        final = build_of(kernels.scaled, out, out.copy(), factor).final
        (product,) = (op for op in final.all_ops if isinstance(op, ops.Elementwise) and op.name == "mul")
        assert product.is_in_range == fits


def test_a_misaligned_vector_is_still_a_fault(kernels):
    out, x = np.zeros((N, 4), "f4"), np.ones(N * N, "f4")
    assert not build_of(kernels.vectors, out, x, 8).final.has(reports.RecordFault)
    with pytest.raises(pg.KernelFault, match="misaligned"):
        run_lowered(kernels.vectors[1, N], out, x, 6)


@pytest.mark.parametrize(
    ("stop", "step", "polls"),
    [(1000, 1, "never"), (10**5, 1, "at the start"), (10**9, 1, "inside"), (2**31 - 1, 2**30, "inside")],
)
def test_a_loop_is_polled_unless_it_ends_soon(kernels, stop, step, polls):
    out = np.zeros(N * N, "i4")
    final = build_of(kernels.strides, out, out.copy(), stop, step, blocks=4096).final
    found = [op in final.body for op in final.all_ops if isinstance(op, reports.StopRequested)]
    assert found == {"never": [], "at the start": [True], "inside": [False]}[polls]


def test_a_bound_that_the_loop_writes_is_read_again(kernels):
    left, out = np.array([10], "i4"), np.zeros(1, "i4")
    run_lowered(kernels.shrinking[1, 1], left, out)
    assert (left[0], out[0]) == (5, 5)


@pytest.mark.parametrize(
    ("start", "stop", "fault"),
    [
        (1, 10, None),
        (2, 11, None),
        (50, 20, None),
        (-5, -5, None),
        (1, 11, "y.10."),
        (0, 99, "x.12."),
        (-1, 5, "x.-1."),
    ],
)
def test_a_hoisted_check_finds_the_same_fault(backend, kernels, start, stop, fault):
    for launch in (kernels.segment[1, 1], partial(run_lowered, kernels.segment[1, 1])):
        out, x, y = np.zeros(1, "i4"), np.arange(12, dtype="i4"), np.ones(10, "i4")
        with pytest.raises(pg.KernelFault, match=fault) if fault else nullcontext():
            launch(out, np.array([start, stop], "i4"), x, y)
        assert fault or out[0] == sum(range(start, stop, 3))


def test_a_while_loop_that_is_cut_into_strips_keeps_its_jumps(kernels):
    as_written, in_strips = np.array([[1, 6, 7, 9, 9200]] * 2, "i4")
    kernels.collatz[1, 5](as_written)
    run_lowered(kernels.collatz[1, 5], in_strips)
    assert in_strips.tolist() == as_written.tolist()
    assert in_strips[:4].tolist() == [0, 8, 0, 3]


@pytest.mark.parametrize(
    ("written", "threads", "printed"),
    [("", 256, "void k"), ("", 1024, "(1024) k"), ("__launch_bounds__(2 * 256, 1 + 2)", 128, "(512, 3) k")],
)
def test_launch_bounds_are_the_authors_unless_the_block_needs_them(written, threads, printed):
    kernel = pg.cpp(f"__global__ void {written} k(int* x) {{ x[threadIdx.x] = 1; }}").k
    assert printed in kernel[1, threads]._plan((np.zeros(threads, "i4"),), {})[0].build.cuda.kernel
