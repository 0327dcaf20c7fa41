"""What the user waits for, by the host's clock: a warm call, an edit, and the replay of a graph."""

import gc
import importlib.util
import itertools
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import playground as pg
from benchmarks import kernels
from benchmarks.report import OURS, Row, attempt, compared
from playground.cuda import toolchain
from playground.kernel.define import define_cell
from playground.runtime.gpu import gpu_numbered

SIZE, TILE, CHAIN = 4096, 1024, 100

OUR_CELL = """%%tile
def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z) + {edit})
"""
ADDS_OF_THREADS = [
    """%%simt
def add(z, x, y):
    i = grid(1)
    if i < z.size:
        z[i] = x[i] + y[i]
""",
    """%%simt
__global__ void add(float* z, const float* x, const float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = x[i] + y[i];
}
""",
]
TRITON_CELL = """
import triton
import triton.language as tl

@triton.jit
def add(z, x, y, size, TILE: tl.constexpr):
    offsets = TILE * tl.program_id(0) + tl.arange(0, TILE)
    inside = offsets < size
    total = tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside)
    tl.store(z + offsets, total + {edit}, mask=inside)
"""


def latency():
    import torch

    z, x, y = (torch.ones(SIZE, device="cuda") for _ in range(3))
    # Numbers that no earlier run has left in either cache, and that f32 holds exactly.
    edits = iter(random.sample(range(2**23), 1000))

    def ours(edit):
        add = _our_kernel(edit)
        return lambda: add(pg.partition(z, TILE), x, y)

    def triton(edit):
        add = _triton_kernel(edit, Path(folder))

        def launch():
            add[(SIZE // TILE,)](z, x, y, SIZE, TILE=TILE)
            torch.cuda.synchronize()

        return launch

    def checked(define, edit):
        (launch := define(edit))()
        assert z.tolist() == [2 + edit] * SIZE
        return launch

    def after_an_edit(define, edit=None):
        def define_and_launch():
            define(edit or next(edits))()

        checked(define, edit or next(edits))
        return define_and_launch

    both = {OURS: ours, "Triton": triton}
    with tempfile.TemporaryDirectory() as folder:
        warm = {name: lambda define=define: checked(define, 0) for name, define in both.items()}
        yield _race("warm call that waits", warm, {"Triton": 1}, calls=500)
        yield from _launches(_triton_kernel(0, Path(folder)))
        cold = {name: lambda define=define: after_an_edit(define) for name, define in both.items()}
        yield _race("edit to result", cold, {"Triton": 0.7}, calls=1)
        cached = {name: lambda define=define: after_an_edit(define, 1) for name, define in both.items()}
        yield _race("the same, from the disk cache", cached, {}, calls=1)
    yield _race(
        f"graph of {CHAIN} launches", {OURS: _our_graph, "CuPy graph": _bare_graph}, {"CuPy graph": 0.9}, 20
    )


def _launches(peer):
    """The host's share of a launch that nobody waits for. Each call has other tensors than the last."""
    import torch

    tiles, triton = _our_kernel(0), pg.tile(peer)
    threads, cpp = (define_cell(cell, "simt", {}, "In[1]").kernels[0] for cell in ADDS_OF_THREADS)
    launches = {
        "tile": lambda z, x, y, n: tiles.launch(pg.partition(z, TILE), x, y),
        "SIMT": lambda z, x, y, n: threads[(n + 255) // 256, 256].launch(z, x, y),
        "C++": lambda z, x, y, n: cpp[(n + 255) // 256, 256].launch(z, x, y, n),
        "Triton": lambda z, x, y, n: triton[((n + TILE - 1) // TILE,)].launch(z, x, y, n, TILE=TILE),
    }

    def in_triton(z, x, y, n):
        peer[((n + TILE - 1) // TILE,)](z, x, y, n, TILE=TILE)

    def cycling(launch, calls):
        for z, x, y, n in calls:
            launch(z.zero_(), x, y, n)
        pg.synchronize()
        assert all(z.eq(2).all() for z, *_ in calls[::100])
        following = itertools.cycle(calls).__next__
        return lambda: launch(*following())

    # There are more sizes than a kernel remembers.
    changing = random.Random(0).sample(range(SIZE, 4 * SIZE), 3000)
    for words, sizes, goal in (("", [SIZE] * 3000, 1 / 0.7), (", a new size each time", changing, 1 / 1.5)):
        calls = [(*(torch.ones(n, device="cuda") for _ in range(3)), n) for n in sizes]
        for name, launch in launches.items():
            both = {OURS: partial(cycling, launch, calls), "Triton": partial(cycling, in_triton, calls)}
            yield _race(f"k.launch of a {name} kernel{words}", both, {"Triton": goal}, calls=200)


def _our_kernel(edit):
    return define_cell(OUR_CELL.format(edit=edit), "tile", {}, "In[1]").kernels[0]


def _triton_kernel(edit, folder):
    """Triton reads a kernel's source from its file."""
    file = folder / f"edit_{edit}.py"
    file.write_text(TRITON_CELL.format(edit=edit))
    spec = importlib.util.spec_from_file_location(file.stem, file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.add


def _our_graph():
    a, b, step = pg.zeros(SIZE), pg.zeros(SIZE), pg.ones(SIZE)
    total = a
    for into in itertools.islice(itertools.cycle((b, a)), CHAIN):
        total = kernels.tile_add.lazy(into.partition(TILE), total, step).first().unpartition()
    graph = total.graph()
    assert set(graph.replay().to_host()) == {CHAIN}
    return graph.replay


def _bare_graph():
    """The same kernels, so that the difference is what a replay adds."""
    a, b, step = pg.zeros(SIZE), pg.zeros(SIZE), pg.ones(SIZE)
    pair = [
        partial(kernels.tile_add.launch, into.partition(TILE), source, step)
        for into, source in ((b, a), (a, b))
    ]
    with toolchain.cupy().cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for enqueue in pair * (CHAIN // 2):
            enqueue()
        graph = stream.end_capture()

    def replay(_kept_alive=pair):
        graph.launch(stream)
        stream.synchronize()

    replay()
    assert set(a.to_host()) == {CHAIN}
    return replay


def _race(name, contenders, goals, calls):
    """Each contender is a function that checks its result, and then gives the call to time."""
    rows, entrants = [Row(name, contender) for contender in contenders], []
    for row in rows:
        with attempt(row):
            entrants.append((row, contenders[row.contender](), []))
    for _ in range(21):
        for row, call, samples in entrants:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            samples.append((time.perf_counter() - start) / calls)
            row.seconds = statistics.median(samples)
    return compared(rows, goals)


def growth():
    """The memory that a second stretch of work adds, once the first has filled every bounded cache."""
    z, x = pg.zeros(SIZE), pg.ones(SIZE)
    kernels.tile_add(z.partition(TILE), x, x)
    on_gpu, first = x.device != "cpu", random.randrange(2**22)
    numbers = itertools.count(first)
    stretches = {
        "10,000 launches": (10_000, lambda: kernels.tile_add(pg.zeros(SIZE).partition(TILE), x, x)),
        "10,000 lazy launches": (10_000, lambda: kernels.tile_add.lazy(z.partition(TILE), x, x).sync()),
        "1,000 edits": (1000, lambda: _our_kernel(next(numbers))(z.partition(TILE), x, x)),
    }
    for name, (count, work) in stretches.items():
        with attempt(row := Row(name, OURS)):
            if on_gpu and "edits" in name:
                _build_ahead(range(first, first + count // 4 + count))
            readings = []
            for times in (count // 4, count):
                for _ in range(times):
                    work()
                readings.append(_memory_in_use(on_gpu))
            row.note = ", ".join(
                f"{what} {readings[1][what] - before:+,}" for what, before in readings[0].items()
            )
        yield [row]


def _build_ahead(edits):
    """Into the disk cache, on all cores: one after another they would take minutes."""
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(partial(_build, arch=gpu_numbered(0).target.arch), edits)


def _build(edit, arch):
    z, x = np.zeros((2, SIZE), "f4")
    assert _our_kernel(edit).compile(pg.partition(z, TILE), x, x, arch=arch).cubin


def _memory_in_use(on_gpu):
    gc.collect()
    found = {
        "Python's blocks": sys.getallocatedblocks(),
        "resident bytes": psutil.Process().memory_info().rss,
    }
    if on_gpu:
        free, total = toolchain.cupy().cuda.runtime.memGetInfo()
        modules = sum(type(each).__name__ == "Build" and bool(each.loaded) for each in gc.get_objects())
        found |= {"the GPU's bytes": total - free, "loaded kernels": modules}
    return found
