"""The tile language against NumPy: on each backend, and as the per-thread code that it is lowered to."""

import itertools

import numpy as np
import pytest

import playground as pg
from support import distinct, run, run_lowered, tile


def check(kernel, expected, arguments, rtol=0, start=-7):
    """`arguments` makes the call's arguments from the output."""
    for launch in (run, run_lowered):
        out = np.full_like(expected, start)
        launch(kernel, *arguments(out))
        np.testing.assert_allclose(out.astype("f8"), expected.astype("f8"), rtol=rtol)


def check_expression(expression, x, expected, rtol=0, warps=None):
    """One block loads all of `x` as `t`, and stores the expression."""
    kernel = tile(f"""
        def k(out: Partition, x: Tensor):
            t = load(x, {(0,) * x.ndim}, {x.shape})
            result = {expression}
            static_assert(result.shape == {expected.shape})
            out.store(reshape(result, -1))
    """)
    kernel = kernel.options(warps=warps)
    check(kernel, expected.reshape(-1), lambda out: (pg.partition(out, out.size), x), rtol)


X = distinct((8, 16, 32), "i4")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(t)", X.sum()),
        ("sum(t, 0)", X.sum(0)),
        ("t.sum(axis=(0, 2), keepdims=True)", X.sum((0, 2), keepdims=True)),
        ("max(t, axis=1)", X.max(1)),
        ("ct.max(t, 1)", X.max(1)),
        ("max(t, 500)", np.maximum(X, 500)),
        ("min(t, axis=-1, keepdims=True)", X.min(-1, keepdims=True)),
        ("prod(t | 1, 0)", (X | 1).prod(0, dtype="i4")),
        ("sum(t > 500, 2)", (X > 500).sum(2)),
        ("any(t > 1015, 1)", (X > 1015).any(1)),
        ("argmax(t % 7, 2)", (X % 7).argmax(2)),
        ("argmin(t % 7, 0, keepdims=True)", (X % 7).argmin(0, keepdims=True)),
        ("argmax(t)", X.argmax()),
        ("cumsum(t, 2)", X.cumsum(2)),
        ("cumsum(t.reshape(-1))", X.cumsum()),
        ("cumsum(t, 1, reverse=True)", X[:, ::-1].cumsum(1)[:, ::-1]),
        ("cumprod(t | 1, 0)", (X | 1).cumprod(0, dtype="i4")),
        ("permute(t, (2, 0, 1))", X.transpose(2, 0, 1)),
        ("transpose(t, 0, 2) + t.T", 2 * X.T),
        ("extract(t, (1, 0, 3), (4, 16, 8))", X[4:, :, 24:]),
        ("t.extract((bid(0) + 2, 5, 1), (1, 1, 16))", X[2:3, 5:6, 16:]),
        ("extract(t, (7, 3, 9), ())", X[7, 3, 9]),
        ("extract(insert(t, (0, 1, 0), full((8, 8, 32), 3)), (0, 1, 0), (8, 8, 32))", np.full((8, 8, 32), 3)),
        ("cat((t, -t), 1)", np.concatenate([X, -X], 1)),
        ("cat((t, t + 1, t + 2, t + 3), -1)", np.concatenate([X + n for n in range(4)], -1)),
        ("t - sum(t, 1, keepdims=True) * max(t)", X - X.sum(1, keepdims=True) * X.max()),
        ("astile(((1, 2), (3, 4))) * arange(2, start=5, step=2)", np.array([[5, 14], [15, 28]])),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_expressions(expression, expected, backend):
    check_expression(expression, X, np.asarray(expected, "i4"))


@pytest.mark.parametrize("warps", [1, 8])
@pytest.mark.parametrize("shape", [(1, 1), (2, 4), (4, 1)])
def test_tiles_smaller_than_a_warp(shape, warps, backend):
    x = distinct(shape, "i4") + 1
    expected = (x.cumsum(1) + x.sum(0)).T + x.max()
    check_expression("(cumsum(t, 1) + sum(t, 0)).T + max(t)", x, expected, warps=warps)


def test_half_floats_are_summed_in_f32(backend):
    check_expression("sum(t)", np.ones(4096, "f2"), np.array(4096, "f2"))


def test_extremes_pass_over_nan(backend):
    x = np.array([[1, np.nan, 3, 2], [np.nan] * 4], "f4")
    check_expression("argmax(t, 1)", x, np.array([2, 0], "i4"))


@pytest.mark.parametrize(
    ("mode", "padding"), [("zero", 0), ("nan", np.nan), ("pos_inf", np.inf), ("neg_inf", -np.inf)]
)
def test_padding_modes_and_axis_order(mode, padding, backend):
    kernel = tile(f"""
        def k(out: Partition[f32], x: Tensor[f32]):
            mode = ct.PaddingMode.{mode.upper()}
            out.store(load(x, (bid(0), bid(1)), (16, 32), order="F", padding_mode=mode))
    """)
    x = distinct((50, 21))
    expected = np.pad(x.T, ((0, 11), (0, 14)), constant_values=padding)
    check(kernel, expected, lambda out: (pg.partition(out, (16, 32)), x))


def test_loads_at_an_element_offset_pad_on_every_side(backend):
    kernel = tile("""
        def blur(out: Partition[f32], x: Tensor[f32]):
            total = zeros(out.shape)
            for down in range(-1, 2):
                for across in range(-1, 2):
                    total += load_at(x, (bid(0) * 8 + down, bid(1) * 16 + across), out.shape)
            out.store(total)
    """)
    x = distinct((19, 40))
    expected = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3)).sum((2, 3))
    check(kernel, expected, lambda out: (pg.partition(out, (8, 16)), x))


def test_gather_pads_and_scatter_skips(backend):
    kernel = tile(
        """
        def k(out: Mut[f32], x: Tensor[f32], rows: Tensor[i64]):
            chosen = load(rows, 0, 8)[:, None]
            columns = arange(16)[None, :]
            picked = gather(x, (chosen, columns), padding_value=-1, mask=columns != 3)
            scatter(out, (arange(8)[:, None] - 1, columns), picked)
        """,
        unsafe=True,
    )
    x, rows = distinct((5, 12)), np.array([0, 4, -1, 2, 5, 2**32 + 1, 3, 3])
    expected = np.full((7, 14), -1, "f4")
    for at, row in enumerate(rows[1:]):
        if 0 <= row < 5:
            expected[at, :12] = x[row]
    expected[:, 3] = -1
    check(kernel[1], expected, lambda out: (out, x, rows))


def test_atomics_need_no_opt_out(backend):
    kernel = tile("""
        def histogram(counts: Mut[i32], x: Tensor[i32]):
            values = gather(x, bid(0) * 256 + arange(256), padding_value=-1)
            atomic_add(counts, values, 1)
            atomic_add(counts, 50, sum(values >= 0))
    """)
    x = distinct(1000, "i4") % 50
    check(kernel[4], np.append(np.bincount(x), 1000).astype("i4"), lambda out: (out, x), start=0)


def test_an_atomic_gives_every_thread_the_old_value(backend):
    kernel = tile("""
        def take_ticket(tickets: Partition[i32], counter: Mut[i32]):
            tickets.store(atomic_add(counter, 0, 1) + zeros(tickets.shape, i32))
    """)
    for launch in (run, run_lowered):
        tickets = np.zeros((6, 512), "i4")
        launch(kernel, pg.partition(tickets, (1, 512)), np.zeros(1, "i4"))
        np.testing.assert_array_equal(np.sort(tickets, axis=0), np.arange(6)[:, None] + 0 * tickets)


def test_blocks_can_share_a_lock(backend):
    kernel = tile(
        """
        def k(total: Mut[f32], lock: Mut[i32], x: Tensor[f32]):
            row = load(x, (bid(0), 0), (1, 512))
            while atomic_cas(lock, 0, 0, 1, memory_order="acquire") == 1:
                pass
            store(total, (0, 0), load(total, (0, 0), (1, 512)) + row)
            atomic_xchg(lock, 0, 0, memory_order="release")
        """,
        unsafe=True,
    )
    x = distinct((9, 512))
    check(kernel[9], x.sum(0, keepdims=True), lambda out: (out, np.zeros(1, "i4"), x), start=0)


def test_loop_carried_tiles_and_helpers_that_return_tuples(backend):
    kernel = tile("""
        def merge(top, weight, values):
            new_top = maximum(top, max(values, axis=1, keepdims=True))
            return new_top, weight * exp(top - new_top) + sum(exp(values - new_top), 1, keepdims=True)

        def log_sum_exp(out: Partition[f32], x: Tensor[f32]):
            top, weight = full((4, 1), -inf), zeros((4, 1))
            for j in range(num_tiles(x, 1, (4, 64))):
                top, weight = merge(top, weight, load(x, (bid(0), j), (4, 64), padding_mode="neg_inf"))
            out.store((top + log(weight)).reshape(4))
    """)
    x = distinct((10, 300)) / 100
    check(kernel, np.log(np.exp(x).sum(1)), lambda out: (pg.partition(out, 4), x), rtol=1e-5)


def test_print_shows_tiles_once_for_each_block(backend, capsys):
    kernel = tile("""
        def k(x: Tensor[i32]):
            print("block", bid(0), load(x, (bid(0), 0), (2, 2)), f"{arange(256) / 2:.1f}")
    """)
    for launch in (run, run_lowered):
        launch(kernel[2], np.arange(8, dtype="i4").reshape(4, 2))
        ends = "[0.0, 0.5, 1.0, ..., 126.5, 127.0, 127.5]"
        assert (
            capsys.readouterr().out == f"block 0 [[0, 1], [2, 3]] {ends}\nblock 1 [[4, 5], [6, 7]] {ends}\n"
        )


def test_assert_on_a_tile_names_the_line_and_the_block(backend):
    kernel = tile("""
        def k(x: Tensor[f32]):
            t = load(x, bid(0), 64)
            ct.assert_(t >= 0, "negative input")
    """)
    x = distinct(256)
    run(kernel[4], x)
    x[130] = -1
    with pytest.raises(pg.KernelFault, match=r"(?s)assertion failed: negative input.*in block 2") as caught:
        kernel[4](x)
    assert caught.value.line == 4


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("sum(t, 2)", "there is no axis 2"),
        ("cat((t, t.T), 0)", "joins 2, 4, 8"),
        ("extract(t, (2, 0), (8, 8))", "holds 2 parts of 8"),
        ("t @ t", "cannot be multiplied"),
        ("mma(t, t.T, zeros((8, 8)))", r"Start it as zeros\(\(16, 16\), f32\)"),
        ("mma(t, t.T.astype(f16), zeros((16, 16)))", "one dtype"),
        ("zeros((512, 512)) + sum(t)", r"(?s)too large for the registers.*Try tiles of shape \(256, 256\)"),
    ],
)
def test_mistakes_are_explained(expression, message, sim):
    source = f"""
        def k(x: Tensor[f32]):
            t = load(x, (0, 0), (16, 8))
            assert sum({expression}) != 1
    """
    with pytest.raises(pg.CompileError, match=message) as caught:
        tile(source)[1](distinct((16, 8)))
    assert caught.value.line == 4


@pytest.mark.parametrize(("mode", "padding"), [("neg_inf", False), ("nan", False), ("pos_inf", True)])
def test_bools_are_padded_with_their_own_extremes(mode, padding, backend):
    kernel = tile(f"def k(z: Partition, x):\n    z.store(load(x, 0, 4, padding_mode={mode!r}))")
    x = np.array([True, False])
    check(kernel, np.array([*x, padding, padding]), lambda out: (pg.partition(out, 4), x), start=not padding)


HOLES = np.where(distinct((16, 32)) % 41 == 0, np.nan, distinct((16, 32), seed=1)).astype("f4")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("ct.max(t, 1, propagate_nan=True)", HOLES.max(1)),
        ("ct.min(t, 0, keepdims=True, propagate_nan=True)", HOLES.min(0, keepdims=True)),
        ("argmax(t, 1, propagate_nan=True)", HOLES.argmax(1)),
        ("argmin(t, propagate_nan=True)", HOLES.argmin()),
        ("maximum(t, 200, propagate_nan=True)", np.maximum(HOLES, 200)),
        ("minimum(200, t, propagate_nan=True)", np.minimum(HOLES, 200)),
        ("minimum(200, t)", np.fmin(HOLES, 200)),
    ],
)
def test_extremes_propagate_nan_on_request(expression, expected, backend):
    check_expression(expression, HOLES, expected)


def test_permute_takes_its_axes_one_by_one_too(backend):
    check_expression("t.permute(2, 0, 1)", X, X.transpose(2, 0, 1))


def test_an_array_without_dimensions_has_no_tiles(sim):
    with pytest.raises(pg.CompileError, match=r"(?s)no tiles.*x\[\(\)\]"):
        tile("def k(x):\n    print(load_at(x, (), ()))")[1](np.array(2.0))


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, True), (-1, False)])
def test_scans_and_reductions_by_a_function_that_does_not_commute(axis, reverse, backend):
    kernel = tile(f"""
        def then(scale1, shift1, scale2, shift2):
            return scale1 * scale2, shift1 * scale2 + shift2

        def k(out: Partition[i32], x: Tensor[i32]):
            t = load_tile_like(x, out)
            _, running = scan((3, t), {axis}, then, (1, 0), reverse={reverse})
            _, last = reduce((3, t), {axis}, func=then, keepdims=True)
            out.store(running + 5 * last)
    """)

    def recurrence(rows):
        return np.array(list(itertools.accumulate(rows, lambda state, row: 3 * state + row)))

    x = distinct((4, 16, 8), "i4")
    rows, order = np.moveaxis(x, axis, 0), -1 if reverse else 1
    expected = np.moveaxis(recurrence(rows[::order])[::order] + 5 * recurrence(rows)[-1], 0, axis)
    check(kernel, np.ascontiguousarray(expected), lambda out: (pg.partition(out, x.shape), x))


def test_a_built_in_can_combine(backend):
    check_expression("scan(t, 0, maximum)", X[0], np.maximum.accumulate(X[0], 0))


def test_a_combining_function_must_return_one_value_for_each_tile(sim):
    kernel = tile("def both(a, b):\n    return a, b\ndef k(x):\n    print(reduce(load(x, 0, 8), 0, both))")
    with pytest.raises(pg.CompileError, match="both must return 1 value, but returns a tuple of 2"):
        kernel[1](distinct(8))


@pytest.mark.parametrize(
    "divisor",
    [
        "d = zeros((4,), i32)\n for k in range(x.shape[0]):\n  d += load(x[k], (bid(0),), (4,))",
        "d = load(x[0], (bid(0),), (4,))\n if x.shape[0] > 1:\n  d = d + load(x[1], (bid(0),), (4,))",
    ],
    ids=["loop", "branch"],
)
def test_padding_that_was_carried_is_no_division_by_zero_but_a_real_zero_is(backend, divisor):
    kernel = tile(f"def k(z: Partition, x):\n {divisor}\n z.store(100 // d)")
    z, x = np.zeros(6, "i4"), np.arange(1, 13, dtype="i4").reshape(2, 6)
    run(kernel, pg.partition(z, 4), x)
    run_lowered(kernel, pg.partition(z, 4), x)
    np.testing.assert_array_equal(z, 100 // x.sum(0))
    x[:, 5] = 0
    with pytest.raises(pg.KernelFault, match="division by zero"):
        kernel(pg.partition(z, 4), x)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(t)", 25600),
        ("sum(t.astype(i8))", -56 * 128),
        ("max(cumsum(t))", 25600),
        ("prod(t[:2])", 40000),
        ("max(arange(128) * 100_000_000)", 127 * 100_000_000),
        ("max(arange(128, step=100_000_000))", 127 * 100_000_000),
        ("sum(arange(128) * 10_000_000)", 8128 * 10_000_000),
        ("max(cumsum(arange(128).reshape(8, 16).T * 10_000_000, 1))", 568 * 10_000_000),
        ("argmax(t + arange(128)) * 100_000_000", 127 * 100_000_000),
    ],
)
def test_narrow_sums_and_indices_do_not_overflow(backend, expression, expected):
    out = np.zeros(1, "i8")
    kernel = tile(f"def k(out, x):\n    t = load(x, 0, 128)\n    out[0] = {expression}")
    run(kernel[1], out, np.full(128, 200, "u1"))
    assert out[0] == expected


def test_a_ragged_total_of_indices_does_not_overflow(backend):
    kernel = tile("""
        def k(out, x):
            acc = arange(32) * 0
            for j in range(cdiv(x.size, 32)):
                acc += where(load(x, j, 32) >= 0, arange(32) * 0 + 2_000_000_000, j)
            out[0] = sum(acc)
    """)
    run(kernel[1], out := np.zeros(1, "i8"), np.zeros(70, "f4"))
    assert out[0] == 70 * 2_000_000_000


def test_floats_floor_in_a_division_by_one_number(backend):
    kernel = tile("def k(z: Partition, x, n):\n    t = load_tile_like(x, z)\n    z.store(t // 2 + t % n)")
    x = np.arange(1024, dtype="f4") / 4 - 100
    for launch in (run, run_lowered):
        launch(kernel, pg.partition(z := np.zeros_like(x), 1024), x, 3.0)
        np.testing.assert_array_equal(z, x // 2 + x % 3)
