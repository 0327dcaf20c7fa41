"""The magics in a real IPython shell, with cells as people paste them."""

import numpy as np
import pytest
from refusals import underlined
from shells import fresh_notebook

import playground as pg
from needs import needs_nvrtc

BUMP = """%%simt bump[1, 4](z)
def bump(c: Disjoint):
    i = index_1d()
    if i < 3:
        c[i] += 1
"""

PASTED = {
    "plain": (lambda cell: cell, 0),
    "CRLF": (lambda cell: cell.replace("\n", "\r\n"), 0),
    "tabs": (lambda cell: cell.replace("    ", "\t"), 0),
    "tabs and spaces": (lambda cell: cell.replace("    if", "\tif"), 0),
    "non-breaking spaces": (lambda cell: cell.replace(" ", "\u00a0"), 0),
    "zero-width spaces": (lambda cell: cell.replace("\n", "\u200b\n"), 0),
    "BOM": (lambda cell: "\ufeff" + cell, 0),
    "trailing spaces": (lambda cell: cell.replace("\n", "  \n") + "\n\n  ", 0),
    "no final newline": (lambda cell: cell.rstrip(), 0),
    "blank lines above": (lambda cell: "\n  \n" + cell, 2),
    "comments above": (lambda cell: "# Übung 1\n\n#@title Add\n" + cell, 3),
    "indented body": (lambda cell: cell.replace("\n", "\n  "), 0),
    "all indented": (lambda cell: "    " + cell.replace("\n", "\n    "), 0),
    "accents": (lambda cell: cell.replace("c[i] +=", "größe = 'é'; c[i] +="), 0),
    "semicolon and comment": (lambda cell: cell.replace("(z)", "(z);  # it's --fast"), 0),
}


@pytest.fixture
def notebook():
    with fresh_notebook() as notebook:
        notebook.run(
            "%load_ext playground\nimport numpy as np, playground as pg\npg.use('sim')\nz = np.zeros(4)"
        )
        yield notebook


@pytest.mark.parametrize("kind", PASTED)
def test_a_pasted_cell_runs_and_its_errors_keep_their_place(notebook, kind):
    paste, lines_above = PASTED[kind]
    notebook.run(paste(BUMP.replace("bump[1, 4]", "bump[1, 4].__call__")))
    assert notebook.names["z"].tolist() == [1, 1, 1, 0]
    error = notebook.attempt(paste(BUMP.replace("+= 1", "+= typo"))).error
    assert (type(error), error.line) == (pg.CompileError, 5 + lines_above)
    assert f"In[3], line {error.line} |" in str(error)
    assert underlined(error) == ["typo"]


def test_a_launch_shows_four_things_and_evaluates_its_arguments_once(notebook):
    notebook.run("calls = []\ndef output():\n calls.append(1)\n return z")
    launch, trace, compiled, timing = notebook.run(BUMP.replace("(z)", "(c=output())")).shown
    assert [text.split("(")[0] for text in (launch, trace, compiled)] == ["Launch", "Trace", "Compiled"]
    assert "simulator" in timing
    assert (notebook.names["calls"], notebook.names["z"].tolist()) == ([1], [1, 1, 1, 0])


def test_the_picture_is_of_the_arrays_before_the_launch(notebook):
    cell = "%%simt k[1, 4](z)\ndef k(c: Disjoint):\n i = index_1d()\n if c[i] == 0:\n  c[i] = 1"
    assert ["2 requests" in notebook.run(cell).shown[1] for _ in range(2)] == [True, False]


def test_another_verb_shows_only_its_own_result(notebook):
    assert notebook.run(BUMP.replace("(z)", ".check(z)")).shown == ["Verdict(bump(c: Disjoint), safe)"]
    assert not notebook.names["z"].any()


def test_a_launch_sees_the_cells_constants_and_braces_are_not_expanded(notebook):
    cell = "%%tile k(pg.partition(z, N), **{'n': -N})\nN = 2\ndef k(z: Partition, n):\n print(f'{n} $z')"
    assert notebook.run(cell).printed == "-2 $z\n" * 2


def test_a_cell_without_a_launch_says_what_it_defined(notebook):
    cell = "%%simt\ndef a(c): pass\ndef b(c: Mut[f32, 1]): pass\nif __name__ == '__main__':\n a()"
    note, defined, compiled = notebook.run(cell).shown
    assert note.startswith("Skipped the __main__ block")
    assert (defined, compiled[:11]) == ("Defined a, b.", "Compiled(b,")
    assert notebook.run("%%tile").shown == []


@pytest.mark.parametrize("line", ["--unsafe k[1, 1](z)", "k[1, 1](z) --unsafe"])
def test_the_flag_opts_the_whole_cell_out(notebook, line):
    notebook.run(f"%%simt {line}\ndef k(c):\n c[0] = 7")
    assert notebook.names["z"][0] == 7
    assert notebook.names["k"][1, 1].check(np.zeros(1)).unsafe_lines == [1]


@pytest.mark.parametrize(
    ("line", "kind", "words", "culprit"),
    [
        ("--fast", pg.CompileError, "no flag --fast", "--fast"),
        ("\u2014unsafe", pg.CompileError, "two hyphens", "\u2014unsafe"),
        ("bump", pg.CompileError, "Write a call", "bump"),
        ("bump[1, 4](z", pg.CompileError, "one launch", "bump[1, 4](z"),
        ("bump(z); bump(z)", pg.CompileError, "one launch", "bump(z); bump(z)"),
        ("bump[1, 4](y)", pg.LaunchError, "name 'y' is not defined", "bump[1, 4](y)"),
        ("z(1)", pg.LaunchError, "not callable", "z(1)"),
    ],
)
def test_mistakes_on_the_magics_line(notebook, line, kind, words, culprit):
    outcome = notebook.attempt(BUMP.replace("bump[1, 4](z)", line))
    assert (type(outcome.error), outcome.error.line, underlined(outcome.error)) == (kind, 1, [culprit])
    assert words in " ".join(outcome.printed.split())
    assert ".py" not in outcome.printed


@needs_nvrtc
def test_cpp_takes_the_same_flag(notebook):
    cell = "%%cpp --fast\n__device__ int one() { return 1; }"
    assert "The only flag is --unsafe" in str(notebook.attempt(cell).error)


def test_a_renamed_kernel_is_not_silently_replaced_by_its_older_self(notebook):
    assert not any("Defined" in text for text in notebook.run(BUMP).shown)
    renamed = notebook.run(BUMP.replace("def bump", "def nudge"))
    assert "Defined nudge, which the call on the first line does not name." in renamed.shown


def test_a_cell_with_a_bad_flag_leaves_no_old_kernel_behind(notebook):
    notebook.run(BUMP.replace("bump[1, 4](z)", ""))
    notebook.attempt(BUMP.replace("bump[1, 4](z)", "--fast"))
    assert "failed to compile" in str(notebook.attempt("bump[1, 4](z)").error)


def test_a_refused_launch_still_defines_the_kernel(notebook):
    assert isinstance(notebook.attempt(BUMP.replace("(z)", "()")).error, pg.LaunchError)
    notebook.run("bump[1, 4](z)")
    assert notebook.names["z"].any()


def test_a_magic_called_from_code_does_not_repeat_the_last_cells_launch(notebook):
    notebook.run(BUMP)
    notebook.shell.run_cell_magic("simt", "", BUMP.split("\n", 1)[1])
    assert notebook.names["z"].max() == 1


@pytest.mark.parametrize(
    "before", ["%reload_ext playground", "%reset -f\nimport numpy as np\nz = np.zeros(4)"]
)
def test_the_magics_outlive_a_reload_and_a_reset(notebook, before):
    notebook.run(before)
    notebook.run("\n" + BUMP)
    assert notebook.names["z"].max() == 1
    assert notebook.attempt("\n" + BUMP + "    typo").error.line == 7


def test_a_magic_below_other_code_says_where_it_belongs(notebook):
    error = notebook.attempt("import math\n" + BUMP).error
    assert (type(error), error.message) == (pg.CompileError, "%%simt must be the first line of its cell")


def test_a_question_mark_shows_the_help(notebook):
    assert "what one thread does" in notebook.run("%%simt?").printed


def test_other_cells_are_left_alone(notebook):
    notebook.run("# A comment\ntext = '''\n%%simt\n'''")
    assert notebook.names["text"] == "\n%%simt\n"


def test_a_decorator_works_in_a_notebook_too(notebook):
    notebook.run("N = 3\n@pg.simt\ndef k(c: 'Disjoint'):\n    c[index_1d()] = N\nk[1, 4](z)")
    assert notebook.names["z"].tolist() == [3] * 4
