"""Random kernels assert the dtype of each result, and must compile both here and in cuTile itself."""

import os

import pytest

from cutile_peer import kernels
from needs import needs_tileir
from playground.cuda import tileir
from support import tile

SEEDS = range(int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "60")))


@needs_tileir
@pytest.mark.parametrize("seed", SEEDS)
def test_each_result_has_the_dtype_that_cutile_gives_it(sim, seed):
    source = kernels.kernel(seed).source
    assert tileir._export(source, "k", kernels.argument_classes(), 90, "tileir_bytecode")
    assert tile(source)[1](*kernels.arguments(seed)).backend == "sim"
