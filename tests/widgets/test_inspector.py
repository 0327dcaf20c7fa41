"""The inspector's frames and stills. tests/browser drives the same views in JupyterLab."""

import base64
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from nbconvert import HTMLExporter
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image, ImageColor
from refusals import refusal
from shells import fresh_notebook
from widgets.examples import (
    ADD,
    DIVERGENT,
    LARGE_ADD,
    MATMUL,
    REVERSE,
    SETUP,
    STRIDED,
    TRANSPOSE,
    TREE,
    VECADD,
)
from widgets.kernels import add_trace, copy_trace, scatter_trace

import playground as pg
from benchmarks import tile_kernels
from needs import needs_nvrtc
from playground.cuda import toolchain
from playground.runtime.display import mimebundle
from playground.widgets.inspector import widget
from playground.widgets.inspector.drawing import NEVER, Shapes
from playground.widgets.inspector.frame import Choice, OptionGroup
from playground.widgets.inspector.panels import PADDING, REPEATED
from playground.widgets.inspector.views import first_choice, frame_of
from playground.widgets.palette import ERROR, OWNER_COLOURS
from support import simt, tile

WIDGET = "application/vnd.jupyter.widget-view+json"


def frame(trace, **chosen):
    return frame_of(trace, replace(first_choice(trace), **chosen))


def labels(shown):
    return [text for texts in shown.drawing.labels.values() for _, _, text in texts]


def cells_under(shown, pen):
    """The flat cells of the first array drawn whose centres lie in shapes of that pen."""
    sheet = next(region.cells["sheet"] for region in shown.drawing.regions if region.cells)
    rows, columns = np.indices((sheet.rows, sheet.columns)) + 0.5
    x, y = sheet.origins[0][0] + columns * sheet.cell_width, sheet.origins[0][1] + rows * sheet.cell_height
    covered = np.zeros(x.shape, bool)
    for layer in shown.drawing.layers:
        for left, top, right, bottom in layer.boxes if isinstance(layer, Shapes) and layer.pen == pen else ():
            covered |= (left < x) & (x < right) & (top < y) & (y < bottom)
    return np.flatnonzero(covered).tolist()


def pixels_of(bundle, colour):
    still = np.asarray(Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))).convert("RGB"), int)
    return np.count_nonzero(np.abs(still - ImageColor.getrgb(colour)).max(axis=2) < 16)


def test_a_tile_kernel_opens_on_its_partition_with_each_tiles_real_owner():
    trace = add_trace(1024, 128)
    assert frame(trace).view == "partition"
    owners = [f"tile {n} · block {block}" for n, block in enumerate(trace.writers("z").block[::128])]
    assert [label for label in labels(frame(trace)) if "·" in label] == owners


def test_padding_is_drawn_outside_the_array():
    assert cells_under(frame(add_trace(100, 64)), PADDING) == list(range(100, 128))


def test_tiles_of_strided_views_slices_and_gathers_are_found_in_their_arrays():
    kernel = tile("""
        def k(z: Partition, x, rows, picks):
            z.store(load_tile_like(x, z) + load(rows[2], bid(1), 8) + gather(picks, 3 * arange(8)))
    """)
    x = np.zeros((32, 48), "f4")[::-2, ::2].T
    trace = kernel.trace(pg.partition(np.zeros((24, 16), "f4"), (8, 8)), x, np.zeros((4, 16)), np.zeros(30))
    deeds = {label.split(";")[0] for label in labels(frame(trace, block=5))}
    assert {f"block 5 reads {what}" for what in ("tile (2, 1)", "rows[2, 8:16]", "8 elements")} <= deeds


def test_elements_never_written_are_hatched_and_counted():
    shown = frame(copy_trace(128, count=100))
    assert cells_under(shown, NEVER) == list(range(100, 128))
    assert shown.caption == (
        "c (128 f32): 100 elements are written exactly once, 28 never. 28 threads write none of it."
    )


def test_elements_written_twice_are_dotted_and_the_race_is_pointed_to():
    shown = frame(scatter_trace(4, [0, 2, 2, 3]), view="ownership")
    assert cells_under(shown, REPEATED) == [2]
    assert shown.findings == ["RaceError: two threads write out[2]. See the Race view."]


@pytest.mark.parametrize(
    ("places", "tally"), [([0, 2, 2, 3], "once, 1 twice, 1 never"), ([0, 2, 2, 2], "once, 1 written 3 times")]
)
def test_a_count_of_elements_never_runs_into_a_count_of_writes(places, tally):
    assert tally in frame(scatter_trace(4, places), view="ownership").caption


def test_shared_arrays_are_drawn_for_the_chosen_block():
    shown = frame(TREE.trace(), array="shared:0", block=1)
    assert shown.caption.startswith(
        "s (128 f32) in the shared memory of block 1: 64 elements are written exactly"
    )
    assert cells_under(shown, REPEATED) == list(range(64))


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_the_register_picture_agrees_with_who_stores_each_element(arch):
    example = ADD.given("pg.partition(ramp(16, 32), (16, 32)), ramp(16, 32), ramp(16, 32)")
    held = labels(frame(example.trace(), view="ownership", array="tile:tile for z", arch=arch))
    threads = [
        int(label.split(":")[0]) for label in held if label.replace(":", "").isdigit() and ":" in label
    ]
    assert threads == example.trace().writers("z").thread.ravel().tolist()


def test_a_chip_that_the_tiles_do_not_fit_says_so():
    kernel = tile("""
        def k(c: Partition, a, b):
            left, right = load(a, (0, 0), (128, 256)), load(b, (0, 0), (256, 128))
            c.store(mma(left, right, zeros((128, 128), f32)))
    """)
    a = np.zeros((256, 256), "f2")
    shown = frame(
        kernel.trace(pg.partition(np.zeros((128, 128), "f4"), (128, 128)), a, a), view="memory", arch="sm_75"
    )
    assert "shared memory of sm_75" in shown.findings[0]
    assert [control.name for control in shown.controls] == ["Chip"]


def test_memory_opens_on_the_most_wasteful_request():
    kernel = simt("""
        def k(c: Disjoint, x):
            i = index_1d()
            total = x[i]
            for j in range(4):
                total += x[i * (5 if blockIdx.x == 2 and threadIdx.x >= 32 and j == 2 else 1)]
            c[i] = total
    """)
    shown = frame(kernel[4, 64].trace(np.zeros(256, "f4"), np.zeros(1280, "f4")), view="memory")
    assert shown.caption.startswith(
        "Line 6, load x, block 2, warp 1: 20 sectors for 32 lanes, where 4 would do."
    )


def test_steps_follow_helpers_returns_and_uninitialised_memory():
    kernel = simt("""
        def twice(v):
            i = 2 * v
            return i + 0

        def k(c: Disjoint):
            s = shared.array(8, i32)
            i = threadIdx.x
            if i >= 6:
                return
            s[i] = twice(i)
            syncthreads()
            c[index_1d()] = s[5 - i]
    """)
    shown = frame(kernel[1, 8].trace(np.zeros(8)), view="steps", thread=2)
    assert {"i = 2", "i in twice = 4", "6 of 8"} <= set(labels(shown))
    lines, values = (
        next(r for r in shown.drawing.regions if r.name == name) for name in ("Lines", "Values of s")
    )
    assert lines.strips[-1].states == "aaaaaagg"
    assert [values.spots[at].text for at in (4, 7)] == [
        "s[4] = 8. Thread 1 read it.",
        "s[7] is not initialised.",
    ]


def test_a_pipelines_waits_end_phases_and_its_stages_are_drawn():
    kernel = simt("""
        def k(c: Disjoint, x):
            pipe, own = pipeline(x, 64, stages=2), 0.0
            for tile in pipe.tiles(range(3)):
                own += tile[2 * threadIdx.x]
            c[index_1d()] = own
    """)
    trace = kernel[1, 32].trace(zeros(32), np.arange(192, dtype="f4"))
    shown = frame(trace, view="steps", phase=3, thread=1)
    assert {"own = 198", "x_stages (shared, 2 \N{MULTIPLICATION SIGN} 64 f32)"} <= set(labels(shown))
    (values,) = (region.spots for region in shown.drawing.regions if region.name == "Values of x_stages")
    assert [spot.text.split("] ")[1] for spot in values if "Thread 1 read" in spot.text] == [
        "= 130.0. Thread 1 read it."
    ]
    for arch in ("sm_75", "sm_80", "sm_90"):
        assert "load x_stages, block 0, warp 0: 2 passes" in frame(trace, view="memory", arch=arch).caption


def test_a_replay_sees_the_inputs_as_they_were_and_what_other_blocks_did():
    kernel = simt("def k(tickets, x):\n mine = atomic.add(tickets, 0, x[0])\n print(mine)")
    tickets, x = np.zeros(1, "i4"), np.ones(1, "i4")
    trace = kernel[3, 1].trace(tickets, x)
    tickets[0] = x[0] = 50
    drawn = [label for block in range(3) for label in labels(frame(trace, view="steps", block=block))]
    assert sorted(label for label in drawn if label[:7] == "mine = " and len(label) == 8) == [
        f"mine = {n}" for n in range(3)
    ]


def test_a_race_round_a_loop_shows_the_barriers_on_either_side():
    kernel = simt("""
        def k(c: Disjoint, x):
            s = shared.array(64, f32)
            t = threadIdx.x
            for j in range(3):
                s[t] = x[t]
                syncthreads()
                c[index_1d()] += s[63 - t]
    """)
    (race,) = kernel[1, 64].trace(np.zeros(64), np.zeros(64)).findings
    for party, culprit in zip(race._witness.parties, [(8, "reads"), (6, "writes")], strict=True):
        (guilty,) = (moment for moment in party.moments if moment.is_culprit)
        barriers = [moment.time for moment in party.moments if not moment.verb]
        assert (guilty.span.line, guilty.verb) == culprit
        assert barriers[0] < guilty.time < barriers[-1]
    assert sum(party.thread for party in race._witness.parties) == 63


def test_a_pipeline_out_of_order_has_its_text_and_no_timelines():
    shown = frame(simt("def k(x):\n pipeline(x, 32).wait()")[1, 32].trace(zeros(32)))
    assert (shown.view, labels(shown)) == ("race", [])
    assert "would never end" in shown.findings[0]


def test_a_race_error_in_a_notebook_is_followed_by_its_picture():
    with fresh_notebook() as notebook:
        notebook.run(f"%load_ext playground\n%reload_ext playground\n{SETUP}\npg.use('sim')")
        outcome = notebook.attempt(DIVERGENT.cell(""))
    assert isinstance(outcome.error, pg.RaceError)
    (bundle,) = outcome.bundles
    assert pixels_of(bundle, ERROR) > 0


@needs_nvrtc
def test_code_links_a_helpers_lines_to_the_cell_that_defines_it():
    names = {}
    simt("def first(x):\n return x[0]", names)
    kernel = simt("def k(c: Disjoint, x):\n i = index_1d()\n c[i] = first(x)", names)
    listing = frame(kernel[1, 4].trace(zeros(4), zeros(4)), view="code").listing

    def keys(lines, words):
        return {line.key for line in lines if words in "".join(part for _, part in line.tokens)}

    assert keys(listing.lines, "ld.global.nc") == keys(listing.source, "return x[0]") == {"line:1:3"}
    assert keys(listing.lines, "st.global.f32") == keys(listing.source, "c[i] =") == {"line:0:4"}


def test_code_without_nvrtc_shows_the_cuda_and_the_fix(monkeypatch):
    def missing():
        raise toolchain.Unavailable("NVRTC is not installed.", "Install the ptx extra.")

    monkeypatch.setattr(toolchain, "nvrtc", missing)
    shown = frame(STRIDED.trace(), view="code", language="SASS")
    assert (shown.listing.title, "Install the ptx extra." in shown.caption) == ("CUDA C++", True)


def test_a_launch_too_large_to_trace_shows_sampled_blocks_and_says_so():
    trace = simt("def k(c: Disjoint):\n c[index_1d()] = 1")[2**18, 1024].trace(np.zeros(2**28, "i1"))
    assert (trace.traced_blocks[0][0], trace.traced_blocks[-1][-1]) == (0, 2**18 - 1)
    shown = frame(trace)
    assert "of its 262,144 blocks were sampled" in shown.notes[0]
    assert "block 1" in labels(shown)
    assert {"not traced", "never written"} & set(labels(frame(trace, zoom=0))) == {"not traced"}
    assert "block 100000, warp 0: 1 sector" in frame(trace, view="memory", block=100_000).caption


def test_a_million_elements_send_under_a_megabyte_even_if_scattered():
    for trace in (LARGE_ADD.trace(), scatter_trace(2**20, np.random.default_rng(0).permutation(2**20))):
        assert len(widget.as_json(frame(trace, view="ownership", zoom=0))) < 1_000_000


def test_the_still_gives_each_block_its_colour_and_keeps_red_for_errors():
    bundle, _ = mimebundle(add_trace(512, 128))
    assert [pixels_of(bundle, colour) > 20_000 for colour in OWNER_COLOURS] == [True] * 4 + [False] * 5
    assert pixels_of(bundle, ERROR) == 0
    assert pixels_of(mimebundle(TRANSPOSE.trace().view("memory"))[0], ERROR) == 0
    assert pixels_of(mimebundle(REVERSE.trace())[0], ERROR) > 0


def test_each_view_has_a_still_that_survives_nbconvert():
    traces = [trace.view(name) for trace in (ADD.trace(), REVERSE.trace()) for name in trace.views]
    outputs = [
        new_output("display_data", data, metadata=metadata) for data, metadata in map(mimebundle, traces)
    ]
    page, _ = HTMLExporter().from_notebook_node(new_notebook(cells=[new_code_cell(outputs=outputs)]))
    stills = {output.data["image/png"] for output in outputs}
    assert len(stills) == len(traces)
    assert all(still in page for still in stills)


def test_a_view_can_be_opened_at_a_line():
    trace = TRANSPOSE.trace()
    assert frame(trace.view("Memory", line=7)).caption.startswith("Line 7, load x")
    assert frame(trace.view("steps", line=7)).caption.endswith("have just run line 7.")
    with refusal(pg.LaunchError, "no view 'race'", "ownership, memory, steps and code"):
        trace.view("race")
    with refusal(pg.LaunchError, "line 4 of transpose has no memory access", "7 and 10"):
        trace.view("memory", line=4)


def test_old_traces_are_let_go_and_their_widgets_say_so(monkeypatch):
    monkeypatch.setattr(widget, "MOST_KEPT_BYTES", 0)
    for size in (64, 128, 256):
        mimebundle(copy_trace(size, size))
    *_, older, _ = widget._traces
    mimebundle(VECADD.trace())
    answers = []
    monkeypatch.setattr(widget.Inspector, "send", lambda _, answer: answers.append(answer))
    for inspector in (older, [*widget._traces][-1]):
        inspector._handle_custom_msg({"id": 1, "choice": {"view": "steps"}}, [])
    assert "Run the cell again" in answers[0]["problem"]
    assert json.loads(answers[1]["frame"])["view"] == "steps"


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)


ODD_LAUNCHES = {
    "no axes": lambda: simt("def k(out, 输入):\n out[()] = 输入[()]")[1, 1].trace(zeros(), zeros()),
    "four axes": lambda: simt("def k(a):\n a[1, 2, 3, index_1d()] = 1")[1, 5].trace(zeros(2, 3, 4, 5)),
    "three axes of tiles": lambda: add_trace((3, 10, 12), (2, 8, 8)),
    "nothing written": lambda: copy_trace(64, count=0),
    "empty arrays": lambda: copy_trace(0, count=0),
    "empty partition": lambda: add_trace((0, 8), (8, 8)),
    "no arrays": simt("def k():\n pass")[1, 32].trace,
    "tiles with no arrays": tile("def k():\n print(bid(0))")[2].trace,
    "a fault": lambda: simt("def k(c: Disjoint, x):\n c[index_1d()] = x[99]")[1, 3].trace(zeros(3), zeros(2)),
    "dynamic shared memory": lambda: simt(
        "def k(c: Disjoint):\n s = shared.array(0, bf16)\n s[threadIdx.x] = 1\n c[index_1d()] = s[0]"
    )[1, 33, 0, 66].trace(zeros(33, dtype="?")),
    "a grid barrier": lambda: simt(
        "def k(a):\n a[grid(1)] = 1\n grid_sync()\n atomic.add(a, 0, a[7 - grid(1)])"
    )[2, 4].trace(zeros(8)),
    "tensor cores": MATMUL.trace,
}


def neighbours(shown):
    """The changes that one click on a control can make."""
    for control in shown.controls:
        if isinstance(control, OptionGroup):
            yield from (option.sets for option in control.options if not option.is_chosen)
        else:
            yield control.sets | {control.key: control.last * control.scale}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("launch", ODD_LAUNCHES)
def test_whatever_simulates_also_draws_in_every_view(launch):
    trace = ODD_LAUNCHES[launch]()
    assert set(mimebundle(trace)[0]) == {"image/png", WIDGET}
    for view in set(trace.views) - {"code"}:
        for changes in [{}, *neighbours(frame(trace, view=view))]:
            shown = json.loads(widget.as_json(frame_of(trace, Choice(view, **changes))))
            assert (shown["view"], shown["caption"][-1]) == (view, ".")


def test_a_picture_loads_no_plotting_library_and_a_plain_result_no_widget():
    script = """
import sys, playground.widgets
print({'matplotlib', 'anywidget', 'PIL'} & set(sys.modules))
import playground.widgets.inspector.widget
print('matplotlib' in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["set()", "False"]


@needs_nvrtc
def test_the_threads_that_start_copies_are_accounted_for(sim):
    c, a, b = np.ones((3, 128, 256), "f2")
    trace = tile_kernels.matmul.trace(pg.partition(c, (128, 256)), a[:, :128], b)
    assert "one thread starts a TMA copy" in frame(trace, view="memory").caption
    caption = frame(trace, view="code").caption
    assert "128 more threads a block to start its copies, occupancy 19% (12 of 64 warps" in caption
