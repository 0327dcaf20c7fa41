"""An arrive-and-wait barrier orders what comes before the arrival, and nothing else."""

import numpy as np
import pytest
from deletions import races, without

import playground as pg
from needs import needs_nvrtc
from playground.ir import hardware, ops
from support import TARGETS, distinct, unsafe_simt

from .kernels import COPY, simt

ROTATE = """
def rotate(out: Mut, x: Tensor, steps: i32):
    s, filled, emptied = shared.array(128, f32), barrier(), barrier()
    t, own, count = threadIdx.x, x[grid(1)], 0
    for step in range(steps):
        s[t] = own
        filled.arrive()
        count += step
        filled.wait()
        own = s[(t + 33) % blockDim.x]
        emptied.arrive()
        own += 1
        emptied.wait()
    out[grid(1)] = own + count
"""


@pytest.mark.parametrize("threads", [128, 70, 5])
def test_values_pass_between_warps_round_after_round(launch, threads):
    x, out = distinct((3, threads)), np.zeros(3 * threads, "f4")
    launch(simt(ROTATE)[3, threads], out, x.ravel(), 5)
    np.testing.assert_array_equal(out.reshape(x.shape), np.roll(x, -5 * 33, axis=1) + 5 + 10)


@needs_nvrtc
@pytest.mark.parametrize("arch", TARGETS)
def test_it_is_an_mbarrier_where_the_chip_has_one(arch):
    compiled = simt(ROTATE)[1, 128].compile(distinct(128), distinct(128), 1, arch=arch)
    assert ("mbarrier.arrive" in compiled.ptx) == (arch != "sm_75")


@pytest.mark.parametrize(
    "body",
    [
        "bar.arrive(); s[t] = 1; bar.wait(); v = s[63 - t]",
        "s[t] = 1; bar.arrive(); v = s[63 - t]; bar.wait()",
        # The lowest and the highest reader come before the arrival, and must not hide the one after it.
        "s[t] = 1; syncthreads(); v = s[0]; bar.arrive(); v = s[0] if t == 5 else v; bar.wait(); s[t] = v",
        # And a reader after the arrival must not hide those before it.
        "s[t] = 1; syncthreads(); v = s[0]; bar.arrive(); v = s[t]; s[t] = v; bar.wait()",
    ],
)
def test_the_simulator_finds_what_the_barrier_leaves_unordered(sim, body):
    kernel = unsafe_simt(
        f"def k(out):\n s, bar, t = shared.array(64, f32), barrier(), threadIdx.x\n {body}\n out[t] = v"
    )
    with pytest.warns(pg.RaceWarning, match=r"s\[\d+\]"):
        kernel[1, 64](np.zeros(64, "f4"))
    findings = kernel[1, 64].trace(np.zeros(64, "f4")).findings
    assert pg.RaceError in map(type, findings)


@pytest.mark.parametrize(
    ("arch", "doomed"),
    [
        ("sm_75", lambda op: isinstance(op, ops.Barrier)),
        ("sm_80", lambda op: isinstance(op, ops.Barrier)),
        ("sm_80", lambda op: isinstance(op, hardware.WaitCopies)),
        ("sm_90", lambda op: isinstance(op, ops.Barrier)),
        ("sm_90", lambda op: isinstance(op, hardware.ProxyFence)),
        ("sm_90", lambda op: isinstance(op, hardware.WaitBarrier)),
        ("sm_90", lambda op: isinstance(op, hardware.Arrive) and not op.expected_bytes),
    ],
)
def test_the_simulator_misses_no_wait_that_is_taken_out_of_a_pipeline(sim, arch, doomed):
    x = distinct(4096)
    plan, _ = simt(COPY)[1, 64].options(arch=arch)._checked_plan((np.zeros_like(x), x, 512, 2), {})
    assert races(plan, without(plan.build.lowered.body, doomed))
