"""Prints the time and the memory that each lesson takes: `PYTHONPATH=tests python -m notebooks.measure`.

Each runs on the simulator in a Jupyter kernel of its own, with an empty cache. It needs Linux.
"""

import os
import tempfile
import time
from unittest import mock

import nbformat
from nbformat.v4 import new_code_cell
from notebooks.regenerate import LESSONS, execute

# Unlike ru_maxrss, this peak does not start from the parent process's.
PEAK_KIB = 'int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])'


def measure(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(last := new_code_cell(PEAK_KIB))
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, PLAYGROUND_CACHE_DIR=cache):
        start = time.perf_counter()
        execute(notebook, path.parent)
        return time.perf_counter() - start, int(last.outputs[0].data["text/plain"]) * 1024


if __name__ == "__main__":
    for path in LESSONS:
        seconds, peak_bytes = measure(path)
        print(f"{path.stem:34} {seconds:5.1f} s {peak_bytes / 1e6:5.0f} MB", flush=True)
