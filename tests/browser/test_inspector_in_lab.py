"""Every view, driven in JupyterLab. What the page says is checked against traces made here, and NumPy."""

import re

import numpy as np
import pytest
from browser.inspector import Inspector, facts, reading
from browser.lab import notebook_of
from widgets.examples import (
    DIVERGENT,
    LARGE_ADD,
    MAPPED,
    MATMUL,
    REVERSE,
    SETUP,
    STRIDED,
    TRANSPOSE,
    TREE,
    VECADD,
)

REFUSED = REVERSE.given(REVERSE.arguments, kernel="reverse[1,64]")
LAUNCHED = (VECADD, DIVERGENT, REFUSED)
TRACED = (MATMUL, MAPPED, LARGE_ADD, STRIDED, TRANSPOSE, TREE, REVERSE)


@pytest.fixture(scope="module")
def notebook(chromium, lab):
    cells = [f"%load_ext playground\n{SETUP}", *(each.cell("") for each in LAUNCHED)]
    cells += [each.cell() for each in TRACED]
    with lab.open(chromium, "views.ipynb", notebook_of(cells, may_fail=cells[2:4])) as opened:
        opened.run_all()
        # The page stops moving once its last picture is drawn.
        inspector_of(opened, TRACED[-1])
        yield opened


def cell_of(notebook, example):
    return notebook.cell(f"%%{example.track} {example.kernel}")


def inspector_of(notebook, example):
    return Inspector(cell_of(notebook, example))


def test_only_the_views_that_apply_are_offered(notebook):
    assert inspector_of(notebook, MATMUL).tabs() == ["Partition", "Ownership", "Memory", "Code"]
    assert inspector_of(notebook, VECADD).tabs() == ["Ownership", "Memory", "Steps", "Code"]
    assert inspector_of(notebook, REVERSE).tabs() == ["Ownership", "Memory", "Steps", "Race", "Code"]
    assert cell_of(notebook, VECADD).locator(".pg-compiled details[open] > pre").is_visible()


def test_partition_follows_a_chosen_tile_through_its_loop(notebook):
    inspector, padded = inspector_of(notebook, MATMUL), (192, 256)
    assert "padding of tile (2, 3)" in inspector.hover("Tiles of c", 185, 250, padded)
    (row, column), *_ = found = reading(inspector.hover("Tiles of c", 150, 80, padded))
    assert found == facts(MATMUL.trace().writers("c"), row, column)
    inspector.click()
    for step in (3, 1):
        inspector.set("Loop step", step)
        deeds = [label.split(";")[0] for label in inspector.labels() if re.match(r"block \d+ [rw]", label)]
        tiles = ["writes tile (2, 1)", f"reads tile (2, {step})", f"reads tile ({step}, 1)"]
        assert deeds == [f"block {found[1]} {tile}" for tile in tiles]


def test_a_mapped_partition_names_its_owners_and_follows_each_piece(notebook):
    inspector, blocks = inspector_of(notebook, MAPPED), MAPPED.trace().writers("y").block[::16, ::16]
    owners = [label for label in inspector.labels() if re.fullmatch(r"block \d", label)]
    assert owners == [f"block {block}" for block in blocks.ravel()]
    inspector.hover("Tiles of y", 1, 3, (3, 4))
    inspector.click()
    assert f"block {blocks[1, 3]} reads tile (3, 1)" in inspector.labels()


@pytest.mark.parametrize(("colouring", "owned"), [("block", 256), ("warp", 32), ("lane", 1)])
def test_ownership_lights_the_owner_of_an_element(notebook, colouring, owned):
    inspector, wrapped = inspector_of(notebook, VECADD).open("Ownership"), (8, 128)
    inspector.choose("Colour by", colouring)
    readout = inspector.hover("Elements of c", *divmod(581, 128), wrapped)
    assert reading(readout) == facts(VECADD.trace().writers("c"), 581)
    assert "at line 6" in readout
    first = 581 // owned * owned
    assert inspector.unveiled("Elements of c", wrapped) == list(range(first, first + owned))
    assert inspector.rings() >= 1


def test_idle_threads_are_shown(notebook):
    inspector = inspector_of(notebook, STRIDED).open("Ownership")
    assert "8 threads write none of it" in inspector.text("caption")
    assert inspector.hover("Threads", 0, 56, (1, 64)).endswith(
        "thread 56, warp 1, lane 24, writes none of c."
    )
    inspector.hover("Threads", 0, 55, (1, 64))
    assert inspector.unveiled("Elements of c", (4, 32)) == [119]


def test_zoom_goes_from_a_million_elements_to_their_lanes(notebook):
    inspector, writers = inspector_of(notebook, LARGE_ADD).open("Ownership"), LARGE_ADD.trace().writers("z")
    inspector.set("Zoom", 0)
    (row, column), *_ = found = reading(inspector.hover("Elements of z", 700, 300, (1024, 1024)))
    assert (row, column) == pytest.approx((700, 300), abs=8)
    assert found == facts(writers, row, column)
    inspector.click()
    inspector.control("Zoom").locator("input").press("End")
    inspector.wait()
    top, left = row // 16 * 16, column // 32 * 32
    assert reading(inspector.hover("Elements of z", 9, 21, (16, 32))) == facts(writers, top + 9, left + 21)
    threads = " ".join(map(str, writers.thread[top : top + 16, left : left + 32].ravel()))
    assert threads in " ".join(inspector.labels())


def test_registers_hold_the_manuals_fragments_on_each_chip(notebook):
    inspector = inspector_of(notebook, MATMUL).open("Ownership")
    inspector.choose("In registers", "acc")
    for chip, instruction in {"sm_75": "m16n8k8", "sm_80": "m16n8k16", "sm_90": "wgmma"}.items():
        inspector.choose("Chip", chip)
        assert instruction in inspector.text("caption")
        # In the PTX manual, row 8 + g and column 2 t + 1 are element c3 of lane 4 g + t.
        readout = inspector.hover("Close-up of acc", 8 + 5, 2 * 2 + 1, (16, 16))
        assert readout == "acc[13, 5] is in register 3 of thread 22, warp 0, lane 22."
    inspector.choose("In registers", "right")
    assert "straight from shared memory" in inspector.text("caption")


def test_memory_draws_each_warps_sectors(notebook):
    inspector, total = inspector_of(notebook, STRIDED).open("Memory"), 0
    for block, warp in np.ndindex(2, 2):
        inspector.set("Block", block)
        inspector.set("Warp", warp)
        total += int(re.search(r"(\d+) sectors for", inspector.text("caption"))[1])
    assert total == STRIDED.trace().accesses[0].sectors
    assert inspector.hover_label("3") == "Lane 3 (thread 35) reads x[297]: byte 1,188, in sector 2 of 9."
    assert inspector.rings() == 2
    assert "takes no part" in inspector.hover_label("31")


def test_a_click_carries_a_thread_and_its_line_into_the_other_views(notebook):
    inspector = inspector_of(notebook, TRANSPOSE)
    _, block, thread, warp, lane = reading(inspector.hover("Elements of out", 45, 7, (64, 64)))
    inspector.click()
    inspector.open("Memory")
    assert inspector.text("caption").startswith(f"Line 10, store out, block {block} (1, 0), warp {warp}:")
    assert f"(thread {thread}) writes out[45, 7]" in inspector.hover("Lanes", 0, lane, (6, 32))
    assert {"tx = 7", "ty = 5", "j = 8"} <= set(inspector.open("Steps").labels())
    assert inspector.open("Code").root.locator(".pg-lit").first.inner_text().startswith("10")


def test_memory_stacks_a_conflict_on_its_bank(notebook):
    inspector = inspector_of(notebook, TRANSPOSE).open("Memory")
    inspector.hover_label("load tile")
    inspector.click()
    inspector.set("Warp", 3)
    inspector.set("Request", 1)
    (load,) = (each for each in TRANSPOSE.trace().accesses if (each.array, each.kind) == ("tile", "load"))
    assert f"{load.passes // load.requests} passes over the banks" in inspector.text("caption")
    assert inspector.hover_label("6") == "Lane 6 (thread 102) reads tile[6, 11]: bank 11, in pass 7."
    assert any("(32, 33)" in label and "1 pass" in label for label in inspector.labels())


def test_steps_go_from_barrier_to_barrier(notebook):
    inspector = inspector_of(notebook, TREE).open("Steps")
    inspector.set("Block", 2)
    inspector.set("Thread", 5)
    values = np.arange(256, 384) % 97
    for phase, half in enumerate((64, 32, 16), 1):
        inspector.set("Phase", phase)
        values[:half] += values[half : 2 * half]
        assert {f"half = {half}", "t = 5", f"{half} of 128"} <= set(inspector.labels())
        assert inspector.hover("Values of s", 0, 5, (8, 16)).startswith(
            f"s[5] = {values[5]}.0. Thread 5 wrote"
        )
    assert inspector.hover_label("s[t] += s[t + half]") == "Line 10 is run by 16 of 128 threads."
    assert inspector.rings() == 32
    inspector.hover_label("if t < half:")
    inspector.click()
    before = values[5] - values[21]
    assert inspector.hover("Values of s", 0, 5, (8, 16)) == f"s[5] = {before}.0."


def test_a_race_opens_on_its_timelines_and_its_source_stays_text(notebook):
    inspector, (race,) = inspector_of(notebook, REVERSE), REVERSE.trace().findings
    assert race.message[1:] in inspector.text("caption")
    assert {"thread 63 of block 0", "thread 0 of block 0", "s[t] = x[t]  # <img src=x>"} <= set(
        inspector.labels()
    )
    assert inspector.root.locator("img").count() == 0
    inspector.hover_label("s[63]")
    assert inspector.rings() == 3
    assert inspector.hover_label("writes s[63]").endswith("line 5: thread 63 of block 0 writes s[63].")
    inspector.click()
    assert "t = 63" in inspector.labels()


def test_a_race_error_is_drawn_under_its_text(notebook):
    cell = cell_of(notebook, REFUSED)
    assert "Nothing was launched" in cell.inner_text()
    assert Inspector(cell).hover_label("reads s[63]").endswith("line 6: thread 0 of block 0 reads s[63].")


def test_a_divergent_barrier_shows_who_stays_away(notebook):
    cell = cell_of(notebook, DIVERGENT)
    assert "RaceError" in cell.inner_text()
    assert Inspector(cell).hover("Threads", 0, 40, (1, 64)) == "Thread 40, warp 1, lane 8, does not arrive."


@pytest.mark.parametrize(
    ("language", "barrier"), [("IR", "barrier"), ("CUDA C++", "sync"), ("PTX", "bar"), ("SASS", "BAR")]
)
def test_code_links_its_lines_both_ways(notebook, language, barrier):
    inspector = inspector_of(notebook, TREE).open("Code")
    inspector.choose("Show", language)
    cell, listing = inspector.region("Cell"), inspector.region(language)
    cell.locator(".pg-line", has_text="syncthreads").first.hover()
    assert barrier in " ".join(listing.locator(".pg-lit").all_text_contents())
    listing.locator('.pg-line[data-key$=":10"]').first.hover()
    assert "s[t] += s[t + half]" in cell.locator(".pg-lit").inner_text()
    assert re.search(r"\d+ registers.*no spills.*512 bytes of shared.*occupancy", inspector.text("caption"))


def test_the_keyboard_does_all_that_the_pointer_does(notebook):
    inspector = inspector_of(notebook, VECADD).open("Ownership")
    notebook.page.mouse.move(0, 0)
    inspector.control("Array").get_by_role("button", name="a").focus()
    inspector.press("Enter")
    inspector.control("Zoom").locator("input").focus()
    readout = inspector.press("Tab", "Home", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
    assert reading(readout) == facts(VECADD.trace().readers("a"), 385)
    inspector.press("+")
    assert "a[256:512]" in inspector.control("Zoom").inner_text()
    inspector.root.get_by_role("tab", name="Ownership").focus()
    inspector.press("ArrowRight")
    assert inspector.text("caption").startswith("Line 6, load a, block 1, warp 4:")
    inspector.region("Lanes").focus()
    assert inspector.press("Home", "ArrowRight").startswith("Lane 1 (thread 129) reads a[385]")


def test_running_a_cell_again_comes_back_to_the_same_tab(notebook):
    inspector_of(notebook, STRIDED).open("Steps").set("Block", 1)
    cell_of(notebook, STRIDED).locator(".jp-InputPrompt").click()
    notebook.command("notebook:run-cell")
    assert inspector_of(notebook, STRIDED).text("caption").startswith("Block 0, which passes no barrier")


def test_each_picture_is_saved_with_its_still(notebook):
    cells = notebook.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    bundles = [output.get("data", {}) for cell in cells for output in cell["outputs"]]
    stills = ["image/png" in data for data in bundles if "application/vnd.jupyter.widget-view+json" in data]
    assert stills == [True] * len(LAUNCHED + TRACED)


def test_text_follows_the_theme(notebook):
    inspector = inspector_of(notebook, REVERSE).open("Race")
    text = inspector.root.locator(".pg-drawing").get_by_text("out[t] = s[63 - t]")
    redness = "(node) => +getComputedStyle(node).fill.match(/\\d+/)[0]"
    assert text.evaluate(redness) < 64
    notebook.use_dark_theme()
    assert text.evaluate(redness) > 192


def test_nothing_is_fetched_from_outside_and_no_script_fails(notebook):
    assert notebook.outside_requests == []
    assert notebook.script_errors == []
