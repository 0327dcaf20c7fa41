"""Remembers the latest accesses and barriers, so that a RaceError can carry its two threads' timelines."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from playground.diagnostics import RaceError, Span
from playground.diagnostics.witness import Moment, Party, Witness
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Track
from playground.ir.types import Array
from playground.ir.walk import view_of, writes

from .lanes import Chunk, element_at
from .recorder import is_users_own

_REMEMBERED = 256
_FOLLOWED = 32
_MOMENTS_BEFORE = 3
_MOMENTS_AFTER = 2


def joins_block(op: object) -> bool:
    """Whether it is a barrier for the whole block."""
    if isinstance(op, ops.Collective):
        return op.group == "block"
    return isinstance(
        op, ops.Barrier | ops.BarrierVote | ops.GridBarrier | ops.BarrierWait | ops.PipelineWait
    )


def is_memorable(step: object) -> bool:
    if isinstance(step, ops.Op) and (view := view_of(step)) is not None:
        return any(map(is_users_own, view.buffers))
    return isinstance(step, ops.ThreadOp)


def verb_of(op: ops.Op) -> str:
    if view_of(op) is None:
        return "" if joins_block(op) else "calls"
    return "atomically uses" if isinstance(op, ops.Atomic) else "writes" if writes(op) else "reads"


class _Event(NamedTuple):
    time: int
    # The race detector's clock, just before the op.
    clock: int
    op: ops.Op
    active: Array


class RacingThread(NamedTuple):
    """One of the two threads, by its id in the launch, and what it did wrong."""

    thread: int
    span: Span
    verb: str
    # When, by the race detector's clock; None for now.
    clock: int | None = None


@dataclass
class _PendingWitness:
    error: RaceError
    witness: Witness
    track: Track
    # Each racing thread with its chunk, that chunk's events, and the time of its access.
    racers: list[tuple[RacingThread, Chunk | None, list[_Event], int]]
    events_wanted: int = _FOLLOWED


class History:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        # The first chunk, the one before this, and this one.
        self._chunks: list[tuple[Chunk, deque[_Event]]] = []
        self._time = 0
        self._cases: list[_PendingWitness] = []

    def start(self, chunk: Chunk) -> None:
        self._chunks = [*self._chunks[:1], *self._chunks[1:][-1:], (chunk, deque(maxlen=_REMEMBERED))]
        self._time = 0

    def note(self, op: ops.Op, active: Array, clock: int) -> None:
        self._time += 1
        chunk, events = self._chunks[-1]
        events.append(event := _Event(self._time, clock, op, active))
        for case in self._cases:
            if case.events_wanted:
                case.events_wanted -= 1
                for _, own_chunk, own_events, _ in case.racers:
                    if own_chunk is chunk:
                        own_events.append(event)

    def report_race(self, error: RaceError, racers: list[RacingThread], element: str, track: Track) -> None:
        self._open(error, racers, Witness((), element), track)

    def report_divergence(
        self, error: RaceError, op: ops.Op, threads: tuple[int, int], members: Array, arrived: Array
    ) -> RaceError:
        """`threads` are one that waits at `op` and one that does not. The masks are those of its block."""
        fork = error.labels[-1].span
        absence = "never gets here" if fork == op.span else "diverges here"
        racers = [RacingThread(threads[0], op.span, "waits here"), RacingThread(threads[1], fork, absence)]
        attendance = np.where(members, np.where(arrived, "arrives", "absent"), "")
        self._open(error, racers, Witness((), attendance=tuple(attendance.tolist())), "simt")
        self._cases[-1].events_wanted = 0
        return error

    def close(self) -> None:
        """Gives each error its witness, now that what its threads did next is known."""
        for case in self._cases:
            parties = tuple(self._party(*racer, case.track) for racer in case.racers)
            case.error._witness = replace(case.witness, parties=parties)
        self._cases.clear()

    def _open(self, error: RaceError, racers: list[RacingThread], witness: Witness, track: Track) -> None:
        case = _PendingWitness(error, witness, track, [])
        for racer in racers:
            known = [(c, list(e)) for c, e in self._chunks if 0 <= racer.thread - c.first_thread < c.size]
            chunk, events = known[0] if known else (None, [])
            times = [event.time for event in events if racer.clock is None or event.clock < racer.clock]
            case.racers.append((racer, chunk, events, max(times, default=0)))
        self._cases.append(case)

    def _party(
        self, racer: RacingThread, chunk: Chunk | None, events: list[_Event], time: int, track: Track
    ) -> Party:
        block, thread = divmod(racer.thread, self._geometry.block_threads)
        own = [
            Moment(event.time, event.op.span, verb_of(event.op))
            for event in events
            if chunk is not None and element_at(event.active, (block - chunk.first_block, thread))
        ]
        before = [moment for moment in own if moment.time < time]
        after = [moment for moment in own if moment.time > time]
        everything = [*before, Moment(time, racer.span, racer.verb, is_culprit=True), *after]
        # The barriers on either side show how far the unordered stretch reaches.
        barriers = [at for at, moment in enumerate(everything) if not moment.verb]
        first, last = max(len(before) - _MOMENTS_BEFORE, 0), len(before) + _MOMENTS_AFTER
        kept = {
            *range(first, min(last + 1, len(everything))),
            *[at for at in barriers if at < len(before)][-1:],
            *[at for at in barriers if at > len(before)][:1],
        }
        moments = (replace(everything[at], follows_gap=at > 0 and at - 1 not in kept) for at in sorted(kept))
        return Party(self._geometry.name_thread(racer.thread, track), block, thread, tuple(moments))
