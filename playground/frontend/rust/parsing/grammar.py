"""The one place that loads tree-sitter: text to a concrete tree, its positions, and its syntax errors."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from playground.diagnostics import CompileError, Source, Span
from playground.frontend.core.text import hint_for_paste

if TYPE_CHECKING:
    import tree_sitter

CLOSERS = {"(": ")", "[": "]", "{": "}"}
# The grammar takes `break -1` for a subtraction and `break (a, b)` for a call. It reads `yield` rightly.
MISREAD_BREAK = re.compile(rb"break(?:\s*('[^\s(\[*&;-]+))?(?=\s*[(\[*&-])")


@cache
def _language() -> tree_sitter.Language:
    import tree_sitter
    import tree_sitter_rust

    return tree_sitter.Language(tree_sitter_rust.language())


def concrete_tree(text: bytes) -> tree_sitter.Node:
    import tree_sitter

    parser = tree_sitter.Parser(_language())
    root, disguised = parser.parse(text).root_node, bytearray(text)
    for found in MISREAD_BREAK.finditer(text):
        keyword = root.descendant_for_byte_range(found.start(), found.start() + len("break"))
        if keyword and keyword.parent and keyword.parent.type == "break_expression":
            disguised[found.start() : found.end()] = b"yield".ljust(len(found[0]))
    if disguised != text:
        root = parser.parse(disguised).root_node
        # Nodes take their text from this buffer, so they show what was written.
        disguised[:] = text
    return root


def text_of(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


@dataclass(frozen=True)
class CellText:
    """A cell as the parser sees it: in UTF-8, with the lines of the magic left blank."""

    source: Source
    skipped_lines: int

    @cached_property
    def _lines(self) -> list[bytes]:
        kept = self.source.lines[self.skipped_lines :]
        return [b""] * self.skipped_lines + [line.encode(errors="replace") for line in kept]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines[:-1])]

    @cached_property
    def encoded(self) -> bytes:
        return b"\n".join(self._lines) + b"\n"

    def span(self, start: int, end: int) -> Span:
        """The place of a run of bytes. One that covers several lines is cut at the end of its first."""
        row = max(bisect_right(self._starts, start) - 1, 0)
        line, offset = self._lines[row].rstrip(), self._starts[row]
        first, last = (len(line[: max(at - offset, 0)].decode(errors="ignore")) for at in (start, end))
        return Span(self.source, self.source.first_line + row, first, max(last, first + 1))


def _tokens(node: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    pending = [node]
    while pending:
        if (node := pending.pop()).child_count and not node.type.endswith(("comment", "literal")):
            pending.extend(reversed(node.children))
        elif not node.type.endswith("comment"):
            yield node


def _first_mistake(root: tree_sitter.Node) -> tree_sitter.Node | None:
    """The innermost node of the first error. `fn main` is never read, so it may hold anything."""
    pending, found = [root], None
    while pending:
        node = pending.pop()
        name = node.child_by_field_name("name") if node.type == "function_item" else None
        if name is not None and text_of(name) == "main" and node.parent == root:
            continue
        if node.is_error or node.is_missing:
            found, pending = node, []
        pending.extend(child for child in reversed(node.children) if child.has_error)
    return found


def _unbalanced(text: CellText, root: tree_sitter.Node) -> CompileError | None:
    opened: list[tree_sitter.Node] = []
    for token in _tokens(root):
        if token.is_missing:
            continue
        if token.type in CLOSERS:
            opened.append(token)
        elif token.type in CLOSERS.values():
            if not opened:
                return CompileError(f"this {token.type} closes nothing", text.span(*token.byte_range))
            if CLOSERS[opened[-1].type] != token.type:
                break
            opened.pop()
    if not opened:
        return None
    last = opened[-1]
    hint = f"Add the {CLOSERS[last.type]} that ends it."
    return CompileError(f"this {last.type} is never closed", text.span(*last.byte_range), hint=hint)


def syntax_error(text: CellText, root: tree_sitter.Node) -> CompileError | None:
    if not root.has_error or (node := _first_mistake(root)) is None:
        return None
    span = text.span(*node.byte_range)
    if hint := hint_for_paste(text.source.line(span.line)):
        return CompileError("this is not Rust", span, hint=hint)
    if error := _unbalanced(text, root):
        return error
    if node.is_missing:
        wanted = f"a {node.type}" if not node.is_named else "something"
        return CompileError(f"{wanted} is missing here", span)
    return CompileError(
        "this is not valid Rust",
        span,
        hint="Look for a missing ; or , before it. A negative or computed generic argument needs braces.",
    )
