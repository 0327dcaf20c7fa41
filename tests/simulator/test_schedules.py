"""Loops that wait, run long or never end."""

import itertools
import re

import numpy as np
import pytest

import playground as pg
from playground.runtime import progress
from playground.simulator import Limits
from playground.tracing import tracer
from support import simt, unsafe_simt

pytestmark = pytest.mark.usefixtures("sim")


def test_waiting_for_a_block_that_has_not_started_is_an_unsupported_schedule():
    kernel = simt("""
        def k(flag):
            if grid(1) == 0:
                while atomic.load(flag, 0) == 0:
                    pass
            if grid(1) == gridsize(1) - 1:
                atomic.store(flag, 0, 1)
    """)
    with pytest.raises(pg.LaunchError, match="unsupported schedule") as raised:
        kernel[300, 1024](np.zeros(1, "i4"))
    assert raised.value.line == 4


def test_a_lock_is_passed_between_blocks_that_are_not_simulated_together():
    kernel = unsafe_simt("""
        def k(total, mutex):
            if grid(1) % 100_000 == 0:
                while atomic.cas(mutex, 0, 0, 1, order="acquire"):
                    pass
                total[0] += 1
                atomic.store(mutex, 0, 0, order="release")
    """)
    total = np.zeros(1)
    assert kernel[300, 1024].trace(total, np.zeros(1, "i4")).findings == []


def test_a_trace_stops_an_endless_loop_and_names_it():
    kernel = simt("def k(x):\n    while x[0] == 0:\n        pass")[1, 4]
    trace = tracer.trace(kernel._plan([np.zeros(1)], {})[0], Limits(loop_iterations=100))
    (finding,) = trace.findings
    assert (finding.line, finding.message.split(",")[0]) == (
        3,
        "this loop is still running after 100 iterations",
    )


def show_at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("playground.simulator.run._PROGRESS_SECONDS", -1)


def test_a_long_run_shows_progress_and_then_wipes_it(monkeypatch, capsys):
    kernel = simt("def k(x):\n    for n in range(3):\n        atomic.add(x, 0, 1)")[2, 1]
    kernel(np.zeros(1))
    assert capsys.readouterr().err == ""
    show_at_once(monkeypatch)
    kernel(np.zeros(1))
    _, shown, *_, wiped, end = capsys.readouterr().err.split("\r")
    assert shown == "Simulating k: 0 of 2 blocks done after 0 s, in the loop at line 3"
    assert (wiped.strip(), end) == ("", "")


RETRYING = """
    def k(x, tries):
        old = atomic.load(x, 0)
        while True:
            atomic.add(tries, 0, 1)
            found = atomic.cas(x, 0, old, old + 1)
            if found == old:
                break
            old = found
"""


def test_progress_counts_the_threads_that_are_past_a_loop(sim, monkeypatch, capsys):
    kernel = simt(RETRYING)[2, 3]
    kernel(*np.zeros((2, 1), "i4"))
    show_at_once(monkeypatch)
    monkeypatch.setattr(progress.time, "monotonic", itertools.count().__next__)
    kernel(*np.zeros((2, 1), "i4"))
    assert re.findall(r"which (\d) of 6 threads are past", capsys.readouterr().err) == list("12345")


def test_the_tries_of_a_contended_compare_and_swap_grow_linearly(sim):
    x, tries = np.zeros((2, 1), "i4")
    simt(RETRYING)[8, 128](x, tries)
    assert x[0] == 1024
    assert tries[0] <= 1024 * 130


def test_a_long_compile_shows_progress_and_then_wipes_it(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    shown = ""
    with progress.compiling("k", "making the cubin", earlier_seconds=7):
        while not shown:
            shown = capsys.readouterr().err
    assert re.match(r"\rCompiling k: \d+ s so far, now making the cubin", shown)
    assert capsys.readouterr().err.endswith(" \r")
