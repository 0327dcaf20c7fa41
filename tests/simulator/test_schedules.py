"""Loops that wait, run long or never end."""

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


def test_a_long_run_shows_progress_and_then_wipes_it(monkeypatch, capsys):
    kernel = simt("def k(x):\n    for n in range(3):\n        atomic.add(x, 0, 1)")[2, 1]
    kernel(np.zeros(1))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("playground.simulator.run._PROGRESS_SECONDS", -1)
    kernel(np.zeros(1))
    _, shown, *_, wiped, end = capsys.readouterr().err.split("\r")
    assert shown == "Simulating k: 0 of 2 blocks done after 0 s, in the loop at line 3"
    assert (wiped.strip(), end) == ("", "")
