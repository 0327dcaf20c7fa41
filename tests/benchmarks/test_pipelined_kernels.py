"""The pipelined benchmarks are right, and build well for every target. Nothing is timed here."""

import numpy as np
import pytest

from benchmarks import pipelines
from needs import needs_nvrtc
from support import distinct


def test_the_copy_and_the_gemm_agree_with_numpy(backend):
    x, out = distinct(10_001), np.zeros(10_001, "f4")
    length, stages, tiles = pipelines.COPY_SHAPES[0]
    pipelines.copy_launch(x.size, length, tiles)(out, x, length, stages, tiles)
    np.testing.assert_array_equal(out, x)
    a, b, c = distinct((130, 72), "f2") % 3, distinct((72, 136), "f2") % 5, np.zeros((130, 136), "f2")
    pipelines.gemm_launch(*c.shape)(c, a, b, *pipelines.GEMM_SHAPES[0])
    np.testing.assert_array_equal(c, a @ b)


@needs_nvrtc
@pytest.mark.parametrize("arch", pipelines.PATHS.values())
def test_the_gemm_takes_the_fast_path_without_spills(arch):
    compiled = pipelines.gemm.compile(*np.zeros((3, 128, 128), "f2"), *pipelines.GEMM_SHAPES[0], arch=arch)
    assert (compiled.notes, compiled.spill_bytes) == ((), 0)
