"""Traces a plan on the simulator."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from playground.diagnostics import RaceError, listing
from playground.ir import ops
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import view_of
from playground.runtime.arrays import ArrayArgument, dense_strides
from playground.runtime.on_simulator import simulated
from playground.runtime.plan import Plan
from playground.runtime.snapshots import flat_run
from playground.runtime.wrong_proofs import blaming_the_proof, proved_race_free
from playground.simulator import Limits
from playground.simulator.recorder import lowest_users

from .recording import Inputs, Placed, Recording
from .slips import likely_slips
from .trace import AccessCount, Owners, Trace, TracedArray

TRACE_LIMITS = Limits(loop_iterations=200_000)
# About ten seconds, for a trace that was asked for, and about one for a picture that comes unasked.
PATIENT_BUDGET = 4e9
QUICK_BUDGET = 4e8
# A larger input on the host is used where it lies, so a replay would see later changes to it.
_MOST_COPIED_BYTES = 1 << 26


def trace(plan: Plan, limits: Limits = TRACE_LIMITS, budget: float = PATIENT_BUDGET) -> Trace:
    launched, plan = plan, _as_traced(plan)
    recording = Recording(plan.build, plan.geometry, _inputs(plan), limits, budget)
    if launched is not plan:
        recording.launched, recording.schedule = launched.build, launched.schedule
    # A launch is traced as written when it was refused, which may have been for the order of a pipeline.
    if _races(recording) and not plan.build.is_traced_as_written and proved_race_free(launched):
        # The proof is about the kernel as written, and not about the code that the compiler adds.
        as_written = replace(plan.build, is_traced_as_written=True)
        if races := _races(Recording(as_written, plan.geometry, recording.inputs, limits, budget)):
            raise blaming_the_proof(races[0])
    return summarise(recording)


def _as_traced(plan: Plan) -> Plan:
    """A trace has the kernel's own blocks, one for each `bid`, since the same threads hold the same
    elements whichever of the GPU's blocks runs it. If the options ask for clusters or split-K, it has the
    GPU's blocks."""
    build = plan.build
    if build.unscheduled is None:
        return plan
    if build.scheduled_source is None or max(build.options.cluster or 1, build.options.split or 1) == 1:
        assert build.unscheduled.block is not None
        return replace(
            plan, build=build.unscheduled, geometry=replace(plan.geometry, block=build.unscheduled.block)
        )
    geometry = replace(plan.geometry, grid=build.lowered.launched_grid(plan.geometry.grid, plan.scalars))
    return replace(plan, build=replace(build, source=build.scheduled_source), geometry=geometry)


def _races(recording: Recording) -> tuple[RaceError, ...]:
    return *recording.outcome.refusable_races, *recording.outcome.divergences


def _inputs(plan: Plan) -> Inputs:
    source, contents = plan.build.source, {}
    for buffer, array in plan.arrays.items():
        if buffer in source.written - source.read:
            flat = np.zeros(array.span, array.dtype.numpy)
        elif array.on_host and (buffer in source.written or array.span_bytes <= _MOST_COPIED_BYTES):
            flat = array.host_span().copy()
        else:
            flat = flat_run(array)
        contents[buffer] = simulated(array, flat)
    arguments = plan.arguments.arrays
    placed = {name: _placed(view.buffers[0], arguments[name]) for name, view in source.arrays.items()}
    return Inputs(placed, contents, plan.scalars)


def _placed(buffer: Buffer, array: ArrayArgument) -> Placed:
    if array.given_shape:
        return Placed(buffer, array.given_shape, dense_strides(array.given_shape, 1))
    return Placed(buffer, array.shape, array.strides, array.origin)


def summarise(recording: Recording) -> Trace:
    source, geometry, recorder = recording.build.source, recording.geometry, recording.recorder

    @cache
    def owners(name: str, is_write: bool) -> Owners:
        array = recording.inputs.arrays[name]
        users = recorder.users.get((source.arrays[name].buffers[0], is_write))
        if users is None or 0 in array.shape:
            return Owners(np.full(array.shape, -1), np.full(array.shape, -1), np.zeros(array.shape, int))
        block, thread = lowest_users(array.shaped(users.inverted_lowest), geometry.block_threads)
        return Owners(block, thread, array.shaped(users.count).astype(int))

    accesses = []
    for (span, buffer, kind), cost in recorder.costs.items():
        space = buffer.served_from
        sectors, passes = (cost.transactions, None) if space == "global" else (None, cost.transactions)
        accesses.append(AccessCount(span.line, buffer.name, kind, space, cost.requests, sectors, passes))
    return Trace(
        source.name,
        source.track,
        geometry.grid,
        recording.build.block or geometry.block,
        _traced_arrays(recording),
        tuple(accesses),
        list(recording.findings),
        _notes(recording),
        tuple(recording.runs),
        _owners=owners,
        _recording=recording,
    )


def _notes(recording: Recording) -> tuple[str, ...]:
    notes, finished = [], recording.outcome.finished_blocks
    if recording.schedule and recording.launched.lowered.scheduler:
        notes.append(f"On a GPU, {recording.schedule}.")
        if recording.build.lowered.scheduler is None:
            notes[-1] += " This trace has one block for each piece, which does all of that piece's work."
    if recording.is_sampled:
        runs = listing(f"{run[0]:,} to {run[-1]:,}" for run in recording.runs)
        notes.append(
            f"The launch is too large to trace whole, so {recording.traced_blocks:,} of its "
            f"{recording.geometry.blocks:,} {recording.geometry.block_word}s were sampled: {runs}. "
            "Counts and findings cover only those."
        )
    if finished < recording.traced_blocks:
        notes.append(
            f"The trace stopped early: {finished:,} of {recording.traced_blocks:,} blocks had finished."
        )
    return (*notes, *likely_slips(recording))


def _traced_arrays(recording: Recording) -> tuple[TracedArray, ...]:
    source, traced = recording.build.source, []
    windows = {
        view.buffers[0]: op.window
        for op in source.all_ops[::-1]
        if isinstance(op, ops.LoadTile | ops.StoreTile) and (view := view_of(op))
    }
    for name, view in source.arrays.items():
        buffer, shape = view.buffers[0], recording.inputs.arrays[name].shape
        window = windows.get(buffer)
        tile = buffer.piece or (_tile_in_array_order(window, view.shape) if window else None)
        used = buffer in source.written, buffer in source.read
        traced.append(TracedArray(name, shape, buffer.dtype.name, source.role(buffer), *used, tile))
    return tuple(traced)


def _tile_in_array_order(window: ops.Window, extents: tuple[Value, ...]) -> tuple[int, ...] | None:
    """None for a tile of a row or a slice, or at any offset: its borders are not those of the whole array."""
    lengths = dict(zip(window.view.shape, window.shape, strict=True))
    whole = window.on_grid and window.view.offset.constant == 0 and all(e in lengths for e in extents)
    return tuple(lengths[extent] for extent in extents) if whole else None
