"""What the inspector says of a GPU, against the GPU."""

import numpy as np
import pytest
from shells import fresh_notebook
from widgets.examples import MATMUL, SETUP, TREE

import playground as pg
from playground.analysis.occupancy import occupancy
from playground.runtime import on_gpu
from support import simt

pytestmark = pytest.mark.gpu

HUNGRY = """
    def k(c: Disjoint, x, N: Const[int]):
        s, own = shared.array(0, f32), local.array(N, f32)
        for j in range(N):
            own[j] = x[j]
        s[threadIdx.x] = 1
        syncthreads()
        total = s[0]
        for j in range(N):
            total = total * own[N - 1 - j] + own[j]
        c[index_1d()] = total
"""


@pytest.mark.parametrize(("threads", "held"), [(32, 1), (96, 40), (256, 64), (1024, 1)])
def test_occupancy_is_the_drivers(threads, held):
    kernel, arguments = simt(HUNGRY, unsafe=True), (np.zeros(threads, "f4"), np.zeros(64, "f4"), held)
    for shared_bytes in (4 * threads, 7300, 20_000, 45_000):
        with pg.use("gpu"):
            plan, gpu = kernel[1, threads, 0, shared_bytes]._checked_plan(arguments, {})
        with gpu.in_use():
            function, _ = on_gpu._function(gpu, plan)
            blocks = gpu.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                function.ptr, threads, shared_bytes
            )
        assert occupancy(gpu.target, threads, plan.build.binary.registers, shared_bytes).blocks == blocks


@pytest.mark.parametrize("example", [TREE, MATMUL], ids=["simt", "tile"])
def test_a_launch_on_device_arrays_draws_what_it_does_on_host_arrays(example):
    with fresh_notebook() as notebook:
        notebook.run(f"%load_ext playground\n{SETUP}\npg.use('gpu')")
        on_host = notebook.run(example.cell("")).bundles[1]
        notebook.run("import cupy\nhost_ramp = ramp\nramp = lambda *a, **k: cupy.asarray(host_ramp(*a, **k))")
        assert notebook.run(example.cell("")).bundles[1]["image/png"] == on_host["image/png"]
