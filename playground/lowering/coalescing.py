"""How a tile's layout meets the memory that it is loaded from or stored to."""

from __future__ import annotations

import math

from playground.ir import ops
from playground.ir.layout import LANE_BITS, Bit, Layout, coalesced, log2
from playground.ir.types import DType

VECTOR_BYTES = 16
_SECTOR_BYTES = 32
_MOST_TRADES = 2


def contiguous_axis(window: ops.Window) -> int | None:
    axes = [axis for axis, stride in enumerate(window.view.strides) if stride.constant == 1]
    return axes[-1] if axes else None


def best_layout(window: ops.Window, threads: int, vector: int) -> Layout:
    fastest = contiguous_axis(window)
    order = sorted(range(len(window.shape)), key=lambda axis: (axis != fastest, -axis))
    return coalesced(window.shape, threads, vector, order)


def wastes_bandwidth(window: ops.Window, layout: Layout) -> bool:
    """Whether a warp would use only a part of each sector, so that a detour through shared memory pays."""
    axis = contiguous_axis(window)
    if axis is None or layout.replica_mask or math.prod(window.shape) <= 1 << LANE_BITS:
        return False
    run = min(window.shape[axis], _SECTOR_BYTES // window.view.dtype.itemsize)
    near = {*layout.registers[: log2(layout.run_length(axis))], *layout.threads[:LANE_BITS]}
    return any(Bit(axis, position) not in near for position in range(log2(run)))


def within_warps(window: ops.Window, layout: Layout, widest: int) -> Layout | None:
    """A layout with whole vectors that a few shuffles lead to, as from a tensor core's accumulator."""
    if (axis := contiguous_axis(window)) is None:
        return None
    vector = [Bit(axis, position) for position in range(log2(widest))]
    spare = sorted(bit for bit in layout.registers if bit.axis == axis and bit not in vector)
    traded = dict(zip((bit for bit in vector if bit not in layout.registers), spare, strict=False))
    lanes = tuple(traded.get(bit, bit) if bit else None for bit in layout.threads[:LANE_BITS])
    rest = (bit for bit in layout.registers if bit not in vector and bit not in lanes)
    widened = Layout(layout.shape, (*vector, *rest), lanes + layout.threads[LANE_BITS:])
    is_whole = sorted(widened.bits) == sorted(layout.bits)
    suits = (
        is_whole and lane_trades(layout, widened, window.view.dtype) and not wastes_bandwidth(window, widened)
    )
    return widened if suits else None


def lane_trades(source: Layout, target: Layout, dtype: DType) -> dict[int, Bit]:
    """The lane bits to be traded for register bits. Empty if shuffles cannot do it, or are too slow."""
    pairs = enumerate(zip(source.threads, target.threads, strict=True))
    trades = {at: new for at, (old, new) in pairs if old != new and new in source.registers}
    kept = [bit for bit in source.registers if bit in target.registers]
    is_enough = all(
        old == new or (at in trades and at < LANE_BITS and old in target.registers)
        for at, (old, new) in enumerate(zip(source.threads, target.threads, strict=True))
    )
    fills_words = dtype.itemsize == 4 or (dtype.itemsize == 2 and kept)
    is_cheap = len(trades) <= _MOST_TRADES and len(source.registers) == len(target.registers)
    return {at: bit for at, bit in trades.items() if bit} if is_enough and fills_words and is_cheap else {}


def ends_on_a_vector(window: ops.Window) -> bool:
    """Whether each vector is wholly inside the array or wholly outside."""
    axis = contiguous_axis(window)
    return axis is not None and all(
        buffer.aligned_extent is window.view.shape[axis] for buffer in window.view.buffers
    )
