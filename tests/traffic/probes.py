"""The launches whose traffic is both read from the hardware and counted by a trace."""

from functools import cache

import numpy as np

import playground as pg
from support import simt, tile
from traffic.patterns import WORDS

DTYPES = {1: "u1", 2: "f2", 4: "f4", 8: "f8"}

# Each block is one warp with one pattern. Lanes that share an index race on purpose.
MOVE = f"""
    def move(indices, x, y):
        s = shared.array({WORDS}, x.dtype)
        j = indices[grid(1)]
        if j >= 0:
            s[j] = x[j]
        syncthreads()
        if j >= 0:
            y[j] = s[j]
"""
ACCUMULATE = f"""
    def accumulate(indices, x, y):
        s = shared.array({WORDS}, x.dtype)
        j = indices[grid(1)]
        if j >= 0:
            s[j] = 0
        syncthreads()
        if j >= 0:
            atomic.add(y, j, atomic.add(s, j, x[j]))
"""
# A thread of a %%simt kernel moves at most 8 bytes at once, so 16-byte patterns need C++.
MOVE_16 = f"""
extern "C" __global__ void move(const int* indices, const uint4* x, uint4* y) {{
  __shared__ uint4 s[{WORDS}];
  int j = indices[32 * blockIdx.x + threadIdx.x];
  if (j >= 0) s[j] = x[j];
  __syncthreads();
  if (j >= 0) y[j] = s[j];
}}
"""
TRANSPOSE = """
    def transpose(out, x, PADDING: Const[int]):
        s = shared.array((32, 32 + PADDING), x.dtype)
        col, row = threadIdx.x, threadIdx.y
        s[row, col] = x[32 * blockIdx.y + row, 32 * blockIdx.x + col]
        syncthreads()
        out[32 * blockIdx.x + row, 32 * blockIdx.y + col] = s[col, row]
"""
COLUMNS = """
    def columns(out, x):
        col, row = grid(2)
        if row < out.shape[0] and col < out.shape[1]:
            out[row, col] = x[col, row]
"""
COPY = "def copy(z: Partition, x):\n z.store(load_tile_like(x, z))"


@cache
def _simt(source):
    return simt(source, unsafe=True)


def _pattern(indices, lane_bytes, atomic):
    x, y = np.ones((2, WORDS), "u4" if atomic else DTYPES[lane_bytes])
    return _simt(ACCUMULATE if atomic else MOVE)[len(indices) // 32, 32], (np.array(indices, "i4"), x, y)


def _transpose(dtype, padding):
    return _simt(TRANSPOSE)[(2, 2), (32, 32)], (*np.ones((2, 64, 64), dtype), padding)


def _columns(block):
    return _simt(COLUMNS)[(8, 8), block], (np.ones((30, 37), "f4"), np.ones((37, 30), "f4"))


def _copy(dtype, shape, tile_shape, view=...):
    z, x = np.ones(shape, dtype)[view], np.ones(shape, dtype)[view]
    return tile(COPY).options(warps=1), (pg.partition(z, tile_shape), x)


# Whole kernels of several warps and blocks, indexed as people write them.
KERNELS = {
    "transpose f32": lambda: _transpose("f4", 0),
    "transpose f32, padded": lambda: _transpose("f4", 1),
    "transpose f16, padded": lambda: _transpose("f2", 1),
    "transpose f64": lambda: _transpose("f8", 0),
    "transpose f64, padded": lambda: _transpose("f8", 1),
    "columns, blocks of 16 x 4": lambda: _columns((16, 4)),
    "columns, blocks of 5 x 7": lambda: _columns((5, 7)),
    "tiles, 2 bytes a lane": lambda: _copy("u1", 256, 64),
    "tiles, 8 bytes a lane": lambda: _copy("f4", 256, 64),
    "tiles, 16 bytes a lane, u8": lambda: _copy("u1", 2048, 1024),
    "tiles, 16 bytes a lane, f16": lambda: _copy("f2", 1024, 256),
    "tiles, 16 bytes a lane, f32": lambda: _copy("f4", 1024, 256),
    "tiles, 16 bytes a lane, f64": lambda: _copy("f8", 1024, 256),
    "tiles, 16 bytes a lane, a partial warp": lambda: _copy("f4", 200, 128),
    "tiles, 16 bytes a lane, a vector across the edge": lambda: _copy("f4", 203, 128),
    "tiles, 16 bytes a lane, rows of 16 bytes": lambda: _copy("f4", (32, 16), (32, 4)),
    "tiles, 16 bytes a lane, rows of 64 bytes": lambda: _copy("f4", (16, 48), (8, 16)),
    "tiles, 16 bytes a lane, rows across sectors": lambda: _copy("f4", (16, 20), (8, 16)),
    "tiles, unaligned rows": lambda: _copy("f4", (16, 19), (8, 16)),
    "tiles, every other element": lambda: _copy("f4", 512, 128, np.s_[::2]),
}


def launch_of(case):
    """The kernel and the arguments behind a reading."""
    if "indices" in case:
        return _pattern(case["indices"], case["bytes"], case.get("atomic"))
    return KERNELS[case["name"]]()
