"""Text, as people paste it, to a syntax tree whose positions are those of the cell."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from playground.diagnostics import CompileError, Source, Span
from playground.frontend.core.text import (
    hint_for_stray_line,
    hint_for_typography,
    readings,
    require_short,
    split_lines,
)

_OTHER_LANGUAGES = {
    r"\b__(global|device|shared)__\b": "This looks like CUDA C++ beside Python. "
    "A cell holds one language: move the C++ to a cell of its own.",
    r"(?m)^[^\S\n]*(pub\s+)?(unsafe\s+)?fn\s+\w+": "This looks like Rust beside Python. "
    "A cell holds one language: move the Rust to a cell of its own.",
}


def parse(name: str, text: str, first_line: int = 1, skipped_lines: int = 0) -> tuple[Source, list[ast.stmt]]:
    """Parses all but the first `skipped_lines` of `text`, which hold the magic."""
    require_short(name, text)
    failure, misindented = None, False
    for lines in readings(split_lines(text)):
        source = Source(name, tuple(lines), first_line)
        try:
            return source, _parse_lines([""] * skipped_lines + lines[skipped_lines:], first_line)
        except SyntaxError as error:
            # Expanding tabs is a guess, so it must not take the blame for bad indentation.
            if not (misindented and isinstance(error, IndentationError)):
                failure, misindented = _syntax_error(source, error), isinstance(error, IndentationError)
        except (RecursionError, MemoryError, ValueError) as error:
            raise CompileError(f"{name} cannot be parsed: {error}", hint="Split long expressions.") from None
    assert failure is not None
    raise failure


def _parse_lines(lines: list[str], first_line: int) -> list[ast.stmt]:
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    # Wrapping an indented body, unlike dedenting it, keeps its columns.
    indented = bool(code) and code[0][0] in " \t"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("\n".join(["if 1:", *lines] if indented else lines) + "\n")
    except SyntaxError as error:
        error.lineno = (error.lineno or 1) + first_line - 1 - indented
        raise
    if shift := first_line - 1 - indented:
        ast.increment_lineno(tree, shift)
    if indented and isinstance(wrapper := tree.body[0], ast.If):
        return wrapper.body + tree.body[1:]
    return tree.body


def _syntax_error(source: Source, error: SyntaxError) -> CompileError:
    line = min(error.lineno or 1, source.first_line + len(source.lines) - 1)
    start = max((error.offset or 1) - 1, 0)
    span = Span(source, line, start, max((error.end_offset or 0) - 1, start + 1))
    whole = "\n".join(source.lines)
    hint = next((hint for pattern, hint in _OTHER_LANGUAGES.items() if re.search(pattern, whole)), "")
    hint = hint_for_stray_line(source.line(line)) or hint_for_typography(error.msg) or hint
    return CompileError(error.msg, span, hint=hint)


def span_of(source: Source, node: ast.AST, caller: Span | None = None) -> Span:
    """A node's place. One that covers several lines is cut at the end of its first."""
    number: int = getattr(node, "lineno", source.first_line)
    line, start = source.line(number), getattr(node, "col_offset", 0)
    one_line = getattr(node, "end_lineno", None) == number
    stop = _column(line, getattr(node, "end_col_offset", 0)) if one_line else len(line.rstrip())
    return Span(source, number, _column(line, start), stop, caller)


def _column(line: str, offset: int) -> int:
    """Python's offsets count UTF-8 bytes."""
    return offset if line.isascii() else len(line.encode(errors="replace")[:offset].decode(errors="ignore"))


def assigned_names(nodes: Sequence[ast.AST]) -> list[str]:
    """A generator's variables are its own."""
    found = [node for root in nodes for node in ast.walk(root)]
    own = {name for node in found if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
    stored = (node for node in found if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return list(dict.fromkeys(node.id for node in stored if node not in own))


def last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def unquoted(quoted: ast.expr, text: str) -> ast.expr:
    """The expression inside a string, each part of which takes the place of the whole."""
    try:
        expression = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return quoted
    for part in ast.walk(expression):
        ast.copy_location(part, quoted)
    return expression


def imports_in(statements: Sequence[ast.stmt]) -> dict[str, str]:
    """Each name that these statements import, and its full dotted name."""
    return {
        name: dotted
        for node in statements
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name, dotted in imported_names(node)
    }


def imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"
        else:
            dotted = alias.name if alias.asname else alias.name.split(".")[0]
            yield alias.asname or dotted, dotted
