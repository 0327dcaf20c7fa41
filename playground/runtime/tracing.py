"""Traces a plan on the simulator."""

from __future__ import annotations

from functools import cache

import numpy as np

from playground.diagnostics import LaunchError
from playground.ir import ops
from playground.ir.values import Value
from playground.ir.walk import view_of
from playground.simulator import Limits, Recorder
from playground.simulator.recorder import NOBODY

from .on_simulator import _simulate, _stage
from .plan import Plan
from .trace import AccessCount, Owners, Trace, TracedArray

# A trace keeps 16 bytes for each element that is read, and as many for each that is written.
MOST_TRACED_ELEMENTS = 1 << 26
TRACE_LIMITS = Limits(loop_turns=200_000)


def trace(plan: Plan, limits: Limits = TRACE_LIMITS) -> Trace:
    source, program, geometry = plan.build.source, plan.build.lowered, plan.geometry
    if (elements := sum(array.span for array in plan.arrays.values())) > MOST_TRACED_ELEMENTS:
        raise LaunchError(
            f"the arrays have {elements:,} elements, and a trace can follow {MOST_TRACED_ELEMENTS:,}",
            hint="Trace the same kernel on smaller arrays: the pattern is the same.",
        )
    staged = _stage(plan, copy_outputs=True)
    recorder = Recorder(staged)
    for op in source.all_ops:
        for buffer in view.buffers if (view := view_of(op)) else ():
            recorder.cost_of(op, buffer)
    outcome = _simulate(plan, program, staged, recorder, limits)
    users, arrays = recorder.users, plan.arguments.arrays

    @cache
    def owners(name: str, is_write: bool) -> Owners:
        array, found = arrays[name], users.get((program.arrays[name].buffers[0], is_write))
        if found is None or not array.span:
            return Owners(np.full(array.shape, -1), np.full(array.shape, -1), np.zeros(array.shape, int))
        lowest = array.shaped(found.lowest)
        block, thread = (
            np.where(lowest == NOBODY, -1, ids) for ids in np.divmod(lowest, geometry.block_threads)
        )
        return Owners(block, thread, array.shaped(found.count).copy())

    tiles = {
        op.window.view.buffers[0]: op.window
        for op in source.all_ops[::-1]
        if isinstance(op, ops.LoadTile | ops.StoreTile)
    }
    traced = []
    for name, view in source.arrays.items():
        buffer = view.buffers[0]
        tile = buffer.piece or (_tile_in_array_order(tiles[buffer], view.shape) if buffer in tiles else None)
        used = buffer in source.written, buffer in source.read
        traced.append(
            TracedArray(name, arrays[name].shape, buffer.dtype.name, source.role(buffer), *used, tile)
        )
    accesses = []
    for (span, buffer, kind), cost in recorder.costs.items():
        sectors, passes = (cost.transactions, None) if buffer.space == "global" else (None, cost.transactions)
        accesses.append(
            AccessCount(span.line, buffer.name, kind, buffer.space, cost.requests, sectors, passes)
        )
    notes = []
    if outcome.finished_blocks < geometry.blocks:
        notes.append(
            f"The trace stopped early: {outcome.finished_blocks:,} of "
            f"{geometry.blocks:,} blocks had finished."
        )
    findings = list(outcome.findings)
    return Trace(
        source.name,
        source.track,
        geometry.grid,
        geometry.block,
        tuple(traced),
        tuple(accesses),
        findings,
        tuple(notes),
        _owners=owners,
    )


def _tile_in_array_order(window: ops.Window, extents: tuple[Value, ...]) -> tuple[int, ...] | None:
    """None for a tile of a row or a slice, whose borders are not those of the whole array."""
    lengths = dict(zip(window.view.shape, window.shape, strict=True))
    whole = window.view.offset.constant == 0 and all(extent in lengths for extent in extents)
    return tuple(lengths[extent] for extent in extents) if whole else None
