"""Hands a cell to the reader of its language."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import ModuleType

from playground.diagnostics import KernelError, Source, Span
from playground.ir.program import Track

from .core.functions import BrokenFunction, Cell, Module
from .core.text import is_cpp, is_rust
from .python import cells as python_cells

_CPP_FUNCTION = re.compile(r"\b__(global|device)__\b[^;{}=]{0,200}?\b(\w+)(?<!__)\s*\(")


def _reader_of(text: str) -> ModuleType:
    if not is_rust(text):
        return python_cells
    # The Rust reader is large, so it is imported only when a cell needs it.
    from .rust import cells as rust_cells

    return rust_cells


def read_cell(
    name: str, text: str, magic_line: int, track: Track, outer: Mapping[str, object], unsafe: bool
) -> Cell:
    """Reads the lines of `text` after `magic_line`, which counts from 1."""

    def module_of(source: Source) -> Module:
        flag = max(0, source.line(magic_line).find("--unsafe"))
        opt_out = Span(source, magic_line, flag, flag + len("--unsafe")) if unsafe else None
        return Module(source, track, outer, unsafe=opt_out)

    cell: Cell = _reader_of(text).read_cell(name, text, magic_line, module_of)
    return cell


def functions_in_failed_cell(text: str, cause: KernelError) -> list[BrokenFunction]:
    """They are found by regular expressions, since the cell may not even parse."""
    if is_cpp(text):
        return [BrokenFunction(name, cause, mark == "device") for mark, name in _CPP_FUNCTION.findall(text)]
    return list(_reader_of(text).functions_in_failed_cell(text, cause))
