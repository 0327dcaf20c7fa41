"""Lessons 4, 5, 8 and 10: sectors, fusion, banks, and what the compiler leaves as it was written."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise
from playground.ir.types import ceil_div

from .shared import blocks_over, one_vector, output, two_vectors

_FLOATS_A_SECTOR = 8


def _transposition(side: int, block_rows: int | None = None) -> dict[str, Any]:
    return dict(
        arguments=lambda rows, columns: dict(out=output(columns, rows), x=distinct((rows, columns))),
        expected=lambda x: x.T,
        # Each row is a whole number of sectors, so that the budget can be the ideal count.
        sizes=[(8, 24), (72, 40), (40, 104)],
        block=(side, block_rows or side),
        grid=lambda rows, columns: blocks_over(rows, columns, side),
        lesson=8,
    )


def _once_in_and_out(*shape: int) -> int:
    """The sectors of reading an array and writing one like it."""
    return 2 * ceil_div(int(np.prod(shape)), _FLOATS_A_SECTOR)


def _far_apart(n: int) -> dict[str, Any]:
    low = distinct(n, "i4", between=(0, 2_000_000_000))
    return dict(out=np.empty(n, "i4"), low=low, high=low + distinct(n, "i4"))


EXERCISES = [
    Exercise(
        "interleaved_copy",
        "Each thread copies 8 elements of `x` to `out`. The copy is right, but it moves 8 times the sectors "
        "that it needs. Assign the elements to the threads in another way.",
        arguments=one_vector,
        expected=lambda x: x,
        sizes=[100, 1024, 2003],
        block=64,
        grid=lambda n: ceil_div(n, 64 * 8),
        budget=lambda n: dict(sectors=_once_in_and_out(n)),
        hints=[
            "In one iteration of the loop, how far apart are the elements that neighbouring threads touch?",
            "Neighbouring threads should touch neighbouring elements, so only `k` may make long jumps.",
            "In iteration `k`, skip `k` times the number of threads, `gridsize(1)`.",
        ],
        starter="""
            %%simt exercises.check(interleaved_copy)
            def interleaved_copy(out, x):
                for k in range(8):
                    i = grid(1) * 8 + k
                    if i < out.size:
                        out[i] = x[i]
        """,
        lesson=4,
    ),
    Exercise(
        "negate_image",
        "Make `out` equal to `-image`. Each block of 32 by 32 threads has one square of the image. The "
        "numbers are right already: meet the budget of sectors.",
        arguments=lambda rows, columns: dict(out=output(rows, columns), image=distinct((rows, columns))),
        expected=lambda image: -image,
        sizes=[(5, 8), (37, 72)],
        block=(32, 32),
        budget=lambda rows, columns: dict(sectors=_once_in_and_out(rows, columns)),
        hints=[
            "The 32 lanes of a warp differ in `threadIdx.x`. Do they lie along a row here, or down a column?",
            "The blocks are where they should be. Only the threads inside them are the wrong way round.",
        ],
        starter="""
            %%simt exercises.check(negate_image)
            def negate_image(out, image):
                row = blockIdx.y * 32 + threadIdx.x
                column = blockIdx.x * 32 + threadIdx.y
                if row < out.shape[0] and column < out.shape[1]:
                    out[row, column] = -image[row, column]
        """,
        lesson=4,
    ),
    Exercise(
        "fused",
        "`fused` computes `abs(x - y)` in two launches, with an array between them. Do it in one, so that "
        "each input is read once and each output is written once.",
        arguments=two_vectors,
        expected=lambda x, y: np.abs(x - y),
        sizes=[7, 1003],
        budget=lambda n: dict(launches=1, reads=2 * n, writes=n),
        hints=[
            "The thread that writes `between[i]` is the only one that reads it.",
            (
                "So that number can stay in a variable, which is a register. Write "
                "one kernel that does both steps."
            ),
        ],
        starter="""
            @pg.simt
            def gaps(out, x, y):
                i = grid(1)
                if i < out.size:
                    out[i] = x[i] - y[i]


            @pg.simt
            def magnitudes(out, x):
                i = grid(1)
                if i < out.size:
                    out[i] = abs(x[i])


            def fused(out, x, y):
                between = np.empty_like(out)
                gaps.forall(out.size)(between, x, y)
                magnitudes.forall(out.size)(out, between)


            exercises.check(fused)
        """,
        lesson=5,
    ),
    Exercise(
        "cubic",
        "Make `out` equal to `x**3 + 2 * x + 1`, with one read and one write of global memory for each "
        "element. The budget counts the accesses as they are written.",
        arguments=lambda n: dict(out=output(n), x=distinct(n, between=(-4, 4))),
        expected=lambda x: x**3 + 2 * x + 1,
        block=64,
        budget=lambda n: dict(reads=n, writes=n),
        hints=[
            "Count the square brackets: each pair is an access to global memory, and `+=` is two.",
            "Read `x[i]` into a variable, and compute the whole result before you store it.",
        ],
        starter="""
            %%simt exercises.check(cubic)
            def cubic(out, x):
                i = grid(1)
                if i < out.size:
                    out[i] = x[i] * x[i] * x[i]
                    out[i] += 2 * x[i]
                    out[i] += 1
        """,
        lesson=5,
    ),
    Exercise(
        "transpose_naive",
        "Make `out` equal to `x.T`, for sizes that the blocks do not divide. Blocks of 16 by 16 threads "
        "cover `x`.",
        hints=[
            "`out` has as many rows as `x` has columns.",
            "The grid covers `x`, so guard with the shape of `x`. Then swap the two indices for `out`.",
        ],
        starter="""
            %%simt exercises.check(transpose_naive)
            def transpose_naive(out, x):
                column, row = grid(2)
                # Move x[row, column] to its place, if there is such an element.
        """,
        **_transposition(16),
    ),
    Exercise(
        "transpose_shared",
        "Transpose again, but write `out` along its rows, as `x` is read. Pass each square through shared "
        "memory. Blocks of 32 by 32 threads cover `x`, and some overhang it.",
        budget=lambda rows, columns: dict(sectors=_once_in_and_out(rows, columns)),
        hints=[
            "Store the element in `square[ty, tx]`. After a barrier, any thread can take any element of it.",
            (
                "In `out`, this block's square starts at row `left` and column "
                "`top`. Let `tx` go along its rows."
            ),
            "The element for `out[left + ty, top + tx]` is `square[tx, ty]`. The write needs its own guard.",
        ],
        starter="""
            %%simt exercises.check(transpose_shared)
            def transpose_shared(out, x):
                tx, ty = threadIdx.x, threadIdx.y
                top, left = blockIdx.y * 32, blockIdx.x * 32
                square = shared.array((32, 32), f32)  # Not used yet.
                if top + ty < x.shape[0] and left + tx < x.shape[1]:
                    out[left + tx, top + ty] = x[top + ty, left + tx]
        """,
        **_transposition(32),
    ),
    Exercise(
        "transpose_padded",
        "This transpose has blocks of 32 by 8 threads, which move four rows each. Its sectors are ideal, but "
        "its reads of shared memory take up to 32 passes. Bring every request down to one.",
        budget=lambda rows, columns: dict(
            sectors=_once_in_and_out(rows, columns),
            passes=rows * ceil_div(columns, 32) + columns * ceil_div(rows, 32),
        ),
        hints=[
            "Word `w` lies in bank `w % 32`. In which banks is one column of `square`?",
            "If each row were one word longer, it would start one bank further on. No index need change.",
        ],
        starter="""
            %%simt exercises.check(transpose_padded)
            def transpose_padded(out, x):
                lane = threadIdx.x
                top, left = blockIdx.y * 32, blockIdx.x * 32
                square = shared.array((32, 32), f32)
                for r in range(threadIdx.y, 32, 8):
                    if top + r < x.shape[0] and left + lane < x.shape[1]:
                        square[r, lane] = x[top + r, left + lane]
                syncthreads()
                for r in range(threadIdx.y, 32, 8):
                    if left + r < out.shape[0] and top + lane < out.shape[1]:
                        out[left + r, top + lane] = square[lane, r]
        """,
        **_transposition(32, block_rows=8),
    ),
    Exercise(
        "midpoint",
        "`out` should be halfway between `low` and `high`, rounded down, where `0 <= low <= high`. The "
        "formula is right in Python, but here it becomes `add.s32`. Fix it.",
        arguments=_far_apart,
        expected=lambda low, high: (low.astype("i8") + high) // 2,
        sizes=[7, 200],
        block=64,
        hints=[
            "Look at the numbers that came out wrong. What is the largest that 32 signed bits can hold?",
            "The answer fits, and so does `high - low`. Only the sum does not.",
            "Start from `low` and go half the distance, or add in 64 bits with `i64(…)`.",
        ],
        starter="""
            %%simt exercises.check(midpoint)
            def midpoint(out, low, high):
                i = grid(1)
                if i < out.size:
                    out[i] = (low[i] + high[i]) // 2
        """,
        lesson=10,
    ),
    Exercise(
        "row_totals",
        "Make `out[r]` the sum of row `r` of `x`, with one thread for each row. As it is written, this loop "
        "stores to global memory in every iteration. Store each total once.",
        arguments=lambda rows, columns: dict(out=output(rows), x=distinct((rows, columns))),
        expected=lambda x: x.sum(axis=1),
        sizes=[(5, 7), (70, 19)],
        block=32,
        budget=lambda rows, columns: dict(reads=rows * columns, writes=rows),
        hints=[
            "`out[r] += …` is a load, an add and a store.",
            "A plain variable lives in a register. Add up there, and write `out[r]` after the loop.",
        ],
        starter="""
            %%simt exercises.check(row_totals)
            def row_totals(out, x):
                r = grid(1)
                if r < out.size:
                    out[r] = 0
                    for c in range(x.shape[1]):
                        out[r] += x[r, c]
        """,
        lesson=10,
    ),
]
