"""Accepts a launch that is proved or can be checked, and refuses any other: with a race, if one shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakSet

import numpy as np

from playground.diagnostics import LaunchError, OwnershipError, RaceError, UnprovedError
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import walk
from playground.lowering.simt import LOWERED_AWAY
from playground.safety import order, reasons
from playground.safety.proof.doubts import mistaken_barrier, obstacle_to_checks
from playground.safety.proof.opt_outs import with_fewest_opt_outs
from playground.safety.proof.prover import Attempt, prover_of
from playground.safety.proof.refusals import unproved
from playground.safety.proof.replays import replayable_slice
from playground.simulator import Limits, Outcome, simulate

from .on_simulator import simulated, stage
from .plan import Plan
from .results import OptOut, Ownership, Verdict

_OWNERS = {
    "Tensor": "shared by all, read-only",
    "Partition": "each block owns one piece",
    "Disjoint": "each thread owns one element",
    "Mut": "shared by all, writable",
}
# About a second for all the replays of one program. Each has a little, however long those before it took.
_WORK = 3e8
_LEAST_SHARE = 1 / 8
# Threads that queue at an atomic cost the simulator this much more than it counts.
_COST_OF_SPINNING = 16
_MOST_COPIED_ELEMENTS = 1 << 24
_MOST_ELEMENTS_FOR_ALL_BLOCKS = 1 << 22

# Attempts whose candidate races needed no proof, and did not show when they were simulated.
_cleared: WeakSet[Attempt] = WeakSet()
# Programs that have been accepted for a checked launch.
_checked: WeakSet[Program] = WeakSet()


def _may_check(plan: Plan) -> bool:
    return not plan.build.options.require_proof and plan.build.options.compiler == "playground"


def attempt_for(plan: Plan) -> Attempt | None:
    """None if there is nothing to prove."""
    prover = prover_of(plan.build.source)
    return prover.attempt(plan.geometry, plan.scalars, _may_check(plan)) if prover.has_work else None


def require_safe(plan: Plan, on_a_gpu: bool = False) -> Plan:
    """The plan to run, which is checked if the proof left doubts. Raises unless every output has one owner
    and no race can go unseen."""
    plan.require_single_owners()
    program, attempt = plan.build.source, attempt_for(plan)
    if attempt is None or attempt.is_clear or attempt in _cleared:
        return plan
    # A checked launch finds a race by itself. On a GPU that is far quicker than a search at every launch.
    if on_a_gpu and program in _checked and not attempt.is_proved and (checked := _checking(plan, attempt)):
        return checked
    _require_no_witness(plan, _likeliest_blocks(plan, attempt))
    if attempt.is_proved:
        _cleared.add(attempt)
        return plan
    if checked := _checking(plan, attempt):
        _checked.add(program)
        return checked
    _require_no_witness(plan, _all_blocks(plan))
    raise unproved(program, attempt, _why_unchecked(plan, attempt))


def _doubted(program: Program, attempt: Attempt) -> frozenset[ops.Op] | None:
    return None if mistaken_barrier(program, attempt) else prover_of(program).doubted(attempt)


def _checking(plan: Plan, attempt: Attempt) -> Plan | None:
    program = plan.build.source
    doubted = _doubted(program, attempt) if _may_check(plan) else None
    return plan.checking(doubted) if doubted and not obstacle_to_checks(program, doubted) else None


def _why_unchecked(plan: Plan, attempt: Attempt) -> str:
    program, options = plan.build.source, plan.build.options
    if not (doubted := _doubted(program, attempt)):
        return ""
    if obstacle := obstacle_to_checks(program, doubted):
        return f"It cannot be checked as it runs either, since the checks do not follow {obstacle}."
    option = "require_proof=True" if options.require_proof else f'compiler="{options.compiler}"'
    return f"Without {option}, it would be checked as it runs."


def _require_no_witness(plan: Plan, replays: Iterator[tuple[Program, list[range]]]) -> None:
    if (race := _witness(plan, replays)) is not None:
        race.hint += ("\n" if "\n" in race.hint else " ") + "Nothing was launched."
        raise race.with_traceback(None)


def has_order_to_check(plan: Plan) -> bool:
    """Whether its threads use pipelines, arrive-and-wait barriers or fragments."""
    return plan.build.source.has(*LOWERED_AWAY)


def require_order(plan: Plan) -> None:
    if has_order_to_check(plan):
        order.require_order(plan.build.source, plan.geometry, plan.scalars)


def traceable(plan: Plan) -> Plan:
    """The chip's instructions are made for a safe launch, and their barriers could hide a race. So of any
    other launch the source is traced, which shows what is wrong."""
    try:
        if has_order_to_check(plan):
            require_safe(plan)
            require_order(plan)
    except (OwnershipError, RaceError, UnprovedError):
        return replace(plan, build=replace(plan.build, is_traced_as_written=True))
    return plan


def _witness(plan: Plan, replays: Iterator[tuple[Program, list[range]]]) -> RaceError | None:
    tried, spent = [], Counter[Program]()
    for program, blocks in replays:
        if (program, blocks) in tried:
            continue
        tried.append((program, blocks))
        work = _WORK / _COST_OF_SPINNING if _spins(program) else _WORK
        limits = Limits(work=max(work - spent[program], work * _LEAST_SHARE), ends_at_a_race=True)
        try:
            outcome = _replay(plan, program, blocks, limits)
        except RaceError as divergence:
            return divergence
        except (LaunchError, MemoryError):
            continue
        if outcome.refusable_races:
            race = outcome.refusable_races[0]
            return _with_its_fault(race, outcome) if program is plan.build.source else race
        spent[program] += outcome.work
    return None


def _spins(program: Program) -> bool:
    loops = (op for op in program.all_ops if isinstance(op, ops.Loop))
    atomics = (op for loop in loops for op in walk(loop.body) if isinstance(op, ops.Atomic))
    return any(op.operation in ("cas", "exch") for op in atomics)


def _with_its_fault(race: RaceError, outcome: Outcome) -> RaceError:
    """A read out of range gives zero, and many threads may then take that for their index."""
    if (fault := outcome.fault) is not None:
        race.hint = f"First fix line {fault.line}, which may be the cause: {fault.message}.\n{race.hint}"
    return race


def _likeliest_blocks(plan: Plan, attempt: Attempt) -> Iterator[tuple[Program, list[range]]]:
    """What to simulate, and in which blocks. The lowest come first, so that they are the ones named."""
    source, blocks = plan.build.source, plan.geometry.blocks
    elements = sum(array.span for array in plan.arrays.values())
    whole_kernel = [source] if not attempt.is_proved and elements <= _MOST_COPIED_ELEMENTS else []
    slices = [replayable_slice(source, each.candidate) for each in attempt.open_candidates]
    for program in [*whole_kernel, *filter(None, slices)]:
        yield program, [range(min(blocks, 2))]
    for open_candidate, part in zip(attempt.open_candidates, slices, strict=True):
        for program in [*whole_kernel, *filter(None, [part])] if blocks > 2 else ():
            if max(open_candidate.blocks, default=0) > 1:
                yield program, [range(block, block + 1) for block in open_candidate.blocks]


def _all_blocks(plan: Plan) -> Iterator[tuple[Program, list[range]]]:
    elements = sum(array.span for array in plan.arrays.values())
    if elements <= _MOST_ELEMENTS_FOR_ALL_BLOCKS:
        yield plan.build.source, [range(plan.geometry.blocks)]


def _replay(plan: Plan, program: Program, blocks: list[range], limits: Limits) -> Outcome:
    """Blocks may run in any order, so what these do on their own is something that the launch may do."""
    if program is plan.build.source:
        staged = stage(plan, copy_outputs=True)
    else:
        # Zeros take no memory until they are touched.
        staged = {
            buffer: simulated(array, np.zeros(array.span, array.dtype.numpy))
            for buffer, array in plan.arrays.items()
        }
    return simulate(program, plan.geometry, staged, plan.scalars, limits=limits, blocks=blocks)


def verdict(plan: Plan) -> Verdict:
    """For a plan that `require_safe` gave."""
    program, attempt, shadow = plan.build.source, attempt_for(plan), plan.build.lowered.shadow
    doubted = shadow.accesses if shadow else ()
    if doubted:
        _require_no_witness(plan, _all_blocks(plan))
    written = program.opt_outs
    program, attempt = with_fewest_opt_outs(program, plan.geometry, plan.scalars) or (program, attempt)
    rows = []
    for name, view in program.arrays.items():
        role = program.role(view.buffers[0])
        rows.append(
            Ownership(name, role, _OWNERS[role], reasons.reason_for(program, view.buffers[0], doubted))
        )
    rows += [
        Ownership(
            buffer.name, "shared", "each block has its own", reasons.reason_for(program, buffer, doubted)
        )
        for buffer in program.declared_buffers
        if buffer.space == "shared"
    ]
    opt_outs = [
        OptOut(span.line, span.text, "its accesses and barriers are not proved safe")
        if span in program.opt_outs
        else OptOut(span.line, span.text, "not needed: all that it covers is proved safe", is_needed=False)
        for span in written
    ]
    calls = dict.fromkeys(op.span for op in program.all_ops if isinstance(op, ops.CallCpp))
    opt_outs += [OptOut(span.line, span.text, "it calls C++, which is not checked") for span in calls]
    if program.opaque:
        cause, reason = program.opaque.cause, "its indices, races and barriers are not checked"
        line = cause.span.line if cause else program.span.line
        opt_outs.append(OptOut(line, "C++", f"{cause.note}, so {reason}" if cause else reason))
    elif plan.build.options.compiler == "tileir":
        opt_outs.append(OptOut(program.span.line, 'compiler="tileir"', "no fault is reported on a GPU"))
    elif not plan.build.options.checks:
        opt_outs.append(OptOut(program.span.line, "checks=False", "indices are not checked on a GPU"))
    assumed = () if attempt is None else tuple(attempt.assumptions.describe(program))
    grid, block = plan.geometry.grid, plan.geometry.block
    return Verdict(
        program.name,
        grid,
        block,
        tuple(rows),
        tuple(opt_outs),
        reasons.convergence_of(program),
        assumed,
        list(plan.checked_lines),
    )
