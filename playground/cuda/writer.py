"""Collects lines of C++, each tied to the line of the cell that it came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from playground.analysis.ranges import Ranges
from playground.analysis.uniformity import Uniformities
from playground.diagnostics import CompileError, Source, Span
from playground.ir import ops
from playground.ir.cpp import Unit
from playground.ir.faults import fault_message
from playground.ir.hardware import TensorMap
from playground.ir.program import Program
from playground.ir.types import Dim3
from playground.ir.values import Value

from .expressions import Expressions
from .names import Names
from .status import MOST_DETAILS, Sites

_F = TypeVar("_F", bound=Callable[..., Any])

HANDLERS: dict[type, Callable[..., None]] = {}


def prints(*kinds: type) -> Callable[[_F], _F]:
    def register(handler: _F) -> _F:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class OpenLoop(NamedTuple):
    target: ops.Target
    # A loop that runs in strips is two loops in C++, and `break` would leave only one.
    breakable: bool


class Writer:
    def __init__(
        self, program: Program, block: Dim3 | None, checks: bool, needless: frozenset[ops.Op]
    ) -> None:
        self.program = program
        self.checks = checks
        # The accesses and the checks that are proved never to fault.
        self.needless = needless
        self.names = Names()
        self.expressions = Expressions(program, self.names)
        self.text = self.expressions.text
        self.uniformities = Uniformities(program)
        self.ranges = Ranges(program, block)
        self.sites = Sites(program)
        self.lines: list[tuple[Span | None, str]] = []
        # The values that a fault may have to remember, for each site.
        self.details: list[list[Value]] = []
        self.polls = False
        # The functions that the kernel needs before it, by name.
        self.functions: dict[str, str] = {}
        # The user's own C++ that it calls, and the namespace that each is given.
        self.units: dict[Unit, str] = {}
        self.loops: list[OpenLoop] = []
        # The labels that a `goto` has named, and that are still to be placed.
        self._labels: dict[tuple[ops.Target, str], str] = {}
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

    def label(self, target: ops.Target, word: str) -> str:
        if (target, word) not in self._labels:
            self._labels[target, word] = self.names.fresh(word)
        return self._labels[target, word]

    def place_label(self, target: ops.Target, word: str) -> None:
        if name := self._labels.pop((target, word), None):
            self.line(f"{name}:;")

    def each(self, shape: tuple[int, ...], statement: str, step: int = 1) -> None:
        """A statement about register `r`, for each register; or once, for a scalar."""
        self.line(f"PG_EACH(r, {shape[0]}, {step}) {statement}" if shape else statement)

    def array(self, value: Value) -> str:
        return self.text(value).removesuffix("[r]")

    def tensor_map(self, tensor: TensorMap) -> str:
        return self.names.of(tensor, f"{tensor.view.buffers[0].name}_map")

    def declaration(self, value: Value) -> str:
        name = self.expressions.name(value)
        if buffers := value.type.points_to:
            read_only = any(
                buffer.space == "global" and buffer not in self.program.written for buffer in buffers
            )
            return f"{'const ' * read_only}{value.dtype}* {name}"
        return f"{value.dtype} {name}[{value.shape[0]}]" if value.shape else f"{value.dtype} {name}"

    def define(self, value: Value, expression: str) -> None:
        if value.shape:
            self.line(f"{self.declaration(value)};")
            self.each(value.shape, f"{self.text(value)} = {expression};")
        else:
            self.line(f"{self.declaration(value)} = {expression};")

    def checked(self, op: ops.Check | ops.MemoryOp, condition: str) -> str:
        """An expression that gives `condition`, and remembers a fault if it is false."""
        details = self.sites.sent(fault_message(op))
        if len(details) > MOST_DETAILS:
            raise CompileError(f"a message can show at most {MOST_DETAILS} run-time values", op.span)
        self.details.append(details)
        return f"watch.check({', '.join([condition, str(self.sites.number(op)), *map(self.text, details)])})"
