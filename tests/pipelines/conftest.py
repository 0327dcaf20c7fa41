import warnings
from functools import partial

import pytest

import playground as pg
from support import TARGETS, run_lowered


def _launch(backend, kernel, *args):
    with pg.use(backend), warnings.catch_warnings():
        warnings.simplefilter("error", pg.RaceWarning)
        kernel(*args)


def _for_chip(run, arch, kernel, *args):
    run(kernel.options(arch=arch), *args)


_WAYS = [
    pytest.param(partial(_launch, "sim"), id="source"),
    *(pytest.param(partial(_for_chip, run_lowered, arch), id=f"lowered-{arch}") for arch in TARGETS),
    *(
        pytest.param(
            partial(_for_chip, partial(_launch, "gpu"), arch), id=f"gpu-{arch}", marks=pytest.mark.gpu
        )
        for arch in TARGETS
    ),
]


@pytest.fixture(params=_WAYS)
def launch(request):
    """Runs a kernel as written, and each chip's code on the race-checking simulator and on a GPU."""
    return request.param


@pytest.fixture(params=[way for way in _WAYS if "sm_75" not in way.id])
def launch_from_sm_80(request):
    return request.param
