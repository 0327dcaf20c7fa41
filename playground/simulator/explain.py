"""The error messages for the mistakes that only the simulator can see."""

from __future__ import annotations

from playground.analysis.divergence import group_of
from playground.diagnostics import KernelFault, Label, LaunchError, RaceError, Span, count_of, interruption
from playground.ir import ops
from playground.ir.collisions import verb_of
from playground.ir.program import Program

from .causes import Cause


def race(cause: Cause) -> RaceError:
    message, hint = cause.words()
    labels = [
        Label(op.span, f"{cause.geometry.name_thread(thread, cause.track)} {verb_of(op)}")
        for op, thread in zip(cause.race.accesses, cause.race.threads, strict=True)
    ]
    if labels[0] == labels[1]:
        labels = [Label(labels[0].span, f"{labels[0].note} twice")]
    return RaceError(message, *labels, hint=hint)


def divergence(op: ops.Op, names: tuple[str, str], counts: tuple[int, int], fork: ops.Op | None) -> RaceError:
    """`names` are a thread that arrives and one that does not, and `fork` is where they diverged.
    `counts` are the threads of the group that arrive, and that should."""
    (present, absent), group = names, group_of(op)
    labels = [Label(op.span, f"{present} waits here, but {absent} does not arrive")]
    in_loop = isinstance(fork, ops.For | ops.Loop)
    if fork is not None:
        labels.append(
            Label(fork.span, f"{absent} {'has left this loop' if in_loop else 'goes the other way'}")
        )
    repair = "Give every thread the same number of iterations" if in_loop else "Move it out of the branch"
    if group == "warp":
        return RaceError(
            f"the mask of this warp operation names {count_of(counts[1], 'live lane')}, but only {counts[0]} "
            f"{'takes' if counts[0] == 1 else 'take'} part",
            *labels,
            hint=f"{repair}, or make the mask beforehand with {op.span.language.ballot}."
            if hasattr(op, "lanes")
            else f"{repair}, and let idle threads give a neutral value.",
        )
    whole = "launch" if group == "grid" else "block"
    return RaceError(
        f"a divergent barrier: only {counts[0]:,} of the {whole}'s {counts[1]:,} live threads "
        f"{'reaches' if counts[0] == 1 else 'reach'} it",
        *labels,
        hint=f"Every thread of the {whole} that has not returned must reach the same barrier.\n"
        f"{repair}, and guard only the work around it.",
    )


def unequal_masks(op: ops.Op, names: tuple[str, str], masks: tuple[int, int]) -> RaceError:
    return RaceError(
        "the lanes of a warp operation give different masks",
        Label(
            op.span, f"{names[0]} gives {masks[0]:#010x}, which names {names[1]}; that gives {masks[1]:#010x}"
        ),
        hint="Every lane that a mask names must give the same mask.",
    )


def uninitialised(op: ops.Op, element: str, who: str, space: str) -> KernelFault:
    more = " Check that the thread that should write it does, and that a barrier follows."
    return KernelFault(
        f"{element} is read before anything has been written to it",
        Label(op.span, f"{who} reads it"),
        hint=f"A {space} array starts uninitialised, holding garbage.{more if space == 'shared' else ''}",
    )


def undefined_use(origin: ops.Op, use: Span, who: str, case: str) -> KernelFault:
    """`case` tells of an overflow, if that is the origin."""
    if isinstance(origin, ops.Elementwise):
        bits = origin.result.dtype.bits
        wider = (
            "To keep the whole number, convert an operand first, as in (long long)a * b.\n"
            if bits < 64
            else ""
        )
        return KernelFault(
            f"signed overflow: this result does not fit in {bits} bits, so C++ leaves it undefined",
            Label(origin.span, case),
            Label(use, f"{who} uses the result") if use.line != origin.span.line else None,
            hint=f"{wider}If it is meant to wrap round, as in a hash, compute in an unsigned type.",
        )
    if isinstance(origin, ops.Declare) and origin.span.language.has_bare_declarations:
        name = origin.variable.name
        is_variable = " " not in name
        return KernelFault(
            f"{name} is used before it is given a value",
            Label(use, f"{who} uses it"),
            Label(origin.span, "it starts as garbage here" if is_variable else "this call returns none"),
            hint=f"Initialise {name} where it is declared."
            if is_variable
            else "End every path with a return.",
        )
    if isinstance(origin, ops.Declare):
        name = origin.variable.name
        return KernelFault(
            f"{name} is used before it is assigned",
            Label(use, f"{who} uses it"),
            Label(origin.span, f"that thread does not assign {name} here"),
            hint=f"Give {name} a value before the branch or loop.",
        )
    fixes = ["Keep every lane alive with a neutral value", "ignore such lanes' results"]
    if reduction := use.language.warp_reduction:
        fixes.append(f"use {reduction}")
    return KernelFault(
        "a shuffle reads from a lane that takes no part in it, so the value is undefined",
        Label(
            origin.span, "the source lane is outside the mask, has returned, or lies beyond a short last warp"
        ),
        Label(use, f"{who} uses a result that depends on it"),
        hint=f"{', '.join(fixes[:-1])}, or {fixes[-1]}.",
    )


def unsupported_schedule(loop: Span, blocks: int) -> LaunchError:
    return LaunchError(
        "unsupported schedule: this loop waits for a block that the simulator has not started",
        Label(loop, f"all running threads wait here, and {count_of(blocks, 'block')} run at a time"),
        hint="A GPU does not promise to run all blocks at once either. Launch fewer blocks,\n"
        "or wait only for blocks with lower numbers.",
    )


def endless(loop: Span, iterations: int, is_stuck: bool) -> KernelFault:
    return KernelFault(
        f"this loop is still running after {iterations:,} iterations, so the trace stops here",
        loop,
        hint="It will never end: nothing that its exit depends on changes from one iteration to the next."
        if is_stuck
        else "If it is meant to end, check that its condition can become false.",
    )


def interrupted(program: Program, loop: Span | None, iterations: int) -> KeyboardInterrupt:
    labels = [Label(loop, f"still running after {count_of(iterations, 'iteration')}")] if loop else []
    where = f" in the loop at line {loop.line}" if loop else ""
    return interruption(f"{program.name} was interrupted{where}", *labels)
