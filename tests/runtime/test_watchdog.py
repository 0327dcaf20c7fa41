"""On a GPU that drives a display, a long loop is stopped before the watchdog ends the CUDA context."""

import asyncio
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from lazy.kernels import blend, forever
from lazy.model_gpu import CudaError, model_gpu
from refusals import refusal

import playground as pg
from playground.lazy import streams
from playground.runtime import gpu, watchdog

LAUNCH = forever[1, 1]


async def awaited(op):
    return await op


def warm(flag):
    flag[...] = 1
    LAUNCH(flag := pg.to_device(flag))
    flag[...] = 0
    LAUNCH(flag)


WAYS = {
    "call": LAUNCH,
    "host array": lambda flag: LAUNCH(flag.to_host()),
    "warm call": warm,
    "lazy op": lambda flag: LAUNCH.lazy(flag).sync(),
    "awaited with a host array": lambda flag: asyncio.run(awaited(LAUNCH.lazy(flag.to_host()))),
    "graph": lambda flag: LAUNCH.lazy(flag).graph().replay(),
    "timing": LAUNCH.time,
}


@pytest.fixture
def display(monkeypatch):
    """A model whose clock moves by a hundredth of the time limit whenever the host looks at the GPU."""
    monkeypatch.setenv(watchdog.VARIABLE, "100")
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now, sleep=lambda _: None)
    for module in (gpu, streams):
        monkeypatch.setattr(module, "time", clock)
    with model_gpu(has_watchdog=True) as model:
        model.on_tick = lambda: setattr(clock, "now", clock.now + 1)
        yield model


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_long_loop_is_stopped_and_the_gpu_still_works(display, way):
    with refusal(pg.LaunchError, "forever was stopped after 100 s", "watchdog", "while atomic.add"):
        way(pg.zeros(1, "i32"))
    assert display.is_idle
    assert blend(z := pg.zeros(32), pg.ones(32)).backend == "gpu"
    assert z.to_host()[0] == 2


@pytest.mark.parametrize("way", ["call", "lazy op", "graph"])
def test_waiting_behind_other_work_does_not_count(display, way):
    flag = pg.to_device([1], "i32")
    for _ in range(2):
        delay = itertools.count()
        display.current.put(lambda delay=delay: next(delay) > 1000)
        stops = []
        gpu.gpu_numbered(display.number).raise_stop_word = stops.append
        WAYS[way](flag)
        assert not stops


@pytest.mark.parametrize("way", ["call", "lazy op"])
def test_a_kernel_that_ends_before_it_sees_the_stop_word_has_its_result(display, way):
    run = display.run

    def until_told_to_stop(build, geometry, parameters):
        return bool(display.touch(int(parameters[-1]))[0]) and run(build, geometry, parameters)

    display.run = until_told_to_stop
    WAYS[way](pg.to_device([1], "i32"))
    assert not display.touch(gpu.gpu_numbered(display.number).status.ptr)[0]


@pytest.mark.parametrize(("status", "blames_checks"), [(702, False), (719, True)])
def test_a_time_out_is_named(display, status, blames_checks):
    def fail(*_):
        raise CudaError(status)

    display.run = fail
    with refusal(
        pg.LaunchError, "context was lost while blend ran", "watchdog", "shorter launches"
    ) as caught:
        blend(pg.zeros(32), pg.ones(32))
    assert ("bounds checks" in str(caught.value)) == blames_checks


def test_the_limit_follows_the_system_and_can_be_set(monkeypatch):
    monkeypatch.delenv(watchdog.VARIABLE, raising=False)
    for system, release, most in [
        ("Windows", "11", 2),
        ("Linux", "6.6-microsoft-WSL2", 2),
        ("Linux", "6.8", 5),
    ]:
        found = SimpleNamespace(system=system, release=release)
        monkeypatch.setattr(watchdog.platform, "uname", lambda found=found: found)
        assert most / 2 < watchdog.time_limit() < most
    monkeypatch.setenv(watchdog.VARIABLE, "inf")
    assert watchdog.time_limit() == np.inf
    for wrong in ("0", "nan", "soon"):
        monkeypatch.setenv(watchdog.VARIABLE, wrong)
        with refusal(pg.LaunchError, watchdog.VARIABLE, "positive number"):
            watchdog.time_limit()


@pytest.mark.gpu
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_real_kernel_is_stopped(monkeypatch, way):
    with pg.use("gpu"):
        device = gpu.gpu_holding(pg.zeros(1)._for_launch())
        assert "kernelExecTimeoutEnabled" in device.runtime.getDeviceProperties(device.number)
        monkeypatch.setattr(device, "has_watchdog", True)
        monkeypatch.setenv(watchdog.VARIABLE, "0.2")
        monkeypatch.setattr(LAUNCH, "_warm", type(LAUNCH._warm)())
        with refusal(pg.LaunchError, "forever was stopped after 0.2 s", "while atomic.add"):
            way(pg.zeros(1, "i32"))
        assert blend(pg.zeros(32), pg.ones(32)).backend == "gpu"
