"""The simulator is a second line of defence: it says so if it sees a race in a launch that was proved."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from playground.safety.proof.prover import Prover
from support import simt, tile

RACY = {
    "a race": (simt, "def k(out):\n out[threadIdx.x // 2] = out.size", (1, 8), "two threads write out[0]"),
    "a divergent barrier": (simt, "def k(out):\n if threadIdx.x < 3: syncthreads()", (1, 8), "divergent"),
    "a race between tiles": (
        tile,
        "def k(out):\n store(out, 0, ones(4) * bid(0))",
        2,
        "two blocks write out[0]",
    ),
    "a race beside an opt-out": (
        simt,
        "def k(out):\n with unsafe():\n  out[7] = 1\n out[0] = out.size",
        (1, 8),
        "two threads write out[0]",
    ),
}


@pytest.mark.parametrize("verb", ["__call__", "trace", "time"])
@pytest.mark.parametrize(("make", "source", "geometry", "words"), RACY.values(), ids=RACY)
def test_a_race_in_a_proved_launch_is_blamed_on_the_proof(
    make, source, geometry, words, verb, sim, monkeypatch
):
    monkeypatch.setattr(Prover, "_candidates", lambda *_: [])
    kernel = make(source)[geometry]
    kernel.check(np.zeros(8, "f4"))
    with refusal(pg.RaceError, "the proof was wrong", words, "report it"):
        getattr(kernel, verb)(np.zeros(8, "f4"))


@pytest.mark.parametrize(("make", "source", "geometry", "words"), RACY.values(), ids=RACY)
def test_a_trace_lists_the_race_of_a_launch_that_is_not_proved(make, source, geometry, words, sim):
    messages = [finding.message for finding in make(source)[geometry].trace(np.zeros(8, "f4")).findings]
    assert any(words in message for message in messages)
    assert not any("proof" in message for message in messages)


def test_dynamic_arrays_that_overlap_only_for_some_data_are_an_error_and_not_the_proofs(sim):
    kernel = simt("""
        def k(out, x):
            counts, sums = shared.array(0, i32), shared.array(0, f32)
            counts[0] = 1
            sums[x[0]] = 2
            out[0] = counts[0]
    """)[1, 1, 0, 8]
    kernel(np.zeros(1), np.ones(1, "i4"))
    with refusal(pg.RaceError, "the two arrays overlap") as caught:
        kernel(np.zeros(1), np.zeros(1, "i4"))
    assert "proof" not in str(caught.value)
