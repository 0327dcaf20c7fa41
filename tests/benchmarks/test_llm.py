"""The language model's kernels give PyTorch's results. Nothing is timed here."""

import pytest
import torch

from benchmarks import llm, wide
from benchmarks.report import OURS


@pytest.mark.parametrize("name", llm.RACES)
def test_each_kernel_is_right(name, backend):
    build, _, sizes = llm.RACES[name]
    torch.manual_seed(0)
    race = build(*sizes)
    expected, steps = race.expected(), next(iter(race.contenders[OURS].values()))
    wide.blank(race)
    if steps.clear:
        steps.clear()
    for launch in steps.launches:
        launch.kernel()(*launch.arguments)
    wide.verify(race.outputs, expected, race.tolerance)
