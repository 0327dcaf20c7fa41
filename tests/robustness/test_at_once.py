"""Threads and processes that compile and launch at the same time."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import playground as pg
from needs import needs_nvrtc
from support import distinct, simt, tile

ROWS = """
    def k(z: Mut, x, width):
        for row in range(grid(1), z.size // width, gridsize(1)):
            for column in range(width):
                z[row * width + column] = x[row * width + column] + 1
"""
COMPILE = """
import hashlib
from playground.kernel.define import define_cell
(k,) = define_cell("%%simt\\ndef k(z: Mut[f32, 1]): z[0] = 1", "simt", {}, "In[1]").kernels
print(hashlib.sha256(k.compile().cubin).hexdigest())
"""


@pytest.fixture
def quick_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def test_threads_prove_and_launch_their_own_kernels_and_each_others(quick_switches, anywhere):
    shared, tiled = simt(ROWS), tile("def k(z: Partition, x): z.store(load_tile_like(x, z) + 1)")

    def launch(job):
        width = 1 + job % 4
        x = distinct(width * (50 + job), seed=job)
        z = np.zeros_like(x)
        if job % 3:
            (shared if job % 3 == 1 else simt(ROWS))[2, 32](z, x, width)
        else:
            tiled(pg.partition(z, 32 << job % 2), x)
        return np.array_equal(z, x + 1)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(launch, range(8)))


def test_threads_repeat_launches_and_drive_ops_and_each_gets_its_own_fault(quick_switches, anywhere):
    kernel = simt("def k(z: Disjoint, x, by):\n i = index_1d()\n z[i] += x[i + by]")[1, 32]
    x, iterations = pg.ones(32), 200 if anywhere == "gpu" else 2

    def work(job):
        z = pg.zeros(32)
        for _ in range(iterations):
            kernel(z, x, 0)
            kernel.lazy(z, x, 0).sync()
            if job % 2:
                with pytest.raises(pg.KernelFault, match="out of range"):
                    kernel(pg.zeros(32), x, 1)
        return z.to_host().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[2 * iterations] * 32] * 4


@needs_nvrtc
def test_two_processes_compile_one_kernel_into_one_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_CACHE_DIR", str(tmp_path))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(subprocess.check_output, [[sys.executable, "-c", COMPILE]] * 2)
    assert first == second
    assert [entry.suffix for entry in tmp_path.iterdir()] == [".kernel"]
