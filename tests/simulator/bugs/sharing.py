"""Threads that use one element with nothing to order them."""

import numpy as np

from .bug import Bug

BUGS = [
    Bug(
        1,
        "reverse",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        s[t] = x[t]
        out[t] = s[63 - t]
        """,
        [("out[t] =", "syncthreads()\nout[t] =")],
        lambda x: x[::-1],
        [5, 6],
        [
            "two threads use s[63] with no barrier between them",
            "thread 63 of block 0 writes it",
            "thread 0 of block 0 reads it",
            "Call syncthreads() between lines 5 and 6.",
        ],
    ),
    Bug(
        1,
        "broadcast",
        """
        s = shared.array(1, i32)
        if threadIdx.x == 63:
            s[0] = x[7]
        threadfence_block()
        out[threadIdx.x] = s[0]
        """,
        [("threadfence_block", "syncthreads")],
        lambda x: np.full(64, x[7]),
        [5, 7],
        ["s[0]", "thread 63 of block 0 writes", "outside the branch", "A fence waits for no other thread"],
    ),
    Bug(
        1,
        "tree_sum",
        """
        t = threadIdx.x
        s = shared.array(128, i32)
        s[t] = x[t]
        syncthreads()
        half = 64
        while half > 0:
            if t < half:
                s[t] += s[t + half]
            half //= 2
        if t == 0:
            out[0] = s[0]
        """,
        [("    half //= 2", "    syncthreads()\n    half //= 2")],
        lambda x: [x.sum()],
        [10, 10],
        [
            "s[32]",
            "thread 32 of block 0 writes",
            "thread 0 of block 0 reads",
            "after line 10, before the next iteration",
        ],
        geometry=(1, 128),
        size=128,
    ),
    Bug(
        2,
        "second_barrier",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        for start in range(0, x.size, 64):
            s[t] = x[start + t]
            syncthreads()
            out[start + t] = s[63 - t]
        """,
        [("s[63 - t]", "s[63 - t]\n    syncthreads()")],
        lambda x: x.reshape(2, 64)[:, ::-1].ravel(),
        [8, 6],
        [
            "s[0]",
            "thread 63 of block 0 reads it",
            "thread 0 of block 0 writes it",
            "after line 8, before the next iteration reaches line 6",
        ],
        size=128,
    ),
    Bug(
        2,
        "reused_scratch",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        s[t] = x[t]
        syncthreads()
        last = s[63]
        s[t] = last + t
        syncthreads()
        out[t] = s[63 - t]
        """,
        [("last = s[63]", "last = s[63]\nsyncthreads()")],
        lambda x: x[63] + np.arange(64)[::-1],
        [7, 8],
        ["s[63]", "thread 0 of block 0 reads", "thread 63 of block 0 writes", "between lines 7 and 8"],
    ),
    Bug(
        3,
        "same_value",
        """
        s = shared.array(1, i32)
        s[0] = 5
        syncthreads()
        out[threadIdx.x] = s[0]
        """,
        [("s[0] = 5", "if threadIdx.x == 0: s[0] = 5")],
        lambda x: np.full(64, 5),
        [4, 4],
        ["two threads write s[0]", "thread 0 of", "thread 1 of", "even if they write the same value"],
    ),
    Bug(
        3,
        "two_writers",
        """
        t = threadIdx.x
        s = shared.array(32, i32)
        s[t % 32] = x[t]
        syncthreads()
        out[t] = s[t % 32]
        """,
        [("s[t % 32] = x[t]", "if t < 32: s[t] = x[t]")],
        lambda x: np.tile(x[:32], 2),
        [5, 5],
        ["two threads write s[0]", "thread 0 of", "thread 32 of", "check the index"],
    ),
    Bug(
        4,
        "shared_counter",
        """
        s = shared.array(1, i32)
        if threadIdx.x == 0:
            s[0] = 0
        syncthreads()
        s[0] += x[threadIdx.x]
        syncthreads()
        out[threadIdx.x] = s[0]
        """,
        [("s[0] += x[threadIdx.x]", "atomic.add(s, 0, x[threadIdx.x])")],
        lambda x: np.full(64, x.sum()),
        [7, 7],
        ["two threads update s[0] at once", "reads it", "writes it", "atomic.add"],
    ),
    Bug(
        4,
        "histogram",
        """
        bin = x[grid(1)] % 8
        count = out[bin]
        out[bin] = count + 1
        """,
        [("count = out[bin]\nout[bin] = count + 1", "atomic.add(out, bin, 1)")],
        lambda x: np.bincount(x % 8),
        [4, 5],
        ["one update can be lost", "of block 0", "of block 1", "atomic.add"],
        geometry=(2, 32),
    ),
    Bug(
        4,
        "running_maximum",
        """
        if x[grid(1)] > out[0]:
            out[0] = x[grid(1)]
        """,
        [("if x[grid(1)] > out[0]:\n    out[0] = x[grid(1)]", "atomic.max(out, 0, x[grid(1)])")],
        lambda x: [x.max()],
        [3, 4],
        ["two threads update out[0] at once", "Use an atomic"],
    ),
    Bug(
        5,
        "scan_in_place",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        s[t] = x[t]
        for reach in (1, 2, 4, 8, 16, 32):
            syncthreads()
            s[t] += s[t - reach] if t >= reach else 0
        out[t] = s[t]
        """,
        [("s[t] += s", "left = s"), ("else 0", "else 0\n    syncthreads()\n    s[t] += left")],
        np.cumsum,
        [8, 8],
        ["s[0]", "thread 1 of block 0 reads", "thread 0 of block 0 writes", "Read into a variable"],
    ),
    Bug(
        5,
        "stencil_in_place",
        """
        i = grid(1)
        if 0 < i < 63:
            x[i] = x[i - 1] + x[i + 1]
        """,
        [("x[i] =", "out[i] =")],
        lambda x: np.pad(x[:-2] + x[2:], 1),
        [5, 5],
        [
            "two blocks use x[32]",
            "thread 31 of block 0 reads",
            "thread 0 of block 1 writes",
            "separate array",
        ],
        geometry=(2, 32),
    ),
    Bug(
        6,
        "barrier_between_blocks",
        """
        i = grid(1)
        x[i] += 1
        syncthreads()
        out[i] = x[63 - i]
        """,
        [("syncthreads", "grid_sync")],
        lambda x: x[::-1] + 1,
        [4, 6],
        [
            "two blocks use x[63]",
            "thread 31 of block 1 writes",
            "waits only for its own block",
            "grid_sync()",
        ],
        geometry=(2, 32),
    ),
    Bug(
        7,
        "launch_rank",
        "out[threadIdx.x] = x[threadIdx.x]",
        [("out[", "if threadIdx.y == 0: out[")],
        lambda x: x,
        [3, 3],
        [
            "two threads write out[0]",
            "thread (0, 1) of",
            "differ only in threadIdx.y, which the kernel never",
        ],
        geometry=(1, (64, 2)),
    ),
    Bug(
        7,
        "local_index",
        "out[threadIdx.x] = blockDim.y",
        [("threadIdx.x", "grid(1)")],
        np.ones_like,
        [3, 3],
        ["two threads write out[0]", "thread 0 of block 1", "differ only in blockIdx.x"],
        geometry=(2, 32),
    ),
    Bug(
        7,
        "column_guard",
        """
        col, row = grid(2)
        if row * 6 + col < 36:
            out[row * 6 + col] = row
        """,
        [("row * 6 + col < 36", "row < 6 and col < 6")],
        lambda x: np.arange(36) // 6,
        [5, 5],
        ["two threads write out[6]", "thread (6, 0) of", "thread (0, 1) of", "a missing guard"],
        geometry=(1, (8, 8)),
    ),
    Bug(
        7,
        "wrong_stride",
        """
        for i in range(grid(1), x.size, blockDim.x):
            out[i] = x[i]
        """,
        [("blockDim.x", "gridsize(1)")],
        lambda x: x,
        [4, 4],
        ["two threads write out[16]", "thread 0 of block 1", "thread 0 of block 0", "a wrong stride"],
        geometry=(2, 16),
    ),
]
