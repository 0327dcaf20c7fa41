"""Deletes one op at a time from a kernel's lowered code, to see whether the simulator notices."""

from dataclasses import replace

import playground as pg
from playground.ir import hardware, ops
from playground.tracing import tracer

SYNCHRONISATION = (
    ops.Barrier,
    hardware.CommitCopies,
    hardware.WaitCopies,
    hardware.Arrive,
    hardware.WaitBarrier,
    hardware.ProxyFence,
    hardware.WgmmaFence,
    hardware.WgmmaCommit,
    hardware.WgmmaWait,
)


def without(region, is_doomed):
    def rebuilt(op):
        names = [name for name, field in vars(op).items() if isinstance(field, list)]
        return replace(op, **{name: without(getattr(op, name), is_doomed) for name in names}) if names else op

    return [rebuilt(op) for op in region if not is_doomed(op)]


def races(plan, body):
    """What a trace finds if the plan's lowered code has this body."""
    build = replace(plan.build, lowered=replace(plan.build.lowered, body=body))
    findings = tracer.trace(replace(plan, build=build)).findings
    return [found for found in findings if isinstance(found, pg.RaceError)]


def undetected_deletions(kernel, *args):
    """The kinds of op that the lowered code has, and those that can go without the simulator noticing."""
    plan, _ = kernel._plan(args, {})
    assert tracer.trace(plan).findings == []
    lowered = plan.build.lowered
    victims = [op for op in lowered.all_ops if isinstance(op, SYNCHRONISATION)]
    survivors = [
        victim for victim in victims if not races(plan, without(lowered.body, {victim}.__contains__))
    ]
    return {type(op).__name__ for op in victims}, survivors
