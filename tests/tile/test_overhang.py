"""A tile's overhang holds no data: ragged kernels give NumPy's answers, or ask for a padding_mode."""

import numpy as np
import pytest
from ragged import LINE, check, check_scalar, numbers, scalar_of, softmax
from refusals import refusal

import playground as pg
from support import run, tile


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("max(-t)", -LINE.min()),
        ("min(t)", LINE.min()),
        ("prod(where(t > 7, 2.0, 1.0) * where(t < 1, 3.0, 1.0))", 2.0 ** (LINE > 7).sum()),
        ("sum(t + 1)", (LINE + 1).sum()),
        ("sum(t < 3)", (LINE < 3).sum()),
        ("sum(log(t))", np.log(LINE).sum()),
        ("sum(840 // t.astype(i32))", (840 // LINE).sum()),
        ("all(t > 0)", 1),
        ("any(t == 0)", 0),
        ("argmin(t)", LINE.argmin()),
        ("argmax(-t)", LINE.argmin()),
        ("t.min(propagate_nan=True)", LINE.min()),
        ("sum((t - sum(t) / 100) ** 2) / 100", LINE.var()),
        ("min(t.reshape(8, 16).T)", LINE.min()),
        ("sum(min(t.reshape(16, 8), axis=1))", sum(LINE[i : i + 8].min() for i in range(0, 100, 8))),
        ("sum(min(t.reshape(16, 8), axis=0))", sum(LINE[i::8].min() for i in range(8))),
        ("sum(t[:, None] - t[None, :] + 1)", 100 * 100),
        ("sum(t + arange(128))", LINE.sum() + 4950),
        ("sum(t[64:] + 1)", (LINE[64:] + 1).sum()),
        ("min(minimum(t[:64], t[64:]))", LINE.min()),
        ("sum(t[:64] + (t[64:] + 1))", LINE.sum() + 36),
        ("sum(cat((t + 1, ones(128))))", LINE.sum() + 228),
        ("min(cat((t, t + 1)))", LINE.min()),
        ("sum(cat((t, t))[128:] + 1)", LINE.sum() + 100),
        ("sum(insert(ones(256), 1, t + 1))", LINE.sum() + 228),
        ("sum(cumsum(t))", LINE.cumsum().sum()),
        ("cumsum(t + 1)[127]", LINE.sum() + 100),
        ("cumsum(t + 1, reverse=True)[0]", LINE.sum() + 100),
        ("reduce(t, 0, minimum)", LINE.min()),
        ("reduce(t, 0, lambda a, b: b)", LINE[-1]),
        ("reduce(t + 1, 0, lambda a, b: a + b)", LINE.sum() + 100),
        ("reduce((t, arange(128)), 0, lambda a, i, b, j: (min(a, b), where(b < a, j, i)))[1]", LINE.argmin()),
        ("scan(t, 0, minimum)[127]", LINE.min()),
        ("sum(scan(t, 0, minimum, reverse=True))", np.minimum.accumulate(LINE[::-1]).sum()),
        ("sum(gather(x, t.astype(i32)))", LINE[LINE.astype(int)].sum()),
        ("sum(where(arange(128) % 2 == 0, t, 1))", LINE[::2].sum() + 50),
        ("(t + 1) @ (t + 1)", ((LINE + 1) ** 2).sum()),
        # What the kernel itself puts into the overhang is a real value.
        ("sum(where(arange(128) < x.size, t, 2))", LINE.sum() + 56),
        ("sum(where(arange(128) >= 100, 2, t))", LINE.sum() + 56),
        ("sum(where((arange(128) < x.size) & (t > 4), t, 1))", np.where(LINE > 4, LINE, 1).sum() + 28),
        ('sum(load(x, 0, 128, padding_mode="zero") + 1)', LINE.sum() + 128),
        ("sum(load_at(x, 0, 128) + 1)", LINE.sum() + 128),
        ("sum(gather(x, arange(128)) + 1)", LINE.sum() + 128),
        ("min(x.tiled_view(128).load(0))", LINE.min()),
        ("min(load(x[3:], 0, 128))", LINE[3:].min()),
    ],
)
def test_only_the_data_of_a_ragged_tile_takes_part(backend, expression, expected):
    check_scalar(f"t = load(x, 0, 128)\nresult = {expression}", expected, LINE)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("min(t)", lambda x: x.min()),
        ("sum(max(-t, axis=1))", lambda x: (-x).max(1).sum()),
        ("min(sum(t, axis=0))", lambda x: x.sum(0).min()),
        ("min(sum(t.T + 1, axis=0))", lambda x: (x + 1).sum(1).min()),
        ("sum(argmin(t, 1))", lambda x: x.argmin(1).sum()),
        (
            "sum(t.astype(i32) * 99 // sum(t.astype(i32), 1, keepdims=True))",
            lambda x: (x * 99 // x.sum(1)[:, None]).sum(),
        ),
        ("min(max(where(arange(32) < x.shape[1], t, -inf), axis=1))", lambda x: x.max(1).min()),
        ("min(t @ t.T)", lambda x: (x @ x.T).min()),
        ("sum((t + 1).T @ (t + 1))", lambda x: ((x + 1).T @ (x + 1)).sum()),
        ("sum(reduce(t, 1, minimum) + 1)", lambda x: (x.min(1) + 1).sum()),
        ("sum(cumsum(t + 1, 1)[:, 31])", lambda x: (x + 1).sum()),
    ],
)
def test_rows_and_columns_overhang_together(backend, expression, expected):
    x = numbers(5, 19)
    check_scalar(f"t = load(x, (0, 0), (8, 32))\nresult = {expression}", expected(x), x)


def test_softmax_and_layer_norm_need_no_mask(backend):
    kernel = tile("""
        def centred(rows, length):
            return rows - sum(rows, axis=1, keepdims=True) / length

        def k(out: Partition, x, scale):
            rows = load_tile_like(x, out)
            weights = exp(rows - max(rows, axis=1, keepdims=True))
            gaps = centred(rows, x.shape[1])
            spread = rsqrt(sum(gaps * gaps, axis=1, keepdims=True) / x.shape[1])
            out.store(weights / sum(weights, axis=1, keepdims=True) + gaps * spread * load(scale, 0, 64))
    """)
    x, scale = -100 - numbers(7, 50), numbers(50)
    expected = softmax(x) + (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * scale
    check(kernel, expected, lambda out: (pg.partition(out, (4, 64)), x, scale), 1e-3)


def test_a_piece_and_its_parts_overhang_too(backend):
    kernel = tile("""
        def k(z: Partition):
            least = f32(inf)
            for j in range(4):
                least = min(least, min(z.load(j, 8)))
            z.store(z.load() - least + min(z.load()))
    """)
    z = numbers(43)
    before = z.copy()
    run(kernel, pg.partition(z, 32))
    np.testing.assert_array_equal(z, before)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("atomic_add(out, t, 1)", lambda x: np.bincount(x, minlength=9)),
        ("atomic_add(out, arange(128) % 9, t + 1)", lambda x: np.bincount(np.arange(100) % 9, x + 1)),
        ("atomic_max(out, t * 0, 9 - t)", lambda x: [9 - x.min()] + [0] * 8),
        ("scatter(out, t, 1)", lambda x: np.bincount(x, minlength=9) > 0),
    ],
)
def test_atomics_and_scatters_leave_the_overhang_out(backend, statement, expected):
    x, out = LINE.astype("i4"), np.zeros(9, "i4")
    tile(f"def k(out, x):\n    t = load(x, 0, 128)\n    {statement}", unsafe=True)[1](out, x)
    np.testing.assert_array_equal(out, expected(x))


def test_a_scatter_of_ragged_values_is_still_proved(backend):
    kernel = tile("""
        def k(out, x):
            t = load(x, bid(0), 32)
            scatter(out, 127 - bid(0) * 32 - arange(32), t - min(t) + 1)
    """)
    expected = np.concatenate([part - part.min() + 1 for part in np.split(LINE, [32, 64, 96])])
    check(kernel[4], np.pad(expected, (0, 28))[::-1], lambda out: (out, LINE))


MATMUL = """
    def k(c: Partition, a, b):
        acc = zeros((64, 64), f32)
        for j in range(cdiv(a.shape[1], 32)):
            acc = mma({}, {}, acc)
        c.store({})
"""


LEFT, RIGHT = "load(a, (bid(0), j), (64, 32))", "load(b, (j, bid(1)), (32, 64))"


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_matmul_leaves_out_the_overhang_of_computed_operands(backend, dtype):
    a, b = numbers(70, 40, dtype=dtype), numbers(40, 56, dtype=dtype)
    kernel = tile(MATMUL.format(f"8 / {LEFT}", f"{RIGHT} + 1", "acc - min(acc, axis=1, keepdims=True)"))
    product = (8 / a).astype("f4") @ (b + 1)
    check(kernel, product - product.min(1, keepdims=True), lambda c: (pg.partition(c, (64, 64)), a, b), 1e-3)


def test_a_plain_matmul_has_one_program_with_no_masks():
    kernel = tile(MATMUL.format(LEFT, RIGHT, "acc"))
    padded = tile(MATMUL.format(*(t[:-1] + ', padding_mode="zero")' for t in (LEFT, RIGHT)), "acc"))
    a, c = np.zeros((72, 72), "f2"), pg.partition(np.zeros((72, 72), "f4"), (64, 64))
    assert kernel.compile(c, a, a, arch="sm_90").ir == padded.compile(c, a, a, arch="sm_90").ir


def test_a_launch_in_which_no_tile_overhangs_has_no_masks():
    kernel = tile("def k(out, x):\n    out[0] = max(load(x, 0, 128))")[1]
    whole, ragged = (kernel.compile(np.zeros(1, "f4"), np.zeros(n, "f4")).ir for n in (128, 100))
    assert "masked" in ragged
    assert "masked" not in whole


def test_a_mask_by_hand_gets_no_second_one():
    kernel = tile("""
        def k(out, x):
            at = bid(0) * 128 + arange(128)
            out[bid(0)] = max(where(at < x.size, load(x, bid(0), 128), -inf))
    """)
    assert "masked" not in kernel[2].compile(np.zeros(2, "f4"), np.zeros(200, "f4")).ir


@pytest.mark.parametrize("causal", [False, True])
def test_attention_with_ragged_queries_and_keys(backend, causal):
    kernel = tile("""
        def k(out: Partition, q, k, v, CAUSAL: Const[bool]):
            queries = load_tile_like(q, out)
            top, total, acc = full((64, 1), -inf, f32), zeros((64, 1)), zeros((64, 16))
            for j in range(cdiv(k.shape[0], 32)):
                scores = mma(queries, load(k, (j, 0), (32, 16)).T, zeros((64, 32)))
                if CAUSAL:
                    scores = where(j * 32 + arange(32) <= bid(0) * 64 + arange(64)[:, None], scores, -inf)
                new = max(top, max(scores, axis=1, keepdims=True))
                weights, shrink = exp(scores - new), exp(top - new)
                top, total = new, total * shrink + sum(weights, axis=1, keepdims=True)
                acc = mma(weights.astype(f16), load(v, (j, 0), (32, 16)), acc * shrink)
            out.store(acc / total)
    """)
    q, k, v = numbers(70, 16, dtype="f2") / 2, -numbers(45, 16, dtype="f2") / 8, numbers(45, 16, dtype="f2")
    scores = q.astype("f4") @ k.T
    expected = softmax(np.where(np.tri(70, 45) + (not causal), scores, -np.inf)) @ v
    check(kernel, expected, lambda out: (pg.partition(out, (64, 16)), q, k, v, causal), 5e-3)


def test_the_maximum_of_nans_alone_is_nan(backend):
    check_scalar("result = max(load(x, 0, 8))", np.nan, np.full(5, np.nan, "f4"))


def test_a_longer_array_gets_zeros_or_asks_for_a_padding_mode(backend):
    def stored(expression):
        out = np.full(120, -1, "f4")
        tile(f"def k(out: Partition, x):\n    out.store({expression})")(pg.partition(out, 128), LINE)
        return out

    np.testing.assert_array_equal(stored("load(x, 0, 128)"), np.pad(LINE, (0, 20)))
    assert (stored('load(x, 0, 128, padding_mode="zero") + 1')[100:] == 1).all()
    assert (stored("where(arange(128) < x.size, load(x, 0, 128), 7)")[100:] == 7).all()
    with pytest.raises(pg.KernelFault, match=r"(?s)overhang.*into elements of out.*padding_mode"):
        stored("load(x, 0, 128) + 1")


def test_arrays_of_two_lengths_ask_only_if_the_difference_counts(backend):
    both = scalar_of("result = max(load(x, 0, 128) + load(y, 0, 128))", LINE, LINE)
    check(both, 2 * LINE.max(), lambda out: (out, LINE, LINE))
    with pytest.raises(pg.KernelFault, match=r"(?s)ends at different places.*padding_mode"):
        both(np.zeros(1, "f4"), LINE, LINE[:90])
    check_scalar("result = min(load(x, 0, 128) * load(y, 0, 128))", LINE[:90].min() ** 2, LINE, LINE[:90])
    clipped = tile("def k(out: Partition, x, y):\n    out.store(load(x, 0, 128) + load(y, 0, 128))")
    check(clipped, 2 * LINE[:90], lambda out: (pg.partition(out, 128), LINE, LINE[:90]))


def test_an_input_that_is_shorter_than_the_output_is_refused(anywhere):
    source = "def k(z: Partition, x):\n    z.store(load_tile_like(x, z{}) + 1)"
    kernel, z = tile(source.format("")), pg.zeros(1000)
    for _ in range(2):
        kernel(z.partition(128), pg.ones(1024))
    for launch in (kernel, kernel.lazy, kernel.check):
        with pytest.raises(pg.LaunchError, match=r"(?s)x is shorter than z: it has 900.*padding_mode"):
            launch(z.partition(128), pg.ones(900))
    tile(source.format(', padding_mode="zero"'))(z.partition(128), pg.ones(900))
    assert z.to_host().tolist() == [2] * 900 + [1] * 100


def test_an_element_of_a_ragged_tile_can_be_the_index_of_another(backend):
    kernel = tile("def k(out, x, at):\n    store(out, load(x, 0, 4)[at].item(), ones(2, i32))")[1]
    out, x = np.zeros(6, "i4"), np.array([0, 2, 1], "i4")
    run(kernel, out, x, 1)
    assert out.tolist() == [0, 0, 0, 0, 1, 1]
    with refusal(pg.KernelFault, "holds no data"):
        kernel(out, x, 3)


def test_the_even_and_the_odd_elements_of_a_ragged_tile_pair_up(backend):
    body = """
        pairs = load(x, 0, 128).reshape((64, 2))
        even, odd = pairs[:, 0:1], pairs[:, 1:2]
        result = sum(cat((even - odd + 1, even * odd), 1))
    """
    even, odd = LINE[::2], LINE[1::2]
    check_scalar(body, (even - odd + 1 + even * odd).sum(), LINE)
    with pytest.raises(pg.KernelFault, match="ends at different places"):
        scalar_of(body, LINE)(np.zeros(1, "f4"), LINE[:99])
