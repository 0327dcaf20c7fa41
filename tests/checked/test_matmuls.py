"""Claims survive all that lowering does to a matmul: pipelines, producer warps, schedules and padding."""

import numpy as np
import pytest

import playground as pg
from support import run_lowered, tile

from .random_launches import races

LOOP = """
def k(c, a, b, rows):
    total = zeros((SIDE, 64), f32)
    for step in range(cdiv(a.shape[1], 64)):
        total = mma(load(a, (bid(0), step), (SIDE, 64)), load(b, (step, bid(1)), (64, 64)), total)
"""
ENDINGS = {
    "tiles": "    store(c, (rows[bid(0) * SIDE] // SIDE, bid(1)), total)",
    "rows": "    scatter(c, (load(rows, (bid(0),), (SIDE,))[:, None], bid(1) * 64 + arange(64)), total)",
}


@pytest.mark.parametrize("way", ["lowered", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("ending", "side", "options"),
    [("tiles", 128, {}), ("rows", 64, {}), ("rows", 48, {}), ("tiles", 64, {"split": 2})],
)
def test_a_matmul_that_scatters_its_rows(ending, side, options, way):
    kernel = tile(LOOP + ENDINGS[ending], {"SIDE": side}).options(**options)[2, 2]
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 3, shape).astype("f2") for shape in ((2 * side, 256), (256, 128)))
    c, rows = np.zeros((2 * side, 128), "f4"), np.roll(np.arange(2 * side, dtype="i4"), side)
    launch = run_lowered if way == "lowered" else type(kernel).__call__
    with pg.use("gpu" if way == "gpu" else "sim"):
        assert not races(launch, kernel, c, a, b, rows)
        np.testing.assert_array_equal(c[rows], a.astype("f4") @ b)
        rows[side] = rows[0]
        assert races(launch, kernel, c, a, b, rows)
