"""Getting a class started: Colab's versions, the JupyterHub configuration, and many kernels at once."""

import asyncio
import runpy
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from classroom import PATIENCE_SECONDS, classroom
from notebooks.regenerate import named
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from traitlets.config import Config

from needs import needs_nvrtc

CHECKOUT = Path(__file__).resolve().parents[2]
# The lesson's own %load_ext would print a note if this used it too.
SET_UP = "import numpy as np, playground; playground.load_ipython_extension(get_ipython())"
TROUBLE = """%%simt
def trouble(out: Mut[i32, 1], go: Tensor[i32, 1]):
    while go[0]:
        out[grid(1)] += 1
    out[grid(1) + 1000000] = 0
"""
LAUNCH = "print('started', flush=True); trouble[4, 64](np.zeros(256, 'i4'), np.full(1, {}, 'i4'))"


async def a_troubled_class(size, backend, lesson, folder):
    async with classroom(size, backend, folder) as (spinning, faulting, *others):
        for cell in (SET_UP, TROUBLE):
            assert await asyncio.gather(spinning.run(cell), faulting.run(cell)) == [None, None]
        started = asyncio.Event()
        endless = asyncio.create_task(
            spinning.run(LAUNCH.format(1), lambda message: "text" in message["content"] and started.set())
        )
        await asyncio.wait_for(started.wait(), PATIENCE_SECONDS)
        lessons = [asyncio.create_task(learner.take(lesson)) for learner in others]
        assert await faulting.run(LAUNCH.format(0)) == "KernelFault"
        await asyncio.gather(faulting.take(lesson), *lessons)

        assert not endless.done()
        await spinning.manager.interrupt_kernel()
        assert await endless == "KeyboardInterrupt"
        await spinning.take(lesson)


@needs_nvrtc
@pytest.mark.parametrize(
    ("size", "backend", "lesson"),
    [(2, "sim", "solutions/04"), pytest.param(16, "gpu", "06", marks=pytest.mark.gpu)],
)
def test_a_class_finishes_a_lesson_while_one_faults_and_one_never_ends(size, backend, lesson, tmp_path):
    asyncio.run(a_troubled_class(size, backend, *named(lesson), tmp_path))
    assert {entry.suffix for entry in tmp_path.glob("cache/*")} == {".kernel"}


def test_nothing_that_colab_ships_needs_an_upgrade():
    lines = (CHECKOUT / "tests" / "colab-pins.txt").read_text().splitlines()
    pins = (line.split("==") for line in lines if not line.startswith("#"))
    shipped = {canonicalize_name(name): version for name, version in pins}
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = {
        canonicalize_name(each.name): each.specifier for each in map(Requirement, project["dependencies"])
    }
    assert {"ipython", "ipykernel", "numpy"} <= shipped.keys() & needed.keys()
    assert [name for name in shipped.keys() & needed.keys() if shipped[name] not in needed[name]] == []


@pytest.mark.parametrize(("gpus", "given"), [("A B", ["A", "B", "A", "A", "B"]), ("", [None] * 5)])
def test_the_hub_shares_out_the_gpus_and_a_learner_keeps_theirs(gpus, given, tmp_path, monkeypatch):
    if gpus:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '%s\\n' {gpus}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    config = runpy.run_path(str(CHECKOUT / "docs" / "jupyterhub_config.py"), {"get_config": Config})["c"]
    spawners = [
        SimpleNamespace(user=SimpleNamespace(name=name), environment=config.Spawner.environment)
        for name in ("ada", "bo", "ada", "cy", "di")
    ]
    for spawner in spawners:
        config.Spawner.pre_spawn_hook(spawner)
    assert [spawner.environment.get("CUDA_VISIBLE_DEVICES") for spawner in spawners] == given
