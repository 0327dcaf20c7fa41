"""Tells the device code of a Rust cell from its host code, line by line."""

from __future__ import annotations

import re

from playground.diagnostics import Source

from . import syntax

_CLOSING = re.compile(r"[\s)\]};,]*(//.*)?")


def _is_host_code(item: syntax.Node, items: tuple[syntax.Node, ...]) -> bool:
    """If the cell marks a module as device code, everything outside that module is host code."""

    def is_marked(node: syntax.Node) -> bool:
        return isinstance(node, syntax.ModuleItem) and node.attribute("module", "cuda_module") is not None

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


def device_lines(source: Source, items: tuple[syntax.Node, ...]) -> list[int]:
    shown = sorted({n for item in items if not _is_host_code(item, items) for n in _lines_of(source, item)})
    while shown and not source.line(shown[-1]).strip():
        shown.pop()
    return shown
