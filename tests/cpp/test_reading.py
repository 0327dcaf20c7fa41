"""What the reader makes of CUDA's own memory, and what it refuses."""

import numpy as np
import pytest

import playground as pg
from playground.ir import ops


def kernel(text):
    return pg.cpp(text).k


def ops_of(k, *arguments, kind):
    return [op for op in k.compile(*arguments, arch="sm_90")._build.lowered.all_ops if isinstance(op, kind)]


def numbers(count, dtype="f4"):
    return np.arange(count).astype(dtype)


# Vectors

COPY = """__global__ void k(float* y, const float* x, int skip) {
    float4 v = reinterpret_cast<const float4*>(x + skip)[threadIdx.x];
    v.w = -v.w;
    *(float4*)&y[4 * threadIdx.x] = v;
}"""


def test_a_float4_is_one_access(backend):
    y, x, k = np.zeros(32, "f4"), numbers(36), kernel(COPY)[1, 8]
    k(y, x, 4)
    assert (y.reshape(8, 4) == x[4:].reshape(8, 4) * [1, 1, 1, -1]).all()
    assert [op.access.vector for op in ops_of(k, y, x, 4, kind=ops.Load | ops.Store)] == [4, 4]
    ptx = k.compile(y, x, 4, arch="sm_90").ptx
    assert "ld.global.nc.v4" in ptx
    assert "st.global.v4" in ptx


def test_a_misaligned_vector_is_a_fault(backend):
    with pytest.raises(pg.KernelFault, match="misaligned") as caught:
        kernel(COPY)[1, 8](np.zeros(32, "f4"), numbers(36), 1)
    assert caught.value.line == 2


def test_a_vector_that_crosses_the_end_is_a_fault(backend):
    with pytest.raises(pg.KernelFault, match="out of range"):
        kernel(COPY)[1, 8](np.zeros(32, "f4"), numbers(30), 0)


def test_halves_move_as_a_float4(backend):
    k = kernel("""#include <cuda_fp16.h>
    __global__ void k(half* y, const half* x) {
        float4 packed = ((const float4*)x)[threadIdx.x], doubled;
        for (int i = 0; i < 8; i++) ((half*)&doubled)[i] = ((half*)&packed)[7 - i] * half(2);
        ((float4*)y)[threadIdx.x] = doubled;
    }""")
    y, x = np.zeros((4, 8), "f2"), numbers(32, "f2").reshape(4, 8)
    k[1, 4](y, x)
    assert (y == 2 * x[:, ::-1]).all()


# Shared memory


def test_dynamic_shared_memory_is_carved_into_several_types(backend):
    k = kernel("""__global__ void k(double* y, int n) {
        extern __shared__ char bytes[];
        double* reals = (double*)bytes;
        int* counts = (int*)&reals[n];
        short* small = (short*)(bytes + n * (sizeof(double) + sizeof(int)));
        int t = threadIdx.x;
        reals[t] = t * 0.5, counts[t] = t * 10, small[t] = -t;
        __syncthreads();
        y[t] = reals[n - 1 - t] + counts[(t + 1) % n] + small[t];
    }""")
    y, t = np.zeros(8), np.arange(8)
    k[1, 8, 0, 8 * 14](y, 8)
    assert (y == (7 - t) * 0.5 + (t + 1) % 8 * 10 - t).all()
    with pytest.raises(pg.KernelFault, match="out of range"):
        k[1, 8, 0, 8 * 13](y, 8)


SCAN = """__global__ void k(int* y) {
    __shared__ int a[32], b[32];
    int *from = a, *to = b, t = threadIdx.x;
    from[t] = y[t];
    for (int step = 1; step < 32; step *= 2) {
        BARRIER;
        to[t] = from[t] + (t >= step ? from[t - step] : 0);
        int* held = from; from = to; to = held;
    }
    y[t] = from[t];
}"""


def test_double_buffers_are_swapped_and_proved(backend):
    y = numbers(32, "i4")
    kernel(SCAN.replace("BARRIER", "__syncthreads()"))[1, 32](y)
    assert (y == np.arange(32).cumsum()).all()
    with pytest.raises(pg.RaceError):
        kernel(SCAN.replace("BARRIER", ""))[1, 32](y)


def test_each_axis_of_an_array_is_checked(backend):
    k = kernel("""__global__ void k(float* y, int column) {
        __shared__ float s[4][5];
        s[threadIdx.x][column] = 1;
        y[threadIdx.x] = s[threadIdx.x][column];
    }""")
    with pytest.raises(pg.KernelFault, match=r"s\[\d, 5\]|s\[\d\]\[5\]"):
        k[1, 2](np.zeros(4, "f4"), 5)


def test_structs_of_mixed_types_live_in_shared_memory(backend):
    k = kernel("""struct Best { float value; int index; bool is_set; };
    __global__ void k(int* y, const float* x) {
        __shared__ Best best[8];
        int t = threadIdx.x;
        best[t] = {x[t], t, true};
        for (int half = 4; half; half /= 2) {
            __syncthreads();
            if (t < half && best[t + half].value > best[t].value) best[t] = best[t + half];
        }
        if (t == 0 && best->is_set) *y = best->index;
    }""")
    y = np.zeros(1, "i4")
    k[1, 8](y, np.array([3, 1, 4, 1, 5, 9, 2, 6], "f4"))
    assert y[0] == 5


def test_an_atomic_works_on_the_bits_of_a_float(backend):
    k = kernel("""__global__ void k(float* best, const float* x) {
        atomicMax((int*)best, __float_as_int(x[threadIdx.x]));
        int *bits = (int*)(best + 1), seen = 0, assumed;
        do {
            assumed = seen;
            seen = atomicCAS(bits, assumed, __float_as_int(__int_as_float(assumed) + x[threadIdx.x]));
        } while (seen != assumed);
    }""")
    best = np.zeros(2, "f4")
    k[1, 16](best, numbers(16))
    assert best.tolist() == [15, 120]


def test_volatile_reaches_the_ptx():
    k = kernel("__global__ void k(volatile int* y) { y[0] = y[1]; }")
    ptx = k[1, 1].compile(np.zeros(2, "i4"), arch="sm_90").ptx
    assert "ld.volatile" in ptx
    assert "st.volatile" in ptx


def test_an_unrolled_array_ends_in_registers():
    k = kernel("""__global__ void k(float* y, int n) {
        float sums[8][8] = {};
        for (int step = 0; step < n; step++)
            #pragma unroll
            for (int i = 0; i < 64; i++) sums[i / 8][i % 8] += y[step] * i;
        for (auto& row : sums) for (float sum : row) y[0] *= sum;
    }""")
    assert ".local" not in k[1, 1].compile(numbers(4), 4, arch="sm_90").ptx


# Mistakes


@pytest.mark.parametrize(
    "body",
    [
        "float sum; for (int i = 0; i < 4; i++) sum += y[i]; y[0] = sum;",
        "int found; if (y[0] > 5) found = 1; y[1] = found;",
        "float2 v; v.x = 1; y[0] = v.y;",
        "float local[2]; local[0] = 1; y[0] = local[int(y[1])];",
        "auto f = [](float x) -> float { if (x > 5) return x; }; y[0] = f(y[1]);",
        "float* p; if (y[0] > 5) p = y; *p = 1;",
    ],
)
def test_garbage_is_a_fault_where_it_is_used(body):
    with pg.use("sim"), pytest.raises(pg.KernelFault):
        kernel(f"__global__ void k(float* y) {{ {body} }}")[1, 1](numbers(4))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("float* p = y[0] > 5 ? y : nullptr; *p = 1;", "null"),
        ("float2 v = {}; y[0] = ((float*)&v)[int(y[2])];", "outside v"),
        ("for (int i = 0, step = y[0]; i < 4; i += step) y[1] = 1;", "never ends"),
    ],
)
def test_a_mistake_is_a_fault(backend, body, words):
    with pytest.raises(pg.KernelFault, match=words):
        kernel(f"__global__ void k(float* y) {{ {body} }}")[1, 1](numbers(4))


@pytest.mark.parametrize(
    ("before", "body", "words"),
    [
        ("", "again: if (++y[0] < 3) goto again;", "jumps backward"),
        ("", "switch (int(y[0])) { case 0: do { case 1: y[1]++; } while (y[1] < 3); }", "inside another"),
        ("", "y[0] = *new float(1);", "new"),
        ("", "atomicAdd((double*)y, 1.0);", "an atomic on"),
        ("struct S { int a : 3; };", "S s = {}; y[0] = s.a;", "bit-fields"),
        ("struct S { __device__ virtual int f() { return 1; } };", "S s; y[0] = s.f();", "virtual"),
        ("struct S { float* p; __device__ ~S() { *p = 1; } };", "S s{y};", "destructor"),
        ("__device__ int f(int n) { return n ? f(n - 1) : 0; }", "y[0] = f(y[1]);", "recursion"),
    ],
)
def test_what_the_reader_lacks_is_refused_by_name(before, body, words):
    with pg.use("sim"), pytest.raises(pg.KernelError, match=words):
        kernel(f"{before}\n__global__ void k(float* y) {{ {body} }}")[1, 1](numbers(4))


@pytest.mark.parametrize(
    "before", ["Missing table[4];", "__device__ Missing table(int);", "struct table { Missing m; };"]
)
def test_a_broken_declaration_is_not_silently_dropped(before):
    with pytest.raises(pg.CompileError):
        kernel(f"{before}\n__global__ void k(float* y) {{ y[0] = sizeof(table); }}")[1, 1](numbers(4))


def test_errors_in_host_code_do_not_matter(backend):
    y = numbers(1)
    kernel("""#include <vector>
    std::vector<float> load(std::string path);
    __global__ void k(float* y) { y[0] = 7; }
    int main() { std::cout << nothing; }""")[1, 1](y)
    assert y[0] == 7


# Libraries that courses use


@pytest.mark.parametrize("threads", [64, 40])
def test_cub_reduces_and_scans(backend, threads):
    k = kernel(f"""#include <cub/cub.cuh>
    __global__ void k(int* y, const int* x) {{
        using Reduce = cub::BlockReduce<int, {threads}>;
        using Scan = cub::BlockScan<int, {threads}>;
        __shared__ union {{ Reduce::TempStorage reduce; Scan::TempStorage scan; }} room;
        int t = threadIdx.x, largest = Reduce(room.reduce).Reduce(x[t], cub::Max(), 37), total;
        __syncthreads();
        Scan(room.scan).ExclusiveSum(x[t], y[t], total);
        if (t == 0) y[{threads}] = largest, y[{threads} + 1] = total;
    }}""")
    y, x = np.zeros(threads + 2, "i4"), np.random.default_rng(0).integers(0, 999, threads).astype("i4")
    k[1, threads](y, x)
    assert y.tolist() == [*(x.cumsum() - x), x[:37].max(), x.sum()]


def test_an_mdspan_indexes_in_row_major_order(backend):
    k = kernel("""#include <cuda/std/mdspan>
    __global__ void k(float* y, const float* x, int rows) {
        cuda::std::mdspan from(x, rows, 3);
        cuda::std::mdspan<float, cuda::std::extents<int, 3, cuda::std::dynamic_extent>> to(y, rows);
        int t = threadIdx.x;
        if (t < from.size()) to(t % 3, t / 3) = from(t / 3, t % 3);
    }""")
    y, x = np.zeros((3, 5), "f4"), numbers(15).reshape(5, 3)
    k[1, 32](y, x, 5)
    assert (y == x.T).all()


def test_a_loop_that_waits_for_a_clock_ends(backend):
    k = kernel("""__global__ void k(long long* y) {
        long long start = clock64(), first, now;
        while ((y[0] = clock64() - start) < 100000) {}
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(first));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now == first);
        y[1] = now - first;
    }""")
    k[1, 1](y := np.zeros(2, "i8"))
    assert y[0] >= 100000
    assert y[1] > 0


def test_long_sums_and_deep_templates_are_read():
    terms = " + ".join(f"y[{i % 4}]" for i in range(400))
    k = kernel(f"""template <int N> __device__ float f(float x) {{
        if constexpr (N) return f<N - 1>(x) + 1; else return x;
    }}
    __global__ void k(float* y) {{ y[0] = f<32>({terms}); }}""")
    with pg.use("sim"):
        k[1, 1](y := numbers(4))
    assert y[0] == 632
