"""What the analysis claims of seeded random integer tiles is true of their values, wrapped ones included."""

import random

import numpy as np
import pytest

from playground.analysis.progressions import Progressions
from playground.diagnostics import Source, Span
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.elementwise import meaning
from playground.ir.program import Program
from playground.ir.tile_indices import iota
from playground.ir.types import Type, boolean, i8, i32, i64, u8, u32
from playground.ir.values import Value

SHAPE = (4, 16)
ARITHMETIC = ["add"] * 6 + ["sub", "mul", "mul", "min", "max", "and", "shl", "shr"]
ARITHMETIC += ["floor_div", "floor_mod", "trunc_div", "trunc_mod"]


def builder():
    return IRBuilder(Span(Source("cell", ("k",)), 1, 0, 1), "tile")


def analysed(b, *inputs):
    parameters = {f"p{n}": value for n, value in enumerate(inputs)}
    return Progressions(Program("k", b.span, "tile", "tile", parameters, (), b.region, i32))


def random_tiles(choose, b, scalars):
    tiles = [iota(b, SHAPE, 0), iota(b, SHAPE, 1), b.broadcast(iota(b, SHAPE[1:]), SHAPE)]
    masks = []
    for _ in range(14):
        tile, kind = choose(tiles[-3:]), choose(range(12))
        constant = choose([1, 2, 3, 4, 7, 8, 15, 16, 24, 64, -8, -1, 120, 2**31 - 8])
        other = b.cast(choose([constant, constant, choose(scalars), choose(tiles)]), tile.dtype)
        if kind < 6:
            tiles.append(b.apply(choose(ARITHMETIC), *choose([(tile, other)] * 3 + [(other, tile)])))
        elif kind == 6:
            tiles.append(b.cast(tile, choose([i8, u8, i32, u32, i64])))
        elif kind == 7:
            tiles.append(b.reshape(b.make(ops.Permute, Type(tile.dtype, SHAPE[::-1]), tile, (1, 0)), SHAPE))
        elif kind < 10 or not masks:
            masks.append(
                b.apply(choose(["lt", "le", "gt", "ge", "eq"]), *choose([(tile, other), (other, tile)]))
            )
        elif kind == 10:
            masks.append(b.apply(choose(["and", "or"]), b.apply("not", choose(masks)), choose(masks)))
        else:
            tiles.append(b.select(choose(masks), tile, other))


def evaluated(region, values):
    def get(value):
        known = values[value] if value.constant is None else value.constant
        return np.broadcast_to(np.asarray(known, value.dtype.numpy), value.shape or (1,))

    for op in region:
        match op:
            case ops.Elementwise(result, name, inputs):
                with np.errstate(all="ignore"):
                    values[result] = meaning(name, inputs[-1].dtype, result.dtype)(*map(get, inputs))
            case ops.Iota(result, axis):
                values[result] = np.indices(result.shape)[axis]
            case ops.Broadcast(result, source):
                values[result] = get(source)
            case ops.Reshape(result, source):
                values[result] = get(source).reshape(result.shape)
            case ops.Permute(result, source, axes):
                values[result] = get(source).transpose(axes)
    return {value: get(value).ravel() for value in values if value.shape}


@pytest.mark.parametrize("batch", range(4))
def test_claims_hold(batch):
    claims = 0
    for seed in range(100 * batch, 100 * batch + 100):
        choose, b = random.Random(seed).choice, builder()
        scalars = [Value(Type(i32), multiple_of=multiple) for multiple in (1, 4, 16)]
        random_tiles(choose, b, scalars)
        progressions = analysed(b, *scalars)
        numbers = [choose([-5, 0, 3]), 4 * choose([1, 3, 2**29 - 1]), 16 * choose([1, 7, 2**27 - 1])]
        for tile, elements in evaluated(b.region, dict(zip(scalars, numbers, strict=True))).items():
            (steps, divisor), positions = progressions.of(tile), np.arange(len(elements))
            elements, known = elements.astype(object), 0
            for bit, step in enumerate(steps):
                if step is not None:
                    clear = positions[positions >> bit & 1 == 0]
                    moves = elements[clear + (1 << bit)] * 1 - elements[clear] * 1
                    if tile.dtype is boolean:
                        assert set(moves) <= {0, step}, seed
                    else:
                        assert not any((moves - step) % 2**tile.dtype.bits), seed
                    known, claims = known | 1 << bit, claims + 1
            assert tile.dtype is boolean or not any(elements[positions & known == 0] % divisor), seed
    assert claims > 3000


def test_a_wrap_around_keeps_aligned_runs():
    b, size, start = builder(), Value(Type(i32), multiple_of=4), Value(Type(i32))
    offsets = b.apply("add", b.apply("mul", start, 16), iota(b, (16,)))
    wrapped, inside = b.apply("floor_mod", offsets, size), b.apply("lt", offsets, size)
    progressions = analysed(b, size, start)
    assert progressions.of(offsets) == ((1, 2, 4, 8), 16)
    assert progressions.of(wrapped) == ((1, 2, None, None), 4)
    assert progressions.of(inside).steps == (0, 0, -1, -1)
