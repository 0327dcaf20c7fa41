"""Mistakes with barriers, warps and atomics."""

import numpy as np

import playground as pg

from .bug import Bug

BUGS = [
    Bug(
        8,
        "barrier_in_a_branch",
        """
        t = threadIdx.x
        if t < 16:
            syncthreads()
        out[t] = x[t]
        """,
        [("if t < 16:\n    ", "")],
        lambda x: x,
        [5, 4],
        [
            "only 16 of the block's 64 live threads reach it",
            "thread 0 of block 0 waits here, but thread 16 of block 0 does not arrive",
            "Move it out of the branch",
        ],
        pg.RaceError,
    ),
    Bug(
        8,
        "two_barriers",
        """
        t = threadIdx.x
        if t < 32:
            out[t] = 1
            syncthreads()
        else:
            syncthreads()
            out[t] = 2
        """,
        [("\n    syncthreads()", ""), ("= 2", "= 2\nsyncthreads()")],
        lambda x: np.repeat([1, 2], 32),
        [6, 4],
        ["only 32 of the block's 64", "thread 32 of block 0 goes the other way"],
        pg.RaceError,
    ),
    Bug(
        8,
        "uneven_loop",
        """
        for i in range(threadIdx.x, 100, 64):
            out[i] = x[i]
            syncthreads()
        """,
        [("    syncthreads", "syncthreads")],
        lambda x: x,
        [5, 3],
        ["only 36 of", "thread 36 of block 0 has left this loop", "the same number of iterations"],
        pg.RaceError,
        size=100,
    ),
    Bug(
        8,
        "returned_early",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        if t >= x.size:
            return
        s[t] = x[t]
        syncthreads()
        out[t] = s[t] + s[t + 1]
        """,
        [("    return", "    s[t] = 0\n    return")],
        lambda x: x + np.append(x[1:], 0),
        [9],
        [
            "s[50] is read before anything has been written",
            "thread 49 of block 0",
            "thread that should write it",
        ],
        pg.KernelFault,
        size=50,
    ),
    Bug(
        9,
        "lockstep",
        """
        t = threadIdx.x
        s = shared.array(32, i32)
        s[t] = x[t]
        out[t] = s[(t + 1) % 32]
        """,
        [("out[t]", "syncwarp()\nout[t]")],
        lambda x: np.roll(x, -1),
        [5, 6],
        ["s[1]", "thread 1 of block 0 writes", "thread 0 of block 0 reads", "lanes do not run in lockstep"],
        geometry=(1, 32),
        size=32,
    ),
    Bug(
        9,
        "shuffle_as_fence",
        """
        t = threadIdx.x
        s = shared.array(32, i32)
        s[t] = x[t]
        other = shfl_xor_sync(0xFFFFFFFF, t, 1)
        out[t] = s[other]
        """,
        [("out[t]", "syncwarp()\nout[t]")],
        lambda x: x[np.arange(32) ^ 1],
        [5, 7],
        ["s[1]", "A shuffle or a vote moves registers, and does not order memory"],
        geometry=(1, 32),
        size=32,
    ),
    Bug(
        9,
        "syncwarp_across_warps",
        """
        t = threadIdx.x
        s = shared.array(64, i32)
        s[t] = x[t]
        syncwarp()
        out[t] = s[(t + 1) % 64]
        """,
        [("syncwarp", "syncthreads")],
        lambda x: np.roll(x, -1),
        [5, 7],
        ["s[32]", "thread 32 of block 0 writes", "thread 31 of block 0 reads", "in different warps"],
    ),
    Bug(
        10,
        "wide_mask",
        """
        t = threadIdx.x
        v = x[t]
        if laneid < 16:
            v = shfl_xor_sync(0xFFFFFFFF, v, 1)
        out[t] = v
        """,
        [("0xFFFFFFFF", "0xFFFF")],
        lambda x: x[np.arange(64) ^ (np.arange(64) % 32 < 16)],
        [6, 5],
        ["names 32 live lanes, but only 16 take part", "thread 16 of block 0 does not arrive", "ballot_sync"],
        pg.RaceError,
    ),
    Bug(
        10,
        "narrow_mask",
        "out[threadIdx.x] = shfl_sync(0xFFFF, x[threadIdx.x], 0)",
        [("0xFFFF", "0xFFFFFFFF")],
        lambda x: x[::32].repeat(32),
        [3],
        ["the mask 0x0000ffff leaves out the caller, lane 16", "thread 16 of block 0", "its own lane's bit"],
        pg.KernelFault,
    ),
    Bug(
        10,
        "unequal_masks",
        """
        mask = 0xFFFF if laneid < 16 else 0xFFFFFFFF
        out[threadIdx.x] = popc(ballot_sync(mask, True))
        """,
        [("else 0xFFFFFFFF", "else 0xFFFF0000")],
        lambda x: np.full(64, 16),
        [4],
        ["different masks", "thread 16 of block 0 gives 0xffffffff, which names thread 0", "0x0000ffff"],
        pg.RaceError,
    ),
    Bug(
        10,
        "idle_source",
        """
        if threadIdx.x < 16:
            out[threadIdx.x] = shfl_sync(0xFFFF, x[threadIdx.x], 20)
        """,
        [("20", "10")],
        lambda x: np.full(16, x[10]),
        [4, 4],
        ["reads from a lane that takes no part", "outside the mask", "thread 0 of block 0 uses"],
        pg.KernelFault,
    ),
    Bug(
        10,
        "short_last_warp",
        """
        v = x[threadIdx.x]
        for delta in (16, 8, 4, 2, 1):
            v += shfl_down_sync(0xFFFFFFFF, v, delta)
        if laneid == 0:
            out[warpid] = v
        """,
        [
            (
                "for delta in (16, 8, 4, 2, 1):\n    v += shfl_down_sync(0xFFFFFFFF, v, delta)",
                "v = warp_reduce(v)",
            )
        ],
        lambda x: [x[:32].sum(), x[32:].sum()],
        [5, 7],
        ["short last warp", "thread 32 of block 0 uses", "warp_reduce()"],
        pg.KernelFault,
        geometry=(1, 50),
        size=50,
    ),
    Bug(
        11,
        "atomic_and_plain",
        """
        s = shared.array(1, i32)
        if threadIdx.x == 0:
            s[0] = 0
        atomic.add(s, 0, x[threadIdx.x])
        syncthreads()
        out[threadIdx.x] = s[0]
        """,
        [("atomic.add", "syncthreads()\natomic.add")],
        lambda x: np.full(64, x.sum()),
        [5, 6],
        ["s[0] at once, one atomically and one not", "thread 1 of block 0 updates it", "call syncthreads()"],
    ),
    Bug(
        11,
        "narrow_scope",
        'atomic.add(out, 0, x[grid(1)], scope="block")',
        [("block", "device")],
        lambda x: [x.sum()],
        [3, 3],
        [
            "two blocks update out[0] with an atomic whose scope is only one block",
            "of block 1",
            'scope="device"',
        ],
        geometry=(2, 32),
    ),
    Bug(
        11,
        "unfenced_flag",
        """
        if grid(1) == 0:
            out[0] = x[5]
            atomic.store(out, 2, 1)
        if grid(1) == 32:
            while atomic.load(out, 2) == 0:
                pass
            out[1] = out[0]
        """,
        [("2, 1)", '2, 1, order="release")'), ("out, 2)", 'out, 2, order="acquire")')],
        lambda x: [x[5], x[5], 1],
        [4, 9],
        [
            "out[0]",
            "thread 0 of block 1 reads it",
            "before the atomic that sets",
            "after the atomic that reads",
        ],
        geometry=(2, 32),
    ),
]
