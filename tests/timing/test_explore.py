import ipywidgets
import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import simt
from timing.kernels import add, gather, vectors

Z, X, Y = vectors(200)
WIDGET = "application/vnd.jupyter.widget-view+json"

pytestmark = pytest.mark.usefixtures("sim")


def shown_widget(explorer):
    model = explorer.output.outputs[-1]["data"][WIDGET]["model_id"]
    return ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{model}", None)


def test_a_plain_launch_gets_sliders_that_start_where_it_is():
    explorer = pg.explore(gather[4, 64], Z, X, 200)
    assert explorer.settings == {"size": 200, "block": 64, "STEP": 1, "STRIDE": 1}
    explorer.sliders["block"].value = 32
    explorer.sliders["size"].value = 320
    assert (explorer.result.grid, explorer.result.block) == ((10, 1, 1), (32, 1, 1))
    assert explorer.result.writers("c").count.tolist() == [1] * 320
    assert not Z.any()


@pytest.mark.parametrize(
    "subject",
    [
        (add, pg.partition(Z, 128), X, Y),
        (add, lambda n, tile: (pg.partition(Z[:n], tile), X[:n], Y[:n])),
        (lambda n, tile: add.trace(pg.partition(Z[:n], tile), X[:n], Y[:n]),),
        (lambda n, tile: add(pg.partition(np.zeros(n, "f4"), tile), X[:n], Y[:n]),),
    ],
)
def test_each_form_redraws_and_closes_the_old_picture(subject):
    explorer = pg.explore(*subject, n=(1, 200), tile=[16, 64])
    first = shown_widget(explorer)
    explorer.sliders["n"].value = 150
    assert (explorer.result.grid[0], len(explorer.output.outputs)) == (10, 1)
    assert first.comm is None
    assert shown_widget(explorer).comm is not None


def test_errors_and_prints_show_in_place_and_go_away():
    def draw(tile):
        print("drawing", 48 // (tile - 1))
        return add.trace(pg.partition(Z, tile), X, Y)

    explorer = pg.explore(draw, tile=[1, 25, 32])
    assert explorer.output.outputs[-1]["ename"] == "ZeroDivisionError"
    explorer.sliders["tile"].value = 25
    printed, error = explorer.output.outputs
    assert (printed["text"], explorer.result) == ("drawing 2\n", None)
    assert "power of two" in "".join(error["traceback"])
    explorer.sliders["tile"].value = 32
    assert (explorer.error, explorer.result.grid[0]) == (None, 7)


def test_sliders_are_written_as_for_ipywidgets():
    own = ipywidgets.IntText(5)
    explorer = pg.explore(
        lambda a, b, c, d, e, tile, block, f=True: None,
        a=(0, 8, 2),
        b=(32, 64, 128),
        c=(0.0, 1.0),
        d=own,
        e=3,
        tile=(8, 40),
        block=[(8, 8), (32, 2)],
    )
    a, b, c, d, e, tile, block, f = explorer.sliders.values()
    assert (a.max, a.step, c.step, d, e.value, f.value) == (8, 2, 0.01, own, 3, True)
    assert [[value for _, value in each.options] for each in (b, tile, block)] == [
        [32, 64, 128],
        [8, 16, 32],
        [(8, 8), (32, 2)],
    ]


def test_a_viewer_with_no_kernel_gets_a_still_picture():
    data, _ = pg.explore(add, pg.partition(Z, 64), X, Y)._repr_mimebundle_()
    assert data.keys() == {WIDGET, "image/png", "text/plain"}
    assert data["text/plain"] == "Explorer(add, size=200, tile=64)"


def test_an_unknown_name_is_refused_at_once():
    with refusal(pg.LaunchError, "nothing called STRIDES", "Did you mean STRIDE?"):
        pg.explore(gather[4, 64], Z, X, 200, STRIDES=(1, 4))


def test_a_race_is_drawn_under_its_error():
    racy = simt("def racy(a, n):\n a[threadIdx.x % n] = threadIdx.x")
    explorer = pg.explore(lambda n: racy[1, 8](Z.copy(), n), n=[4, 8])
    error, picture = explorer.output.outputs
    assert (error["ename"], "image/png" in picture["data"]) == ("RaceError", True)
    explorer.sliders["n"].value = 8
    assert explorer.result.findings == []
