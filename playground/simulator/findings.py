"""Collects what a simulated launch has to report: faults, races and printed lines."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from playground.diagnostics import KernelError, KernelFault, MaskWarning, RaceError, Span
from playground.ir.faults import MOST_PRINTED_LINES, printed_text
from playground.ir.types import Array

_MOST_FINDINGS = 32


class Findings:
    def __init__(self) -> None:
        self.errors: dict[Hashable, KernelError] = {}
        self.races: list[RaceError] = []
        self.refusable_races: list[RaceError] = []
        self.warnings: dict[Span, MaskWarning] = {}
        # The fault that a launch raises: the lowest thread's first, as on a GPU.
        self.fault: KernelFault | None = None
        self.faulting_threads = 0
        # The loop that a stop or a limit cut short.
        self.stopped_in: Span | None = None
        self._fault_thread = 0
        self._fault_is_root_cause = False
        self._lines: list[tuple[int, str]] = []
        self._line_count = 0
        self._last_printer: float = float("inf")

    def add(self, key: Hashable, describe: Callable[[], KernelError]) -> KernelError | None:
        """Keeps one finding for each place in the source. Returns it if it is new."""
        if key in self.errors or len(self.errors) >= _MOST_FINDINGS:
            return None
        self.errors[key] = describe()
        return self.errors[key]

    def add_fault(self, key: Hashable, thread: int, count: int, fault: KernelFault, poisons: bool) -> None:
        """A fault that `poisons` produces garbage values, so it may be the cause of the faults that
        follow."""
        self.add(key, lambda: fault)
        if self.fault is None:
            self.fault, self._fault_thread, self._fault_is_root_cause = fault, thread, poisons
        elif poisons != self._fault_is_root_cause:
            return
        elif thread < self._fault_thread and not poisons:
            self.fault, self._fault_thread = fault, thread
        self.faulting_threads += count

    def print(self, threads: Array, count: int, line: Callable[[int], str]) -> None:
        """`threads` are the lowest of the `count` that print, in order, and `line` formats the nth one's."""
        self._line_count += count
        self._lines += [
            (int(threads[n]), line(n)) for n in range(np.count_nonzero(threads < self._last_printer))
        ]
        if len(self._lines) > 2 * MOST_PRINTED_LINES:
            self._trim()
            self._last_printer = self._lines[-1][0]

    def _trim(self) -> None:
        self._lines = sorted(self._lines, key=lambda entry: entry[0])[:MOST_PRINTED_LINES]

    def printed(self) -> str:
        self._trim()
        return printed_text([text for _, text in self._lines], self._line_count)
