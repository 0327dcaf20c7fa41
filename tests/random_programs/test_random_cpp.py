"""Random C++ kernels mean to us what they mean to the machine's own compiler, and to NVRTC."""

import os
from functools import partial

import pytest

import playground as pg
from random_programs.cpp_peers import assert_same, kernel_of, on_host, outputs, through_nvrtc
from support import run_lowered

SEEDS = range(16)
SEEDS_ON_A_GPU = int(os.environ.get("RANDOM_CPP_KERNELS", "40"))
SEEDS_IN_A_COMPILATION = 10


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return on_host(SEEDS, tmp_path_factory.mktemp("random"))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_simulator_agrees_with_the_host_compiler(host, seed, capfd):
    expected, kernel = host(seed), kernel_of(seed)
    assert "runtime error" not in capfd.readouterr().err
    with pg.use("sim"):
        assert_same(outputs(kernel if seed % 2 else partial(run_lowered, kernel), seed), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(0, SEEDS_ON_A_GPU, SEEDS_IN_A_COMPILATION))
def test_the_simulator_and_our_code_agree_with_nvrtc(first):
    seeds = range(first, first + SEEDS_IN_A_COMPILATION)
    alone = through_nvrtc(seeds)
    for seed in seeds:
        expected, kernel = alone(seed), kernel_of(seed)
        for backend in ("sim", "gpu"):
            with pg.use(backend):
                assert_same(outputs(kernel, seed), expected)
