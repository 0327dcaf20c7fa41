"""C++ device functions, called from kernels."""

import math

import numpy as np
import pytest

import playground as pg
from needs import needs_nvrtc
from support import distinct, run, run_lowered, simt, tile

SOFTPLUS = "__device__ float softplus(float x) { return log1pf(expf(x)); }"
EACH = """
@contract(block=32)
def each(z: Disjoint, x: Tensor):
    i = index_1d()
    if i < z.size:
        z[i] = {}
"""


def softplus_with(twin):
    names = vars(pg.cpp(SOFTPLUS))
    names["softplus"].twin(twin)
    return names


@pytest.mark.parametrize("twin", [lambda x: np.log1p(np.exp(x)), lambda x: math.log1p(math.exp(x))])
def test_a_thread_calls_it_and_the_twin_may_take_arrays_or_numbers(twin, backend):
    x, z = np.linspace(-3, 3, 50, dtype="f4"), np.zeros(50, "f4")
    run(simt(EACH.format("softplus(x[i]) + 1"), softplus_with(twin)), z, x)
    np.testing.assert_allclose(z, np.log1p(np.exp(x)) + 1, rtol=1e-5)


@pytest.mark.parametrize("launch", [run, run_lowered])
def test_a_tile_calls_it_for_each_element_and_broadcasts(launch, backend):
    names = vars(pg.cpp("__device__ int pack(int high, unsigned char low) { return high << 8 | low; }"))
    names["pack"].twin(lambda high, low: high << 8 | low)
    kernel = tile(
        """
        def packed(z: Partition, x: Tensor):
            z.store(pack(load_tile_like(x, z), arange(16)[None, :] + 250) + pack(low=1, high=2))
        """,
        names,
    )
    x, z = distinct((7, 13), "i4"), np.zeros((7, 13), "i4")
    launch(kernel, pg.partition(z, (4, 16)), x)
    np.testing.assert_array_equal(z, (x << 8 | (np.arange(13) + 250) % 256) + 513)


def test_a_const_pointer_takes_a_row_of_a_tensor(backend):
    source = "template <class T> __device__ T at(int i, const T* row) { return row[i]; }"
    names = vars(pg.cpp(source))
    names["at"].twin(lambda i, row: row[i])
    x, z = distinct((4, 6), "f2"), np.zeros(4, "f2")
    run(simt(EACH.format("at(i + 1, x[i])"), names), z, x)
    np.testing.assert_array_equal(z, x.diagonal(1))
    reverse = tile("def reverse(z: Partition, x: Tensor):\n    z.store(at(3 - arange(4), x[1, 2:]))", names)
    run_lowered(reverse, pg.partition(z, 4), x)
    np.testing.assert_array_equal(z, x[1, :1:-1])
    beyond = simt(EACH.format("at(0, x[i + 1])"), names)
    for launch in (run, run_lowered):
        with pytest.raises(pg.KernelFault, match="out of range"):
            launch(beyond, z, x)
    assert beyond.compile(z, x).cubin
    for call, message in [("at(0, x[:, 0])", "not contiguous"), ("at(0, z)", "not declared as one")]:
        with pytest.raises(pg.CompileError, match=message):
            simt(EACH.format(call), names)(z, x)


def test_rust_calls_it_on_both_tracks(backend):
    names = softplus_with(lambda x: np.log1p(np.exp(x)))
    threads = simt(
        """
        #[device]
        unsafe extern "C" { fn softplus(x: f32) -> f32; }
        #[kernel]
        pub fn smooth(mut z: DisjointSlice<f32>, x: &[f32]) {
            let i = thread::index_1d();
            let v = x[i.get()];
            if let Some(out) = z.get_mut(i) { *out = unsafe { softplus(v) }; }
        }
        """,
        dict(names),
    )
    tiles = tile(
        """
        #[cutile::entry()]
        fn smooth<const S: [i32; 1]>(z: &mut Tensor<f32, S>, x: &Tensor<f32, { [-1] }>) {
            z.store(softplus(load_tile_like(x, z)));
        }
        """,
        dict(names),
    )
    x, (first, second) = np.linspace(-3, 3, 32, dtype="f4"), np.zeros((2, 32), "f4")
    run(threads[1, 32], first, x)
    run(tiles, pg.partition(second, 16), x)
    np.testing.assert_allclose([first, second], [np.log1p(np.exp(x))] * 2, rtol=1e-5)
    assert threads[1, 32].check(first, x).unsafe_lines == [8]
    assert tiles.check(pg.partition(second, 16), x).unsafe_lines == [4]


def test_the_twin_sees_only_the_threads_that_make_the_call(sim):
    seen = []
    kernel = simt(
        EACH.format("softplus(x[i]) if x[i] > 1 else 0"), softplus_with(lambda x: seen.append(x) or x)
    )
    kernel(np.zeros(4, "f4"), np.arange(4, dtype="f4"))
    assert np.hstack(seen).tolist() == [2, 3]


def test_without_a_twin_the_simulator_refuses_and_changes_nothing(sim):
    unread = pg.cpp(SOFTPLUS.replace("log1pf", "j0f"))
    kernel, z = simt(EACH.format("softplus(x[i])"), vars(unread)), np.ones(4, "f4")
    for verb in (kernel, kernel.trace, kernel.time):
        with pytest.raises(pg.LaunchError, match=r"(?s)softplus is C\+\+.*@softplus\.twin") as caught:
            verb(z, z + 1)
        assert caught.value.line == 6
    assert z.tolist() == [1] * 4
    assert kernel.check(z, z + 1).unsafe_lines == [6]


@pytest.mark.parametrize(
    ("twin", "message"),
    [(math.log, r"(?s)raised ValueError.*given \(0\.0\)"), (print, "must return a number")],
)
def test_a_twin_that_fails_is_a_fault_at_the_call(twin, message, sim):
    with pytest.raises(pg.KernelFault, match=message) as caught:
        simt(EACH.format("softplus(x[i])"), softplus_with(twin))(np.zeros(4, "f4"), np.zeros(4, "f4"))
    assert caught.value.line == 6


def test_the_proof_assumes_nothing_of_its_result(sim):
    kernel = simt(
        """
        def fill(z: Mut[i32]):
            if place() == 0:
                syncthreads()
            z[threadIdx.x] = 1
        """,
        vars(pg.cpp("__device__ int place() { return j0f(threadIdx.x); }")),
    )
    with pytest.raises(pg.UnprovedError, match=r"the C\+\+ function place"):
        kernel[1, 64].check(np.zeros(64, "i4"))


def test_overloads_templates_and_defaults_are_chosen_as_in_cpp(backend):
    names = vars(
        pg.cpp("""
        #include <cstdint>
        #define INLINE static __device__ __forceinline__
        namespace tools {
        INLINE int width(float) { return 4; }
        INLINE int width(const double& x) { return 8; }
        INLINE auto width(std::int64_t x, int more = 0) -> int { return 64 + more; }
        template <typename T, int TIMES = 2> INLINE T scaled(T x) { return x * TIMES; }
        }""")
    )
    names["width"].twin(lambda x, more=0: {"float32": 4, "float64": 8, "int64": 64}[x.dtype.name] + more)
    names["scaled"].twin(lambda x, TIMES: x * TIMES)
    kernel = simt(
        """
        def chosen(z: Mut[f64]):
            z[0], z[1], z[2], z[3] = width(1.5), width(z[0]), width(3), width(3, 1)
            z[4], z[5] = scaled(0.75), scaled(u8(100), TIMES=3)
        """,
        names,
    )
    run(kernel[1, 1], z := np.zeros(6))
    assert z.tolist() == [4, 8, 64, 65, 1.5, 44]


@needs_nvrtc
def test_its_names_and_macros_do_not_reach_the_kernel_or_another_source(backend):
    source = """
    #include <cuda_fp16.h>
    #define i 7
    typedef __half f16;
    __device__ float2 fmaxf(float2 a, float b) {{ return {{fmaxf(a.x, b), fmaxf(a.y, b)}}; }}
    __device__ float helper() {{ return fmaxf(float2{{{0}, 0}}, -INFINITY).x; }}
    __device__ f16 plus_{0}(f16 x) {{ return x + f16(helper()); }}
    extern "C" __global__ void each_kernel() {{}}
    """
    names = vars(pg.cpp(source.format(1))) | vars(pg.cpp(source.format(2)))
    names["plus_1"].twin(lambda x: x + 1)
    names["plus_2"].twin(lambda x: x + 2)
    run(simt(EACH.format("plus_2(plus_1(x[i]))"), names), z := np.zeros(3, "f2"), np.ones(3, "f2"))
    assert z.tolist() == [4] * 3


@needs_nvrtc
def test_a_changed_function_is_compiled_again():
    names = vars(pg.cpp("__device__ int magic() { return 1234567; }"))
    kernel, z = simt(EACH.format("magic()"), names), np.zeros(4, "i4")
    assert "1234567" in kernel.compile(z, z).ptx
    names |= vars(pg.cpp("__device__ int magic() { return 7654321; }"))
    assert "7654321" in kernel.compile(z, z).ptx


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("one(x[i], 2)", r"(?s)does not take these arguments.*one\(float x\)"),
        ("one(y=2)", "does not take these arguments"),
        ("one(x)", "needs a number for `x`"),
        ("changes(x[i])", "takes float&"),
        ("pair(x[i])", "returns float\\*"),
        ("sized(x[i])", "needs a constant integer for `N`"),
    ],
)
def test_a_bad_call_names_its_line_and_the_definition(call, message):
    names = vars(
        pg.cpp("""
        __device__ float one(float x) { return x; }
        __device__ float changes(float& x) { return x++; }
        __device__ float* pair(float x) { return 0; }
        template <int N> __device__ float sized(float x) { return N; }""")
    )
    with pytest.raises(pg.CompileError, match=message) as caught:
        simt(EACH.format(call), names).check(np.zeros(4, "f4"), np.zeros(4, "f4"))
    assert caught.value.line == 6
    assert "defined here" in str(caught.value)


@needs_nvrtc
def test_an_error_that_only_a_call_brings_out_points_at_the_cpp():
    names = vars(pg.cpp("template <class T>\n__device__ T low(T x) {\n  return x & 1;\n}"))
    with pytest.raises(pg.CompileError, match=r"C\+\+, line 3 \|   return x & 1;") as caught:
        simt(EACH.format("low(x[i])"), names).compile(np.zeros(4, "f4"), np.zeros(4, "f4"))
    assert caught.value.line == 3


@pytest.mark.gpu
def test_on_a_gpu_it_needs_no_twin_and_may_use_the_warp():
    names = vars(pg.cpp("__device__ float swapped(float x) { return __shfl_xor_sync(~0u, x, 1); }"))
    x, z = distinct(64), np.zeros(64, "f4")
    with pg.use("gpu"):
        simt(EACH.format("swapped(x[i])"), names)(z, x)
    np.testing.assert_array_equal(z, x[np.arange(64) ^ 1])


@pytest.mark.parametrize("size", [3, 100])
def test_a_twin_that_would_mix_up_the_callers_of_an_array_is_given_numbers(sim, size):
    x, z = np.arange(size, dtype="f4"), np.zeros(size, "f4")
    simt(EACH.format("softplus(x[i])"), softplus_with(lambda x: x + np.max([x, 2 * x])))(z, x)
    np.testing.assert_array_equal(z, 3 * x)
