"""Handlers for a SIMT kernel's pipelines and arrive-and-wait barriers, as it wrote them.

A copy completes at once. No kernel can observe that, since any use out of order is refused here.
"""

from __future__ import annotations

import numpy as np

from playground.ir import ops, protocol
from playground.ir.protocol import Step, subject_of
from playground.ir.types import Array
from playground.ir.values import View

from .cooperation import converging
from .lanes import first_true
from .machine import Machine, StageCounts, handles


def _counts_of(m: Machine, op: ops.Op) -> StageCounts:
    subject = subject_of(op)
    assert subject is not None
    if subject not in m.stage_counts:
        m.stage_counts[subject] = StageCounts(*np.zeros((4, m.chunk.blocks, 1), np.int64))
    return m.stage_counts[subject]


def _name_block(m: Machine, block: int) -> str:
    return m.simulation.geometry.name_block(m.chunk.first_block + block)


def _step(m: Machine, op: Step) -> StageCounts:
    counts, here = _counts_of(m, op), m.active.any(axis=1, keepdims=True)
    if (wrong := here & (protocol.slack(op, counts.coming, counts.held) < 0)).any():
        block = first_true(wrong)[0]
        taken = int(counts.coming[block, 0]), int(counts.held[block, 0])
        m.refuse(op, lambda: protocol.violation(op, *taken, _name_block(m, block), counts.last_taker))
        here = here & ~wrong
    before = counts.coming + counts.held
    coming, held = protocol.after(op, counts.coming, counts.held)
    counts.coming, counts.held = np.where(here, coming, counts.coming), np.where(here, held, counts.held)
    counts.freed = counts.freed + np.maximum(before - counts.coming - counts.held, 0)
    if isinstance(op, ops.PipelineWait | ops.BarrierArrive):
        counts.last_taker = op
    elif isinstance(op, ops.PipelineRelease | ops.PipelineDrain):
        counts.last_release = op
    return counts


@converging(ops.PipelineRelease, ops.PipelineDrain, ops.PipelineHandOver)
def _count(m: Machine, op: ops.PipelineOp) -> None:
    _step(m, op)


@converging(ops.BarrierArrive)
def _arrive(m: Machine, op: ops.BarrierArrive) -> None:
    here = m.active.any(axis=1, keepdims=True)
    np.copyto(_step(m, op).arrived_at, m.simulation.ordering.arrive(m.active), where=here)


@converging(ops.BarrierWait)
def _await(m: Machine, op: ops.BarrierWait) -> None:
    m.simulation.ordering.order_until(np.where(m.active.any(axis=1), _step(m, op).arrived_at[:, 0], 0))


@converging(ops.PipelineWait)
def _wait(m: Machine, op: ops.PipelineWait) -> None:
    """A ticket is the number of its copy, from 1."""
    counts = _step(m, op)
    m[op.result] = (counts.freed + counts.held).astype(np.uint32)


@handles(ops.PipelineRead)
def _read(m: Machine, op: ops.PipelineRead) -> None:
    counts, ticket = _counts_of(m, op), m[op.ticket]
    if (wrong := m.active & (ticket <= counts.freed)).any():
        at = first_true(wrong)
        release = counts.last_release if m.lookup(at)(op.ticket) else None
        m.refuse(op, lambda: protocol.bad_read(op, _name_block(m, at[0]), release))


@converging(ops.PipelineCopy)
def _copy(m: Machine, op: ops.PipelineCopy) -> None:
    counts = _step(m, op)
    number = (counts.freed + counts.held + counts.coming) % op.pipeline.stages
    blocks = np.flatnonzero(np.broadcast_to(m.active.any(axis=1), m.chunk.blocks))
    for window, target in zip(op.windows, op.targets, strict=True):
        _fill(m, op, blocks, window, target, number * target.buffers[0].stage_elements)


def _fill(m: Machine, op: ops.Op, blocks: Array, window: ops.Window, target: View, start: Array) -> None:
    def per_block(array: Array) -> Array:
        return np.broadcast_to(array[:, :1], (m.chunk.blocks, 1))[blocks].astype(np.int64)

    view, stage = window.view, m.memories[target.buffers[0]]
    offsets, places, inside = (
        per_block(m[view.offset]),
        per_block(stage.base + start),
        per_block(m[view.valid]) != 0,
    )
    for axis, steps in enumerate(np.indices(window.shape).reshape(view.rank, -1)):
        index = per_block(m[window.origin[axis]]) + steps
        inside = inside & (index < per_block(m[view.shape[axis]]))
        offsets = offsets + index * per_block(m[view.strides[axis]])
        places = places + steps * per_block(m[target.strides[axis]])
    stage.data[places] = 0
    for buffer in view.buffers:
        source, own = m.memories[buffer], inside & (per_block(m[view.base]) == buffer.serial)
        positions = source.base + offsets
        stage.data[places[own]] = source.data[positions[own]]
        if (recorder := m.simulation.recorder) is not None:
            recorder.observe_boxes(op, source, np.where(own, positions, -1), m.chunk.ids[blocks, 0])
    stage.mark_written(places)
