"""Finds races from shadow state: who last wrote each location, and who has read it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from playground.ir import ops
from playground.ir.conflicts import READ, WRITE, AccessKind, conflict, kind_of
from playground.ir.types import Array
from playground.ir.walk import writes

from .lanes import Chunk, expand
from .memory import Storage, Touch, rows_of
from .ordering import Ordering
from .overlays import Overlay

# A shadow entry is the time of an access, shifted above the id of its thread. Zero means none.
_TIME_SHIFT = 32
_THREAD_MASK = (1 << _TIME_SHIFT) - 1
_MOST_DEFERRED = 128


@dataclass(frozen=True)
class Race:
    """Two accesses that conflict. It refers to state that goes on changing, so report it at once."""

    ordering: Ordering
    # The time and the thread of the earlier access.
    when: int
    earlier_thread: int
    touch: Touch
    # The position in `touch.units` of the later access.
    unit: int

    @property
    def accesses(self) -> tuple[ops.Op, ops.Op]:
        """The earlier op, and the present one."""
        earlier = self.ordering.events[self.when]
        assert earlier is not None
        return earlier, self.touch.op

    @property
    def threads(self) -> tuple[int, int]:
        return self.earlier_thread, int(self.touch.unit_threads[self.unit])

    @property
    def both_write(self) -> bool:
        """Whether the earlier thread is among those that now write the element."""
        touch = self.touch
        return (
            writes(touch.op)
            and self.earlier_thread in touch.unit_threads[touch.units == touch.units[self.unit]]
        )


@dataclass
class _ShadowSlots:
    """The earlier accesses of one kind to each location.

    For plain writes, one slot keeps the last. For the other kinds, two slots keep the lowest and the highest
    thread: if any two users lie in different warps or blocks then so do these two, so a later writer
    conflicts with one. With arrive-and-wait barriers, two more keep those from before the last arrival."""

    slots: list[Array]
    latest: int = 0


@dataclass
class _Shadow:
    histories: dict[AccessKind, _ShadowSlots] = field(default_factory=dict)
    # Reads of shared memory are recorded only if a write follows before the next barrier.
    deferred: list[tuple[Touch, int]] = field(default_factory=list)
    overlay: Overlay | None = None
    # While an array has had only stores of whole rows that do not meet: which locations those cover, and for
    # each store its rows' starts, their length and their entries. They are recorded if anything else comes.
    covered: Array | None = None
    deferred_rows: list[tuple[Array, int, Array]] = field(default_factory=list)


class RaceDetector:
    def __init__(self, ordering: Ordering, report: Callable[[Race], None]) -> None:
        self._ordering = ordering
        self._report = report
        self._shadows: dict[Storage, _Shadow] = {}
        dynamic = {buffer for buffer in ordering.program.declared_buffers if buffer.shape is None}
        self._overlaid = dynamic if len(dynamic) > 1 else set()

    def start(self, chunk: Chunk) -> None:
        self._ordering.start(chunk)
        self._shadows = {
            storage: shadow for storage, shadow in self._shadows.items() if storage.space == "global"
        }

    def observe_new_rows(
        self, op: ops.Store, storage: Storage, starts: Array, length: int, chunk: Chunk
    ) -> bool:
        """Takes a store of whole rows of a global array, unless some of those may have been used before."""
        shadow = self._shadows.setdefault(storage, _Shadow())
        if shadow.histories or op.value.constant is not None:
            return False
        if (np.diff(np.sort(starts, axis=None)) < length).any():
            return False
        if shadow.covered is None:
            shadow.covered = np.zeros(storage.units, bool)
        if (covered := rows_of(shadow.covered, length))[starts].any():
            return False
        covered[starts] = True
        entries = expand(chunk.ids, starts.ndim - 1) + (self._ordering.tick(op) << _TIME_SHIFT)
        shadow.deferred_rows.append((starts, length, entries))
        return True

    def observe(self, touch: Touch) -> None:
        storage, ordering = touch.memory.storage, self._ordering
        shadow = self._shadows.get(storage) or self._shadows.setdefault(storage, _Shadow())
        kind, now = kind_of(ordering.program, touch.op, touch.memory.buffer), ordering.tick(touch.op)
        settled = ordering.settled if storage.space == "shared" else ordering.grid_barrier
        self._record_deferred_rows(shadow, touch)
        if touch.memory.buffer in self._overlaid:
            shadow.overlay = shadow.overlay or Overlay(storage.units)
            if lost := shadow.overlay.observe(touch, now):
                unit, when, thread = lost
                self._report(Race(ordering, when, thread, touch, unit))
        if shadow.deferred and shadow.deferred[-1][1] < settled:
            shadow.deferred.clear()
        if kind != READ or len(shadow.deferred) >= _MOST_DEFERRED:
            for read, when in shadow.deferred:
                self._record(shadow, READ, read, when, settled)
            shadow.deferred.clear()
        # Writes come first, since they make the clearest witness.
        for other, history in sorted(shadow.histories.items(), key=lambda item: item[0] != WRITE):
            if history.latest > settled and conflict(kind, other):
                self._check(history, touch, settled, not conflict(kind, other, same_block=True))
        # Recording a read takes the block's last arrival into account, so then it cannot be put off.
        at_once = ordering.has_arrivals and touch.memory.buffer in ordering.program.written
        if kind == READ and storage.space == "shared" and not at_once:
            shadow.deferred.append((touch, now))
            return
        if kind == WRITE and touch.shape and self._record_if_distinct(shadow, touch, now):
            return
        history = self._record(shadow, kind, touch, now, settled)
        if conflict(kind, kind):
            # The threads of this very op may collide with each other.
            self._check(history, touch, now - 1, not conflict(kind, kind, same_block=True))
        if (
            kind == WRITE
            and isinstance(touch.op, ops.Store)
            and touch.shape
            and ordering.program.stage == "tile"
        ):
            self._check_duplicates(touch, now)

    def _record_deferred_rows(self, shadow: _Shadow, touch: Touch) -> None:
        while shadow.deferred_rows:
            starts, length, entries = shadow.deferred_rows.pop()
            history = self._history(shadow, WRITE, touch)
            rows_of(history.slots[0], length)[starts] = entries
            history.latest = max(history.latest, int(entries.max()) >> _TIME_SHIFT)

    def _check_duplicates(self, touch: Touch, now: int) -> None:
        """A tile's elements go to different threads, so two that are stored to one location race."""
        keys = touch.units + touch.unit_threads * touch.memory.storage.units
        ordered = np.sort(keys)
        if (repeats := ordered[1:][ordered[1:] == ordered[:-1]]).size:
            unit = int((keys == repeats[0]).argmax())
            self._report(Race(self._ordering, now, int(touch.unit_threads[unit]), touch, unit))

    def _record_if_distinct(self, shadow: _Shadow, touch: Touch, now: int) -> bool:
        """The quick way for a store whose locations all differ, so that it cannot collide with itself."""
        history, units = self._history(shadow, WRITE, touch), touch.units
        (slot,) = history.slots
        if not (units[1:] > units[:-1]).all():
            slot[units] = numbers = np.arange(units.size)
            if not np.array_equal(slot.take(units), numbers):
                return False
        slot[units], history.latest = touch.unit_threads + (now << _TIME_SHIFT), now
        return True

    def _history(self, shadow: _Shadow, kind: AccessKind, touch: Touch) -> _ShadowSlots:
        if kind not in shadow.histories:
            count = 1 if kind == WRITE else 4 if self._ordering.has_arrivals else 2
            shadow.histories[kind] = _ShadowSlots(
                list(np.zeros((count, touch.memory.storage.units), np.int64))
            )
        return shadow.histories[kind]

    def _record(
        self, shadow: _Shadow, kind: AccessKind, touch: Touch, when: int, settled: int
    ) -> _ShadowSlots:
        history = self._history(shadow, kind, touch)
        units, threads, block_threads = touch.units, touch.unit_threads, touch.chunk.block_threads
        entries = threads + (when << _TIME_SHIFT)
        for slot, older in zip(history.slots, history.slots[2:], strict=False):
            # The next wait orders the accesses before the arrival, but not this one, so both are kept.
            old = slot[units]
            own_block = (old & _THREAD_MASK) // block_threads == threads // block_threads
            aged = (old != 0) & own_block & self._ordering.arrived_between(old >> _TIME_SHIFT, when, threads)
            older[units[aged]], slot[units[aged]] = old[aged], 0
        for slot, direction in zip(history.slots, (-1, 1), strict=False):
            chosen: Array | slice = slice(None)
            if kind != WRITE and history.latest > settled:
                old = slot[units]
                old_threads = old & _THREAD_MASK
                chosen = (old >> _TIME_SHIFT <= settled) | ((threads - old_threads) * direction >= 0)
                if (rest := np.flatnonzero(~chosen)).size:
                    chosen[rest] = self._ordering.ordered(
                        old_threads[rest], old[rest] >> _TIME_SHIFT, threads[rest]
                    )
            # Of several threads at one location, the one that is assigned last stays.
            slot[units[chosen][::direction].copy()] = entries[chosen][::direction].copy()
        history.latest = max(history.latest, when)
        return history

    def _check(self, history: _ShadowSlots, touch: Touch, settled: int, only_across_blocks: bool) -> None:
        threads, found = touch.unit_threads, []
        for slot in history.slots:
            entries = slot.take(touch.units)
            if entries.max(initial=0) >> _TIME_SHIFT <= settled:
                continue
            suspects = np.flatnonzero(
                (entries >> _TIME_SHIFT > settled) & (entries & _THREAD_MASK != threads)
            )
            if suspects.size:
                found.append((suspects, entries[suspects]))
        if not found:
            return
        units, entries = map(np.concatenate, zip(*found, strict=True))
        earlier, when, later = entries & _THREAD_MASK, entries >> _TIME_SHIFT, threads[units]
        racing = ~self._ordering.ordered(earlier, when, later)
        if not racing.any():
            return
        across = earlier // touch.chunk.block_threads != later // touch.chunk.block_threads
        # A pair from two blocks is the better witness: it shows that no barrier will do.
        for chosen in [racing & across] if only_across_blocks else [racing & across, racing & ~across]:
            firsts = np.unique(when[chosen], return_index=True)[1]
            for at in np.sort(np.flatnonzero(chosen)[firsts]):
                self._report(Race(self._ordering, int(when[at]), int(earlier[at]), touch, int(units[at])))
