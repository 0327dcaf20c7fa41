"""Lesson 14: the two Rust tracks."""

from __future__ import annotations

import numpy as np

from playground.exercises.data import distinct
from playground.exercises.exercise import Exercise

from .shared import output

EXERCISES = [
    Exercise(
        "rust_axpy",
        "In cuda-oxide, make `out` equal to `a * x + y`, with blocks of 64 threads. The kernel is only half "
        "written, and reads `x` where it should not.",
        arguments=lambda n: dict(a=2.5, x=distinct(n), y=distinct(n), out=output(n)),
        expected=lambda a, x, y: dict(out=a * x + y),
        sizes=[128, 203],
        block=64,
        language="rust",
        hints=[
            "`get_mut` gives `None` to a thread that has no element, so the `if let` is the guard.",
            "Only `out` is guarded by it so far. Move the read of `x` inside, and add `y[i]`.",
        ],
        starter="""
            %%simt exercises.check(rust_axpy)
            #[kernel]
            pub fn rust_axpy(a: f32, x: &[f32], y: &[f32], mut out: DisjointSlice<f32>) {
                let index = thread::index_1d();
                let i = index.get();
                let scaled = a * x[i];
                if let Some(element) = out.get_mut(index) {
                    *element = scaled;
                }
            }
        """,
        lesson=14,
    ),
    Exercise(
        "rust_neighbours",
        "Each block of 64 threads moves its piece of `x` one place to the left, and the first element goes "
        "to the end. Lengths are whole blocks. Rust lets this through because it says `unsafe`. Fix it.",
        arguments=lambda n: dict(x=distinct(n), out=output(n)),
        expected=lambda x: dict(out=np.roll(x.reshape(-1, 64), -1, axis=1).ravel()),
        sizes=[64, 192],
        block=64,
        language="rust",
        hints=[
            "Rust's types keep threads apart in `out`, but say nothing about shared memory.",
            "The barrier is `thread::sync_threads()`. Every thread must reach it.",
        ],
        starter="""
            %%simt exercises.check(rust_neighbours)
            #[kernel]
            pub fn rust_neighbours(x: &[f32], mut out: DisjointSlice<f32>) {
                static mut PIECE: SharedArray<f32, 64> = SharedArray::UNINIT;
                let index = thread::index_1d();
                let t = thread::threadIdx_x() as usize;
                unsafe { PIECE[t] = x[index.get()]; }
                if let Some(element) = out.get_mut(index) {
                    *element = unsafe { PIECE[(t + 1) % 64] };
                }
            }
        """,
        lesson=14,
    ),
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
                let shifted = x.load_like(out) + y.load_like(out);
                out.store(shifted);
            }
        """,
        lesson=14,
    ),
]
