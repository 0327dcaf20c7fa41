import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from support import distinct, run, simt

pytestmark = pytest.mark.usefixtures("backend")


def test_a_padded_shared_tile_transposes_a_ragged_matrix():
    transpose = simt("""
        def transpose(out, x):
            tile = shared.array((16, 17), f32)
            tx, ty = threadIdx.x, threadIdx.y
            col, row = grid(2)
            if row < x.shape[0] and col < x.shape[1]:
                tile[ty, tx] = x[row, col]
            syncthreads()
            row, col = blockIdx.x * 16 + ty, blockIdx.y * 16 + tx
            if row < out.shape[0] and col < out.shape[1]:
                out[row, col] = tile[tx, ty]
    """)
    x, out = distinct((37, 50)), np.zeros((50, 37), "f4")
    run(transpose[(4, 3), (16, 16)], out, x)
    assert_array_equal(out, x.T)


def test_dynamic_shared_memory_is_cut_into_arrays_of_two_dtypes():
    kernel = simt("""
        def k(out, sizes, x):
            t, n = threadIdx.x, blockDim.x
            wide = shared.array(0, f64)[:n]
            narrow = shared.array(0, i16)[4 * n:]
            wide[t], narrow[t] = x[t], t
            syncthreads()
            out[t] = wide[narrow[n - 1 - t]]
            if t == 0:
                sizes[0], sizes[1] = wide.size, narrow.size
    """)
    x, out, sizes = distinct(50, "f8"), np.zeros(50), np.zeros(2, int)
    run(kernel[1, 50, 0, 500], out, sizes, x)
    assert_array_equal(out, x[::-1])
    assert_array_equal(sizes, [50, 50])


def test_dynamic_shared_memory_may_be_read_as_another_dtype_and_reused():
    kernel = simt("""
        def k(out, x):
            t = threadIdx.x
            floats, bits = shared.array(0, f32), shared.array(0, u32)
            floats[t] = x[t]
            bits[t] ^= 0x80000000
            out[t] = floats[t]
            bits[t] = 7
            floats[t] = 2
            out[t] *= floats[t]
    """)
    x, out = distinct(8), np.zeros(8, "f4")
    run(kernel[1, 8, 0, 32], out, x)
    assert_array_equal(out, -2 * x)


def test_dynamic_shared_memory_goes_past_48_kb():
    kernel = simt("""
        def k(out, x):
            s = shared.array(0, f32)
            for i in range(threadIdx.x, s.size, blockDim.x):
                s[i] = x[i]
            syncthreads()
            for i in range(threadIdx.x, s.size, blockDim.x):
                out[i] = s[s.size - 1 - i]
    """)
    x = distinct(64 * 256)
    out = np.zeros_like(x)
    run(kernel[1, 1024, 0, x.nbytes], out, x)
    assert_array_equal(out, x[::-1])


def test_forgetting_the_dynamic_size_says_where_to_give_it():
    kernel = simt("""
        def k(out):
            s = shared.array(0, f32)
            s[0] = 1
    """)
    with pytest.raises(pg.KernelFault, match=r"(?s)s has shape \(0,\).*k\[grid, block, 0, shared_bytes\]"):
        kernel[1, 1](np.zeros(1))


def test_the_limits_of_the_device_apply():
    source = """
        def k(out):
            s = shared.array({}, f32)
            s[0] = 1
    """
    with pytest.raises(pg.CompileError, match="49,156 bytes"):
        simt(source.format(12289))
    kernel, out = simt(source.format(4)), np.zeros(1)
    with pytest.raises(pg.LaunchError, match="bytes of shared memory"):
        kernel[1, 1, 0, 227 * 1024](out)
    with pytest.raises(pg.LaunchError, match="1,056 threads"):
        kernel[1, (32, 33)](out)


def test_each_thread_sorts_its_own_local_array():
    kernel = simt("""
        def k(out, x):
            i = grid(1)
            own = local.array(6, i32)
            for n in range(6):
                at = n
                while at > 0 and own[at - 1] > x[i, n]:
                    own[at] = own[at - 1]
                    at -= 1
                own[at] = x[i, n]
            for n, value in enumerate(own):
                out[i, n] = value
    """)
    x, out = distinct((70, 6), "i4"), np.zeros((70, 6), "i4")
    run(kernel[2, 35], out, x)
    assert_array_equal(out, np.sort(x))


def test_rows_columns_and_slices_go_to_helpers():
    kernel = simt("""
        def weighted(view):
            total = 0
            for n in range(len(view)):
                total += (n + 1) * view[n]
            return total, view.size

        def put(row, pair):
            row[0], row[1] = pair

        def k(out, x):
            i = grid(1)
            put(out[i, 0], weighted(x[i]))
            put(out[i][1], weighted(x[:, i]))
            put(out[i, 2, :], weighted(x[i, i + 1 : 20 : 2]))
    """)
    x, out = distinct((9, 9), "i4"), np.zeros((9, 3, 2), "i4")
    run(kernel[1, 9], out, x)
    views = [(x[i], x[:, i], x[i, i + 1 : 20 : 2]) for i in range(9)]
    assert_array_equal(out, [[(v @ np.arange(1, v.size + 1), v.size) for v in row] for row in views])


@pytest.mark.parametrize("size", [0, 1, 7])
def test_slices_mean_what_they_do_in_numpy(size):
    keys = ["::-1", "-2::-2", "5:1:-3", ":-9:-1", "-9::-1", "n:0:-1", "n::-2", "-3:", ":n", "n:2", "1:-1:n"]
    copies = "".join(f"\n    copy(out[{row}], x[{key}])" for row, key in enumerate(keys))
    kernel = simt(
        "def copy(row, part):\n    for i, value in enumerate(part):\n        row[i] = value\n"
        f"def k(out, x, n):{copies}"
    )
    x, out = distinct(size) + 1, np.zeros((len(keys), 7), "f4")
    run(kernel[1, 1], out, x, 3, targets=())
    for key, row in zip(keys, out, strict=True):
        assert_array_equal(np.trim_zeros(row), eval(f"x[{key}]", {"x": x, "n": 3}), key)


def test_array_variables_swap():
    kernel = simt("""
        def k(out, x):
            t = threadIdx.x
            old, new = shared.array(50, i32), shared.array(50, i32)
            old[t] = x[t]
            reach = 1
            while reach < 50:
                syncthreads()
                new[t] = old[t] + (old[t - reach] if t >= reach else 0)
                old, new = new, old
                reach *= 2
            out[t] = old[t]
    """)
    x, out = distinct(50, "i4"), np.zeros(50, "i4")
    run(kernel[1, 50], out, x)
    assert_array_equal(out, x.cumsum())


def test_each_thread_may_choose_another_array():
    kernel = simt("""
        def k(even, odd):
            t = threadIdx.x
            chosen = odd if t % 2 else even
            chosen[t // 2] = t
    """)
    even, odd = np.zeros(5), np.zeros(4)
    run(kernel[1, 9], even, odd)
    assert_array_equal(np.concatenate([even, odd]), [0, 2, 4, 6, 8, 1, 3, 5, 7])


def test_tuples_index_unpack_and_loop():
    kernel = simt("""
        STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
        def k(out, x):
            at = grid(2)
            rows, cols = x.shape
            for dr, dc in STEPS:
                out[at] += x[(at[0] + dr) % rows, (at[1] + dc) % cols]
            out[at] += (10, 20, 30)[at[0] % 3]
    """)
    x, out = distinct((4, 5)), np.zeros((4, 5), "f4")
    run(kernel[1, (4, 5)], out, x)
    neighbours = sum(np.roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1))
    assert_array_equal(out, neighbours + np.array([[10], [20], [30], [10]]))
