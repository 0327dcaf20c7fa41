"""Where the reader is: the calls that are being inlined, and their places in the user's files."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from playground.diagnostics import CompileError, Source, Span
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.control import Control, Exit
from playground.ir.values import Value

from .. import nodes
from ..errors import Unsupported
from .objects import Place, for_joining

_PRAGMA_OR_NO_CODE = re.compile(r"\s*(?:(?P<unsafe>#\s*pragma\s+unsafe)\b.*|#\s*pragma.*|//.*)?")


class _Control(Control):
    has_block_scope = True


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    caller: Span | None
    # What happens in our own headers is shown at the line of the user's call.
    is_library: bool = False
    function: nodes.Function | None = None
    places: dict[nodes.Variable, Place] = field(default_factory=dict)
    this: Place | None = None
    # None in a kernel, where `return` ends the thread.
    return_: Exit | None = None
    breaks: list[Exit] = field(default_factory=list)
    continues: list[Exit] = field(default_factory=list)
    labels: dict[str, Exit] = field(default_factory=dict)


class Context:
    def __init__(self, compilation: Compilation, sources: Mapping[str, Source]) -> None:
        self.compilation, self.b, self.sources = compilation, compilation.b, sources
        self.control = _Control(self.b)
        self.frames = [Frame(None)]
        # The names of the core that have been read and written, which tell a loop what it carries.
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.loop_plans: dict[object, Any] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def span(self, at: nodes.At) -> Span:
        if (source := self.sources.get(at.file)) is None:
            return self.b.span
        return replace(span_in(source, at), caller=self.frame.caller)

    def opt_out_before(self, file: str, line: int) -> Span | None:
        """A `#pragma unsafe` covers the statement or the function that starts on the next line of code."""
        source = self.sources.get(file)
        while (
            source and (line := line - 1) > 0 and (found := _PRAGMA_OR_NO_CODE.fullmatch(source.line(line)))
        ):
            if found["unsafe"]:
                return Span(source, line, *found.span("unsafe"))
        return None

    def lacks(self, what: str) -> CompileError:
        return Unsupported(f"the playground cannot read {what}", self.b.span)

    def branch(self, test: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        def arm(build: Callable[[], Any]) -> Any:
            return for_joining(self.b, build())

        return self.control.branch(test, partial(arm, then), partial(arm, otherwise))


def span_in(source: Source, at: nodes.At) -> Span:
    """Clang's columns count bytes."""
    line = source.line(at.line).rstrip()
    start, end = at.start, at.end
    if not line.isascii():
        start, end = (len(line.encode()[:column].decode("utf-8", "ignore")) for column in (start, end))
    return Span(source, at.line, start, max(min(end, len(line)), start + 1))
