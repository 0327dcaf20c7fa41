"""Calls that need a whole block or warp are refused if a thread is missing or disagrees."""

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg

from .kernels import GEMM, simt

FRAME = """
def k(out: Mut[f32], x: Tensor[f32]):
    t, pipe, bar, s = threadIdx.x, pipeline(x, 64), barrier(), shared.array(80, f32)
    {}
"""
ZEROS = "fragment.zeros((16, 8))"

MISTAKES = {
    "copy under a guard": ("if t < 5: «pipe.copy(0, 0)»", "only some do"),
    "copy of the thread's own tile": ("«pipe.copy(t, 0)»", "same tile", "blockIdx"),
    "copy after a return": ("if t > 40: return\n    «pipe.copy(0, 0)»", "thread 41", "returned"),
    "a trip count for each thread": ("for tile in «pipe.tiles(range(t), 0)»: pass", "only some do"),
    "one warp arrives": ("if warpid == 0: «bar.arrive()»; bar.wait()", "only some do"),
    "half a warp stores": (f"if t < 16: «fragment.store(out, (0, 0), {ZEROS})»", "all 32 lanes"),
    "a fragment for each lane": ("if t < 64: «fragment.load(x, (t, 0), (16, 8))»", "same tile", "warpid"),
    "a short warp": ("«fragment.load(x, (0, 0), (16, 8))»", "multiple of 32"),
}
RACES = {
    "two warps store one fragment": f"if t < 64: fragment.store(out, (0, 0), {ZEROS})",
    "a wait is no barrier": "pipe.copy(0, 0); s[t] = 1; pipe.wait(); out[0, t] = s[79 - t]",
    "a write after the arrival": "bar.arrive(); s[t] = 1; bar.wait(); out[0, t] = s[79 - t]",
}


def arrays():
    return np.zeros((2, 80, 80), "f4")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_it_is_refused_despite_an_opt_out_and_a_trace_says_the_same(backend, mistake):
    body, *words = MISTAKES[mistake]
    source = FRAME.format(body)
    kernel = marked_kernel("simt", source, unsafe=True)[1, 80]
    with refusal(pg.RaceError, *words, "Nothing was launched.", at=source) as caught:
        kernel(*arrays())
    assert kernel.trace(*arrays()).findings[0].message == caught.value.message


@pytest.mark.parametrize("race", RACES)
def test_the_kernels_own_accesses_are_still_proved(sim, race):
    kernel = simt(FRAME.format(RACES[race]))[1, 80].options(arch="sm_75")
    with refusal(pg.RaceError, "two threads") as caught:
        kernel(*arrays())
    assert kernel.trace(*arrays()).findings[0].message == caught.value.message


def test_a_tile_index_that_each_thread_loads_for_itself_is_unproved(sim):
    simt(FRAME.format("pipe.copy(int(x[0, blockIdx.x]), 0)"))[2, 80].check(*arrays())
    with refusal(pg.UnprovedError, "name the same tile", "contents of x", "the same element"):
        simt(FRAME.format("pipe.copy(int(x[0, t]), 0)"))[2, 80].check(*arrays())


def test_a_large_ragged_gemm_is_proved_with_no_opt_out(sim):
    c, a, b = np.empty((5000, 3001), "f4"), np.empty((5000, 777), "f2"), np.empty((777, 3001), "f2")
    verdict = simt(GEMM)[(47, 79),].check(c, a, b)
    assert not verdict.unsafe_lines
    assert "between its wait and its release" in verdict.arguments[-1].reason


def test_threads_that_read_different_stages_get_different_values(sim):
    source = """
    def k(out: Mut, x: Tensor):
        pipe = pipeline(x, 4)
        pipe.copy(0)
        pipe.copy(1)
        a, b = pipe.wait(), pipe.wait()
        out[(a if threadIdx.x else b)[0] + threadIdx.x] = threadIdx.x
    """
    with refusal(pg.RaceError, "two threads write out[4]"):
        simt(source)[1, 8](np.zeros(16), np.arange(8))


@pytest.mark.parametrize(("limit", "checks"), [(64, 0), (65, 1)])
def test_a_read_of_a_stage_is_checked_only_if_it_may_fail(limit, checks):
    source = f"""
    def k(x: Tensor, at: Tensor[i32, (1,)]):
        for tile in pipeline(x, 64).tiles(range(1)):
            if 0 <= at[0] < {limit}:
                print(tile[at[0]])
    """
    compiled = simt(source)[1, 32].compile(np.zeros(64, "f4"), np.zeros(1, "i4"))
    assert compiled.cuda_kernel.count("watch.check(in_bounds") == checks
