"""Branches, loops, helpers and tuples mean in a kernel what they mean in Python."""

import inspect

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import distinct, run, run_lowered, simt, tile, unsafe_simt


def branches(n):
    if n < 0:
        r = -1
    elif n % 2 == 0 and n not in (4, 6):
        r = n // 2
    elif 3 <= n < 9 or n == 11:
        r = 3 * n + 1
    else:
        r = 7
    return r if n else 100


def short_circuits(n):
    return (n != 0 and 12 // n > 2) + 2 * (n == 0 or 12 % n == 0) + 4 * (n or 5) + 64 * (n and 3)


def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return steps


def nested_jumps(n):
    total = 0
    for a in range(n):
        if a % 3 == 1:
            continue
        for b in range(a, -2, -2):
            if a * b > 40:
                break
            total += a - b
        if total > 60:
            break
    return total


def smallest_factor(n):
    d = 2
    while True:
        if d * d > n:
            return n
        for extra in (0, 1):
            if n % (d + extra) == 0:
                return d + extra
        d += 2


def swaps(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    (q, r), s = divmod(a, 5), b
    return q * 100 + r * 10 + s


def loop_variables(n):
    last = 0
    stop = n
    for last in range(1, stop, max(n % 4, 1)):
        stop += 1
        last *= 2
    return last + stop


def tuples(n):
    table = (3, 1, 4) + (1,) * 2
    pair = (n, table[n % 5]) if n > 2 else (table[-1], len(table[1:]))
    total = 0
    for position, (x, y) in enumerate(zip(pair, reversed(table))):  # noqa: B905
        total += (position + 1) * x * y
    return total + min(pair) + max(*pair, 2)


def iterators(n):
    total = 0
    for position, value in enumerate(reversed(range(2, n, 3)), 1):
        total = total * 2 + position * value
    return total


def unrolled_jumps(n):
    total = 0
    for step in (1, 2, 3, 4):
        if n % 4 == step:
            continue
        if total > n:
            break
        total += step
    return total


PROGRAMS = [
    *(branches, short_circuits, collatz, nested_jumps, smallest_factor),
    *(swaps, loop_variables, tuples, iterators, unrolled_jumps),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_thread_follows_python(backend, program):
    namespace = {"program": pg.simt(program)}
    kernel = simt("def k(c: Disjoint):\n i = index_1d()\n c[i] = program(i - 4)", namespace)
    c = np.zeros(40, "i4")
    run(kernel[2, 20], c)
    assert c.tolist() == [program(i - 4) for i in range(40)]


@pytest.mark.parametrize("program", [nested_jumps, smallest_factor, tuples])
def test_each_block_follows_python(backend, program):
    kernel = tile(f"{inspect.getsource(program)}\ndef k(z: Partition):\n z.store({program.__name__}(bid(0)))")
    z = np.zeros((20, 2), "i4")
    run(kernel, pg.partition(z, (1, 2)))
    assert z.tolist() == [[program(block)] * 2 for block in range(20)]


def test_a_loop_carries_tiles(backend):
    kernel = tile("""
        def k(z: Partition, x):
            total, previous = zeros(z.shape), ones(z.shape)
            for row in range(x.shape[0]):
                if row == bid(0):
                    continue
                total, previous = total + previous, load(x, (row, bid(0)), (1, 8)).reshape(8)
            if bid(0) == 1:
                return
            z.store(total)
    """)
    x = distinct((4, 20))
    expected = np.concatenate([1 + x[1:3, :8].sum(0), np.zeros(8), 1 + x[:2, 16:].sum(0)])
    for launch in (run, run_lowered):
        z = np.zeros(20, "f4")
        launch(kernel, pg.partition(z, 8), x)
        np.testing.assert_array_equal(z, expected)


def test_a_range_that_ends_at_the_largest_integer_does_not_wrap(backend):
    kernel = simt("""
        def k(c: Disjoint, stop: i32):
            i = index_1d()
            for _ in range(stop - 10, stop, 4 + i):
                c[i] += 1
    """)
    c = np.zeros(2, "i4")
    run(kernel[1, 2], c, 2**31 - 1)
    assert c.tolist() == [3, 2]


def test_helpers_take_arrays_keywords_and_defaults(backend):
    kernel = simt("""
        def span(row, start=0, *, scale: f32 = 2):
            low = high = row[start]
            for value in row[start:]:
                low, high = min(low, value), max(high, value)
            return low * scale, high

        def put(out, i, value):
            if value < 0:
                return
            out[i] = value

        def k(c: Disjoint, x):
            i = index_1d()
            low, high = span(x[i], scale=3)
            put(c, i, high - low + span(row=x[i], start=1)[0])
    """)
    c, x = np.zeros(8, "f4"), distinct((8, 3))
    run(kernel[1, 8], c, x)
    np.testing.assert_array_equal(c, np.maximum(x.max(1) - 3 * x.min(1) + 2 * x[:, 1:].min(1), 0))


def test_only_the_taken_arm_of_a_constant_condition_is_compiled(backend):
    kernel = simt("""
        DEBUG = False

        def k(c: Disjoint, x, mode: Const[int], bias=None):
            i = index_1d()
            if DEBUG:
                no_such_function()
            value = x[i] if x.ndim == 1 else x[i, 0]
            if mode == 2:
                value = no_such_name
            if bias is not None:
                value += bias[i]
            c[i] = value * mode
    """)[1, 4]
    c, x = np.zeros(4, "f4"), distinct((4, 2))
    run(kernel, c, x, 3)
    np.testing.assert_array_equal(c, 3 * x[:, 0])
    run(kernel, c, x[:, 1], 1, x[:, 0])
    np.testing.assert_array_equal(c, x.sum(1))
    with refusal(pg.CompileError, "no_such_name"):
        kernel(c, x, 2)


def test_indexing_in_many_dimensions(backend):
    kernel = unsafe_simt("""
        def k(out, x):
            i, j, n = grid(3)
            where = (i, j, n)
            if i < x.shape[0] and j < x.shape[1] and n < len(x[i, j]):
                out[0, i, j, n] = x[where] + x[i][j][n]
                out[1][where] = x[-1, j, -2] + x.T[n, j, i]
                out[2, i, j][n] = x[i, ::-1][j, n] + x[..., n][i, j] + x[1:, j, ::2].size
    """)
    x = distinct((3, 4, 5))
    out = np.zeros((3, *x.shape), "f4")
    run(kernel[(2, 1, 2), (2, 4, 3)], out, x)
    np.testing.assert_array_equal(out, [2 * x, x[-1, :, -2][:, None] + x, x[:, ::-1] + x + 6])


def test_a_name_may_stand_for_either_of_two_arrays(backend):
    kernel = simt("""
        def k(c: Disjoint, a, b):
            i = index_1d()
            for _ in range(i):
                a, b = b, a
            c[i] = a[-1] + a.size
    """)
    c = np.zeros(3, "i4")
    run(kernel[1, 3], c, np.array([5, 10], "i4"), np.array([7, 8, 20], "i4"))
    assert c.tolist() == [12, 23, 12]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("c[i] = «x[i - 1]»", ["x[-1] is out of range", "does not wrap", "thread 0 of block 0"]),
        ("c[i] = «x[i + 3]»", ["x[8] is out of range: x has shape (8,)", "thread 1 of block 1", "3 threads"]),
        ("j = 0; c[i] = «x[j - 1]»", ["x[-1] is out of range", "does not wrap"]),
        ("c[i] = «x[-9]»", ["out of range"]),
        ("c[i] = «x[i64(i) + 2**32]»", ["x[4294967296]"]),
        ("c[i] = «x[u32(i) - 1]»", ["x[4294967295]"]),
        ("c[i] = «(1, 2, 3)[i]»", ["index 3", "tuple of 3"]),
        ("«assert i < 6, f'{i} is too far'»", ["assertion failed: 6 is too far"]),
        ("«assert x[i] > 0»", ["assertion failed: x[i] > 0"]),
        ("for _ in «range(0, 4, i)»: pass", ["step", "zero"]),
    ],
)
def test_a_fault_names_its_place_and_the_next_launch_works(backend, statement, words):
    source = f"def k(c: Disjoint, x, go):\n i = index_1d()\n c[i] = i\n if go:\n  {statement}"
    kernel, c, x = marked_kernel("simt", source)[2, 4], np.zeros(8, "f4"), np.zeros(8, "f4")
    with refusal(pg.KernelFault, *words, "The outputs of k are unspecified", at=source):
        kernel(c, x, 1)
    c[:] = 0
    kernel(c, x, 0)
    assert c.tolist() == list(range(8))


def test_each_axis_has_its_own_bounds(backend):
    source = "def k(c: Disjoint, x):\n i = index_1d()\n c[i] = «x[0, i]»"
    with refusal(pg.KernelFault, "x[0, 3] is out of range: x has shape (4, 3)", at=source):
        marked_kernel("simt", source)[1, 4](np.zeros(4), np.zeros((4, 3)))


def test_a_write_out_of_range_touches_no_neighbour(backend):
    memory = np.zeros(16, "f4")
    with refusal(pg.KernelFault, "c[10] is out of range"):
        simt("def k(c: Disjoint):\n c[index_1d()] = 1")[1, 16](memory[:10])
    assert not memory[10:].any()


@pytest.mark.parametrize("header", ["if i > 0", "for _ in range(i)"])
def test_reading_a_variable_that_this_thread_never_assigned_is_a_fault(sim, header):
    kernel = simt(f"""
        def k(c: Disjoint):
            i = index_1d()
            {header}:
                value = 1.5
            c[i] = value
    """)
    with refusal(pg.KernelFault, "value", "thread 0 of block 0"):
        kernel[1, 4](np.zeros(4))
