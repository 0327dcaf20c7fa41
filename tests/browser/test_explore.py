"""`pg.explore` in JupyterLab: the sliders are moved by keyboard, and the page is read."""

import pytest
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "%load_ext playground\nimport numpy as np\nimport playground as pg\npg.use('sim')\nx = np.ones(96, 'f4')",
    "%%tile\ndef double(z: Partition, x):\n    z.store(2 * load_tile_like(x, z))",
    "pg.explore(double, pg.partition(x.copy(), 8), x, tile=[8, 16, 24, 32])",
]


@pytest.fixture(scope="module")
def notebook(chromium, lab):
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = list(map(new_code_cell, CELLS))
    with lab.open(chromium, "explore.ipynb", new_notebook(cells=cells, metadata=metadata)) as opened:
        opened.page.set_default_timeout(60_000)
        opened.run_all()
        yield opened


def test_the_picture_follows_the_slider_and_an_error_takes_its_place(notebook):
    cell = notebook.cell("pg.explore(")
    handle, output = cell.get_by_role("slider").first, cell.locator(".widget-output")
    pictures = output.locator(".pg-inspector")
    pictures.get_by_text("12 blocks").first.wait_for()

    handle.press("ArrowRight")
    pictures.get_by_text("6 blocks").first.wait_for()
    assert pictures.count() == 1

    handle.press("ArrowRight")
    output.get_by_text("power of two").first.wait_for()
    assert pictures.count() == 0

    handle.press("ArrowRight")
    pictures.get_by_text("3 blocks").first.wait_for()
    assert "power of two" not in output.inner_text()
    assert (notebook.outside_requests, notebook.script_errors) == ([], [])
