"""The playground's own dialect: indices that never overflow, floats that follow the launch, and libraries."""

import math
import re

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import run, simt, tile

THREADS = 2**16


@pytest.mark.parametrize(
    "expression",
    [
        "i * i",
        "i * n + 7",
        "(i * 1103515245 + 12345) % 1000003",
        "-i * z.size - 1",
        "(1 << i % 62) + (i * i >> 3)",
        "i**3 // (n + 1)",
        "(i * i if i % 2 else n * n) + x[i]",
        "min(i * i, 2**32) + z.strides[0] * 2**29",
    ],
)
def test_index_arithmetic_is_pythons(backend, expression):
    z, x, n = np.zeros(THREADS, "i8"), np.arange(THREADS, dtype="i4"), 100_000
    run(simt(f"def k(z, x, n):\n    i = grid(1)\n    z[i] = {expression}")[256, 256], z, x, n)
    for i in (0, 1, 46_340, 46_341, THREADS - 2, THREADS - 1):
        assert z[i] == eval(expression, {"i": i, "n": n, "z": z, "x": x.tolist()})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r = 0\n    for j in range(n):\n        r += j * 1000", sum(range(3000)) * 1000),
        ("r = 1\n    while r < 2**31 - 1:\n        r *= 3", 3**20),
        ("r = 0\n    for j in range(n):\n        if j % 2:\n            r += 2**21", 1500 * 2**21),
        ("r = 0\n    for j in range(n * n * n, 0, -(n * n * n - 1)):\n        r += j", 3000**3 + 1),
        ("r = 0\n    for j, v in enumerate(range(0, n, 1000)):\n        r += j * v * 2**20", 5000 * 2**20),
        ("r = block_reduce(n * 2**19 + threadIdx.x)", 2 * 3000 * 2**19 + 1),
        ("r = i32(n) * 2**20", 3000 * 2**20 - 2**32),
        ("r = u32(n) + n * n * n", (3000 + 3000**3) % 2**32),
        ("j = 0\n    while j * 7 % 11 != 5:\n        j += 1\n    r = 31 - clz(j)", 2),
    ],
)
def test_counters_and_stated_types(backend, body, expected):
    run(simt(f"def k(z, n):\n    {body}\n    z[grid(1)] = r")[1, 2], z := np.zeros(2, "i8"), 3000)
    assert z[0] == expected


def test_each_launch_gets_the_width_that_it_needs(anywhere):
    kernel, z = simt("def k(z, n):\n    z[0] = n * n")[1, 1], pg.zeros(1, "int64")
    for n in (3, 4, 40_000, 50_000, -(2**31), 5):
        kernel(z, n)
        assert z.to_host()[0] == n * n


def test_a_tiles_indices_do_not_overflow(backend):
    kernel = tile("""
        def k(z: Partition[i64], total):
            i = bid(0) * 1024 + arange(1024)
            for _ in range(2):
                i += num_blocks(0) * 1024
            z.store((i[:, None] * i[:, None]).T.reshape(1024))
            total[bid(0)] = sum(i * 4096)
    """)
    z, total, i = np.zeros(THREADS, "i8"), np.zeros(64, "i8"), np.arange(THREADS) + 2 * THREADS
    run(kernel, pg.partition(z, 1024), total)
    assert (z == i * i).all()
    assert (total == (i * 4096).reshape(64, -1).sum(axis=1)).all()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("i[4:][3] * n", 7 * 10**9),
        ("cat((i, i))[15] * n", 7 * 10**9),
        ("insert(i, 0, i[4:] * n)[3]", 7 * 10**9),
        ("full(8, n)[0] * n", 10**18),
        ("broadcast_to(n, 8)[0] * n", 10**18),
        ("reduce(i * (n // 10), 0, lambda a, b: a + b)", 28 * 10**8),
        ("(i * (n // 10)) @ i", 140 * 10**8),
    ],
)
def test_indices_that_are_cut_joined_or_combined_do_not_overflow(backend, expression, expected):
    run(tile(f"def k(z, n):\n    i = arange(8)\n    z[0] = {expression}")[1], z := np.zeros(1, "i8"), 10**9)
    assert z[0] == expected


def test_minus_one_has_negative_powers(backend):
    run(simt("def k(z):\n    z[grid(1)] = (-1) ** (grid(1) - 3)")[1, 5], z := np.zeros(5, "i4"))
    assert z.tolist() == [-1, 1, -1, 1, -1]


def test_a_negative_power_of_an_int_argument_is_a_fault(backend):
    with refusal(pg.KernelFault, "10.0 ** n"):
        simt("def k(z, n):\n    z[0] = 10**-n")[1, 1](np.zeros(1), 2)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("popc(~((2 << t) - 1))", lambda t: 31 - t),
        ("popc(7 << t)", lambda t: 3),
        ("clz(~(1 << t))", lambda t: t == 31),
        ("bitcast(bitcast(f32(-2), i32) ^ ((t & 1) << 31), f32)", lambda t: t % 2 * 4 - 2),
    ],
)
def test_a_mask_made_from_an_index_has_32_bits(backend, expression, expected):
    run(simt(f"def k(z):\n    t = threadIdx.x\n    z[t] = {expression}")[1, 32], z := np.zeros(32, "f4"))
    assert z.tolist() == [expected(t) for t in range(32)]


def test_the_bits_of_an_index_are_32(sim):
    with refusal(pg.KernelFault, "does not fit in the 32 bits", "i64()"):
        simt("def k(z, n):\n    z[0] = clz(n * n)")[1, 1](np.zeros(1), 100_000)


@pytest.mark.parametrize("mark", ["", "@cuda.jit\n"], ids=["ours", "Numba"])
def test_ordinary_kernels_keep_32_bits(mark):
    kernel = simt(f"""
{mark}def k(out, x, width):
    row, column = cuda.grid(2)
    t, stage = cuda.threadIdx.x, cuda.shared.array(32, float32)
    stage[t], at = x[row * width + column], 0
    for j in range(width):
        at += 3
    step = 1
    while step < cuda.blockDim.x:
        cuda.syncthreads()
        if t % (2 * step) == 0 and t >= step:
            stage[t] += stage[t - step]
        step *= 2
    i = cuda.blockIdx.x * cuda.blockDim.x + t
    while i < out.size:
        out[i] = stage[t] + x[at]
        i += cuda.gridsize(1)
""")
    built = kernel[(128, 4096), 32].compile(pg.zeros(2**24), pg.zeros(2**24), 4096)
    assert "i64" not in built.ir
    assert "select" not in built.ir.replace("bool = select", "")


@pytest.mark.parametrize(
    "expression",
    [
        "1.0 / x.size",
        "1 / len(x)",
        "0.1 if x[0] else 0.2",
        "(0.2, 0.1)[int(x[0])]",
        "sqrt(x.size) * s",
        "s * 2 / 2",
    ],
)
def test_a_float_of_literals_follows_the_arrays(backend, expression):
    exact = eval(expression, {"x": np.ones(10), "s": 0.1, "sqrt": math.sqrt})
    kernel = simt(f"def k(z, x, s):\n    z[0] = {expression}")[1, 1]
    run(kernel, z := np.zeros(1), np.ones(10, "f4"), 0.1)
    assert z[0] == exact
    assert not re.search(r"f64 = (?!param)", kernel.compile(np.zeros(1, "f4"), np.ones(10, "f4"), 0.1).ir)


def test_such_a_float_yields_to_an_f64_that_it_meets(backend):
    kernel = simt("def k(z, x):\n    third = 1 / x.size\n    z[0] = (f64(x[0]) * third - f64(1) / 3) * 1e9")
    run(kernel[1, 1], z := np.ones(1, "f4"), np.ones(3, "f4"))
    assert abs(z[0]) < 1e-6


@pytest.mark.parametrize("divisor", ["x.size", "100_000"])
def test_a_large_integer_is_not_infinite_beside_an_f16(backend, divisor):
    kernel = simt(f"def k(z, x):\n    z[0] = x[0] / {divisor}")
    run(kernel[1, 1], z := np.zeros(1), np.full(100_000, 1000, "f2"))
    assert z[0] == np.float16(0.01)


@pytest.mark.parametrize("product", ["mma(lower, t, acc)", "acc + lower @ t"])
def test_a_tile_of_literals_yields_to_an_f32_in_a_matmul(backend, product):
    kernel = tile(f"""
        def k(z: Partition[f64], x):
            lower, acc = where(arange(8)[:, None] >= arange(8), 1.0, 0.0), zeros((8, 8))
            for j in range(2):
                t = load(x, (j, 0), (8, 8))
                acc = {product}
            z.store(acc)
    """)
    run(kernel, pg.partition(z := np.zeros((8, 8)), (8, 8)), np.ones((16, 8), "f4"))
    assert (z == 2 * np.arange(1, 9)[:, None]).all()


def test_a_running_sum_never_yields_to_f16(backend):
    kernel = simt("def k(z, x):\n    total = 0.0\n    for v in x:\n        total += v\n    z[0] = total")
    run(kernel[1, 1], z := np.zeros(1), np.ones(3000, "f2"))
    assert z[0] == 3000


NUMBERS = [0.5, 1.5, 2.5, -2.5, 0.125, 2.675, 0.05, 1.005, 700.5, -3, 1e30, 1234.5, math.inf, math.nan]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_prefix_names_a_library(backend, dtype):
    expressions = [
        *("np.remainder(x, 3)", "np.maximum(x, 1)", "np.minimum(1, x)", "np.clip(x, 0, 2)", "np.fmax(x, 1)"),
        *("np.round(x)", "np.round(x, 2)", "np.round(x, -1)", "np.max((1.0, x))", "np.min(a)", "np.sum(n)"),
    ]
    python = [
        "round(x, 2)",
        "round(x, 1)",
        "round(x, -1)",
        "round(x, n[0] - 2**30)",
        "round(1250 + i * 50, -2)",
    ]
    stores = "".join(f"\n    z[{row}, i] = {text}" for row, text in enumerate(expressions + python))
    a, n = np.array(NUMBERS, dtype), np.full(4, 2**30 + 1, "i4")
    z = np.zeros((len(expressions + python), a.size))
    run(simt(f"def k(z, a, n):\n    i = grid(1)\n    x = a[i]{stores}")[1, a.size], z, a, n)
    for text, row in zip(expressions, z, strict=False):
        np.testing.assert_array_equal(row, [eval(text, {"np": np, "x": x, "a": a, "n": n}) for x in a], text)
    for text, row in zip(python, z[len(expressions) :], strict=True):
        expected = [eval(text, {"x": x, "i": i, "n": n.tolist()}) for i, x in enumerate(a.tolist())]
        np.testing.assert_array_equal(row, np.array(expected, dtype), text)


def test_three_remainders_and_three_rounds(backend):
    kernel = simt("""
        from numpy import remainder as numpys
        import math as m
        def k(z, x):
            z[0], z[1], z[2] = numpys(x[0], 3), m.remainder(x[0], 3), fmod(-x[0], 3)
            z[3], z[4], z[5] = round(x[1]), libdevice.round(x[1]), round(f16(x[2]), 2)
    """)
    run(kernel[1, 1], z := np.zeros(6), np.array([5, 2.5, 700.5]))
    assert z.tolist() == [2, -1, -2, 2, 3, 700.5]
