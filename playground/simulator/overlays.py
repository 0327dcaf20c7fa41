"""Finds dynamic shared arrays that overlap by mistake. One thread can do that alone, with no race."""

from __future__ import annotations

import numpy as np

from playground.ir.walk import reads, writes

from .memory import Touch


class Overlay:
    """The mistake is: write through array A, overwrite that value through array B before it is read, and
    then read through A. Reading the same bytes as another dtype, or reusing them later, is allowed."""

    def __init__(self, units: int) -> None:
        # For each unit, the serials of buffers: the last one written, the same if that is still unread,
        # and the one whose unread value the last write destroyed.
        self._writer, self._unread, self._overwritten = np.full((3, units), -1)
        self._times, self._threads = np.zeros((2, units), np.int64)

    def observe(self, touch: Touch, now: int) -> tuple[int, int, int] | None:
        """If `touch` reads a lost value: its position in the units, and when and by whom it was destroyed."""
        units, serial, found = touch.units, touch.memory.buffer.serial, None
        if reads(touch.op):
            if (lost := self._overwritten[units] == serial).any():
                at = int(lost.argmax())
                found = at, int(self._times[units[at]]), int(self._threads[units[at]])
            self._unread[units] = -1
        if writes(touch.op):
            taken = units[self._writer[units] != serial]
            self._overwritten[taken] = self._unread[taken]
            self._writer[units] = self._unread[units] = serial
            self._times[units], self._threads[units] = now, touch.unit_threads
        return found
