"""What only hardware can show: its own limits, and a context that outlives mistakes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from refusals import refusal
from simulator.bugs import BUGS

import playground as pg
from support import distinct, simt, unsafe_simt

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _on_the_gpu():
    with pg.use("gpu"):
        yield


def test_the_largest_cooperative_launch_runs():
    kernel = unsafe_simt("""
        def k(out, x):
            x[grid(1)] += 1
            grid_sync()
            out[grid(1)] = x[gridsize(1) - 1 - grid(1)]
    """)
    with pytest.raises(pg.LaunchError) as raised:
        kernel[100_000, 256](np.zeros(1, "f4"), np.zeros(1, "f4"))
    blocks = int(re.search(r"only ([\d,]+) of", raised.value.message)[1].replace(",", ""))
    x, out = distinct(blocks * 256), np.zeros(blocks * 256, "f4")
    kernel[blocks, 256](out, x.copy())
    np.testing.assert_array_equal(out, x[::-1] + 1)
    with pytest.raises(pg.LaunchError, match="run at once"):
        kernel[blocks + 1, 256](out, x)


def test_a_print_from_millions_of_threads_is_still_counted(capsys):
    unsafe_simt("def k():\n    print(grid(1))")[8192, 256]()
    *shown, last = capsys.readouterr().out.splitlines()
    assert shown == sorted(shown, key=int)
    assert last == f"... {8192 * 256 - 1024} more lines left out"


@pytest.mark.parametrize("name", ["small_array", "unsigned_underflow", "signed_overflow", "narrow_mask"])
def test_a_fault_reads_the_same_as_on_the_simulator(name):
    (bug,) = [bug for bug in BUGS if bug.name == name]
    messages = []
    for backend in ("gpu", "sim"):
        with pg.use(backend), pytest.raises(pg.KernelFault) as raised:
            bug.kernel()(*bug.arguments())
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_a_whole_warp_that_skips_a_barrier_on_loaded_values_does_not_hang():
    kernel = unsafe_simt("""
        def k(out):
            if out[threadIdx.x] < 32:
                syncthreads()
            out[threadIdx.x] += 1
            syncthreads_or(True)
    """)
    out = np.arange(64)
    kernel[1, 64](out)
    np.testing.assert_array_equal(out, np.arange(64) + 1)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_running_out_of_memory_is_said_and_the_next_launch_works(is_lazy):
    kernel = simt("def k(z: Disjoint, x):\n i = index_1d()\n z[i] = x[i]")[1, 32]
    launch = (lambda *args: kernel.lazy(*args).sync()) if is_lazy else kernel
    z = pg.zeros(32, "uint8")
    with refusal(pg.LaunchError, "the GPU is out of memory", "Free some arrays"):
        launch(z, pg.ones(2**40, "uint8"))
    launch(z, pg.ones(32, "uint8"))
    assert (z.device[:4], z.to_host().tolist()) == ("cuda", [1] * 32)


def test_a_wild_pointer_in_cpp_is_said_once_and_the_simulator_takes_over():
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("lose_context.py")],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    everything = finished.stdout + finished.stderr[-3000:]
    assert finished.stdout.endswith("}\n"), everything
    said = json.loads(finished.stdout.splitlines()[-1])
    refusals = {
        "wild": "LaunchError: the CUDA context was lost while wild ran",
        "lost tensor": "LaunchError: the GPU and its arrays cannot be reached",
        "asked for": "LaunchError: a GPU was asked for",
    }
    results = {"before": "gpu 1.0", "after": "sim 2.0", "lazy": "1.0", "new cell": "", "its result": "4.0"}
    said |= {name: said[name][: len(start)] for name, start in refusals.items()}
    assert said == refusals | results, everything
