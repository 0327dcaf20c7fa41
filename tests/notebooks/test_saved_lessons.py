"""The lessons as a visitor finds them, on GitHub or in JupyterLab before anything has run."""

import re

import nbformat
import pytest
from nbconvert import HTMLExporter
from notebooks.regenerate import COURSE, LESSONS, SOLUTIONS


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.relative_to(COURSE).as_posix())


@pytest.fixture(scope="module")
def exporter():
    return HTMLExporter(template_name="basic")


def displays(notebook):
    return [output.data for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]


@each(LESSONS + SOLUTIONS)
def test_is_valid_small_and_run_in_order(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 1_000_000


@each(LESSONS + SOLUTIONS)
def test_holds_no_dead_widget_and_no_local_path(path):
    text = path.read_text(encoding="utf-8")
    assert "vnd.jupyter.widget" not in text
    assert not re.search(r"/(home|root|tmp|Users|var)/|site-packages", re.sub(r'"image/png": ".*"', "", text))


@each(LESSONS)
def test_every_picture_survives_export(path, exporter):
    notebook = nbformat.read(path, as_version=4)
    pictures = [data["image/png"] for data in displays(notebook) if "image/png" in data]
    page, _ = exporter.from_notebook_node(notebook)
    assert len(pictures) >= sum(data["text/plain"].startswith("Trace(") for data in displays(notebook))
    assert pictures
    assert all(picture.strip() in page for picture in pictures)


@each(LESSONS)
def test_links_lead_to_other_lessons(path):
    notebook = nbformat.read(path, as_version=4)
    links = [link for cell in notebook.cells for link in re.findall(r"\]\((\S+\.ipynb)\)", cell.source)]
    assert links
    assert all((path.parent / link).exists() for link in links)
