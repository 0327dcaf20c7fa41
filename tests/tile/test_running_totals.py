"""A running total in a loop keeps its value where a tile overhangs its array."""

import numpy as np
import pytest
from ragged import LINE, check, check_scalar, numbers, scalar_of, simulate

import playground as pg
from support import run_lowered, tile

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
