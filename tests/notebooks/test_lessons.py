"""What nbval cannot see in a lesson: its hidden repairs, and which kernels its recordings measured."""

import ast
import re
import textwrap
from itertools import groupby, pairwise, takewhile

import nbformat
import pytest
from notebooks.regenerate import COURSE, LESSONS, exercise_cells, named
from refusals import refusal
from shells import fresh_notebook
from timing import kernels
from translate.trips import each_kernel_surviving

import playground as pg
from needs import needs_nvrtc
from notebooks import record
from playground import exercises, lessons
from playground.ir.targets import parse_target
from playground.runtime import planner
from playground.runtime.display import Displayable

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", [])


def with_repairs(cells):
    """The source of each cell, by id, once the diffs in each answer are applied to the bug above it."""
    sources = {cell.id: cell.source for cell in cells}
    for is_bug, run in groupby(cells, lambda cell: tagged(cell, "planted-bug")):
        if is_bug:
            bug = [cell.id for cell in run]
            continue
        for diff in re.findall(r"(?s)```diff\n(.*?)\n```", next(run).source):
            old, new = ("\n".join(row[1:] for row in diff.split("\n") if row[0] != other) for other in "+-")
            (changed,) = (name for name in bug if old in sources[name])
            sources[changed] = sources[changed].replace(old, new)
    return sources


@pytest.fixture
def builds_for_a_t4(monkeypatch):
    """Launches and traces are made for Colab's GPU, the oldest supported. Gives what they built."""
    built, make_plan = set(), planner.make_plan

    def for_a_t4(builds, options, request, _target, arguments):
        plan = make_plan(builds, options, request, parse_target("sm_75"), arguments)
        built.add(plan.build)
        return plan

    monkeypatch.setattr(planner, "make_plan", for_a_t4)
    # nbval has drawn the pictures already.
    monkeypatch.setattr(Displayable, "_repr_mimebundle_", lambda *_, **__: None)
    return built


@needs_nvrtc
@each_lesson
def test_the_answers_repair_the_planted_bugs_and_all_builds_for_a_t4_and_survives_translation(
    path, builds_for_a_t4, sim
):
    cells = cells_of(path)
    sources, repairs = with_repairs(cells), 0
    with fresh_notebook() as notebook, each_kernel_surviving(path.stem):
        for cell, following in pairwise(takewhile(lambda cell: "## Exercises" not in cell.source, cells)):
            if cell.cell_type != "code":
                continue
            is_bug, outcome = tagged(cell, "planted-bug"), notebook.attempt(sources[cell.id])
            assert bool(outcome.error) == (tagged(cell, "raises-exception") and not is_bug), outcome.printed
            if is_bug and not tagged(following, "planted-bug"):
                assert tagged(cell, "raises-exception") or cell.outputs[-1].data["text/plain"] == "False"
                assert outcome.printed.endswith("]: True\n")
                repairs += 1
        assert repairs
        assert all(build.binary.cubin.startswith(b"\x7fELF") for build in builds_for_a_t4)


@each_lesson
def test_a_lesson_asks_for_a_prediction_and_draws_a_picture(path):
    cells = cells_of(path)
    assert cells[0].source.startswith(f"# {int(path.name[:2])}. ")
    assert any("**Predict:**" in cell.source for cell in cells)
    assert any("image/png" in out.get("data", ()) for cell in cells for out in cell.get("outputs", ()))


@each_lesson
def test_a_lesson_ends_with_its_exercises_and_takes_none_of_their_names(path):
    cells, wanted = cells_of(path)[:-1], [cell.source for cell in exercise_cells(path)]
    assert wanted
    assert [cell.source for cell in cells[-len(wanted) :]] == wanted, "Regenerate it."
    own = "\n".join(cell.source for cell in cells[: -len(wanted)])
    assert not set(re.findall(r"\b(?:def|fn) (\w+)", own)) & set(exercises.names())


@pytest.mark.parametrize(
    ("lesson", "measured"),
    [
        ("05", kernels.ADD),
        ("05", kernels.VECADD),
        ("09", kernels.SIMT_MATMUL),
        ("09", kernels.TILE_MATMUL),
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


@pytest.mark.parametrize(
    ("lesson", "name"), [("05", "fusion"), ("08", "transposes"), ("09", "products"), ("11", "softmax")]
)
def test_a_lesson_quotes_its_recording(lesson, name):
    medians = [timing.median for timing in lessons.recorded(name).timings.values()]
    quote = f"{medians[0] / medians[-1]:.1f} times as long"
    assert any(quote in cell.source for cell in cells_of(*named(lesson)))


def test_a_missing_recording_names_the_others():
    with refusal(pg.MeasurementError, "rooftop", "roofline"):
        lessons.recorded("rooftop")


def test_a_recording_replaces_a_model_but_never_a_gpus_measurement(backend):
    own = kernels.vecadd.time(*kernels.vectors())
    assert (lessons.or_recorded(own, "add_from_host") is own) == (backend == "gpu")


def test_the_recorder_takes_its_measurements_from_the_lesson(backend):
    (name, measurement), *others = record.own_measurements(*named("softmax")).items()
    assert (name, list(measurement), measurement.backend) == ("softmax", ["stepwise", "at_once"], backend)
    assert not others


def test_the_recorder_records_no_simulation(sim):
    with pytest.raises(SystemExit, match="there is no GPU"):
        record.main([])
