"""Ownership beyond one tile for each block: several outputs, parts of a piece, and mapped partitions."""

import numpy as np
import pytest

import playground as pg
from support import distinct, run, run_lowered, tile

launches = pytest.mark.parametrize("launch", [run, run_lowered])


@launches
def test_several_outputs_with_different_pieces(launch, backend):
    kernel = tile("""
        def centre(y: Partition[f32], sums: Partition[f32], x: Tensor[f32]):
            rows = load_tile_like(x, y)
            sums.store(sum(rows, 1))
            y.store(rows - sum(rows, 1, keepdims=True))
    """)
    x = distinct((10, 50))
    y, sums = np.zeros_like(x), np.zeros(10, "f4")
    launch(kernel, pg.partition(y, (4, 64)), pg.partition(sums, 4), x)
    np.testing.assert_array_equal(sums, x.sum(1))
    np.testing.assert_array_equal(y, x - sums[:, None])


PARTS = """
    def k(z: Partition[f32], PARTS: Const[int]):
        for j in range(PARTS):
            z.store(z.load((0, j), (2, 32)) + 1000 * bid(1) + j + 1, (0, j))
"""


@launches
@pytest.mark.parametrize("width", [96, 70])
def test_parts_of_a_piece_never_reach_into_the_next(width, launch, backend):
    z = distinct((5, 250))
    piece, within = np.divmod(np.arange(250), width)
    expected = z + 1000 * piece + within // 32 + 1
    launch(tile(PARTS), pg.partition(z, (2, width)), 3)
    np.testing.assert_array_equal(z, expected)


def test_a_part_beyond_the_piece_is_a_fault(backend):
    with pytest.raises(pg.KernelFault, match=r"tile \(0, 3\) of the piece of z is out of range"):
        tile(PARTS)(pg.partition(distinct((2, 192)), (2, 96)), 4)


MARK = """
    def mark(z: Partition[i32]):
        for attempt in range(3):
            if bid(0) == attempt == 1:
                return
        z.store(z.load() + 100 * bid(0) + 10 * bid(1) + num_blocks(1))
"""


@launches
@pytest.mark.parametrize("schedule", [(2, None), (None, 4), (3, 2), (100, 100)], ids=str)
def test_a_mapped_partition_gives_the_same_result(schedule, launch, backend):
    z = np.zeros((18, 20), "i4")
    launch(tile(MARK), pg.partition(z, (4, 8)).map(*schedule))
    row, column = np.indices(z.shape)
    np.testing.assert_array_equal(z, np.where(row // 4 == 1, 0, row // 4 * 100 + column // 8 * 10 + 3))


def test_a_mapped_partition_sets_the_order_and_needs_no_opt_out(sim):
    kernel = tile("def fill(z: Partition[f32]):\n    z.store(1)")
    z = np.zeros((5, 3), "f4")
    banded = np.array([[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11], [12, 13, 14]])
    for blocks in (15, 4):
        pieces = pg.partition(z, (1, 1)).map(band=2, blocks=blocks)
        assert kernel.check(pieces).unsafe_lines == []
        assert kernel(pieces).grid == (blocks, 1, 1)
        np.testing.assert_array_equal(kernel.trace(pieces).writers("z").block, banded % blocks)


@pytest.mark.parametrize("bad", [0, -1, 1.5, "8"])
def test_a_bad_map_is_refused(bad):
    with pytest.raises(pg.LaunchError, match="band must be a positive integer"):
        pg.partition(np.zeros(8), 4).map(band=bad)


def test_a_map_shape_is_a_band():
    banded, shaped = np.zeros((12, 24), "i4"), np.zeros((12, 24), "i4")
    tile(MARK)(pg.partition(banded, (4, 8)).map(2, 4))
    assert tile(MARK)(pg.partition(shaped, (4, 8)).map((2, 1), 4)).grid == (4, 1, 1)
    assert (shaped == banded).all()
    with pytest.raises(pg.LaunchError, match="not a map shape"):
        pg.partition(shaped, (4, 8)).map((2,), 4)
