"""The proof reaches as far with 64-bit integers, and with Numba's negative indices, as it does without."""

import re

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from playground.analysis import speculation
from playground.safety.proof.prover import prover_of
from support import cell, run, simt

from .corpus import CASES


def reach(case, text):
    """Whether the launch is proved, and whether that holds for its whole class."""
    plan, _ = cell(case.track, text)[case.geometry]._plan(case.arguments(), {})
    prover = prover_of(plan.build.source)
    if not prover.has_work:
        return True, True
    return prover.attempt(plan.geometry, plan.scalars).is_proved, not prover._for_launch.cache_info().misses


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_safe_kernel_is_proved_as_widely_in_64_bits(case, sim, monkeypatch):
    narrow, refuted = reach(case, case.text), speculation.refuted

    def nothing_fits(program, *launch):
        claims = (each for each in program.speculations.values() if each.claim == "fits in 32 bits")
        return frozenset(claims) or refuted(program, *launch)

    monkeypatch.setattr(speculation, "refuted", nothing_fits)
    marked = re.sub(rf"def {case.name}\(", r"@cuda.jit\n\g<0>", case.text)
    assert reach(case, marked if case.track == "simt" else case.text) >= narrow >= (True, False)


COMPACTION = """
    @cuda.jit
    def k(out, count, x):
        i = cuda.grid(1)
        if i < x.size and x[i] > 0:
            out[cuda.atomic.add(count, 0, 1)] = x[i]
"""


def test_numbas_compaction_is_proved(backend):
    x, out, count = np.arange(-60, 40), np.zeros(39, int), np.zeros(1, "i4")
    run(simt(COMPACTION)[4, 32], out, count, x)
    assert sorted(out) == list(range(1, 40))


def test_a_negative_ticket_is_a_fault_and_does_not_meet_another_from_the_end(backend):
    with refusal(pg.KernelFault, "out[-1]"):
        simt(COMPACTION)[4, 32](np.zeros(38, int), np.array([-1], "i4"), np.arange(-60, 40))


def test_a_negative_ticket_counts_from_the_end_where_no_proof_needs_it(backend):
    out, x = np.zeros(1), np.arange(5.0)
    run(
        simt("@cuda.jit\ndef k(out, c, x):\n out[0] = x[cuda.atomic.add(c, 0, 1)]")[1, 1],
        out,
        np.array([-2]),
        x,
    )
    assert out[0] == x[-2]


@pytest.mark.parametrize(("dtype", "step"), [("i32", 1 << 30), ("i64", 1 << 62)])
def test_a_loop_that_tests_after_its_step_may_still_wrap(dtype, step, sim):
    kernel = simt(f"""
        def k(out):
            at = {dtype}(threadIdx.x)
            while True:
                if at < 0:
                    out[0] = out.size
                    break
                at += {step}
                if at >= {step + 64}:
                    break
    """)
    with refusal(pg.RaceError, "two threads write out[0]"):
        kernel[1, 2].check(np.zeros(1))
