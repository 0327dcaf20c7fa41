import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from playground.widgets.inspector.regions import borders, rectangles
from playground.widgets.inspector.sheet import LEFT_MARGIN, NOBODY, PLOT_WIDTH, lay_out

planes_of_ids = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(-1, 2)
)


@settings(deadline=None)
@given(planes_of_ids)
def test_rectangles_cover_each_owned_cell_once(ids):
    repainted, coats = np.full_like(ids, NOBODY), np.zeros_like(ids)
    for left, top, right, bottom, owner in rectangles(ids):
        repainted[top:bottom, left:right] = owner
        coats[top:bottom, left:right] += 1
    np.testing.assert_array_equal(repainted, ids)
    np.testing.assert_array_equal(coats, ids != NOBODY)


def test_borders_run_between_owners_and_around_them():
    ids = np.array([[0, 0, 1], [0, 0, 1]], np.int32)
    lines = {tuple(line) for line in borders(ids)[:, :4].tolist()}
    assert lines == {(0, 0, 3, 0), (0, 2, 3, 2), (0, 0, 0, 2), (2, 0, 2, 2), (3, 0, 3, 2)}


@settings(deadline=None)
@given(array_shapes(min_dims=0, max_dims=4, max_side=8))
def test_a_small_array_shows_every_element_in_numpy_order(shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    cells = lay_out(shape, None, most_cells=10_000).sample(values)
    np.testing.assert_array_equal(cells[cells != NOBODY], values.ravel())


@settings(deadline=None)
@given(st.lists(st.sampled_from([1, 2, 3, 7, 13, 31, 64, 100, 1000, 10**6]), max_size=4).map(tuple))
def test_any_shape_fits_the_page(shape):
    sheet = lay_out(shape, None, most_cells=10**6)
    assert np.prod(sheet.extent) <= 10**6
    assert (
        max(x for x, _ in sheet.origins) + sheet.columns * sheet.cell_width <= LEFT_MARGIN + PLOT_WIDTH + 0.01
    )
    assert sheet.height < 700


@pytest.mark.parametrize(("length", "columns"), [(5, 5), (33, 32), (300, 64), (1024, 128), (2**20, 2048)])
def test_a_vector_wraps_at_whole_warps(length, columns):
    assert lay_out((length,), None, most_cells=2**20).columns == columns


def test_padding_lies_beyond_the_edge_and_belongs_to_the_edge_tiles():
    sheet = lay_out((3, 5), (2, 4), most_cells=100)
    np.testing.assert_array_equal(sheet.inside()[0], np.pad(np.ones((3, 5), bool), ((0, 1), (0, 3))))
    np.testing.assert_array_equal(sheet.tile_ids((2, 4))[0], np.kron([[0, 1], [2, 3]], np.ones((2, 4))))


def test_an_overview_keeps_its_proportions_and_a_lone_mark_between_samples():
    sheet = lay_out((100, 100), None, most_cells=1000)
    lone = np.zeros((100, 100), bool)
    lone[41, 7] = True
    assert sheet.steps == (4, 4)
    assert np.argwhere(sheet.anywhere(lone)).tolist() == [[0, 10, 1]]
