"""Blocks have 75 threads, so the last warp is short. Where a test says so, some threads return first."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from support import distinct, run, unsafe_simt

pytestmark = pytest.mark.usefixtures("backend")

BLOCK = 75
THREADS = np.arange(2 * BLOCK)
LANE = THREADS % BLOCK % 32
GROUPS = {"warp": THREADS - LANE, "block": THREADS // BLOCK}
# A guard, a scatter, and a whole warp in the middle of a block.
STAYING = {"all": "i >= 0", "guard": "i < 110", "holes": "(i % 5 > 1) & ((i < 32) | (i > 63))"}
each_staying = pytest.mark.parametrize("staying", STAYING.values(), ids=STAYING)


def results(expressions, x, staying="i >= 0", dtype="i8", geometry=(2, BLOCK)):
    """One row for each expression of `v`, the thread's element of x; and the threads that stayed."""
    stores = "".join(f"\n    out[{row}, i] = {expression}" for row, expression in enumerate(expressions))
    flat = "(blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x"
    kernel = unsafe_simt(
        f"FULL = 0xFFFFFFFF\ndef k(out, x):\n    i = {flat}\n    if not "
        f"({staying}): return\n    v = x[i]{stores}"
    )
    out = np.zeros((len(expressions), x.size), dtype)
    run(kernel[geometry], out, x, targets=["sm_75"] * (staying == "i >= 0"))
    return out, eval(staying, {"i": np.arange(x.size)})


def peers(group, thread, live):
    return live & (GROUPS[group] == GROUPS[group][thread])


def mask_of(threads):
    return (1 << LANE[threads]).sum()


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8", "f8"])
def test_shuffles_move_any_dtype(dtype):
    x, i = distinct(64, "i4").astype(dtype), np.arange(64)
    sources = {
        "shfl_sync(FULL, v, 3)": i // 32 * 32 + 3,
        "shfl_sync(FULL, v, laneid + 1)": i // 32 * 32 + (i + 1) % 32,
        "shfl_sync(FULL, v, -1, 8)": i | 7,
        "shfl_up_sync(FULL, v, 2)": i - 2 * (i % 32 >= 2),
        "shfl_up_sync(FULL, v, 3, width=4)": i - 3 * (i % 4 == 3),
        "shfl_down_sync(FULL, v, 5)": i + 5 * (i % 32 < 27),
        "shfl_down_sync(FULL, v, 5, 16)": i + 5 * (i % 16 < 11),
        "shfl_xor_sync(FULL, v, 21)": i ^ 21,
        "shfl_xor_sync(FULL, v, 8, 8)": i & ~8,
    }
    out, _ = results(sources, x, dtype=dtype, geometry=(1, (16, 4)))
    assert_array_equal(out, x[list(sources.values())])


def test_a_masked_shuffle_sum_may_discard_what_it_read_from_idle_lanes():
    kernel = unsafe_simt("""
        def k(total, x):
            i = grid(1)
            mask = ballot_sync(0xFFFFFFFF, i < x.size)
            if i < x.size:
                v = x[i]
                for delta in (16, 8, 4, 2, 1):
                    other = shfl_down_sync(mask, v, delta)
                    if laneid + delta < popc(mask):
                        v += other
                if laneid == 0:
                    atomic.add(total, 0, v)
    """)
    x, total = distinct(130), np.zeros(1, "f4")
    run(kernel[2, BLOCK], total, x)
    assert total[0] == x.sum()


@each_staying
def test_votes_and_matches_count_the_live_lanes(staying):
    x = distinct(THREADS.size, "i4") % 4 * (THREADS >= 32)
    expressions = ["ballot_sync(FULL, v > 1)", *(f"{vote}_sync(FULL, v < 3)" for vote in ("all", "eq"))]
    expressions += ["any_sync(FULL, v)", "match_any_sync(FULL, v)", "match_any_sync(FULL, f64(v))"]
    expressions += ["match_all_sync(FULL, v)[0]", "match_all_sync(FULL, v)[1]"]
    out, live = results(expressions, x, staying)
    for i in THREADS[live]:
        warp = peers("warp", i, live)
        low, alike, same = x[warp] < 3, mask_of(warp & (x == x[i])), np.ptp(x[warp]) == 0
        votes = [mask_of(warp & (x > 1)), low.all(), low.all() == low.any(), x[warp].any()]
        assert out[:, i].tolist() == [*votes, alike, alike, alike * same, same]


def test_lanes_know_their_place():
    masks = [f"lanemask_{relation}()" for relation in ("eq", "lt", "le", "gt", "ge")]
    expressions = ["laneid", "warpid", "warpsize", "activemask() >> laneid & 1", *masks]
    out, _ = results(expressions, THREADS, geometry=(2, (25, 3)))
    bit, ones = 1 << LANE, np.ones_like(LANE)
    expected = [
        LANE,
        THREADS % BLOCK // 32,
        32 * ones,
        ones,
        bit,
        bit - 1,
        2 * bit - 1,
        2**32 - 2 * bit,
        2**32 - bit,
    ]
    assert_array_equal(out, expected)


def test_two_halves_of_a_warp_work_apart():
    kernel = unsafe_simt("""
        def k(out, x):
            t = threadIdx.x
            s = shared.array(32, f32)
            half = 0xFFFF if t < 16 else 0xFFFF0000
            s[t] = shfl_xor_sync(half, x[t], 1)
            syncwarp(half)
            out[t] = s[t ^ 8]
    """)
    x, out = distinct(32), np.zeros(32, "f4")
    run(kernel[1, 32], out, x)
    assert_array_equal(out, x[np.arange(32) ^ 9])


@each_staying
def test_barrier_votes_count_the_live_threads(staying):
    x = distinct(THREADS.size, "i4") % 9 * (THREADS >= BLOCK)
    votes = ["syncthreads_count(v > 3)", "syncthreads_and(v < 8)", "syncthreads_or(v)"]
    # The compiler cannot tell that every thread takes this branch, so it uses another instruction.
    out, live = results(votes + [f"{vote} if v >= 0 else -1" for vote in votes], x, staying)
    for i in THREADS[live]:
        block = x[peers("block", i, live)]
        assert out[:, i].tolist() == 2 * [(block > 3).sum(), (block < 8).all(), block.any()]


UFUNCS = {
    "sum": (np.add, 0),
    "prod": (np.multiply, 1),
    "min": (np.minimum, 2**31 - 1),
    "max": (np.maximum, -(2**31)),
    "and": (np.bitwise_and, -1),
    "or": (np.bitwise_or, 0),
    "xor": (np.bitwise_xor, 0),
}


@each_staying
@pytest.mark.parametrize("group", GROUPS)
def test_reductions_and_scans_cover_the_live_threads(group, staying):
    x = 2 * distinct(THREADS.size, "i4") - 101
    forms = ["reduce(v, {!r})", "scan(v, {!r})", "scan(v, {!r}, exclusive=True)"]
    out, live = results([f"{group}_{form.format(op)}" for op in UFUNCS for form in forms], x, staying, "i4")
    for i in THREADS[live]:
        members = peers(group, i, live)
        ranges = members, members & (i >= THREADS), members & (i > THREADS)
        expected = [f.reduce(x[r], dtype="i4", initial=start) for f, start in UFUNCS.values() for r in ranges]
        assert out[:, i].tolist() == expected


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "u8", "f8"])
def test_reductions_take_any_dtype(dtype):
    x = (distinct(THREADS.size) % 13).astype(dtype)
    out, _ = results(["block_reduce(v)", "block_scan(v)", "block_reduce(v, 'max')"], x, dtype="f8")
    blocks = x.reshape(2, BLOCK).astype("f8")
    assert_array_equal(
        out, [blocks.sum(1).repeat(BLOCK), blocks.cumsum(1).ravel(), blocks.max(1).repeat(BLOCK)]
    )


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_bit_intrinsics(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    numbers = [0, 1, 6, 0xF0F0, 1 << bits - 1, (1 << bits) - 1]
    x = np.array(numbers, "u8").astype(dtype)
    out, _ = results(["popc(v)", "clz(v)", "ffs(v)", "brev(v)"], x, dtype=dtype, geometry=(1, x.size))
    expected = [
        [n.bit_count(), bits - n.bit_length(), (n & -n).bit_length(), int(f"{n:0{bits}b}"[::-1], 2)]
        for n in numbers
    ]
    assert_array_equal(out.T, np.array(expected, "u8").astype(dtype))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        ("shfl_sync(0xFFFFFFFF, 1, 0, 12)", "power of two"),
        ("shfl_sync(0xFFFFFFFF, 1, 0.5)", "with an integer"),
        ("ballot_sync(0.5, True)", "a mask of lanes is an integer"),
        ("warp_reduce(1.5, 'xor')", "works on integers"),
        ("block_scan(1, 'mean')", "'sum'"),
    ],
)
def test_misuse_is_refused(call, says):
    with pytest.raises(pg.CompileError, match=says):
        unsafe_simt(f"def k(out):\n    out[0] = {call}")
