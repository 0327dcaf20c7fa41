"""The simulator groups. Ours always detects races; Numba's simulator never does.

Each measurement has a process of its own: Numba picks its simulator at import, and peak memory is a
property of a process.
"""

import multiprocessing
import os
import re
import resource
import statistics
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import playground as pg
from benchmarks import course_kernels, kernels, tile_kernels, workloads
from benchmarks.report import OURS, Row, attempt, compared, duration

OUR_REPEATS = 5


def against_numba():
    for name, make_workload in [
        ("simulated add 65,536", partial(workloads.add, 65536)),
        ("simulated sum 16,384", partial(workloads.tree_sums, 16384)),
        ("simulated matmul 64^3", partial(workloads.matmul, 64, 64, 64)),
    ]:
        ours, numba = Row(name, OURS), Row(name, "Numba")
        # Numba takes many seconds, so it runs once, between two sets of our runs.
        with attempt(ours):
            first, before, _ = _in_new_process(_measure_ours, make_workload)
        with attempt(numba):
            numba.seconds = _in_new_process(_measure_numba, make_workload)
        if not ours.failed:
            with attempt(ours):
                _, after, _ = _in_new_process(_measure_ours, make_workload)
                ours.seconds = statistics.median(before + after)
                ours.note = f"first launch, with compiling: {duration(first)}"
        yield compared([ours, numba], {"Numba": 100})


def stencil():
    for millions in (1, 2, 4):
        threads = millions * 2**20
        row = Row(f"simulated stencil {millions} Mi", OURS)
        with attempt(row):
            _, samples, peak_bytes = _in_new_process(_measure_ours, partial(workloads.stencil, threads))
            row.seconds = statistics.median(samples)
            row.note = (
                f"{row.seconds / threads * 1e9:.0f} ns a thread; process peak {peak_bytes / 1e6:.0f} MB"
            )
        yield [row]


def against_triton():
    for name, kernel in [
        ("simulated Triton add 2^20", "add"),
        ("simulated Triton softmax 1823x781", "softmax"),
        ("simulated Triton matmul f16 1024^3", "matmul"),
        ("simulated Triton attention f16 4x1024x64", "attention"),
    ]:
        rows = Row(name, OURS), Row(name, "Triton", note="interpreter")
        for row in rows:
            with attempt(row):
                row.seconds = _in_new_process(_measure_triton_kernel, kernel, row.contender)
        yield compared(list(rows), {"Triton": 20})


def _measure_triton_kernel(kernel, contender):
    from benchmarks import triton_tutorials

    return triton_tutorials.seconds(kernel, contender == OURS)


def tiles_against_triton():
    for name, workload in [("simulated tile add 2^20", "add"), ("simulated softmax 1024x512", "softmax")]:
        rows = Row(name, OURS), Row(name, "Triton", note="interpreter")
        for row in rows:
            with attempt(row):
                row.seconds = _in_new_process(_measure_tiles, workload, row.contender)
        yield compared(list(rows), {"Triton": 5})
    row = Row("simulated matmul f16 1024^3", OURS)
    with attempt(row):
        row.seconds = _in_new_process(_measure_tiles, "matmul", OURS)
    yield [row]


def _measure_tiles(workload, contender):
    x, y = np.random.default_rng(0).standard_normal((2, 1024, 1024), "f4")
    if workload == "add":
        inputs, expected, kernel, tile = (x.ravel(), y.ravel()), (x + y).ravel(), kernels.tile_add, 1024
    elif workload == "softmax":
        weights = np.exp(x[:, :512])
        inputs, expected = (x[:, :512].copy(),), weights / weights.sum(axis=1, keepdims=True)
        kernel, tile = tile_kernels.softmax, (1, 512)
    else:
        inputs = x.astype("f2"), y.astype("f2")
        expected, kernel, tile = np.matmul(*inputs, dtype="f4"), tile_kernels.matmul, (128, 128)
    output = np.zeros_like(expected)
    if contender == OURS:
        pg.use("sim")
        launch = partial(kernel, pg.partition(output, tile), *inputs)
    else:
        os.environ["TRITON_INTERPRET"] = "1"
        import torch

        from benchmarks import triton_peers

        tensors = map(torch.from_numpy, (output, *inputs))
        launch = triton_peers.add(*tensors, tile) if workload == "add" else triton_peers.softmax(*tensors, 4)
    samples = timeit.repeat(launch, number=1, repeat=3)
    np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-3 if workload == "matmul" else 0)
    return statistics.median(samples)


def _in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure_ours(make_workload):
    workload = make_workload()
    with pg.use("sim"):
        kernel = kernels.course_kernel(workload)
        first, *samples = (_verified_seconds(kernel, workload) for _ in range(1 + OUR_REPEATS))
    return first, samples, _peak_bytes()


def _measure_numba(make_workload):
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    workload = make_workload()
    kernel = course_kernels.for_numba(workload.function)
    return _verified_seconds(kernel[workload.grid, workload.block], workload)


def _verified_seconds(kernel, workload):
    output = workload.blank_output()
    start = time.perf_counter()
    kernel(output, *workload.inputs)
    seconds = time.perf_counter() - start
    workload.verify(output)
    return seconds


def _peak_bytes():
    # On Linux, ru_maxrss starts from the parent's peak. macOS, which has no /proc, counts it in bytes.
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(re.search(r"VmHWM:\s*(\d+) kB", status.read_text())[1]) * 1024
