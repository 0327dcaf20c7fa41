"""The kernels of a CUDA course, on ragged sizes and with trip counts known only at the launch."""

import numpy as np

from .case import Case, block_scans, block_sums, padded_rows, window_sums


def smoothed(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1) + np.roll(x, -1)
    return x


def five_points(x):
    wide = np.pad(x, 1)
    return x + wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]


CASES = [
    Case(
        """
        def grid_stride(out, x):
            for i in range(grid(1), x.size, gridsize(1)):
                out[i] = 2 * x[i]
        """,
        (3, 64),
        [(1001,)],
        lambda x: 2 * x,
    ),
    Case(
        """
        def grid_stride_while(out, x, n):
            i = blockIdx.x * blockDim.x + threadIdx.x
            while i < n:
                out[i] += x[i]
                i += blockDim.x * gridDim.x
        """,
        (5, 48),
        [(1001,), 1001],
        lambda x, n: x,
    ),
    Case(
        """
        def grid_stride_2d(out, x):
            left, top = grid(2)
            across, down = gridsize(2)
            for row in range(top, x.shape[0], down):
                for column in range(left, x.shape[1], across):
                    out[row, column] = x[row, column] + 1
        """,
        ((2, 3), (8, 4)),
        [(37, 41)],
        lambda x: x + 1,
    ),
    Case(
        """
        def chunked(out, x):
            length = (x.size + gridsize(1) - 1) // gridsize(1)
            first = grid(1) * length
            for i in range(first, min(first + length, x.size)):
                out[i] = x[i] + 1
        """,
        (3, 32),
        [(1001,)],
        lambda x: x + 1,
    ),
    Case(
        """
        def coarsened(out, x, each):
            first = blockIdx.x * blockDim.x * each + threadIdx.x
            for j in range(each):
                i = first + j * blockDim.x
                if i < x.size:
                    out[i] = x[i] + 1
        """,
        (7, 32),
        [(1001,), 5],
        lambda x, each: x + 1,
    ),
    Case(
        """
        def flattened_2d(out, x, rows, columns):
            column, row = grid(2)
            if row < rows and column < columns:
                out[row * columns + column] = x[row * columns + column] + row
        """,
        ((3, 4), (16, 8)),
        [(29 * 37,), 29, 37],
        lambda x, rows, columns: x + np.arange(rows).repeat(columns),
    ),
    Case(
        """
        def flattened_3d(out, x, depth, height, width):
            i, j, k = grid(3)
            if i < width and j < height and k < depth:
                at = (k * height + j) * width + i
                out[at] = x[at] + 1
        """,
        ((3, 2, 3), (4, 4, 2)),
        [(5 * 7 * 11,), 5, 7, 11],
        lambda x, *_: x + 1,
    ),
    Case(
        """
        def unflattened(out, x):
            i = grid(1)
            if i < x.size:
                row, column = i // x.shape[1], i % x.shape[1]
                out[column, row] = x[row, column]
        """,
        (9, 128),
        [(29, 37)],
        np.transpose,
    ),
    Case(
        """
        def halo(out, x):
            s = shared.array(70, i32)
            i, t = grid(1), threadIdx.x
            s[t + 3] = x[i] if i < x.size else 0
            if t < 3:
                s[t] = x[i - 3] if i >= 3 else 0
                s[t + 67] = x[i + 64] if i + 64 < x.size else 0
            syncthreads()
            if i < x.size:
                total = 0
                for j in range(-3, 4):
                    total += s[t + 3 + j]
                out[i] = total
        """,
        (4, 64),
        [(201,)],
        lambda x: window_sums(x, 3, 3),
    ),
    Case(
        """
        def halo_2d(out, x):
            s = shared.array((10, 18), i32)
            tx, ty = threadIdx.x, threadIdx.y
            for j in range(ty * 16 + tx, 180, 128):
                row, column = blockIdx.y * 8 + j // 18 - 1, blockIdx.x * 16 + j % 18 - 1
                inside = 0 <= row < x.shape[0] and 0 <= column < x.shape[1]
                s[j // 18, j % 18] = x[row, column] if inside else 0
            syncthreads()
            column, row = grid(2)
            if row < x.shape[0] and column < x.shape[1]:
                around = s[ty, tx + 1] + s[ty + 2, tx + 1] + s[ty + 1, tx] + s[ty + 1, tx + 2]
                out[row, column] = s[ty + 1, tx + 1] + around
        """,
        ((3, 3), (16, 8)),
        [(21, 37)],
        five_points,
    ),
    Case(
        """
        def double_buffer_by_parity(out, x, steps):
            s = shared.array((2, 64), i32)
            t = threadIdx.x
            s[0, t] = x[t]
            syncthreads()
            for step in range(steps):
                s[(step + 1) % 2, t] = s[step % 2, (t + 63) % 64] + s[step % 2, (t + 1) % 64]
                syncthreads()
            out[t] = s[steps % 2, t]
        """,
        (1, 64),
        [(64,), 7],
        smoothed,
    ),
    Case(
        """
        def double_buffer_by_swapping(out, x, steps):
            old = shared.array(64, i32)
            new = shared.array(64, i32)
            t = threadIdx.x
            old[t] = x[t]
            for step in range(steps):
                syncthreads()
                new[t] = old[(t + 63) % 64] + old[(t + 1) % 64]
                old, new = new, old
            out[t] = old[t]
        """,
        (1, 64),
        [(64,), 6],
        smoothed,
    ),
    Case(
        """
        def prefetching_matmul(out, a, b):
            left = shared.array((2, 8, 8), i32)
            right = shared.array((2, 8, 8), i32)
            column, row = grid(2)
            tx, ty = threadIdx.x, threadIdx.y
            depth = a.shape[1]
            left[0, ty, tx] = a[row, tx] if row < a.shape[0] and tx < depth else 0
            right[0, ty, tx] = b[ty, column] if ty < depth and column < b.shape[1] else 0
            total, now = 0, 0
            for k in range(8, depth + 8, 8):
                syncthreads()
                if k < depth:
                    left[now ^ 1, ty, tx] = a[row, k + tx] if row < a.shape[0] and k + tx < depth else 0
                    inside = k + ty < depth and column < b.shape[1]
                    right[now ^ 1, ty, tx] = b[k + ty, column] if inside else 0
                for j in range(8):
                    total += left[now, ty, j] * right[now, j, tx]
                now ^= 1
            if row < a.shape[0] and column < b.shape[1]:
                out[row, column] = total
        """,
        ((3, 2), (8, 8)),
        [(13, 29), (29, 19)],
        np.matmul,
    ),
    Case(
        """
        def halving_reduction(out, x):
            s = shared.array(256, i32)
            i, t = grid(1), threadIdx.x
            s[t] = x[i] if i < x.size else 0
            syncthreads()
            reach = blockDim.x // 2
            while reach > 0:
                if t < reach:
                    s[t] += s[t + reach]
                syncthreads()
                reach >>= 1
            if t == 0:
                out[blockIdx.x] = s[0]
        """,
        (3, 256),
        [(700,)],
        block_sums(256),
    ),
    Case(
        """
        def interleaved_reduction(out, x):
            s = shared.array(0, i32)
            i, t = grid(1), threadIdx.x
            s[t] = x[i] if i < x.size else 0
            reach = 1
            while reach < blockDim.x:
                syncthreads()
                at = 2 * reach * t
                if at + reach < blockDim.x:
                    s[at] += s[at + reach]
                reach *= 2
            if t == 0:
                out[blockIdx.x] = s[0]
        """,
        (3, 100, 0, 400),
        [(277,)],
        block_sums(100),
    ),
    Case(
        """
        def reduction_ending_in_a_warp(out, x):
            s = shared.array(128, i32)
            i, t = grid(1), threadIdx.x
            s[t] = x[i] if i < x.size else 0
            syncthreads()
            if t < 64:
                s[t] += s[t + 64]
            syncthreads()
            if t < 32:
                own = s[t]
                for level in range(6):
                    own += s[t + (32 >> level)]
                    syncwarp()
                    s[t] = own
                    syncwarp()
                if t == 0:
                    out[blockIdx.x] = own
        """,
        (3, 128),
        [(300,)],
        block_sums(128),
    ),
    Case(
        """
        def shuffle_reduction(out, x):
            sums = shared.array(4, i32)
            i, t = grid(1), threadIdx.x
            own = x[i] if i < x.size else 0
            for level in range(5):
                own += shfl_xor_sync(0xFFFFFFFF, own, 1 << level)
            if t % 32 == 0:
                sums[t // 32] = own
            syncthreads()
            if t < 4:
                own = sums[t]
                own += shfl_xor_sync(0xF, own, 1)
                own += shfl_xor_sync(0xF, own, 2)
                if t == 0:
                    out[blockIdx.x] = own
        """,
        (3, 128),
        [(300,)],
        block_sums(128),
    ),
    Case(
        """
        def hillis_steele_scan(out, x):
            s = shared.array(128, i32)
            i, t = grid(1), threadIdx.x
            s[t] = x[i] if i < x.size else 0
            reach = 1
            while reach < blockDim.x:
                syncthreads()
                earlier = s[t - reach] if t >= reach else 0
                syncthreads()
                s[t] += earlier
                reach *= 2
            if i < x.size:
                out[i] = s[t]
        """,
        (3, 128),
        [(300,)],
        block_scans(128),
    ),
    Case(
        """
        def ping_pong_scan(out, x, n):
            s = shared.array(256, i32)
            t = threadIdx.x
            if t >= n:
                return
            source, target = 0, 1
            s[t] = x[t]
            syncthreads()
            reach = 1
            while reach < n:
                s[target * n + t] = s[source * n + t] + (s[source * n + t - reach] if t >= reach else 0)
                syncthreads()
                source, target = target, source
                reach *= 2
            out[t] = s[source * n + t]
        """,
        (1, 128),
        [(101,), 101],
        lambda x, n: x.cumsum(),
    ),
    Case(
        """
        def blelloch_scan(out, x):
            s = shared.array(256, i32)
            t, n = threadIdx.x, 2 * blockDim.x
            for j in range(2 * t, 2 * t + 2):
                s[j] = x[blockIdx.x * n + j] if blockIdx.x * n + j < x.size else 0
            reach, busy = 1, n // 2
            while busy > 0:
                syncthreads()
                if t < busy:
                    s[reach * (2 * t + 2) - 1] += s[reach * (2 * t + 1) - 1]
                reach *= 2
                busy //= 2
            if t == 0:
                s[n - 1] = 0
            busy = 1
            while busy < n:
                reach //= 2
                syncthreads()
                if t < busy:
                    low, high = reach * (2 * t + 1) - 1, reach * (2 * t + 2) - 1
                    s[low], s[high] = s[high], s[low] + s[high]
                busy *= 2
            syncthreads()
            for j in range(2 * t, 2 * t + 2):
                if blockIdx.x * n + j < x.size:
                    out[blockIdx.x * n + j] = s[j]
        """,
        (3, 128),
        [(700,)],
        block_scans(256, exclusive=True),
    ),
    Case(
        """
        def bitonic_sort(out, x):
            s = shared.array(1024, i32)
            t = threadIdx.x
            s[t] = x[t] if t < x.size else 1 << 30
            syncthreads()
            run = 2
            while run <= blockDim.x:
                gap = run // 2
                while gap > 0:
                    partner = t ^ gap
                    if partner > t and (s[t] > s[partner]) == (t & run == 0):
                        s[t], s[partner] = s[partner], s[t]
                    syncthreads()
                    gap //= 2
                run *= 2
            if t < x.size:
                out[t] = s[t]
        """,
        (1, 1024),
        [(1000,)],
        np.sort,
    ),
    Case(
        """
        def bitonic_sort_in_global_memory(out, x, levels):
            t, first = threadIdx.x, blockIdx.x << levels
            out[first + 2 * t], out[first + 2 * t + 1] = x[first + 2 * t], x[first + 2 * t + 1]
            for level in range(1, levels + 1):
                for step in range(level - 1, -1, -1):
                    syncthreads()
                    low = 2 * t - (t & ((1 << step) - 1))
                    high = low | 1 << step
                    a, b = out[first + low], out[first + high]
                    if (a > b) == (low >> level & 1 == 0):
                        out[first + low], out[first + high] = b, a
        """,
        (3, 32),
        [(192,), 6],
        lambda x, levels: np.sort(padded_rows(x, 64)).ravel(),
    ),
    Case(
        """
        def padded_transpose(out, x):
            s = shared.array((32, 33), i32)
            tx, top, left = threadIdx.x, blockIdx.y * 32, blockIdx.x * 32
            for j in range(threadIdx.y, 32, blockDim.y):
                if top + j < x.shape[0] and left + tx < x.shape[1]:
                    s[j, tx] = x[top + j, left + tx]
            syncthreads()
            for j in range(threadIdx.y, 32, blockDim.y):
                if left + j < x.shape[1] and top + tx < x.shape[0]:
                    out[left + j, top + tx] = s[tx, j]
        """,
        ((3, 2), (32, 8)),
        [(50, 70)],
        np.transpose,
    ),
    Case(
        """
        def swizzled_transpose(out, x):
            s = shared.array(1024, i32)
            tx, left = threadIdx.x, blockIdx.x * 32
            for top in range(0, x.shape[0], 32):
                for j in range(threadIdx.y, 32, 8):
                    if top + j < x.shape[0] and left + tx < x.shape[1]:
                        s[j * 32 + (tx ^ j)] = x[top + j, left + tx]
                syncthreads()
                for j in range(threadIdx.y, 32, 8):
                    if left + j < x.shape[1] and top + tx < x.shape[0]:
                        out[left + j, top + tx] = s[tx * 32 + (j ^ tx)]
                syncthreads()
        """,
        (3, (32, 8)),
        [(75, 70)],
        np.transpose,
    ),
    Case(
        """
        def register_tiled_matmul(out, a, b):
            left = shared.array((8, 32), i32)
            right = shared.array((8, 32), i32)
            sums = local.array((4, 4), i32)
            t, top, first = threadIdx.x, blockIdx.y * 32, blockIdx.x * 32
            down, across = t // 8 * 4, t % 8 * 4
            for m in range(4):
                for n in range(4):
                    sums[m, n] = 0
            for k in range(0, a.shape[1], 8):
                for j in range(t, 256, 64):
                    row, depth = top + j // 8, k + j % 8
                    left[j % 8, j // 8] = a[row, depth] if row < a.shape[0] and depth < a.shape[1] else 0
                    depth, column = k + j // 32, first + j % 32
                    inside = depth < b.shape[0] and column < b.shape[1]
                    right[j // 32, j % 32] = b[depth, column] if inside else 0
                syncthreads()
                for j in range(8):
                    for m in range(4):
                        for n in range(4):
                            sums[m, n] += left[j, down + m] * right[j, across + n]
                syncthreads()
            for m in range(4):
                for n in range(4):
                    if top + down + m < a.shape[0] and first + across + n < b.shape[1]:
                        out[top + down + m, first + across + n] = sums[m, n]
        """,
        ((2, 3), 64),
        [(70, 27), (27, 45)],
        np.matmul,
    ),
    Case(
        """
        def privatised_histogram(out, x):
            counts = shared.array(100, i32)
            for j in range(threadIdx.x, 100, blockDim.x):
                counts[j] = 0
            syncthreads()
            for i in range(grid(1), x.size, gridsize(1)):
                atomic.add(counts, x[i] % 100, 1)
            syncthreads()
            for j in range(threadIdx.x, 100, blockDim.x):
                atomic.add(out, j, counts[j])
        """,
        (3, 64),
        [(1001,)],
        lambda x: np.bincount(x % 100),
    ),
    Case(
        """
        def steps_between_grid_barriers(out, x, steps):
            i, n = grid(1), x.size
            if i >= n:
                return
            out[i] = x[i]
            for step in range(steps):
                grid_sync()
                total = out[(i + n - 1) % n] + out[(i + 1) % n]
                grid_sync()
                out[i] = total
        """,
        (3, 32),
        [(90,), 4],
        smoothed,
    ),
]
