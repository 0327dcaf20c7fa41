import numpy as np
import pytest
from refusals import refusal
from timing.kernels import add, gather, vecadd, vectors

import playground as pg
from support import simt

Z, X, Y = vectors()
SIZES = [256, 4096]


def cut(n):
    z, x, y = vectors(n)
    return pg.partition(z, 128), x, y


def column(found, name):
    return [row[name] for row in found.data]


FORMS = {
    "a maker": lambda: pg.sweep(add, cut, n=SIZES),
    "a maker and bare values": lambda: pg.sweep(add, cut, np.array(SIZES)),
    "values first": lambda: pg.sweep(add, SIZES, cut),
    "general names": lambda: pg.sweep(add, sizes=SIZES, args=cut),
    "a dict of values": lambda: pg.sweep(add, cut, {"n": SIZES}),
    "fixed arguments": lambda: pg.sweep(add, *cut(1000), size=SIZES),
    "made-up arguments": lambda: pg.sweep(add, sizes=SIZES),
    "a name and its values": lambda: pg.sweep(add, cut, "n", SIZES),
    "a function that launches": lambda: pg.sweep(lambda n: vecadd(*vectors(n)), SIZES),
    "a function that times": lambda: pg.sweep(lambda size: add.time(*cut(size)), sizes=SIZES),
    "a function that sets up": lambda: pg.sweep(lambda n: (add, cut(n)), n=iter(SIZES)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_sweep_a_size(backend, form):
    found = FORMS[form]()
    assert (column(found, found.parameters[0]), found.backend) == (SIZES, backend)
    assert column(found, "bytes_moved") == [12 * n for n in SIZES]
    assert set(column(found, "name")) <= {"add", "vecadd"}


def test_contenders_are_checked_at_every_point(backend):
    found = pg.sweep({"tiles": add, "threads": vecadd, "numpy": np.add}, cut, n=SIZES)
    assert column(found, "name") == ["tiles", "threads", "numpy"] * 2
    with refusal(pg.MeasurementError, "disagree"):
        pg.sweep({"tiles": add, "wrong": lambda x, y: x + y + (x.size > 256)}, cut, n=SIZES)


def test_tile_shapes_and_options_combine_and_a_refused_one_is_listed(backend):
    z, x, y = (array.reshape(64, 64) for array in vectors(4096))
    found = pg.sweep(add, pg.partition(z, (8, 8)), x, y, tile=[(64, 1), (3, 5), (2, 32)], warps=[1, 2])
    assert column(found, "sector_bytes") == [8 * 49152] * 2 + [49152] * 2
    assert [each.settings for each in found.refused] == [{"tile": (3, 5), "warps": w} for w in (1, 2)]
    assert "power of two" in found.refused[0].reason
    assert not z.any()


def test_a_constant_of_the_cell_is_swept_with_those_made_from_it(sim):
    found = pg.sweep(gather[4, 256], *vectors(1024)[:2], 1024, STRIDE=[1, 2, 8])
    assert [point.timing.work.traffic[0].count for point in found.points] == [128, 256, 1024]
    assert gather[4, 256].time(*vectors(1024)[:2], 1024).work.traffic[0].count == 128


def test_a_constant_of_the_notebook_reaches_helpers_in_other_cells_and_stays_as_it_was(sim):
    notebook = {"STRIDE": 1}
    simt("def place(i):\n return i * STRIDE", notebook)
    kernel = simt("def k(c: Disjoint, a):\n i = index_1d()\n c[i] = a[place(i)]", notebook)
    found = pg.sweep(kernel[1, 32], Z[:32], X, STRIDE=[1, 8])
    assert (column(found, "sector_bytes"), notebook["STRIDE"]) == ([256, 1152], 1)


def test_the_grid_and_a_length_argument_follow_the_size_and_the_block(sim):
    found = pg.sweep(gather[4, 256], Z, X, 1000, size=[64, 50_000], block=[32, 512])
    assert column(found, "bytes_moved") == pytest.approx([8 * 64] * 2 + [8 * 50_000] * 2, rel=1e-3)


def test_a_huge_size_needs_no_simulation(sim):
    found = pg.sweep(vecadd, lambda n: tuple(np.empty((3, n), "f4")), n=[2**10, 2**27])
    assert (column(found, "flops"), column(found, "launch_bound")) == ([2**10, 2**27], [True, False])


def test_the_progress_bar_counts_the_points_and_goes_away(sim, capsys):
    pg.sweep(add, cut, n=SIZES, progress=True)
    *_, last_step, blank, end = capsys.readouterr().err.split("\r")
    assert last_step == "█" * 10 + "░" * 10 + " 1 of 2 done, now n=4096"
    assert (blank.strip(), end) == ("", "")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "nothing to sweep over"),
        ({"size": []}, "size has no values"),
        ({"wraps": [1]}, "Did you mean warps?"),
        ({"size": [8], "metric": "speed"}, "not a metric"),
        ({"size": [-1]}, "at least 1"),
        ({"block": [32]}, "add has no block"),
    ],
)
def test_mistakes_in_the_call_are_explained(sim, values, words):
    with refusal(pg.LaunchError, words):
        pg.sweep(add, *cut(100), **values)
