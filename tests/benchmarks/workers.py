"""Compiles the GPU's benchmarks on all cores, and then times them one at a time.

A job is a function that yields lists of rows. It is run twice in one worker process: first beside the other
jobs, only to fill that process's caches of compiled kernels, and later alone.
"""

import contextlib
import gc
import multiprocessing
import os
import queue
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from benchmarks.report import OURS, Row, attempt

_state = {"warming": False}


def warming():
    """Whether other processes are using the GPU, so that a job should only run each kernel once."""
    return _state["warming"]


@contextlib.contextmanager
def warmed(jobs, count):
    """Gives a function that runs the job of a name, and returns its lists of rows."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # The workers already fill the cores.
    with contextlib.ExitStack() as stack:
        idle = queue.SimpleQueue()
        for _ in range(count):
            idle.put(stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))))

        def warm(job):
            worker = idle.get()
            worker.submit(_run, job, True).exception()  # An error is reported when the job is timed.
            idle.put(worker)
            return worker

        with ThreadPoolExecutor(count) as threads:
            worker_of = dict(zip(jobs, threads.map(warm, jobs.values()), strict=True))

        def run(name):
            with attempt(failure := Row(name, OURS)):
                return worker_of[name].submit(_run, jobs[name], False).result()
            return [[failure]]

        yield run


def _run(job, is_warming):
    _state["warming"] = is_warming
    try:
        return list(job())
    finally:
        gc.collect()
        gc.freeze()  # The next collection then skips PyTorch's own million objects.
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        if cupy := sys.modules.get("cupy"):
            cupy.get_default_memory_pool().free_all_blocks()
