"""A proof is kept with its assumptions, is used only within them, and pays for itself in dropped checks."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import z3
from refusals import refusal

import playground as pg
from support import distinct, simt

from .corpus import CASES

STRIDED = "def k(out, step):\n for i in range(grid(1), out.size, step):\n  out[i] += 1"


@pytest.fixture
def solver():
    with mock.patch.object(z3.Solver, "check", autospec=True, side_effect=z3.Solver.check) as check:
        yield check


def test_other_sizes_of_one_class_call_no_solver(solver, sim):
    kernel = simt(STRIDED)
    kernel[3, 32](np.zeros(1001), 96)
    assert solver.called
    solver.reset_mock()
    for blocks, size in ((3, 1001), (3, 777), (5, 1023)):
        kernel[blocks, 32](np.zeros(size), 32 * blocks)
    assert not solver.called


def test_a_launch_outside_the_assumptions_is_proved_again(solver, backend):
    kernel, out = simt(STRIDED), np.zeros(1001)
    kernel[3, 32](out, 96)
    kernel[3, 32](out, 97)
    solver.reset_mock()
    kernel[3, 32](out, 97)
    assert not solver.called
    for geometry, step in (((3, 32), 64), ((3, 32), 95), ((4, 32), 96), ((3, 33), 96), (((3, 2), 32), 96)):
        with refusal(pg.RaceError):
            kernel[geometry](out, step)


def test_the_verdict_says_why_and_for_which_launches(sim):
    (case,) = (case for case in CASES if case.name == "halving_reduction")
    verdict = case.kernel().check(*case.arguments())
    reasons = {row.name: row.reason for row in verdict.arguments}
    assert reasons["x"] == "nobody writes it"
    assert reasons["s"].startswith("proved")
    assert "lines 6 and 11" in reasons["s"]
    assert "2 ≤ gridDim.x = out.shape[0] ≤ 1,024" in verdict.assumptions
    html = verdict._repr_mimebundle_()[0]["text/html"]
    assert all(text in html for text in (reasons["s"], verdict.convergence, verdict.assumptions[-1]))


def test_kernels_that_need_no_solver_do_not_load_it():
    code = (
        "import sys, numpy, support\n"
        "support.simt('def k(out):\\n out[grid(1)] = 1')[2, 32].check(numpy.zeros(64))\n"
        "sys.exit('z3' in sys.modules)"
    )
    environment = {"PYTHONPATH": ":".join(sys.path), "PLAYGROUND_BACKEND": "sim"}
    assert subprocess.run([sys.executable, "-c", code], env=environment, check=False).returncode == 0


def checks_in(kernel, *args):
    return kernel.compile(*args).cuda.count("watch.check(")


def test_a_bounds_check_is_dropped_only_for_launches_that_cannot_fail_it(backend):
    kernel = simt("def k(out, x):\n i = grid(1)\n if i < out.size:\n  out[i] = x[i]")[4, 32]
    out, x = np.zeros(100, "f4"), distinct(100)
    assert checks_in(kernel, out, x) == 0
    kernel(out, x)
    np.testing.assert_array_equal(out, x)
    assert checks_in(kernel, out, x[:99]) == 1
    with refusal(pg.KernelFault, "x[99] is out of range"):
        kernel(out, x[:99])


def test_an_index_from_memory_stays_checked_unless_it_is_clamped(sim):
    source = "def k(out: Disjoint, x, at):\n out[index_1d()] = x[{}]"
    arguments = np.zeros(64), np.zeros(7), np.zeros(64, "i4")
    assert checks_in(simt(source.format("at[grid(1)]"))[2, 32], *arguments) == 1
    assert checks_in(simt(source.format("at[grid(1)] % x.size"))[2, 32], *arguments) == 0


@pytest.mark.parametrize("body", ["pass", "return", "places = local.array(4, i32)"])
def test_a_kernel_that_does_nothing_compiles_for_a_launch(body):
    assert checks_in(simt(f"def k(x):\n {body}")[2, 32], np.zeros(4)) == 0
