"""Seeded random ways of addressing a tile give NumPy's answer at the tile stage, once lowered, and on a GPU.

Each kernel is also run as plain Python, over the NumPy versions of the built-ins below. All values are small
integers, so the comparison is exact. PLAYGROUND_RANDOM_PROGRAMS sets how many run.
"""

import os
import random

import numpy as np
import pytest

from support import run, run_lowered, tile

COUNT = int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "60"))
BLOCKS, STEPS = 2, 4


def _inside(array, indices, mask):
    *indices, mask = np.broadcast_arrays(*(indices if isinstance(indices, tuple) else [indices]), mask)
    for index, extent in zip(indices, array.shape, strict=True):
        mask = mask & (index >= 0) & (index < extent)
    return tuple(index[mask] for index in indices), mask


def gather(array, indices, mask=True, padding_value=0):
    at, mask = _inside(array, indices, mask)
    found = np.broadcast_to(padding_value, mask.shape).astype(array.dtype)
    found[mask] = array[at]
    return found


def scatter(array, indices, value, mask=True):
    at, mask = _inside(array, indices, mask)
    array[at] = value[mask]


def atomic_add(array, indices, value):
    at, mask = _inside(array, indices, True)
    np.add.at(array, at, value[mask])


def _window(offset, shape):
    return np.ix_(*(start + np.arange(n) for start, n in zip(offset, shape, strict=True)))


def load_at(array, offset, shape, padding_mode="zero"):
    return gather(array, _window(offset, shape), padding_value={"zero": 0, "neg_inf": -np.inf}[padding_mode])


IN_NUMPY = {
    **{function.__name__: function for function in (gather, scatter, atomic_add, load_at)},
    "arange": np.arange,
    "zeros": np.zeros,
    "max": np.maximum,
    "f32": "f4",
    "f16": "f2",
    "i64": int,
    "load": lambda x, at, shape, **padding: load_at(x, np.multiply(at, shape), shape, **padding),
    "store_at": lambda array, offset, value: scatter(array, _window(offset, value.shape), value),
    "num_blocks": lambda axis: BLOCKS,
    "mma": lambda a, b, total: total + a.astype("f4") @ b.astype("f4"),
}


class Kernel:
    def __init__(self, seed):
        self.choose = choose = random.Random(seed).choice
        self.numbers = np.random.default_rng(seed)
        self.use = choose(["copy", "copy", "sum", "matmul", "matmul", "converted matmul"])
        is_matmul = "matmul" in self.use
        self.rows, self.columns = (
            (choose([16, 64]), choose([16, 64]))
            if is_matmul
            else choose([(1, 512), (4, 16), (8, 128), (32, 32), (64, 2)])
        )
        self.dtype = "f2" if self.use == "matmul" else choose(["f2", "f2", "f4", "i1", "i4", "f8"])
        self.is_plain = choose([True, True, False])

    def array(self, shape, dtype):
        """Its rows may be ragged or unaligned, and it may be a slice of a wider array."""
        cut, skipped, spare = self.choose([(0, 0, 0), (0, 0, 16), (3, 0, 3), (8, 0, 8)])
        if not self.is_plain:
            cut, skipped, spare = (self.choose([0, 0, 1, 2, 4, 7]) for _ in range(3))
        length = shape[-1] - min(cut, shape[-1] // 8)
        whole = self.numbers.integers(-2, 3, (*shape[:-1], skipped + length + spare)).astype(dtype)
        return whole[..., skipped : skipped + length]

    def shift(self):
        return self.choose([0, 0, 16, -16] if self.is_plain else [0, 1, -1, 2, -4, 8])

    def mask(self, rows, columns):
        limit = self.choose(["n", "16 * n", str(self.columns + 8), f"{rows} + 9"])
        masks = [
            "True",
            "True",
            f"{columns} < {limit}",
            f"{rows} % 3 != 1",
            f"({rows} < n) & ({columns} < {limit})",
        ]
        return self.choose(
            masks if self.is_plain else [*masks, f"{columns} >= {limit}", f"{columns} % 3 == 0"]
        )

    def loaded(self):
        """An expression for the tile at step `k` of block `b`."""
        choose, (rows, columns) = self.choose, (shape := (self.rows, self.columns))
        top, left = f"b * {rows} + {choose([0, -1, 3])}", f"k * {columns} + {self.shift()}"
        down, across = f"({top} + arange({rows})[:, None])", f"({left} + arange({columns})[None, :])"
        picked = f"load(ids, (b,), ({rows},), padding_mode='zero')[:, None]"
        paged = f"(gather(ids, k + arange({rows}) // 4) * 4 + arange({rows}) % 4)[:, None]"
        padding = choose(["0", "0", "0", "1", f"(arange({columns}) % 2).astype(x.dtype)"])
        mode = choose(["zero", "neg_inf"]) if self.use == "sum" and "f" in self.dtype else "zero"
        stride = choose(["x.shape[2]", "64", "16 * n"])
        forms = [
            f"load(x[1], (b, k), {shape}, padding_mode='{mode}')",
            f"load(x[b, 1:], (0, k), {shape}, padding_mode='zero')",
            f"load(x[0, n:, 16:], (0, 0), {shape}, padding_mode='zero')" if columns >= 16 else None,
            f"load(x, (ids[k] & 1, b, k), {(1, *shape)}, padding_mode='zero').reshape({shape})",
            f"load_at(x, (k - 1, {top}, {left}), {(1, *shape)}, padding_mode='{mode}').reshape({shape})",
            f"load_at(x[b], ({top}, {left}), {shape})",
            f"gather(x, (1, {down}, {across}))",
            f"gather(x[b], ({down}, {across}), mask={self.mask(down, across)}, padding_value={padding})",
            f"gather(x, (0, {picked}, {across}), mask={self.mask(down, across)})",
            f"gather(x, (b, {paged}, {across}))",
            f"gather(x, (1, {down} % n, {across} % x.shape[2]))",
            f"gather(flat, {down} * {stride} + {across}, mask={self.mask(down, across)})",
            f"flat[arange({rows})[:, None] * 16 + {choose([0, 3, 8])} * k + arange({columns}) % 16]",
            f"flat[arange({rows})[:, None] * 16 + {choose([0, 3, 8])} * k + arange({columns})]",
            f"gather(flat, moving, mask={self.mask(down, across)})",
            f"gather(x, (1, {down}.T, {across}.T)).T",
        ]
        return choose([form for form in forms if form])

    def stored(self, columns):
        top, left = f"b * {self.rows}", self.shift()
        down, across = f"({top} + arange({self.rows})[:, None])", f"({left} + arange({columns})[None, :])"
        backwards = f"({top} + {self.rows - 1} - arange({self.rows})[:, None])"
        return self.choose(
            [
                f"store_at(y, ({top}, {left}), total)",
                f"scatter(y, ({down}, {across}), total, mask={self.mask(down, across)})",
                f"scatter(y, ({backwards}, {across}), total)",
                f"atomic_add(y, ({down} // 2, {across}), total)",
            ]
        )

    def made(self):
        """The source, and the arguments."""
        choose, rows, columns = self.choose, self.rows, self.columns
        width = choose([16, 64]) if "matmul" in self.use else columns
        weights = f"load(w, (k, 0), {(columns, width)}, padding_mode='zero')"
        step = {
            "copy": "total = t.astype(f32)",
            "sum": "total += max(t.astype(f32), -9)",
            "matmul": f"total = mma(t, {weights}, total)",
            "converted matmul": f"total = mma(t.astype(f16) + 1, {weights}, total)",
        }[self.use]
        outer, inner = choose(["2", "n - 3", "i64(n - 3)"]), choose(["2", "n - 3", "1, -1, -1", "i + 1"])
        nest = [f"for i in range({outer}):", f" for j in range({inner}):", "  k = 2 * i + j"]
        bounds = choose([STEPS, "1, i64(n) - 1, 2", "n - 2, -1, -1", "b, 4, num_blocks(0)", None, None])
        loops = [f"for k in range({bounds}):"] if bounds else nest
        body = [f"t = {self.loaded()}", step, f"moving += {choose([columns, '16 * n'])}"]
        lines = [
            f"b, total = bid(0), zeros({(rows, width)}, f32)",
            f"moving = arange({rows})[:, None] * 32 + arange({columns})[None, :] + {self.shift()}",
            *(["k = 1", *body] if self.use == "copy" else [*loops, *(f"  {line}" for line in body)]),
            "total = total.astype(y.dtype)",
            self.stored(width),
        ]
        source = "def kernel(y, x, flat, w, ids, n):\n" + "".join(f"    {line}\n" for line in lines)
        return source, [
            self.array((BLOCKS * rows, width), choose(["f4", "f4", "f2", "i4"])),
            self.array((2, BLOCKS * rows + 6, STEPS * columns), self.dtype),
            self.array((rows * 64 + 2 * columns,), self.dtype),
            self.array((STEPS * columns, width), "f2"),
            self.numbers.integers(-1, rows, 2 * rows + STEPS).astype(choose(["i4", "i8"])),
            5,
        ]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_accesses(seed, backend):
    made = Kernel(seed)
    source, (y, *inputs) = made.made()
    before, expected = y.copy(), y.copy()
    for block in range(BLOCKS):
        exec(source, names := {**IN_NUMPY, "bid": lambda axis, block=block: block})
        names["kernel"](expected, *inputs)
    arch = made.choose(["sm_75", "sm_80", "sm_90", "sm_90", "sm_90"])
    kernel = tile(source, unsafe=True).options(arch=arch, warps=made.choose([None, None, 1, 4]))[BLOCKS]
    for launch, extra in ((run, {"targets": (arch,) * (seed % 6 == 0)}), (run_lowered, {})):
        y[...] = before
        launch(kernel, y, *inputs, **extra)
        np.testing.assert_array_equal(y, expected, err_msg=source)
