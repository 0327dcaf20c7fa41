"""Lessons 1 to 3: threads, blocks, guards and two dimensions."""

from __future__ import annotations

from typing import Any

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise

from .shared import one_vector, output, two_vectors

_ONE_BLOCK: dict[str, Any] = dict(sizes=[8, 37], block=lambda n: n, lesson=1)


def _two_sides(rows: int, columns: int) -> dict[str, Any]:
    return dict(out=output(rows, columns), a=distinct(rows), b=100 * distinct(columns))


EXERCISES = [
    Exercise(
        "add_ten",
        "Make `out` equal to `x + 10`. There is one block, with one thread for each element.",
        arguments=one_vector,
        expected=lambda x: x + 10,
        hints=[
            "Every thread runs the same code, and only `threadIdx.x` differs between them.",
            "There is no loop to write: thread `i` handles element `i` alone.",
            "Read `x[i]`, add 10, and assign that to `out[i]`.",
        ],
        starter="""
            %%simt exercises.check(add_ten)
            def add_ten(out, x):
                i = threadIdx.x
                # Write this thread's element of out.
        """,
        **_ONE_BLOCK,
    ),
    Exercise(
        "weighted_sum",
        "Make `out` equal to `a * x + y`, where `a` is a number. There is one block, with one thread for "
        "each element.",
        arguments=lambda n: dict(**two_vectors(n), a=2.5),
        expected=lambda x, y, a: a * x + y,
        hints=[
            "Begin as before: find out which thread this is.",
            "`x` and `y` are arrays, and need an index. `a` is the same number for every thread.",
        ],
        starter="""
            %%simt exercises.check(weighted_sum)
            def weighted_sum(out, x, y, a):
                pass  # Which element is this thread's?
        """,
        **_ONE_BLOCK,
    ),
    Exercise(
        "mirror",
        "`out` should be `x` backwards, but this kernel has a bug. Read the report, and fix it.",
        arguments=one_vector,
        expected=lambda x: x[::-1],
        hints=[
            "Work out by hand which element thread 0 reads.",
            "The last element of `x` is not `x[x.size]`.",
        ],
        starter="""
            %%simt exercises.check(mirror)
            def mirror(out, x):
                i = threadIdx.x
                out[i] = x[x.size - i]
        """,
        **_ONE_BLOCK,
    ),
    Exercise(
        "add_blocks",
        "Make `out` equal to `x + y`, with blocks of 64 threads. This kernel is right only for one block.",
        arguments=two_vectors,
        expected=lambda x, y: x + y,
        block=64,
        hints=[
            "`threadIdx.x` starts again from 0 in every block. Which elements does block 1 write?",
            "The blocks before this one have `blockIdx.x * blockDim.x` threads in all.",
        ],
        starter="""
            %%simt exercises.check(add_blocks)
            def add_blocks(out, x, y):
                i = threadIdx.x
                if i < out.size:
                    out[i] = x[i] + y[i]
        """,
        lesson=2,
    ),
    Exercise(
        "square",
        "Make `out` equal to `x * x`, for any length. This kernel's numbers are right, and yet it fails.",
        arguments=one_vector,
        expected=lambda x: x * x,
        sizes=[128, 1000, 7],
        block=64,
        hints=[
            "1,000 elements take 16 blocks of 64 threads. What do the last 24 threads do?",
            "Let a thread work only if its index is below `out.size`.",
        ],
        starter="""
            %%simt exercises.check(square)
            def square(out, x):
                i = blockIdx.x * blockDim.x + threadIdx.x
                out[i] = x[i] * x[i]
        """,
        lesson=2,
    ),
    Exercise(
        "double_all",
        "Make `out` equal to `2 * x`. There are only a few blocks of 64 threads, however long `x` is.",
        arguments=one_vector,
        expected=lambda x: 2 * x,
        sizes=[50, 512, 1003],
        block=64,
        grid=lambda n: 2 + n // 1000,
        hints=[
            "With fewer threads than elements, each thread needs a loop.",
            "Start at the thread's own index, and step by the number of threads in the whole launch.",
            "That number is `gridDim.x * blockDim.x`, or `gridsize(1)`. `range` takes a step.",
        ],
        starter="""
            %%simt exercises.check(double_all)
            def double_all(out, x):
                i = blockIdx.x * blockDim.x + threadIdx.x
                if i < out.size:
                    out[i] = 2 * x[i]
        """,
        lesson=2,
    ),
    Exercise(
        "launch_cubes",
        "This time the launch is yours. The kernel `cubes` is right, but `launch_cubes` leaves some of `out` "
        "unwritten. Launch enough blocks for any length.",
        arguments=one_vector,
        expected=lambda x: x**3,
        sizes=[256, 1000],
        hints=[
            "`1000 // 128` is 7. How many elements do 7 blocks reach?",
            "Round the number of blocks up: the kernel's guard takes care of the spare threads.",
            "`(n + d - 1) // d` divides `n` by `d`, rounding up.",
        ],
        starter="""
            @pg.simt
            def cubes(out, x):
                i = grid(1)
                if i < out.size:
                    out[i] = x[i] * x[i] * x[i]


            def launch_cubes(out, x):
                blocks = out.size // 128
                cubes[blocks, 128](out, x)


            exercises.check(launch_cubes)
        """,
        lesson=2,
    ),
    Exercise(
        "outer_add",
        "Make `out[r, c]` equal to `a[r] + b[c]`, as NumPy's `a[:, None] + b` does. Blocks have 16 by 8 "
        "threads, and x runs along a row.",
        arguments=_two_sides,
        expected=lambda a, b: a[:, None] + b,
        sizes=[(5, 7), (19, 37), (35, 21)],
        block=(16, 8),
        hints=[
            "Find the row as the column is found, but from `.y`.",
            "The blocks overhang two edges, so the guard has two conditions.",
            "`out.shape[0]` counts the rows, and `out.shape[1]` the columns.",
        ],
        starter="""
            %%simt exercises.check(outer_add)
            def outer_add(out, a, b):
                column = blockIdx.x * blockDim.x + threadIdx.x
                # Find the row, guard both, and write one element.
        """,
        lesson=3,
    ),
    Exercise(
        "outer_add_tiles",
        "The same job in tiles: make `out` equal to `a[:, None] + b`. Each block owns 8 by 16 elements.",
        arguments=_two_sides,
        expected=lambda a, b: a[:, None] + b,
        sizes=[(5, 7), (19, 37), (35, 21)],
        tile=(8, 16),
        hints=[
            "This block's piece is number `bid(0)` down and `bid(1)` across. Which tile of `b` goes with it?",
            "`load(b, index, length)` gives a 1-D tile. No guard is needed: a tile may overhang its array.",
            "Tiles broadcast as NumPy arrays do, so the last line is the task's own expression.",
        ],
        starter="""
            %%tile exercises.check(outer_add_tiles)
            def outer_add_tiles(out: Partition[f32], a: Tensor[f32], b: Tensor[f32]):
                rows, columns = out.shape
                from_a = load(a, bid(0), rows)
                out.store(from_a[:, None])  # Add the right tile of b.
        """,
        lesson=3,
    ),
    Exercise(
        "brighten",
        "`out` should be `image + 40`. This kernel works on square images, and on no others. Fix it.",
        arguments=lambda rows, columns: dict(out=output(rows, columns), image=distinct((rows, columns))),
        expected=lambda image: image + 40,
        sizes=[(16, 16), (19, 45), (37, 10)],
        block=(8, 8),
        hints=[
            "The grid is as wide in x as the image has columns. Which of the two does the kernel call x?",
            "`grid(2)` gives x first, but NumPy's order is the row first.",
        ],
        starter="""
            %%simt exercises.check(brighten)
            def brighten(out, image):
                row, column = grid(2)
                if row < out.shape[0] and column < out.shape[1]:
                    out[row, column] = image[row, column] + 40
        """,
        lesson=3,
    ),
]
