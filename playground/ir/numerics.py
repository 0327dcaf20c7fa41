"""The meaning of those elementwise ops on which NumPy, C++ and the hardware would disagree."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from . import rounding
from .types import EXTENSION_DTYPES, UNSIGNED, Array, DType, bf16

_EXTENSIONS = [dtype.numpy for dtype in EXTENSION_DTYPES]
_FP8_NAN = np.uint8(0x7F)

# The sign, the exponent and ten bits of fraction.
TF32_BITS = 0xFFFFE000


def convert(values: Array, dtype: DType) -> Array:
    """Integers wrap. A float truncates and saturates on its way to an integer, and NaN gives 0."""
    if values.dtype == dtype.numpy:
        return values
    if values.dtype in _EXTENSIONS:
        values = values.astype(np.float32)
    elif dtype in EXTENSION_DTYPES and values.dtype != np.float32:
        values = rounding.odd_float32(values)
    if dtype.is_fp8:
        # As cvt.rn.satfinite does. ml_dtypes would overflow to NaN or infinity, and keep the sign of a NaN.
        rounded = np.asarray(np.clip(values, dtype.lowest, dtype.highest)).astype(dtype.numpy)
        return np.where(np.isnan(values), _FP8_NAN, rounded.view(np.uint8)).view(dtype.numpy)
    if values.dtype.kind != "f" or not dtype.is_integer:
        return values.astype(dtype.numpy)
    wide = values.astype(np.float64)
    too_high = wide >= float(dtype.highest)
    inside = np.where(too_high | np.isnan(wide), 0.0, np.maximum(wide, float(dtype.lowest)))
    return np.where(too_high, dtype.numpy.type(dtype.highest), inside.astype(dtype.numpy))


def truncate_to_tf32(values: Array) -> Array:
    return (unsigned(values) & np.uint32(TF32_BITS)).view(np.float32)


def round_to_tf32(values: Array) -> Array:
    """To nearest, ties to even."""
    bits = unsigned(values)
    rounded = (bits + np.uint32(0xFFF) + (bits >> 13 & 1) & np.uint32(TF32_BITS)).view(np.float32)
    return np.where(np.isnan(values), values, rounded)


def unsigned(values: Array) -> Array:
    """The same bits, as unsigned integers."""
    return values.view(UNSIGNED[values.dtype.itemsize].numpy)


def truncating_divide(dividend: Array, divisor: Array) -> Array:
    exact: Array = (dividend - np.fmod(dividend, divisor)) // divisor
    return exact


def power(base: Array, exponent: Array) -> Array:
    """A negative integer exponent gives the true result rounded towards zero."""
    if base.dtype.kind == "f":
        return np.asarray(np.power(base, exponent))
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (base != 1) & (base != -1), base.dtype.type(0), result)


def extreme(choose: Callable[..., Array]) -> Callable[..., Array]:
    """`np.fmin` or `np.fmax`. They return either of two zeros, but to a GPU -0.0 is the smaller."""

    def apply(a: Array, b: Array) -> Array:
        result = choose(a, b)
        if result.all():
            return result
        return np.where(a == b, np.where(np.signbit(a) == (choose is np.fmin), a, b), result)

    return apply


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == np.float64:
        return rounding.multiply_add_float64(a, b, c)
    odd = rounding.odd_multiply_add(a, b, c)
    return convert(odd, bf16) if a.dtype == bf16.numpy else odd.astype(a.dtype)


def count_ones(values: Array) -> Array:
    return np.asarray(np.bitwise_count(unsigned(values))).astype(np.int32)


def leading_zeros(values: Array) -> Array:
    smeared = unsigned(values)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return count_ones(np.asarray(~smeared))


def first_set(values: Array) -> Array:
    bits = unsigned(values)
    return np.where(bits == 0, np.int32(0), count_ones(np.asarray(bits ^ (bits - bits.dtype.type(1)))))


_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def reverse_bits(values: Array) -> Array:
    flat = np.ascontiguousarray(values).reshape(-1)
    return _REVERSED_BYTES[flat.view(np.uint8)].view(values.dtype).byteswap().reshape(values.shape)


def multiply_high(a: Array, b: Array) -> Array:
    wider = object if a.dtype.itemsize == 8 else f"{a.dtype.kind}8"
    return np.asarray((a.astype(wider) * b.astype(wider)) >> 8 * a.dtype.itemsize).astype(a.dtype)


def permute_bytes(low: Array, high: Array, selector: Array) -> Array:
    """Each hexadecimal digit of the selector chooses one of the eight bytes."""
    both = high.astype(np.uint64) << 32 | low.astype(np.uint32)
    digits = selector.astype(np.uint32)
    chosen = ((both >> (digits >> 4 * n & 7) * 8 & 255) << 8 * n for n in range(4))
    return np.asarray(sum(chosen)).astype(low.dtype)


def dot_of_bytes(a: Array, b: Array, total: Array) -> Array:
    """The bytes are signed if the words are."""
    for shift in (0, 8, 16, 24):
        total = total + (a << shift >> 24) * (b << shift >> 24)
    return total


def from_math(
    function: Callable[[float], float], undefined: Callable[[float], float]
) -> Callable[..., Array]:
    """An array version of a function that NumPy lacks. `undefined` answers where `math` raises."""

    def total(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return undefined(x)

    def apply(values: Array) -> Array:
        results = np.fromiter(map(total, values.ravel().tolist()), np.float64, values.size)
        return results.reshape(values.shape).astype(values.dtype)

    return apply


erf = from_math(math.erf, lambda _: math.nan)
erfc = from_math(math.erfc, lambda _: math.nan)
gamma = from_math(math.gamma, lambda x: math.copysign(math.inf, x) if x >= 0 else math.nan)
lgamma = from_math(math.lgamma, lambda _: math.inf)


def _sinpi(x: float) -> float:
    within = math.remainder(x, 2)
    return math.sin(math.pi * math.copysign(min(abs(within), 1 - abs(within)), within))


def _erfinv(x: float) -> float:
    if abs(x) > 0.5:
        return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)
    # Adding 1 loses the digits of a small x, and a step of Newton's method brings them back.
    near = NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2)
    return near - (math.erf(near) - x) * math.sqrt(math.pi) / 2 * math.exp(near * near)


sinpi = from_math(_sinpi, lambda _: math.nan)
cospi = from_math(lambda x: math.sin(math.pi * (0.5 - abs(math.remainder(x, 2)))), lambda _: math.nan)
erfinv = from_math(_erfinv, lambda x: x * math.inf if abs(x) == 1 else math.nan)
normcdf = from_math(lambda x: math.erfc(-x / math.sqrt(2)) / 2, lambda _: math.nan)
normcdfinv = from_math(NormalDist().inv_cdf, lambda x: (x - 0.5) * math.inf if x in (0, 1) else math.nan)


def trip_count(start: Array, stop: Array, step: Array) -> Array:
    """The length of range(start, stop, step)."""
    forward = step > 0
    distance = unsigned(np.where(forward, stop - start, start - stop))
    count = (distance - 1) // unsigned(np.where(forward, step, -step)) + 1
    return np.where(np.where(forward, start < stop, (start > stop) & (step != 0)), count, 0)


def divide_by_reciprocal(x: Array, y: Array) -> Array:
    """x * (1 / y) in f32, with a reciprocal that is rounded but neither overflows nor underflows."""
    fraction, exponent = np.frexp(y)
    quotient: Array = np.ldexp(x.astype(np.float64) * np.reciprocal(fraction), -exponent)
    return quotient.astype(np.float32)
