"""What reaches CuPy when another compiler's cubin is launched, seen through a stand-in for it."""

import numpy as np
import pytest
from lazy.model_gpu import model_gpu

import playground as pg
from needs import needs_nvrtc, needs_tileir
from playground.cuda import cubins, toolchain
from playground.ir.targets import Target
from playground.runtime.gpu import gpu_numbered
from support import tile


@pytest.fixture
def launches():
    """Of each: the geometry, the parameters' sizes and those that the cubin takes, and the scalars' bits."""
    seen = []

    def run(build, geometry, parameters):
        taken = cubins.parameter_bytes(build.binary.cubin, build.entry)
        seen.append((geometry, tuple(each.nbytes for each in parameters), taken, list(map(int, parameters))))
        model.touch(int(parameters[0]))[:4].view("f4")[0] = 7

    with model_gpu() as model:
        model.run = run
        gpu_numbered(model.number).target = Target(90)
        yield seen


@needs_nvrtc
@pytest.mark.parametrize("launch", [lambda k, *args: k(*args), lambda k, *args: k.lazy(*args).sync()])
def test_a_cpp_kernel_gets_its_own_parameters_and_no_others(launches, launch):
    kernel = pg.cpp("__global__ void k(float* z, char c, const int* x, double d, short s) { *z = *x; }").k
    kernel = kernel.options(compiler="nvrtc")
    z = np.zeros(4, "f4")
    launch(kernel[3, (8, 2), 0, 64], z, -1, np.zeros(1, "i4"), 1.0, 5)
    ((geometry, passed, taken, bits),) = launches
    assert (geometry.grid, geometry.block, geometry.shared_bytes) == ((3, 1, 1), (8, 2, 1), 64)
    assert passed == taken == (8, 1, 8, 8, 2)
    assert (bits[1], *bits[3:]) == (0xFF, 0x3FF << 52, 5)
    assert z.tolist() == [7, 0, 0, 0]


@needs_tileir
def test_a_tile_ir_cubin_gets_each_array_as_address_shape_and_strides(launches):
    source = "def k(z: Partition, x: Tensor[f64, (-1, 4)], N: Const[int], by: f16, on: bool, n: i64): "
    kernel = tile(f"{source}z.store(load_tile_like(x, z) * by + N + on + n)").options(compiler="tileir")
    z = np.zeros((6, 4), "f4")
    kernel(pg.partition(z, (4, 4)), np.zeros((4, 6)).T, 3, 1.0, True, 2**40)
    ((geometry, passed, taken, bits),) = launches
    assert (geometry.grid, geometry.block, geometry.shared_bytes) == ((2, 1, 1), (1, 1, 1), 0)
    assert passed == taken == (8, 4, 4, 4, 4) * 2 + (2, 1, 8)
    assert (bits[1:5], bits[6:]) == ([6, 4, 4, 1], [6, 4, 1, 6, 0x3C00, 1, 2**40])
    assert z[0, 0] == 7


@needs_tileir
def test_a_tile_ir_cubin_needs_its_own_chip_and_a_new_driver(monkeypatch):
    kernel = tile("def k(z: Partition): z.store(1)").options(compiler="tileir")
    build = kernel._plan((pg.partition(np.zeros(4), 4),), {})[0].build
    monkeypatch.setattr(toolchain, "driver", lambda: toolchain.Driver((12, 8), ()))
    with pytest.raises(pg.LaunchError, match="cannot run on this sm_100"):
        build.require_runs_on(Target(100))
    with pytest.raises(pg.LaunchError, match="needs a driver for CUDA 13"):
        build.require_runs_on(Target(90))
