import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from support import distinct, run, simt

pytestmark = pytest.mark.usefixtures("backend")

NUMERIC = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
BITWISE = {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize(
    "dtype", ["i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8"], ids=lambda d: np.dtype(d).name
)
def test_updates_in_global_and_shared_memory(dtype):
    updates = NUMERIC | (BITWISE if np.dtype(dtype).kind in "iu" else {})
    calls = "; ".join(f"atomic.{name}(target, ({row}, bin), v)" for row, name in enumerate(updates))
    kernel = simt(f"""
        def update(target, bin, v):
            {calls}
        def k(direct, staged, bins, x):
            t = threadIdx.x
            s = shared.array((7, 20), x.dtype)
            if t < 7:
                s[t] = 3
            syncthreads()
            update(direct, bins[t], x[t])
            update(s, bins[t], x[t])
            syncthreads()
            if t < len(staged):
                for bin in range(20):
                    staged[t, bin] = s[t, bin]
    """)
    # One crowded element and many quiet ones.
    bins, x = np.maximum(distinct(60, "i4") // 2 - 10, 0), (distinct(60, "i4", seed=1) % 11 - 4).astype(dtype)
    direct, staged, expected = (np.full((len(updates), 20), 3, dtype) for _ in range(3))
    run(kernel[1, 60], direct, staged, bins, x)
    for row, ufunc in zip(expected, updates.values(), strict=True):
        ufunc.at(row, bins, x)
    assert direct.tolist() == staged.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["i4", "u4", "u8"])
@pytest.mark.parametrize("locations", [1, 50])
def test_each_thread_sees_the_value_before_its_own_update(dtype, locations):
    kernel = simt("""
        def k(cells, seen):
            i = grid(1)
            at = i % cells.shape[1]
            seen[0, i] = atomic.add(cells, (0, at), 1)
            seen[1, i] = atomic.inc(cells, (1, at), 2)
            seen[2, i] = atomic.dec(cells, (2, at), 2)
            seen[3, i] = atomic.exch(cells, (3, at), i // cells.shape[1] + 1)
            seen[4, i] = atomic.cas(cells, (4, at), 0, 9)
    """)
    cells, seen = np.zeros((5, locations), dtype), np.zeros((5, 200), dtype)
    run(kernel[4, 50], cells, seen, targets=["sm_75"] * (locations == 1))
    steps = np.arange(200 // locations + 1)
    expected = np.sort([steps, steps % 3, -steps % 3, steps, 9 * (steps > 0)])
    for at in range(locations):
        assert_array_equal(np.sort(np.column_stack([seen[:, at::locations], cells[:, at]])), expected)


def test_float_extremes_ignore_nan():
    kernel = simt("""
        def k(out, x):
            atomic.min(out, 0, x[grid(1)])
            atomic.max(out, 1, x[grid(1)])
    """)
    out = np.full(2, np.nan)
    run(kernel[1, 4], out, np.array([-2, np.nan, 5, 1]))
    assert_array_equal(out, [-2, 5])


@pytest.mark.parametrize("scope", ["block", "device", "system"])
def test_every_scope_with_every_order(scope):
    kernel = simt(f"""
        def k(counts):
            for order in ("relaxed", "acquire", "release", "acq_rel", "seq_cst"):
                atomic.add(counts, blockIdx.x if {scope == "block"} else 0, 1, scope="{scope}", order=order)
    """)
    counts = np.zeros(2, "i4")
    run(kernel[2, 40], counts)
    assert counts.tolist() == ([200, 200] if scope == "block" else [400, 0])


def test_a_compare_and_swap_loop_builds_a_new_atomic():
    kernel = simt("""
        def k(product, x):
            old = atomic.load(product, 0)
            while True:
                found = atomic.cas(product, 0, old, old * x[grid(1)])
                if found == old:
                    break
                old = found
    """)
    x, product = 2 * distinct(70, "i8") + 1, np.ones(1, "i8")
    run(kernel[2, 35], product, x)
    assert product[0] == x.prod()


@pytest.mark.parametrize(
    ("call", "dtype", "says"),
    [
        ("atomic.add(a, 0, 1)", "u1", "no atomic add on u8"),
        ("atomic.xor(a, 0, 1)", "f4", "works on integers"),
        ("atomic.add(local.array(1, i32), 0, 1)", "i4", "local to one thread"),
        ("atomic.load(a, 0, order='release')", "i4", "cannot release"),
        ("atomic.add(a, 0, 1, scope='warp')", "i4", "'block', 'device' or 'system'"),
    ],
)
def test_misuse_is_refused(call, dtype, says):
    with pytest.raises(pg.CompileError, match=says):
        simt(f"def k(a):\n    {call}")[1, 1](np.zeros(1, dtype))
