"""Our solutions to the 14 tasks of Sasha Rush's GPU-Puzzles, in Numba's spelling."""

import numpy as np

from .case import Case, block_sums, window_sums

CASES = [
    Case(
        """
        def puzzle_map(out, a):
            t = cuda.threadIdx.x
            out[t] = a[t] + 10
        """,
        (1, 7),
        [(7,)],
        lambda a: a + 10,
    ),
    Case(
        """
        def puzzle_zip(out, a, b):
            t = cuda.threadIdx.x
            out[t] = a[t] + b[t]
        """,
        (1, 5),
        [(5,), (5,)],
        np.add,
    ),
    Case(
        """
        def puzzle_guard(out, a, size):
            t = cuda.threadIdx.x
            if t < size:
                out[t] = a[t] + 10
        """,
        (1, 8),
        [(5,), 5],
        lambda a, size: a + 10,
    ),
    Case(
        """
        def puzzle_map_2d(out, a, size):
            row, column = cuda.threadIdx.y, cuda.threadIdx.x
            if row < size and column < size:
                out[row, column] = a[row, column] + 10
        """,
        (1, (4, 4)),
        [(3, 3), 3],
        lambda a, size: a + 10,
    ),
    Case(
        """
        def puzzle_broadcast(out, a, b, size):
            row, column = cuda.threadIdx.y, cuda.threadIdx.x
            if row < size and column < size:
                out[row, column] = a[row, 0] + b[0, column]
        """,
        (1, (4, 4)),
        [(3, 1), (1, 3), 3],
        lambda a, b, size: a + b,
    ),
    Case(
        """
        def puzzle_blocks(out, a, size):
            i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
            if i < size:
                out[i] = a[i] + 10
        """,
        (3, 4),
        [(9,), 9],
        lambda a, size: a + 10,
    ),
    Case(
        """
        def puzzle_blocks_2d(out, a, size):
            column = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
            row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
            if row < size and column < size:
                out[row, column] = a[row, column] + 10
        """,
        ((2, 2), (3, 3)),
        [(5, 5), 5],
        lambda a, size: a + 10,
    ),
    Case(
        """
        def puzzle_shared(out, a, size):
            kept = cuda.shared.array(4, int32)
            i, t = cuda.grid(1), cuda.threadIdx.x
            if i < size:
                kept[t] = a[i]
            cuda.syncthreads()
            if i < size:
                out[i] = kept[t] + 10
        """,
        (3, 4),
        [(10,), 10],
        lambda a, size: a + 10,
    ),
    Case(
        """
        def puzzle_pooling(out, a, size):
            kept = cuda.shared.array(8, int32)
            t = cuda.threadIdx.x
            if t < size:
                kept[t] = a[t]
            cuda.syncthreads()
            if t < size:
                total = 0
                for j in range(max(t - 2, 0), t + 1):
                    total += kept[j]
                out[t] = total
        """,
        (1, 8),
        [(7,), 7],
        lambda a, size: window_sums(a, 2, 0),
    ),
    Case(
        """
        def puzzle_dot(out, a, b, size):
            products = cuda.shared.array(8, int32)
            t = cuda.threadIdx.x
            if t < size:
                products[t] = a[t] * b[t]
            cuda.syncthreads()
            if t == 0:
                total = 0
                for j in range(size):
                    total += products[j]
                out[0] = total
        """,
        (1, 8),
        [(7,), (7,), 7],
        lambda a, b, size: [a @ b],
    ),
    Case(
        """
        def puzzle_convolution(out, a, b):
            signal = cuda.shared.array(12, int32)
            taps = cuda.shared.array(4, int32)
            i, t = cuda.grid(1), cuda.threadIdx.x
            signal[t] = a[i] if i < a.size else 0
            if t < b.size:
                taps[t] = b[t]
            elif t - b.size < b.size:
                far = t - b.size + 8
                signal[far] = a[i - t + far] if i - t + far < a.size else 0
            cuda.syncthreads()
            if i < a.size:
                total = 0
                for j in range(b.size):
                    total += signal[t + j] * taps[j]
                out[i] = total
        """,
        (3, 8),
        [(19,), (4,)],
        lambda a, b: np.correlate(np.pad(a, (0, 3)), b),
    ),
    Case(
        """
        def puzzle_prefix_sum(out, a, size):
            kept = cuda.shared.array(8, int32)
            i, t = cuda.grid(1), cuda.threadIdx.x
            kept[t] = a[i] if i < size else 0
            cuda.syncthreads()
            for level in range(3):
                reach = 2**level
                if t % (2 * reach) == 0:
                    kept[t] += kept[t + reach]
                cuda.syncthreads()
            if t == 0:
                out[cuda.blockIdx.x] = kept[0]
        """,
        (3, 8),
        [(21,), 21],
        lambda a, size: block_sums(8)(a),
    ),
    Case(
        """
        def puzzle_axis_sum(out, a, size):
            kept = cuda.shared.array(8, int32)
            t, row = cuda.threadIdx.x, cuda.blockIdx.y
            kept[t] = a[row, t] if t < size else 0
            reach = 1
            while reach < size:
                cuda.syncthreads()
                if (t + 1) % (2 * reach) == 0:
                    kept[t] += kept[t - reach]
                reach *= 2
            if t == 7:
                out[row, 0] = kept[7]
        """,
        ((1, 4), 8),
        [(4, 6), 6],
        lambda a, size: a.sum(1, keepdims=True),
    ),
    Case(
        """
        def puzzle_matmul(out, a, b, size):
            left = cuda.shared.array((3, 3), int32)
            right = cuda.shared.array((3, 3), int32)
            column, row = cuda.grid(2)
            x, y = cuda.threadIdx.x, cuda.threadIdx.y
            total = 0
            for start in range(0, size, 3):
                left[y, x] = a[row, start + x] if row < size and start + x < size else 0
                right[y, x] = b[start + y, column] if start + y < size and column < size else 0
                cuda.syncthreads()
                for j in range(3):
                    total += left[y, j] * right[j, x]
                cuda.syncthreads()
            if row < size and column < size:
                out[row, column] = total
        """,
        ((3, 3), (3, 3)),
        [(8, 8), (8, 8), 8],
        lambda a, b, size: a @ b,
    ),
]
