"""A C++ kernel as an object: its arguments, its verbs, its variables, and the route through NVRTC alone."""

from dataclasses import dataclass

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from needs import needs_nvrtc
from support import distinct, run, simt

SOURCE = """
#define STEP 1
constexpr float GAIN = 2.0f;
__global__ void add(float* z, float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = i * STEP; j < min(n, (i + 1) * STEP); j++) z[j] = x[j] + (y ? y[j] : GAIN);
}
__global__ void shift(float* z, const float* x) { z[threadIdx.x] = x[threadIdx.x + 1]; }
__global__ void copy4(float4* z, const void* x) { z[threadIdx.x] = ((const float4*)x)[threadIdx.x]; }
__global__ void count(int* z, const char* text, char c) { if (text[threadIdx.x] == c) atomicAdd(z, 1); }

struct Particle { double mass; float at[2]; short id; };
struct Matrix { int rows, columns; float* elements; };
__global__ void weigh(Particle* p, float2 by) { p += threadIdx.x; p->at[1] = p->mass * by.y + p->id; }
__global__ void diagonal(Matrix m, char fill = 7) { m.elements[threadIdx.x * (m.columns + 1)] = fill; }

enum class Mode { Up, Down };
struct Twice { __device__ float operator()(float x) const { return 2 * x; } };
template <int N, class T, int BY = 10, Mode M = Mode::Up>
__global__ void __launch_bounds__(N) ramp(T* z, T first) {
    z[threadIdx.x] = first + (M == Mode::Up ? BY : -BY) * (int)threadIdx.x + N;
}
template <class F> __global__ void apply(float* z, F f) { z[threadIdx.x] = f(z[threadIdx.x]); }

__global__ void mark(float* z, int a) { *z = 1; }
__global__ void mark(float* z, double a) { *z = 2; }
__global__ void mark(int* other) { *other = 3; }

namespace filters { __constant__ float TAPS[2][2] = {{1, 2}, {3}}; }
__constant__ float bias;
__device__ int calls = 10;
__device__ float tap(int i) { return filters::TAPS[i / 2][i % 2] + bias; }
__global__ void filter(float* z) { z[threadIdx.x] = tap(threadIdx.x); atomicAdd(&calls, 1); }
"""
PARTICLE = np.dtype([("mass", "f8"), ("at", "f4", 2), ("id", "i2")], align=True)


@pytest.fixture(scope="module")
def cpp():
    return pg.cpp(SOURCE)


@pytest.fixture(
    params=[
        ("sim", "playground"),
        pytest.param(("gpu", "playground"), marks=pytest.mark.gpu),
        pytest.param(("gpu", "nvrtc"), marks=pytest.mark.gpu),
    ],
    ids="-".join,
)
def by(request):
    """Configures a kernel for one of the compilers."""
    with pg.use(request.param[0]):
        yield lambda kernel: kernel.options(compiler=request.param[1])


def test_a_pointer_takes_any_rank_and_pictures_keep_the_shape(cpp, backend):
    x, y, z = distinct((2, 3, 4)), pg.to_device(distinct(24, seed=1)), np.zeros((6, 4), "f4")
    run(cpp.add.forall(24), z, x, y, 24)
    np.testing.assert_array_equal(z.ravel(), x.ravel() + y.to_host())
    trace = cpp.add[3, 8].trace(z, x, y, 24)
    assert [(each.shape, each.written) for each in trace.arrays] == [
        ((6, 4), True),
        ((2, 3, 4), False),
        ((24,), False),
    ]
    assert trace.writers("z").block[:, 0].tolist() == [0, 0, 1, 1, 2, 2]
    assert repr(cpp.add[3, 8].check(z, x, y, 24)) == "Verdict(add(z: Mut, x: Tensor, y: Tensor), safe)"


def test_one_array_may_be_passed_twice_wherever_that_is_safe(cpp, backend):
    x, z = distinct(8), np.zeros(8, "f4")
    cpp.add[1, 8](z, x, x, 8)
    cpp.add[1, 8](z, z, x, 8)
    np.testing.assert_array_equal(z, 3 * x)
    with refusal(pg.RaceError, "z and x were given the same array"):
        cpp.shift[1, 7](z, z)


def test_null_vector_void_and_char_pointers(cpp, by):
    x, z, found = distinct(8), np.zeros(8, "f4"), np.zeros((), "i4")
    by(cpp.add)[1, 8](z, x, None, 8)
    np.testing.assert_array_equal(z, x + 2)
    by(cpp.copy4)[1, 2](z, x.view("u4"))
    np.testing.assert_array_equal(z, x)
    for dtype in ("uint8", "int8", "S1"):
        by(cpp.count)[1, 6](found, np.frombuffer(b"banana", dtype), "a")
    assert found == 9


def test_an_array_of_structs_has_a_structured_dtype(cpp, by):
    particles = np.array([(2, (0, 0), 1), (3, (5, 0), -1)], PARTICLE)
    by(cpp.weigh)[1, 2](particles, (0, 10))
    assert particles["at"].tolist() == [[0, 21], [5, 29]]


def test_a_struct_in_another_layout_is_told_the_right_one(cpp, sim):
    with refusal(pg.LaunchError, "p is declared as Particle*") as caught:
        cpp.weigh[1, 2](np.zeros(2, [("mass", "f8"), ("at", "f4", 2), ("id", "i2")]), (0, 1))
    assert eval(caught.value.hint.removeprefix("Make the array with ").rstrip(".")) == PARTICLE


@dataclass
class Matrix:
    rows: int
    columns: int
    elements: object


@pytest.mark.parametrize(
    "form", [lambda m: tuple(vars(m).values()), vars, lambda m: m], ids=["tuple", "dict", "object"]
)
def test_a_struct_parameter_may_hold_pointers(cpp, by, form):
    z = np.zeros((3, 3), "f4")
    by(cpp.diagonal)[1, 3](form(Matrix(3, 3, z)))
    np.testing.assert_array_equal(z, 7 * np.eye(3))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ((3, 3), "fields: rows, columns and elements"),
        ({"rows": 3, "cols": 3, "elements": None}, "fields: rows, columns and elements"),
        ((3, 0.5, None), "m.columns is declared as int, but is given the float"),
        ((3, 3, np.zeros(9)), "m.elements is declared as float*, but is given an array of float64"),
    ],
)
def test_a_bad_struct_names_its_field(cpp, given, words):
    with refusal(pg.LaunchError, words):
        cpp.diagonal[1, 3].check(given)


def test_template_arguments_follow_the_arrays_or_go_by_name(cpp, by):
    z, x = np.zeros(3, "i8"), np.ones(2, "f4")
    by(cpp.ramp)[1, 3](z, 100, N=4)
    assert z.tolist() == [104, 114, 124]
    by(cpp.ramp)[1, 3](z, 100, N=8, M="Mode::Down")
    assert z.tolist() == [108, 98, 88]
    by(cpp.ramp)[1, 2](x, 0.5, N=2, BY=1, M=1)
    by(cpp.apply)[1, 2](x, (), F="Twice")
    assert x.tolist() == [5, 3]


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({}, pg.CompileError, "Pass it by name, as in N=32"),
        ({"N": 1.5}, pg.CompileError, "needs a constant integer for `N`"),
        ({"N": "4>(); int x<1"}, pg.CompileError, "needs a constant integer for `N`"),
        ({"N": 1 << 40}, pg.CompileError, "clang cannot make ramp<1099511627776, float>"),
        ({"N": 2}, pg.LaunchError, "bounded to 2 threads"),
        ({"N": 4, "T": np.int32}, pg.LaunchError, "z is declared as int*"),
    ],
)
def test_bad_template_arguments(cpp, given, error, words):
    with refusal(error, words):
        cpp.ramp[1, 3].check(np.zeros(3, "f4"), 1, **given)


def test_an_overload_is_chosen_by_the_arguments(cpp, by):
    z, other = np.zeros(3, "f4"), np.zeros(1, "i4")
    by(cpp.mark)[1, 1](z[:1], 1)
    by(cpp.mark)[1, 1].lazy(z[1:], 1.0).sync()
    by(cpp.mark)[1, 1](other=other)
    assert [*z, *other] == [1, 2, 0, 3]
    with refusal(pg.LaunchError, "none of the kernels called mark"):
        cpp.mark[1, 1](np.zeros(1))


def test_variables_are_tensors_that_start_with_their_initialisers(by):
    cpp, z = pg.cpp(SOURCE), pg.zeros(4)
    kernel = by(cpp.filter)[1, 4]
    kernel(z)
    assert z.to_host().tolist() == [1, 2, 3, 0]
    cpp.TAPS[1], cpp.bias[...] = [5, 6], 0.5
    kernel(z)
    assert z.to_host().tolist() == [1.5, 2.5, 5.5, 6.5]
    cpp.bias[...] = 0
    assert kernel.lazy(z).first().to_host().sync().tolist() == [1, 2, 5, 6]
    kernel.time(z)
    assert (cpp.TAPS.shape, int(cpp.calls)) == ((2, 2), 22)


def test_an_op_holds_the_variables_that_it_uses(sim):
    cpp = pg.cpp(SOURCE)
    op = cpp.filter[1, 4].lazy(pg.zeros(4))
    with pytest.raises(pg.OwnershipError):
        cpp.TAPS[...] = 0
    op.sync()
    cpp.TAPS[...] = 0


@needs_nvrtc
def test_constant_memory_is_the_hardwares(cpp):
    assert "ld.const" in cpp.filter.compile().ptx
    for compiler, count in (("playground", 2), ("nvrtc", 3)):
        assert len(cpp.filter.options(compiler=compiler).compile()._build.symbols) == count


def test_contracts_experiments_and_macros(cpp, backend):
    x, z = distinct(64), np.zeros(64, "f4")
    with refusal(pg.LaunchError, "requires n <= z.size"):
        cpp.add.contract(block=32, requires="n <= z.size").forall(65)(z, x, x, 65)
    with refusal(pg.LaunchError, "requires N == z.size"):
        cpp.ramp.contract(requires="N == z.size")[1, 4](z, 0, N=4)
    assert pg.compare({"C++": cpp.add[2, 32], "NumPy": lambda x, y: x + y}, z, x, x, 64).checked
    assert cpp.add._function.constants() == {"STEP": 1, "GAIN": 2.0}
    assert pg.sweep(cpp.add[2, 32], z, x, x, 64, STEP=[1, 2]) is not None
    pg.autotune(cpp.add[1, 32], z, x, x, 32, STEP=[2], remember=False)(z, x, x, 64)
    np.testing.assert_array_equal(z, 2 * x)


def test_translation_is_refused_by_name(cpp):
    with refusal(pg.CompileError, "add is C++, which is not translated"):
        pg.translate(cpp.add[1, 1], to="python")


def test_only_cpp_can_be_left_to_nvrtc():
    with refusal(pg.CompileError, "NVRTC alone compiles C++"):
        simt("def k(z): pass").options(compiler="nvrtc")


@pytest.mark.gpu
def test_cupy_and_torch_arrays(cpp):
    import cupy

    torch = pytest.importorskip("torch")
    z, x, y = torch.zeros(4, 8, device="cuda"), cupy.ones((2, 16), "f4"), torch.ones(32, device="cuda")
    with pg.use("gpu"):
        for _ in range(2):
            cpp.add[1, 32](z, x, y, 32)
        with refusal(pg.KernelFault, "z[4, 0] is out of range"):
            cpp.add[1, 64](z, cupy.ones(64, "f4"), None, 33)
        with refusal(pg.LaunchError, "not contiguous"):
            cpp.add[1, 32](z.T, x, y, 32)
    assert z[0].tolist() == [3] * 8


def test_constant_memory_cannot_be_written():
    with refusal(pg.OwnershipError, "c[...] = values"):
        pg.cpp("__constant__ int c;\n__global__ void k() { c = 1; }")


def test_an_exercise_gives_sizes_to_an_answer_that_names_them(sim):
    source = """
    __global__ void add_blocks(float* out, const float* x, const float* y, int {}) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < {}) out[i] = x[i] + y[i];
    }}"""
    for size in ("n", "y_size"):
        assert pg.exercises.check(pg.cpp(source.format(size, size)).add_blocks).passed
    assert "x_size, x_rows and x_cols" in str(pg.exercises.check(pg.cpp(source.format("k", "k")).add_blocks))


def test_the_steps_show_variables_by_their_own_names(sim):
    source = """
    __device__ float half_of(float x) { float i = x / 2; return i; }
    __global__ void k(float4* z) { int i = threadIdx.x; float4 v = z[i]; v.x = half_of(v.x); z[i] = v; }"""
    trace = pg.cpp(source).k[1, 2].trace(np.ones(8, "f4"))
    shown = {name for visit in trace._recording.journal(0).visits for name, _, _ in visit.assigned}
    assert {"i", "i in half_of", "v.x", "v.w"} <= shown
    assert [(each.kind, each.requests, each.sectors) for each in trace.accesses] == [
        ("load", 1, 1),
        ("store", 1, 1),
    ]


def test_an_element_of_a_struct_is_named_by_its_field(cpp, backend):
    with refusal(pg.RaceError, "two threads write p[0].at[1]"):
        cpp.weigh[2, 1](np.zeros(2, PARTICLE), (0, 1))
    with refusal(pg.KernelFault, "p[2].mass is out of range: p has shape (2,)"):
        cpp.weigh[1, 3](np.zeros(2, PARTICLE), (0, 1))


def test_the_chip_decides_what_an_if_keeps(sim):
    source = """
    __device__ int seen;
    #if __CUDA_ARCH__ >= 800
    __global__ void k() { seen = __CUDA_ARCH__; }
    #else
    __global__ void k() { seen = -1; }
    #endif"""
    cpp = pg.cpp(source)
    for arch, expected in [(None, 900), ("sm_86", 860), ("sm_75", -1), (None, 900)]:
        cpp.k.options(arch=arch)[1, 1]()
        assert int(cpp.seen) == expected
    assert "860" in cpp.k.compile(arch="sm_86").ir


def test_a_constant_is_varied_in_every_overload(sim):
    source = "#define V 1\n__global__ void k(float* z) { *z = V; }\n__global__ void k(int* z) { *z = V; }"
    z = np.zeros(1, "i4")
    with refusal(pg.MeasurementError, "this candidate gives 5 and the launch as given 1"):
        pg.autotune(pg.cpp(source).k[1, 1], z, V=[5], remember=False)
