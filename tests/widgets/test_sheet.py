import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from playground.widgets.inspector.regions import borders, rectangles
from playground.widgets.inspector.sheet import NOBODY, around, lay_out, whole, zoom_sizes

ROOM = (56, 0, 824, 340)

planes_of_ids = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(-1, 2)
)
any_shape = st.lists(st.sampled_from([1, 2, 3, 7, 13, 31, 64, 100, 1000, 10**6]), max_size=4).map(tuple)
quick = settings(deadline=None, derandomize=True)


def sheet_of(shape, tile=None):
    return lay_out(shape, whole(shape, tile), ROOM)


@quick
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


@quick
@given(array_shapes(min_dims=0, max_dims=4, max_side=8))
def test_a_small_array_shows_every_element_in_numpy_order(shape):
    values, sheet = np.arange(np.prod(shape, dtype=int)).reshape(shape), sheet_of(shape)
    cells = sheet.fold(sheet.sample(values))
    np.testing.assert_array_equal(cells[cells != NOBODY], values.ravel())


@quick
@given(any_shape)
def test_any_shape_fits_the_page(shape):
    sheet = sheet_of(shape)
    assert np.prod(sheet.extent) <= 160_000
    assert max(right for _, _, right, _ in sheet.planes) <= ROOM[2] + 0.01
    assert sheet.bottom < 700


@quick
@given(any_shape, st.randoms())
def test_zoom_keeps_the_element_in_view_and_ends_with_room_for_a_thread_in_each_cell(shape, random):
    element, outer = [random.randrange(size) for size in shape], whole(shape, None)
    for sizes in zoom_sizes(outer):
        sheet = lay_out(shape, around(outer, element, sizes), ROOM)
        assert sheet.holding(np.array(element, int).reshape(-1, 1)).sum() == 1
    assert not sheet.is_overview
    assert sheet.cell_width >= 24


@pytest.mark.parametrize(("length", "columns"), [(5, 5), (33, 32), (300, 64), (1024, 128)])
def test_a_vector_wraps_at_whole_warps(length, columns):
    assert sheet_of((length,)).columns == columns


def test_padding_lies_beyond_the_edge_and_belongs_to_the_edge_tiles():
    sheet = sheet_of((3, 5), (2, 4))
    np.testing.assert_array_equal(sheet.inside()[0], np.pad(np.ones((3, 5), bool), ((0, 1), (0, 3))))
    np.testing.assert_array_equal(sheet.tile_ids((2, 4))[0], np.kron([[0, 1], [2, 3]], np.ones((2, 4))))


def test_an_overview_keeps_its_proportions_and_a_lone_mark_between_samples():
    sheet, counts = sheet_of((1000, 1000)), np.ones((1000, 1000), int)
    counts[41, 7] = 0
    assert sheet.steps == (4, 4)
    assert np.argwhere(sheet.anywhere(counts, 0, 0)).tolist() == [[0, 10, 1]]
