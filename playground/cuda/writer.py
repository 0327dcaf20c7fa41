"""Collects lines of C++, each tied to the line of the cell that it came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from playground.diagnostics import Source, Span
from playground.ir import ops
from playground.ir.cpp import Unit
from playground.ir.hardware import TensorMap
from playground.ir.program import Program
from playground.ir.values import Value

from .expressions import Expressions
from .names import Names

_F = TypeVar("_F", bound=Callable[..., Any])

HANDLERS: dict[type, Callable[..., None]] = {}


def prints(*kinds: type) -> Callable[[_F], _F]:
    def register(handler: _F) -> _F:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = Names()
        self.expressions = Expressions(program, self.names)
        self.text, self.array = self.expressions.text, self.expressions.array
        self.lines: list[tuple[Span | None, str]] = []
        # The functions that the kernel needs before it, by name.
        self.functions: dict[str, str] = {}
        # The user's own C++ that it calls, and the namespace that each is given.
        self.units: dict[Unit, str] = {}
        self.loops: list[ops.JumpTarget] = []
        # The labels that a `goto` has named, and that are still to be placed.
        self._labels: dict[tuple[ops.JumpTarget, str], str] = {}
        self._depth = 1
        self._span = program.span
        self._quoted: tuple[Source, int] = (program.span.source, program.span.line)

    def region(self, region: ops.Region) -> None:
        outer = self._span
        for op in region:
            if not (isinstance(op, ops.Pure) and op.result in self.expressions.inlined):
                self._span = op.span
                HANDLERS[type(op)](self, op)
        self._span = outer

    def line(self, text: str) -> None:
        span, indent = self._span, "  " * self._depth
        if (span.source, span.line) != self._quoted and not text.startswith("}"):
            self._quoted = span.source, span.line
            # A backslash, or its trigraph, at the end of a comment would swallow the next line.
            quote = re.sub(r"[^ -~]|\\|\?(?=\?)", "_", span.source.line(span.line).strip()[:100])
            self.lines.append((None, f"{indent}// {quote}"))
        self.lines.append((span, indent + text))

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        if opening:
            self.line(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line(closing)

    def label(self, target: ops.JumpTarget, word: str) -> str:
        if (target, word) not in self._labels:
            self._labels[target, word] = self.names.fresh(word)
        return self._labels[target, word]

    def place_label(self, target: ops.JumpTarget, word: str) -> None:
        if name := self._labels.pop((target, word), None):
            self.line(f"{name}:;")

    def each(self, shape: tuple[int, ...], statement: str, step: int = 1) -> None:
        """A statement about register `r`, for each register; or once, for a scalar."""
        self.line(f"PG_EACH(r, {shape[0]}, {step}) {statement}" if shape else statement)

    def tensor_map(self, tensor: TensorMap) -> str:
        return self.names.of(tensor, f"{tensor.view.buffers[0].name}_map")

    def declaration(self, value: Value) -> str:
        name = self.expressions.name(value)
        if buffers := value.type.points_to:
            read_only = any(
                buffer.space == "global" and buffer not in self.program.written for buffer in buffers
            )
            return f"const {value.dtype}* {name}" if read_only else f"{value.dtype}* {name}"
        return f"{value.dtype} {name}[{value.shape[0]}]" if value.shape else f"{value.dtype} {name}"

    def define(self, value: Value, expression: str) -> None:
        if value.shape:
            self.line(f"{self.declaration(value)};")
            self.each(value.shape, f"{self.text(value)} = {expression};")
        else:
            self.line(f"{self.declaration(value)} = {expression};")
