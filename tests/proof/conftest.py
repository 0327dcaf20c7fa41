from functools import partial

import pytest

from playground.runtime.builds import CompileOptions


@pytest.fixture(autouse=True)
def requiring_proofs(monkeypatch):
    """These tests are about the proof, so a launch that would be checked is refused."""
    monkeypatch.setattr(
        "playground.runtime.planner.CompileOptions", partial(CompileOptions, require_proof=True)
    )
