"""Records all that one block does, a source line at a time: who runs it, what it touches and what changes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.types import Array, Buffer
from playground.ir.values import Value, as_written
from playground.ir.walk import result_of

from .flatten import Branch, Fork, Goto, LoopBackEdge, LoopEntry, LoopTest, Step
from .history import joins_block
from .lanes import expand
from .machine import Machine, StopLaunchError
from .memory import GlobalArray, Memory, Touch
from .recorder import Recorder, Site, is_users_own, kind_of

_MOST_BYTES = 32 << 20
_MOST_VISITS = 20_000
# These only carry values to where paths join, so they belong to no line of their own.
_BOOKKEEPING = (ops.Declare, ops.Assign, ops.Read, LoopEntry, Fork, Goto, LoopBackEdge)


class Pointers(NamedTuple):
    """A tile of pointers, those that are masked off included. Both have the tile's shape."""

    offsets: Array
    mask: Array


@dataclass(frozen=True)
class AccessRecord:
    """One execution of an access."""

    site: Site
    # By thread and register, from the lowest address of the array; -1 where nothing is moved.
    positions: Array
    vector: int
    # Each loop around the access, outermost first, with the iteration that it was in.
    iterations: tuple[tuple[ops.Op, int], ...]
    # TMA moves a whole box, and no lane takes part.
    by_tma: bool = False
    # For an access of a Triton kernel as written that skips some of its elements.
    pointers: Pointers | None = None


class Contents(NamedTuple):
    values: Array
    initialised: Array


@dataclass
class Visit:
    """The block's threads, or some of them, run one line once."""

    span: Span
    active: Array
    live: Array
    # The shared arrays once the line has run.
    shared: dict[Buffer, Contents]
    uses: list[AccessRecord] = field(default_factory=list)
    # In order: the variable, each thread's value, and the threads that assigned it.
    assigned: list[tuple[str, Array, Array]] = field(default_factory=list)
    is_barrier: bool = False


class Journal(Recorder):
    def __init__(self, arrays: dict[Buffer, GlobalArray], block: int) -> None:
        super().__init__(arrays)
        self.block = block
        self.visits: list[Visit] = []
        self.nbytes = 0
        self.reached_end = False
        self._machine: Machine | None = None
        self._row = 0
        self._previous: tuple[ops.Op, Array] | None = None
        self._line_is_over = True
        self._shared_changed = False

    @property
    def uses(self) -> list[AccessRecord]:
        return [use for visit in self.visits for use in visit.uses]

    def begin_chunk(self, m: Machine) -> bool:
        """Whether the block is in this chunk."""
        self._row = self.block - m.chunk.first_block
        self._machine = m if 0 <= self._row < m.chunk.blocks else None
        return self._machine is not None

    def end_chunk(self, m: Machine) -> None:
        self._note_result(m)
        self._note_shared(m)
        self.reached_end = m.finished
        self._machine, self.arrays = None, {}

    def before(self, m: Machine, step: Step) -> None:
        self._note_result(m)
        active = self._ours(m, m.active)
        if isinstance(step, LoopTest) and step.loop.remaining:
            active = active & self._ours(m, m[step.loop.remaining] != 0)
        if not active.any() or step is m.simulation.code.steps[-1]:
            return
        if isinstance(step, ops.Op):
            self._previous = step, active
        if isinstance(step, LoopBackEdge) and self.visits:
            self._line_is_over |= bool(self.visits[-1].uses or self.visits[-1].assigned)
        if isinstance(step, _BOOKKEEPING):
            return
        op = step.op if isinstance(step, Branch) else step.loop.op if isinstance(step, LoopTest) else step
        visit = self._visit(m, op.span, active)
        if isinstance(step, LoopTest):
            self._previous = op, active
        self._shared_changed |= isinstance(op, ops.ThreadOp)
        if joins_block(op):
            visit.is_barrier = self._line_is_over = True

    def observe(self, touch: Touch) -> None:
        buffer, rank = touch.memory.buffer, len(touch.shape)
        if (m := self._machine) is None or not is_users_own(buffer) or not self.visits:
            return
        start = self.arrays[buffer].origin if buffer.space == "global" else 0
        offsets, mask = (self._ours(m, expand(array, rank)) for array in (touch.offsets, touch.mask))
        positions = np.broadcast_to(np.where(mask, start + offsets, -1), (len(offsets), *touch.shape))
        site = Site(touch.op.span, buffer, kind_of(touch.op))
        self._shared_changed |= buffer.space == "shared" and site.kind != "load"
        pointers = None
        if not mask.all() and (access := m.through_pointers(touch.op)) and self._ours(m, m.active).any():
            wanted = self._ours(m, expand(access.lanes, rank))
            pointers = Pointers(
                *(np.broadcast_to(each[0], touch.shape) for each in (start + offsets, wanted))
            )
            self.nbytes += offsets.nbytes
        positions = positions.reshape(len(offsets), -1)
        self._note_use(AccessRecord(site, positions, touch.vector, self._iterations(m), pointers=pointers))

    def observe_boxes(self, op: ops.Op, memory: Memory, positions: Array, threads: Array) -> None:
        if (m := self._machine) is not None:
            for at in np.flatnonzero(threads // m.chunk.block_threads == self.block):
                site = Site(op.span, memory.buffer, "load")
                self._note_use(
                    AccessRecord(site, positions[at][None].copy(), 1, self._iterations(m), by_tma=True)
                )

    def _note_use(self, use: AccessRecord) -> None:
        self.visits[-1].uses.append(use)
        self.nbytes += use.positions.nbytes

    def _ours(self, m: Machine, array: Array) -> Array:
        """The block's part of a value, with its thread axis at full length."""
        row: Array = array[self._row].copy() if len(array) > 1 else array[0]
        threads = m.chunk.block_threads
        return row if len(row) == threads else row.repeat(threads, axis=0)

    @staticmethod
    def _iterations(m: Machine) -> tuple[tuple[ops.Op, int], ...]:
        around = (loop for loop in m.simulation.code.loops if loop.contains(m.position))
        return tuple((loop.op, m.iterations[loop]) for loop in around)

    def _visit(self, m: Machine, span: Span, active: Array) -> Visit:
        if not self._line_is_over and _line(span) == _line((last := self.visits[-1]).span):
            last.active = last.active | active
            return last
        if self.nbytes > _MOST_BYTES or len(self.visits) >= _MOST_VISITS:
            raise StopLaunchError
        self._note_shared(m)
        shared = self.visits[-1].shared if self.visits else self._shared(m)
        self.visits.append(Visit(span, active, self._ours(m, m.live), shared))
        self._line_is_over = False
        return self.visits[-1]

    def _note_result(self, m: Machine) -> None:
        if self._previous is None or not self.visits:
            return
        (op, active), self._previous = self._previous, None
        value: Value | None = op.variable if isinstance(op, ops.Assign) else result_of(op)
        if value is None or value.shape or value.type.points_to or isinstance(op, ops.Read):
            return
        if value in m.values and (name := _variable_name(value.name, op.span)):
            values = self._ours(m, m[value])
            self.visits[-1].assigned.append((name, values, active))
            self.nbytes += values.nbytes

    def _note_shared(self, m: Machine) -> None:
        if self._shared_changed and self.visits:
            self.visits[-1].shared = self._shared(m)
        self._shared_changed = False

    def _shared(self, m: Machine) -> dict[Buffer, Contents]:
        found = {}
        for buffer, memory in m.memories.items():
            if buffer.space == "shared" and is_users_own(buffer):
                itemsize, storage = buffer.dtype.itemsize, memory.storage
                first = int(memory.base[self._row, 0])
                last = first + (buffer.nbytes or m.simulation.geometry.shared_bytes) // itemsize
                units = itemsize // storage.unit_bytes
                initialised = (
                    np.ones(last - first, bool)
                    if storage.initialised is None
                    else storage.initialised[first * units : last * units : units].copy()
                )
                found[buffer] = Contents(memory.data[first:last].copy(), initialised)
                self.nbytes += (last - first) * (itemsize + 1)
        return found


def _line(span: Span) -> object:
    return span.source, span.line, span.caller


@lru_cache(maxsize=4096)
def _variable_name(name: str, span: Span) -> str | None:
    """The user's name for a value, with the helper that it is local to. None if the compiler made it up."""
    name = as_written(name)
    # A struct's fields need not be spelt out anywhere.
    stem = re.split(r"[.\[]", name)[0] if span.language.has_bare_declarations else name
    word = re.compile(rf"(?<![\w.]){re.escape(stem)}\b")
    if not name:
        return None
    place: Span | None = span
    while place is not None and not word.search(place.source.line(place.line)):
        place = place.caller
    if place is None and not any(map(word.search, span.source.lines)):
        return None
    call = (place or span).caller
    return name if call is None else f"{name} in {call.text.partition('(')[0]}"
