"""The state of one kernel's compilation, in either language."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from playground.ir.program import Track

from .builder import Builder
from .functions import AnyFunction
from .lookup import Dependencies

MOST_STEPS = 200_000


@dataclass
class Compilation:
    """What all the inlined functions of one kernel share."""

    b: Builder
    track: Track
    dependencies: Dependencies
    inline: Callable[[Compilation, AnyFunction, list[Any], dict[str, Any]], Any]
    calls: list[AnyFunction] = field(default_factory=list)
    # What the front end of another language keeps between its functions.
    notes: dict[object, Any] = field(default_factory=dict)
    steps: int = 0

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
