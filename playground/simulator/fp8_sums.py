"""How the H100's wgmma adds up products of 8-bit floats. This model was fitted to its bits.

One instruction adds 32 exact products to the sum so far. It lines all 33 terms up with the one that has the
largest exponent, and cuts each off 13 bits below that exponent. A product's exponent is the sum of its
factors'. Their total is exact, and is cut to 13 bits of fraction again. Both cuts are towards zero.
"""

from __future__ import annotations

import ml_dtypes
import numpy as np

from playground.ir.types import Array

TERMS = 32
_FRACTION_BITS = 13
# Beyond the exponent of any product or sum. A zero has the lower one, so that it is never the largest term.
_NO_EXPONENT, _HUGE_EXPONENT = -60, 60
# This many sums are worked out at a time, so that they stay in the CPU's cache.
_BAND_ELEMENTS = 1 << 16


def _exponents(numbers: Array) -> Array:
    """A subnormal number has the exponent of the smallest normal one."""
    wide = numbers.astype(np.float32)
    lowest = ml_dtypes.finfo(numbers.dtype).minexp  # type: ignore[no-untyped-call]
    exponents = np.clip(np.frexp(wide)[1] - 1, max(lowest, _NO_EXPONENT), _HUGE_EXPONENT)
    return np.where(wide == 0, _NO_EXPONENT, exponents).astype(np.int8)


def add_products(start: Array, a: Array, b: Array) -> Array:
    """`start + a @ b` as one instruction computes it. The three have the same batch axes."""
    a, b, starts = (each.reshape(-1, *each.shape[-2:]) for each in (a, b, start))
    band = max(1, _BAND_ELEMENTS // starts[0].size)
    bands = (slice(first, first + band) for first in range(0, len(a), band))
    return np.concatenate([_add_products(starts[at], a[at], b[at]) for at in bands]).reshape(start.shape)


def _add_products(start: Array, a: Array, b: Array) -> Array:
    left, right, largest = _exponents(a), _exponents(b), _exponents(start)
    for k in range(a.shape[-1]):
        np.maximum(largest, left[:, :, k, None] + right[:, None, k], out=largest)
    scale = np.ldexp(np.float32(1), _FRACTION_BITS - largest.astype(np.int32))
    total, term = np.trunc(start * scale), np.empty_like(scale)
    left, right = a.astype(np.float32), b.astype(np.float32)
    for k in range(a.shape[-1]):
        np.multiply(left[:, :, k, None], right[:, None, k], out=term)
        term *= scale
        total += np.trunc(term, out=term)
    kept = np.uint32(0xFFFFFFFF << 23 - _FRACTION_BITS & 0xFFFFFFFF)
    return np.asarray((total / scale).view(np.uint32) & kept).view(np.float32)
