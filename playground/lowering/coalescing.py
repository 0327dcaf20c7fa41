"""How a tile's layout meets the memory that it is loaded from or stored to."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

from playground.analysis.addresses import TileAccess
from playground.ir.layout import LANE_BITS, Bit, Layout, coalesced, log2
from playground.ir.types import DType

_SECTOR_BYTES = 32
_MOST_TRADES = 2


def best_layout(access: TileAccess, threads: int, reduced: Collection[int] = ()) -> Layout:
    """Where it can, one warp holds all of each line along the `reduced` axes, and so needs no barrier."""
    order = sorted(range(len(access.shape)), key=lambda axis: (axis != access.axis, -axis))
    layout = coalesced(access.shape, threads, access.vector, order)
    vector = [bit for bit in layout.registers if bit.axis == order[0] and 1 << bit.position < access.vector]
    warps = [bit for bit in layout.threads[LANE_BITS:] if bit]
    free = [*warps, *(bit for bit in layout.registers if bit not in vector)]
    chosen = sorted(free, key=lambda bit: bit.axis in reduced)[: len(warps)]
    if set(chosen) == set(warps):
        return layout
    registers = (*vector, *(bit for bit in free if bit not in chosen))
    return Layout(layout.shape, registers, (*layout.threads[:LANE_BITS], *chosen))


def vector_in(access: TileAccess, layout: Layout) -> int:
    """How many of a thread's registers one instruction moves."""
    return 1 if access.axis is None else min(access.vector, layout.run_length(access.axis))


def layout_in_memory(access: TileAccess, layout: Layout, threads: int) -> Layout:
    """The layout in which to move a tile that is held in `layout`."""
    along = sorted(bit for bit in layout.registers if bit.axis == access.axis)
    if along and along[0].position == 0 and layout.registers[0] != along[0]:
        # The order of registers is free, so those that can form a vector come first.
        layout = replace(layout, registers=(*along, *(bit for bit in layout.registers if bit not in along)))
    if not _wastes_bandwidth(access, layout):
        return layout
    return _within_warps(access, layout) or best_layout(access, threads)


def _wastes_bandwidth(access: TileAccess, layout: Layout) -> bool:
    """Whether a warp would use only a part of each sector, so that a detour through shared memory pays."""
    axis = access.axis
    if axis is None or layout.replica_mask or math.prod(access.shape) <= 1 << LANE_BITS:
        return False
    run = min(access.shape[axis], _SECTOR_BYTES // access.view.dtype.itemsize)
    near = {*layout.registers[: log2(layout.run_length(axis))], *layout.threads[:LANE_BITS]}
    return any(Bit(axis, position) not in near for position in range(log2(run)))


def _within_warps(access: TileAccess, layout: Layout) -> Layout | None:
    """A layout with whole vectors that a few shuffles lead to, as from a tensor core's accumulator."""
    if (axis := access.axis) is None:
        return None
    vector = [Bit(axis, position) for position in range(log2(access.vector))]
    spare = sorted(bit for bit in layout.registers if bit.axis == axis and bit not in vector)
    traded = dict(zip((bit for bit in vector if bit not in layout.registers), spare, strict=False))
    lanes = tuple(traded.get(bit, bit) if bit else None for bit in layout.threads[:LANE_BITS])
    rest = (bit for bit in layout.registers if bit not in vector and bit not in lanes)
    widened = Layout(layout.shape, (*vector, *rest), lanes + layout.threads[LANE_BITS:])
    is_whole = sorted(widened.bits) == sorted(layout.bits)
    suits = (
        is_whole
        and lane_trades(layout, widened, access.view.dtype)
        and not _wastes_bandwidth(access, widened)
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
