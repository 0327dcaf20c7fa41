"""Takes the screenshots in docs/images: `PYTHONPATH=tests python -m browser.screenshot`."""

import tempfile
from pathlib import Path

from browser.inspector import Inspector
from browser.lab import find_chromium, launch_chromium, running_lab
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"

SETUP = """\
%load_ext playground
import numpy as np
import playground as pg

x, y, z = np.ones((3, 1024), "f4")
a, c = np.ones((2, 40, 80), "f4")"""
THREADS = """\
%%simt vecadd(z, x, y)
@contract(block=256)
def vecadd(c: Disjoint[f32], a: Tensor[f32], b: Tensor[f32]):
    i = index_1d()
    if i < c.size:
        c[i] = a[i] + b[i]"""
TILES = """\
%%tile add(pg.partition(c, (16, 32)), a, a)
def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z))"""


def save_down_to_picture(cell, inspector, name):
    top, picture = cell.bounding_box(), inspector.root.locator(".pg-stage").bounding_box()
    clip = top | {"height": picture["y"] + picture["height"] - top["y"] + 2}
    cell.page.screenshot(path=IMAGES / name, clip=clip, style=".jp-cell-toolbar { display: none !important }")


def main():
    source = new_notebook(
        cells=[new_code_cell(text) for text in (SETUP, THREADS, TILES, "")],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    page = {"viewport": {"width": 1050, "height": 2400}, "device_scale_factor": 2}
    with (
        tempfile.TemporaryDirectory() as home,
        sync_playwright() as playwright,
        running_lab(Path(home)) as lab,
    ):
        browser = launch_chromium(playwright, find_chromium(playwright))
        with lab.open(browser, "pictures.ipynb", source, **page) as notebook:
            notebook.run_all()
            partition = Inspector(notebook.cell("%%tile"))
            cell = notebook.cell("%%simt")
            inspector = Inspector(cell)
            inspector.choose("Colour by", "warp")
            inspector.hover(4, 69, of=(8, 128))
            save_down_to_picture(cell, inspector, "first-look.png")
            notebook.use_dark_theme()
            partition.root.screenshot(path=IMAGES / "partition.png")


if __name__ == "__main__":
    main()
