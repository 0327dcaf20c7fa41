"""Barriers and warp operations that some threads might skip, and the ops that decide whether they do."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from . import ops
from .program import Program
from .uniformity import Uniformities, Uniformity
from .walk import operands, parents_in, regions, sources_in, walk

WarpOp = ops.WarpBarrier | ops.Shuffle | ops.Vote | ops.Match
BlockOp = ops.Barrier | ops.BarrierVote


def enclosing(region: ops.Region, wanted: ops.Op) -> list[ops.Op]:
    """The branches, loops and blocks around an op, outermost first."""
    for op in region:
        for inner in regions(op):
            if wanted in walk(inner):
                return [op, *enclosing(inner, wanted)]
    return []


def group_of(op: ops.Op) -> Literal["warp", "block", "grid"] | None:
    """The threads that wait for each other at an op, if any do."""
    if isinstance(op, ops.Collective | ops.Unanimous):
        return op.group
    if isinstance(op, ops.GridBarrier):
        return "grid"
    return "warp" if isinstance(op, WarpOp) else "block" if isinstance(op, BlockOp) else None


def may_diverge(op: ops.Op, uniformities: Uniformities) -> bool:
    if (group := group_of(op)) is None:
        return False
    lanes = uniformities.of(op.lanes) if isinstance(op, WarpOp) else Uniformity.GRID
    return max(uniformities.control(op), lanes) > Uniformity[group.upper()]


@lru_cache(maxsize=256)
def doubtful_meetings(program: Program) -> dict[ops.Op, bool]:
    """For each, whether memory or another thread has a say in who reaches it."""
    if program.track != "simt" or not program.has(ops.ThreadOp):
        return {}
    uniformities, deciders = Uniformities(program), _Deciders(program)
    meetings = (op for op in program.all_ops if isinstance(op, WarpOp | BlockOp | ops.Collective))
    return {op: deciders.include_data(op) for op in meetings if may_diverge(op, uniformities)}


class _Deciders:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._parents, self._sources = parents_in(program.body), sources_in(program.body)

    def include_data(self, meeting: ops.Op) -> bool:
        program, around = self._program, enclosing(self._program.body, meeting)
        *_, last = walk(around[:1] or [meeting])
        earlier = program.all_ops[: program.all_ops.index(last) + 1]
        pending = around + [op for op in earlier if isinstance(op, ops.Return)]
        pending += self._sources[meeting.lanes] if isinstance(meeting, WarpOp) else []
        found = set()
        while pending:
            if (op := pending.pop()) in found:
                continue
            if isinstance(op, ops.MemoryOp | ops.ThreadOp):
                return True
            found.add(op)
            pending += [source for value in operands(op) for source in self._sources[value]]
            pending += self._sources[op.target] if isinstance(op, ops.For | ops.Loop | ops.Block) else []
            pending += [self._parents[op]] if op in self._parents else []
        return False
