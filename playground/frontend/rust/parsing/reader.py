"""Walks tree-sitter's concrete tree. `expressions` and `items` say what each kind of node becomes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

from playground.diagnostics import Span

from .. import syntax as s
from .grammar import CellText, concrete_tree, text_of

if TYPE_CHECKING:
    from tree_sitter import Node as Concrete

_UNSUPPORTED = {
    "async_block": ("async blocks", ""),
    "await_expression": ("`.await`", ""),
    "gen_block": ("generators", ""),
    "try_block": ("try blocks", "Use match or `if let`."),
    "dynamic_type": ("trait objects", "Use a generic parameter or an enum."),
}

Read = Callable[[Any, Any], s.Node]
READERS: dict[str, Read] = {}


def reads(kinds: str) -> Callable[[Read], Read]:
    def register(function: Read) -> Read:
        READERS.update(dict.fromkeys(kinds.split(), function))
        return function

    return register


def parts(node: Concrete | None, *leaving_out: str) -> list[Concrete]:
    """The children that mean something."""
    skipped = ("line_comment", "block_comment", "attribute_item", "inner_attribute_item", *leaving_out)
    found = node.children if node else ()
    return [child for child in found if (child.is_named or child.type == "_") and child.type not in skipped]


def child(node: Concrete, kind: str) -> Concrete | None:
    return next((each for each in node.children if each.type == kind), None)


def field_text(node: Concrete, name: str) -> str:
    found = node.child_by_field_name(name)
    return text_of(found).removeprefix("r#") if found else ""


def label_of(node: Concrete) -> str:
    found = child(node, "label")
    return text_of(found) if found else ""


def is_mutable(node: Concrete) -> bool:
    return child(node, "mutable_specifier") is not None


@dataclasses.dataclass(frozen=True)
class Reader:
    text: CellText
    # What to add to a byte's position in the parsed text, to get that in the cell.
    shift: int = 0
    # Inside a macro's expansion, all is at the place of its call.
    call: Span | None = None
    # The rules of each `macro_rules!` so far.
    macros: dict[str, list[tuple[str, str]]] = dataclasses.field(default_factory=dict)
    expansions: Iterator[int] = dataclasses.field(default_factory=count)

    def span(self, node: Concrete, last: Concrete | None = None) -> Span:
        return self.call or self.text.span(node.start_byte + self.shift, (last or node).end_byte + self.shift)

    def read(self, node: Concrete) -> s.Node:
        if node.type in READERS:
            return READERS[node.type](self, node)
        feature, hint = _UNSUPPORTED.get(node.type, (f"this syntax ({node.type.replace('_', ' ')})", ""))
        return s.Unsupported(feature, hint, span=self.span(node))

    def each(self, nodes: Iterable[Concrete]) -> tuple[s.Node, ...]:
        return tuple(map(self.read, nodes))

    def optional(self, node: Concrete, name: str) -> Any:
        found = node.child_by_field_name(name)
        return found and self.read(found)

    def field(self, node: Concrete, name: str) -> Any:
        return self.optional(node, name) or s.Unsupported("this syntax", span=self.span(node))

    def path(self, node: Concrete, name: str) -> s.Path:
        found = self.field(node, name)
        return found if isinstance(found, s.Path) else s.Path((found.span.text,), span=found.span)

    def generics(self, node: Concrete) -> tuple[s.Node, ...]:
        listed = node.child_by_field_name("type_arguments")
        return self.each(parts(listed, "lifetime", "type_binding", "trait_bounds"))

    def pattern(self, node: Concrete | None) -> s.Node:
        assert node is not None
        return READERS["pattern"](self, node)

    def conditions(self, node: Concrete) -> tuple[s.Node, ...]:
        found = node.child_by_field_name("condition")
        return () if found is None else self.each(parts(found) if found.type == "let_chain" else [found])

    def reparsed(self, tokens: Concrete, before: bytes, inner: bytes, after: bytes) -> s.Node | None:
        """Macros and attributes hold raw tokens. This reads them as part of an expression."""
        before = b"const _: _ = " + before
        root = concrete_tree(before + inner + b"\n" + after + b";")
        value = None if root.has_error else root.children[0].child_by_field_name("value")
        return value and replace(self, shift=self.shift + tokens.start_byte + 1 - len(before)).read(value)

    def arguments(self, tokens: Concrete | None) -> tuple[s.Node, ...]:
        if tokens is None:
            return ()
        found = self.reparsed(tokens, b"f(", (tokens.text or b"")[1:-1], b")")
        if isinstance(found, s.FunctionCall):
            return found.arguments
        return (s.Unsupported("arguments of this form", "Give it expressions.", span=self.span(tokens)),)
