"""The claims find a race in just those launches in which the simulator finds one."""

import os
from functools import partial

import pytest

import playground as pg
from needs import needs_nvrtc
from support import run_lowered

from .random_launches import RandomKernel, races


def assert_verdicts_agree(seed, launches, other_way):
    made = RandomKernel(seed)
    for number in range(launches):
        is_planted = bool(number % 2)
        arguments = made.arguments(1000 * seed + number, is_planted)
        with pg.use("sim"):
            assert races(made.kernel, *arguments) == is_planted, (number, made.source)
        assert races(partial(other_way, made.kernel), *arguments) == is_planted, (number, made.source)


@pytest.mark.parametrize("seed", range(16))
def test_the_final_program_agrees_with_the_simulator(seed):
    assert_verdicts_agree(seed, 4, run_lowered)


@needs_nvrtc
@pytest.mark.parametrize("seed", [2, 4, 6])
def test_the_claims_compile(seed, sim):
    made = RandomKernel(seed)
    plan, _ = made.kernel._checked_plan(made.arguments(0, with_a_race=False), {})
    assert "atom.global.max" in plan.build.binary.ptx.replace(".cta", "")


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_CHECKED_KERNELS", "40"))))
def test_a_gpu_agrees_with_the_simulator(seed):
    with pg.use("gpu"):
        assert_verdicts_agree(seed, 26, lambda kernel, *arguments: kernel(*arguments))
