"""A GPU hangs when lanes wait for each other in different places, so that must never be launched."""

import re

import numpy as np
import pytest

import playground as pg
from support import distinct, run, unsafe_simt

pytestmark = pytest.mark.usefixtures("backend")

SYNC_POINTS = [
    "syncthreads()",
    "v = syncthreads_count(v)",
    "v = block_reduce(v)",
    "v = warp_scan(v)",
    "syncwarp()",
    "v = shfl_xor_sync(0xFFFFFFFF, v, 1)",
    "v = ballot_sync(0xFFFFFFFF, v)",
    "v = match_any_sync(0xFFFFFFFF, v)",
]


def guarded(condition, sync_point):
    return unsafe_simt(f"""
        def k(out, n):
            i = grid(1)
            v = out[i % out.size]
            if {condition}:
                {sync_point}
            syncthreads()
            if i < out.size:
                out[i] = v + 1
    """)


@pytest.mark.parametrize("sync_point", SYNC_POINTS)
def test_a_guard_that_splits_a_warp_is_refused_before_the_launch(sync_point):
    kernel, out = guarded("i < n", sync_point)[1, 64], np.zeros(64, "i4")
    kernel.check(out, 64)
    for verb in (kernel.check, kernel):
        with pytest.raises(pg.RaceError, match="thread 40 of block 0 does not arrive") as raised:
            verb(out, 40)
        assert raised.value.line == 6
    assert not out.any()


def test_the_ragged_end_of_a_huge_launch_is_checked():
    with pytest.raises(pg.RaceError, match="thread 250 of block 999999 does not arrive"):
        guarded("i < n", "syncthreads()")[1_000_000, 256].check(np.zeros(1, "i4"), 255_999_994)


def test_a_guard_on_loaded_values_is_left_to_the_launch():
    kernel, out = guarded("v < n", "syncthreads()")[1, 64], distinct(64, "i4")
    assert kernel.check(out, 16).block == (64, 1, 1)
    run(kernel, out, 64)
    np.testing.assert_array_equal(out, distinct(64) + 1)


def test_threads_that_return_on_loaded_values_are_not_expected():
    kernel = unsafe_simt("""
        def k(out):
            t = threadIdx.x
            if out[t]:
                return
            if t < 20:
                out[t] = syncthreads_count(True)
    """)
    out = (np.arange(64) >= 20).astype("i4")
    run(kernel[1, 64], out)
    np.testing.assert_array_equal(out, np.repeat([20, 1], [20, 44]))


@pytest.mark.parametrize("sync_point", SYNC_POINTS)
def test_a_warp_split_by_loaded_values_is_an_error_and_no_hang(sync_point):
    kernel, out = guarded("v < n", sync_point)[1, 32], np.arange(32, dtype="i4")
    with pytest.raises(pg.RaceError) as raised:
        kernel(out, 16)
    # On a GPU, whichever lanes come second report it.
    assert raised.value.line in (6, 7)
    out = np.arange(32, dtype="i4")
    run(kernel, out, 0)
    np.testing.assert_array_equal(out, np.arange(32) + 1)


@pytest.mark.parametrize("sync_point", SYNC_POINTS[:3])
def test_barriers_that_may_pair_up_are_all_of_one_kind(sync_point):
    ptx = guarded("v < n", sync_point)[1, 64].compile(np.zeros(64, "i4"), 16).ptx
    assert set(re.findall(r"\bbar(?:rier)?\.(?:sync|red)", ptx)) == {"barrier.red"}


def test_lanes_that_arrive_one_by_one_are_not_taken_for_a_split_warp():
    kernel = unsafe_simt("""
        def k(out, x):
            i = grid(1)
            for step in range(50):
                if x[i] >= 0:
                    v = 0
                    while v < (x[i] + step) % 7:
                        v += 1
                        atomic.add(out, (1, i), 0)
                    if i % 29 == step:
                        return
                    out[0, i] += warp_reduce(1) > 0
                    syncthreads()
    """)
    out = np.zeros((2, 200 * 75), "i4")
    run(kernel[200, 75], out, distinct(200 * 75, "i4"))
    np.testing.assert_array_equal(out[0], np.arange(200 * 75) % 29)
