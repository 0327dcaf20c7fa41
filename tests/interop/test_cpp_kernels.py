"""C++ kernels that are left to NVRTC, behind the launcher's checks."""

import numpy as np
import pytest

import playground as pg
from benchmarks import gpu, kernels
from needs import needs_nvrtc
from playground.cuda import cubins
from support import distinct

PROGRAM = r"""
#include <stdio.h>
#include <iostream>
#include "cuda_runtime.h"
using namespace std;
typedef float real; struct Timer { void start() {} };

// Not this one: __global__ void old(int* x) {
static __global__ void __launch_bounds__(128)
add(real* __restrict__ z, real const* in, const float y[], size_t n) {
    __shared__ __align__(16) float unused[4];
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = in[i] + y[i];
}

namespace more {
template <typename T, int STEP = 1>
__global__ void scale(T* x, T by, int n) {
    for (int i = threadIdx.x * STEP; i < n; i += blockDim.x * STEP) x[i] *= by;
}
}

extern "C" { __global__ void copy4(float4* z, const float4* x) { z[threadIdx.x] = x[threadIdx.x]; } }

void report(const char* text);
int main() {
    std::cout << "} __global__" << std::endl;
    add<<<1, 1>>>(0, 0, 0, 0);
}
"""


@pytest.fixture
def cpp():
    found = pg.cpp(PROGRAM)
    found.add.twin(lambda z, x, y, n: np.add(x[:n], y[:n], out=z[:n]))
    found.scale.twin(lambda x, by, n, STEP: np.multiply(x[:n:STEP], by, out=x[:n:STEP]))
    return found


def test_a_whole_program_gives_its_kernels(cpp, backend):
    assert list(vars(cpp)) == ["add", "scale", "copy4"]
    x, y, z = distinct(200), distinct(200, seed=1), np.zeros(200, "f4")
    launch = cpp.add[2, 128](z, in_=x, y=y, n=200)
    np.testing.assert_array_equal(z, x + y)
    assert (launch.backend, "twin" in launch.note) == (backend, backend == "sim")


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_a_template_takes_its_types_from_the_arrays(cpp, dtype, backend):
    x = np.ones(6, dtype)
    cpp.scale[1, 32](x, 3, 6, STEP=2)
    cpp.scale[1, 32](x, 2, 6)
    assert x.tolist() == [6, 2] * 3
    with pytest.raises(pg.LaunchError, match=r"by is declared as short, but is given the float 0\.5"):
        cpp.scale[1, 32](x.astype("i2"), 0.5, 6)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda a: {"y": a["y"].astype("f8")}, pg.LaunchError, "y is declared as const float"),
        (lambda a: {"y": a["z"][4:]}, pg.OwnershipError, "z is both the output and an input"),
        (lambda a: {"z": read_only(a["z"])}, pg.OwnershipError, "read-only"),
        (lambda a: {"y": a["y"][::2]}, pg.LaunchError, "not contiguous"),
        (lambda a: {"y": a["y"].reshape(2, 4).T}, pg.LaunchError, "not contiguous"),
        (lambda a: {"n": -1}, pg.LaunchError, "does not fit in size_t"),
        (lambda a: {"n": a["y"]}, pg.LaunchError, "is given an array"),
        (lambda a: {"n": 9}, pg.LaunchError, "requires n <= z.size, but n is 9 and z.size is 8"),
    ],
)
def test_bad_arguments_are_refused_at_the_cpp_line(cpp, change, error, message):
    arguments = {"z": np.zeros(8, "f4"), "in_": read_only(np.ones(8, "f4")), "y": np.ones(8, "f4"), "n": 8}
    kernel = cpp.add.contract(block=128, requires="n <= z.size")[1]
    with pytest.raises(error, match=message) as caught:
        kernel(**arguments | change(arguments))
    assert caught.value.line == 10
    assert not arguments["z"].any()


@needs_nvrtc
def test_the_geometry_is_checked(cpp):
    arguments = *np.zeros((3, 8), "f4"), 8
    for kernel, message in [
        (cpp.add, "nothing says how many threads"),
        (cpp.add[1, 256], "bounded to 128 threads"),
        (cpp.add[1, 32, 0, 1 << 20], "bytes of shared memory"),
    ]:
        with pytest.raises(pg.LaunchError, match=message):
            kernel.check(*arguments)


def test_check_lists_the_opt_out_and_the_simulator_needs_a_twin(cpp, sim):
    z, x = np.zeros((2, 8), "f4")
    cpp.copy4 = cpp.copy4.options(compiler="nvrtc")
    verdict = cpp.copy4[1, 2].check(z, x)
    assert repr(verdict) == "Verdict(copy4(z: Mut, x: Tensor), opted out with C++ at line 23)"
    with pytest.raises(pg.LaunchError, match=r"@copy4\.twin"):
        cpp.copy4[1, 2](z, x)
    with pytest.raises(pg.LaunchError, match="cannot follow"):
        cpp.copy4[1, 2].trace(z, x)
    with pytest.raises(pg.LaunchError, match="not made of whole float4s"):
        cpp.copy4[1, 2].check(z[:7], x)


def test_it_is_compared_and_timed_with_our_own_kernels(cpp, backend):
    x, y, z = distinct(256), distinct(256, seed=1), np.zeros(256, "f4")
    comparison = pg.compare(ours=(kernels.simt_add, z, x, y), cpp=(cpp.add[2, 128], z, x, y, 256))
    assert comparison.checked
    assert comparison["cpp"].bytes_moved == comparison["ours"].bytes_moved == 3 * z.nbytes
    assert cpp.add[2, 128].time(z, x, y, 256).samples
    assert not z.any()
    with pytest.raises(pg.MeasurementError, match="disagree"):
        pg.compare(ours=(kernels.simt_add, z, x, y), cpp=(cpp.add[2, 128], z, x, y, 100))


@needs_nvrtc
def test_the_launch_passes_what_the_compiled_entry_takes(cpp):
    x = np.zeros(8, "f2")
    matmul = pg.cpp(gpu.CUDA_SOURCE.read_text()).matmul.options(compiler="nvrtc")
    for compiled in (cpp.add.compile(), cpp.scale.compile(x, 2, 8, STEP=4), matmul.compile()):
        build = compiled._build
        assert build.final.sites == ()
        passed = tuple(8 if value.type.points_to else value.dtype.itemsize for value in build.lowered.inputs)
        assert cubins.parameter_bytes(compiled.cubin, build.entry) == passed
    assert compiled.shared_bytes == 2 * 16 * 16 * 4


@pytest.mark.parametrize(
    "source",
    [
        "struct P { int* a; }; __global__ void k(P* p) {}",
        "union P { int a; float b; }; __global__ void k(P p) {}",
        "__global__ void k(float** p) {}",
    ],
)
def test_a_type_that_cannot_be_checked_is_refused(source):
    with pytest.raises(pg.CompileError, match="cannot be launched from Python, because p is"):
        pg.cpp(source).k[1, 1](np.zeros(1))
