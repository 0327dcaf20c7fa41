"""Elementwise tiles: broadcasting, indexed loads, padding and ragged edges, before and after lowering."""

import numpy as np
import pytest
from refusals import assert_cell_refused, marked_kernel, refusal

import playground as pg
from support import distinct, run, run_lowered, tile

ADD = """
    def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
        z.store(load_tile_like(x, z) + load_tile_like(y, z))
"""


def assert_computes(expected, kernel, tile_shape, *args, dtype="f4"):
    """The output lies inside a larger array, whose other elements must not change."""
    expected = np.asarray(expected)
    inside = tuple(slice(extent) for extent in expected.shape)
    wanted = np.full([extent + 4 for extent in expected.shape], 99, dtype)
    wanted[inside] = expected
    for launch in (run, run_lowered):
        memory = np.full_like(wanted, 99)
        launch(kernel, pg.partition(memory[inside], tile_shape), *args)
        np.testing.assert_array_equal(memory, wanted)


@pytest.mark.parametrize(
    ("shape", "tile_shape"),
    [
        ((1024,), 128),
        ((1001,), 128),
        ((5,), 1024),
        ((3,), 1),
        ((5000,), 4096),
        ((36, 64), (16, 32)),
        ((33, 65), (16, 32)),
        ((70, 3), (64, 1)),
        ((5, 9, 17), (2, 4, 8)),
    ],
    ids=str,
)
def test_ragged_edges(backend, shape, tile_shape):
    x, y = distinct(shape), distinct(shape, seed=1)
    assert_computes(x + y, tile(ADD), tile_shape, x, y)


def test_an_empty_output_launches_nothing(backend):
    empty = np.zeros((0, 5), "f4")
    assert tile(ADD)(pg.partition(empty, (4, 4)), empty, empty).grid == (0, 2, 1)


def test_a_block_reads_its_own_piece(backend):
    kernel = tile("def k(z: Partition, scale):\n z.store(z.load() * scale + z.shape[1] + 100 * bid(1))")
    z = distinct((5, 20))
    expected = z * 2 + 16 + 100 * (np.arange(20) // 16)
    assert run(kernel, pg.partition(z, (4, 16)), 2.0).grid == (2, 2, 1)
    np.testing.assert_array_equal(z, expected)


def test_tiles_broadcast_as_arrays_do(backend):
    kernel = tile("""
        def k(z: Partition, column, row, x):
            c = load(column, (bid(0),), (8,))[:, None]
            r = load(row, bid(1), 32)
            z.store(where(c > r, c * r, load_tile_like(x, z)) + x[0, 1])
    """)
    column, row, x = distinct(20), distinct(45, seed=1), distinct((20, 45), seed=2)
    expected = np.where(column[:, None] > row, np.outer(column, row), x) + x[0, 1]
    assert_computes(expected, kernel, (8, 32), column, row, x)


def test_broadcasting_in_three_dimensions(backend):
    kernel = tile("""
        def k(z: Partition, plane):
            depth = arange(4) + 4 * bid(1)
            z.store(expand_dims(load(plane, (bid(0), bid(2)), (2, 8)), 1) * depth[None, :, None])
    """)
    plane = distinct((3, 10))
    assert_computes(plane[:, None] * np.arange(6)[:, None], kernel, (2, 4, 8), plane)


def test_tile_indices_count_tiles(backend):
    kernel = tile("""
        def k(z: Partition, x):
            z.store(load(x, (num_tiles(x, 0, (16,)) - 1 - bid(0),), z.shape) + num_blocks(0))
    """)
    x = distinct(64)
    assert_computes(x.reshape(4, 16)[::-1].ravel() + 4, kernel, 16, x)


@pytest.mark.parametrize(
    ("mode", "padding"),
    [
        ("padding_mode='zero'", 0),
        ("padding_mode='neg_inf'", -np.inf),
        ("padding_mode=ct.PaddingMode.NAN", np.nan),
    ],
)
def test_an_overhanging_load_is_padded(backend, mode, padding):
    kernel = tile(f"def k(z: Partition, x):\n z.store(load_tile_like(x, z, {mode}))")
    x = distinct((5, 6))
    assert_computes(np.pad(x, ((0, 3), (0, 2)), constant_values=padding), kernel, (4, 8), x)


def test_padding_is_not_a_division_by_zero(backend):
    kernel = tile("def k(z: Partition, x):\n z.store(100 // load_tile_like(x, z))")
    x = distinct(10, "i4") + 1
    assert_computes(100 // x, kernel, 8, x, dtype="i4")
    x[9] = 0
    with refusal(pg.KernelFault, "division by zero", "block 1"):
        kernel(pg.partition(np.zeros(10, "i4"), 8), x)


def test_a_kernel_named_transpose_calls_transpose(backend):
    kernel = tile("""
        def transpose(z: Partition, x):
            z.store(transpose(load(x, (bid(1), bid(0)), z.shape[::-1])))
    """)
    x = distinct((37, 50))
    assert_computes(x.T, kernel, (16, 32), x)


def test_two_outputs_of_different_dtypes(backend):
    kernel = tile("""
        def k(whole: Partition[i16], odd: Partition[bool], x: Tensor[f64]):
            t = load_tile_like(x, whole)
            whole.store(t / 2)
            odd.store(t % 2 == 1)
    """)
    x, whole, odd = distinct(300, "f8"), np.zeros(300, "i2"), np.zeros(300, bool)
    run(kernel, pg.partition(whole, 256), pg.partition(odd, 256), x)
    np.testing.assert_array_equal([whole, odd], np.divmod(x, 2))


def test_a_cutile_kernel_pastes_in(backend):
    source = """
        import cuda.tile as ct

        ConstInt = ct.Constant[int]

        @ct.kernel
        def scale(a, out, size: ConstInt):
            t = ct.load(a, index=(ct.bid(0),), shape=(size,))
            ct.store(out, index=(ct.bid(0),), tile=ct.maximum(t, 5).astype(ct.float32) * 2)
    """
    a, out = distinct(100), np.zeros(100, "f4")
    run(tile(source, unsafe=True)[4], a, out, 32)
    np.testing.assert_array_equal(out, np.maximum(a, 5) * 2)


@pytest.mark.parametrize("index", ["bid(0) + 1", "bid(0) - 1"])
def test_a_tile_wholly_outside_the_array_is_a_fault(backend, index):
    source = f"def k(z: Partition, x):\n z.store(«load(x, {index}, 8)»)"
    with refusal(pg.KernelFault, "of x is out of range", "Tile indices count tiles", at=source):
        marked_kernel("tile", source)(pg.partition(np.zeros(20), 8), np.zeros(20))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("t = «zeros((3, 8))»", ["power of two", "Try (4, 8)"]),
        ("t = «z.load() + zeros((8, 4))»", ["(4, 8) and (8, 4)", "broadcast"]),
        ("«z.store(zeros((8, 8)))»", ["(8, 8) does not fit z", "(4, 8)"]),
        ("t = «load(x, (0,), (8,))»", ["x has 2 dimensions"]),
        ("t = «zeros((n, 8))»", ["run time", "Const[int]"]),
        ("if «z.load() > 0»: pass", ["one value", "where("]),
        ("z.store(«x + 1»)", ["needs numbers", "Load a tile"]),
        ("t = «threadIdx.x»", ["%%simt"]),
        ("t = «load_tile_like(x, x)»", ["x is not a Partition"]),
        ("t = «z.load(padding_mode='wrap')»", ["'neg_inf'", "'wrap'"]),
    ],
)
def test_mistakes_with_tiles(statement, words):
    source = f"def k(z: Partition[f32, (4, 8)], x: Tensor[f32, 2], n: i32):\n {statement}"
    assert_cell_refused("tile", source, pg.CompileError, *words)


def test_a_partition_has_tiles_whose_lengths_are_powers_of_two():
    z = np.zeros(300, "f4")
    with refusal(pg.CompileError, "power of two", "(100,)", "Try (128,)"):
        tile(ADD)(pg.partition(z, 100), z + 1, z + 1)
    assert not z.any()
