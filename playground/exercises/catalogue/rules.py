"""Lessons 12 and 13: ownership, lazy launches, races and proofs."""

from __future__ import annotations

from typing import Any

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise
from playground.ir.types import Array, ceil_div

from .shared import in_pieces, one_vector, output


def _blurred(x: Array) -> Array:
    return np.convolve(x, [0.5, 0.5])[1:]


def _shuffled(n: int) -> dict[str, Any]:
    order = np.argsort(distinct(n)).astype("i4")
    return dict(**one_vector(n), order=order, inverse=np.argsort(order).astype("i4"))


EXERCISES = [
    Exercise(
        "row_range",
        "A block can own a piece of each of two outputs. Make `low[r]` the least element of row `r` of `x`, "
        "and `high[r]` the largest. A block takes 8 rows of 16 elements, and may read them once.",
        arguments=lambda rows: dict(low=output(rows), high=output(rows), x=distinct((rows, 16))),
        expected=lambda x: dict(low=x.min(axis=1), high=x.max(axis=1)),
        sizes=[8, 27],
        tile=8,
        budget=lambda rows: dict(reads=rows * 16),
        hints=[
            "A `Partition` takes no index: `high.store(…)` can reach only this block's piece.",
            "`x` is a `Tensor`, which every block may read. Load the rows into a variable, and use it twice.",
        ],
        starter="""
            %%tile exercises.check(row_range)
            def row_range(low: Partition[f32], high: Partition[f32], x: Tensor[f32]):
                low.store(min(load(x, (bid(0), 0), (8, 16)), axis=1))
                # And high?
        """,
        lesson=12,
    ),
    Exercise(
        "blur_twice",
        "`blur` averages each element with the next. `blur_twice` should apply it two times and leave `x` as "
        "it is, but its second launch is refused. Fix `blur_twice`, and leave the kernel alone.",
        arguments=one_vector,
        expected=lambda x: _blurred(_blurred(x)),
        sizes=[7, 203],
        hints=[
            "Block 0 reads the first element of block 1's piece. Has block 1 overwritten it by then?",
            "Blocks run in any order, so an array cannot be both the output and an input. Add a temporary.",
        ],
        starter="""
            @pg.tile
            def blur(out, x):
                following = load_at(x, bid(0) * 64 + 1, 64)  # The 64 elements from that offset on.
                out.store((load_tile_like(x, out) + following) / 2)


            def blur_twice(out, x):
                blur(pg.partition(out, 64), x)
                blur(pg.partition(out, 64), out)


            exercises.check(blur_twice)
        """,
        lesson=12,
    ),
    Exercise(
        "lazy_chain",
        "`lazy_chain` should make `out` equal to `4 * x`, by doubling twice. It records the first "
        "launch, and nothing happens. Record the second, on the result of the first, and make both run.",
        arguments=one_vector,
        expected=lambda x: 4 * x,
        sizes=[7, 203],
        hints=[
            "An op can be an argument of another `lazy` call. `once` stands for the first one's output.",
            "Recording runs nothing. `sync()` on the last op runs it, and all that it needs.",
        ],
        starter="""
            @pg.tile
            def doubling(out, x):
                out.store(2 * load_tile_like(x, out))


            def lazy_chain(out, x):
                between = pg.zeros(x.size)
                once = doubling.lazy(between.partition(64), x).first().unpartition()
                print(once)  # Now double that, into pg.partition(out, 64).


            exercises.check(lazy_chain)
        """,
        lesson=12,
    ),
    Exercise(
        "count_positive",
        "Add to `count[0]` how many elements of `x` are above 0. Somebody silenced the race with `unsafe`, "
        "which did not make it go away. Fix it.",
        arguments=lambda n: dict(count=np.zeros(1, "i4"), x=distinct(n, between=(-1, 2))),
        expected=lambda count, x: count + np.sum(x > 0),
        sizes=[7, 1003],
        block=64,
        grid=lambda n: ceil_div(n, 64),
        allow_unsafe=False,
        hints=[
            "`unsafe` only stops the proof from looking. The threads still overwrite each other's sums.",
            "Many threads may update one element if they all do it atomically. That needs no opt-out.",
        ],
        starter="""
            %%simt exercises.check(count_positive)
            def count_positive(count, x):
                i = grid(1)
                if i < x.size and x[i] > 0:
                    with unsafe():
                        count[0] += 1
        """,
        lesson=13,
    ),
    Exercise(
        "prefix_sums",
        "Each block of 64 threads computes the running sum of its piece of `x`. Every number is right, in "
        "every run on the simulator, and the kernel races. Fix it, and drop `--unsafe`.",
        arguments=one_vector,
        expected=lambda x: np.concatenate([piece.cumsum() for piece in in_pieces(x, 64)]),
        sizes=[64, 203],
        block=64,
        allow_unsafe=False,
        hints=[
            "In one iteration, thread 1 reads `sums[0]` and writes `sums[1]`. What does thread 2 read?",
            "Split each iteration in two: first every thread reads into a variable, and then they write.",
            "That takes two barriers in each iteration, and neither may be under the `if`.",
        ],
        starter="""
            %%simt --unsafe exercises.check(prefix_sums)
            def prefix_sums(out, x):
                i, t = grid(1), threadIdx.x
                sums = shared.array(64, f32)
                sums[t] = x[i] if i < x.size else 0.0
                for distance in (1, 2, 4, 8, 16, 32):
                    syncthreads()
                    if t >= distance:
                        sums[t] += sums[t - distance]
                if i < out.size:
                    out[i] = sums[t]
        """,
        lesson=13,
    ),
    Exercise(
        "unshuffle",
        "`x[i]` belongs in `out[order[i]]`, and `inverse` undoes `order`: `inverse[order[i]]` is `i`. This "
        "kernel does not race, but that cannot be proved. Write one that is proved, without `unsafe`.",
        arguments=_shuffled,
        expected=lambda x, inverse: x[inverse],
        sizes=[7, 203],
        block=64,
        allow_unsafe=False,
        hints=[
            "The proof does not know what is in `order`. If a number came twice, two threads would collide.",
            "Reads cannot collide. Let each thread write `out[i]`, and fetch what belongs there.",
        ],
        starter="""
            %%simt exercises.check(unshuffle)
            def unshuffle(out, x, order, inverse):
                i = grid(1)
                if i < x.size:
                    out[order[i]] = x[i]
        """,
        lesson=13,
    ),
]
