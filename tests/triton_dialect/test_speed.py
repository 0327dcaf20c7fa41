"""What makes a Triton kernel quick applies where it may, and nowhere else."""

import numpy as np
import pytest
from triton_dialect.kernels import IMPORTS

import playground as pg
from playground.ir import ops
from support import distinct, run, run_lowered, tile

WRAPPED = """
@triton.jit
def matmul(a, b, c, M, N: tl.constexpr, K):
    rows, columns, depth = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, N), tl.arange(0, 32)
    total = tl.zeros((64, N), tl.float32)
    for k in range(0, K, 32):
        x = tl.load(a + ({folded})[:, None] * K + k + depth)
        total += tl.dot(x, tl.load(b + (k + depth)[:, None] * N + columns))
    tl.store(c + rows[:, None] * N + columns, {stored}, rows[:, None] < {end})
"""


@pytest.mark.parametrize("launch", [run, run_lowered])
@pytest.mark.parametrize(
    ("folded", "stored", "end", "is_window"),
    [
        ("rows % M", "total", "M", True),
        ("tl.where(rows < M, rows, 0)", "total * 2", "M", True),
        ("rows % M", "total", "M + 8", False),
        ("rows % M", "total + tl.max(total, 0)", "M", False),
        ("rows % M", "tl.trans(total)", "M", False),
    ],
)
def test_wrapped_rows_become_a_window_only_if_nothing_sees_them(
    backend, launch, folded, stored, end, is_window
):
    matmul = tile(IMPORTS + WRAPPED.format(folded=folded, stored=stored, end=end))[(2,)]
    a, b = (distinct((72, 128)) % 7).astype("f2"), (distinct((128, 64)) % 5).astype("f2")
    c, rows = np.zeros((128, 64), "f4"), np.arange(128)
    launch(matmul, a, b, c, 72, 64, 128)
    total = (a[rows % 72 if "%" in folded else np.where(rows < 72, rows, 0)].astype("f4") @ b).reshape(
        2, 64, 64
    )
    expected = {
        "total": total,
        "total * 2": total * 2,
        "total + tl.max(total, 0)": total + total.max(1, keepdims=True),
        "tl.trans(total)": total.transpose(0, 2, 1),
    }[stored].reshape(128, 64)
    np.testing.assert_array_equal(c, expected * (rows < (72 if end == "M" else 80))[:, None])
    maps = matmul.compile(a, b, c, 72, 64, 128, arch="sm_90")._build.lowered.tensor_maps
    assert ("a" in {each.view.name for each in maps}) == is_window


IN_PLACE = """
@triton.jit
def double(x, n, shift):
    row = x + tl.program_id(0) * n
    for start in range(0, n - 512, 512):
        at = start + tl.arange(0, 512)
        tl.store(row + ({target}), 2 * tl.load(row + at))
"""


@pytest.mark.parametrize(
    ("target", "needs_barrier"),
    [("at", False), ("at + 512", False), ("at + shift", True), ("at + 4", True), ("at ^ 64", True)],
)
def test_an_update_in_place_waits_only_for_other_threads(backend, target, needs_barrier):
    double, x = tile(IMPORTS + IN_PLACE.format(target=target))[(2,)], distinct((2, 2048))
    expected = x.copy()
    for start in range(0, 1536, 512):
        at = start + np.arange(512)
        expected[:, eval(target, {"at": at, "shift": 16})] = 2 * expected[:, at]
    for launch in (run, run_lowered):
        launch(double, result := x.copy(), 2048, 16)
        np.testing.assert_array_equal(result, expected)
    assert double.compile(x, 2048, 16)._build.lowered.has(ops.Barrier) == needs_barrier


@pytest.mark.parametrize(
    ("expression", "is_quick"), [("tl.exp(x) / x", True), ("tl.div_rn(tl.math.exp10(x), x)", False)]
)
def test_only_what_triton_approximates_is_approximate(expression, is_quick):
    body = f"    x = tl.load(p + tl.arange(0, 64))\n    tl.store(p + tl.arange(0, 64), {expression})"
    built = tile(f"{IMPORTS}@triton.jit\ndef k(p):\n{body}")[(1,)].compile(np.ones(64, "f4"))
    assert ("approx" in built.ir) == is_quick


ADVANCING = """
@triton.jit
def scores(out, q, k, start, n):
    rows, depth = tl.arange(0, 64), tl.arange(0, 64)
    left = tl.load(q + rows[:, None] * 64 + depth)
    block = tl.make_block_ptr(k, (n, 64), (64, 1), (start, 0), (64, 64), (1, 0))
    keys, total = start + rows, tl.zeros((64, 64), tl.float32)
    for _ in range(start, n, 64):
        total += tl.dot(left, {loaded})
        block, keys = tl.advance(block, (64, 0)), keys + 64
    tl.store(out + rows[:, None] * 64 + depth, total)
"""


@pytest.mark.parametrize(
    "loaded",
    ["tl.load(block, boundary_check=(0,))", "tl.load(k + keys[:, None] * 64 + depth, keys[:, None] < n)"],
)
def test_offsets_that_advance_in_a_loop_reach_tma(backend, loaded):
    scores = tile(IMPORTS + ADVANCING.format(loaded=loaded))[(1,)]
    q, k = (distinct((64, 64)) % 3).astype("f2"), (distinct((300, 64)) % 5).astype("f2")
    for launch in (run, run_lowered):
        launch(scores, out := np.zeros((64, 64), "f4"), q, k, 16, 300)
        padded = np.pad(k[16:], [(0, 36), (0, 0)]).astype("f4")
        np.testing.assert_array_equal(out, q @ padded.reshape(5, 64, 64).sum(0))
    maps = scores.compile(out, q, k, 16, 300, arch="sm_90")._build.lowered.tensor_maps
    assert "k" in {each.view.name for each in maps}


@pytest.mark.parametrize("size", [512, 510])
def test_a_row_at_a_loaded_index_is_checked_to_its_last_element(backend, size):
    body = "    at = tl.arange(0, 256)\n    tl.store(out + at, tl.load(x + tl.load(row) * 8 + at))"
    look_up = tile(f"{IMPORTS}@triton.jit\ndef look_up(out, x, row):\n{body}")[(1,)]
    x, out = distinct(size), np.zeros(256, "f4")
    for launch in (run, run_lowered):
        launch(look_up, out, x, np.array([31]), num_warps=1)
        np.testing.assert_array_equal(out, x[248:504])
        for row in (-1, 33 if size == 512 else 32):
            with pytest.raises(pg.KernelFault):
                launch(look_up, out, x, np.array([row]), num_warps=1)


def test_a_division_that_no_step_changes_leaves_the_loop(backend):
    shifts = tile(f"""{IMPORTS}
@triton.jit
def shifts(out, x, side, steps):
    at = tl.arange(0, 128)
    total = tl.zeros((128,), tl.float32)
    for step in range(steps):
        total += tl.load(x + at // side % side + step)
    tl.store(out + at, total)
""")[(1,)]
    x, out = distinct(16) % 7, np.zeros(128, "f4")
    for launch in (run, run_lowered):
        launch(shifts, out, x, 5, 3, num_warps=1)
        np.testing.assert_array_equal(out, sum(x[np.arange(128) // 5 % 5 + step] for step in range(3)))
    assert "trunc_div" not in shifts.compile(out, x, 5, 3, num_warps=1).cuda.rpartition("for (")[2]
