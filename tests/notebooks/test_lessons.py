"""What nbval cannot see in a lesson: its hidden repairs, and which kernels its recordings measured."""

import ast
import re
import textwrap

import nbformat
import pytest
from notebooks.regenerate import COURSE, LESSONS, named
from refusals import refusal
from shells import fresh_notebook
from timing import kernels

import playground as pg
from notebooks import record
from playground import lessons

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def planted_bugs(path):
    """Each run of tagged cells, with the diffs of the answer that follows it."""
    run = []
    for cell in cells_of(path):
        if "planted-bug" in cell.metadata.get("tags", []):
            run.append(cell)
        elif run:
            yield run, re.findall(r"(?s)```diff\n(.*?)\n```", cell.source)
            run = []


def repaired(sources, diffs):
    for diff in diffs:
        before, after = (
            "\n".join(line[1:] for line in diff.split("\n") if line[0] != other) for other in "+-"
        )
        assert sum(source.count(before) for source in sources) == 1, before
        sources = [source.replace(before, after) for source in sources]
    return sources


@each_lesson
def test_a_planted_bug_shows_and_its_answer_repairs_it(path, backend):
    bugs = list(planted_bugs(path))
    assert bugs
    with fresh_notebook() as notebook:
        notebook.run(next(cell.source for cell in cells_of(path) if cell.cell_type == "code"))
        # nbval has drawn the pictures already.
        notebook.names["display"] = lambda _: None
        for cells, diffs in bugs:
            saved = cells[-1].outputs
            assert any(out.output_type == "error" for out in saved) or saved[-1].data["text/plain"] == "False"
            outcomes = [notebook.run(text) for text in repaired([cell.source for cell in cells], diffs)]
            assert outcomes[-1].printed.endswith("]: True\n")


@each_lesson
def test_a_lesson_asks_for_a_prediction_and_draws_a_picture(path):
    cells = cells_of(path)
    assert cells[0].source.startswith(f"# {int(path.name[:2])}. ")
    assert any("**Predict:**" in cell.source for cell in cells)
    assert any("image/png" in out.get("data", ()) for cell in cells for out in cell.get("outputs", ()))


@pytest.mark.parametrize(
    ("lesson", "measured"),
    [
        ("05", kernels.ADD),
        ("05", kernels.VECADD),
        ("09", kernels.TILED_PRODUCT),
        ("09", kernels.TILE_PRODUCT),
    ],
    ids=["add", "vecadd", "product", "matmul"],
)
def test_a_recording_measured_the_very_kernel_that_the_lesson_shows(lesson, measured):
    bodies = [cell.source.partition("\n")[2] for cell in cells_of(*named(lesson)) if cell.source[:2] == "%%"]
    assert ast.dump(ast.parse(textwrap.dedent(measured))) in [ast.dump(ast.parse(body)) for body in bodies]


@pytest.mark.parametrize("path", sorted(COURSE.glob("recorded/*.json")), ids=lambda path: path.stem)
def test_a_recording_is_a_gpus_and_its_picture_says_that_it_was_recorded(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measurement = lessons.recorded(path.stem)
    assert measurement == pg.load(path)
    assert (measurement.backend, "H100" in measurement.hardware) == ("gpu", True)
    assert any(text.get_text().startswith("Recorded earlier") for text in measurement.figure.texts)


def test_a_missing_recording_names_the_others():
    with refusal(pg.MeasurementError, "rooftop", "roofline"):
        lessons.recorded("rooftop")


def test_a_recording_replaces_a_model_but_never_a_gpus_measurement(backend):
    own = kernels.vecadd.time(*kernels.vectors())
    assert lessons.or_recorded(own, "never recorded") is own
    assert (lessons.or_recorded(own, "add_from_host") is own) == (backend == "gpu")


def test_the_recorder_takes_its_measurements_from_the_lesson(backend):
    (name, measurement), *others = record.own_measurements(*named("softmax")).items()
    assert (name, list(measurement), measurement.backend) == ("softmax", ["stepwise", "at_once"], backend)
    assert not others


def test_the_recorder_records_no_simulation(sim):
    with pytest.raises(SystemExit, match="there is no GPU"):
        record.main([])
