"""`pg.explore` in JupyterLab: the sliders are moved by keyboard, and the page is read."""

from browser.inspector import Inspector
from browser.lab import notebook_of

CELLS = [
    "%load_ext playground\nimport numpy as np\nimport playground as pg\nx = np.ones(96, 'f4')",
    "%%tile\ndef double(z: Partition, x):\n    z.store(2 * load_tile_like(x, z))",
    "pg.explore(double, pg.partition(x.copy(), 8), x, tile=[8, 16, 25, 32])",
]


def test_the_picture_follows_the_slider_in_the_chosen_view_and_an_error_takes_its_place(chromium, lab):
    with lab.open(chromium, "explore.ipynb", notebook_of(CELLS)) as notebook:
        notebook.run_all()
        cell = notebook.cell("pg.explore(")
        handle, output = cell.get_by_role("slider").first, cell.locator(".widget-output")

        def slide_until(text):
            handle.press("ArrowRight")
            output.get_by_text(text).first.wait_for()

        def chosen_view():
            return output.get_by_role("tab", selected=True).inner_text().lower()

        assert "12 blocks" in Inspector(cell).open("memory").text("title")
        slide_until("double: 6 blocks")
        assert (output.locator(".pg-inspector").count(), chosen_view()) == (1, "memory")

        # The browser has this frame already, and needs nothing from the kernel to go back to it.
        Inspector(cell).open("ownership").open("partition").open("ownership")
        slide_until("power of two")
        assert output.locator(".pg-inspector").count() == 0

        slide_until("double: 3 blocks")
        assert ("power of two" in output.inner_text(), chosen_view()) == (False, "ownership")
        assert (notebook.outside_requests, notebook.script_errors) == ([], [])
