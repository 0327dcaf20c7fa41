"""Runs a plan on the simulator."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np

from playground.diagnostics import RaceError, RaceWarning, Span, count_of
from playground.ir import ops
from playground.ir.program import Opaque, Program
from playground.ir.targets import HOPPER_MULTIPROCESSORS
from playground.ir.types import Array, Buffer
from playground.simulator import GlobalArray, Limits, Outcome, simulate, twins
from playground.simulator.memory import Dimensions

from .arrays import ArrayArgument
from .gpu import gpu_holding
from .plan import Plan, require_resident
from .progress import progress_line
from .snapshots import flat_run
from .wrong_proofs import blaming_the_proof, proved_race_free

_THREADS_PER_MULTIPROCESSOR = 2048
_BLOCKS_PER_MULTIPROCESSOR = 32


def require_launchable(plan: Plan) -> None:
    if plan.build.source.cooperative:
        resident = min(_BLOCKS_PER_MULTIPROCESSOR, _THREADS_PER_MULTIPROCESSOR // plan.geometry.block_threads)
        require_resident(plan, HOPPER_MULTIPROCESSORS * resident)


def simulated(array: ArrayArgument, flat: Array) -> GlobalArray:
    """The argument for the simulator, with these contents."""
    dimensions = Dimensions(array.shape, array.strides)
    return GlobalArray(flat, array.origin, array.device_address, array.given_shape, dimensions)


def stage(plan: Plan, copy_outputs: bool) -> dict[Buffer, GlobalArray]:
    staged = {}
    for buffer, array in plan.arrays.items():
        flat = flat_run(array)
        if copy_outputs and array.on_host and buffer in plan.build.source.written:
            flat = flat.copy()
        staged[buffer] = simulated(array, flat)
    return staged


def simulate_checked(plan: Plan, program: Program, staged: dict[Buffer, GlobalArray]) -> Outcome:
    """Simulates a launch that has passed its checks. A race ends it, unless the kernel has opted out."""
    if program.opaque:
        _run_twin(plan, program.opaque, staged)
        return Outcome((), (), (), None, "", plan.geometry.blocks)
    limits = Limits(ends_at_a_race=True)
    try:
        with progress_line(program, plan.geometry.blocks, plan.geometry.block_threads) as progress:
            outcome = simulate(program, plan.geometry, staged, plan.scalars, None, limits, progress)
    except RaceError as divergence:
        race = divergence
    else:
        if not outcome.refusable_races:
            return outcome
        race = outcome.refusable_races[0]
        race.hint += "\nThe launch was stopped, and its outputs are unspecified."
    raise blaming_the_proof(race) if program is plan.build.source and proved_race_free(plan) else race


def _run_twin(plan: Plan, opaque: Opaque, staged: dict[Buffer, GlobalArray]) -> None:
    assert opaque.twin is not None
    span = plan.build.source.span
    arguments: list[Any] = []
    function = twins.required(opaque.twin, span, opaque.cause)
    for value in opaque.inputs:
        if buffers := value.type.points_to:
            arguments.append(staged[buffers[0]].flat.reshape(plan.arrays[buffers[0]].given_shape).view())
            arguments[-1].flags.writeable = buffers[0] in opaque.written
        else:
            # The only constant is a null pointer.
            arguments.append(value.dtype.numpy.type(plan.scalars[value]) if value.constant is None else None)
    for struct in opaque.structs[::-1]:
        fields = slice(struct.first_input, struct.first_input + len(struct.offsets))
        arguments[fields] = [tuple(arguments[fields])]
    try:
        function(*arguments, **opaque.constants)
    except Exception as error:
        raise twins.failure(opaque.twin, span, error) from None


def _write_back(array: ArrayArgument, flat: Array) -> None:
    if not array.on_host:
        gpu_holding(array).update(array, flat)
    elif not np.may_share_memory(flat, array.owner):
        array.owner[...] = array.shaped(flat)


def run(plan: Plan, lowered: bool = False) -> None:
    program = plan.build.lowered if lowered else plan.build.source
    # Threads that wait for each other can be refused half way, which must change nothing.
    staged = stage(plan, copy_outputs=program.has(ops.ThreadOp, ops.Loop))
    outcome = simulate_checked(plan, program, staged)
    for buffer, array in plan.arrays.items():
        if buffer in program.written:
            _write_back(array, staged[buffer].flat)
    sys.stdout.write(outcome.printed)
    if outcome.races:
        _warn(outcome.races)
    if outcome.fault is not None:
        raise outcome.fault
    for warning in outcome.warnings:
        _show(warning, warning.labels[0].span)


def _warn(races: tuple[RaceError, ...]) -> None:
    first, *others = races
    more = f" trace() lists {count_of(len(others), 'more race')}." if others else ""
    ending = f"The launch finished, but a GPU may give other results.{more}"
    warning = RaceWarning(RaceError(first.message, *first.labels, hint=f"{first.hint}\n{ending}"))
    _show(warning, first.labels[0].span)


def _show(warning: Warning, span: Span) -> None:
    # With no registry, Python shows the warning at every launch and not only at the first.
    warnings.warn_explicit(warning, type(warning), f"<{span.source.name}>", span.line, registry={})
