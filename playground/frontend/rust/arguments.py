"""A call, as a dialect's function, method or macro sees it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from playground.diagnostics import CompileError, count_of
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins import TABLE
from playground.ir.values import Value

from . import syntax
from .frame import Frame, evaluates
from .places import conform, describe, read, scalar
from .types import RustType
from .values import Slot


class Given(syntax.Node):
    """An argument that has been evaluated already."""

    item: Any


@evaluates(Given)
def _given(frame: Frame, node: Given, expected: RustType) -> Any:
    return node.item


@dataclass(frozen=True)
class Call:
    """Arguments are evaluated when they are asked for, so that the handler can say what it expects."""

    frame: Frame
    name: str
    nodes: tuple[syntax.Node, ...] = ()
    # The type that the result should have, if that is known.
    expected: RustType = None
    # Of all the segments of the path.
    generics: tuple[RustType, ...] = ()
    # Of a method, with references followed. Of `f32::MAX` or `T::ZERO`, the dtype.
    receiver: Any = None
    # The variable or the element that holds the receiver, for a method that changes it.
    place: Any = None

    @property
    def b(self) -> Builder:
        return self.frame.b

    def generic(self, position: int) -> RustType:
        return self.generics[position] if position < len(self.generics) else None

    def at(self, position: int) -> AbstractContextManager[None]:
        """What is built or refused inside belongs to one argument."""
        return self.b.at(self.frame.span(self.nodes[position]))

    def refuse(self, position: int, message: str, hint: str = "") -> CompileError:
        return self.frame.error(message, hint, at=self.nodes[position])

    def require_count(self, count: int) -> None:
        if len(self.nodes) != count:
            raise self.frame.error(
                f"{self.name} takes {count_of(count, 'argument')}, but is given {len(self.nodes)}"
            )

    def argument(self, position: int, kind: RustType = None, hint: RustType = None) -> Any:
        """One argument, which must have the type `kind`. A `hint` only guides it."""
        if position >= len(self.nodes):
            self.require_count(position + 1)
        with self.at(position):
            item = self.frame.evaluate(self.nodes[position], hint if kind is None else kind)
            return conform(self.frame, item, kind)

    def arguments(self, *kinds: RustType) -> list[Any]:
        """All of them, with one type or None for each."""
        self.require_count(len(kinds))
        return [self.argument(position, kind) for position, kind in enumerate(kinds)]

    def scalar(self, position: int, hint: RustType = None, what: str = "a number") -> Value:
        item = self.argument(position, hint=hint)
        with self.at(position):
            return scalar(self.frame, item, what)

    def instance(self, position: int, kind: type | tuple[type, ...], what: str) -> Any:
        """An argument of this Python class, which is described as `what`."""
        item = self.argument(position)
        item = read(self.frame, item) if isinstance(item, Slot) else item
        if not isinstance(item, kind):
            raise self.refuse(
                position, f"{self.name} needs {what} here, but this is {describe(self.frame, item)}"
            )
        return item

    def builtin(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """Calls one of Python's built-ins, so that both languages mean the same."""
        return TABLE[name].call(self.b, list(arguments), keywords)


def given(frame: Frame, *items: Any) -> tuple[syntax.Node, ...]:
    return tuple(Given(item, span=frame.b.span) for item in items)
