"""Where the pointers that a mask switched off would have gone, as indices of the user's array.

A tile of 128 pointers into a row of 100 has 28 masked ones. In memory they point into the next row, but they
are drawn beyond the end of their own, which is how the kernel's author thinks of them.
"""

from __future__ import annotations

import numpy as np

from playground.ir.types import Array, Shape
from playground.simulator.journal import AccessRecord, Pointers
from playground.tracing.recording import Placed

# An array grows by at most its own length along an axis, or by this much if it is short.
_LEAST_OVERHANG = 32


def skipped(uses: list[AccessRecord], placed: Placed, is_fault: bool = False) -> Array:
    """The indices that were masked off, or else those that faulted, as one row for each axis."""
    found = [np.zeros((len(placed.shape), 0), np.int64)]
    for use in uses:
        if use.site.buffer is placed.buffer and use.pointers is not None and placed.shape:
            was_made = (use.positions >= 0).reshape(use.pointers.offsets.shape)
            chosen = use.pointers.mask & ~was_made if is_fault else ~use.pointers.mask
            if chosen.any():
                found.append(_indices(use.pointers, was_made, placed)[:, chosen])
    return np.concatenate(found, axis=1)


def extents_with(shape: Shape, indices: Array) -> Shape:
    """The shape, grown to show those indices."""
    ends = indices.max(axis=1, initial=0) + 1
    return tuple(
        int(np.clip(end, extent, extent + max(extent, _LEAST_OVERHANG)))
        for extent, end in zip(shape, ends, strict=True)
    )


def _indices(pointers: Pointers, was_made: Array, placed: Placed) -> Array:
    offsets = pointers.offsets
    flat = placed.indices(offsets.ravel()).reshape(-1, *offsets.shape)
    # What lies beyond the last element continues along the outermost axis.
    outermost = max(range(len(placed.shape)), key=lambda a: (placed.shape[a] > 1, abs(placed.strides[a])))
    if (stride := placed.strides[outermost]) > 0:
        inner = placed.indices(offsets.ravel() % stride).reshape(flat.shape)
        flat, inner[outermost] = inner, offsets // stride
    if offsets.ndim == 1 and offsets[0] % len(offsets) == 0 and flat[-1, 0] % len(offsets) != 0:
        # The kernel treats the array as flat, since its tiles do not start where the rows do.
        return flat
    found, is_known = flat.copy(), was_made.copy()
    for axis in reversed(range(offsets.ndim)):
        _continue_lines(found, is_known, offsets, axis, placed)
    return found if (found == flat)[:, was_made].all() else flat


def _continue_lines(indices: Array, is_known: Array, offsets: Array, axis: int, placed: Placed) -> None:
    """If this axis steps along one of the array's, each line goes on from its first known index."""
    step = int(np.diff(offsets, axis=axis).flat[0]) if offsets.shape[axis] > 1 else 0
    along = [at for at, stride in enumerate(placed.strides) if step and stride and step % stride == 0]
    if not along:
        return
    at = max(along, key=lambda at: (abs(placed.strides[at]), placed.shape[at]))
    first = is_known.argmax(axis, keepdims=True)
    distance = np.indices(offsets.shape, sparse=True)[axis] - first
    follows = offsets == np.take_along_axis(offsets, first, axis) + distance * step
    follows &= is_known.any(axis, keepdims=True)
    continued = np.broadcast_to(np.take_along_axis(indices, first[None], axis + 1), indices.shape).copy()
    continued[at] += distance * (step // placed.strides[at])
    indices[:, follows] = continued[:, follows]
    is_known |= follows
