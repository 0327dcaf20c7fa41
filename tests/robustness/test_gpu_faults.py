"""What goes wrong on a GPU, made to happen on a model of one."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from lazy.model_gpu import CudaError
from refusals import refusal

import playground as pg
from needs import needs_nvrtc, needs_tileir
from playground.cuda import nvrtc, toolchain
from playground.ir.targets import Target
from playground.runtime.gpu import Gpu, gpu_numbered
from support import simt, tile

ILLEGAL_ADDRESS, NO_BINARY_FOR_GPU = 700, 209
COPY = "def copy(z: Disjoint, x):\n i = index_1d()\n z[i] = x[i]"


def failing_with(status):
    def fail(*_, **__):
        raise CudaError(status)

    return fail


def test_running_out_of_memory_is_said_and_holds_none_of_it(model):
    kernel, allocate = simt(COPY)[1, 32], model.cuda.alloc
    z, x = np.zeros(32), np.ones(32)
    gpu_numbered(model.number)
    before = model.live_bytes

    def within_a_kilobyte(nbytes):
        if model.live_bytes + nbytes > before + 1024:
            raise MemoryError(f"{nbytes} bytes")
        return allocate(nbytes)

    model.cuda.alloc = within_a_kilobyte
    with refusal(pg.LaunchError, "the GPU is out of memory", "Free some arrays") as kept:
        kernel(z, np.ones(1000))
    gc.collect()
    assert (kept.value.__traceback__ is not None, model.live_bytes) == (True, before)
    assert kernel(z, x).backend == "gpu"
    np.testing.assert_array_equal(z, x)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_lost_context_is_said_once_and_the_simulator_takes_over(model, is_warm):
    kernel, on_gpu = simt(COPY)[1, 32], (pg.zeros(32), pg.ones(32))
    (kernel if is_warm else simt(COPY)[1, 32])(*on_gpu)
    model.run = failing_with(ILLEGAL_ADDRESS)
    with refusal(pg.LaunchError, "context was lost while copy ran", "checks=False", "simulator"):
        kernel(*on_gpu)
    model.on_tick = lambda: pytest.fail("the lost GPU was used again")
    z, x = np.zeros(32), np.ones(32)
    with refusal(pg.LaunchError, "a GPU was asked for", "context was lost", "Restart"):
        kernel(z, x)
    with pg.use("auto"):
        launch = kernel(z, x)
        assert (launch.backend, "context was lost" in launch.note) == ("sim", True)
        np.testing.assert_array_equal(z, x)
        with refusal(pg.LaunchError, "its arrays cannot be reached"):
            kernel(*on_gpu)


def test_a_context_that_another_library_lost_is_not_blamed_on_the_compiler(model):
    model.RawModule = failing_with(ILLEGAL_ADDRESS)
    with refusal(pg.LaunchError, "the CUDA context was lost: status 700"):
        simt(COPY)[1, 1](np.zeros(1), np.ones(1))


@pytest.mark.parametrize(
    ("compiler", "words"),
    [
        pytest.param("playground", ("from NVRTC 1", "playground doctor"), marks=needs_nvrtc),
        pytest.param("tileir", ("from the Tile IR compiler", "Update the driver"), marks=needs_tileir),
    ],
)
def test_a_cubin_that_the_driver_refuses_names_its_compiler(model, monkeypatch, compiler, words):
    monkeypatch.setattr(toolchain, "driver", lambda: SimpleNamespace(cuda_version=(12, 4)))
    model.RawModule = failing_with(NO_BINARY_FOR_GPU)
    gpu_numbered(model.number).target = Target(90)
    kernel = tile("def k(z: Partition): z.store(z.load())").options(compiler=compiler)
    with refusal(pg.LaunchError, "the driver (CUDA 12.4)", *words):
        kernel(pg.partition(np.zeros(4, "f4"), 4))


@needs_nvrtc
@pytest.mark.parametrize("chip", [75, 80])
def test_a_driver_older_than_nvrtc_is_given_a_cubin_and_never_ptx(monkeypatch, chip):
    older = nvrtc.version()[0] - 1, 9
    monkeypatch.setattr(toolchain, "driver", lambda: SimpleNamespace(cuda_version=older))
    build = simt("def k(z: Mut[f32, 1]): z[0] = 1").compile(arch="sm_75")._build
    assert Gpu._image(SimpleNamespace(target=Target(chip)), build).startswith(b"\x7fELF")


def test_a_launch_goes_to_the_gpu_of_its_arrays_and_they_must_share_one(model):
    tensors = pg.zeros(32), pg.ones(32)
    z, x = (SimpleNamespace(__cuda_array_interface__=each.__cuda_array_interface__) for each in tensors)
    devices = {each.__cuda_array_interface__["data"][0]: number for number, each in enumerate((z, x))}
    model.cuda.runtime.pointerGetAttributes = lambda address: SimpleNamespace(device=devices[address])
    model.cuda.runtime.getDevice = lambda: pytest.fail("the current GPU was asked for")
    kernel = simt(COPY)[1, 32]
    for verb in (kernel, kernel.lazy):
        with refusal(pg.LaunchError, "on different GPUs: 0 and 1", "Move them"):
            verb(z, x)
    assert kernel(z, np.ones(32, "f4")).backend == "gpu"
    assert tensors[0].to_host().tolist() == [1] * 32
