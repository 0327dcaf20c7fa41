"""Runs the Python blocks of each page, in order, as the cells of one notebook.

A block that must fail opens with ```python raises=ErrorName.
"""

import re
import textwrap
from pathlib import Path

import pytest
from shells import fresh_notebook

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```python([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    if "import torch" in text:
        pytest.importorskip("torch")
    if 'compiler="tileir")' in text:
        pytest.importorskip("cuda.tile")
    with fresh_notebook() as notebook:
        for block in BLOCK.finditer(text):
            outcome = notebook.attempt(textwrap.dedent(block[2]))
            line = text.count("\n", 0, block.start()) + 1
            raised = "" if outcome.error is None else f"raises={type(outcome.error).__name__}"
            assert raised == block[1].strip(), f"{page.name}, line {line}:\n{outcome.printed}"
