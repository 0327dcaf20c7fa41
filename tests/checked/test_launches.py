"""What a checked launch says, what it refuses, and how it is repeated."""

from unittest import mock

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from playground.runtime import proofs
from playground.safety.proof.prover import Prover
from support import run_lowered, simt, tile

from .ordinary import permutation, zeros
from .random_launches import races

SCATTER = "def k(out, x, order):\n i = grid(1)\n out[order[i]] = x[i]"
TRITON = "import triton, triton.language as tl\n@triton.jit\ndef k(out, x, order):\n "
LANGUAGES = {
    "ours": lambda: simt(SCATTER)[4, 64],
    "Numba": lambda: simt(f"@cuda.jit\n{SCATTER}".replace("grid", "cuda.grid"))[4, 64],
    "C++": lambda: simt("""
        __global__ void k(int* out, const int* x, const int* order) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            out[order[i]] = x[i];
        }""")[4, 64],
    "Rust": lambda: simt("""
        #[kernel]
        pub fn k(mut out: DisjointSlice<i32>, x: &[i32], order: &[i32]) {
            let i = thread::index_1d().get();
            *out.get_unchecked_mut(order[i] as usize) = x[i];
        }""")[4, 64],
    "tiles": lambda: tile(
        "def k(out, x, order):\n scatter(out, load(order, (bid(0),), (64,)), load(x, (bid(0),), (64,)))"
    )[4],
    "cuTile": lambda: tile(
        "@ct.kernel\ndef k(out, x, order):\n"
        " ct.scatter(out, ct.load(order, (ct.bid(0),), (64,)), ct.load(x, (ct.bid(0),), (64,)))"
    )[4],
    "Triton": lambda: tile(
        f"{TRITON}i = tl.program_id(0) * 64 + tl.arange(0, 64)\n"
        " tl.store(out + tl.load(order + i), tl.load(x + i))"
    )[(4,)],
}


def repeating(first, second):
    order = permutation()
    order[second] = order[first]
    return order


@pytest.fixture(params=["lowered", pytest.param("gpu", marks=pytest.mark.gpu)])
def claiming(request):
    """Launches a kernel so that only its claims can find a race."""
    with mock.patch.object(proofs, "_require_no_witness"), pg.use("gpu" if request.param == "gpu" else "sim"):
        yield run_lowered if request.param == "lowered" else lambda kernel, *args: kernel(*args)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_scatter_is_checked_in_each_language(language, claiming):
    kernel, out, x = LANGUAGES[language](), zeros(), np.arange(256, dtype="i4")
    claiming(kernel, out, x, permutation())
    np.testing.assert_array_equal(out[permutation()], x)
    for pair in ((3, 5), (3, 250)):
        with refusal(pg.RaceError, f"out[{permutation()[3]}]", "checked as it ran"):
            claiming(kernel, out, x, repeating(*pair))


def test_a_collision_names_both_threads_and_both_lines(claiming):
    kernel = simt("def k(out, a, b):\n i = grid(1)\n out[a[i]] = i\n out[b[i]] += 1")[4, 64]
    b = permutation() + 256
    b[200] = permutation()[70]
    with refusal(pg.RaceError, "thread 6 of block 1", "thread 8 of block 3", "grid_sync") as caught:
        claiming(kernel, zeros(512), permutation(), b)
    assert {label.span.line for label in caught.value.labels} == {4, 5}


def test_an_array_with_negative_strides_has_a_word_for_each_element(claiming):
    kernel, out = LANGUAGES["ours"](), zeros(512)[::-2]
    claiming(kernel, out, permutation(), permutation())
    np.testing.assert_array_equal(out, np.arange(256))
    assert races(claiming, kernel, out, permutation(), repeating(0, 255))


ROWS = {
    "tiles": "def k(out, x, order):\n store(out, (order[bid(0)], 0), load(x, (bid(0), 0), (1, 64)))",
    "a view": "def k(out, x, order):\n store(out[order[bid(0)]], (0,), load(x[bid(0)], (0,), (64,)))",
    "Triton": f"{TRITON}r, j = tl.program_id(0), tl.arange(0, 64)\n"
    " tl.store(out + tl.load(order + r) * 48 + j, tl.load(x + r * 48 + j, j < 48), j < 48)",
}


@pytest.mark.parametrize("spelling", ROWS)
def test_rows_are_claimed_in_runs(spelling, claiming):
    kernel, out, x = tile(ROWS[spelling])[(256,)], zeros((256, 48)), zeros((256, 48)) + 1
    claiming(kernel, out, x, permutation())
    assert out.all()
    assert races(claiming, kernel, out, x, repeating(9, 200))
    plan, _ = kernel._checked_plan((out, x, permutation()), {})
    assert plan.scalars[plan.build.lowered.shadow.words.shape[0]] <= out.size // 4


@pytest.mark.parametrize(
    ("columns", "is_by_warps", "collides"),
    [
        ("for j in range(threadIdx.x, x.shape[1], blockDim.x):", True, True),
        ("j = threadIdx.x\n if j < x.shape[1]:", True, True),
        ("j = threadIdx.x\n if 7 < j < x.shape[1]:", False, True),
        ("j = threadIdx.x\n if j < x.shape[1] and j % 2 == blockIdx.x % 2:", False, False),
        ("j = threadIdx.x + 1\n if j < x.shape[1]:", False, True),
        ("j = threadIdx.x\n if j == 0 or j >= x.shape[1]:\n  return\n if j < x.shape[1]:", False, True),
    ],
)
def test_a_warp_claims_a_row_at_once_only_if_its_first_lane_takes_part(
    columns, is_by_warps, collides, claiming
):
    source = f"def k(out, x, order):\n {columns}\n  out[order[blockIdx.x], j] = x[blockIdx.x, j]"
    kernel, out, x = simt(source)[256, 64], zeros((256, 48)), zeros((256, 48))
    assert not races(claiming, kernel, out, x, permutation())
    assert races(claiming, kernel, out, x, repeating(9, 200)) == collides
    plan, _ = kernel._checked_plan((out, x, permutation()), {})
    assert (plan.build.lowered.shadow.parts[0].tile == (1, 32)) == is_by_warps


def test_rows_that_overlap_by_one_element_collide(claiming):
    kernel = tile(f"{TRITON}j = tl.arange(0, 8)\n tl.store(out + tl.load(order + tl.program_id(0)) + j, j)")
    assert not races(claiming, kernel[(2,)], zeros(), zeros(), np.array([3, 11], "i4"))
    assert races(claiming, kernel[(2,)], zeros(), zeros(), np.array([3, 10], "i4"))


def test_a_row_that_is_out_of_range_is_a_fault_and_no_race(claiming):
    with refusal(pg.KernelFault, "tile (-1, 0) of out"):
        claiming(tile(ROWS["tiles"])[2], zeros((4, 64)), zeros((2, 64)), np.array([0, -1], "i4"))


def test_the_verdict_and_the_timing_say_what_is_checked(backend):
    kernel, arguments = LANGUAGES["ours"](), (zeros(), zeros(), permutation())
    verdict, timing = kernel.check(*arguments), kernel.time(*arguments)
    assert (verdict.checked_lines, verdict.unsafe_lines) == ([4], [])
    assert verdict.arguments[0].reason.startswith("checked")
    assert "including the checks" in repr(timing)
    assert pg.Timing.from_json(timing.to_json()).checked_lines == (4,)
    assert simt(SCATTER, unsafe=True)[4, 64].check(*arguments).checked_lines == []
    with refusal(pg.UnprovedError, "contents of order", "require_proof=True"):
        kernel.options(require_proof=True)(*arguments)


def test_only_the_accesses_in_doubt_are_checked(sim):
    source = "def k(x, order):\n s, t = shared.array(256, i32), threadIdx.x\n s[order[t]] = x[t]\n"
    kernel = simt(f"{source} syncthreads()\n x[t] = s[t]")
    assert kernel[1, 256].check(zeros(), permutation()).checked_lines == [4]


def test_shadow_memory_is_bounded(sim):
    source = "def k(order):\n s = shared.array(8192, i32)\n s[order[threadIdx.x]] = threadIdx.x"
    with refusal(pg.LaunchError, "shadow memory", "8 GiB", "fewer blocks"):
        simt(source)[1 << 20, 256](permutation())


def test_one_constant_is_no_race_but_two_are(backend):
    source = "def k(out, x):\n if x[grid(1)] == 3:\n  out[0] = 1\n if x[grid(1)] == {}:\n  out[0] = {}"
    out = zeros(1)
    assert simt(source.format(4, 1))[4, 64].check(out, permutation() % 8).checked_lines == []
    simt(source.format(9, 2))[4, 64](out, permutation() % 8)
    assert out[0] == 1
    with refusal(pg.RaceError):
        simt(source.format(4, 2))[4, 64](out, permutation() % 8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tile("def k(out, x, order):\n scatter(out, load(order, (bid(0),), (64,)), 1)")[4],
        lambda: tile("def k(out, x, order):\n store(out, (order[bid(0)],), ones((1,), i32))")[256],
        lambda: tile(f"{TRITON}tl.store(out + tl.load(order + tl.arange(0, 256)), 1.0)")[(4,)],
        lambda: simt("__global__ void k(int* out, int* x, int* at) { out[at[threadIdx.x]] = true; }")[4, 256],
        lambda: simt("@cuda.jit\ndef k(out, x, order):\n out[order[cuda.grid(1)]] = 1.0")[4, 64],
    ],
)
def test_marking_with_a_constant_is_proved(make, claiming):
    out = zeros(8)
    claiming(make().options(require_proof=True), out, zeros(), permutation() % 4)
    assert out.tolist() == [1] * 4 + [0] * 4


def test_ordered_atomics_are_a_lock_only_if_they_can_hand_something_over(sim):
    search = f"""{TRITON}for edge in range(4):
  node = tl.load(order + 4 * tl.program_id(0) + edge) % 100
  if tl.atomic_cas(x + node, 0, 1) == 0:
   tl.store(out + tl.load(order + tl.atomic_add(count, 1)), node)"""
    out = zeros(300)
    tile(search.replace("order):", "order, count):"))[(64,)](out, zeros(), permutation(), zeros(1))
    assert out.sum() == sum(range(100))
    lock = (
        "while tl.atomic_cas(x, 0, 1) == 1:\n  pass\n tl.store(out, tl.program_id(0))\n tl.atomic_xchg(x, 0)"
    )
    with refusal(pg.UnprovedError, "locks", "two launches"):
        tile(TRITON + lock)[(4,)](out, zeros(), zeros())


def test_a_barrier_of_part_of_a_warp_cannot_be_checked(sim):
    source = "def k(out, x, order):\n i = grid(1)\n out[order[i]] = i\n if i < 16:\n  syncwarp(0xFFFF)\n"
    with refusal(pg.UnprovedError, "part of a warp at line 6"):
        simt(f"{source} x[i] = out[order[i]]")[1, 32](zeros(), zeros(), permutation())


def test_a_block_barrier_taken_for_the_grids_is_refused_whatever_the_data(sim):
    source = "def k(a, b):\n i = grid(1)\n if b[i]:\n  a[i] = i\n syncthreads()\n b[i] = a[(i + 1) % a.size]"
    with refusal(pg.UnprovedError, "grid_sync()", "two launches"):
        simt(source)[4, 64](zeros(), zeros())


def test_a_kernel_with_atomics_is_not_told_to_use_them(sim):
    kernel = simt("def k(out, at, x):\n out[at[0] + x[grid(1)] + atomic.add(at, 1, 0)] = x[0]")
    with refusal(pg.UnprovedError) as caught:
        kernel.options(require_proof=True)[1, 256](zeros(), zeros(2), permutation())
    assert "atomic.add" not in caught.value.hint


@pytest.mark.parametrize(
    "index",
    ["brev(u32(i)) >> 8", "i ^ (i >> 1)", "(i & 0x555555) << 1 | i >> 1 & 0x555555"],
)
def test_bit_tricks_are_proved_at_any_size(index, sim):
    out = np.empty(1 << 24, "u1")
    source = f"def k(out):\n i = grid(1)\n out[{index}] = i"
    assert simt(source)[1 << 16, 256].check(out).checked_lines == []
    with pytest.raises((pg.RaceError, pg.UnprovedError)):
        simt(source.replace("grid(1)", "grid(1) & 0xFF7FFF")).options(require_proof=True)[1 << 16, 256].check(
            out
        )


@pytest.mark.parametrize(
    "body",
    [
        "k, hop = 0, cuda.gridsize(1)\n while k * hop < n:\n  out[0, k * hop + cuda.grid(1)] = n\n  k += 1",
        "key = x[cuda.grid(1)]\n out[key, cuda.atomic.add(counts, key, 1)] = key",
    ],
)
def test_numbas_counters_are_proved(body, sim):
    kernel = simt(f"@cuda.jit\ndef k(out, counts, x, n):\n {body}")[4, 64]
    assert kernel.check(zeros((2, 1 << 17)), zeros(2), zeros(), 100_000).checked_lines == []


@pytest.mark.parametrize(
    "source",
    [
        "def k(out, pos):\n store(out, (bid(0), pos), full((1, 8), pos, i32))",
        TRITON.replace("x, order", "pos")
        + "tl.store(out + tl.program_id(0) * 800 + pos + tl.arange(0, 8), pos)",
    ],
)
def test_a_position_is_not_proved_again_for_each_value(source, sim):
    kernel, out = tile(source)[(3,)], zeros((3, 800))
    # Triton's multiples of four have code of their own.
    for pos in (33, 35):
        kernel.check(out, pos)
    with mock.patch.object(Prover, "_attempt", side_effect=AssertionError):
        for pos in range(37, 60, 2):
            assert kernel.check(out, pos).checked_lines == []


@pytest.mark.gpu
def test_repeated_launches_graphs_and_streams_find_just_their_own_races():
    import cupy as cp

    n = 1 << 22
    kernel, x, order = simt(SCATTER)[n // 256, 256], cp.arange(n, dtype="i4"), cp.asarray(permutation(n))
    out, backwards = cp.zeros_like(x), order[::-1].copy()
    # So many launches use up the keys, and the words are cleared on the way.
    for turn in range(1100):
        kernel(out, x, backwards if turn % 2 else order)
    graph = kernel.lazy(out, x, order).graph()
    for _ in range(3):
        order[...] = cp.roll(order, 1)
        graph.replay()
        pg.zip(*(kernel.lazy(cp.zeros_like(x), x, cp.roll(order, by)) for by in range(4))).sync()
    for _ in range(3):
        kernel.launch(out, x, order)
    pg.synchronize()
    kept, order[n - 1] = int(order[n - 1]), order[0]
    for launch in (graph.replay, lambda: kernel(out, x, order), lambda: kernel.lazy(out, x, order).sync()):
        with refusal(pg.RaceError, "thread 0 of block 0", "thread 255 of block 16383"):
            launch()
    order[n - 1] = kept
    graph.replay()
    kernel(out, x, order)
    assert (out[order] == x).all()


@pytest.mark.gpu
def test_a_captured_launch_is_checked_at_every_replay():
    import cupy as cp

    kernel, x, order = simt(SCATTER)[4, 64], cp.arange(256, dtype="i4"), cp.asarray(permutation())
    kernel(out := cp.zeros_like(x), x, order)
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernel(out, x, order)
        graph = stream.end_capture()
        for _ in range(3):
            order[...] = cp.roll(order, 1)
            graph.launch()
            stream.synchronize()
            pg.synchronize()
        assert (out[order] == x).all()
        order[200] = order[3]
        graph.launch()
        stream.synchronize()
        with refusal(pg.RaceError, "thread 3 of block 0", "thread 8 of block 3"):
            pg.synchronize()
