import os
from functools import cache

import pytest
from lazy.model_gpu import model_gpu

import playground as pg


@cache
def why_no_gpu():
    try:
        with pg.use("gpu"):
            return None
    except pg.LaunchError as error:
        return error.message


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"In CI only tests that need a GPU may skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAYGROUND_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CUDA_TILE_CACHE_DIR", "off")
        yield


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    """Runs the test on the simulator, and on the GPU if there is one."""
    with pg.use(request.param):
        yield request.param


@pytest.fixture
def sim():
    with pg.use("sim"):
        yield


@pytest.fixture
def model():
    with model_gpu() as modelled:
        yield modelled


@pytest.fixture(params=["sim", "model", pytest.param("gpu", marks=pytest.mark.gpu)])
def anywhere(request):
    """Runs the test on the simulator, on a model of a GPU's streams, and on a GPU if there is one."""
    with model_gpu() if request.param == "model" else pg.use(request.param):
        yield request.param
