"""The order in which a pipeline or an arrive-and-wait barrier must be used, and the words for a violation.

The check before a launch and the simulator both follow these rules. A barrier is a ring of one stage,
which an arrival takes and a wait frees.
"""

from __future__ import annotations

from typing import TypeVar

from playground.diagnostics import Label, RaceError, count_of, listing

from . import ops
from .types import Array, Ring

Subject = Ring | ops.SplitBarrier
Step = ops.PipelineOp | ops.BarrierArrive | ops.BarrierWait

_Count = TypeVar("_Count", int, Array)


def subject_of(op: ops.Op) -> Subject | None:
    if isinstance(op, ops.PipelineOp | ops.PipelineRead):
        return op.pipeline
    return op.barrier if isinstance(op, ops.BarrierArrive | ops.BarrierWait) else None


def after(op: Step, coming: _Count, held: _Count) -> tuple[_Count, _Count]:
    """How many stages are being filled, and how many are held, once `op` is done."""
    match op:
        case ops.PipelineCopy() | ops.BarrierArrive():
            return coming + 1, held
        case ops.PipelineWait():
            return coming - 1, held + 1
        case ops.BarrierWait():
            return coming - 1, held
        case ops.PipelineRelease():
            return coming, held - 1
        case ops.PipelineDrain():
            return coming * 0, held * 0
    return coming, held


def slack(op: Step, coming: _Count, held: _Count) -> _Count:
    """Negative where `op` is not allowed."""
    match op:
        case ops.PipelineCopy():
            free: _Count = op.pipeline.stages - coming - held
            return free - 1
        case ops.BarrierArrive() | ops.PipelineHandOver():
            return -coming - held
        case ops.PipelineWait() | ops.BarrierWait():
            return coming - 1
        case ops.PipelineRelease():
            return held - 1
    return held * 0


def violation(op: Step, coming: int, held: int, who: str, earlier: ops.Op | None) -> RaceError:
    """`earlier` is the last wait of a pipeline, or the last arrival at a barrier."""
    name = subject_of(op)
    taken = listing(
        f"{count_of(count, 'stage')} {state}"
        for count, state in ((coming, "being filled"), (held, "held"))
        if count
    )
    before = ""
    match op:
        case ops.PipelineCopy():
            message = f"{name} would refill a stage before its release"
            note = f"{who} has {taken}, and {name} has no more"
            before = "this wait's stage is still held" if held else ""
            hint = f"Call {name}.release() after the last read and before this copy, or add a stage."
            hint = hint if held else f"Wait for a copy and release it first, or give {name} more stages."
        case ops.PipelineHandOver():
            message = f"{name} is still in use when the loop over its tiles() begins"
            note = f"{who} has {taken}"
            hint = "The loop makes its own copies. Wait for the earlier ones and release them first."
        case ops.PipelineWait():
            message = f"this wait would never end: no copy of {name} is under way"
            note = f"{who} has already waited for every copy that it started"
            hint = f"Call {name}.copy() once before each wait, or loop over {name}.tiles()."
        case ops.PipelineRelease():
            message = f"{name} has no stage to release"
            note = f"{who} holds none"
            hint = f"Call {name}.release() once after each {name}.wait()."
        case ops.BarrierArrive():
            message = f"the threads arrive at {name} twice with no wait between"
            note, before = f"{who} arrives again", "it has not waited since this arrival"
            hint = f"Call {name}.wait() between the two."
        case _:
            message = f"this wait would never end: the threads have not arrived at {name}"
            note = f"{who} waits for its own arrival"
            hint = f"Call {name}.arrive() once before each wait."
    other = Label(earlier.span, before) if earlier and before and earlier is not op else None
    return RaceError(message, Label(op.span, note), other, hint=hint)


def bad_read(op: ops.PipelineRead, who: str, release: ops.Op | None) -> RaceError:
    """With no `release`, the tile has never been waited for."""
    name = op.pipeline
    if release is None:
        return RaceError(
            f"{op.name} is read before its wait",
            Label(op.span, f"{who} comes here with no tile from {name}.wait()"),
            hint=f"Assign {op.name} = {name}.wait() on every path to this line.",
        )
    automatic = isinstance(release, ops.PipelineOp) and release.automatic
    return RaceError(
        f"{op.name} is read after its release, when a copy may be refilling its stage",
        Label(op.span, f"{who} reads it"),
        Label(
            release.span, "this loop releases each tile when its step ends" if automatic else "released here"
        ),
        hint="Keep what you need of it in variables, or hold it longer with copy(), wait() and release()."
        if automatic
        else f"Move {name}.release() after the last read. It frees the tile that has been held longest.",
    )
