"""version_1/ holds files as they were first written. They must load for ever, so they are never rewritten."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from timing.kernels import vecadd, vectors

SAMPLES = Path(__file__).with_name("version_1")
TEXT = (SAMPLES / "timing.json").read_text()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("timing", pg.Timing), ("compare", pg.Comparison), ("sweep", pg.Sweep), ("roofline", pg.Roofline)],
)
def test_version_1_loads_and_saves_again(name, kind, tmp_path):
    loaded = pg.load(SAMPLES / f"{name}.json")
    assert (type(loaded), loaded.backend, loaded.hardware) == (kind, "gpu", "NVIDIA H100 80GB HBM3")
    assert kind.load(loaded.save(tmp_path / "again.json")) == loaded
    assert json.loads(loaded.to_json())["hardware"] == loaded.hardware


def test_a_tuning_of_version_1_names_its_winner():
    tuning = pg.load(SAMPLES / "tuning.json")
    assert (tuning.best, tuning.hardware) == ({"tile": (32, 64), "STEP": 16}, "simulator")
    assert [each.outcome for each in tuning.candidates] == ["right", "wrong"] * 2 + ["refused"] * 2


def test_a_loaded_timing_has_its_figures():
    timing, raw = pg.Timing.from_json(TEXT), json.loads(TEXT)
    assert timing.bytes_per_second == pytest.approx(12 * 2**26 / np.median(raw["samples"]))
    assert (timing.bound, timing.flops) == ("memory", 2**26)


def test_settings_of_any_kind_survive(sim, tmp_path):
    found = pg.sweep(
        {"Σ": vecadd},
        lambda n, dtype, shape: vectors(n, dtype),
        n=np.array([8]),
        dtype=[np.float32],
        shape=[[2, 4]],
    )
    loaded = pg.load(str(found.save(tmp_path / "sweep.json")))
    assert loaded == found
    assert (loaded.points[0].settings, loaded.hardware) == (
        {"n": 8, "dtype": "f32", "shape": (2, 4)},
        "simulator",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_still_loads(encoding, tmp_path):
    (path := tmp_path / "timing.json").write_text(TEXT, encoding, newline="\r\n")
    assert pg.load(path) == pg.Timing.from_json(TEXT)


def changed(**fields):
    return json.dumps(json.loads(TEXT) | fields)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is not JSON"),
        (TEXT[:500], "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ('{"cells": []}', "not a saved measurement"),
        (changed(version=2, samples="new"), "version 2, and this playground reads up to version 1"),
        (changed(kind="Measurement"), "holds a Measurement"),
        (changed(samples=[1, "2"]), 'samples[1] should be a number, 0 or more, but is "2"'),
        (changed(samples=[float("nan")]), "but is NaN"),
        (changed(samples=[]), "add has no samples"),
        (changed(work={}), "work.bytes_read is missing"),
        (changed(ceilings={"bandwidth": 0, "operations": {}, "launch_seconds": 1}), "a ceiling is zero"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_or_newer_file_is_explained(text, words, tmp_path):
    (path := tmp_path / "bad.json").write_text(text)
    with refusal(pg.MeasurementError, "bad.json", words):
        pg.load(path)


def test_paths_that_cannot_be_used_are_explained_and_leave_nothing_behind(tmp_path):
    with refusal(pg.MeasurementError, "none.json cannot be read"):
        pg.load(tmp_path / "none.json")
    (tmp_path / "folder").mkdir()
    with refusal(pg.MeasurementError, "cannot be written"):
        pg.Timing.from_json(TEXT).save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_saving_replaces_neither_a_link_nor_a_pipe(tmp_path):
    link, pipe, timing = tmp_path / "link.json", tmp_path / "pipe", pg.Timing.from_json(TEXT)
    link.symlink_to("real.json")
    os.mkfifo(pipe)
    timing.save(link)
    with refusal(pg.MeasurementError, "not an ordinary file"):
        timing.save(pipe)
    assert (link.is_symlink(), pipe.is_fifo(), pg.load(tmp_path / "real.json")) == (True, True, timing)
