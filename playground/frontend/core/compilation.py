"""The state of one kernel's compilation, in any language."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from playground.ir.program import Track

from .builder import Builder

MOST_STEPS = 200_000
DEEPEST_CALL = 24


class NotebookReader(Protocol):
    def read(self, outer: Mapping[str, object], name: str, sees_arrays: bool = True) -> Any:
        """What kernels see of a name of the notebook."""


@dataclass
class Compilation:
    """What all the inlined functions of one kernel share."""

    b: Builder
    track: Track
    dependencies: NotebookReader
    # The kernel, and then the functions that are being inlined.
    calls: list[object] = field(default_factory=list)
    # What a reader keeps between its functions.
    notes: dict[object, Any] = field(default_factory=dict)
    steps: int = 0

    @contextmanager
    def calling(self, function: object, name: str, may_recurse: bool = False) -> Iterator[None]:
        """Surrounds the inlining of a call. Recursion, where it is allowed, must end while compiling."""
        is_too_deep = len(self.calls) >= DEEPEST_CALL
        if (is_too_deep or not may_recurse) and function in self.calls:
            raise self.b.error(f"{name} calls itself, and kernels do not have recursion", "Write a loop.")
        if is_too_deep:
            raise self.b.error(f"helpers are nested more than {DEEPEST_CALL} deep")
        self.calls.append(function)
        try:
            yield
        finally:
            self.calls.pop()

    def count_steps(self, steps: int = 1) -> None:
        """Code that folds to constants emits no op, so the limit on those would never end it."""
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise self.b.error(
                f"this kernel takes more than {MOST_STEPS:,} steps to compile",
                "Call helpers from a loop that is not unrolled, and pass large tables as arrays.",
            )


class NeedsArgumentsError(Exception):
    """Checking cannot go further until the kernel's arguments are known."""
