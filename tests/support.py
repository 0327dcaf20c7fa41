"""Makes kernels from cell text, and runs them in every way that this machine allows."""

import textwrap
import warnings
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

import playground as pg
from needs import needs_nvrtc
from playground.kernel.define import define_cell
from playground.runtime import on_simulator

TARGETS = ("sm_75", "sm_80", "sm_90a")


def cell(track, source, namespace=None, unsafe=False):
    """The last function of a cell. The source's first line is line 2, under the magic."""
    text = f"%%{track}{' --unsafe' * unsafe}\n" + textwrap.dedent(source).strip("\n")
    return define_cell(text, track, {} if namespace is None else namespace, "In[1]", unsafe=unsafe).kernels[
        -1
    ]


def simt(source, namespace=None, unsafe=False):
    return cell("simt", source, namespace, unsafe)


def unsafe_simt(source, namespace=None):
    return cell("simt", source, namespace, unsafe=True)


def tile(source, namespace=None, unsafe=False):
    return cell("tile", source, namespace, unsafe)


def run(kernel, *args, targets=("sm_75",), **kwargs):
    """Launches a kernel that must be free of races. Without a GPU, also builds its cubin."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", pg.RaceWarning)
        launch = kernel(*args, **kwargs)
    for arch in targets if launch.backend == "sim" and not needs_nvrtc.args[0] else ():
        assert kernel.compile(*args, arch=arch, **kwargs).cubin.startswith(b"\x7fELF")
    return launch


@contextmanager
def simulating_final_programs():
    """Launches simulate the very program that is printed for a GPU, with its guards, polls and reports."""
    run_on_simulator = on_simulator.run

    def run_final(plan):
        run_on_simulator(replace(plan, build=replace(plan.build, lowered=plan.build.final)), lowered=True)

    with pg.use("sim"), mock.patch.object(on_simulator, "run", run_final):
        yield


def run_lowered(kernel, *args, **kwargs):
    """Simulates the per-thread code that a GPU would be given, which must be free of races."""
    with simulating_final_programs(), warnings.catch_warnings():
        warnings.simplefilter("error", pg.RaceWarning)
        on_simulator.run(kernel._checked_plan(args, kwargs)[0])


def distinct(shape, dtype="f4", seed=0):
    """Small whole numbers in a random order, so that sums are exact and a wrong index shows."""
    size = int(np.prod(shape))
    return (np.random.default_rng(seed).permutation(size) % 1021).reshape(shape).astype(dtype)
