"""`mask=` on the loads and stores of tiles."""

import re

import numpy as np
import pytest
from refusals import assert_cell_refused, refusal
from translate.trips import translated

import playground as pg
from support import distinct, run, run_lowered, tile

launches = pytest.mark.parametrize("launch", [run, run_lowered])
EVEN = "arange(32) % 2 == 0"


@launches
@pytest.mark.parametrize(
    ("load", "filler"),
    [
        (f"load(x, (bid(0), bid(1)), (4, 32), mask={EVEN})", 0),
        (f"load_tile_like(x, y, mask={EVEN}, padding_value=7)", 7),
        (f"load_at(x, (4 * bid(0), 32 * bid(1)), (4, 32), mask={EVEN}, padding_mode='neg_inf')", -np.inf),
        (f"x.tiled_view((4, 32)).load((bid(0), bid(1)), mask={EVEN})", 0),
        (f"y.load(mask={EVEN}, padding_value=-load_tile_like(x, y))", None),
    ],
)
def test_loads(load, filler, launch, backend):
    x = distinct((7, 50))
    y = x.copy()
    launch(tile(f"def k(y: Partition, x: Tensor):\n    y.store({load})"), pg.partition(y, (4, 32)), x)
    np.testing.assert_array_equal(y, np.where(np.arange(50) % 2 == 0, x, -x if filler is None else filler))


@launches
@pytest.mark.parametrize(
    "store",
    [
        "store(y, at, t, mask=t > 200)",
        "store_at(y, (4 * bid(0), 32 * bid(1)), t, mask=t > 200)",
        "y.tiled_view((4, 32)).store(at, t, mask=t > 200)",
        "y.tiled_view((4, 32)).atomic_store_max(at, t, mask=t > 200)",
        "y.store(t, mask=t > 200)",
        "y.store(t, (0, 0), mask=t > 200)",
    ],
)
def test_stores(store, launch, backend):
    kernel = tile(f"def k(y, x):\n    at = bid(0), bid(1)\n    t = load(x, at, (4, 32))\n    {store}")
    x, y = distinct((7, 50)), np.full((7, 50), -1, "f4")
    launch(kernel[2, 2], pg.partition(y, (4, 32)) if store.startswith("y.store") else y, x)
    np.testing.assert_array_equal(y, np.where(x > 200, x, -1))


@launches
def test_the_overhang_holds_no_data_unless_the_mask_hides_it(launch, backend):
    kernel = tile("""
        def k(out, x):
            out[0] = max(load(x, 0, 32, mask=arange(32) >= 0))
            out[1] = sum(load(x, 0, 32, mask=arange(32) < 5) + 1)
            out[2] = sum(load(x, 0, 32, mask=arange(32) % 2 == 0) + 1)
    """)
    x, out = -1 - distinct(20), np.zeros(3, "f4")
    launch(kernel[1], out, x)
    assert out.tolist() == [-1, x[:5].sum() + 32, x[::2].sum() + 20]


@launches
@pytest.mark.parametrize("mask", ["bid(0) > 0", "8 * bid(0) + arange(8) >= 8"])
def test_a_tile_outside_is_a_fault_unless_it_is_all_masked_off(mask, launch, backend):
    kernel = tile(f"def k(y: Partition, x, back):\n    y.store(load(x, bid(0) - back, 8, mask={mask}))")
    x, y = distinct(24), np.ones(24, "f4")
    launch(kernel, pg.partition(y, 8), x, 1)
    np.testing.assert_array_equal(y, [*[0] * 8, *x[:16]])
    with refusal(pg.KernelFault, "tile (-1,) of x is out of range"):
        launch(kernel, pg.partition(y, 8), x, 2)


def test_the_proof_follows_a_mask(backend):
    kernel = tile("def k(y, n):\n    store_at(y, 3 * bid(0), full(4, bid(0)), mask=arange(4) < n)")
    y = np.zeros(12, "i4")
    run(kernel[4], y, 3)
    np.testing.assert_array_equal(y, np.arange(12) // 3)
    with refusal(pg.RaceError):
        kernel[4](y, 4)


def test_one_element_takes_a_scalar_mask(backend):
    kernel = tile("""
        def k(y, x):
            value = load(x, bid(0) - 1, (), mask=bid(0) > 0, padding_value=9)
            store(y, bid(0), value, mask=bid(0) < 3)
    """)
    y = np.zeros(3, "f4")
    run(kernel[4], y, np.array([1, 2, 3], "f4"))
    assert y.tolist() == [9, 1, 2]


@pytest.mark.parametrize("load", ["load_at(x, corner, (3, 3))", "load(x, corner, (3, 3))"])
def test_the_advice_for_a_3_by_3_window_gives_a_right_pooling(load, backend):
    def pool(load):
        body = f"array, corner = x, (bid(0), bid(1))\n    y.store(max({load}))"
        tile(f"def k(y: Partition, x):\n    {body}")(pg.partition(y, (1, 1)), x)

    x, y = -1 - distinct((7, 7)), np.zeros((5, 5), "f4")
    with refusal(pg.CompileError, "mask", 'add padding_mode="neg_inf"') as caught:
        pool(load)
    pool(re.search(r"(load_at\(array.*)\)", caught.value.hint)[1] + ', padding_mode="neg_inf")')
    np.testing.assert_array_equal(y, np.lib.stride_tricks.sliding_window_view(x, (3, 3)).max((2, 3)))


@pytest.mark.parametrize("to", ["rust", "cutile"])
def test_masks_are_translated(to, sim):
    kernel = tile(f"""
        def k(y: Mut, x: Tensor):
            t = load(x, bid(0), 32, mask={EVEN})
            store(y, bid(0), t - max(t - 500), mask=arange(32) < 20)
    """)
    translated(kernel[2], np.zeros(50, "f4"), distinct(50), to=to)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("load(x, 0, 8, mask=arange(16) < 3)", ["a mask of shape (16,) does not fit x"]),
        ("load(x, 0, (), mask=arange(16) < 3)", ["scalar mask"]),
        ("load(x, 0, 8, padding_mode='nan', padding_value=1)", ["only one"]),
    ],
)
def test_mistakes(call, words):
    assert_cell_refused("tile", f"def k(x: Tensor[f32, (-1,)]):\n    t = «{call}»", pg.CompileError, *words)
