import pytest

import playground as pg
from lazy.model_gpu import model_gpu


@pytest.fixture
def model():
    with model_gpu() as modelled:
        yield modelled


@pytest.fixture(params=["sim", "model", pytest.param("gpu", marks=pytest.mark.gpu)])
def anywhere(request):
    """Runs the test on the simulator, on a model of a GPU's streams, and on a GPU if there is one."""
    with model_gpu() if request.param == "model" else pg.use(request.param):
        yield request.param
