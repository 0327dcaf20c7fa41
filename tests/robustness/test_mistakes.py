"""Mistakes that other tools pass over in silence, as a learner makes them, and what the learner is told."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import distinct, simt, tile

HEAD = "def k(out, x):\n s, t, i = shared.array(64, f32), threadIdx.x, grid(1)\n "
MISTAKES = {
    "a missing barrier that lockstep hides": (
        "«s[t]» = x[i]\n if t > 0:\n  out[i] = s[t - 1]",
        pg.RaceError,
        [
            "thread 0 of block 0 writes",
            "thread 1 of block 0 reads",
            "between lines 4 and 6",
            "outside the branch",
        ],
    ),
    "a tree with no barrier in its loop": (
        "s[t] = x[i]\n syncthreads()\n for n in range(6):\n  if t < 32 >> n:\n   «s[t]» += s[t + (32 >> n)]",
        pg.RaceError,
        ["after line 8, before the next iteration reaches it again"],
    ),
    "a plain counter": ("«out[0]» += 1", pg.RaceError, ["one update can be lost", "atomic.add("]),
    "the local index for the global one": ("«out[t]» = x[i]", pg.RaceError, ["same threadIdx", "grid(1)"]),
    "an index past the end": ("«out[i + 118]» = 1", pg.KernelFault, ["thread 10 of block 0", "118 threads"]),
    "a negative index": ("out[i] = «x[i - 1]»", pg.KernelFault, ["x[-1]", "does not wrap"]),
    "a barrier in each arm": (
        "if t < 32:\n  «syncthreads()»\n else:\n  syncthreads()",
        pg.RaceError,
        ["only 32 of the block's 64", "thread 32 of block 0 goes the other way"],
    ),
    "a sum into garbage": ("«s[t]» += x[i]", pg.KernelFault, ["before anything has been written"]),
    "a whole shape as a bound": ("if «i < x.shape»: pass", pg.CompileError, ["x.shape[0]"]),
    "a call of an attribute": ("if i < «x.size()»: pass", pg.CompileError, ["Leave the parentheses out"]),
    "too few dimensions": ("«row, col» = grid(1)", pg.CompileError, ["grid(n) gives n numbers"]),
}


@pytest.mark.parametrize(("body", "kind", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_repair(body, kind, words, sim):
    with refusal(kind, *words, at=HEAD + body):
        marked_kernel("simt", HEAD + body)[2, 64](np.zeros(128, "f4"), distinct(128))


def test_a_plain_counter_of_blocks_is_told_the_atomic_of_tiles(sim):
    with refusal(pg.RaceError, "one update can be lost", "atomic_add("):
        tile("def k(count):\n store(count, 0, load(count, 0, 1) + 1)")[64](np.zeros(1))


def test_a_shift_in_place_says_that_the_two_arrays_are_one(sim):
    x = distinct(64)
    with refusal(pg.RaceError, "out and x were given the same array"):
        simt(HEAD + "if i > 0: out[i] = x[i - 1]")[2, 32](x, x)


@pytest.mark.parametrize(
    ("loop", "is_endless"),
    [
        ("while i < 99:\n  total += x[i]", True),
        ("while i < 99:\n  i *= 2", True),
        ("while total < 300:\n  total += 1", False),
        ("while out[i] < 300:\n  out[i] += 1", False),
        ("while True:\n  total += 1\n  if total > 300: return", False),
    ],
)
def test_a_trace_soon_stops_a_loop_in_a_livelock_and_no_other(loop, is_endless):
    kernel = simt(f"{HEAD}total = 0\n {loop}\n out[grid(1)] = total")[1, 4]
    findings = kernel.trace(np.zeros(4), distinct(4)).findings
    assert [(each.line, "256 iterations" in str(each)) for each in findings] == [(5, True)] * is_endless


@pytest.mark.parametrize("first", ["i32(i)", "i", "i64(i)"])
def test_a_trace_notes_the_line_of_an_overflow(first):
    trace = simt(f"{HEAD}if i > 1: out[i] = ({first} + 69_998) * 70_000")[1, 4].trace(
        np.zeros(4), np.zeros(4)
    )
    note = "An i32 overflows on line 4: 70,000 * 70,000 gives 605,032,704 in thread 2 of block 0"
    assert (trace.findings, [each.split(".")[0] for each in trace.notes]) == (
        [],
        [note] * (first == "i32(i)"),
    )


def test_a_picture_opens_no_port(monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("a port was opened"))
    trace = simt(HEAD + "out[i] = x[i]")[1, 4].trace(np.zeros(4), np.zeros(4))
    assert "image/png" in trace._repr_mimebundle_()[0]


WITH_A_T4 = """
from IPython import InteractiveShell
from playground.cuda import toolchain

toolchain.driver = lambda: toolchain.Driver((99, 0), (toolchain.Device("Tesla T4", (7, 5), 2**34),))
shell = InteractiveShell.instance()
shell.run_cell("%load_ext playground\\nimport numpy as np").raise_error()
shell.run_cell("%%simt\\ndef k(out): out[grid(1)] = 7").raise_error()
shell.run_cell("out = np.zeros(2); launch = k[1, 2](out); print(launch.backend, out, launch.note)")
"""


def test_with_a_broken_cupy_the_extension_loads_simulates_and_explains(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 is missing')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "PLAYGROUND_BACKEND": "auto", "IPYTHONDIR": str(tmp_path)}
    shown = subprocess.run(
        [sys.executable, "-c", WITH_A_T4], env=environment, capture_output=True, text=True, check=True
    )
    assert "sim [7. 7.]" in shown.stdout
    assert "libcudart.so.12 is missing" in shown.stdout
