"""Brings a staged tile into shared memory: by TMA, by cp.async, or through registers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from playground.ir import arrays, hardware, ops
from playground.ir.layout import Layout, coalesced, log2
from playground.ir.values import TRUE, Access, Value, View

from ..coalescing import VECTOR_BYTES, best_layout, ends_on_a_vector
from ..registers import Registers
from ..shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from .staging import StagedLoad

_LONGEST_BOX = 256


def stage_elements(load: StagedLoad) -> int:
    return max(math.prod(load.op.result.shape), SWIZZLE_ALIGNMENT // load.op.result.dtype.itemsize)


def make_room(registers: Registers, load: StagedLoad, stages: int) -> View:
    name = f"{load.op.window.view.buffers[0].name}_tiles"
    return registers.scratch(load.op.result.dtype, stages * stage_elements(load), name, SWIZZLE_ALIGNMENT)


def tile_in(registers: Registers, load: StagedLoad, memory: View, stage: Value | int = 0) -> SharedTile:
    start = registers.b.times(stage, stage_elements(load))
    return SharedTile(memory, start, load.op.result.shape, load.outer, load.inner)


def into_registers(registers: Registers, load: StagedLoad, window: ops.Window) -> tuple[Value, Layout]:
    layout = best_layout(window, registers.threads)
    return arrays.load(registers.b, registers.window_access(window, layout), load.op.padding), layout


def copy_async(registers: Registers, window: ops.Window, tile: SharedTile, wanted: Value = TRUE) -> None:
    b, vector = registers.b, VECTOR_BYTES // tile.itemsize
    order = sorted(range(len(window.shape)), key=lambda axis: axis != tile.inner)
    # The layout of the vectors' first elements.
    shrunk = tuple(
        extent // vector if axis == tile.inner else extent for axis, extent in enumerate(window.shape)
    )
    layout = coalesced(shrunk, registers.threads, 1, order).renamed(
        window.shape,
        lambda bit: bit._replace(position=bit.position + log2(vector) * (bit.axis == tile.inner)),
    )
    source = registers.window_access(window, layout)
    left = b.apply("min", b.apply("sub", window.view.shape[tile.inner], source.indices[tile.inner]), vector)
    valid = b.select(
        reduce(b.both, (wanted, window.view.valid, source.mask)),
        vector if ends_on_a_vector(window) else left,
        0,
    )
    offsets = b.plus(registers.linear(layout, tile.weights), tile.start)
    target = Access(tile.memory, (offsets,), registers.is_primary(layout.replica_mask), checked=False)
    b.emit(hardware.CopyAsync, replace(source, vector=1), valid, target)


def tensor_map(load: StagedLoad, tile: SharedTile) -> hardware.TensorMap:
    view = load.op.window.view
    axes = (
        load.inner,
        load.outer,
        *(axis for axis in reversed(range(view.rank)) if axis not in (load.inner, load.outer)),
    )
    box = (tile.panel_width, min(tile.shape[load.outer], _LONGEST_BOX), *[1] * (view.rank - 2))
    return hardware.TensorMap(view, axes, box, tile.swizzle_bytes)


def copy_tensor(
    registers: Registers, tensor: hardware.TensorMap, window: ops.Window, tile: SharedTile, barrier: Access
) -> None:
    b = registers.b
    for across in range(0, tile.shape[tile.inner], tensor.box[0]):
        for down in range(0, tile.shape[tile.outer], tensor.box[1]):
            shifts = {tile.inner: across, tile.outer: down}
            corner = tuple(b.plus(window.origin[axis], shifts.get(axis, 0)) for axis in tensor.axes)
            target = Access(tile.memory, (b.plus(tile.start, tile.offset_of(shifts)),), checked=False)
            b.emit(hardware.TmaCopy, tensor, corner, target, barrier)
