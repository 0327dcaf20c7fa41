"""Seeded random tile programs give NumPy's answer at the tile stage, once lowered, and on a GPU.

All values are integers, so the comparison is exact. PLAYGROUND_RANDOM_PROGRAMS sets how many run.
"""

import os
import random

import numpy as np
import pytest

import playground as pg
from support import run, run_lowered, tile

COUNT = int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "40"))
BLOCKS = 2
LARGEST = 4096
DTYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}


class Program:
    """Writes a kernel line by line, and works out each tile with NumPy. Axis 0 of those is the block."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.tiles, self.inputs = [], {}, []
        self.load()
        steps = [self.load, self.combine, self.combine, self.reshape, self.permute, self.reduce, self.scan]
        steps += [self.extract, self.cat, self.multiply, self.loop, self.branch]
        steps += [self.divide, self.invariant]
        for _ in range(self.random.randint(3, 9)):
            self.random.choice(steps)(*self.pick())

    def pick(self):
        name = self.random.choice(list(self.tiles)[-3:])
        return name, self.tiles[name], self.random.randrange(self.tiles[name].ndim - 1)

    def define(self, expression, value):
        name = f"t{len(self.tiles)}"
        self.lines.append(f"{name} = {expression}")
        self.tiles[name] = value
        return name

    def shape(self, elements):
        bits = [0] * self.random.randint(1, 3)
        for _ in range(elements.bit_length() - 1):
            bits[self.random.randrange(len(bits))] += 1
        return tuple(1 << count for count in bits)

    def load(self, *_, shape=None, dtype=None):
        shape = shape or self.shape(2 ** self.random.randint(0, 12))
        dtype = dtype or self.random.choice(list(DTYPES.values()))
        # The array is ragged, or not, along each axis.
        extents = [length - self.random.choice([0, 0, self.random.randrange(length)]) for length in shape]
        values = np.random.default_rng(self.random.getrandbits(32)).integers(-3, 4, (BLOCKS, *extents))
        array = values.astype(dtype, order=self.random.choice("CCF"))
        self.inputs.append(array)
        padded = np.pad(
            array, [(0, 0), *((0, length - extent) for length, extent in zip(shape, extents, strict=True))]
        )
        index = ", ".join(["bid(0)"] + ["0"] * len(shape))
        return self.define(
            f"load(x{len(self.inputs) - 1}, ({index}), {(1, *shape)}, padding_mode='zero').reshape({shape})",
            padded,
        )

    def combine(self, name, value, axis):
        def fits(other):
            lengths = zip(value.shape, other.shape, strict=False)
            broadcasts = other.ndim == value.ndim and all(1 in pair or pair[0] == pair[1] for pair in lengths)
            return broadcasts and np.broadcast(value, other).size <= BLOCKS * LARGEST

        others = [other for other, found in self.tiles.items() if other != name and fits(found)]
        narrow = tuple(self.random.choice([1, length]) for length in value.shape[1:])
        other = self.random.choice(others) if others else self.load(shape=narrow)
        symbol, function = self.random.choice([("+", np.add), ("*", np.multiply), ("^", np.bitwise_xor)])
        self.define(f"{name} {symbol} {other}", function(value, self.tiles[other]))

    def reshape(self, name, value, axis):
        shape = self.shape(value[0].size)
        self.define(f"reshape({name}, {shape})", value.reshape(BLOCKS, *shape))

    def permute(self, name, value, axis):
        axes = self.random.sample(range(value.ndim - 1), value.ndim - 1)
        self.define(f"permute({name}, {tuple(axes)})", value.transpose(0, *(axis + 1 for axis in axes)))

    def reduce(self, name, value, axis):
        kind = self.random.choice(["sum", "max", "argmin"])
        reduced = getattr(value, kind)(axis + 1, keepdims=True).astype(
            "i4" if kind == "argmin" or (kind == "sum" and value.itemsize < 4) else value.dtype
        )
        self.define(f"{kind}({name}, axis={axis}, keepdims=True)", reduced)

    def scan(self, name, value, axis):
        flip = (axis + 1,) * self.random.randrange(2)
        scanned = np.flip(np.flip(value, flip).cumsum(axis + 1, dtype=value.dtype), flip)
        self.define(f"cumsum({name}, {axis}, reverse={bool(flip)}).astype({name}.dtype)", scanned)

    def extract(self, name, value, axis):
        parts = [
            self.random.choice([count for count in (1, 2, 4) if count <= length])
            for length in value.shape[1:]
        ]
        shape = tuple(length // count for length, count in zip(value.shape[1:], parts, strict=True))
        index = tuple(map(self.random.randrange, parts))
        cut = [slice(at * length, (at + 1) * length) for at, length in zip(index, shape, strict=True)]
        self.define(f"extract({name}, {index}, {shape})", value[(slice(None), *cut)])

    def cat(self, name, value, axis):
        if value[0].size < LARGEST:
            self.define(f"cat(({name}, ~{name}), {axis})", np.concatenate([value, ~value], axis + 1))

    def multiply(self, name, value, axis):
        depth = min(value[0].size, self.random.choice([4, 16, 32, 64]))
        left = value.reshape(BLOCKS, -1, depth) & 3
        columns = max(1, min(self.random.choice([8, 16, 64]), LARGEST // left.shape[1]))
        dtype, total = self.random.choice(
            [("f16", "f32"), ("f16", "f32"), ("bf16", "f32"), ("tf32", "f32"), ("i8", "i32"), ("f32", "f32")]
        )
        right = self.load(shape=(depth, columns), dtype="f2")
        product = left.astype("i4") @ self.tiles.pop(right).astype("i4")
        operands = f"({name}.reshape(-1, {depth}) & 3).astype({dtype}), {right}.astype({dtype})"
        self.define(f"mma({operands}, zeros({product.shape[1:]}, {total})).astype(i32)", product)

    def loop(self, name, value, axis):
        for _ in range(3):
            value = value * 3 + value.sum(axis + 1, keepdims=True, dtype=value.dtype)
        new = self.define(name, value)
        total = f"sum({new}, {axis}, keepdims=True).astype({new}.dtype)"
        self.lines.append(f"for step in range(3): {new} = {new} * 3 + {total}")

    def divide(self, name, value, axis):
        """By a divisor that many elements share. A float quotient is exact too, so its bits are compared."""
        other = self.load(shape=(*value.shape[1:-1], 1), dtype="i4")
        odd = self.random.choice([1, 7, 7])
        written, divisor = f"({other} * 2 + {odd})", self.tiles[other] * 2 + odd
        symbol, function = self.random.choice([("//", np.floor_divide), ("%", np.mod), ("/", None)])
        if function:
            self.define(
                f"({name}.astype(i32) * 99) {symbol} {written}", function(value.astype("i4") * 99, divisor)
            )
        else:
            quotient = value.astype("i2").astype("f4") / divisor.astype("f4")
            self.define(f"bitcast({name}.astype(i16).astype(f32) / {written}, i32)", quotient.view("i4"))

    def invariant(self, name, value, axis):
        new = self.define(name, value + 2 * (value ^ value.max(axis + 1, keepdims=True)))
        self.lines.append(f"for step in range(2): {new} += {name} ^ max({name}, axis={axis}, keepdims=True)")

    def branch(self, name, value, axis):
        changed = value.copy()
        changed[1] = value[1].cumsum(axis, dtype=value.dtype)
        new = self.define(name, changed)
        self.lines.append(f"if bid(0) == 1: {new} = cumsum({new}, {axis}).astype({new}.dtype)")

    def source(self):
        names = list(self.tiles)[-2:]
        parameters = [f"out{n}: Partition" for n in range(len(names))] + [
            f"x{n}: Tensor" for n in range(len(self.inputs))
        ]
        stores = [f"out{n}.store({name}.reshape(1, -1))" for n, name in enumerate(names)]
        body = "".join(f"    {line}\n" for line in self.lines + stores)
        return f"def k({', '.join(parameters)}):\n{body}", [
            self.tiles[name].reshape(BLOCKS, -1) for name in names
        ]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_tile_program(seed, backend):
    program = Program(seed)
    source, expected = program.source()
    arch = program.random.choice(["sm_75", "sm_80", "sm_90", "sm_90"])
    kernel = tile(source).options(arch=arch, warps=program.random.choice([None, None, 1, 4, 8]))
    # Building every cubin would take most of the time, and a GPU builds them all anyway.
    for launch, extra in ((run, {"targets": (arch,) * (seed % 4 == 0)}), (run_lowered, {})):
        outputs = [np.full_like(array, 99) for array in expected]
        launch(kernel, *(pg.partition(out, (1, out.shape[1])) for out in outputs), *program.inputs, **extra)
        for out, array in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(out, array, err_msg=source)
