"""The GPU groups. Every contender works on the same arrays, on the default stream, under one timer."""

import contextlib
import functools
import random
import statistics
from functools import partial
from pathlib import Path

import numpy as np

import playground as pg
from benchmarks import course_kernels, kernels, workers, workloads
from benchmarks.report import OURS, Row, attempt, compared
from playground.cuda import toolchain
from playground.runtime import cache

CUDA_SOURCE = Path(__file__).with_name("course_kernels.cu")
TRITON_TILES = (512, 1024, 2048, 4096)
ROUNDS = 21
LAUNCHES_PER_SAMPLE = 10
LAUNCHES_PER_GRAPH = 10


def add():
    workload = workloads.add(2**27)
    triton = {f"tile {tile}": partial(_triton, tile=tile) for tile in TRITON_TILES}
    contenders = {OURS: {"": _our_tile_add}, "Triton": triton}
    yield race("tile add f32 2^27", workload, contenders, {"Triton": 0.97})
    contenders = {OURS: {"": _our_simt_add}, "CUDA C++": {"": _cuda_cpp}}
    yield race("SIMT add f32 2^27", workload, contenders, {"CUDA C++": 0.97})


def simt():
    contenders = {OURS: {"": _our_course_kernel}, "CUDA C++": {"": _cuda_cpp}, "Numba-CUDA": {"": _numba}}
    goals = {"CUDA C++": 0.9, "Numba-CUDA": 1}
    yield race("transpose f32 8192^2", workloads.transpose(8192, 8192), contenders, goals)
    yield race("shuffle sum f32 2^27", workloads.shuffle_sums(2**27, blocks=4096), contenders, goals)
    yield race("histogram u8 2^28", workloads.histogram(2**28, blocks=4096), contenders, goals)
    yield race("matmul f32 2048^3", workloads.matmul(2048, 2048, 2048), contenders, goals)


# Each of these returns a function that only enqueues the kernel.


def _our_tile_add(workload, arrays):
    z, x, y = arrays
    return partial(kernels.tile_add.launch, pg.partition(z, kernels.ADD_TILE), x, y)


def _our_simt_add(workload, arrays):
    return partial(kernels.simt_add.launch, *arrays)


def _our_course_kernel(workload, arrays):
    return partial(kernels.course_kernel(workload).launch, *arrays)


def _triton(workload, arrays, tile):
    import torch

    from benchmarks import triton_peers

    return triton_peers.add(*map(torch.from_dlpack, arrays), tile)


def _cuda_cpp(workload, arrays):
    # The same compiler and flags as ours: RawModule(code=…) would flush denormals.
    binary = cache.cached_build(CUDA_SOURCE.read_text(), "sm_{}{}".format(*_capability()))
    with cache.cubin_file(binary.cubin) as path:
        kernel = toolchain.cupy().RawModule(path=path).get_function(workload.function.__name__)
    return partial(kernel, workload.grid, workload.block, (*arrays, *map(np.int32, workload.sizes)))


def _capability():
    return toolchain.driver().devices[toolchain.cupy().cuda.Device().id].capability


def _numba(workload, arrays):
    kernel = course_kernels.for_numba(workload.function)
    from numba import cuda

    # Given an array that names a stream, as CuPy's do, Numba may wait for it at every launch.
    views = [cuda.from_cuda_array_interface(a.__cuda_array_interface__ | {"stream": None}, a) for a in arrays]
    return partial(kernel[workload.grid, workload.block], *views)


def race(name, workload, contenders, goals):
    cupy = toolchain.cupy()
    arrays = [cupy.asarray(array) for array in (workload.blank_output(), *workload.inputs)]
    output = arrays[0]

    def verify(enqueue):
        output.data.memset(0, output.nbytes)
        enqueue()
        workload.verify(output.get())

    prepared = {
        contender: {variant: partial(prepare, workload, arrays) for variant, prepare in variants.items()}
        for contender, variants in contenders.items()
    }
    return timed_rows(name, prepared, verify, goals)


def timed_rows(name, contenders, verify, goals, in_graphs=False):
    """A row for each contender. One that has several variants is given the time of its fastest.

    Kernels that end sooner than the host can launch them must be timed `in_graphs`.
    """
    if workers.warming():
        return warm_up(contenders)

    def timer(prepare):
        enqueue = prepare()
        verify(enqueue)
        if not in_graphs:
            return partial(seconds_per_launch, enqueue)
        replay, _ = as_graph([enqueue] * LAUNCHES_PER_GRAPH)
        return lambda: seconds_per_launch(replay) / LAUNCHES_PER_GRAPH

    timers = {
        contender: {variant: partial(timer, prepare) for variant, prepare in variants.items()}
        for contender, variants in contenders.items()
    }
    return take_turns(name, timers, goals, ROUNDS)


def warm_up(contenders):
    """Run each variant once, which compiles it. An error is reported later, when the variant is timed."""
    for variants in contenders.values():
        for prepare in variants.values():
            with contextlib.suppress(Exception), pg.use("gpu"):
                prepare()()
    toolchain.cupy().cuda.Device().synchronize()
    with contextlib.suppress(pg.KernelError):
        pg.synchronize()
    return []


def take_turns(name, timers, goals, rounds):
    """A row for each contender. Each variant's function verifies it, and gives a call that times it once."""
    rows, entrants = [], []
    for contender, variants in timers.items():
        for variant, timer in variants.items():
            rows.append(row := Row(name, contender, note=variant))
            with attempt(row), pg.use("gpu"):
                entrants.append((row, timer(), []))
                pg.synchronize()

    order = random.Random(0)
    for _ in range(rounds):
        # Taking turns, in a changing order, spreads any drift of the clocks over all alike.
        order.shuffle(entrants)
        for row, measure, samples in entrants:
            if not row.failed:
                with attempt(row):
                    samples.append(measure())
                    row.seconds = statistics.median(samples)

    best = [min((row for row in rows if row.contender == who), key=_rank) for who in timers]
    return compared(best, goals)


def as_graph(calls):
    """A call that replays `calls` in a CUDA graph, and what the first of them returned."""
    import torch

    # `torch.cuda.graph` would also empty the allocator's cache, which takes longer than a whole race.
    graph, stream = torch.cuda.CUDAGraph(), _capturing_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), toolchain.cupy().cuda.ExternalStream(stream.cuda_stream):
        graph.capture_begin()
        try:
            returned = calls[0]()
            for call in calls[1:]:
                call()
        finally:
            graph.capture_end()
    return (lambda _kept_alive=calls: graph.replay()), returned


@functools.cache
def _capturing_stream():
    import torch

    return torch.cuda.Stream()


def _rank(row):
    """A variant that failed is shown before any that ran, so that no failure is hidden."""
    return not row.failed, row.seconds or 0


def seconds_per_launch(enqueue, launches=LAUNCHES_PER_SAMPLE):
    cuda = toolchain.cupy().cuda
    start, end = cuda.Event(), cuda.Event()
    enqueue()  # Keeps the GPU busy while the host queues the rest, so that no host time is counted.
    start.record()
    for _ in range(launches):
        enqueue()
    end.record()
    end.synchronize()
    return cuda.get_elapsed_time(start, end) / 1e3 / launches
