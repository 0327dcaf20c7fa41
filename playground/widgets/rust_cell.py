"""What a Rust cell shows: its kernels in colour, which the editor cannot give, and how to launch them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from playground.diagnostics import Source
from playground.frontend.core.functions import RustFunction
from playground.frontend.rust import syntax
from playground.frontend.rust.functions import CellFunction
from playground.kernel import Kernel
from playground.widgets.listings import box, highlighted, listings_block, numbered
from playground.widgets.markup import QUIET, folded

from .launch_lines import launch_line

_CLOSING = re.compile(r"[\s)\]};,]*(//.*)?")


@dataclass(frozen=True)
class RustCell:
    # The kernels that the cell marks; without any, its functions.
    kernels: tuple[Kernel, ...]
    # The magic's line has a launch, whose pictures follow.
    is_launched: bool = False

    def _launches(self) -> list[str]:
        launchable = (kernel for kernel in self.kernels if not kernel._function.returns_value)
        return [] if self.is_launched else list(filter(None, map(launch_line, launchable)))

    def __repr__(self) -> str:
        names = ", ".join(kernel.__name__ for kernel in self.kernels)
        launches = "".join(f"\n    {line}" for line in self._launches())
        return f"Defined {names}, in Rust." + (f" Launch from Python:{launches}" if launches else "")

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        function = self.kernels[0]._function
        assert isinstance(function, CellFunction)
        crate = "cutile-rs" if function.module.track == "tile" else "cuda-oxide"
        rows = "\n".join(numbered(function.module.source, device_lines(function)))
        parts = [folded(f"Rust ({crate})", box(rows), is_open=not self.is_launched)]
        if launches := self._launches():
            parts.append(f'<div style="{QUIET}">Launch from Python, with your own arguments and sizes:</div>')
            parts.append(box(highlighted("\n".join(launches), "python")))
        return {"text/html": listings_block(parts), "text/plain": repr(self)}


def _is_host_code(item: syntax.Node, items: tuple[syntax.Node, ...]) -> bool:
    """If the cell marks a module as device code, everything outside that module is host code."""

    def is_marked(node: syntax.Node) -> bool:
        return isinstance(node, syntax.Module) and node.attribute("module", "cuda_module") is not None

    if isinstance(item, syntax.Function) and item.attribute("kernel", "device", "entry"):
        return False
    if any(map(is_marked, items)):
        return not is_marked(item)
    return isinstance(item, syntax.Function) and (item.name == "main" or item.is_async)


def _lines_of(source: Source, item: syntax.Node) -> range:
    """The item's lines. Spans omit the comments above it and its closing brackets, so these are added."""
    numbers = [part.span.line for part in syntax.walk(item)]
    first, last = min(numbers), max(numbers)
    while source.line(first - 1).lstrip().startswith("//"):
        first -= 1
    while last < len(source.lines) and _CLOSING.fullmatch(source.line(last + 1)):
        last += 1
    return range(first, last + 1)


def device_lines(function: RustFunction) -> list[int]:
    """The lines of a function's cell that are not host code."""
    assert isinstance(function, CellFunction)
    source, items = function.module.source, function.definition.scope.crate.items
    shown = sorted({n for item in items if not _is_host_code(item, items) for n in _lines_of(source, item)})
    while shown and not source.line(shown[-1]).strip():
        shown.pop()
    return shown
