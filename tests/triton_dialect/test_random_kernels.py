"""Seeded random kernels give what real Triton gives. RANDOM_TRITON_KERNELS sets how many run on a GPU."""

import os
from functools import partial

import pytest
from triton_dialect import peer
from triton_dialect.random_kernels import PROGRAMS, case

import playground as pg
from support import run_lowered, tile

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("seed", range(12))
def test_the_simulator_agrees_with_tritons_interpreter(seed, sim, tmp_path):
    pytest.importorskip("triton")
    made = case(seed, for_interpreter=True)
    theirs = peer.load(made.source, tmp_path / "peer.py", interpreted=True).kernel[(PROGRAMS,)]
    expected = made.outputs(partial(peer.in_interpreter, theirs))
    assert not made.differences(made.outputs(tile(made.source)[(PROGRAMS,)]), expected)


@pytest.mark.parametrize("seed", range(100, 106))
def test_lowering_keeps_the_meaning(seed, sim):
    made = case(seed)
    kernel = tile(made.source)[(PROGRAMS,)]
    assert not made.differences(made.outputs(partial(run_lowered, kernel)), made.outputs(kernel))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_TRITON_KERNELS", "16"))))
def test_a_gpu_and_the_simulator_agree_with_triton(seed, tmp_path):
    pytest.importorskip("triton")
    made = case(seed)
    theirs = peer.load(made.source, tmp_path / "peer.py").kernel[(PROGRAMS,)]
    expected, ours = made.outputs(partial(peer.on_gpu, theirs)), tile(made.source)[(PROGRAMS,)]
    for backend in ("gpu", "sim"):
        with pg.use(backend):
            assert not made.differences(made.outputs(ours), expected)
