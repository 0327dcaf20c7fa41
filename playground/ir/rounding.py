"""Float operations that round once, as a GPU's do, where NumPy would round twice.

Rounding to odd takes the neighbour whose last bit is 1, unless the number is exact. That bit remembers that
something was lost, so a later rounding to at least two bits fewer gives what the exact number would.
"""

from __future__ import annotations

import numpy as np

from .types import Array

# Multiplying by this splits a float64 into two halves whose products are exact.
_SPLITTER = 2.0**27 + 1
# An addend this many binary places above a product is the result. One this far below only breaks a tie.
_FAR_ABOVE, _FAR_BELOW = 60, -200
_SMALLEST_EXPONENT = -1074


def _to_odd(nearest: Array, error: Array) -> Array:
    """`nearest + error` rounded to odd. Only the sign of the error matters, and NaN counts as no error."""
    is_inexact = np.abs(error) > 0
    is_too_large = is_inexact & (np.signbit(error) != np.signbit(nearest))
    bits = np.asarray(nearest).view(f"u{nearest.itemsize}")
    return np.asarray((bits - is_too_large) | is_inexact).view(nearest.dtype)


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and what it lacks, by Knuth's TwoSum."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product and what it lacks, by Dekker's method."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@np.errstate(all="ignore")
def odd_float32(values: Array) -> Array:
    """Any numbers as float32, rounded to odd."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # A float64 has no room for the last 11 bits of a large integer.
        shortened = (values >> 11 | (values & 0x7FF != 0)) << 11
        values = np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, shortened)
    exact = values.astype(np.float64)
    nearest = exact.astype(np.float32)
    return _to_odd(nearest, exact - nearest)


@np.errstate(all="ignore")
def odd_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` as float64, rounded to odd, for floats of at most 32 bits. Their product is exact."""
    return _to_odd(*_exact_sum(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)))


@np.errstate(all="ignore")
def multiply_add_float64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation of a fused multiply-add, scaled so that no step overflows."""
    (a_digits, a_exponent), (b_digits, b_exponent), (c_digits, c_exponent) = map(np.frexp, (a, b, c))
    exponent = a_exponent + b_exponent
    lead = c_exponent - exponent
    high, low = _exact_product(a_digits, b_digits)
    total, lost = _exact_sum(np.ldexp(c_digits, np.clip(lead, _FAR_BELOW, _FAR_ABOVE)), high)
    result = _scaled(*_exact_sum(total, _to_odd(*_exact_sum(lost, low))), exponent)
    result = np.where(~np.isfinite(c) | ((lead > _FAR_ABOVE) & (c != 0)), c, result)
    # A product that is zero, infinite or NaN needs no rounding.
    return np.where(np.isfinite(high) & (high != 0), result, a * b + c)


def _scaled(nearest: Array, error: Array, exponent: Array) -> Array:
    """`(nearest + error) * 2**exponent`. A subnormal result is rounded again, and the error breaks a tie."""
    result = np.ldexp(nearest, exponent)
    lost = nearest - np.ldexp(result, -exponent)
    is_tie = (lost != 0) & (np.abs(lost) == np.ldexp(0.5, _SMALLEST_EXPONENT - exponent))
    went_wrong = is_tie & (np.sign(error) == np.sign(lost))
    return np.where(went_wrong, np.nextafter(result, np.copysign(np.inf, lost)), result)
