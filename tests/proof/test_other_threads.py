"""The proof moves terms to other lanes, iterations and positions. What it knew of one must not stick."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import simt, tile

LOOPS = ["for j in range(2):", "for j in range(n):", "for j in range(99):"]


def carried(loop, update, ending):
    return simt(f"""
        def k(out, n):
            t = v = threadIdx.x
            kept = local.array(2, i32)
            kept[0] = t
            {loop}
                {update}
            {ending}
    """)[1, 32]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    ("update", "index"),
    [
        ("v = shfl_sync(-1, v, 0)", "v"),
        ("v = shfl_sync(-1, v + 1, t // 2)", "v"),
        ("v = shfl_sync(-1, v, 0, 2) + 64", "v"),
        ("v = i32(shfl_sync(-1, i64(v), 0))", "v"),
        ("kept[0] = shfl_sync(-1, kept[0], 0)", "kept[0]"),
    ],
)
def test_a_variable_that_a_loop_shuffles_is_another_lanes(loop, update, index, sim):
    with refusal(pg.RaceError, "two threads write"):
        carried(loop, update, f"out[{index}] = out.size").check(np.zeros(9000), 3)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_barrier_diverges_on_a_variable_that_a_loop_shuffles(loop, sim):
    kernel = carried(loop, "v = shfl_sync(-1, v, 0)", "if v == t: syncthreads()")
    with refusal(pg.RaceError, "barrier"):
        kernel.check(np.zeros(32), 3)


@pytest.mark.parametrize("loop", LOOPS[:2])
def test_a_short_loop_that_rotates_its_lanes_is_proved(loop, sim):
    kernel = carried(loop, "v = shfl_sync(-1, v, t + 1)", "out[v] = out.size")
    assert kernel.check(np.zeros(32), 3).unsafe_lines == []


@pytest.mark.parametrize(
    "loop",
    [
        "for j in range(1 + {}):\n  met = activemask()",
        "while True:\n  met = activemask()\n  if n >= {}: break\n  n += 1",
    ],
)
def test_lanes_that_leave_a_loop_at_different_times_hold_masks_of_different_votes(loop, sim):
    source = f"def k(n):\n met = u32(0)\n {loop}\n syncwarp(met)"
    with refusal(pg.RaceError, "different masks"):
        simt(source.format("threadIdx.x % 2"))[1, 32].check(0)
    assert simt(source.format("blockIdx.x % 2"))[2, 32].check(0).unsafe_lines == []


@pytest.mark.parametrize("moved", ["at.T", "at.reshape((2, 8)).T.reshape((4, 4))"])
def test_a_tile_that_a_loop_rearranges_has_other_elements(moved, sim):
    kernel = tile(f"""
        def k(out, n):
            at = first = arange(16).reshape((4, 4))
            for j in range(n):
                at = {moved}
            scatter(out, at + 16 * bid(0) * (at == first), n)
    """)[2]
    with refusal(pg.RaceError):
        kernel.check(np.zeros(32), 99)
