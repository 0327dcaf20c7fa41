"""Cells of every language as people paste them, in a real IPython shell."""

import re

import numpy as np
import pytest
from refusals import refusal
from shells import fresh_notebook

import playground as pg
from needs import needs_nvrtc
from support import simt

PYTHON = """%%tile
def bump(c: Partition):
    v = c.load()
    if bid(0) < 3:
        c.store(v + ONE)
"""
RUST = """%%simt
#[kernel]
fn bump(mut c: DisjointSlice<f32>) {
    if let Some(v) = c.get_mut(thread::index_1d()) {
        *v += ONE;
    }
}
"""
CPP = """%%cpp
__global__ void bump(float* c) {
    int v = threadIdx.x;
    if (v < 4)
        c[v] += ONE;
}
"""
# Each adds ONE to z, on its fifth line.
CELLS = {
    "python": (PYTHON, "bump(pg.partition(z, 4))"),
    "rust": (RUST, "bump[1, 4](z)"),
    "c++": (CPP, "bump[1, 4](z)"),
}
LANGUAGES = ["python", "rust", "c++"]


def renamed(cell, array, variable):
    return re.sub(r"\bv\b", variable, re.sub(r"\bc\b", array, cell))


def commented(cell, words):
    return cell.replace("ONE;", f"ONE; // {words}").replace("ONE)", f"ONE)  # {words}")


PASTED = {
    "CRLF and tabs": (lambda cell: cell.replace("\n", "\r\n").replace("    ", "\t"), 0),
    "odd spaces": (lambda cell: "\ufeff" + cell.replace(" ", "\u00a0"), 0),
    "invisible marks": (lambda cell: cell.replace("\n", "\u200e\u2060\n").replace("bump", "bu\u00admp"), 0),
    "comments above": (lambda cell: "\n// Übung\n/* one\n   two */\n" + cell, 4),
    "indented": (lambda cell: "  " + cell.replace("\n", "\n  "), 0),
    "other letters": (lambda cell: renamed(cell, "数据", "größe"), 0),
    "keywords": (lambda cell: renamed(cell, *(("from", "lambda") if "{" in cell else ("fn", "int"))), 0),
    "anything in a comment": (lambda cell: commented(cell, "“é” \u2028 \f \0 \ud800 😀"), 0),
}


@pytest.fixture(scope="module")
def notebook():
    with fresh_notebook() as notebook:
        notebook.run("%load_ext playground\nimport numpy as np, playground as pg\npg.use('sim')")
        yield notebook


@pytest.mark.parametrize("kind", PASTED)
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_pasted_cell_runs_and_its_errors_keep_their_place(notebook, language, kind):
    (cell, launch), (paste, lines_above) = CELLS[language], PASTED[kind]
    notebook.names["z"] = np.zeros(4, "f4")
    notebook.run(paste(cell).replace("ONE", "1.0"))
    notebook.run(launch)
    assert notebook.names["z"].tolist() == [1] * 4
    error = notebook.attempt(paste(cell).replace("ONE", "typo")).error
    assert (type(error), error.line, error.labels[0].span.text) == (pg.CompileError, 5 + lines_above, "typo")


@pytest.mark.parametrize(("typed", "cause"), [("\u201ca\u201d", "curly quote"), ("2 \u2212 1", "dash")])
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_word_processors_marks_are_named(notebook, language, typed, cause):
    error = notebook.attempt(CELLS[language][0].replace("ONE", typed)).error
    assert (error.line, cause in error.hint) == (5, True)


@pytest.mark.parametrize(
    ("magic", "language", "words"),
    [
        ("cpp", "python", "looks like Python"),
        ("cpp", "rust", "looks like Rust"),
        ("tile", "c++", "Start the cell with %%simt"),
        ("simt", "python", "belongs to %%tile"),
        ("tile", "rust", "Start the cell with %%simt"),
    ],
)
def test_a_cell_under_the_wrong_magic_is_told_the_right_one(notebook, magic, language, words):
    error = notebook.attempt(re.sub(r"%%\w+", f"%%{magic}", CELLS[language][0])).error
    assert (type(error), words in str(error)) == (pg.CompileError, True)


@needs_nvrtc
def test_cpp_functions_may_have_any_letters_in_their_names(sim):
    unit = pg.cpp(
        """
        __device__ float hälfte(float x) { return x / 2; }
        __global__ void füllen(float* z) { *z = hälfte(sizeof("é")); }
        """
    )
    assert unit.füllen.compile().cubin
    compiled = unit.füllen.options(compiler="nvrtc").compile()
    assert f".entry {compiled._build.entry}" in compiled.ptx
    one_and_a_half = "1069547520"
    assert re.search(f"{one_and_a_half}|0f3FC00000", compiled.ptx)
    assert simt("def k(z: Mut[f32, 1]): z[0] = hälfte(z[0])", vars(unit)).compile().cubin
    with refusal(pg.CompileError, "undeclared identifier 'größe'"):
        pg.cpp("__device__ int f() { return größe; }")
