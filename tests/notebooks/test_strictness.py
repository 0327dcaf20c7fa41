"""Each notebook here is wrong in one way that nbval alone can miss, and must fail."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from playground import Comparison, Launch, Timing

ROOT = Path(__file__).parents[2]


def ran(source, *outputs, tags=()):
    return new_code_cell(source, execution_count=1, outputs=list(outputs), metadata={"tags": list(tags)})


def shown(text, **more):
    return new_output("display_data", data={"text/plain": text, **more})


def showing(text, **more):
    return f"display({ {'text/plain': text, **more}!r}, raw=True)"


def html(markup):
    return {"text/html": markup}


ERROR = new_output("error", ename="ValueError", evalue="bad", traceback=[])
FENCED = "<!--machine-->{}<!--/machine-->"

MISTAKES = {
    "wrong value": (ran("display(1 + 1)", shown("3")), "outputs differ"),
    "misspelt magic": (ran("%%tiel\npass"), "outputs differ"),
    "misspelt magic, never run": (new_code_cell("%%tiel\npass"), "has not been run"),
    "misspelt magic, saved": (
        ran(
            "%%tiel\npass",
            new_output("stream", name="stderr", text="UsageError: Cell magic `%%tiel` not found.\n"),
        ),
        "wrote to stderr",
    ),
    "expected error is missing": (ran("pass", ERROR, tags=["raises-exception"]), "outputs differ"),
    "expected error never came": (ran("pass", tags=["raises-exception"]), "raised nothing"),
    "another error": (ran("raise ValueError('worse')", ERROR, tags=["raises-exception"]), "outputs differ"),
    "output ignored": (ran("display(2)", shown("3"), tags=["nbval-ignore-output"]), "may not opt out"),
    "cell skipped": (ran("# NBVAL_SKIP\n1 / 0"), "may not opt out"),
    "picture is missing": (ran(showing("a"), shown("a", **{"image/png": "AAAA"})), "outputs differ"),
    "differs beside a fence": (
        ran(
            showing("a", **html(FENCED.format("x") + "4 blocks" + FENCED.format("y"))),
            shown("a", **html(FENCED.format("x") + "8 blocks" + FENCED.format("y"))),
        ),
        "outputs differ",
    ),
    "other contenders": (
        ran(showing("Comparison(a, b, backend='gpu')"), shown("Comparison(a, c, backend='sim', modelled)")),
        "outputs differ",
    ),
    "another geometry": (
        ran(
            showing("Launch(add, backend='gpu', grid=(4, 1, 1))"),
            shown("Launch(add, backend='sim', grid=(8, 1, 1))"),
        ),
        "outputs differ",
    ),
}
SOUND = {
    "another backend": ran(
        showing(repr(Launch("add", "gpu", (8, 1, 1), (32, 1, 1), "H100"))),
        shown(repr(Launch("add", "sim", (8, 1, 1), (32, 1, 1), "simulator"))),
    ),
    "a GPU's timing": ran(
        showing(repr(Timing("add", "gpu", "H100", (1e-5,))), **{"image/png": "AAAA"}),
        shown("No timing: the kernel ran on the simulator."),
    ),
    "a GPU's comparison": ran(
        showing(repr(Comparison({"add": Timing("add", "gpu", "H100", (1e-5,))}, True))),
        shown(repr(Comparison({"add": Timing("add", "sim", "simulator", ())}, True))),
    ),
    "right value": ran("display(1 + 1)", shown("2")),
    "expected error": ran("raise ValueError('bad')", ERROR, tags=["raises-exception"]),
    "differs within a fence": ran(
        showing("a", **html(FENCED.format("H100"))), shown("a", **html(FENCED.format("simulator")))
    ),
}


def run_pytest(folder, cells, *options):
    shutil.copy(ROOT / "conftest.py", folder)
    nbformat.write(new_notebook(cells=cells), folder / "lesson.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval-current-env", "--junitxml=report.xml", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """The text of each case's failure, or None. One run serves them all: kernels are slow to start."""
    folder = tmp_path_factory.mktemp("strict")
    cells = {name: cell for name, (cell, _) in MISTAKES.items()} | SOUND
    run_pytest(folder, list(cells.values()), "--nbval")
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {name: case.findtext("failure") for name, case in zip(cells, cases, strict=True)}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_fails(failures, name):
    assert MISTAKES[name][1] in failures[name]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_cell_passes(failures, name):
    assert failures[name] is None


@pytest.mark.parametrize("options", [["--nbval-lax"], ["--nbval", "--nbval-sanitize-with=broad.cfg"]])
def test_lax_options_are_refused(tmp_path, options):
    run = run_pytest(tmp_path, [SOUND["right value"]], *options)
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert "strictly" in run.stderr
