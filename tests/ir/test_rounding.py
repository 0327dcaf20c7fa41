"""A fused multiply-add and a conversion round once. The reference is arithmetic on fractions."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from support import run, simt

BF16 = ml_dtypes.bfloat16
COUNT = 1024


def rounded(exact, dtype):
    """To the nearest, and a tie to the even one."""
    limits = ml_dtypes.finfo(dtype)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    nearest = round(size / unit) * unit
    magnitude = math.inf if nearest >= Fraction(2) ** limits.maxexp else float(nearest)
    return -magnitude if exact < 0 else magnitude


def fused(a, b, c, dtype):
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    return rounded(Fraction(a) * Fraction(b) + Fraction(c), dtype) if math.isfinite(c) else c


def hard_triples(dtype, count, seed=0):
    """Products that lie on or near a tie, addends that cancel or break the tie, and the limits."""
    generator, limits = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    digits, lowest = limits.nmant + 1, limits.minexp - limits.nmant

    def numbers(exponents, lengths):
        whole = generator.integers(1 << lengths - 1, 1 << lengths) | 1
        return np.ldexp(whole * generator.choice([-1.0, 1.0], count), exponents - lengths).astype(dtype)

    def near(*centres):
        return generator.choice(centres, count) + generator.integers(-3, 4, count)

    def lengths():
        return np.clip(near(2, digits // 2 + 1, digits), 1, digits)

    product = near(0, 0, lowest, limits.minexp, limits.minexp, limits.maxexp)
    a, b = numbers(product // 2, lengths()), numbers(product - product // 2, lengths())
    c = numbers(product + near(0, digits, -digits, -2 * digits, -5 * digits, 2 * digits), lengths())
    c = np.where(generator.random(count) < 0.2, -(a * b), c)
    specials = [
        0,
        -0.0,
        1,
        -1,
        math.inf,
        -math.inf,
        math.nan,
        limits.max,
        -limits.max,
        limits.smallest_subnormal,
    ]
    return np.concatenate([np.stack([a, b, c], 1), np.array([*itertools.product(specials, repeat=3)], dtype)])


def assert_same(found, expected):
    found, expected = found.astype("f8"), np.array(expected)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, BF16])
def test_a_fused_multiply_add_rounds_once(dtype, backend):
    with np.errstate(all="ignore"):
        triples = hard_triples(dtype, 6000)
    out = np.zeros(len(triples), dtype)
    kernel = simt("def k(out, x):\n i = grid(1)\n if i < out.size: out[i] = fma(x[i, 0], x[i, 1], x[i, 2])")
    run(kernel.forall(out.size), out, triples, targets=("sm_75", "sm_90"))
    assert_same(out, [fused(*triple, dtype) for triple in triples.astype("f8").tolist()])


@pytest.mark.parametrize("target", [BF16, np.float16, np.float32])
@pytest.mark.parametrize("source", ["f8", "i8", "u8", "i4", "u4"])
def test_a_conversion_rounds_once(source, target, backend):
    """Each number lies on a tie of the target, or as near to one as the source allows."""
    generator, digits = np.random.default_rng(0), ml_dtypes.finfo(target).nmant + 1
    ties = generator.integers(1 << digits, 2 << digits, COUNT) | 1
    nudges, signs = generator.integers(-1, 2, COUNT), generator.choice([-1, 1], COUNT)
    if source == "f8":
        on_ties = np.ldexp(ties * signs, generator.integers(-170, 130, COUNT))
        x = on_ties + nudges * np.spacing(on_ties)
    else:
        shifts = generator.integers(0, np.iinfo(source).bits - digits, COUNT)
        x = (((ties.astype("u8") << shifts.astype("u8")).view("i8") + nudges) * signs).astype(source)
    out = np.zeros(COUNT, target)
    run(simt("def k(out, x):\n out[grid(1)] = x[grid(1)]")[1, COUNT], out, x, targets=("sm_75", "sm_90"))
    assert_same(out, [rounded(Fraction(number), target) for number in x.tolist()])
