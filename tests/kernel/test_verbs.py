"""The five verbs, what they return, and the choice of backend."""

import copy

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from needs import needs_nvrtc, needs_sass
from playground.cuda.toolchain import Unavailable
from support import distinct, simt, tile

BUMP = """
    @contract(block=64)
    def bump(c: Disjoint[f32], by: Tensor[f32]):
        i = index_1d()
        c[i] += by[i]
        if i < 2:
            print("thread", i, c[i] / 2)
"""


@pytest.fixture(scope="module")
def bump():
    return simt(BUMP)


def arrays():
    return np.ones(128, "f4"), np.full(128, 2, "f4")


def test_a_launch_runs_waits_and_prints(backend, bump, capsys):
    c, by = arrays()
    assert repr(bump(c, by=by)) == f"Launch(bump, backend='{backend}', grid=(2, 1, 1), block=(64, 1, 1))"
    assert (c == 3).all()
    assert capsys.readouterr().out == "thread 0 1.5\nthread 1 1.5\n"


def test_the_other_verbs_change_and_print_nothing(backend, bump, capsys):
    c, by = arrays()
    verdict, compiled, trace, timing = (
        verb(by=by, c=c) for verb in (bump.check, bump.compile, bump.trace, bump.time)
    )
    assert (c == 1).all()
    assert capsys.readouterr() == ("", "")
    assert repr(verdict) == "Verdict(bump(c: Disjoint, by: Tensor), safe)"
    assert repr(compiled) == f"Compiled(bump, arch='{compiled.arch}')"
    assert repr(trace) == "Trace(bump, grid=(2, 1, 1), block=(64, 1, 1), 13 requests, 0 findings)"
    assert repr(timing).startswith(f"Timing(bump, backend='{backend}'")
    assert timing.backend == backend
    assert 0 < min(timing.samples) <= timing.median <= max(timing.samples)
    assert verdict.unsafe_lines == []
    for result in (verdict, compiled, trace, timing):
        data, _ = result._repr_mimebundle_()
        assert data["text/plain"] == repr(result)
        assert {"text/html", "image/png"} & data.keys()


def test_a_verdict_says_who_owns_what_and_why(sim):
    kernel = simt("def k(c: Disjoint, x, counts, n):\n c[index_1d()] = atomic.add(counts, 0, x[n])")
    rows = kernel[1, 4].check(np.zeros(4), np.zeros(4), np.zeros(1), 0).arguments
    assert [(row.name, row.role) for row in rows] == [("c", "Disjoint"), ("x", "Tensor"), ("counts", "Mut")]
    assert ["unique" in rows[0].reason, "nobody writes" in rows[1].reason, "atomic" in rows[2].reason] == [
        True
    ] * 3


def test_a_long_print_is_ordered_and_capped(backend, capsys):
    simt("def k():\n print(grid(1))")[50, 128]()
    *lines, last = capsys.readouterr().out.splitlines()
    assert lines == [str(n) for n in range(len(lines))]
    assert last == f"... {6400 - len(lines)} more lines left out"


@needs_sass
@pytest.mark.parametrize(("arch", "target"), [("sm_75", "sm_75"), ("sm_80", "sm_80"), ("sm_90", "sm_90a")])
def test_compile_gives_every_form(bump, arch, target):
    compiled = bump.compile(*arrays(), arch=arch)
    assert "bump" in compiled.ir
    assert "__global__" in compiled.cuda
    assert f".target {target}" in compiled.ptx
    assert "FADD" in compiled.sass
    assert compiled.cubin.startswith(b"\x7fELF")
    assert 0 < compiled.registers < 256


@needs_nvrtc
def test_compile_needs_no_geometry_and_no_proof():
    assert "st.global" in simt("def k(a):\n a[0] = 1").compile(np.zeros(1), arch="sm_75").ptx


@pytest.mark.parametrize("arch", ["sm_50", "hopper", ""])
def test_an_unknown_chip(bump, arch):
    with refusal(pg.CompileError, "sm_"):
        bump.compile(*arrays(), arch=arch)


def test_options_give_another_kernel(backend):
    kernel = tile("def k(z: Partition):\n z.store(z.load() + 1)")
    z = distinct(4096)
    usual = kernel(pg.partition(z, 1024)).block
    assert [kernel.options(warps=n)(pg.partition(z, 1024)).block[0] for n in (1, 32)] == [32, 1024]
    assert kernel(pg.partition(z, 1024)).block == usual
    np.testing.assert_array_equal(z, distinct(4096) + 4)
    with refusal(pg.CompileError, "Did you mean warps?"):
        kernel.options(warp=4)
    with refusal(pg.CompileError, "1, 2, 4"):
        kernel.options(warps=3)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(
        "playground.runtime.backend._why_no_gpu", lambda: Unavailable("No driver.", "Install one.")
    )
    monkeypatch.setattr("playground.runtime.backend._chosen", None)
    monkeypatch.delenv("PLAYGROUND_BACKEND", raising=False)


def test_without_a_gpu_the_simulator_runs_and_says_why(no_gpu, bump):
    launch = bump(*arrays())
    assert launch.backend == "sim"
    assert "No driver." in launch.note
    with refusal(pg.LaunchError, "No driver.", "Install one.", 'pg.use("sim")'):
        pg.use("gpu")
    assert bump(*arrays()).backend == "sim"


def test_use_overrides_the_environment_until_its_block_ends(no_gpu, bump, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_BACKEND", "GPU")
    with pg.use("sim"):
        assert bump(*arrays()).note == ""
    with refusal(pg.LaunchError, "a GPU was asked for"):
        bump(*arrays())
    pg.use("auto")
    assert bump(*arrays()).backend == "sim"


def test_an_unknown_backend(no_gpu, bump, monkeypatch):
    with refusal(pg.LaunchError, "'cpu'", "'gpu', 'sim' or 'auto'"):
        pg.use("cpu")
    monkeypatch.setenv("PLAYGROUND_BACKEND", "cuda")
    with refusal(pg.LaunchError, "PLAYGROUND_BACKEND is 'cuda'"):
        bump(*arrays())


@pytest.mark.gpu
def test_the_backend_changes_from_one_launch_to_the_next(bump):
    c, by = arrays()
    for choice, backend in [("sim", "sim"), ("gpu", "gpu"), ("sim", "sim"), ("auto", "gpu")]:
        with pg.use(choice):
            assert bump(c, by).backend == backend
    assert (c == 9).all()


@pytest.mark.gpu
def test_a_cubin_that_the_driver_refuses_names_both_versions(monkeypatch):
    cupy = pytest.importorskip("cupy")

    def refuse(**_):
        no_binary_for_gpu = 209
        raise cupy.cuda.driver.CUDADriverError(no_binary_for_gpu)

    monkeypatch.setattr(cupy, "RawModule", refuse)
    with pg.use("gpu"), refusal(pg.LaunchError, "the driver (CUDA 1", "from NVRTC 1", "playground doctor"):
        simt("def k(): pass")[1, 1]()


def test_a_compiled_kernel_shows_why_it_is_slow(sim):
    kernel = tile("def k(c: Partition, a):\n c.store(load(a, (0, 0), (64, 64)) @ load(a, (0, 0), (64, 64)))")
    c, unaligned = np.zeros((64, 64), "f2"), np.zeros((64, 65), "f2")[:, 1:]
    compiled = kernel.compile(pg.partition(c, (64, 64)), unaligned)
    data, _ = compiled._repr_mimebundle_()
    assert "multiples of 16 bytes" in data["text/html"]
    assert "multiples of 16 bytes" in data["text/plain"]


def test_a_kernel_is_copied_like_a_function_and_keeps_its_checks_unless_told(bump):
    assert copy.deepcopy({"held": bump})["held"] is bump
    with refusal(pg.CompileError, "checks must be True or False"):
        bump.options(checks=None)
