"""Seeded random kernels on ragged tiles, against NumPy on arrays that have no overhang at all.

PLAYGROUND_RANDOM_PROGRAMS sets how many there are.
"""

import os
import random

import numpy as np
import pytest

from support import run, run_lowered, tile

PROGRAMS = int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "30"))
NUMPY = {"where": np.where, "minimum": np.minimum, "maximum": np.maximum, "cumsum": np.cumsum, "abs": np.abs}


def expression(rng, depth, crosses_columns):
    """Of the tiles x and y, the row w and the indices of rows and columns. It has the shape of x."""
    if depth == 0:
        return rng.choice(["x", "y", "(x + w)", "(y - rows)", "(x + columns)", "(x * w)"])
    a, b, c = (expression(rng, rng.randrange(depth), crosses_columns) for _ in range(3))
    axis = rng.randrange(2) if crosses_columns else 0
    reduction = rng.choice(["sum", "max", "min"])
    return rng.choice(
        [
            f"({a} {rng.choice('+-*^&|')} {b})",
            f"({a} {rng.choice('+-*')} {rng.randint(1, 5)})",
            f"{rng.choice(['minimum', 'maximum'])}({a}, {b})",
            f"(1000 // (abs({a} % 7) + 1))",
            f"where({a} > 1, {b}, {rng.choice([c, '3'])})",
            f"where(columns % 3 == 0, {a}, 4)",
            f"where(rows >= 1, {a}, {b})",
            f"({a} - {b}.{reduction}({axis}, keepdims=True))",
            f"({a} + {b}.T.{reduction}({1 - axis}, keepdims=True).T)",
            f"({a} + {b}.arg{rng.choice(['min', 'max'])}({axis}, keepdims=True))",
            f"cumsum({a}, {axis})",
            *[f"(({a} % 4) @ ({b} % 4).T @ ({c} % 4))"] * crosses_columns,
        ]
    )


def evaluated(text, x, y, w):
    rows, columns = np.indices(x.shape, sparse=True)
    return eval(text, NUMPY | {"x": x, "y": y, "w": w, "rows": rows, "columns": columns})


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_ragged_kernel_gives_numpys_answer(backend, seed):
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    height, width, is_loop = rng.choice([2, 4, 8]), rng.choice([4, 16, 64]), rng.random() < 0.5
    shape = rng.randint(1, height), rng.randint(1, 3 * width if is_loop else width)
    x, y, w = (generator.integers(-9, 10, size) for size in (shape, shape, shape[1]))
    text = expression(rng, 3, crosses_columns=not is_loop)
    combine, start, update = rng.choice(
        [("sum", 0, "acc + {}"), ("max", -(2**62), "maximum({}, acc)"), ("min", 2**62, "minimum(acc, {})")]
    )
    last = rng.choice(["sum", "max", "min"])
    kernel = tile(f"""
        def k(out, xs, ys, ws):
            acc = full(({height}, {width}), {start}, i64)
            for j in range(cdiv(xs.shape[1], {width})):
                x, y = load(xs, (0, j), acc.shape), load(ys, (0, j), acc.shape)
                w = load(ws, j, {width})
                rows, columns = arange({height})[:, None], j * {width} + arange({width})
                acc = {update.format(text) if is_loop else text}
            out[0] = acc.{combine}(1).{last}()
    """)[1]
    expected = getattr(getattr(evaluated(text, x, y, w), combine)(1), last)()
    for launch in (lambda *args: run(*args, targets=()), run_lowered):
        out = np.zeros(1, "i8")
        launch(kernel, out, x, y, w)
        assert out[0] == expected, text
