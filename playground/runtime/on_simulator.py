"""Runs, times and traces a plan on the simulator."""

from __future__ import annotations

import sys
import time
import warnings
from functools import cache

import numpy as np

from playground.diagnostics import LaunchError, RaceError, RaceWarning, count_of
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.targets import HOPPER_MULTIPROCESSORS
from playground.ir.types import Array, Buffer
from playground.ir.values import Value
from playground.ir.walk import view_of
from playground.simulator import GlobalArray, Limits, Outcome, Recorder, simulate
from playground.simulator.recorder import NOBODY

from .arrays import ArrayArgument
from .gpu import gpu_holding
from .plan import Plan, require_resident
from .progress import progress_line
from .trace import AccessCount, Owners, Trace, TracedArray

# A trace keeps 16 bytes for each element that is read, and as many for each that is written.
MOST_TRACED_ELEMENTS = 1 << 26
TRACE_LIMITS = Limits(loop_turns=200_000)

_THREADS_PER_MULTIPROCESSOR = 2048
_BLOCKS_PER_MULTIPROCESSOR = 32
_TIMING_SECONDS = 0.2
_TIMING_SAMPLES = (3, 10)


def require_launchable(plan: Plan) -> None:
    if plan.build.source.cooperative:
        resident = min(_BLOCKS_PER_MULTIPROCESSOR, _THREADS_PER_MULTIPROCESSOR // plan.geometry.block_threads)
        require_resident(plan, HOPPER_MULTIPROCESSORS * resident)


def _stage(plan: Plan, copy_outputs: bool) -> dict[Buffer, GlobalArray]:
    staged = {}
    for buffer, array in plan.arrays.items():
        flat = array.host_span() if array.on_host else gpu_holding(array).download(array)
        if copy_outputs and array.on_host and buffer in plan.build.source.written:
            flat = flat.copy()
        staged[buffer] = GlobalArray(flat, array.origin, array.device_address)
    return staged


def _simulate(
    plan: Plan, program: Program, staged: dict[Buffer, GlobalArray], recorder: Recorder | None, limits: Limits
) -> Outcome:
    with progress_line(program.name, plan.geometry.blocks) as progress:
        return simulate(program, plan.geometry, staged, plan.scalars, recorder, limits, progress)


def _write_back(array: ArrayArgument, flat: Array) -> None:
    if not array.on_host:
        gpu_holding(array).update(array, flat)
    elif not np.may_share_memory(flat, array.owner):
        array.owner[...] = array.shaped(flat)


def run(plan: Plan, lowered: bool = False) -> None:
    program = plan.build.lowered if lowered else plan.build.source
    # Only a kernel whose threads wait for each other can be refused half way, which must change nothing.
    staged = _stage(plan, copy_outputs=program.has(ops.ThreadOp, ops.Loop))
    outcome = _simulate(plan, program, staged, None, Limits())
    for buffer, array in plan.arrays.items():
        if buffer in program.written:
            _write_back(array, staged[buffer].flat)
    sys.stdout.write(outcome.printed)
    if outcome.races:
        _warn(outcome.races)
    if outcome.fault is not None:
        raise outcome.fault


def _warn(races: tuple[RaceError, ...]) -> None:
    first, *others = races
    more = f" trace() lists {count_of(len(others), 'more race')}." if others else ""
    ending = f"The launch finished, but a GPU may give other results.{more}"
    warning = RaceWarning(RaceError(first.message, *first.labels, hint=f"{first.hint}\n{ending}"))
    span = first.labels[0].span
    # With no registry, Python shows the warning at every launch and not only at the first.
    warnings.warn_explicit(warning, RaceWarning, f"<{span.source.name}>", span.line, registry={})


def samples(plan: Plan) -> list[float]:
    fewest, most = _TIMING_SAMPLES
    found: list[float] = []
    while len(found) < fewest or (len(found) < most and sum(found) < _TIMING_SECONDS):
        staged = _stage(plan, copy_outputs=True)
        start = time.perf_counter()
        outcome = _simulate(plan, plan.build.source, staged, None, Limits())
        found.append(time.perf_counter() - start)
        if outcome.fault is not None:
            raise outcome.fault
    return found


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
