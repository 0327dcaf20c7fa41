"""Lessons 9, 11 and 15: matmul, softmax and attention, all on ragged sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise
from playground.ir.types import Array, ceil_div

from .shared import output

_HEAD = 16


def _matmul(dtype: str = "f4") -> dict[str, Any]:
    return dict(
        arguments=lambda m, n, k: dict(c=output(m, n), a=distinct((m, k), dtype), b=distinct((k, n), dtype)),
        expected=lambda a, b: a @ b,
        sizes=[(16, 16, 16), (19, 37, 50), (35, 9, 21)],
    )


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _scores(rows: int, columns: int) -> dict[str, Any]:
    """Some rows overflow `exp`, and in others a padding of 0 would be the largest."""
    levels = np.linspace(-110, 110, rows, dtype="f4")[:, None]
    return dict(out=output(rows, columns), x=distinct((rows, columns), between=(-3, 3)) + levels)


def _heads(queries: int, keys: int) -> dict[str, Any]:
    q, k, v = (distinct((length, _HEAD), "f2", between=(-1, 1)) for length in (queries, keys, keys))
    return dict(out=output(queries, _HEAD), q=q, k=k, v=v)


EXERCISES = [
    Exercise(
        "matmul_naive",
        "Make `c` equal to `a @ b`, with one thread for each element of `c`. Blocks have 16 by 16 threads. "
        "The matrices need not be square, nor a whole number of blocks.",
        block=(16, 16),
        hints=[
            "`c[row, column]` is the dot product of a row of `a` and a column of `b`.",
            "Guard with the shape of `c`. The loop goes over `a.shape[1]`, which is not an extent of `c`.",
        ],
        starter="""
            %%simt exercises.check(matmul_naive)
            def matmul_naive(c, a, b):
                column, row = grid(2)
                # Add up in a variable, and store it once.
        """,
        lesson=9,
        **_matmul(),
    ),
    Exercise(
        "matmul_shared",
        "This matmul stages 16 by 16 squares in shared memory. It has two bugs, and neither shows when "
        "the matrices are just 16 by 16. Fix both.",
        block=(16, 16),
        budget=lambda m, n, k: dict(reads=m * k * ceil_div(n, 16) + k * n * ceil_div(m, 16)),
        hints=[
            "A square that overhangs `a` or `b` must be filled with something that adds nothing to the sum.",
            (
                "Do not guard the whole body: a thread outside `c` still loads for "
                "the others, and must reach the barriers."
            ),
            (
                "A fast thread starts the next iteration and refills the squares. What if a slow one is "
                "still reading?"
            ),
        ],
        starter="""
            %%simt exercises.check(matmul_shared)
            def matmul_shared(c, a, b):
                tx, ty = threadIdx.x, threadIdx.y
                column, row = grid(2)
                of_a, of_b = shared.array((16, 16), f32), shared.array((16, 16), f32)
                total = 0.0
                for start in range(0, a.shape[1], 16):
                    of_a[ty, tx] = a[row, start + tx]
                    of_b[ty, tx] = b[start + ty, column]
                    syncthreads()
                    for k in range(16):
                        total += of_a[ty, k] * of_b[k, tx]
                if row < c.shape[0] and column < c.shape[1]:
                    c[row, column] = total
        """,
        lesson=9,
        **_matmul(),
    ),
    Exercise(
        "matmul_tiles",
        "Make `c` equal to `a @ b` in tiles of 16 by 16. This kernel takes only the first step along `a`'s "
        "rows. Finish it, for an inner size such as 50.",
        tile=(16, 16),
        hints=[
            "Slide across `a` and down `b`. A tile's index counts tiles, not elements.",
            (
                "50 needs 4 steps, not 3: `cdiv` rounds up. The last tiles overhang, "
                "and what overhangs adds nothing to the sum."
            ),
        ],
        starter="""
            %%tile exercises.check(matmul_tiles)
            def matmul_tiles(c: Partition[f32], a: Tensor[f32], b: Tensor[f32]):
                total = zeros((16, 16))
                total = mma(load(a, (bid(0), 0), (16, 16)), load(b, (0, bid(1)), (16, 16)), total)
                c.store(total)
        """,
        lesson=9,
        **_matmul(),
    ),
    Exercise(
        "row_max",
        "Make `out[r]` the largest element of row `r`. A block takes 4 rows, of up to 64 elements. This "
        "kernel is wrong for some rows. Find out which, and fix it.",
        arguments=lambda rows, columns: _scores(rows, columns) | dict(out=output(rows)),
        expected=lambda x: x.max(axis=1),
        sizes=[(4, 64), (11, 50)],
        tile=4,
        hints=[
            "The wrong answers are all 0, and no element of `x` is. Where does the 0 come from?",
            (
                "A `padding_mode` fills the overhang with real values, which take part in a reduction. "
                "Leave it out, or choose one that can never be the largest."
            ),
        ],
        starter="""
            %%tile exercises.check(row_max)
            def row_max(out: Partition[f32], x: Tensor[f32]):
                rows = load(x, (bid(0), 0), (4, 64), padding_mode="zero")
                out.store(max(rows, axis=1))
        """,
        lesson=11,
    ),
    Exercise(
        "softmax_rows",
        "Make each row of `out` the softmax of the same row of `x`. A block takes 4 rows, of up to 64 "
        "elements. "
        "Some scores are above 100, and some below -100.",
        arguments=_scores,
        expected=_softmax,
        sizes=[(4, 64), (11, 50)],
        tile=(4, 64),
        budget=lambda rows, columns: dict(reads=rows * columns),
        hints=[
            (
                "`exp(100)` is too large for `f32`. Subtracting one number from a "
                "whole row leaves its softmax as it is."
            ),
            "Subtract each row's maximum, with `keepdims=True` so that it broadcasts.",
        ],
        starter="""
            %%tile exercises.check(softmax_rows)
            def softmax_rows(out: Partition[f32], x: Tensor[f32]):
                weights = exp(load_tile_like(x, out))
                out.store(weights / sum(weights, axis=1, keepdims=True))
        """,
        lesson=11,
    ),
    Exercise(
        "online_softmax",
        "A harder one. Now a row is too long for one tile, and this kernel reads it three times: for the "
        "maximum, for the sum, and for the result. Find the first two in one pass.",
        arguments=_scores,
        expected=_softmax,
        sizes=[(2, 64), (5, 203)],
        tile=lambda rows, columns: (1, columns),
        budget=lambda rows, columns: dict(reads=2 * rows * columns),
        hints=[
            "Keep the largest score so far, and the sum of `exp(score - largest)` so far.",
            "When the largest grows, every term already in the sum is too big, and all by the same factor.",
            (
                "That factor is undone by `exp(old_largest - new_largest)`. Apply "
                "it before you add the new terms."
            ),
        ],
        starter="""
            %%tile exercises.check(online_softmax)
            def scores_at(x, step):
                return load(x, (bid(0), step), (1, 32))

            def online_softmax(out: Partition[f32], x: Tensor[f32]):
                steps = cdiv(x.shape[1], 32)
                largest, total = f32(-inf), f32(0)
                for step in range(steps):
                    largest = max(largest, max(scores_at(x, step)))
                for step in range(steps):
                    total += sum(exp(scores_at(x, step) - largest))
                for step in range(steps):
                    out.store(exp(scores_at(x, step) - largest) / total, (0, step))
        """,
        lesson=11,
    ),
    Exercise(
        "matmul_half",
        "`a` and `b` are `f16`, for the tensor cores, and `c` is `f32`. This matmul gives infinities, "
        "though every result fits in `c`. Fix it.",
        tile=(16, 16),
        hints=[
            "The largest `f16` is 65,504. What is the dtype of `total`?",
            "A tensor core multiplies in `f16` but adds in `f32`. An accumulator of `f32` keeps that sum.",
        ],
        starter="""
            %%tile exercises.check(matmul_half)
            def matmul_half(c: Partition[f32], a: Tensor[f16], b: Tensor[f16]):
                total = zeros((16, 16), a.dtype)
                for step in range(cdiv(a.shape[1], 16)):
                    left, right = load(a, (bid(0), step), (16, 16)), load(b, (step, bid(1)), (16, 16))
                    total += left @ right
                c.store(total)
        """,
        lesson=15,
        **_matmul("f2"),
    ),
    Exercise(
        "attention",
        "Make `out` equal to `softmax(q @ k.T) @ v`, taking the keys 16 at a time. This kernel is right only "
        "for exactly 16 keys. It has two bugs: one shows with 48 keys, and the other with 21.",
        arguments=_heads,
        expected=lambda q, k, v: _softmax(q @ k.T) @ v,
        sizes=[(16, 16), (16, 48), (35, 21)],
        tile=(16, _HEAD),
        # The weights are rounded to f16 for the second matmul.
        tolerance=3e-3,
        hints=[
            (
                "When `largest` grows, `total` is scaled down to match. What else "
                "has been summed with the old one?"
            ),
            "With 21 keys, how many steps does the loop take? Which keys does it never read?",
            "`cdiv` rounds up. The last tile of keys then overhangs, and what overhangs gets no weight.",
        ],
        starter="""
            %%tile exercises.check(attention)
            def attention(out: Partition[f32], q: Tensor[f16], k: Tensor[f16], v: Tensor[f16]):
                queries = load_tile_like(q, out)
                largest, total, mixed = full((16, 1), -inf, f32), zeros((16, 1)), zeros((16, 16))
                for step in range(k.shape[0] // 16):
                    scores = mma(queries, load(k, (step, 0), (16, 16)).T, zeros((16, 16)))
                    new_largest = max(largest, max(scores, axis=1, keepdims=True))
                    weights, shrink = exp(scores - new_largest), exp(largest - new_largest)
                    total = total * shrink + sum(weights, axis=1, keepdims=True)
                    mixed = mma(weights.astype(f16), load(v, (step, 0), (16, 16)), mixed)
                    largest = new_largest
                out.store(mixed / total)
        """,
        lesson=15,
    ),
]
