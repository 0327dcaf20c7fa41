"""Counted bytes and operations, against formulas at large sizes and against a trace at small ones."""

from collections import Counter

import numpy as np
import pytest

import playground as pg
from playground.timing.work import count_work
from support import simt, tile
from timing.kernels import SIMT_MATMUL, TILE_MATMUL


def work(kernel, *args):
    with pg.use("sim"):
        return count_work(kernel._plan(args, {})[0])


def blank(*shape, dtype="f4"):
    """Its pages are never touched, so it takes no memory."""
    return np.empty(shape, dtype)


def test_a_ragged_add_of_any_size_is_counted_exactly():
    n = 10**8 + 3
    add = simt("def add(z, x, y):\n i = grid(1)\n if i < z.size:\n  z[i] = x[i] + y[i]")
    found = work(add.forall(n), blank(n), blank(n), blank(n))
    assert (found.bytes_read, found.bytes_written, found.operations) == (8 * n, 4 * n, {"f32": n})
    assert found.sector_bytes == 3 * 32 * -(-n // 8)
    assert (found.basis, found.is_tiny) == ("sampled", False)


@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(grid(1), x.size, gridsize(1)):\n  total += x[i]",
        "i = grid(1)\n while i < x.size:\n  total += x[i]\n  i += blockDim.x * gridDim.x",
        "i = x.size - 1 - grid(1)\n while i >= 0:\n  total += x[i]\n  i -= gridsize(1)",
        "b = 0\n while x.size > b + grid(1):\n  total += x[b + grid(1)]\n  b = gridsize(1) + b",
        (
            "at = grid(1)\n for _ in range(x.size // gridsize(1)):\n  total += x[at]\n  at += gridsize(1)\n"
            " if at < x.size:\n  total += x[at]"
        ),
    ],
)
def test_long_loops_are_counted_however_they_are_written(loop):
    n = 10**8 + 3
    found = work(
        simt(f"def k(z, x):\n total = 0.0\n {loop}\n z[grid(1)] = total")[3, 64], blank(192), blank(n)
    )
    assert (found.operations, found.bytes_written) == ({"f32": n}, 4 * 192)
    assert found.bytes_read == pytest.approx(4 * n, rel=1e-5)


def test_a_matmul_moves_each_matrix_once_but_asks_for_far_more():
    n = 4096
    found = work(simt(SIMT_MATMUL)[(n // 16, n // 16), (16, 16)], *blank(3, n, n))
    assert (found.operations, found.bytes_moved) == ({"f32": 2 * n**3}, 12 * n**2)
    assert found.sector_bytes == 8 * n**3 // 16 + 4 * n**2


@pytest.mark.parametrize(("dtype", "unit"), [("f2", "tensor f16"), ("f4", "f32")])
def test_tile_matmuls_name_the_unit_that_does_them(dtype, unit):
    product = tile(TILE_MATMUL)
    n = 8192
    found = work(product, pg.partition(blank(n, n), (128, 128)), *blank(2, n, n, dtype=dtype))
    assert found.operations == {unit: 2 * n**3}
    assert (found.bytes_read, found.bytes_written) == (2 * n**2 * np.dtype(dtype).itemsize, 4 * n**2)


def test_a_pipeline_whose_tiles_steer_the_kernel_is_followed():
    kernel = simt("""
        def k(z, x):
            for tile in pipeline(x, 32, stages=2).tiles(range(x.size // 32)):
                if tile[threadIdx.x] > 0:
                    z[threadIdx.x] += 1
    """)
    x = RANDOM.standard_normal(3200, "f4")
    assert work(kernel[1, 32], blank(32), x).flops == np.count_nonzero(x > 0)


def test_triangular_work_is_close():
    n = 20_000
    kernel = simt("def k(z, x):\n t = 0.0\n for j in range(grid(1)):\n  t += x[j]\n z[grid(1)] = t")
    assert work(kernel[n // 100, 100], blank(n), blank(n)).flops == pytest.approx(n * n / 2, rel=0.01)


def test_a_grid_that_the_kernel_folds_does_not_fool_the_sample():
    kernel = tile("""
        def k(z: Partition, x):
            total = zeros((1, 128), f32)
            for j in range(bid(1) + 1):
                total += load(x, (bid(0), j), (1, 128))
            z.store(total)
    """)
    z, x = blank(2, 1024, 32 * 128)
    found = work(kernel, pg.partition(z, (1, 128)).map(band=1), x)
    assert found.flops == pytest.approx(1024 * 128 * 32 * 33 / 2, rel=0.05)
    assert found.bytes_moved == pytest.approx(2 * x.nbytes, rel=0.05)


@pytest.mark.parametrize(("shape", "tile_shape"), [((203,), 64), ((40, 72), (16, 32)), ((40, 72), (16, 4))])
def test_ragged_tiles_move_only_what_is_inside(shape, tile_shape):
    z, x = blank(*shape), blank(*shape)
    found = work(
        tile("def k(z: Partition, x):\n z.store(load_tile_like(x, z))"), pg.partition(z, tile_shape), x
    )
    assert (found.bytes_read, found.bytes_written) == (x.nbytes, z.nbytes)
    assert found.sector_bytes == 2 * -(-x.nbytes // 32) * 32 * (2 if tile_shape == (16, 4) else 1)


def test_only_the_elements_that_are_touched_count():
    kernel = simt("def k(z, x, w):\n col, row = grid(2)\n z[row, col] = x[row, 2 * col] * w[0, col]")
    found = work(kernel[(64, 256), (32, 8)], blank(2048, 2048), blank(2048, 4096), blank(2048, 2048))
    assert found.bytes_read == 4 * (2048 * 2048 + 2048)
    assert [(each.array, each.count / each.ideal) for each in found.traffic] == [("x", 2), ("w", 1), ("z", 1)]


RANDOM = np.random.default_rng(0)
SMALL = {
    "product": (SIMT_MATMUL, ((3, 3), (16, 16)), np.ones((3, 48, 48), "f4")),
    "rows of any length": (
        "def k(z, ends, x):\n r = grid(1)\n for j in range(ends[r], ends[r + 1]):\n  z[r] += x[j]",
        (2, 40),
        (np.zeros(80), RANDOM.integers(9, size=81).cumsum(), np.ones(800)),
    ),
    "indices staged in shared memory": (
        """
        def k(z, at):
            s = shared.array(64, i64)
            s[threadIdx.x] = at[grid(1)]
            syncthreads()
            atomic.add(z, s[63 - threadIdx.x], 1)
        """,
        (3, 64),
        (np.zeros(500), RANDOM.integers(500, size=192)),
    ),
    "a loop that its data ends": (
        """
        def k(z, x):
            v = x[grid(1)]
            for _ in range(90):
                if v > 1:
                    break
                v *= 1.1
                z[grid(1)] = v
        """,
        (2, 64),
        (np.zeros(128), RANDOM.random(128) ** 4),
    ),
    "a queue of tasks": (
        """
        def k(z, taken):
            i = atomic.add(taken, 0, 1)
            while i < z.size:
                z[i] = 1
                i = atomic.add(taken, 0, 1)
        """,
        (5, 32),
        (np.zeros(999), np.zeros(1, "i4")),
    ),
}


@pytest.mark.parametrize("name", SMALL)
def test_small_launches_agree_with_their_trace(name):
    source, geometry, arguments = SMALL[name]
    kernel, before = simt(source)[geometry], [array.copy() for array in arguments]
    found, trace = work(kernel, *arguments), kernel.trace(*arguments)
    traced = Counter()
    for access in trace.accesses:
        traced[access.line, access.array, access.kind] += access.sectors or access.passes
    assert {(each.line, each.array, each.kind): each.count for each in found.traffic} == traced
    arrays = list(zip(trace.arrays, arguments, strict=True))
    assert found.bytes_read == sum(
        np.count_nonzero(trace.readers(a.name).count) * x.itemsize for a, x in arrays
    )
    assert found.basis == "exact"
    assert all(map(np.array_equal, before, arguments))


def test_a_loop_too_long_to_follow_falls_back_on_the_sizes_of_the_arrays():
    kernel = simt("def k(z, x):\n v = x[0]\n while v < 1e15:\n  v += 1\n z[0] = v")
    found = work(kernel[1, 1], np.zeros(2), np.zeros(3))
    assert (found.basis, found.bytes_moved, found.flops) == ("arrays", 40, 0)
