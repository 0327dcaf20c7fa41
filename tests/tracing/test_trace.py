"""The facts of a trace. The counts are those that Nsight Compute gives on an H100."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import simt, tile, unsafe_simt


def test_writers_and_readers_have_flat_ids_with_x_fastest():
    kernel = simt("""
        def k(c: Disjoint, x):
            row, col = index_2d()
            if row < 4 and col < 6:
                c[row, col] = x[col]
    """)
    trace = kernel[(2, 2), (4, 2)].trace(np.zeros((7, 5)).T, np.zeros(7)[::-1])
    rows, cols = np.indices((5, 7))
    written = (rows < 4) & (cols < 6)
    writers, readers = trace.writers("c"), trace.readers("x")
    np.testing.assert_array_equal(writers.block, np.where(written, rows // 2 * 2 + cols // 4, -1))
    np.testing.assert_array_equal(writers.thread, np.where(written, rows % 2 * 4 + cols % 4, -1))
    np.testing.assert_array_equal(writers.count, written)
    assert (readers.count.tolist(), readers.thread.tolist()) == ([4] * 6 + [0], [0, 1, 2, 3, 0, 1, -1])
    assert (trace.writers("x").block == -1).all()
    with refusal(pg.LaunchError, "no array parameter 'z'", "c and x"):
        trace.writers("z")


@pytest.mark.parametrize(("dtype", "run"), [("f8", 2), ("f4", 4), ("f2", 8)])
def test_a_tile_gives_each_thread_runs_of_sixteen_bytes(dtype, run):
    kernel = tile("def k(z: Partition, x):\n z.store(load_tile_like(x, z))").options(warps=2)
    trace = kernel.trace(pg.partition(np.zeros(3000, dtype), 1024), np.zeros(3000, dtype))
    elements = np.arange(3000)
    for owners in (trace.writers("z"), trace.readers("x")):
        np.testing.assert_array_equal(owners.block, elements // 1024)
        np.testing.assert_array_equal(owners.thread, elements // run % 64)
        assert (owners.count == 1).all()


@pytest.mark.parametrize(
    ("shape", "tile_shape", "order"),
    [((5,), (2,), "C"), ((40, 72), (16, 32), "C"), ((40, 72), (16, 32), "F"), ((3, 9, 17), (2, 4, 8), "C")],
)
def test_each_element_has_one_writer_and_every_tile_the_same_layout(shape, tile_shape, order):
    trace = tile("def k(z: Partition):\n z.store(1)").trace(
        pg.partition(np.zeros(shape, "f4", order), tile_shape)
    )
    writers = trace.writers("z")
    piece, within = zip(*map(np.divmod, np.indices(shape), tile_shape), strict=True)
    np.testing.assert_array_equal(
        writers.block, np.ravel_multi_index(piece, trace.grid[: len(shape)], order="F")
    )
    np.testing.assert_array_equal(writers.thread, writers.thread[within])
    assert (writers.count == 1).all()
    assert writers.thread.max() < trace.block[0]


def test_neighbouring_threads_follow_the_axis_that_is_dense_in_memory():
    z = np.zeros((64, 64), "f4", order="F")
    (access,) = tile("def k(z: Partition):\n z.store(1)").trace(pg.partition(z, (64, 64))).accesses
    assert access.sectors == z.nbytes // 32


@pytest.mark.parametrize(
    ("index", "sectors"), [("i", 4), ("i + 1", 5), ("2 * i", 8), ("8 * i", 32), ("0", 1)]
)
def test_sectors(index, sectors):
    kernel = simt(f"def k(c: Disjoint, x):\n i = index_1d()\n v = x[{index}]\n c[i] = v")
    trace = kernel[1, 32].trace(np.zeros(32, "f4"), np.zeros(256, "f4"))
    found = [(a.line, a.array, a.kind, a.requests, a.sectors) for a in trace.accesses]
    assert found == [(4, "x", "load", 1, sectors), (5, "c", "store", 1, 4)]


@pytest.mark.parametrize(
    ("dtype", "stride", "passes"),
    [
        ("f32", 1, 1),
        ("f32", 2, 2),
        ("f32", 32, 32),
        ("f32", 33, 1),
        ("f32", 0, 1),
        ("f64", 1, 2),
        ("f64", 0, 1),
    ],
)
def test_passes(dtype, stride, passes):
    kernel = simt(f"""
        def k(c: Disjoint):
            i = index_1d()
            s = shared.array(33 * 32, {dtype})
            for j in range(i, s.size, 32):
                s[j] = j
            syncthreads()
            c[i] = s[{stride} * i]
    """)
    store, load = (access for access in kernel[1, 32].trace(np.zeros(32)).accesses if access.array == "s")
    assert (store.requests, load.requests, load.passes) == (33, 1, passes)


def test_requests_count_warps_that_have_an_active_thread():
    kernel = simt("def k(total):\n if grid(1) < 70:\n  atomic.add(total, 0, 1)")
    (access,) = kernel[2, 64].trace(np.zeros(1)).accesses
    assert (access.kind, access.requests) == ("atomic", 3)


def test_races_and_faults_are_findings():
    a = np.zeros(4)
    trace = unsafe_simt("def k(a):\n i = grid(1)\n a[i // 2] = i\n v = 1 // (3 - i)\n a[3] = v")[1, 4].trace(
        a
    )
    assert {(type(f), f.line) for f in trace.findings} >= {(pg.RaceError, 4), (pg.KernelFault, 5)}
    assert trace.writers("a").count[:3].tolist() == [2, 2, 0]
    assert not a.any()
