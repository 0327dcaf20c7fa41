"""compute-sanitizer's verdicts on bugs that the simulator finds. docs/simulator.md explains the gaps."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from simulator.bugs import BUGS

TESTS = Path(__file__).parents[1]
COMPARED = [bug.name for bug in BUGS if "shared" in bug.body or bug.kind in (8, 10)]
FOUND_BY = {
    "racecheck": "reverse broadcast tree_sum second_barrier reused_scratch two_writers shared_counter "
    "lockstep shuffle_as_fence syncwarp_across_warps",
    "synccheck": "",
    "memcheck": "small_array",
}


@pytest.mark.gpu
@pytest.mark.parametrize("tool", FOUND_BY)
def test_the_sanitizer_finds_these_bugs_and_faults_no_repair(tool):
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if sanitizer is None:
        pytest.skip("compute-sanitizer is not installed")
    options = ["--tool", tool, "--print-limit", "0", "--show-backtrace", "no"]
    options += ["--destroy-on-device-error", "kernel"]
    finished = subprocess.run(
        [sanitizer, *options, sys.executable, TESTS / "gpu/launch_bugs.py", tool, *COMPARED],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert "launched them all" in finished.stdout, finished.stderr[-2000:]
    reported = set(re.findall(r"\b((?:broken|repaired)_\w+)_kernel\b", finished.stdout))
    # racecheck has both found and missed this one.
    reported -= {"broken_scan_in_place"}
    assert reported == {f"broken_{name}" for name in FOUND_BY[tool].split()}
