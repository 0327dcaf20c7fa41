"""`sort`, `argsort` and `topk` against NumPy, on whole tiles and through the network that a GPU runs."""

import ml_dtypes
import numpy as np
import pytest
from refusals import assert_cell_refused, refusal

import playground as pg
from support import run, run_lowered, tile

NARROW_FLOATS = (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)
ORDERED = """
    def k(values, also, places, x, SHAPE: Const, K: Const[int], AXIS: Const[int], DOWN: Const[bool]):
        t, corner = load(x, (0, 0), SHAPE), (0, 0)
        if K == SHAPE[AXIS]:
            alone, (found, at) = sort(t, AXIS, DOWN), sort(t, dim=AXIS, descending=DOWN, return_indices=True)
        else:
            alone, (found, at) = topk(t, K, AXIS, DOWN), topk(t, K, AXIS, largest=DOWN, return_indices=True)
        store(values, corner, alone)
        store(also, corner, found)
        store(places, corner, at)
"""


def awkward(shape, dtype, seed=0):
    """Many ties, both signs, and the dtype's extremes."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    x = rng.integers(-40, 40, shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        special = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40]).astype(dtype)
    return np.where(rng.random(shape) < 0.1, rng.choice(special, shape), x)


def stable_order(x, axis, descending):
    x = x.astype("f4") if x.dtype in NARROW_FLOATS else x
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def check(launch, x, shape, k, axis, descending, warps=None):
    order = stable_order(x, axis, descending).take(range(min(k, x.shape[axis])), axis)
    expected = np.take_along_axis(x, order, axis)
    values, also, places = np.zeros_like(expected), np.zeros_like(expected), np.zeros(order.shape, "i4")
    kernel = tile(ORDERED).options(warps=warps) if warps else tile(ORDERED)
    launch(kernel[1], values, also, places, x, shape, k, axis, descending)
    np.testing.assert_array_equal(places, order)
    comparable = "f4" if x.dtype in NARROW_FLOATS else x.dtype
    for found in (values, also):
        np.testing.assert_array_equal(found.astype(comparable), expected.astype(comparable))
    if x.dtype == "f4":
        assert (np.signbit(also) == np.signbit(expected))[~np.isnan(expected)].all()


def unbuilt(kernel, *args):
    run(kernel, *args, targets=())


launches = pytest.mark.parametrize("launch", [unbuilt, run_lowered])


@launches
@pytest.mark.parametrize(
    "dtype",
    ["f2", *NARROW_FLOATS, "f4", "f8", "i1", "u2", "i4", "u4", "i8", "u8", "?"],
)
def test_every_dtype(dtype, launch, backend):
    check(launch, awkward((3, 50), dtype), (4, 64), 64, 1, descending=False)
    check(launch, awkward((3, 50), dtype), (4, 64), 8, -1, descending=True)


@launches
@pytest.mark.parametrize(
    ("lengths", "shape", "k", "axis", "warps"),
    [
        ((1, 1000), (1, 1024), 1024, 1, 4),
        ((1, 1024), (1, 1024), 32, 1, 4),
        ((1, 100), (1, 128), 64, 1, 4),
        ((1, 120), (1, 128), 2, 1, 8),
        ((1, 500), (1, 512), 1, 1, 2),
        ((50, 7), (64, 8), 64, 0, 2),
        ((60, 16), (64, 16), 4, 0, 4),
        ((2, 5), (2, 16), 8, 1, 1),
        ((7, 1), (8, 1), 1, 1, 1),
    ],
)
def test_registers_lanes_and_warps(lengths, shape, k, axis, warps, launch, backend):
    check(launch, awkward(lengths, "f4"), shape, k, axis, descending=k % 3 == 2, warps=warps)


@launches
def test_a_running_top_k_leaves_out_the_overhang(launch, backend):
    kernel = tile("""
        def k(out: Partition, x: Tensor):
            best = topk(load(x, (bid(0), 0), (2, 32)), 8)
            for j in range(1, cdiv(x.shape[1], 32)):
                best = topk(cat((topk(load(x, (bid(0), j), (2, 32)), 8), best), 1), 8)
            out.store(best)
    """)
    x, out = -1 - np.random.default_rng(0).random((3, 99), "f4"), np.zeros((3, 8), "f4")
    launch(kernel, pg.partition(out, (2, 8)), x)
    np.testing.assert_array_equal(out, -np.sort(-x)[:, :8])


@launches
def test_a_flattened_ragged_tile_has_its_data_first(launch, backend):
    kernel = tile("""
        def k(out: Partition, total: Partition, x: Tensor):
            ordered = sort(load(x, (0, 0), (4, 8)).reshape(32))
            out.store(ordered)
            total.store(sum(ordered + 1))
    """)
    x, out, total = awkward((3, 5), "i2"), np.zeros(15, "i2"), np.zeros(1, "i4")
    launch(kernel, pg.partition(out, 32), pg.partition(total, 1), x)
    np.testing.assert_array_equal(out, np.sort(x, None))
    assert total[0] == (x + 1).sum(dtype="i4")


def test_argsort_gives_indices_to_gather_by(backend):
    kernel = tile("""
        def k(y: Partition, keys: Tensor, x: Tensor):
            y.store(gather(x, argsort(load_tile_like(keys, y))))
    """)
    keys, x, y = awkward(100, "f4"), np.arange(100.0), np.zeros(100)
    run(kernel, pg.partition(y, 128), keys, x)
    np.testing.assert_array_equal(y, np.argsort(keys, kind="stable"))


def test_a_top_k_of_too_little_data_is_a_fault(backend):
    kernel = tile("def k(y: Partition, x: Tensor):\n    y.store(topk(load(x, 0, 16), 8))")
    with refusal(pg.KernelFault, "overhang"):
        kernel(pg.partition(np.zeros(8, "f4"), 8), np.ones(5, "f4"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("topk(arange(16), 5)", ["power of two", "Take the top 8"]),
        ("topk(arange(16), 32)", ["from 1 to 16"]),
        ("sort(arange(16), 1)", ["no axis 1"]),
        ("sort(arange(16), 0, dim=0)", ["only one"]),
        ("sort(bid(0))", ["scalar"]),
    ],
)
def test_mistakes(call, words):
    assert_cell_refused("tile", f"def k():\n    t = «{call}»", pg.CompileError, *words)
