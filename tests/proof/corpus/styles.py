"""Other ways to write safe kernels. Each needs something of the proof that the classics do not."""

import numpy as np

from .case import Case, block_sums, padded_rows

ROW_STARTS = np.array([0, 3, 3, 50, 51, 130], "i4")


def red_then_black(x):
    x = x.copy()
    for first in (1, 2):
        x[first:-1:2] = x[first - 1 : -2 : 2] + x[first + 1 :: 2]
    return x


def positives_first(rows):
    return np.array([np.pad(row[row % 3 == 0], (0, np.count_nonzero(row % 3))) for row in rows])


def wavefront(x):
    best = x.copy()
    for row, column in np.ndindex(x.shape):
        best[row, column] += max(best[row - 1, column] if row else 0, best[row, column - 1] if column else 0)
    return best


CASES = [
    Case(
        """
        def reverse_in_place(out, x):
            i, last = grid(1), x.size - 1
            if i <= last - i:
                out[i], out[last - i] = x[last - i] + out[last - i], x[i] + out[i]
        """,
        (2, 64),
        [(201,)],
        lambda x: x[::-1],
    ),
    Case(
        """
        def running_pointer(out, x):
            at = grid(1) * x.shape[1]
            if grid(1) < x.shape[0]:
                for column in range(x.shape[1]):
                    out[at] = x[grid(1), column]
                    at += 1
        """,
        (2, 16),
        [(27, 13)],
        np.ravel,
    ),
    Case(
        """
        def tested_at_the_end(out, x):
            i = grid(1)
            while True:
                out[i] = x[i]
                i += gridsize(1)
                if i >= x.size:
                    break
        """,
        (2, 32),
        [(201,)],
        lambda x: x,
    ),
    Case(
        """
        def compaction_within_a_row(out, x):
            row, kept = grid(1), 0
            if row >= x.shape[0]:
                return
            for column in range(x.shape[1]):
                if x[row, column] % 3 != 0:
                    continue
                out[row * x.shape[1] + kept] = x[row, column]
                kept += 1
        """,
        (2, 8),
        [(13, 11)],
        lambda x: positives_first(x).ravel(),
    ),
    Case(
        """
        def insert(row, value, length):
            at = length
            while at > 0 and row[at - 1] > value:
                row[at] = row[at - 1]
                at -= 1
            row[at] = value

        def insertion_sort_of_rows(out, x):
            row = grid(1)
            if row < x.shape[0]:
                for column in range(x.shape[1]):
                    insert(out[row], x[row, column], column)
        """,
        (2, 8),
        [(13, 9)],
        np.sort,
    ),
    Case(
        """
        def block_sum(s, own):
            s[threadIdx.x] = own
            syncthreads()
            for level in range(6):
                if threadIdx.x < 32 >> level:
                    s[threadIdx.x] += s[threadIdx.x + (32 >> level)]
                syncthreads()
            total = s[0]
            syncthreads()
            return total

        def rows_of_any_length(out, x, starts):
            s = shared.array(64, i32)
            for row in range(blockIdx.x, out.size, gridDim.x):
                total = 0
                for first in range(starts[row], starts[row + 1], 64):
                    i = first + threadIdx.x
                    total += block_sum(s, x[i] if i < starts[row + 1] else 0)
                if threadIdx.x == 0:
                    out[row] = total
        """,
        (2, 64),
        [(130,), ROW_STARTS],
        lambda x, starts: np.diff(np.pad(x.cumsum(), (1, 0))[starts]),
    ),
    Case(
        """
        def odd_even_sort_until_done(out, x):
            t = threadIdx.x
            for i in range(t, x.size, blockDim.x):
                out[i] = x[i]
            while True:
                swapped = False
                for parity in range(2):
                    syncthreads()
                    i = 2 * t + parity
                    if i + 1 < x.size and out[i] > out[i + 1]:
                        out[i], out[i + 1] = out[i + 1], out[i]
                        swapped = True
                if not syncthreads_or(swapped):
                    break
        """,
        (1, 16),
        [(31,)],
        np.sort,
    ),
    Case(
        """
        def until_a_shared_flag_is_set(out, x):
            done = shared.array(1, i32)
            t, iteration = threadIdx.x, 0
            while True:
                if t == 0:
                    done[0] = iteration >= x[0] % 5
                syncthreads()
                if done[0]:
                    break
                iteration += 1
                syncthreads()
            out[t] = iteration
        """,
        (1, 64),
        [(64,)],
        lambda x: np.full(64, x[0] % 5),
    ),
    Case(
        """
        def ballot_as_the_mask(out, x):
            i = grid(1)
            mask = ballot_sync(0xFFFFFFFF, i < x.size)
            if i < x.size:
                out[i] = shfl_sync(mask, x[i], 0)
        """,
        (2, 64),
        [(101,)],
        lambda x: padded_rows(x, 32)[:, 0].repeat(32)[: x.size],
    ),
    Case(
        """
        def a_warp_for_each_row(out, x):
            s = shared.array((4, 32), i32)
            warp = shfl_sync(0xFFFFFFFF, threadIdx.x // 32, 0)
            for row in range(blockIdx.x * 4 + warp, x.shape[0], gridDim.x * 4):
                s[warp, laneid] = x[row, laneid]
                syncwarp()
                out[row, laneid] = s[warp, 31 - laneid]
                syncwarp()
        """,
        (2, 128),
        [(21, 32)],
        np.fliplr,
    ),
    Case(
        """
        def half_warps(out, x):
            s = shared.array(64, i32)
            t = threadIdx.x
            s[t] = x[t]
            syncwarp(0xFFFF if laneid < 16 else 0xFFFF0000)
            out[t] = s[t ^ 15]
        """,
        (1, 64),
        [(64,)],
        lambda x: x[np.arange(64) ^ 15],
    ),
    Case(
        """
        def red_black(out, x):
            i = threadIdx.x
            if i < x.size:
                out[i] = x[i]
            for colour in range(2):
                syncthreads()
                if 0 < i < x.size - 1 and i % 2 != colour:
                    out[i] = out[i - 1] + out[i + 1]
        """,
        (1, 64),
        [(51,)],
        red_then_black,
    ),
    Case(
        """
        def anti_diagonals(out, x):
            row = threadIdx.x
            for diagonal in range(x.shape[0] + x.shape[1] - 1):
                column = diagonal - row
                if row < x.shape[0] and 0 <= column < x.shape[1]:
                    above = out[row - 1, column] if row > 0 else 0
                    before = out[row, column - 1] if column > 0 else 0
                    out[row, column] = x[row, column] + max(above, before)
                syncthreads()
        """,
        (1, 32),
        [(19, 23)],
        wavefront,
    ),
    Case(
        """
        def bit_reversal(out, x):
            t = threadIdx.x
            out[blockIdx.x * 64 + i32(brev(u32(t)) >> 26)] = x[grid(1)]
        """,
        (3, 64),
        [(192,)],
        lambda x: x.reshape(3, *[2] * 6).transpose(0, 6, 5, 4, 3, 2, 1).ravel(),
    ),
    Case(
        """
        def rotation(out, x, shift):
            i = grid(1)
            if i < x.size:
                out[(i + shift) % x.size] = x[i]
        """,
        (4, 64),
        [(201,), 77],
        np.roll,
    ),
    Case(
        """
        def channels_last(out, x, channels, height, width):
            for i in range(grid(1), x.size, gridsize(1)):
                column, row = i % width, i // width % height
                channel, image = i // (width * height) % channels, i // (width * height * channels)
                out[((image * height + row) * width + column) * channels + channel] = x[i]
        """,
        (8, 64),
        [(7 * 5 * 33 * 46,), 5, 33, 46],
        lambda x, *shape: x.reshape(-1, *shape).transpose(0, 2, 3, 1).ravel(),
    ),
    Case(
        """
        def packed_triangle(out, x):
            column, row = grid(2)
            if column <= row < x.shape[0]:
                out[row * (row + 1) // 2 + column] = x[row, column]
        """,
        ((3, 3), (8, 8)),
        [(21, 21)],
        lambda x: x[np.tril_indices(len(x))],
    ),
    Case(
        """
        def channels(out, x, height, width):
            column, row = grid(2)
            if row < height and column < width:
                for channel in range(3):
                    out[channel * height * width + row * width + column] = x[row, column, channel]
        """,
        ((2, 3), (8, 4)),
        [(11, 13, 3), 11, 13],
        lambda x, *_: x.transpose(2, 0, 1).ravel(),
    ),
    Case(
        """
        def tiles_counted_in_floats(out, x):
            s = shared.array(32, i32)
            t = threadIdx.x
            for tile in range(int(math.ceil(x.size / 32))):
                i = tile * 32 + t
                s[t] = x[i] if i < x.size else 0
                syncthreads()
                if t == 0:
                    for j in range(32):
                        out[tile] += s[j]
                syncthreads()
        """,
        (1, 32),
        [(201,)],
        block_sums(32),
    ),
    Case(
        """
        def two_dtypes_in_dynamic_memory(out, x):
            t, n = threadIdx.x, blockDim.x
            wide = shared.array(0, i64)[:n]
            narrow = shared.array(0, i16)[4 * n :]
            wide[t], narrow[t] = x[t], t
            syncthreads()
            out[t] = wide[n - 1 - t] + narrow[n - 1 - t]
        """,
        (1, 50, 0, 500),
        [(50,)],
        lambda x: (x + np.arange(50))[::-1],
    ),
    Case(
        """
        def atomics_of_block_scope(out, x):
            if grid(1) < x.size:
                atomic.add(out, blockIdx.x, x[grid(1)], scope="block")
            syncthreads()
            if threadIdx.x == 0:
                out[blockIdx.x] *= 2
        """,
        (4, 64),
        [(201,)],
        lambda x: 2 * block_sums(64)(x),
    ),
    Case(
        """
        def barrier_under_a_guard_that_whole_blocks_share(out, x):
            s = shared.array(64, i32)
            i, t = grid(1), threadIdx.x
            if i < x.size:
                s[t] = x[i]
                syncthreads()
                out[i] = s[63 - t]
        """,
        (5, 64),
        [(192,)],
        lambda x: padded_rows(x, 64)[:, ::-1].ravel(),
    ),
    Case(
        """
        def places_from_a_counter(out, x):
            for i in range(grid(1), x.size, gridsize(1)):
                if x[i] % 3 == 0:
                    at = atomic.add(out, 0, 2)
                    if 0 <= at < x.size:
                        out[at + 1], out[at + 2] = 5, 7
        """,
        (2, 32),
        [(201,)],
        lambda x: [2 * 67, *[5, 7] * 67],
    ),
    Case(
        """
        def a_queue_in_shared_memory(out, x):
            queue = shared.array(64, i32)
            length = shared.array(1, i32)
            i, t = grid(1), threadIdx.x
            if t == 0:
                length[0] = 0
            syncthreads()
            if i < x.size and x[i] % 3 == 0:
                queue[atomic.add(length, 0, 1)] = x[i]
            syncthreads()
            if t < length[0]:
                atomic.add(out, blockIdx.x, queue[t])
        """,
        (4, 64),
        [(201,)],
        lambda x: block_sums(64)(x * (x % 3 == 0)),
    ),
    Case(
        """
        def counts_for_each_thread(out, x):
            counts = shared.array((8, 32), i32)
            t = threadIdx.x
            for j in range(8):
                counts[j, t] = 0
            for i in range(t, x.size, 32):
                counts[x[i] % 8, t] += 1
            syncthreads()
            if t < 8:
                for j in range(32):
                    out[t] += counts[t, j]
        """,
        (1, 32),
        [(201,)],
        lambda x: np.bincount(x % 8),
    ),
]
