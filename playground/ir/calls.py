"""A record of how a kernel was built: plain data beside the IR, for what building leaves out of it.

Helpers are inlined, built-ins are expanded and constants are folded, so the IR of `cdiv(n, 4)` is only a
division, a remainder, a comparison and a sum. The record says which call those ops came from:

    CallRecord("cdiv", arguments={"x": n, "y": 4}, result=total, steps=[floor_div, floor_mod, ne, ..., add])

A builder keeps one only if its `record` is set. Steps may mention ops that the program no longer has, since
dead code is removed, and the body of a loop is built again until its types settle.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from playground.diagnostics import Span

from . import ops
from .types import next_serial
from .values import Value


@dataclass(frozen=True)
class Folded:
    """An elementwise op that was not emitted, because its operands are constants."""

    name: str
    operands: tuple[Value, ...]
    result: Value
    span: Span


@dataclass(frozen=True)
class Evaluated:
    """A Python expression or statement, whose steps come just before this one."""

    node: ast.AST
    # What an expression stands for.
    item: Any
    # The function's local names, just after it.
    names: dict[str, Any]


@dataclass(frozen=True)
class NamedConstant:
    """A Rust `const`, when it is first computed."""

    name: str
    definition: Span
    item: Any


@dataclass(eq=False)
class CallRecord:
    """The kernel, or one call of a helper or of a built-in."""

    name: str
    span: Span
    # By the names of the parameters, in their order.
    arguments: dict[str, Any] = field(default_factory=dict)
    # Where a helper is defined. A built-in has None.
    definition: Span | None = None
    # The front end's object for a helper in Python.
    function: Any = None
    # The arguments as the body saw them.
    parameters: dict[str, Any] = field(init=False)
    steps: list[ops.Op | CallRecord | Folded | Evaluated | NamedConstant] = field(default_factory=list)
    result: Any = None
    # What a helper calls the values that it returns.
    result_names: dict[Value, str] = field(default_factory=dict)
    _first_serial: int = field(default_factory=next_serial)

    def __post_init__(self) -> None:
        is_helper = self.definition is not None
        self.parameters = {
            name: as_parameter(item) if is_helper else item for name, item in self.arguments.items()
        }

    def finish(self, result: Any) -> None:
        """The values that a helper made lose their names, so that the caller can give them its own."""
        self.result = result
        parts = [result] if self.definition is not None else []
        while parts:
            part = parts.pop()
            if isinstance(part, tuple):
                parts += reversed(part)
            elif (
                isinstance(part, Value) and part.serial > self._first_serial and part not in self.result_names
            ):
                self.result_names[part], part.name = part.name, ""

    def all_ops(self) -> Iterator[ops.Op]:
        """Those of the calls inside it too."""
        for step in self.steps:
            if isinstance(step, CallRecord):
                yield from step.all_ops()
            elif isinstance(step, ops.Op):
                yield step


def as_parameter(item: Any) -> Any:
    """A helper gets its own copy of a constant, so that its uses can be told from the caller's."""
    is_constant = isinstance(item, Value) and item.constant is not None and not item.shape
    return Value(item.type, constant=item.constant) if is_constant and item.dtype.kind != "bool" else item
