"""Lesson 14: the two Rust tracks."""

from __future__ import annotations

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise

from .shared import output

EXERCISES = [
    Exercise(
        "rust_relu",
        "In cutile-rs, make `out` equal to `x + y` where that is positive, and 0 elsewhere. Each block "
        "owns 64 elements.",
        arguments=lambda n: dict(out=output(n), x=distinct(n), y=-distinct(n)),
        expected=lambda x, y: np.maximum(x + y, 0),
        sizes=[7, 203],
        tile=64,
        language="rust",
        hints=[
            "Rust does not broadcast a number for you. `constant(0.0f32, out.shape())` is a tile of zeros.",
            "`max_tile(a, b)` takes the larger of two tiles, element by element.",
        ],
        starter="""
            %%tile exercises.check(rust_relu)
            #[cutile::entry()]
            fn rust_relu<const B: i32>(
                out: &mut Tensor<f32, { [B] }>,
                x: &Tensor<f32, { [-1] }>,
                y: &Tensor<f32, { [-1] }>,
            ) {
                let shifted = load_tile_like(x, out) + load_tile_like(y, out);
                out.store(shifted);
            }
        """,
        lesson=14,
    ),
]
