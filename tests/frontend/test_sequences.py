"""Rows, tuples and tiles are unpacked, copied, cut and reduced as NumPy's arrays are."""

import math
from collections import namedtuple

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import distinct, run, simt, tile

Line = namedtuple("Line", "slope offset")
NAMES = {"math": math, "np": np, "LINE": Line(2, 3)}

# What a thread does with its row of x and of out. Python runs the same text for the expected values.
THREADS = """
r, g, b, a = x[i]; out[i] = a, b, g, r
out[i, 1:] = x[i, :3]
out[i : i + 1] = ((1, x[i, 0], 3, sum(LINE for LINE in (1, 2)) * LINE.slope),)
out[i] = sum(x[i]), x[i].max(), np.min(x[i, ::2]), max(x[i])
out[i] = sum(x), np.sum(x[i, :0]), any(x[i]) + all(x[i]), np.prod(x[i, :2])
out[i, 0] = sum(x[i, j] * k for j in range(4) if j != 2 for k in (1, j))
out[i] = i in range(2, 5), i not in range(x[i, 0]), LINE.slope * i + LINE.offset, ord("a")
out[i] = np.sign(x[i, 0] - 9), np.square(x[i, 1]), np.logical_xor(i, x[i, 2]), int(x[i, 3]).bit_length()
out[i] = np.iinfo(np.int16).min, np.finfo(np.float32).eps, np.logaddexp(i, 2.0), math.log(i + 1, 2)
""".strip().splitlines()


@pytest.mark.parametrize("line", THREADS)
def test_a_thread_agrees_with_python(line, backend):
    x, out, expected = distinct((8, 4), "i4"), np.zeros((8, 4), "f4"), np.zeros((8, 4), "f4")
    for i in range(8):
        exec(line, {**NAMES, "sum": _total, "x": x, "out": expected, "i": i})
    run(simt(f"def k(out, x):\n i = grid(1)\n {line}", dict(NAMES))[2, 4], out, x, targets=())
    np.testing.assert_allclose(out, expected, rtol=1e-6)


def _total(items):
    return np.sum(items if isinstance(items, np.ndarray) else list(items))


def test_a_sum_of_half_floats_is_rounded_once(backend):
    out = np.zeros(1, "f4")
    simt("def k(out, x):\n out[0] = sum(x)")[1, 1](out, np.ones(3000, "f2"))
    assert out[0] == 3000


@pytest.mark.parametrize("keys", ["[:, 8:]", "[1]", "[-1, None, 4:8]", "[2, 3]", "[..., row]", "[2:, :1]"])
def test_a_part_of_a_tile_is_numpys(keys, backend):
    x = distinct((4, 16))
    expected = np.atleast_1d(eval(f"x{keys}", {"x": x, "row": 3}))
    out = np.zeros_like(expected)
    kernel = tile(f"def k(out: Partition, x, row):\n out.store(load(x, (0, 0), (4, 16)){keys})")
    run(kernel, pg.partition(out, out.shape), x, 3, targets=())
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("line", ["a, b, c = x[i]", "out[i] = 1, 2, 3", "out[i] = x[i, 1:]"])
def test_a_row_of_another_length_is_a_fault(line, backend):
    with refusal(pg.KernelFault, "has length", "is needed here"):
        simt(f"def k(out, x):\n i = grid(1)\n {line}")[1, 2](np.zeros((2, 4)), np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("track", "line", "words"),
    [
        ("simt", "«out[1:]» = out[:-1]", "might overlap"),
        ("simt", "«out» = x[i] + 10", "write out[i] = value"),
        ("simt", "«out[i] == 1»", "write one ="),
        ("simt", "out[i] = «x[i] ^ 2»", "x ** 2"),
        ("simt", "out[i] = «x[threadIdx]»", "threadIdx.x"),
        ("simt", "out[i] = «i[0]»", "leave the index out"),
        ("simt", "out[i] = «sum(x[i])»", "block_reduce"),
        ("simt", "out[i] = «x @ x»", "in a loop"),
        ("simt", "out[i] = sum«(v for v in x)»", "constant number of steps"),
        ("simt", "out[i] = «cuda.const.array_like(x)»[i]", "index it as it is"),
        ("simt", "out[i] = «np.random».rand()", "rand(seed, offset)"),
        ("simt", "«out[i]» = complex(1, 2)", "z.real"),
        ("tile", "out[0] = «load(x, 0, 8)[1:3]»", "a half, a quarter"),
        ("tile", "out[0] = «x[:, None]»", "Load one first"),
        ("tile", "out[0] = «sum(x)»", "Load a tile"),
        ("tile", "out[0] = «sigmoid»(x[0])", "1 / (1 + exp(-x))"),
    ],
)
def test_a_slip_is_named_with_its_repair(track, line, words, sim):
    source = f"def k(out, x):\n i = {'grid(1)' if track == 'simt' else 0}\n {line}"
    with refusal(pg.CompileError, words, at=source):
        marked_kernel(track, source)[(1, 8) if track == "simt" else 1](np.zeros(8, "f4"), distinct(8))


@pytest.mark.parametrize("function", ["lambda a, b: a + b + 0 * t.dtype.itemsize", "func=operator.add"])
def test_a_scan_takes_a_lambda_or_an_operator(function, backend):
    x = distinct(16)
    expected, imports = x.cumsum(), "import operator\nfrom cuda.tile._ops import scan\n"
    kernel = tile(imports + f"def k(z: Partition):\n t = z.load()\n z.store(scan(t, 0, {function}))")
    run(kernel, pg.partition(x, 16), targets=())
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64, np.int32])
@pytest.mark.parametrize("bounds", [(1, 6, 2), (6, 1, 2), (0, 0, 1), (3, 4, 5)])
def test_a_range_of_any_dtype_can_be_enumerated_and_reversed(backend, dtype, bounds):
    kernel = simt("""
        def k(out, a):
            for n, j in enumerate(range(a[0], a[1], a[2])):
                out[0, n] = j
            for n, j in enumerate(reversed(range(a[1]))):
                out[1, n] = j
    """)
    out, expected = np.full((2, 8), -1), np.full((2, 8), -1)
    for row, numbers in zip(expected, (range(*bounds), range(bounds[1])[::-1]), strict=True):
        row[: len(numbers)] = numbers
    run(kernel[1, 1], out, np.array(bounds, dtype), targets=())
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("bounds", [(7, 0, -3), (0, 7, -3), (-4, 3, 3), (2 * 10**9, -2 * 10**9, 1)])
def test_an_enumerated_range_may_count_either_way(backend, bounds):
    kernel = simt("""
        def k(out, a):
            for n, j in enumerate(range(a[0], a[1], a[2])):
                out[n] = j
    """)
    out = np.full(4, -9)
    run(kernel[1, 1], out, np.array(bounds, np.int32), targets=())
    assert out.tolist() == [*range(*bounds), -9, -9, -9, -9][:4]
