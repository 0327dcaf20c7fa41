"""Finds a divergent barrier or warp operation before a launch, since no interrupt can free a GPU from one.

Only the control flow that leads to such an op is simulated, for the first and the last blocks. It touches
no array, so it is quick at any size. An op whose control flow depends on an array's contents is left out.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.meetings import WarpOp, doubtful_meetings
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value, View
from playground.ir.walk import operands

from .lanes import Chunk
from .machine import StopLaunchError
from .run import Limits, _Launch

_THREADS_AT_EACH_END = 4096
# About a tenth of a second.
_LIMITS = Limits(work=1e8)


def require_convergence(program: Program, geometry: Geometry, scalars: Mapping[Value, Number]) -> None:
    if (skeleton := _skeleton(program)) is not None:
        used = tuple((value, scalars[value]) for value in skeleton.inputs)
        _rehearse(skeleton, geometry, used)


@lru_cache(maxsize=256)
def _rehearse(skeleton: Program, geometry: Geometry, scalars: tuple[tuple[Value, Number], ...]) -> None:
    blocks = min(geometry.blocks, _THREADS_AT_EACH_END // geometry.block_threads)
    for first in sorted({0, geometry.blocks - blocks}) if blocks else ():
        with np.errstate(all="ignore"), suppress(StopLaunchError):
            launch = _Launch(skeleton, geometry, {}, dict(scalars), None, _LIMITS, None)
            launch.run_chunk(Chunk(first, blocks, geometry.block_threads))


def _stand_in(op: ops.Op) -> ops.Op:
    """An op at which the same threads must meet, and that needs no data."""
    if isinstance(op, WarpOp):
        return ops.WarpBarrier(op.lanes, span=op.span)
    return replace(op, value=op.identity) if isinstance(op, ops.Collective) else ops.Barrier(span=op.span)


@lru_cache(maxsize=256)
def _skeleton(program: Program) -> Program | None:
    kept: dict[ops.Op, ops.Op] = {}
    for meeting, deciders in doubtful_meetings(program).items():
        if deciders is not None:
            kept |= {op: op for op in deciders} | {meeting: _stand_in(meeting)}

    def copy(region: ops.Region) -> ops.Region:
        return [rebuilt(kept[op]) for op in region if op in kept]

    def rebuilt(op: ops.Op) -> ops.Op:
        if isinstance(op, ops.If):
            return replace(op, then=copy(op.then), otherwise=copy(op.otherwise))
        return replace(op, body=copy(op.body)) if isinstance(op, ops.For | ops.Loop | ops.Block) else op

    # An address is a constant to the simulator.
    mentioned = {value for op in kept.values() for value in operands(op) if not value.type.points_to}
    inputs = mentioned.intersection(program.inputs)
    parameters: dict[str, View | Value] = {str(value.serial): value for value in inputs}
    return replace(program, body=copy(program.body), parameters=parameters, declared=()) if kept else None
