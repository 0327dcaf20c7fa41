"""Safe kernels that need one rule each, beside the nearest kernels that the rule must not let through."""

from unittest import mock

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from playground.runtime import proofs
from support import distinct, simt

# A kernel with a hole, what fills it safely, and what makes it race.
PAIRS = {
    "indices in a local array": (
        """
        at = local.array(4, i32)
        for j in range(4):
            at[j] = grid(1) + j * {}
        for j in range(4):
            out[at[j]] = out.size
        """,
        "gridsize(1)",
        "blockDim.x",
    ),
    "a ballot mask that the loop carries round": (
        """
        i = grid(1)
        mask = ballot_sync(0xFFFFFFFF, i < x.size)
        while i < x.size:
            out[i] = ballot_sync(mask, x[i] > 0)
            i += gridsize(1)
            mask = ballot_sync(mask, i {} x.size)
        """,
        "<",
        "<=",
    ),
    "the place of the best so far": (
        """
        first, best = grid(1) * 7, 0
        for j in range(1, {}):
            if x[(first + j) % 1001] > x[(first + best) % 1001]:
                best = j
        out[first + best] = out.size
        """,
        "7",
        "12",
    ),
    "a bound and a float comparison in one test": (
        """
        first = grid(1) * 7
        for i in range(first + 1, first + 7):
            j = i - 1
            while j >= {} and x[j] > -1:
                out[j + 1] = out[j]
                j -= 1
        """,
        "first",
        "max(first - 1, 0)",
    ),
    "a packed triangle": (
        """
        i = grid(1)
        for j in range(i + {}):
            out[i * (i - 1) // 2 + j] = out.size
        """,
        "0",
        "1",
    ),
    "a triangle packed from its long side": (
        """
        i = grid(1)
        for j in range(i + {}, 96):
            out[96 * i - i * (i + 1) // 2 + j - i] = out.size
        """,
        "1",
        "0",
    ),
    "a row from a float division": (
        "\n        out[int(grid(1) / {}) * 8 + grid(1) % 8] = out.size",
        "8",
        "9",
    ),
    "a constant table": ("\n        out[grid(1) // 4 * 4 + {}[grid(1) % 4]] = out.size", "ORDER", "REPEATS"),
    "reversed bits": ("\n        out[brev(u32(grid(1))) >> {}] = out.size", "25", "26"),
}


@pytest.mark.parametrize(("body", "safe", "racy"), PAIRS.values(), ids=PAIRS)
def test_a_kernel_is_proved_and_its_racy_twin_is_not(body, safe, racy, sim):
    source, arguments = "    def k(out, x):" + body, (np.zeros(5000, "u4"), distinct(1001))
    tables = {"ORDER": np.array([2, 0, 3, 1]), "REPEATS": np.array([2, 0, 3, 2])}
    assert simt(source.format(safe), tables)[3, 32].check(*arguments).unsafe_lines == []
    with refusal(pg.RaceError):
        simt(source.format(racy), tables)[3, 32].check(*arguments)


ROLLED = {
    "a run": ("out[i * {} + k] = out.size", 40, 39),
    "a run whose last is not evenly spaced": ("out[i * 41 + (k if k < 39 else {})] = out.size", 40, 41),
    "a run whose guards keep the threads apart": (
        "if i % 3 * 40 + k < {}: out[i // 3 * 90 + i % 3 * 40 + k] = out.size",
        90,
        91,
    ),
    "a run of which one is guarded otherwise": ("if i == 0 or k == {}: out[k] = out.size", 40, 17),
    "rows and columns": ("out[(i // 8 * 5 + k // 8) * 64 + i % 8 * {} + k % 8] = out.size", 8, 7),
    "a step that is an argument": ("out[i + k * (gridsize(1) - {})] = out.size", 0, 1),
    "a run that is read": ("out[i * 41 + k] = out[i * 41 + k + {}]", 1, 2),
}


@pytest.mark.parametrize(("line", "safe", "racy"), ROLLED.values(), ids=ROLLED)
def test_accesses_that_are_compared_all_at_once_hide_no_race(line, safe, racy, sim):
    source, out = "def f(out):\n i = grid(1)\n for k in static_iter(range(40)):\n  " + line, np.zeros(5000)
    assert simt(source.format(safe))[3, 32].check(out).unsafe_lines == []
    with refusal(pg.RaceError):
        simt(source.format(racy))[3, 32].check(out)


def test_one_view_given_many_times_hides_no_race_in_a_loop_that_swaps_arrays(sim):
    kernel = simt("""
        def k(a, b, c, d, iterations):
            old, new = shared.array(1, f32), shared.array(1, f32)
            for iteration in range(iterations):
                a[0] = iteration
                old, new = new, old
                old[0] = iteration
    """)
    with refusal(pg.RaceError):
        kernel[1, 2].check(*[np.zeros(1)] * 4, 5)


@pytest.mark.parametrize(
    "source",
    [
        "if t < 16: out[shfl_sync(0xFFFF, t, t + {})] = out.size",
        "if t >= 16: return\n out[shfl_sync(-1, t, t + {})] = out.size",
    ],
)
def test_a_shuffle_from_a_lane_that_takes_no_part_could_be_anything(source, sim):
    source = "def k(out):\n t = threadIdx.x\n " + source
    simt(source.format(0))[1, 32].check(np.zeros(32))
    with refusal(pg.UnprovedError, "a lane that might take no part"):
        simt(source.format(16))[1, 32].check(np.zeros(32))


def test_a_lane_that_returned_in_an_earlier_iteration_takes_no_part(sim):
    kernel = simt("""
        def k(out):
            t = threadIdx.x
            for iteration in range(99):
                if iteration == 0 and t >= 16:
                    return
                if iteration == 1:
                    out[shfl_sync(-1, t, t + 16)] = out.size
    """)
    with refusal(pg.UnprovedError, "a lane that might take no part"):
        kernel[1, 32].check(np.zeros(32))


def test_a_race_that_a_stray_read_causes_names_that_read(sim):
    kernel = simt("def k(out, order):\n at = order[grid(1)]\n out[at] = out.size")
    with refusal(pg.RaceError, "two threads write out[0]", "First fix line 3", "order[100] is out of range"):
        kernel[1, 128].check(np.zeros(100), np.arange(100))


def test_the_search_for_a_witness_gives_up_early_on_threads_that_queue_for_a_lock(sim):
    kernel = simt("""
        def k(total, mutex):
            while atomic.cas(mutex, 0, 0, 1, order="acquire"):
                pass
            total[0] += 1
            atomic.store(mutex, 0, 0, order="release")
    """)
    watching = mock.patch.object(proofs, "simulate", side_effect=proofs.simulate)
    with watching as replays, refusal(pg.UnprovedError, "locks"):
        kernel[64, 256].check(np.zeros(1), np.zeros(1, "i4"))
    assert 0 < sum(call.kwargs["limits"].work for call in replays.call_args_list) < 5e7


def test_an_index_that_cannot_be_followed_is_proved_within_the_slice_that_the_message_suggests(sim):
    source = """
        def k(out):
            first, at = grid(1) * 8, 0
            own = out[first : first + 8]
            for iteration in range(99):
                at = at // 2 + iteration % 4
                {} = iteration
    """
    with refusal(pg.UnprovedError, "how the loop changes at", "own = out[start:stop]"):
        simt(source.format("out[first + at]"))[1, 8].check(np.zeros(64))
    assert simt(source.format("own[at]"))[1, 8].check(np.zeros(64)).unsafe_lines == []


def test_a_flag_that_any_thread_may_set_is_told_to_use_an_atomic(sim):
    source = "def k(found, x):\n if x[grid(1)] > 0:\n  {}"
    with refusal(pg.UnprovedError, "the contents of x", "the same elements", "atomic.store"):
        simt(source.format("found[0] = x.size"))[1, 8].check(np.zeros(1), np.zeros(8))
    simt(source.format("atomic.store(found, 0, 1)"))[1, 8].check(np.zeros(1), np.zeros(8))
