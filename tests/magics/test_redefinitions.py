"""A cell's own definitions come first, so a later one does not reach its kernels. A note says so."""

import pytest
from shells import fresh_notebook

PYTHON = """%%simt
LIMIT = 10
UNUSED = 1

def clip(v):
    return min(v, LIMIT)

def shrink(z: Disjoint):
    z[index_1d()] = clip(z[index_1d()])

def clear(z: Disjoint):
    z[index_1d()] = 0
"""
RUST = """%%simt
const LIMIT: i32 = 10;
const UNUSED: i32 = 1;

fn clip(v: i32) -> i32 { v.min(LIMIT) }

#[kernel]
pub fn shrink(mut z: DisjointSlice<i32>) {
    if let Some(slot) = z.get_mut(thread::index_1d()) { *slot = clip(*slot); }
}
"""
OTHER = "%%simt\nLIMIT = 20\ndef fill(z: Disjoint):\n    z[index_1d()] = LIMIT\n"
KEEPS_LIMIT = (
    "shrink keeps its own LIMIT = 10, from In[2]. To change it, edit that cell, or move LIMIT out of it."
)
KEEPS_CLIP = "shrink keeps its own clip, from In[2]. To change it, edit that cell and run it again."


@pytest.fixture
def notes(sim):
    """Runs a cell, and gives the notes under it."""
    with fresh_notebook() as notebook:
        notebook.run("%load_ext playground\nimport numpy as np")

        def run(cell):
            outcome = notebook.run(cell)
            assert not outcome.printed
            return [line for text in outcome.shown for line in text.splitlines() if " own " in line]

        yield run


@pytest.mark.parametrize("kernels", [PYTHON, RUST], ids=["python", "rust"])
@pytest.mark.parametrize(
    ("cell", "note"),
    [
        ("LIMIT = 20", KEEPS_LIMIT),
        ("for LIMIT in (10, 20): pass", KEEPS_LIMIT),
        (OTHER, KEEPS_LIMIT),
        ("%%simt\ndef clip(v):\n    return v", KEEPS_CLIP),
        ("def clip(v):\n    return v", KEEPS_CLIP),
    ],
)
def test_a_redefinition_is_pointed_out_once(notes, kernels, cell, note):
    assert notes(kernels) == []
    assert notes(cell) == [note]
    assert notes(cell.replace("20", "30").replace("return v", "return -v")) == []


@pytest.mark.parametrize("kernels", [PYTHON, RUST], ids=["python", "rust"])
def test_what_changes_nothing_for_a_kernel_is_not(notes, kernels):
    same_helper = kernels.replace("shrink", "other").replace("clear", "another")
    for cell in (
        kernels,
        "UNUSED = 2",
        "LIMIT = 10",
        same_helper,
        "LIMIT = np.zeros(4)",
        "clip = 3",
        "del LIMIT",
    ):
        assert notes(cell) == []


def test_nor_is_a_cell_that_is_run_again(notes):
    notes(PYTHON)
    assert notes(OTHER) == [KEEPS_LIMIT]
    for cell in (PYTHON, OTHER, PYTHON.replace("= 0", "= 1"), OTHER + "# edited"):
        assert notes(cell) == []


def test_editing_a_constant_in_its_own_cell_is_the_fix(notes):
    notes(PYTHON)
    notes("launch = shrink[1, 32]")
    assert notes(PYTHON.replace("10", "20")) == []


def test_a_constant_of_the_notebook_reaches_its_kernels_but_not_what_was_computed_from_it(notes):
    notes("N, M = 8, 8")
    notes("%%simt\nHALF = N // 2\ndef a(z):\n    z[0] = HALF + M\ndef b(z):\n    z[0] = HALF")
    assert notes("M = 4") == []
    assert notes("N = 16") == [
        "a and b keep their own HALF = 4, from In[3]. Run that cell again to use the new N."
    ]
