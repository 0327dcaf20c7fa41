"""What a refused launch says, and that it changes nothing."""

import numpy as np
import pytest
from refusals import marked_kernel, refusal
from simulator.bugs import BUGS

import playground as pg
from support import distinct, run, simt, tile

RACY_BUGS = [bug for bug in BUGS if bug.error in (pg.RaceWarning, pg.RaceError)]
LOCKED = """while atomic.cas(x, 0, 0, 1, order="acquire"): pass
«out[0]» = out.size
atomic.store(x, 0, 0, order="release")"""
REVERSE = """
    def reverse(out, x):
        t = threadIdx.x
        s = shared.array(64, f32)
        s[t] = x[t]
        out[t] = s[63 - t]
"""


def test_the_whole_message(backend):
    out = np.zeros(64, "f4")
    with pytest.raises(pg.RaceError) as raised:
        simt(REVERSE)[1, 64](out, distinct(64))
    assert str(raised.value) == (
        "two threads use s[63] with no barrier between them\n\n"
        "  In[1], line 5 |     s[t] = x[t]\n"
        "                |     ^^^^ thread 63 of block 0 writes it\n"
        "  In[1], line 6 |     out[t] = s[63 - t]\n"
        "                |              ^^^^^^^^^ thread 0 of block 0 reads it\n\n"
        "  Call syncthreads() between lines 5 and 6. Nothing was launched."
    )
    assert not out.any()


@pytest.mark.parametrize("bug", RACY_BUGS, ids=lambda bug: bug.name)
def test_a_classic_bug_is_refused_with_its_repair(bug, backend):
    arguments = bug.arguments()
    says = [phrase for phrase in bug.says if "finished" not in phrase]
    with refusal(pg.RaceError, *says, "Nothing was launched.") as caught:
        bug.kernel(unsafe=False)(*arguments)
    assert [label.span.line for label in caught.value.labels] == bug.lines
    np.testing.assert_equal(arguments, bug.arguments())


@pytest.mark.parametrize("bug", [bug for bug in BUGS if "flag" not in bug.name], ids=lambda bug: bug.name)
def test_its_repair_is_proved(bug, sim):
    assert bug.kernel(repaired=True, unsafe=False).check(*bug.arguments()).unsafe_lines == []


def test_a_second_barrier_is_needed_only_if_the_loop_runs_twice(sim):
    kernel = simt("""
        def k(out, x):
            s = shared.array(64, f32)
            t = threadIdx.x
            for first in range(0, x.size, 64):
                s[t] = x[first + t]
                syncthreads()
                out[first + t] = s[63 - t]
    """)[1, 64]
    kernel(np.zeros(64, "f4"), distinct(64))
    with refusal(pg.RaceError, "before the next iteration reaches line 6"):
        kernel(np.zeros(128, "f4"), distinct(128))


@pytest.mark.parametrize("size", [300_000, 100_000_000])
def test_the_witness_is_the_lowest_pair_of_blocks_wherever_they_are(size, sim):
    kernel = simt("def k(out, n):\n out[grid(1) % n] = out.size")
    with refusal(pg.RaceError, "out[0]", "thread 0 of block 0", f"thread 0 of block {size // 250}"):
        kernel[size // 200, 250](np.empty(size, "i1"), size)


def test_a_race_after_a_long_computation_on_large_arrays_has_a_witness(sim):
    kernel = simt("""
        def k(c, a, b):
            column, row = grid(2)
            total = 0
            for j in range(a.size):
                total += a[j] * b[j]
            c[row * 4000 + column] = total
    """)
    vector = np.empty(10**8, "i1")
    with refusal(pg.RaceError, "two threads write c[4000]", "of block (250, 0)"):
        kernel[(256, 256), (16, 16)](np.empty(4096**2, "i1"), vector, vector)


def test_a_race_by_overflow_alone_is_found(sim):
    source = "def k(out, step):\n out[{}(grid(1)) * step // step] = out.size"
    simt(source.format("i64"))[40, 128](np.zeros(5120), 1 << 20)
    with refusal(pg.RaceError, "out[0]", "thread 0 of block 0", "thread 0 of block 32", "overflow"):
        simt(source.format("i32"))[40, 128](np.zeros(5120), 1 << 20)


def test_a_barrier_that_diverges_in_one_block_of_many_is_found_even_under_unsafe(backend):
    source = "def k():\n if blockIdx.x != 70_000 or threadIdx.x < 9:\n  syncthreads()"
    for unsafe in (False, True):
        with refusal(pg.RaceError, "thread 9 of block 70000 does not arrive"):
            simt(source, unsafe=unsafe)[200_000, 64]()


def test_threads_that_wait_on_their_way_to_a_return_have_not_returned(sim):
    kernel = simt(
        "def k():\n if threadIdx.x < 32:\n  syncthreads()\n  return\n else:\n  syncthreads()\n  return"
    )
    with refusal(pg.RaceError, "divergent barrier"):
        kernel[1, 64].check()


def test_the_same_view_twice_is_proved_as_one_array(backend):
    source = "def k(out, x):\n i = grid(1)\n if i < 63:\n  out[i] = 2 * x[i + {}]"
    x = distinct(64)
    simt(source.format(0))[1, 64](x, x)
    np.testing.assert_array_equal(x[:63], 2 * distinct(64)[:63])
    simt(source.format(1))[1, 64](x, x.copy())
    with refusal(pg.RaceError, "[1]"):
        simt(source.format(1))[1, 64](x, x)


def test_a_scatter_races_if_these_indices_collide_and_is_unproved_if_not(backend):
    source = "def k(out, order):\n i = grid(1)\n at = order[i]\n «out[at]» = out.size"
    kernel, out = marked_kernel("simt", source)[2, 4], np.zeros(8)
    with refusal(pg.RaceError, "out[2]", "thread 2 of block 0", "thread 3 of block 1"):
        kernel(out, np.array([0, 1, 2, 3, 4, 5, 6, 2]))
    words = "the contents of order", "atomic.add", "with unsafe():", "--unsafe"
    with refusal(pg.UnprovedError, *words, at=source) as caught:
        kernel(out, np.arange(8))
    assert [label.span.text for label in caught.value.labels] == ["out[at]", "order[i]"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "at = grid(1)\nfor j in range(x.size * 9):\n at = (at * 5 + 1) % 64\n«out[at]» = out.size",
            ["how the loop changes at"],
        ),
        ("«out[int(exp(f32(grid(1)) * 0)) * grid(1)]» = out.size", ["floating-point"]),
        ("if x[grid(1)] >= 0:\n «syncthreads()»", ["this barrier", "the contents of x", "syncthreads_or"]),
        ("if x[grid(1)] >= 0:\n «shfl_sync(-1, 1, 0)»", ["this warp operation", "any_sync"]),
        (LOCKED, ["locks, flags or fences"]),
    ],
)
def test_an_unproved_launch_names_the_reason_and_runs_under_unsafe(body, words, sim):
    source = "def k(out, x):\n " + body.replace("\n", "\n ")
    arguments = np.zeros(64, "i4"), np.zeros(64, "i4")
    with refusal(pg.UnprovedError, *words, "--unsafe", "Nothing was launched.", at=source):
        marked_kernel("simt", source)[1, 64](*arguments)
    run(marked_kernel("simt", source, unsafe=True)[1, 64], *arguments, targets=())


@pytest.mark.parametrize(
    ("ticket", "error"),
    [
        ("atomic.add(counts, grid(1) % 2, 1)", pg.RaceError),
        ("atomic.add(counts, 0, grid(1) % 2)", pg.RaceError),
        ("atomic.add(counts, 0, 1 - grid(1) % 2 * 2)", pg.RaceError),
        ("atomic.add(counts, 0, 1 << 30)", pg.RaceError),
        ("atomic.add(counts, 0, 1) + 0 * atomic.exch(counts, 0, 0)", pg.UnprovedError),
        ("atomic.max(counts, 0, 1)", pg.RaceError),
    ],
)
def test_numbers_from_a_counter_are_distinct_only_if_it_always_goes_up(ticket, error, sim):
    arguments = np.zeros(64), np.zeros(2, "i4")
    simt("def k(out, counts):\n out[atomic.add(counts, 0, 1)] = out.size")[2, 32].check(*arguments)
    with refusal(error):
        simt(f"def k(out, counts):\n out[{ticket}] = out.size")[2, 32].check(*arguments)


def test_two_blocks_that_store_one_tile_race(backend):
    kernel = tile("def k(out):\n store(out, (bid(0) // 2,), full((8,), bid(0), f32))")
    kernel[1](np.zeros(32, "f4"))
    with refusal(pg.RaceError, "two blocks write out[0]", "block 0", "block 1"):
        kernel[4](np.zeros(32, "f4"))


def test_a_tile_that_scatters_twice_to_one_place_is_refused(sim):
    source = "def k(out):\n «scatter(out, arange(8) // 2, arange(8))»"
    with refusal(pg.RaceError, "two elements of one tile are stored to out[0]", "atomic_add", at=source):
        marked_kernel("tile", source)[1](np.zeros(8, "i4"))


def test_a_kernel_beyond_the_budget_is_unproved_and_never_passed(sim, monkeypatch):
    for budget in ("_WORK_FOR_A_CLASS", "_WORK_FOR_A_LAUNCH"):
        monkeypatch.setattr(f"playground.safety.proof.prover.{budget}", 10)
    source = "def k(out, x):\n «out[grid(1)]» = x[0]"
    with refusal(pg.UnprovedError, "budget", "--unsafe", at=source):
        marked_kernel("simt", source)[2, 32](np.zeros(64), np.zeros(1))
    with refusal(pg.RaceError):
        simt(REVERSE)[1, 64](np.zeros(64, "f4"), distinct(64))
