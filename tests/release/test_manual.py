"""A program that follows a released manual keeps working, unless CHANGELOG.md gives it an upgrade step."""

import pkgutil
import re
from pathlib import Path

import pytest
from manual import run_blocks

HEAD, *SECTIONS = re.split(
    r"^## (\S+\.md)$", Path(__file__).with_name("manual_0.1.0.txt").read_text("utf-8"), flags=re.MULTILINE
)
RELEASED = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
# The upgrade steps. A tile of 48 was the example of one that is refused, and is now allowed.
RELEASED["docs/tuning.md"] = RELEASED["docs/tuning.md"].replace("(64, 128), 48]", "(64, 128), 50]")
# A scatter was the example of a launch that is refused as unproved, and is now checked.
RELEASED["docs/safety.md"] = RELEASED["docs/safety.md"].replace(
    "UnprovedError\nscatter[", "UnprovedError\nscatter.options(require_proof=True)["
)


@pytest.mark.parametrize("page", RELEASED)
def test_every_example_still_runs(page, sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(RELEASED[page])


@pytest.mark.parametrize("name", re.findall(r"playground(?:\.\w+)+", HEAD))
def test_every_name_still_imports(name):
    assert pkgutil.resolve_name(name) is not None
