"""Lessons 6 and 7: shared memory, barriers, reductions and atomics."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise
from playground.ir.types import ceil_div

from .shared import in_pieces, one_vector, output

_BINS = 16


def _sums_of_pieces(length: int, block: int) -> dict[str, Any]:
    return dict(
        arguments=lambda n: dict(out=output(ceil_div(n, length)), x=distinct(n)),
        expected=lambda x: [piece.sum() for piece in in_pieces(x, length)],
        sizes=[2 * block, 1003],
        block=block,
        grid=lambda n: ceil_div(n, block),
        lesson=7,
    )


EXERCISES = [
    Exercise(
        "reverse_blocks",
        "Each block of 64 threads reverses its own piece of `x`. The last piece may be shorter. The numbers "
        "come out right on the simulator, but the kernel is wrong. Fix it.",
        arguments=one_vector,
        expected=lambda x: np.concatenate([piece[::-1] for piece in in_pieces(x, 64)]),
        sizes=[64, 203],
        block=64,
        hints=[
            "Thread 0 reads what thread 63 wrote. What makes it wait until that has happened?",
            (
                "`syncthreads()` waits for the whole block, so every thread must "
                "reach it, even one with no element."
            ),
        ],
        starter="""
            %%simt exercises.check(reverse_blocks)
            def reverse_blocks(out, x):
                t, start = threadIdx.x, blockIdx.x * 64
                length = min(64, x.size - start)
                piece = shared.array(64, f32)
                if t < length:
                    piece[t] = x[start + t]
                if t < length:
                    out[start + t] = piece[length - 1 - t]
        """,
        lesson=6,
    ),
    Exercise(
        "smooth",
        "Make `out[i]` equal to `x[i - 1] + x[i] + x[i + 1]`, with 0 beyond the ends. A block of 64 threads "
        "needs only 66 elements: read each of them once, into shared memory.",
        arguments=one_vector,
        expected=lambda x: np.convolve(x, [1, 1, 1])[1:-1],
        sizes=[7, 128, 203],
        block=64,
        budget=lambda n: dict(reads=n + 2 * ceil_div(n, 64)),
        hints=[
            "Declare `shared.array(66, f32)`. Thread `t` fills slot `t + 1`, with 0 if it has no element.",
            "Slots 0 and 65 are the halo, from the neighbouring blocks' pieces. Let one thread fill each.",
            "After a barrier, thread `t` adds up the slots `t`, `t + 1` and `t + 2`.",
        ],
        starter="""
            %%simt exercises.check(smooth)
            def x_or_zero(x, i):
                return x[i] if 0 <= i < x.size else 0.0

            def smooth(out, x):
                i = grid(1)
                if i < out.size:
                    out[i] = x_or_zero(x, i - 1) + x[i] + x_or_zero(x, i + 1)
        """,
        lesson=6,
    ),
    Exercise(
        "differences",
        "Make `out[i]` equal to `x[i] - x[first]`, where `first` is the first index of the block of 64 "
        "that holds `i`. This kernel works only if every block is full. Fix it.",
        arguments=one_vector,
        expected=lambda x: np.concatenate([piece - piece[0] for piece in in_pieces(x, 64)]),
        sizes=[128, 203],
        block=64,
        budget=lambda n: dict(reads=n),
        hints=[
            "In the last block, which threads reach the barrier?",
            "Split the `if` in two, and put the barrier between them.",
        ],
        starter="""
            %%simt exercises.check(differences)
            def differences(out, x):
                i, t = grid(1), threadIdx.x
                piece = shared.array(64, f32)
                if i < x.size:
                    piece[t] = x[i]
                    syncthreads()
                    out[i] = piece[t] - piece[0]
        """,
        lesson=6,
    ),
    Exercise(
        "block_sums",
        "Make `out[b]` the sum of the 64 elements of block `b`. Add them as a tree: 32 threads add a pair "
        "each, then 16, and so on. The last block may have fewer elements.",
        # Any tree fits in these passes, and one thread that adds all 64 does not.
        budget=lambda n: dict(reads=n, writes=ceil_div(n, 64), passes=48 * ceil_div(n, 64)),
        hints=[
            (
                "Keep a `stride` that starts at 32 and halves. Threads below it add "
                "`partial[t + stride]` to their own."
            ),
            "Each iteration reads what other threads wrote in the one before, so each ends with a barrier.",
            "The barrier goes inside the loop, but outside the `if`.",
        ],
        starter="""
            %%simt exercises.check(block_sums)
            def block_sums(out, x):
                i, t = grid(1), threadIdx.x
                partial = shared.array(64, f32)
                partial[t] = x[i] if i < x.size else 0.0
                syncthreads()
                # Fold the upper half onto the lower, until partial[0] has it all.
                if t == 0:
                    out[blockIdx.x] = partial[0]
        """,
        **_sums_of_pieces(64, block=64),
    ),
    Exercise(
        "dot_product",
        "Add the dot product of `x` and `y` to `total[0]`. This kernel is right, but all its threads queue "
        "at one address. Let each block of 64 threads write only once.",
        arguments=lambda n: dict(total=np.zeros(1, "f4"), x=distinct(n), y=distinct(n, between=(1, 2))),
        expected=lambda total, x, y: total + x @ y,
        sizes=[7, 128, 1003],
        block=64,
        grid=lambda n: ceil_div(n, 64),
        budget=lambda n: dict(writes=ceil_div(n, 64)),
        hints=[
            "Add up inside the block first, with a tree or with `block_reduce(value)`.",
            "Every thread must take part in that, so one with no element contributes 0.",
            (
                "Then thread 0 adds the block's sum. Blocks cannot wait for each "
                "other, so this is still an atomic."
            ),
        ],
        starter="""
            %%simt exercises.check(dot_product)
            def dot_product(total, x, y):
                i = grid(1)
                if i < x.size:
                    atomic.add(total, 0, x[i] * y[i])
        """,
        lesson=7,
    ),
    Exercise(
        "histogram",
        "`bins` holds numbers from 0 to 15. Add to `counts[b]` how often `b` is among them. This kernel "
        "loses counts. Fix it.",
        arguments=lambda n: dict(counts=np.zeros(_BINS, "i4"), bins=distinct(n, "i4", (0, 127)) ** 2 // 1009),
        expected=lambda counts, bins: counts + np.bincount(bins, minlength=_BINS),
        sizes=[50, 1003],
        block=64,
        grid=lambda n: ceil_div(n, 64),
        hints=[
            "`+=` reads, adds and writes. What if two threads both read before either writes?",
            "`atomic.add(array, index, amount)` does the three as one step.",
        ],
        starter="""
            %%simt exercises.check(histogram)
            def histogram(counts, bins):
                i = grid(1)
                if i < bins.size:
                    counts[bins[i]] += 1
        """,
        lesson=7,
    ),
    Exercise(
        "warp_sums",
        "Make `out[w]` the sum of the 32 elements of warp `w`, with shuffles and no shared memory. Blocks "
        "have 64 threads, and `x` may end in the middle of a warp.",
        budget=lambda n: dict(reads=n, writes=ceil_div(n, 32), passes=0),
        hints=[
            "`shfl_down_sync(0xFFFFFFFF, value, d)` gives the `value` of the lane that is `d` higher.",
            "Add that to your own for `d` of 16, 8, 4, 2 and 1. Lane 0 then has the sum.",
            "All 32 lanes must shuffle, so the loop stands outside any guard.",
        ],
        starter="""
            %%simt exercises.check(warp_sums)
            def warp_sums(out, x):
                i = grid(1)
                value = x[i] if i < x.size else 0.0
                # Gather the warp's values in lane 0.
                if laneid == 0 and i < x.size:
                    out[i // 32] = value
        """,
        **_sums_of_pieces(32, block=64),
    ),
]
