"""Tiles arrive whole, in order and padded, whichever instructions bring them."""

import numpy as np
import pytest

import playground as pg
from needs import needs_nvrtc
from support import TARGETS, distinct

from .kernels import COPY, simt


@pytest.mark.parametrize(
    ("size", "dtype", "length", "stages", "threads"),
    [
        (5003, "f4", 512, 3, 128),
        (1000, "f2", 64, 1, 50),
        (9001, "u1", 1024, 2, 32),
        (700, "f8", 2, 16, 1),
        (3, "i4", 4096, 2, 96),
        (0, "f4", 64, 2, 32),
    ],
)
def test_a_copy_of_any_size_is_exact_and_padded_with_zeros(launch, size, dtype, length, stages, threads):
    x, padded = distinct(size, dtype), -(-size // length) * length
    out = np.ones(padded, dtype)
    launch(simt(COPY)[3 if length > 2 else 16, threads], out, x, length, stages)
    np.testing.assert_array_equal(out, np.pad(x, (0, padded - size)))


COPY_2D = """
def copy_2d(out: Mut, x: Tensor, rows: Const[int], columns: Const[int]):
    pipe = pipeline(x, (rows, columns))
    t = threadIdx.y * blockDim.x + threadIdx.x
    for k, tile in enumerate(pipe.tiles(blockIdx.x, range(cdiv(out.shape[1], columns)))):
        for n in range(t, rows * columns, blockDim.x * blockDim.y):
            i, j = n // columns, n % columns
            out[blockIdx.x * rows + i, k * columns + j] = tile[i, j]
"""

SOURCES = {
    "dense": (lambda x: x[:, :100].copy(), ""),
    "ragged rows of a wider array": (lambda x: x[:, :99], ""),
    "column-major": (lambda x: np.asfortranarray(x[:, :99]), ""),
    "broadcast": (lambda x: np.broadcast_to(x[0, :100], (20, 100)), ""),
    "unaligned": (lambda x: x[:, :99].copy(), "multiple of 16 bytes"),
    "strided": (lambda x: x[:, ::2], "contiguous"),
    "reversed": (lambda x: x[::-1, :100], "multiple of 16 bytes"),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_any_view_can_be_a_source(launch, kind):
    x, out = SOURCES[kind][0](distinct((20, 200))), np.ones((24, 160), "f4")
    launch(simt(COPY_2D)[3, (16, 3)], out, x, 8, 32)
    np.testing.assert_array_equal(out, np.pad(x, [(0, 4), (0, 160 - x.shape[1])]))


@pytest.mark.parametrize("kind", SOURCES)
def test_a_slower_path_says_why(kind):
    view, reason = SOURCES[kind]
    notes = (
        simt(COPY_2D)[3, 32]
        .compile(np.ones((24, 160), "f4"), view(distinct((20, 200))), 8, 32, arch="sm_90")
        .notes
    )
    assert [reason in note and "line 3: x is copied element by element" in note for note in notes] == [
        True
    ] * bool(reason)


@pytest.mark.parametrize(("rows", "columns"), [(2, 512), (512, 4), (1, 64), (64, 1)])
def test_tiles_may_be_longer_than_a_box_or_one_element_thin(launch, rows, columns):
    x = distinct((2 * rows - 1, 4 * columns))
    out = np.ones((2 * rows, 4 * columns), "f4")
    launch(simt(COPY_2D)[2, 64], out, x, rows, columns)
    np.testing.assert_array_equal(out, np.pad(x, [(0, 1), (0, 0)]))


DOT = """
def share(p, q):
    total = 0.0
    for i in range(threadIdx.x, p.size, blockDim.x):
        total += p[i] * q[i]
    return total

def dots(out: Mut, x: Tensor, y: Tensor):
    row, n, total = blockIdx.x, cdiv(x.shape[1], 64), 0.0
{}
    total = block_reduce(total)
    if threadIdx.x == 0:
        out[row] = total
"""

ORDERS = {
    "guarded prologue and steady state": """
    pipe = pipeline(x, 64, y, 64, stages=3)
    for k in range(min(3, n)):
        pipe.copy((row, k), (row, k))
    for k in range(n):
        p, q = pipe.wait()
        total += share(p, q)
        pipe.release()
        if k + 3 < n:
            pipe.copy((row, k + 3), (row, k + 3))""",
    "unguarded, and left with copies under way": """
    pipe = pipeline(x, 64, y, 64, stages=4)
    for k in range(pipe.stages - 1):
        pipe.copy((row, k), (row, k))
    for k in range(n):
        pipe.copy((row, k + 3), (row, k + 3))
        total += share(*pipe.wait())
        pipe.release()""",
    "topped up by a while loop": """
    pipe, fetched = pipeline(x, 64, y, 64), 0
    for k in range(n):
        while fetched < min(n, k + 2):
            pipe.copy((row, fetched), (row, fetched))
            fetched += 1
        total += share(*pipe.wait())
        pipe.release()""",
    "two pipelines of different depths": """
    xs, ys = pipeline(x, 64, stages=2), pipeline(y, 64, stages=5)
    for p, q in zip(xs.tiles(row, range(n)), ys.tiles(row, range(n + 2))):
        total += share(p, q)""",
    "rows of the arrays, backwards": """
    pipe = pipeline(x[row], 64, y[row], 64, stages=3)
    for p, q in pipe.tiles(range(n - 1, -1, -1), reversed(range(n))):
        total += share(p, q)""",
    "one array aligned and one not": """
    pipe = pipeline(x, 64, y[:, ::-1][:, ::-1].T[:, row], 64)
    for p, q in pipe.tiles((row, range(n)), range(n)):
        total += share(p[:32], q[:32]) + share(p[32:], q[32:])""",
    "left by break and by continue, then used again": """
    pipe = pipeline(x, 64, y, 64, stages=3)
    for half in range(2):
        for k, (p, q) in enumerate(pipe.tiles((row, range(n + 9)), (row, range(n + 9)))):
            if k % 2 != half:
                continue
            if k > n:
                break
            total += share(p, q)""",
    "declared anew in a loop, with copies under way": """
    for k in range(n):
        pipe = pipeline(x, 64, y, 64)
        pipe.copy((row, k), (row, k))
        pipe.copy((row, 0), (row, 0))
        total += share(*pipe.wait())""",
    "two stages held at once": """
    pipe = pipeline(x, 64, y, 64, stages=3)
    pipe.copy((row, 0), (row, 0))
    pipe.copy((row, 1), (row, 1))
    old = pipe.wait()
    for k in range(n):
        pipe.copy((row, k + 2), (row, k + 2))
        new = pipe.wait()
        total += share(*old)
        pipe.release()
        old = new""",
    "a trip count that is loaded": """
    pipe = pipeline(x, 64, y, 64)
    steps = range(n + int(abs(y[row, 0])))
    for p, q in pipe.tiles((row, steps), (row, steps)):
        total += share(p, q)""",
}


@pytest.mark.parametrize("order", ORDERS)
def test_each_way_to_drive_a_pipeline_sees_every_tile_once(launch, order):
    for columns in (40, 500):
        x, y, out = distinct((3, columns)) % 7, distinct((3, columns), seed=1) % 5, np.zeros(3, "f4")
        launch(simt(DOT.format(ORDERS[order]))[3, 64], out, x, y)
        np.testing.assert_array_equal(out, (x * y).sum(axis=1))


def test_a_helper_can_drive_a_pipeline_beside_the_kernels_own_shared_memory(launch):
    source = """
    def fetch(pipe, k):
        pipe.copy(k)
        return pipe.wait()

    def mirror(out: Mut, x: Tensor, y: Tensor, first: bool):
        t = threadIdx.x
        fixed, spare = shared.array(64, f32), shared.array(0, f32)
        pipe = pipeline(x if first else y, 64, stages=1)
        tile = fetch(pipe, 1)
        fixed[t], spare[t] = tile[t], spare.size
        syncthreads()
        out[t] = fixed[63 - t] + spare[63 - t] + tile[t]
    """
    x, y, out = distinct(128), distinct(128, seed=1), np.zeros(64, "f4")
    launch(simt(source)[1, 64, 0, 256], out, x, y, False)
    np.testing.assert_array_equal(out, y[:63:-1] + 64 + y[64:])


def test_a_huge_index_gives_zeros_and_a_negative_one_is_a_fault(launch):
    source = """
    def one_tile(out: Disjoint, x: Tensor, k: i64):
        pipe = pipeline(x, 64)
        pipe.copy(k)
        out[index_1d()] = pipe.wait()[threadIdx.x]
    """
    kernel, x, out = simt(source)[1, 64], distinct(256) + 1, np.ones(64, "f4")
    for k in (2**26, 2**32 + 1):
        launch(kernel, out, x, k)
        assert not out.any()
    with pytest.raises(pg.KernelFault, match="a tile of x has the negative index -1"):
        launch(kernel, out, x, -1)


def test_a_fault_in_one_thread_ends_a_long_pipelined_loop(launch):
    source = """
    def overrun(out: Mut, x: Tensor, culprit: i32, steps: i32):
        total = 0.0
        for tile in pipeline(x, 64, stages=3).tiles(range(steps)):
            total += tile[64 if threadIdx.x == culprit else 0]
        out[grid(1)] = total
    """
    steps = 2**31 - 1 if "gpu" in repr(launch) else 4
    for culprit in (0, 77):
        with pytest.raises(pg.KernelFault, match=r"tile\[64\] is out of range: tile has shape \(64,\)"):
            launch(simt(source)[2, 128], np.zeros(256, "f4"), distinct(256), culprit, steps)


@needs_nvrtc
@pytest.mark.parametrize(
    ("arch", "instruction"),
    [("sm_75", "ld.global.nc.v4"), ("sm_80", "cp.async.cg"), ("sm_90", "cp.async.bulk.tensor")],
)
def test_each_chip_gets_its_own_instructions(arch, instruction):
    compiled = simt(COPY)[3, 128].compile(*np.zeros((2, 4096), "f4"), 1024, 4, arch=arch)
    assert instruction in compiled.ptx
    assert ("bar.sync" in compiled.ptx, compiled.notes, compiled.spill_bytes) == (True, (), 0)


@pytest.mark.parametrize("arch", TARGETS)
def test_a_trace_shows_that_each_element_is_fetched_once(arch):
    x = distinct(5003)
    trace = simt(COPY)[3, 128].options(arch=arch).trace(np.zeros_like(x), x, 512, 3)
    readers = trace.readers("x")
    assert trace.findings == []
    assert (readers.count == 1).all()
    np.testing.assert_array_equal(readers.block, np.arange(5003) // 512 % 3)
