"""What timings and traces count of a pipelined kernel."""

from dataclasses import replace

import numpy as np
import pytest

from playground.timing.work import count_work
from playground.widgets.inspector.views import first_choice, frame_of
from support import TARGETS

from .kernels import COPY, GEMM, simt


def test_a_gemm_moves_each_matrix_once_and_uses_the_tensor_cores(sim):
    n = 4096
    arrays = np.empty((n, n), "f4"), *np.empty((2, n, n), "f2")
    work = count_work(simt(GEMM)[(n // 64, n // 64),]._plan(arrays, {})[0])
    assert work.operations == {"tensor f16": 2 * n**3}
    assert (work.bytes_read, work.bytes_written) == pytest.approx((4 * n**2, 4 * n**2), rel=0.02)


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("depth", [16, 32, 64])
def test_a_swizzled_stage_has_no_bank_conflict(arch, depth):
    trace = (
        simt(GEMM)[1].options(arch=arch).trace(np.zeros((64, 64), "f4"), *np.ones((2, 64, 64), "f2"), depth)
    )
    costs = [(access.kind, access.passes / access.requests) for access in trace.accesses if access.passes]
    # A request moves 512 bytes, and a pass 128.
    assert sorted(costs) == [("load", 4)] * 2 + [("store", 4)] * 2 * (arch != "sm_90a")


@pytest.mark.parametrize("source", [COPY, COPY.replace("k * length + i", "i")], ids=["right", "racy"])
def test_the_inspector_draws_every_view(source):
    trace = simt(source)[2, 64].trace(np.zeros(1000, "f4"), np.ones(1000, "f4"), 128, 2)
    summaries = [frame_of(trace, replace(first_choice(trace), view=view)).caption for view in trace.views]
    assert len(summaries) == 4 + bool(trace.findings)
    assert "This cannot be drawn." not in summaries


def test_addresses_that_come_through_a_pipeline_are_followed(sim):
    scatter = simt(
        "def k(z, at):\n for tile in pipeline(at, 32).tiles(range(4)):\n  z[tile[threadIdx.x]] = 1"
    )
    work = count_work(scatter[1, 32]._plan((np.zeros(200, "f4"), np.arange(128, dtype="i4") // 2), {})[0])
    assert (work.bytes_read, work.bytes_written) == (4 * 128, 4 * 64)
