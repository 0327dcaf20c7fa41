"""Memory that is unwritten, too small or overlaid, and indices that wrap."""

import numpy as np

import playground as pg

from .bug import Bug

BUGS = [
    Bug(
        12,
        "uninitialised",
        """
        s = shared.array(8, i32)
        atomic.add(s, x[threadIdx.x] % 8, 1)
        syncthreads()
        if threadIdx.x < 8:
            out[threadIdx.x] = s[threadIdx.x]
        """,
        [("atomic.add", "if threadIdx.x < 8: s[threadIdx.x] = 0\nsyncthreads()\natomic.add")],
        lambda x: np.bincount(x % 8),
        [4],
        ["is read before anything has been written to it", "thread 0 of block 0", "starts uninitialised"],
        pg.KernelFault,
    ),
    Bug(
        12,
        "small_array",
        """
        t = threadIdx.x
        s = shared.array(32, i32)
        s[t] = x[t]
        syncthreads()
        out[t] = s[t ^ 1]
        """,
        [("array(32", "array(1024")],
        lambda x: x[np.arange(1024) ^ 1],
        [5],
        ["s[32] is out of range: s has shape (32,)", "thread 32 of", "larger shared array", "992 threads"],
        pg.KernelFault,
        geometry=(1, 1024),
        size=1024,
    ),
    Bug(
        12,
        "overlapping_views",
        """
        t = threadIdx.x
        a = shared.array(0, i32)
        b = shared.array(0, f32)
        a[t] = x[t]
        b[t] = 1
        syncthreads()
        out[t] = a[63 - t] + b[t]
        """,
        [("f32)", "f32)[64:]")],
        lambda x: x[::-1] + 1,
        [7, 9],
        ["a[63] is also part of b", "thread 63 of block 0 writes", "thread 0 of block 0 reads", "byte 0"],
        geometry=(1, 64, 0, 512),
    ),
    Bug(
        14,
        "unsigned_underflow",
        """
        i = u32(threadIdx.x)
        if i - 1 >= 0:
            out[i] = x[i - 1]
        """,
        [("i - 1 >= 0", "i >= 1")],
        lambda x: np.append(0, x[:-1]),
        [5],
        [
            "x[4294967295] is out of range",
            "thread 0 of block 0",
            "-1 wrapped round",
            "Compare before you subtract",
        ],
        pg.KernelFault,
    ),
    Bug(
        14,
        "signed_overflow",
        """
        i = i32(threadIdx.x)
        out[i] = x[i * 50_000_000 // 50_000_000]
        """,
        [("[i * ", "[i64(i) * ")],
        lambda x: x,
        [4],
        ["x[-43] is out of range", "thread 43 of block 0", "overflow"],
        pg.KernelFault,
    ),
    Bug(
        14,
        "wrap_to_one_element",
        "out[(i32(threadIdx.x) << 27) >> 27 & 63] = blockDim.y",
        [("i32(", "i64(")],
        np.ones_like,
        [3, 3],
        ["two threads write out[0]", "thread 32 of block 0", "an overflow"],
    ),
]
