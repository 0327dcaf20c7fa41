import base64
import io
import json
import subprocess
import sys
import zlib

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageColor
from widgets.kernels import add_trace, copy_trace, scatter_trace

import playground as pg
from playground.lang import Mut, Tensor, f32, index_1d, unsafe
from playground.widgets import mimebundle
from playground.widgets.inspector.payload import build_payload
from playground.widgets.palette import ERROR, OWNER_COLOURS
from support import tile


def scene_of(trace):
    return build_payload(trace).scene


def labels(drawing, style="owner"):
    return [text for label_style, _, _, text in drawing.labels if label_style == style]


def cells_under(sheet, drawing, style):
    """The flat cells of a one-plane sheet whose centres lie in shapes of that style."""
    rows, columns = np.indices((sheet.rows, sheet.columns)) + 0.5
    x, y = sheet.origins[0][0] + columns * sheet.cell_width, sheet.origins[0][1] + rows * sheet.cell_height
    covered = np.zeros(x.shape, bool)
    for left, top, right, bottom in dict(drawing.shapes)[style]:
        covered |= (left < x) & (x < right) & (top < y) & (y < bottom)
    return np.flatnonzero(covered).tolist()


def still_of(trace):
    data, _ = mimebundle(trace)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB"), int)


def pixels_of(still, colour):
    return np.count_nonzero(np.abs(still - ImageColor.getrgb(colour)).max(axis=2) < 16)


def test_a_tile_kernel_opens_on_the_partition_of_its_output():
    scene = scene_of(add_trace(1024, 128))
    output = scene.pictures[0]
    assert (scene.view, output.name) == ("partition", "z")
    assert labels(output.tiling.drawing) == [f"tile {n} · block {n}" for n in range(8)]


def test_each_tile_is_labelled_with_the_block_that_really_writes_it():
    trace = add_trace((48, 64), (16, 32))
    blocks = trace.writers("z").block
    expected = [f"tile ({i}, {j}) · block {blocks[16 * i, 32 * j]}" for i in range(3) for j in range(2)]
    assert labels(scene_of(trace).pictures[0].tiling.drawing) == expected


def test_a_mapped_partition_is_labelled_by_its_schedule():
    fill = tile("def fill(z: Partition):\n    z.store(1)")
    trace = fill.trace(pg.partition(np.zeros((48, 64), "f4"), (16, 32)).map(band=2, blocks=4))
    blocks = [[0, 2], [1, 3], [0, 1]]
    expected = [f"tile ({i}, {j}) · block {blocks[i][j]}" for i in range(3) for j in range(2)]
    assert labels(scene_of(trace).pictures[0].tiling.drawing) == expected


def test_padding_is_drawn_outside_the_array():
    output = scene_of(add_trace(100, 64)).pictures[0]
    assert cells_under(output.sheet, output.frame, "padding") == list(range(100, 128))
    assert [style for style, _ in output.legend] == ["padding"]


def test_elements_never_written_are_hatched_and_counted():
    output = scene_of(copy_trace(128, count=100)).pictures[0]
    (writers,) = output.layers
    assert cells_under(output.sheet, writers.marks, "untouched") == list(range(100, 128))
    assert writers.caption == (
        "c (128 f32): 100 elements are written exactly once, 28 never. 28 threads write none of it."
    )


def test_elements_written_twice_are_dotted_and_the_race_is_reported():
    trace = scatter_trace(4, [0, 2, 2, 3])
    scene = scene_of(trace)
    output = scene.pictures[0]
    assert cells_under(output.sheet, output.layers[0].marks, "repeated") == [2]
    assert scene.findings == (f"RaceError: {trace.findings[0]}",)


def test_warps_are_numbered_within_their_block():
    writers = scene_of(copy_trace(128, count=128)).pictures[0].layers[0]
    assert labels(writers.labels["block"]) == ["block 0", "block 1"]
    assert labels(writers.labels["warp"]) == ["warp 0", "warp 1"] * 2
    assert labels(writers.labels["thread"]) == [str(thread) for thread in range(64)] * 2


def test_a_million_elements_are_sent_whole_in_under_a_megabyte():
    trace = add_trace((1024, 1024), (32, 32))
    payload = build_payload(trace)
    assert len(payload.description) + len(payload.cells) < 1_000_000
    start, end = json.loads(payload.description)["pictures"][0]["layers"][0]["thread"]
    threads = np.frombuffer(zlib.decompress(payload.cells[start:end]), "<i4").cumsum()
    np.testing.assert_array_equal(threads, trace.writers("z").thread.ravel())


def test_owners_that_do_not_compress_get_an_overview_that_says_so():
    payload = build_payload(scatter_trace(2**20, np.random.default_rng(0).permutation(2**20)))
    output = payload.scene.pictures[0]
    assert len(payload.description) + len(payload.cells) < 5_000_000
    assert f"[::{output.sheet.steps[0]}]" in output.note
    assert "every element is written exactly once" in output.layers[0].caption


def test_the_still_gives_each_block_its_colour_and_keeps_red_for_errors():
    still = still_of(add_trace(512, 128))
    areas = [pixels_of(still, colour) for colour in OWNER_COLOURS]
    assert [area > 20_000 for area in areas] == [True] * 4 + [False] * 5
    assert pixels_of(still, ERROR) == 0
    assert pixels_of(still_of(scatter_trace(4, [0, 2, 2, 3])), ERROR) > 0


def test_the_still_ignores_the_notebooks_plotting_style():
    trace = add_trace(100, 64)
    plain = still_of(trace)
    with matplotlib.rc_context({"font.family": "serif", "text.color": "white", "text.usetex": True}):
        np.testing.assert_array_equal(still_of(trace), plain)


@pg.simt
def touch_0d(out: Mut[f32], 输入: Tensor[f32]):
    with unsafe():
        out[()] = 输入[()]


@pg.simt
def touch_4d(out: Mut[f32]):
    with unsafe():
        out[1, 2, 3, index_1d()] = 1.0


@pg.simt
def idle():
    pass


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    ("make_trace", "words"),
    [
        (lambda: touch_0d[1, 1].trace(np.zeros((), "f4"), np.ones((), "f4")), "(one f32) is written once"),
        (lambda: touch_4d[1, 5].trace(np.zeros((2, 3, 4, 5), "f4")), "5 elements are written exactly once"),
        (lambda: add_trace((3, 10, 12), (2, 8, 8)), "is cut into"),
        (lambda: copy_trace(64, count=0), "is never written"),
        (lambda: copy_trace(0, count=0), "c (0 f32) is empty"),
        (idle[1, 32].trace, "takes no arrays"),
    ],
)
def test_whatever_simulates_also_draws(make_trace, words):
    trace = make_trace()
    data, metadata = mimebundle(trace)
    assert set(data) == {"image/png", "application/vnd.jupyter.widget-view+json"}
    assert words in " ".join([metadata["image/png"]["alt"], *scene_of(trace).notes])


def test_plain_results_load_no_plotting_library():
    script = "import sys, playground.widgets; print({'matplotlib', 'anywidget', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
