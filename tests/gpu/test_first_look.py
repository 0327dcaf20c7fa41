"""The first look, and what goes wrong just after it, in a real Jupyter kernel on each backend."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import playground as pg
from playground.cuda import toolchain

CELLS = {
    "load": """%load_ext playground
import numpy as np
import playground as pg

x, y, z = np.ones(1024, "f4"), np.ones(1024, "f4"), np.empty(1024, "f4")""",
    "define": """%%tile
def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z))""",
    "launch": "add(pg.partition(z, 128), x, y)",
    "alias": "add(pg.partition(z, 128), z, y)",
    "added": "print(z.min(), z.max()); z[:] = 5",
    "look": """%%simt vecadd(z, x, y)
@contract(block=256)
def vecadd(c: Disjoint[f32], a: Tensor[f32], b: Tensor[f32]):
    i = index_1d()
    if i < c.size:
        c[i] += a[i] + b[i]
    if i < 4:
        print("thread", i)""",
    "once": "print(z.min(), z.max())",
    "fault": """%%simt shift[4, 256](z, x)
def shift(c: Disjoint[f32], a: Tensor[f32]):
    i = index_1d()
    c[i] = a[i + 1]""",
    "after": "add(pg.partition(z, 128), x, x * 2); print(z.min(), z.max())",
}


@pytest.fixture(scope="module", params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def session(request):
    """The backend, and the outputs of each cell."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in CELLS.values()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAYGROUND_BACKEND", request.param)
        checkout = {"metadata": {"path": str(Path(pg.__file__).parent.parent)}}
        NotebookClient(notebook, timeout=120, allow_errors=True, resources=checkout).execute()
    return request.param, {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


def printed(outputs):
    return "".join(output.text for output in outputs if output.output_type == "stream")


def traceback_of(outputs):
    (error,) = outputs
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))


def has_nvrtc():
    try:
        toolchain.nvrtc()
    except toolchain.Unavailable:
        return False
    return True


def test_a_tile_launch_says_where_it_ran(session):
    backend, outputs = session
    assert outputs["load"] == []
    (launch,) = outputs["launch"]
    assert launch.data["text/plain"].startswith(f"Launch(add, backend='{backend}', grid=(8, 1, 1)")
    assert printed(outputs["added"]) == "2.0 2.0\n"


def test_an_error_shows_no_frame(session):
    text = traceback_of(session[1]["alias"])
    assert text.startswith("OwnershipError: z is both the output and an input")
    assert "In[2], line 2 | def add(" in text
    assert not re.search(r"Traceback|\.py\b", text)


def test_a_launch_on_the_magics_line_shows_pictures_code_and_timing(session):
    backend, outputs = session
    launch, trace, code, timing = [output.data for output in outputs["look"] if "data" in output]
    assert f"backend='{backend}', grid=(4, 1, 1), block=(256, 1, 1)" in launch["text/plain"]
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= trace.keys()
    assert ("ld.global" in re.sub(r"<[^>]*>", "", code["text/html"])) == has_nvrtc()
    assert "image/png" in timing if backend == "gpu" else "simulator" in timing["text/plain"]


def test_such_a_launch_changes_the_arrays_and_prints_once(session):
    _, outputs = session
    assert printed(outputs["look"]) == "".join(f"thread {i}\n" for i in range(4))
    assert printed(outputs["once"]) == "7.0 7.0\n"


def test_the_cell_after_a_fault_works(session):
    _, outputs = session
    text = traceback_of(outputs["fault"])
    assert text.startswith("KernelFault: a[1024] is out of range")
    assert "In[8], line 4 |     c[i] = a[i + 1]" in text
    assert "^^^^^^^^ thread 255 of block 3 reads it" in text
    assert printed(outputs["after"]) == "3.0 3.0\n"
