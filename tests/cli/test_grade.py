"""`playground grade`, with real kernels."""

import csv
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from playground import exercises
from playground.cli import main, submissions

SET_UP = "%load_ext playground\nfrom playground import exercises"
ADD_TEN = "%%simt\ndef add_ten(out, x):\n    out[threadIdx.x] = 10 + x[threadIdx.x]"
ENDLESS = "import time; time.sleep(1e6)"
OWN = """
import numpy as np
from playground.exercises import Exercise, distinct

HOMEWORK = [
    Exercise("halve", "Halve x.", arguments=lambda n: dict(out=np.empty(n, "f4"), x=distinct(n)),
             expected=lambda x: x / 2, tile=64),
]
"""


def save(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), path)


def grade(*words):
    assert main(["grade", "class", *words]) == 0
    with Path("grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row.pop("notebook"): row for row in csv.DictReader(file)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "class").mkdir()
    return tmp_path / "class"


def test_answers_are_checked_afresh_past_failed_and_endless_cells_and_a_dead_kernel(folder, monkeypatch):
    run = submissions._JupyterKernel.run

    def with_little_time_for_the_endless_cell(kernel, code, seconds, **expressions):
        return run(kernel, code, 0.5 if code == ENDLESS else seconds, **expressions)

    monkeypatch.setattr(submissions._JupyterKernel, "run", with_little_time_for_the_endless_cell)
    forged = new_code_cell(exercises.get("mirror").starter)
    forged.outputs = [new_output("display_data", {"text/plain": "mirror: passed"})]
    halve = "%%tile\ndef halve(out: Partition, x):\n    out.store(load_tile_like(x, out) / 2)"
    planted = new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]})
    cells = [SET_UP, ADD_TEN, "import os; os._exit(1)", "input()", ENDLESS, forged, halve, planted]
    save(folder / "ada.ipynb", *cells)
    (folder / "ada.ipynb").write_text((folder / "ada.ipynb").read_text(), encoding="utf-16")
    Path("homework.py").write_text(OWN)
    row = grade("--lesson", "1", "--exercises", "homework.py")["ada.ipynb"]
    # If the interrupt comes before its cell has started, the kernel is replaced, and the grade is the same.
    assert row.pop("notes") in (
        "lost its kernel: cell 3; raised an error: cell 4; interrupted: cell 5",
        "lost its kernel: cells 3 and 5; raised an error: cell 4",
    )
    assert row == {
        "passed": "2",
        "out of": "4",
        "add_ten": "passed",
        "weighted_sum": "missing",
        "mirror": "failed: values, safety",
        "halve": "passed",
        "format": "playground-grades-1",
    }


def test_by_default_the_columns_are_the_exercises_that_anyone_answers(folder, monkeypatch):
    async def answers_its_namesake(path, rules):
        return submissions.Grade({path.stem: "passed"} if path.stem in rules.names else {})

    monkeypatch.setattr(submissions, "grade_notebook", answers_its_namesake)
    for name in ("square", "mirror", "nothing"):
        save(folder / f"{name}.ipynb")
    row = grade()["square.ipynb"]
    assert list(row.items())[:4] == [
        ("passed", "1"),
        ("out of", "2"),
        ("mirror", "missing"),
        ("square", "passed"),
    ]


def test_names_stay_text_and_a_broken_notebook_gets_a_row(folder):
    names = ["007.ipynb", "1e5.ipynb", "=1+1.ipynb", " @x.ipynb", 'Zoë, "李".ipynb', "-2/a\nb.IPYNB"]
    for name, content in zip(names, ["", "{}", "[1]", '{"nbformat": 4}', "<html>", "\0"], strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    save(folder / ".ipynb_checkpoints" / "007-checkpoint.ipynb")
    rows = grade("--jobs", "2")
    assert set(rows) == {*names[:2], "./=1+1.ipynb", "./ @x.ipynb", names[4], "./-2/a\nb.IPYNB"}
    assert all((folder / name).exists() for name in rows)
    assert {(row["passed"], row["notes"]) for row in rows.values()} == {("0", "not a notebook, or damaged")}
    assert Path("grades.csv").read_bytes().startswith(b'\xef\xbb\xbf"notebook"')


def test_notebooks_may_be_named_or_misnamed_and_other_files_are_listed(folder, capsys):
    for name in ("ada/1.ipynb.json", "bob/1.ipynb", "bob/1.zip"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    assert list(grade()) == ["ada/1.ipynb.json", "bob/1.ipynb"]
    assert "Skipped 1 file without .ipynb in the name: bob/1.zip" in capsys.readouterr().out
    assert main(["grade", "class/ada", "class/bob/1.ipynb", "-o", "named.csv"]) == 0
    assert Path("named.csv").read_bytes() == Path("grades.csv").read_bytes()


@pytest.mark.parametrize(
    ("words", "own", "message"),
    [
        (["nowhere"], "", "does not exist"),
        (["empty"], "", "no .ipynb file"),
        (["class", "--lesson", "1,14-16"], "", "there is no lesson 16"),
        (["class", "--output", "class/ada.ipynb"], "", "must end in .csv"),
        (["class", "--exercises", "class/ada.ipynb"], "", "is not a Python file"),
        (["class", "--exercises", "own.py"], "raise SystemExit", "at line 1: SystemExit"),
        (
            ["class", "--exercises", "own.py"],
            OWN + OWN.replace("HOMEWORK", "MORE"),
            "two exercises are named",
        ),
        (["class", "--output", "nowhere/grades.csv"], "", "cannot be written"),
        (["class", "--exercises", "own.py"], "x = 1", "defines no Exercise"),
        (["class", "--exercises", "own.py"], OWN.replace("x / 2", "y / 2"), "at line 7: NameError"),
    ],
)
def test_a_mistaken_command_runs_nothing_and_keeps_the_older_grades(folder, capsys, words, own, message):
    save(folder / "ada.ipynb")
    Path("empty").mkdir()
    Path("own.py").write_text(own)
    Path("grades.csv").write_text("older")
    assert main(["grade", *words]) == 1
    assert message in capsys.readouterr().err
    assert Path("grades.csv").read_text() == "older"
