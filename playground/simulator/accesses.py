"""Handlers for loads and stores, of elements and of whole tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from playground.diagnostics import KernelFault
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.faults import bounds_check
from playground.ir.numerics import unsigned
from playground.ir.types import Array, Shape, f16, f32
from playground.ir.values import FALSE, TRUE, View
from playground.ir.verify import MalformedProgramError
from playground.ir.walk import reads, writes

from . import explain
from .arithmetic import whole
from .lanes import ALL, both, expand, plus, simplified
from .machine import Machine, handles
from .memory import Memory, Touch, rows_of
from .recorder import SlipRecorder

_FEW = 4096
_SHORTEST_ROW = 16
_MOST_WIDENED = 1 << 24


def _within(index: Array, extent: Array) -> Array:
    """Whether 0 <= index < extent, in one comparison: as an unsigned number, a negative index is huge."""
    if index.size > _FEW and index.itemsize >= 4 and unsigned(index).max() < min(extent.min(), 1 << 31):
        return ALL
    found: Array = index.astype(np.int64, copy=False).view(np.uint64) < extent.astype(np.uint64)
    return found


def _touches(
    m: Machine, op: ops.Op, view: View, indices: list[Array], shape: Shape, mask: Array, vector: int = 1
) -> Iterator[Touch]:
    rank = len(shape)
    offsets = expand(m[view.offset], rank).astype(np.int64)
    # Counting leaves a pipeline's waits out, since no cost depends on the stage.
    if (ring := view.buffers[0].ring) is not None and view.ticket in m.values:
        offsets = offsets + expand(m[view.ticket], rank) % ring.stages * view.buffers[0].stage_elements
    for index, stride in zip(indices, view.strides, strict=True):
        offsets = plus(index if stride.constant == 1 else index * expand(m[stride], rank), offsets)
    if vector > 1 and m.simulation.program.is_final:
        starts = offsets - np.arange(shape[0]) % vector
        is_broken = (starts % vector != 0) | (starts != starts[..., ::vector].repeat(vector, axis=-1))
        if both(mask, is_broken).any():
            raise MalformedProgramError(f"a vector at {op.span.place} is not aligned, or not contiguous")
    for buffer in view.buffers:
        own = mask if len(view.buffers) == 1 else both(mask, m[view.base] == buffer.serial)
        if own is ALL or own.any():
            yield Touch(op, m.memories[buffer], m.chunk, shape, offsets, own, indices, vector)


def _inside(m: Machine, view: View, indices: Sequence[Array], rank: int) -> Array:
    tests = (
        _within(index, expand(m[extent], rank)) for index, extent in zip(indices, view.shape, strict=True)
    )
    return reduce(both, map(simplified, tests), ALL)


def _enabled(m: Machine, view: View) -> Array:
    return m.active if view.valid is TRUE else both(m.active, simplified(m[view.valid]))


def element_touches(m: Machine, op: ops.MemoryOp) -> Iterator[Touch]:
    """The accesses of an op that really happen, once those out of range have been reported."""
    access, shape = op.access, access_shape(op.access)
    indices = [expand(m[index], len(shape)) for index in access.indices]
    mask = _enabled(m, access.view)
    is_final = m.simulation.program.is_final
    if access.mask is not TRUE:
        wanted = m[access.mask]
        if is_final and access.mask.shape:
            # One instruction moves a whole vector or nothing.
            wanted = whole(m, access.mask)[:, :, np.arange(shape[0]) | (access.vector - 1)]
        mask = both(mask, simplified(wanted))
    if (inside := _inside(m, access.view, indices, len(shape))) is not ALL:
        if (outside := both(mask, ~inside)).any():
            if is_final:
                raise MalformedProgramError(f"an unguarded access at {op.span.place} leaves its array")
            m.fail(bounds_check(op, FALSE), outside)
        mask = both(mask, inside)
    recorder = m.simulation.recorder
    if (
        isinstance(recorder, SlipRecorder)
        and (pointers := m.through_pointers(op))
        and (slip := pointers.slip())
    ):
        recorder.pointer_slips.setdefault(op.span, slip)
    indices = [index.astype(np.int64, copy=False) for index in indices]
    return _touches(m, op, access.view, indices, shape, mask, access.vector)


def observe(m: Machine, touch: Touch, recorded: bool = True) -> None:
    simulation, storage = m.simulation, touch.memory.storage
    if touch.memory.buffer in simulation.watched:
        simulation.detector.observe(touch)
    if simulation.recorder is not None and recorded:
        simulation.recorder.observe(touch)
    if m.asynchrony is not None and touch.memory.buffer.scratch_offset is not None:
        m.asynchrony.observe(touch)
    if storage.initialised is not None and reads(touch.op):
        _require_initialised(m, touch)
    if storage.initialised is not None and writes(touch.op):
        storage.initialised[touch.units] = True
        storage.changed = True


def _require_initialised(m: Machine, touch: Touch) -> None:
    storage, buffer = touch.memory.storage, touch.memory.buffer
    assert storage.initialised is not None
    if storage.changed and storage.units <= 16 * m.chunk.size and storage.initialised.all():
        storage.initialised = None
        return
    storage.changed = False
    missing = ~storage.initialised[touch.units]
    if missing.any():
        where = touch.unflatten(
            np.asarray(missing.reshape(-1, touch.units_per_element).any(axis=1)), np.zeros((1, 1), bool)
        )

        def describe(position: Shape) -> KernelFault:
            own = missing & (touch.unit_threads == m.chunk.ids[position[:2]])
            element = touch.name_element(int(own.argmax()))
            return explain.uninitialised(touch.op, element, m.who(position), buffer.space)

        m.fault(touch.op, where, describe)


def _as_read(elements: Array) -> Array:
    """In memory, any byte but zero is a true bool."""
    return elements.view(np.uint8) != 0 if elements.dtype == bool else elements


def _load(m: Machine, touches: Iterator[Touch], padding: Array) -> Array:
    result = padding
    for touch in touches:
        observe(m, touch)
        # Clipping keeps idle lanes inside the memory without spreading the index over all threads.
        loaded = _as_read(touch.memory.data.take(touch.positions, mode="clip"))
        everyone = touch.mask is ALL or touch.mask is m.active
        result = loaded if everyone else np.where(expand(touch.mask, len(touch.shape)), loaded, result)
    return result


def _store(m: Machine, touches: Iterator[Touch], values: Array) -> None:
    for touch in touches:
        observe(m, touch)
        touch.memory.data[touch.flat_positions] = touch.flat(values)
        m.simulation.changes += touch.memory.buffer.space != "local"


def _whole_rows(m: Machine, op: ops.Load | ops.Store) -> tuple[Memory, Array] | None:
    """Where each row of a tile of flat offsets starts, if all are contiguous, unmasked and in range.

    Copying whole rows is several times quicker than moving each element.
    """
    access, view, simulation = op.access, op.access.view, m.simulation
    if simulation.program.stage != "tile" or simulation.recorder is not None or _enabled(m, view) is not ALL:
        return None
    is_flat = view.rank == 1 and view.strides[0].constant == 1 and view.offset.constant == 0
    if not is_flat or len(view.buffers) > 1 or view.space != "global":
        return None
    offsets, memory, shape = m[access.indices[0]], m.memories[view.buffers[0]], access_shape(access)
    if offsets.size < _FEW or offsets.itemsize < 4 or offsets.shape[2:] != shape or not shape:
        return None
    starts, length = offsets[..., :1], shape[-1]
    end = min(int(m[view.shape[0]].min()), np.iinfo(offsets.dtype).max)
    if length < _SHORTEST_ROW or starts.min() < 0 or int(starts.max()) + length > end:
        return None
    if not m[access.mask].all() or not (offsets == starts + np.arange(length, dtype=offsets.dtype)).all():
        return None
    return memory, starts[..., 0].astype(np.int64) + memory.base.item()


def _is_only_multiplied(m: Machine, op: ops.Load, memory: Memory) -> bool:
    """A matmul converts its f16 operands to f32, which is quicker done once for the whole array."""
    program = m.simulation.program
    if op.result.dtype is not f16 or memory.buffer in program.written or memory.data.size > _MOST_WIDENED:
        return False
    users = program.dependence.users[op.result]
    return all(isinstance(user, ops.Mma) and user.result.dtype is f32 for user in users)


@handles(ops.SameArray)
def _same_array(m: Machine, op: ops.SameArray) -> None:
    m[op.result] = m[op.base] == m[op.address]


@handles(ops.Load)
def _load_element(m: Machine, op: ops.Load) -> None:
    if op.access.view.buffers[0] not in m.simulation.watched and (rows := _whole_rows(m, op)):
        memory, starts = rows
        data = memory.widened if _is_only_multiplied(m, op, memory) else memory.data
        m[op.result] = _as_read(rows_of(data, op.result.shape[-1])[starts])
        return
    loaded = _load(m, element_touches(m, op), expand(m[op.padding], len(op.result.shape)))
    if op.packed:
        registers = np.broadcast_to(loaded, loaded.shape[:2] + access_shape(op.access))
        loaded = np.ascontiguousarray(registers).view(np.uint32)
    m[op.result] = loaded


@handles(ops.Store)
def _store_element(m: Machine, op: ops.Store) -> None:
    if (rows := _whole_rows(m, op)) is not None:
        memory, shape = rows[0], access_shape(op.access)
        starts = np.broadcast_to(rows[1], m.chunk.shape + shape[:-1])
        if m.simulation.detector.observe_new_rows(op, memory.storage, starts, shape[-1], m.chunk):
            rows_of(memory.data, shape[-1])[starts] = expand(m[op.value], len(shape))
            m.simulation.changes += 1
            return
    _store(m, element_touches(m, op), m[op.value])


# Whole tiles


def window_touches(m: Machine, op: ops.LoadTile | ops.StoreTile) -> Iterator[Touch]:
    window, rank = op.window, len(op.window.shape)
    steps = np.ix_(*map(np.arange, window.shape))
    indices = [expand(m[start], rank) + step for start, step in zip(window.origin, steps, strict=True)]
    mask = both(_enabled(m, window.view), _inside(m, window.view, indices, rank))
    return _touches(m, op, window.view, indices, window.shape, mask)


def _whole_tiles(m: Machine, window: ops.Window) -> tuple[Array, Array] | None:
    """A strided view of every possible tile, and each block's index into it. None if a tile overhangs.

    Copying through these is several times quicker than computing an address for each element.
    """
    view = window.view
    memory: Memory = m.memories[view.buffers[0]]
    plain = (
        len(view.buffers) == 1 and memory.buffer not in m.simulation.watched and m.simulation.recorder is None
    )
    if not plain or _enabled(m, view) is not ALL or any(m[stride].size > 1 for stride in view.strides):
        return None
    strides = [m[stride].item() for stride in view.strides]
    first = memory.base + m[view.offset]
    for start, length, extent, stride in zip(window.origin, window.shape, view.shape, strides, strict=True):
        if not ((m[start] >= 0) & (m[start] <= m[extent] - length)).all():
            return None
        first = first + m[start].astype(np.int64) * stride
    raw = memory.data.view(f"u{memory.data.itemsize}")
    byte_strides = [stride * raw.itemsize for stride in (1, *strides)]
    return as_strided(raw, (raw.size, *window.shape), byte_strides).view(memory.data.dtype), first


@handles(ops.LoadTile)
def _load_tile(m: Machine, op: ops.LoadTile) -> None:
    if (whole := _whole_tiles(m, op.window)) is not None:
        tiles, first = whole
        m[op.result] = _as_read(tiles[first])
    else:
        m[op.result] = _load(m, window_touches(m, op), expand(m[op.padding], len(op.window.shape)))


@handles(ops.StoreTile)
def _store_tile(m: Machine, op: ops.StoreTile) -> None:
    if (whole := _whole_tiles(m, op.window)) is not None:
        tiles, first = whole
        tiles[np.broadcast_to(first, m.chunk.shape)] = m[op.value]
    else:
        _store(m, window_touches(m, op), m[op.value])
