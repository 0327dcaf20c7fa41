"""The first tutorial, run in JupyterLab. What its pictures say is checked against traces made here."""

from pathlib import Path

import nbformat
import numpy as np
import pytest
from browser.inspector import Inspector, facts
from nbformat.v4 import new_code_cell
from widgets.kernels import add_trace, scatter_trace

import playground as pg
from playground.lang import Disjoint, Tensor, contract, f32, index_1d
from playground.widgets.palette import OWNER_COLOURS

TUTORIAL = Path(__file__).parents[2] / "notebooks" / "01_first_look.ipynb"
WRAPPED = (8, 128)

MORE_CELLS = [
    "add.trace(pg.partition(np.zeros((1024, 1024), 'f4'), (32, 32)), *[big_x.reshape(1024, 1024)] * 2)",
    "%%simt --unsafe\ndef scatter(out, places):\n    out[places[index_1d()]] = 1.0  # <img src=x>",
    "scatter[1, 4].trace(np.zeros(4, 'f4'), np.array([0, 2, 2, 3], 'i4'))",
]


@pg.simt
@contract(block=256)
def vecadd(c: Disjoint[f32], a: Tensor[f32], b: Tensor[f32]):
    i = index_1d()
    if i < c.size:
        c[i] = a[i] + b[i]


@pytest.fixture(scope="module")
def notebook(chromium, lab):
    tutorial = nbformat.read(TUTORIAL, as_version=4)
    for cell in tutorial.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    tutorial.cells += map(new_code_cell, MORE_CELLS)
    with lab.open(chromium, TUTORIAL.name, tutorial) as opened:
        opened.run_all()
        # The page stops moving once its last picture is drawn.
        Inspector(opened.cell(MORE_CELLS[-1]))
        yield opened


def test_the_partition_names_its_tiles_and_the_compilers_threads(notebook):
    inspector = Inspector(notebook.cell("add.trace(pg.partition(z, 128)"))
    writers = add_trace(1024, 128).writers("z")
    assert inspector.labels() == [f"tile {n} · block {n}" for n in range(8)]
    for element in (0, 133, 1023):
        inspector.hover(*divmod(element, 128), of=WRAPPED)
        assert inspector.reading() == facts(writers, element)
    close_up = inspector.root.locator(".pg-close-up .pg-label-owner").all_text_contents()
    assert close_up == [str(thread) for thread in writers.thread[992:]]


def test_a_ragged_partition_shows_padding_beyond_the_edge(notebook):
    inspector = Inspector(notebook.cell("add.trace(pg.partition(c, (16, 32))"))
    inspector.hover(39, 70, of=(40, 80))
    assert inspector.reading() == facts(add_trace((40, 80), (16, 32)).writers("z"), 39, 70)
    inspector.hover(20, 85, of=(40, 80))
    assert inspector.text("readout").strip() == "z[20, 85] is outside the array: padding of tile (1, 2)."
    assert inspector.colour(20, 85, of=(40, 80)) is None


@pytest.mark.parametrize(("colouring", "owned"), [("block", 256), ("warp", 32), ("thread", 1)])
def test_colouring_and_hover_agree_with_the_trace(notebook, colouring, owned):
    inspector = Inspector(notebook.cell("%%simt vecadd"))
    writers = vecadd.trace(*np.zeros((3, 1024), "f4")).writers("c")
    ids = {"block": writers.block, "warp": writers.thread // 32, "thread": writers.thread}[colouring]
    inspector.choose("Colour by", colouring)
    inspector.hover(*divmod(581, 128), of=WRAPPED)
    assert inspector.reading() == facts(writers, 581)
    assert f"this {colouring}'s {owned} element" in inspector.text("readout")
    for element in (69, 581, 582, 700, 1000):
        cell = divmod(element, 128)
        assert inspector.colour(*cell, of=WRAPPED) == OWNER_COLOURS[ids[element] % len(OWNER_COLOURS)]
        is_lit = inspector.colour(*cell, of=WRAPPED, canvas="lit") is not None
        assert is_lit == (element // owned == 581 // owned)


def test_the_keyboard_does_all_that_the_pointer_does(notebook):
    inspector = Inspector(notebook.cell("add.trace(pg.partition(c, (16, 32))"))
    inspector.button("Array", "x").press("Enter")
    inspector.root.locator(".pg-caption", has_text="x (40").wait_for()
    notebook.page.mouse.move(0, 0)
    inspector.plot.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight"):
        notebook.page.keyboard.press(key)
    assert " is read by " in inspector.text("readout")
    assert inspector.reading() == facts(add_trace((40, 80), (16, 32)).readers("x"), 2, 1)
    inspector.choose("Array", "z")


def test_every_one_of_a_million_elements_can_be_read(notebook):
    inspector = Inspector(notebook.cell("big_x.reshape"))
    writers = add_trace((1024, 1024), (32, 32)).writers("z")
    inspector.hover(700, 300, of=(1024, 1024))
    (row, column), *_ = reading = inspector.reading()
    assert (row, column) == pytest.approx((700, 300), abs=6)
    assert reading == facts(writers, row, column)
    inspector.plot.press("End")
    assert inspector.reading() == facts(writers, 1023, 1023)


def test_a_race_is_marked_and_its_source_stays_text(notebook):
    inspector = Inspector(notebook.cell("scatter[1, 4]"))
    (race,) = scatter_trace(4, [0, 2, 2, 3]).findings
    assert race.message in inspector.text("finding")
    assert "<img src=x>" in inspector.text("finding")
    inspector.hover(0, 1, of=(1, 4))
    assert inspector.text("readout").strip() == "out[1] is never written."
    inspector.hover(0, 2, of=(1, 4))
    assert inspector.text("readout").startswith("out[2] is written 2 times; the lowest is block 0, thread 1:")


def test_errors_timing_and_code_appear_under_their_cells(notebook):
    assert "OwnershipError" in notebook.cell("add(pg.partition(z, 128), z, y)").inner_text()
    assert "KernelFault" in notebook.cell("%%simt unguarded").inner_text()
    assert notebook.cell("add.time(").locator(".jp-OutputArea img").count() == 1
    assert notebook.cell("%%simt vecadd").locator(".pg-compiled details[open] pre").is_visible()


def test_text_follows_the_theme(notebook):
    caption = Inspector(notebook.cell("%%simt vecadd")).root.locator(".pg-caption")
    redness = "(node) => +getComputedStyle(node).color.match(/\\d+/)[0]"
    assert caption.evaluate(redness) < 64
    notebook.use_dark_theme()
    assert caption.evaluate(redness) > 192


def test_nothing_is_fetched_from_outside_and_no_script_fails(notebook):
    assert notebook.outside_requests == []
    assert notebook.script_errors == []
