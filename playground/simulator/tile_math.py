"""Handlers for reductions, scans, sorts and matmuls of whole tiles."""

from __future__ import annotations

import math

import numpy as np

from playground.ir import ops
from playground.ir.matrix_instructions import FP8_SUM_TERMS
from playground.ir.numerics import convert, round_to_tf32, truncate_to_tf32
from playground.ir.types import Array, f32, next_power_of_two

from .arithmetic import whole
from .fp8_sums import TERMS, add_products
from .machine import Machine, handles

UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

_LARGEST_UNTHREADED_MATMUL = 1 << 18


@handles(ops.Reduce)
def _reduce(m: Machine, op: ops.Reduce) -> None:
    source = whole(m, op.source)
    m[op.result] = UFUNCS[op.combine].reduce(source, axis=op.axis + 2, dtype=source.dtype, keepdims=True)


@handles(ops.Scan)
def _scan(m: Machine, op: ops.Scan) -> None:
    axis, source = op.axis + 2, whole(m, op.source)
    flipped = (axis,) if op.reverse else ()
    scanned = UFUNCS[op.combine].accumulate(np.flip(source, flipped), axis=axis, dtype=source.dtype)
    m[op.result] = np.flip(scanned, flipped)


@handles(ops.Sort)
def _sort(m: Machine, op: ops.Sort) -> None:
    axis, keys = op.axis + 2, np.broadcast_arrays(*(whole(m, key) for key in op.keys))
    if len(keys) == 1:
        ordered = np.sort(keys[0], axis)
    else:
        ordered = np.take_along_axis(keys[-1], np.lexsort(keys[::-1], axis), axis)
    m[op.result] = ordered.take(np.arange(op.result.shape[op.axis]), axis)


@handles(ops.Repack)
def _repack(m: Machine, op: ops.Repack) -> None:
    # The first two axes count the blocks and the threads.
    real = whole(m, op.source)[tuple(map(slice, (None, None, *op.source_lengths)))]
    result = np.zeros(real.shape[:2] + op.result.shape, real.dtype)
    corner = tuple(map(slice, (None, None, *op.result_lengths)))
    result[corner] = real.reshape(real.shape[:2] + op.result_lengths)
    m[op.result] = result


@handles(ops.Element)
def _element(m: Machine, op: ops.Element) -> None:
    source = whole(m, op.source)
    m[op.result] = source.reshape(*source.shape[:2], -1)[:, :, op.position]


def _in_bands(a: Array, b: Array) -> Array:
    """a @ b, a few rows at a time. BLAS gives a larger matmul to several threads, and on a busy machine
    their waiting for each other makes it a hundred times slower."""
    *batch, rows, depth = a.shape
    band = math.gcd(rows, next_power_of_two(_LARGEST_UNTHREADED_MATMUL // (depth * b.shape[-1])))
    product: Array = a.reshape(*batch, rows // band, band, depth) @ b[..., None, :, :]
    return product.reshape(*product.shape[:-3], rows, -1)


def _as_on_hopper(total: Array, a: Array, b: Array) -> Array:
    """`total + a @ b` for 8-bit floats, whose sums the tensor cores cut short."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    depth = a.shape[-1]
    for first in range(0, depth, FP8_SUM_TERMS):
        partial_sum = np.zeros((*a.shape[:-1], b.shape[-1]), np.float32)
        for k in range(first, min(first + FP8_SUM_TERMS, depth), TERMS):
            partial_sum = add_products(partial_sum, a[..., k : k + TERMS], b[..., k : k + TERMS, :])
        total = total + partial_sum
    return total


@handles(ops.Mma)
def _mma(m: Machine, op: ops.Mma) -> None:
    dtype = op.result.dtype
    if op.a.dtype.is_fp8 and dtype is f32:
        m[op.result] = _as_on_hopper(m[op.accumulator], whole(m, op.a), whole(m, op.b))
        return
    # Sums of 8-bit products are exact in f64, where NumPy is many times quicker than in integers.
    small = op.a.dtype.bits == 8 and dtype.is_integer
    to_tf32 = truncate_to_tf32 if op.truncates else round_to_tf32
    operands = [to_tf32(whole(m, tile)) if op.tf32 else whole(m, tile) for tile in (op.a, op.b)]
    a, b = (each.astype(np.float64) if small else convert(each, dtype) for each in operands)
    product = _in_bands(np.ascontiguousarray(a), np.ascontiguousarray(b))
    m[op.result] = m[op.accumulator] + (product.astype(np.int64).astype(dtype.numpy) if small else product)
