"""The state of one kernel's compilation, in either language."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from playground.diagnostics import Span
from playground.ir.program import Track

from .builder import Builder
from .functions import AnyFunction
from .lookup import Dependencies

if TYPE_CHECKING:
    from playground.frontend.python.expressions import Evaluator

MOST_STEPS = 200_000


@dataclass
class Compilation:
    """What all the inlined functions of one kernel share."""

    b: Builder
    track: Track
    dependencies: Dependencies
    inline: Callable[[Compilation, AnyFunction, list[Any], dict[str, Any]], Any]
    calls: list[AnyFunction] = field(default_factory=list)
    opt_outs: list[Span] = field(default_factory=list)
    # Is told of each Python expression with its item, and of each statement, when it has been built.
    observe: Callable[[Evaluator, ast.AST, Any], None] = lambda evaluator, node, item: None
    # Is told of each Rust constant, when it has been computed.
    observe_constant: Callable[[str, Span, Any], None] = lambda name, span, item: None
    # Builds a call of a Rust function, given where that is defined and the arguments by name.
    enter: Callable[[str, Span, list[tuple[str, Any]], Callable[[list[Any]], Any]], Any] = (
        lambda name, span, given, build: build([item for _, item in given])
    )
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
