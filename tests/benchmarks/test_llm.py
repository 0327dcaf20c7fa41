"""The language model's kernels give PyTorch's results. Nothing is timed here."""

import pytest
import torch

import playground as pg
from benchmarks import llm, wide
from benchmarks.report import OURS


@pytest.mark.parametrize("is_tritons", [False, True])
@pytest.mark.parametrize("name", llm.RACES)
def test_each_kernel_is_right(name, is_tritons, backend):
    build, _, sizes = llm.RACES[name]
    torch.manual_seed(0)
    race = build(*sizes)
    if is_tritons:
        pytest.importorskip("triton")
        race = llm.with_tritons_source(race)
    expected, steps = race.expected(), next(iter(race.contenders[OURS].values()))
    wide.blank(race)
    if steps.clear:
        steps.clear()
    for launch in steps.launches:
        launch()()
    pg.synchronize()
    wide.verify(race.outputs, expected, race.tolerance)
