"""Numba's random numbers, against Numba's own generator, which also runs on the CPU."""

import numpy as np
import pytest
from numba_peer import import_cuda
from refusals import refusal

import playground as pg
from support import run, simt

numbas = import_cuda("random")


def numbas_states(count, seed, start=0):
    numbas.init_xoroshiro128p_states_cpu(states := np.empty(count, numbas.xoroshiro128p_dtype), seed, start)
    return states


@pytest.mark.parametrize(("count", "seed", "start"), [(0, 1, 0), (1, 0, 0), (300, 42, 0), (5, 2**63 - 1, 11)])
def test_the_states_are_numbas(sim, count, seed, start):
    ours = pg.create_xoroshiro128p_states(count, seed=seed, subsequence_start=start).to_host()
    assert ours.tolist() == numbas_states(count, seed, start).tolist()


def test_the_streams_are_numbas(backend):
    names = [f"xoroshiro128p_{kind}_float{bits}" for kind in ("uniform", "normal") for bits in (32, 64)]
    draws = "".join(f"\n        out[i, j, {at}] = {name}(states, i)" for at, name in enumerate(names))
    kernel = simt(
        f"from numba.cuda.random import {', '.join(names)}\n@cuda.jit\ndef k(out, states):\n"
        f"    i = cuda.grid(1)\n    for j in range(out.shape[1]):{draws}"
    )
    ours, theirs = pg.create_xoroshiro128p_states(40, 7), numbas_states(40, 7)
    run(kernel[2, 20], out := np.zeros((40, 3, 4)), ours)
    expected = np.array(
        [[[getattr(numbas, n)(theirs, i) for n in names] for _ in range(3)] for i in range(40)]
    )
    assert (out[..., :2] == expected[..., :2]).all()
    np.testing.assert_allclose(out[..., 2:], expected[..., 2:], 1e-5, 1e-6)
    assert ours.to_host().tolist() == theirs.tolist()


def test_threads_that_share_a_state_race(sim):
    kernel = simt(
        "def k(out, states):\n    out[grid(1)] = xoroshiro128p_uniform_float32(states, threadIdx.x)"
    )
    with refusal(pg.RaceError, "states["):
        kernel[2, 4](np.zeros(8), pg.create_xoroshiro128p_states(8, 1))
    with refusal(pg.CompileError, "pg.create_xoroshiro128p_states"):
        kernel[1, 4](np.zeros(8), np.zeros(8))


@pytest.mark.gpu
def test_numbas_own_device_array_of_states():
    states, kernel = (
        numbas.create_xoroshiro128p_states(8, seed=3),
        simt("def k(out, states):\n    out[grid(1)] = xoroshiro128p_uniform_float64(states, grid(1))"),
    )
    kernel[1, 8](out := np.zeros(8), states)
    theirs = numbas_states(8, 3)
    assert out.tolist() == [numbas.xoroshiro128p_uniform_float64(theirs, i) for i in range(8)]
    assert states.copy_to_host().tolist() == theirs.tolist()
