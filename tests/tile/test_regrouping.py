"""Kernels that run flat or packed give the same results and faults as on their own grids."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from playground.ir import hardware, ops
from support import distinct, run, run_lowered, tile

LIKE = "load_tile_like(x, y)"
OWN_TILE = "load(x, (bid(0), bid(1)), y.shape)"


def launched(body, x, piece, expected, **options):
    """How a GPU runs it, once its results have been checked."""
    kernel = tile(f"def k(y: Partition, x: Tensor, n):\n    {body}").options(**options)
    for launch in (run, run_lowered):
        launch(kernel, pg.partition(y := np.ones_like(expected), piece), x, 3)
        assert_array_equal(y, expected)
    plan = kernel._plan((pg.partition(y, piece), x, 3), {})[0]
    return plan.schedule and plan.schedule.kind, plan.build.final


@pytest.mark.parametrize("shape", [(7, 333), (300, 1), (1025, 1027)])
@pytest.mark.parametrize("loaded", [LIKE, OWN_TILE])
def test_elementwise_work_on_odd_rows_runs_flat(shape, loaded, backend):
    x = distinct(shape, "f2")
    kind, final = launched(f"y.store(max({loaded}, n) + y.load())", x, (2, 256), np.maximum(x, 3) + 1)
    assert kind == "flat"
    assert {op.access.vector for op in final.body if isinstance(op, ops.MemoryOp)} == {
        4 if x.size > 10**6 else 1
    }


X = distinct((9, 61), "i4")


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        (f"y.store({LIKE} + bid(0))", X, X + np.arange(9, dtype="i4")[:, None]),
        (f"y.store({LIKE} + arange(64))", X, X + np.arange(61, dtype="i4")),
        (f"y.store({LIKE} + num_blocks(0))", X, X + 9),
        (f"y.store({LIKE} - {LIKE}.max())", X, X - X.max(1, keepdims=True)),
        ("y.store(load(x, (n, bid(1)), y.shape))", X, X[[3] * 9]),
        (
            "y.store(load(x, (0, 0), y.shape, padding_mode='zero'))",
            X[:, :50],
            X[[0] * 9] * (np.r_[:61] < 50).astype("i4"),
        ),
        (f"y.store(1000 // ({LIKE} + 1))", X, 1000 // (X + 1)),
        (f"y.store({LIKE})", np.pad(X, [(0, 0), (0, 1)]), X),
        (f"y.store({LIKE})", np.asfortranarray(X), X),
        (f"y.store({LIKE})", np.pad(X, [(0, 0), (0, 1)])[:, :61], X),
    ],
)
def test_other_kernels_and_arrays_keep_their_pieces(body, x, expected, backend):
    assert launched(body, x, (1, 64), expected)[0] is None


def test_a_transpose_keeps_its_pieces(backend):
    assert launched("y.store(load(x, (bid(1), bid(0)), y.shape).T)", X, (16, 16), X.T.copy())[0] is None


@pytest.mark.parametrize(
    ("piece", "broadcast", "expected"),
    [
        ((1, 32), "load(b, bid(1), 32)", X[0]),
        ((4, 32), "load(b, bid(1), 32)[None, :] * load(b, bid(0), 4)[:, None]", X[0] * X[0, :9, None]),
        ((4, 64), "load(b, 0, 64) + load(b, 0, 1)", X[0] + X[0, 0]),
        ((2, 16), "load(b, 0, 16)", np.resize(X[0, :16], 61)),
        ((1, 64), "load(x, (0, bid(1)), y.shape) + load(x, (bid(0), 0), (1, 1))", X[0] + X[:, :1]),
        ((16, 16), "load(x, (0, 0), (16, 16), padding_mode='zero').T", None),
        ((16, 16), "load(b, bid(0), 16)", None),
    ],
)
def test_an_input_that_is_broadcast_is_gathered(piece, broadcast, expected, backend):
    kernel = tile(f"def k(y: Partition, x: Tensor, b: Tensor):\n    y.store({LIKE} + {broadcast})")
    results = [np.zeros_like(X) for _ in range(3)]
    for launch, y in zip(
        (run, run_lowered, lambda k, *args: run(k.options(warps=1), *args)), results, strict=True
    ):
        launch(kernel, pg.partition(y, piece), X, X[0])
        assert_array_equal(y, results[0] if expected is None else X + expected)
    schedule = kernel._plan((pg.partition(y, piece), X, X[0]), {})[0].schedule
    assert (schedule is not None) == (expected is not None)


@pytest.mark.parametrize(("length", "vector"), [(1032, 8), (1026, 2), (1025, 1)])
def test_a_bias_moves_in_the_vectors_that_the_rows_allow(length, vector, backend):
    x = distinct((1024, length), "f2")
    kernel = tile(f"def k(y: Partition, x: Tensor, b: Tensor):\n    y.store({LIKE} + load(b, bid(1), 256))")
    for launch in (run, run_lowered):
        launch(kernel, pg.partition(y := np.zeros_like(x), (4, 256)), x, x[0])
        assert_array_equal(y, x + x[0])
    final = kernel._plan((pg.partition(y, (4, 256)), x, x[0]), {})[0].build.final
    assert [op.access.vector for op in final.body if isinstance(op, ops.Load)] == [8, vector]


def random_elementwise_kernel(choose):
    """The source, the piece, and the output with the inputs. Each input may be too short, or broadcast."""
    piece = choose([(1, 32), (4, 16), (16, 16), (2, 1, 16), (1, 4, 32)])
    shape = [choose([1, 3, 17, 37]) for _ in piece]
    terms, inputs = [], []
    for number in range(3):
        axes = choose([range(len(piece))] * 2 + [[axis] for axis in range(len(piece))] + [[-1, -2], [-2, -1]])
        axes = [axis % len(piece) for axis in axes]
        index = "".join(f"{choose([f'bid({axis})'] * 6 + ['0', 'bid(0)'])}, " for axis in axes)
        term = f"load(x{number}, ({index}), {tuple(piece[axis] for axis in axes)}, padding_mode='zero')"
        term = term if axes == sorted(axes) else f"{term}.T"
        terms.append(f"{term}.reshape({tuple(n if axis in axes else 1 for axis, n in enumerate(piece))})")
        inputs.append(
            distinct([max(1, shape[axis] + choose([0] * 8 + [-1, 5])) for axis in axes], "i4", number)
        )
    source = "def k(y: Partition, x0, x1, x2):\n    y.store(where({} > 500, {}, 2 * {}))".format(*terms)
    return source, piece, np.zeros(shape, "i4"), inputs


def test_random_elementwise_kernels_do_what_their_own_blocks_would(backend):
    flat = 0
    for seed in range(60):
        source, piece, y, inputs = random_elementwise_kernel(random.Random(seed).choice)
        kernel, outcomes = tile(source), []
        for launch in (run_lowered, lambda k, *args: k(*args), lambda k, *args: k.options(warps=1)(*args)):
            try:
                launch(kernel, pg.partition(out := y.copy(), piece), *inputs)
                outcomes.append(out.tolist())
            except pg.KernelFault:
                outcomes.append("a fault")
        assert outcomes[0] == outcomes[1] == outcomes[2], source
        flat += kernel._plan((pg.partition(y, piece), *inputs), {})[0].schedule is not None
    assert flat > 10


def test_the_warps_option_keeps_the_pieces(backend):
    assert launched(f"y.store({LIKE})", X, (1, 64), X, warps=2)[0] is None


@pytest.mark.parametrize("length", [15, 300])
def test_short_rows_share_a_block(length, backend):
    x = distinct((1001, length), "i4")
    expected = x - x.max(1, keepdims=True) + np.arange(1001, dtype="i4")[:, None] - 1001
    body = f"y.store({LIKE} - {LIKE}.max() + bid(0) - num_blocks(0))"
    assert launched(body, x, (1, 16 if length < 16 else 512), expected)[0] == "packed"


def test_a_large_grid_is_taken_along_its_rows(backend):
    x = distinct((150, 1000), "i4")
    expected = x + (np.arange(150)[:, None] * 32 + np.arange(1000) // 32).astype("i4")
    assert (
        launched(f"y.store({LIKE} + bid(0) * num_blocks(1) + bid(1))", x, (1, 32), expected)[0] == "ordered"
    )
    kernel = tile("def k(y: Partition):\n    assert bid(0) != 77 or bid(1) != 5\n    y.store(1)")
    with pytest.raises(pg.KernelFault, match=r"block \(77, 5"):
        kernel(pg.partition(expected, (1, 32)))


def test_a_reordered_kernel_with_loops_and_no_checks_is_built(backend):
    kernel = tile("""
        def k(y: Partition, x: Tensor):
            total = zeros(y.shape, i32)
            for i in range(3):
                total += load_at(x, (bid(0) + i, bid(1) * 128), y.shape)
            y.store(total)
    """)
    x, y = distinct((152, 4096), "i4"), np.zeros((150, 4096), "i4")
    run(kernel, pg.partition(y, (1, 128)), x, targets=["sm_90"])
    assert_array_equal(y, x[:-2] + x[1:-1] + x[2:])


def test_a_fault_in_a_packed_block_names_its_piece(backend):
    kernel = tile(
        "def k(y: Partition, x: Tensor, ids: Tensor):\n    y.store(load(x, (ids[bid(0)], 0), y.shape))"
    )
    ids = np.where(np.arange(1000) == 777, 5, 0)
    with pytest.raises(pg.KernelFault, match=r"block \(?777"):
        kernel(pg.partition(np.zeros((1000, 64), "f4"), (1, 64)), np.ones((2, 64), "f4"), ids)


def test_a_trace_has_the_kernels_own_blocks():
    kernel = tile(f"def k(y: Partition, x: Tensor):\n    y.store({LIKE})")
    trace = kernel.trace(pg.partition(np.zeros_like(X), (1, 64)), X)
    assert trace.grid == (9, 1, 1)
    assert "taken as flat" in "".join(trace.notes)


@pytest.mark.parametrize("length", [8200, 9001])
def test_blocks_with_very_long_rows_prefetch_for_later_ones(length, backend, monkeypatch):
    monkeypatch.setattr("playground.runtime.regrouping._STREAMED_ELEMENTS", 1 << 20)
    x = distinct((300, length), "i4")
    body = f"row = {LIKE}; y.store(row - row.max())"
    kind, final = launched(body, x, (1, 16384), x - x.max(1, keepdims=True))
    assert kind == "ahead"
    assert final.has(hardware.Prefetch)
