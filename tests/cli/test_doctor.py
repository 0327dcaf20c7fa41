import re

import pytest

import playground as pg
from needs import needs_nvrtc
from playground.cli import main, samples
from playground.cuda import toolchain
from playground.lang import Partition, Tensor, f32, load_tile_like


def remove(monkeypatch, tool):
    def find():
        raise toolchain.Unavailable(f"There is no {tool}.", f"Install {tool}.")

    monkeypatch.setattr(toolchain, tool, find)


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Runs the command; returns its status and its report, with runs of spaces made single."""
    monkeypatch.delenv("PLAYGROUND_BACKEND", raising=False)
    return lambda: (main(["doctor"]), re.sub(" +", " ", capsys.readouterr().out))


def test_with_no_tool_at_all_the_simulator_still_passes(doctor, monkeypatch):
    for tool in ("driver", "nvrtc", "nvdisasm"):
        remove(monkeypatch, tool)
    status, report = doctor()
    assert status == 0
    assert "missing Driver There is no driver.\n Install driver.\n" in report
    assert "missing NVRTC There is no nvrtc.\n Install nvrtc.\n" in report
    assert "ok tile add 1,024 sums are right on the simulator\n" in report
    assert "ok SIMT add 1,024 sums are right on the simulator\n" in report
    assert report.endswith("Kernels run on the simulator.\n")


@needs_nvrtc
def test_a_gpu_without_cupy_is_named_and_the_kernels_are_still_built(doctor, monkeypatch):
    t4 = toolchain.Driver((12, 4), (toolchain.Device("Tesla T4", (7, 5), 15 * 2**30),))
    monkeypatch.setattr(toolchain, "driver", lambda: t4)
    remove(monkeypatch, "cupy")
    status, report = doctor()
    assert status == 0
    assert "ok Driver supports CUDA 12.4\nok GPU Tesla T4 (sm_75, 15 GiB)\n" in report
    assert "missing CuPy There is no cupy.\n Install cupy.\n" in report
    assert re.search(r"ok NVRTC 1\d\.\d", report)
    assert len(re.findall(r"ok \w+ add compiles to \d+ registers for sm_75", report)) == 2


def test_a_wrong_sum_fails_and_the_other_track_still_runs(doctor, monkeypatch):
    @pg.tile
    def copy(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
        z.store(load_tile_like(x, z))

    monkeypatch.setattr(samples, "tile_add", copy)
    status, report = doctor()
    assert status == 1
    assert "FAILED tile add on the simulator\n ArithmeticError: 1,023 of 1,024 sums are wrong" in report
    assert "ok SIMT add 1,024 sums are right on the simulator" in report


def test_a_backend_that_would_fail_every_launch_fails(doctor, monkeypatch):
    remove(monkeypatch, "nvrtc")
    monkeypatch.setenv("PLAYGROUND_BACKEND", "cuda")
    status, report = doctor()
    assert status == 1
    assert "FAILED Backend LaunchError: PLAYGROUND_BACKEND is 'cuda', which is not a backend" in report


@pytest.mark.gpu
def test_both_tracks_pass_on_the_gpu(doctor):
    status, report = doctor()
    assert status == 0
    assert f"ok GPU {toolchain.driver().devices[0].name}" in report
    assert report.count("1,024 sums are right on the GPU") == 3
