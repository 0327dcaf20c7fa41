"""A tile's overhang holds no data: ragged kernels give NumPy's answers, or ask for a padding_mode."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import run, run_lowered, tile

RNG = np.random.default_rng(0)


def numbers(*shape, dtype="f4", low=1, high=9):
    """None is zero, so that padding which takes part shows."""
    return RNG.integers(low, high, shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def check(kernel, expected, arguments, tolerance=1e-5, launches=(run, run_lowered)):
    """`arguments` makes the call's arguments from the output."""
    for launch in launches:
        out = np.zeros(np.shape(expected) or 1, "f4")
        launch(kernel, *arguments(out))
        np.testing.assert_allclose(out, expected, rtol=tolerance, atol=tolerance)


def simulate(kernel, *args):
    return run(kernel, *args, targets=())


def scalar_of(body, *arrays):
    """A kernel of one block, whose body sets `result`."""
    lines = "\n    ".join(body.strip("\n").replace("\n" + " " * 8, "\n").strip().splitlines())
    names = ", ".join("xyw"[: len(arrays)])
    return tile(f"def k(out, {names}):\n    {lines}\n    out[0] = result")[1]


def check_scalar(body, expected, *arrays):
    check(scalar_of(body, *arrays), expected, lambda out: (out, *arrays), launches=(simulate, run_lowered))


LINE = numbers(100)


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


LOOPS = {
    "sum": ("acc = zeros(32)", "acc += t + 1", "sum(acc)", lambda x: (x + 1).sum()),
    "difference": ("acc = zeros(32)", "acc -= t + 1", "sum(acc)", lambda x: -(x + 1).sum()),
    "least": ("acc = full(32, inf)", "acc = minimum(acc, t)", "min(acc)", np.min),
    "product": (
        "acc = ones(32)",
        "acc *= 1 + t / 64 + 1 / 64",
        "prod(acc)",
        lambda x: (1 + (x + 1) / 64).prod(),
    ),
    "least lane": (
        "acc = zeros(32)",
        "acc += t",
        "min(acc)",
        lambda x: min(x[i::32].sum() for i in range(min(32, len(x)))),
    ),
    "two updates": (
        "acc = zeros(32)",
        "acc += t + 1; acc += exp(t - t)",
        "sum(acc)",
        lambda x: (x + 2).sum(),
    ),
    "in a branch": ("acc = zeros(32)", "if j >= 0: acc = acc + (t + 1)", "sum(acc)", lambda x: (x + 1).sum()),
    "scalar": ("acc = f32(inf)", "acc = min(acc, min(t))", "acc", np.min),
    "position": (
        "best, at = full(32, inf), zeros(32, i32)",
        "at = where(t < best, j * 32 + arange(32), at); best = where(t < best, t, best)",
        "min(where(best == min(best), at, 1000))",
        np.argmin,
    ),
    "by hand": (
        "acc = full(32, inf)",
        "acc = minimum(acc, where(j * 32 + arange(32) < x.size, t, inf))",
        "min(acc)",
        np.min,
    ),
    "kept by hand": (
        "acc = zeros(32)",
        "acc = where(j * 32 + arange(32) < x.size, acc + t + 1, acc)",
        "sum(acc)",
        lambda x: (x + 1).sum(),
    ),
    "softmax in each lane": (
        "top, acc = full(32, -inf), zeros(32)",
        "new = max(top, -t); acc = acc * exp(top - new) + exp(-t - new); top = new",
        "max(top) + log(sum(acc * exp(top - max(top))))",
        lambda x: np.log(np.exp(-x).sum()),
    ),
    "softmax with one maximum": (
        "top, acc = f32(-inf), zeros(32)",
        "new = max(top, max(j - t)); acc = acc * exp(top - new) + exp(j - t - new); top = new",
        "top + log(sum(acc))",
        lambda x: np.log(np.exp(np.arange(len(x)) // 32 - x).sum()),
    ),
    "softmax with fma": (
        "top, acc = f32(-inf), zeros(32)",
        "new = max(top, max(j - t)); acc = fma(acc, exp(top - new), exp(j - t - new)); top = new",
        "top + log(sum(acc))",
        lambda x: np.log(np.exp(np.arange(len(x)) // 32 - x).sum()),
    ),
    "softmax in logarithms": (
        "top, acc = f32(-99), full(32, -99.0)",
        "new = max(top, max(j - t)); acc = logaddexp(acc + top - new, j - t - new); top = new",
        "top + log(sum(exp(acc)))",
        lambda x: np.log(np.exp(np.arange(len(x)) // 32 - x).sum()),
    ),
    "logaddexp": (
        "acc = full(32, -inf)",
        "acc = logaddexp(acc, -t)",
        "sum(exp(acc))",
        lambda x: np.exp(-x).sum(),
    ),
    "a later term": ("acc = zeros(32)", "acc = acc + t - 3", "sum(acc)", lambda x: (x - 3).sum()),
    "an earlier term": ("acc = zeros(32)", "acc = 2 + acc + t", "sum(acc)", lambda x: (x + 2).sum()),
    "both arms": (
        "acc = zeros(32)",
        "acc = where(t > 4, acc + 2, acc + 1)",
        "sum(acc)",
        lambda x: ((x > 4) + 1).sum(),
    ),
    "polynomial": (
        "acc = zeros(32)",
        "acc = acc * 31 + t",
        "sum(acc)",
        lambda x: sum(np.polyval(x[i::32], 31) for i in range(32)),
    ),
    "mean of each lane": (
        "acc = zeros(32)",
        "acc = (acc * j + t) / (j + 1)",
        "sum(acc)",
        lambda x: sum(x[i::32].mean() for i in range(min(32, len(x)))),
    ),
    "norm": (
        "acc = zeros(32)",
        "acc = f32(sqrt(f64(acc * acc) + t * t))",
        "sum(acc * acc)",
        lambda x: x @ x,
    ),
    "running mean": (
        "mean = zeros(32)",
        "mean += (t - mean) / (t * 0 + 1)",
        "sum(mean)",
        lambda x: x[-32:].sum(),
    ),
    "last tile": (
        "last = zeros(32)",
        "last = t",
        "sum(last + 1)",
        lambda x: (x[(len(x) - 1) // 32 * 32 :] + 1).sum(),
    ),
    "carried scan": ("acc = f32(0)", "acc += cumsum(t + 1)[31]", "acc", lambda x: (x + 1).sum()),
}


@pytest.mark.parametrize("case", LOOPS)
def test_a_running_total_keeps_the_data_of_earlier_tiles(backend, case):
    start, step, result, expected = LOOPS[case]
    body = (
        f"{start}\nfor j in range(cdiv(x.size, 32)):\n    t = load(x, j, 32)\n    {step}\nresult = {result}"
    )
    kernel = scalar_of(body, LINE)
    for size in (20, 64, 75):
        x = numbers(size)
        check(kernel, expected(x), lambda out, x=x: (out, x), 1e-4, launches=(simulate, run_lowered))


@pytest.mark.parametrize("case", LOOPS)
def test_so_does_a_total_of_an_unrolled_loop(sim, case):
    start, step, result, expected = LOOPS[case]
    body = f"{start}\nfor j in static_iter(range(3)):\n    t = load(x, j, 32)\n    {step}\nresult = {result}"
    x = numbers(75)
    check(scalar_of(body, x), expected(x), lambda out: (out, x), 1e-4, launches=(simulate,))


@pytest.mark.parametrize(
    "body",
    [
        "result = sum((load(x, 0, 64) + 1) + (load(x, 1, 64) + 1))",
        """
        acc = zeros(32)
        for j in ct.static_iter(range(4)):
            acc += load(x, j, 32) + 1
        result = sum(acc)
        """,
        """
        acc = zeros(32)
        for j in ct.static_iter(range(6)):
            if j * 32 >= x.size:
                break
            acc = acc + load(x, j, 32) + 1
        result = sum(acc)
        """,
        """
        acc = zeros(32)
        for j in range(cdiv(x.size, 32) - 1, -1, -1):
            acc += load(x, j, 32) + 1
        result = sum(acc)
        """,
        """
        acc = zeros(32)
        for j in range(x.size // 32):
            acc += load(x, j, 32) + 1
        if x.size % 32:
            acc += load(x, x.size // 32, 32) + 1
        result = sum(acc)
        """,
        """
        acc, now, steps = zeros(32), load(x, 0, 32), cdiv(x.size, 32)
        for j in range(steps):
            acc += now + 1
            if j + 1 < steps:
                now = load(x, j + 1, 32)
        result = sum(acc)
        """,
        """
        acc = load(x, 0, 32) + 1
        j = 1
        while j * 32 < x.size:
            acc += load(x, j, 32) + 1
            j += 1
        result = sum(acc)
        """,
        """
        t, result = load(x, 0, 128) + 1, f32(0)
        for i in range(128):
            result += t[i]
        """,
    ],
    ids=[
        "two tiles",
        "unrolled",
        "unrolled, with a break",
        "backwards",
        "peeled",
        "fetched ahead",
        "while",
        "by element",
    ],
)
def test_each_way_to_write_the_loop_gives_the_same_sum(backend, body):
    check_scalar(body, LINE.sum() + 100, LINE)


def test_the_lanes_of_a_total_that_had_no_data_keep_their_start(backend):
    kernel = tile("""
        def k(out: Partition, x):
            acc = full(32, 5.0)
            for j in range(cdiv(x.size, 32)):
                acc += exp(load(x, j, 32))
            out.store(acc)
    """)
    x = numbers(20)
    check(kernel, 5 + np.pad(np.exp(x), (0, 12)), lambda out: (pg.partition(out, 32), x))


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


# Where the meaning is not clear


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


@pytest.mark.parametrize("steps", ["range(3, -1, -1)", "static_iter(range(3, -1, -1))"])
def test_a_loop_may_take_the_ragged_tile_first(backend, steps):
    body = f"""
        best, count = full(32, -inf, f32), zeros(32)
        for j in {steps}:
            t = load(x, j, 32)
            best = where(t > best, t, best)
            count = where(t < 50, count + 1, count)
        result = max(best) + 1000 * sum(count)
    """
    x = np.roll(np.arange(100, dtype="f4"), 50)
    check_scalar(body, 99 + 1000 * 50, x)


@pytest.mark.parametrize("steps", ["range(3)", "static_iter(range(3))"])
def test_a_total_may_start_from_the_ragged_tile(backend, steps):
    body = f"""
        total = least = load(x, 3, 32) + 1
        for j in {steps}:
            total += load(x, j, 32) + 1
            least = minimum(least, load(x, j, 32) + 1)
        result = sum(total) + 1000 * sum(least)
    """
    least = np.pad(LINE + 1, (0, 28), constant_values=99).reshape(4, 32).min(0)
    check_scalar(body, (LINE + 1).sum() + 1000 * least.sum(), LINE)


@pytest.mark.parametrize("steps", ["range(4)", "static_iter(range(4))"])
def test_a_total_that_is_scaled_by_another_keeps_its_value_in_the_overhang(backend, steps):
    body = f"""
        mean, weight = zeros(32), zeros(32)
        for j in {steps}:
            t, w = load(x, j, 32), load(y, j, 32)
            mean = (mean * weight + t * w) / (weight + w)
            weight += w
        result = sum(mean * weight)
    """
    check_scalar(body, LINE @ LINE[::-1], LINE, LINE[::-1].copy())


def test_a_flag_may_be_the_condition_of_its_own_update(backend):
    body = """
        found = zeros(32, bool)
        for j in range(4):
            found = where(found, True, load(x, j, 32) == 20)
        result = any(found)
    """
    check_scalar(body, 1, np.arange(100, dtype="f4"))


@pytest.mark.parametrize("steps", ["range(4)", "static_iter(range(4))", "static_iter(range(3, -1, -1))"])
def test_totals_may_be_swapped(backend, steps):
    body = f"""
        a, b = zeros(32), zeros(32)
        for j in {steps}:
            a, b = b + (load(x, j, 32) + 1), a
        result = sum(a) + sum(b)
    """
    check_scalar(body, (LINE + 1).sum(), LINE)


def test_an_online_softmax_may_rescale_only_when_the_maximum_grows(backend):
    body = """
        top, weights = full(1, -inf, f32), zeros(32)
        for j in range(4):
            t = load(x, j, 32)
            new = maximum(top, max(t))
            weights = where(new > top, weights * exp(top - new), weights) + exp(t - new)
            top = new
        result = sum(weights)
    """
    x = np.linspace(0, 4, 100, dtype="f4")
    check_scalar(body, np.exp(x - 4).sum(), x)
