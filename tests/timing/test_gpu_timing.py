"""What only a GPU can show. The bounds are physical ones, wide enough for a shared machine."""

import time

import numpy as np
import pytest

import playground as pg
from playground.cuda import toolchain
from support import tile
from timing.kernels import TILE_MATMUL, add, vecadd, vectors

pytestmark = pytest.mark.gpu


def on_gpu(n):
    return [toolchain.cupy().asarray(a) for a in np.random.default_rng(0).random((3, n), "f4")]


def test_more_data_takes_longer_and_only_a_tiny_kernel_is_bound_by_the_launch():
    tiny, middle, large = (vecadd.time(*on_gpu(n)) for n in (256, 2**22, 2**25))
    assert (tiny.bound, large.bound) == ("launch", "memory")
    assert large.median > 3 * middle.median
    assert large.bytes_per_second < 1.2 * large.ceilings.bandwidth
    assert large.copy_seconds == 0


def test_copies_and_compiling_are_kept_out_of_the_samples():
    timing = vecadd.time(*vectors(2**22))
    assert min(timing.copy_seconds, timing.compile_seconds) > timing.median
    assert timing.spread[0] <= timing.median <= timing.spread[1]


def test_a_matmul_lies_under_the_measured_peak():
    a = toolchain.cupy().asarray(np.random.default_rng(0).random((4096, 4096), "f4").astype("f2"))
    timing = tile(TILE_MATMUL).time(pg.partition(a.copy(), (128, 128)), a, a)
    assert (timing.flops, timing.bound) == (2 * 4096**3, "compute")
    assert timing.flops_per_second < timing.ceilings.operations["tensor f16"]


def test_a_peer_is_timed_on_the_gpu_without_its_python_and_its_writes_are_undone():
    z, x, y = on_gpu(2**16)
    before = x.get()

    def slow_python(a, b):
        until = time.perf_counter() + 3e-4
        while time.perf_counter() < until:
            pass
        a += b
        return a

    found = pg.compare(add, slow_python, pg.partition(z, 1024), x, y)
    assert (found.checked, found["slow_python"].backend) == (True, "gpu")
    assert found["slow_python"].median < 3e-4
    np.testing.assert_array_equal(x.get(), before)


def test_pytorch_is_timed_on_its_own_stream():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        z, x, y = torch.rand(3, 2**25, device="cuda")
        peer = pg.compare(vecadd, torch.add, z, x, y)["add"]
    assert 0 < peer.bytes_per_second < 1.2 * peer.ceilings.bandwidth
