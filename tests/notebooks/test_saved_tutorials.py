"""The tutorials as a visitor finds them, on GitHub or in JupyterLab before anything has run."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

TUTORIALS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))

pytestmark = pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)


def displays(notebook):
    return [output.data for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]


def test_is_valid_small_and_run_in_order(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 1_000_000


def test_holds_no_dead_widget_and_no_local_path(path):
    text = path.read_text(encoding="utf-8")
    assert "vnd.jupyter.widget" not in text
    assert not re.search(r"/(home|root|tmp|Users|var)/|site-packages", re.sub(r'"image/png": ".*"', "", text))


def test_every_picture_survives_export(path):
    notebook = nbformat.read(path, as_version=4)
    pictures = [data["image/png"] for data in displays(notebook) if "image/png" in data]
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert len(pictures) >= sum(data["text/plain"].startswith("Trace(") for data in displays(notebook)) > 0
    assert all(picture.strip() in page for picture in pictures)


def test_links_lead_to_other_tutorials(path):
    notebook = nbformat.read(path, as_version=4)
    links = [link for cell in notebook.cells for link in re.findall(r"\]\((\S+\.ipynb)\)", cell.source)]
    assert links
    assert all((path.parent / link).exists() for link in links)
