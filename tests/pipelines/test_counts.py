"""What timings and traces count of a pipelined kernel."""

import numpy as np
import pytest

from playground.runtime.work import count_work

from .kernels import GEMM, simt


def test_a_gemm_moves_each_matrix_once_and_uses_the_tensor_cores(sim):
    n = 4096
    arrays = np.empty((n, n), "f4"), *np.empty((2, n, n), "f2")
    work = count_work(simt(GEMM)[(n // 64, n // 64),]._plan(arrays, {})[0])
    assert work.operations == {"tensor f16": 2 * n**3}
    assert (work.bytes_read, work.bytes_written) == pytest.approx((4 * n**2, 4 * n**2), rel=0.02)


def test_addresses_that_come_through_a_pipeline_are_followed(sim):
    scatter = simt(
        "def k(z, at):\n for tile in pipeline(at, 32).tiles(range(4)):\n  z[tile[threadIdx.x]] = 1"
    )
    work = count_work(scatter[1, 32]._plan((np.zeros(200, "f4"), np.arange(128, dtype="i4") // 2), {})[0])
    assert (work.bytes_read, work.bytes_written) == (4 * 128, 4 * 64)
