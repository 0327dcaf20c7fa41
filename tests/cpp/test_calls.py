"""C++ device functions that are read and inlined into kernels in Python and Rust."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import distinct, run, run_lowered, simt, tile

SOURCE = """
__constant__ int OFFSET = 3;
__device__ int bend(int x, int by = 2) { if (x < 10) return -x; if (x % 2) x *= by; return x + OFFSET; }
__device__ int steps(int n) {
    int count = 0;
    for (; n > 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
    return count;
}
__device__ int factor(int n) {
    for (int i = 2; i < n; i++) {
        if (i == 3) continue;
        for (int j = i; j <= n; j += i) if (j == n) return i;
    }
    return -1;
}
__device__ int share(int x) { return x % 4 ? 1000 / (x % 4) : 0; }
__device__ int pick(int x) {
    const int extra = 1;
    switch (x % 4) { case 0: return 5; case 1: x += extra; case 2: x *= 2; break; default: x = 0; }
    return x;
}
__device__ int look(const int* table, int i) { return i < 8 ? table[i] : -1; }
__device__ int2 split(int x) { return {x / 8, x % 8}; }
__device__ void put(int* row, int i, int x) { row[i] = x; }
__device__ int lane(int x) { return __shfl_xor_sync(~0u, x, 1); }
"""


def steps(n):
    return 0 if n < 2 else 1 + steps(3 * n + 1 if n % 2 else n // 2)


MEANINGS = {
    "bend(v)": lambda x: -x if x < 10 else x * (1 + x % 2) + 3,
    "steps(v)": steps,
    "factor(v)": lambda n: next((i for i in range(2, n) if i != 3 and n % i == 0), -1),
    "share(v)": lambda x: 1000 // (x % 4) if x % 4 else 0,
    "pick(v)": lambda x: [5, 2 * x + 2, 2 * x, 0][x % 4],
    "look(table, v)": lambda i: 10 * i if i < 8 else -1,
    "split(v)[1] + bend(11, by=3)": lambda x: x % 8 + 36,
}


@pytest.fixture(scope="module")
def names():
    return vars(pg.cpp(SOURCE))


@pytest.mark.parametrize("call", MEANINGS)
def test_threads_and_tiles_call_it_with_no_twin_and_no_opt_out(names, call, backend):
    x, table = distinct(27, "i4"), 10 * np.arange(8, dtype="i4")
    threads = simt(f"def k(z, x, table):\n v = x[threadIdx.x]\n z[threadIdx.x] = {call}", dict(names))[1, 27]
    tiles = tile(f"def k(z, x, table):\n v = load_tile_like(x, z)\n z.store({call})", dict(names))
    for launch, kernel, cut in [
        (run, threads, np.asarray),
        *((each, tiles, lambda z: pg.partition(z, 16)) for each in (run, run_lowered)),
    ]:
        launch(kernel, cut(z := np.zeros(27, "i4")), x, table)
        assert z.tolist() == list(map(MEANINGS[call], x.tolist()))
        assert kernel.check(cut(z), x, table).unsafe_lines == []


def test_rust_calls_it_with_no_twin(names, backend):
    source = """
    #[kernel]
    fn k(mut z: DisjointSlice<i32>) {
        if let Some(v) = z.get_mut(thread::index_1d()) { *v = steps(*v); }
    }
    """
    run(simt(source, dict(names))[1, 8], z := np.arange(8, dtype="i4"))
    assert z.tolist() == list(map(steps, range(8)))


def test_what_it_writes_is_checked_and_proved(names, backend):
    z = np.zeros((4, 4), "i4")
    run(simt("def k(z): put(z[threadIdx.x], threadIdx.x, 1)", dict(names))[1, 4], z)
    np.testing.assert_array_equal(z, np.eye(4))
    with refusal(pg.RaceError, "row[i] = x", "called from here"):
        simt("def k(z): put(z[0], 1, threadIdx.x)", dict(names))[1, 4](z)
    with refusal(pg.KernelFault, "out of range"):
        simt("def k(z): put(z[threadIdx.x], 4, 1)", dict(names))[1, 4](z)
    with refusal(pg.OwnershipError, "read-only"):
        simt("def k(z: Tensor): put(z[0], 0, 1)", dict(names))[1, 1](z)


def test_what_only_a_thread_can_do_needs_a_twin_in_a_tile(names, sim):
    with refusal(pg.LaunchError, "only a thread can do this", "@lane.twin"):
        tile("def k(z): z.store(lane(z.load()))", dict(names))(pg.partition(np.zeros(32, "i4"), 32))


def test_a_twin_that_comes_later_takes_over(sim):
    names = vars(pg.cpp("__device__ int one() { return 1; }"))
    kernel, z = simt("def k(z): z[0] = one()", names)[1, 1], np.zeros(1, "i4")
    kernel(z)
    names["one"].twin(lambda: 2)
    kernel(z)
    assert (z[0], kernel.check(z).unsafe_lines) == (2, [2])


@pytest.mark.gpu
def test_a_function_that_is_left_to_nvrtc_sees_the_variables():
    names = vars(pg.cpp("__constant__ float GAIN = 1; __device__ float f(float x) { return GAIN * j0f(x); }"))
    names["GAIN"][...] = 5
    with pg.use("gpu"):
        simt("def k(z): z[0] = f(z[0])", names)[1, 1](z := np.zeros(1, "f4"))
    assert z[0] == pytest.approx(5)
