from pathlib import Path

import pytest
from manual import blocks_of, run_blocks

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_every_example_runs(page, backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(page.read_text("utf-8"))
