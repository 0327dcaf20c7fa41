"""Reads files, items and blocks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.diagnostics import CompileError, Source, Span
from playground.diagnostics.languages import RUST
from playground.frontend.core.text import readings, require_short, split_lines

from .. import syntax as s
from .expressions import parameter
from .grammar import CellText, concrete_tree, syntax_error, text_of
from .reader import Reader, child, field_text, is_mutable, label_of, parts, reads

if TYPE_CHECKING:
    from tree_sitter import Node as Concrete

_IGNORED = ("inner_attribute_item", "empty_statement", "label", "shebang", "extern_crate_declaration")


def parse(name: str, text: str, skipped_lines: int = 0) -> tuple[Source, tuple[s.Node, ...]]:
    """The items and stray statements of all but the first `skipped_lines`, which hold the magic."""
    require_short(name, text)
    error = None
    for lines in readings(split_lines(text), tab_widths=(4,)):
        cell = CellText(Source(name, tuple(lines), language=RUST), skipped_lines)
        root = concrete_tree(cell.encoded)
        if (error := syntax_error(cell, root)) is None:
            try:
                return cell.source, tuple(node for _, node in _statements(Reader(cell), root))
            except RecursionError:
                raise CompileError(
                    f"{name} is nested too deeply to read", hint="Split long expressions."
                ) from None
    assert error is not None
    raise error


def _statements(r: Reader, body: Concrete | None) -> Iterator[tuple[Concrete, s.Node]]:
    """In the concrete tree, attributes and documentation are the siblings of their item."""
    attributes: list[s.Attribute] = []
    doc: list[str] = []
    conditional: set[str] = set()
    for node in body.named_children if body else ():
        if node.type == "attribute_item":
            attributes.append(_attribute(r, node))
        elif node.type.endswith("comment"):
            if node.child_by_field_name("outer"):
                doc.append(field_text(node, "doc").strip())
        elif (holds := _cfg_holds(attributes)) is False:
            pass
        elif node.type == "macro_definition":
            rules = (each for each in parts(node) if each.type == "macro_rule")
            r.macros[field_text(node, "name")] = [
                (field_text(each, "left"), field_text(each, "right")) for each in rules
            ]
        elif node.type == "use_declaration":
            yield from ((node, use) for use in _uses(r, parts(node)[-1], ()))
        elif node.type not in _IGNORED:
            found = r.read(node)
            if isinstance(found, s.Item):
                found = replace(found, attributes=tuple(attributes))
            if holds is None:
                found = _undecided(found, conditional)
            if isinstance(found, s.Expansion):
                yield from ((node, each) for each in found.statements)
                found = found.tail or s.Tuple((), span=found.span)
            yield node, replace(found, doc="\n".join(doc)) if isinstance(found, s.Function) else found
        if node.type != "attribute_item" and not node.type.endswith("comment"):
            attributes, doc = [], []


def _cfg_holds(attributes: Sequence[s.Attribute]) -> bool | None:
    """Whether a release build compiles what has these attributes. None if only the crate's settings say."""

    def holds(node: s.Node) -> bool | None:
        match node:
            case s.Path(("test" | "debug_assertions" | "doc" | "miri" | "kani",)):
                return False
            case s.FunctionCall(s.Path(("not",)), (inner,)):
                return None if holds(inner) is None else not holds(inner)
            case s.FunctionCall(s.Path(("all" | "any" as name,)), conditions):
                return combined(conditions, decisive=name == "any")
        return None

    def combined(conditions: Iterable[s.Node], decisive: bool) -> bool | None:
        found = set(map(holds, conditions))
        return decisive if decisive in found else None if None in found else not decisive

    return combined(
        (each for mark in attributes if mark.path.name == "cfg" for each in mark.arguments), False
    )


def _undecided(node: s.Node, seen: set[str]) -> s.Node:
    """An item under a `cfg` that cannot be decided is kept, unless it is one of several alternatives."""
    lacking = s.Unsupported(
        "features or targets to decide a #[cfg]",
        "Keep the code that you want, without #[cfg].",
        span=node.span,
    )
    if not isinstance(node, s.Item):
        return lacking
    is_alternative = node.name in seen
    seen.add(node.name)
    match node:
        case s.Function() if is_alternative:
            return replace(node, body=s.BlockExpr((), lacking, span=node.span))
        case s.ConstItem() | s.Static() if is_alternative:
            return replace(node, value=lacking)
        case s.Alias() if is_alternative:
            return replace(node, type=lacking)
    return node


def _attribute(r: Reader, node: Concrete) -> s.Attribute:
    inner = parts(node)[0]
    path = s.Path(tuple(re.findall(r"\w+", text_of(parts(inner)[0]))) or ("",), span=r.span(inner))
    return s.Attribute(path, r.arguments(inner.child_by_field_name("arguments")), span=r.span(node))


def _uses(r: Reader, node: Concrete, prefix: tuple[str, ...]) -> Iterator[s.UseItem]:
    def names(of: Concrete | None) -> tuple[str, ...]:
        return (
            *prefix,
            *(name for name in re.findall(r"\w+|\*", text_of(of) if of else "") if name != "self"),
        )

    if node.type == "use_list":
        for each in parts(node):
            yield from _uses(r, each, prefix)
    elif node.type == "scoped_use_list":
        yield from _uses(r, parts(node)[-1], names(node.child_by_field_name("path")))
    elif path := names(node.child_by_field_name("path") if node.type == "use_as_clause" else node):
        yield s.UseItem(field_text(node, "alias") or path[-1], path, span=r.span(node))


def _items(r: Reader, node: Concrete) -> tuple[s.Node, ...]:
    return tuple(item for _, item in _statements(r, node.child_by_field_name("body")))


@reads("block")
def _block(r: Reader, node: Concrete) -> s.Node:
    found = list(_statements(r, node))
    statements, tail = [each for _, each in found], None
    if found and not isinstance(statements[-1], s.Item | s.Let) and found[-1][0] == parts(node)[-1]:
        tail = None if text_of(found[-1][0]).endswith(";") else statements.pop()
    return s.BlockExpr(tuple(statements), tail, label_of(node), span=r.span(node))


def _generics(r: Reader, node: Concrete) -> tuple[s.Generic, ...]:
    return tuple(
        s.Generic(
            field_text(each, "name"),
            r.optional(each, "type"),
            r.optional(each, "value") or r.optional(each, "default_type"),
            span=r.span(each),
        )
        for each in parts(node.child_by_field_name("type_parameters"), "lifetime_parameter", "lifetime")
    )


def _keyword(r: Reader, node: Concrete, word: str) -> Span | None:
    modifiers = child(node, "function_modifiers")
    found = modifiers and child(modifiers, word)
    return found and r.span(found)


@reads("function_item function_signature_item")
def _function(r: Reader, node: Concrete) -> s.Node:
    name, span = field_text(node, "name"), r.span(node)
    if name == "main" and node.parent is not None and node.parent.type == "source_file":
        return s.Function(name, (), (), None, None, span=span)
    return s.Function(
        name,
        _generics(r, node),
        tuple(parameter(r, each) for each in parts(node.child_by_field_name("parameters"))),
        r.optional(node, "return_type"),
        r.optional(node, "body"),
        _keyword(r, node, "unsafe"),
        bool(_keyword(r, node, "async")),
        span=span,
    )


@reads("const_item static_item")
def _constant(r: Reader, node: Concrete) -> s.Node:
    name, kind, value = field_text(node, "name"), r.field(node, "type"), r.optional(node, "value")
    if node.type == "const_item":
        return s.ConstItem(name, kind, value, span=r.span(node))
    return s.Static(name, kind, value, is_mutable(node), span=r.span(node))


@reads("type_item")
def _alias(r: Reader, node: Concrete) -> s.Node:
    return s.Alias(field_text(node, "name"), _generics(r, node), r.field(node, "type"), span=r.span(node))


@reads("struct_item enum_variant")
def _struct(r: Reader, node: Concrete) -> s.StructItem:
    listed = parts(node.child_by_field_name("body"), "visibility_modifier")
    members = tuple(
        (field_text(each, "name"), r.field(each, "type"))
        if each.type == "field_declaration"
        else (str(position), r.read(each))
        for position, each in enumerate(listed)
    )
    name = field_text(node, "name")
    return s.StructItem(name, _generics(r, node), members, r.optional(node, "value"), span=r.span(node))


@reads("enum_item")
def _enum(r: Reader, node: Concrete) -> s.Node:
    variants = tuple(each for each in _items(r, node) if isinstance(each, s.StructItem))
    return s.EnumItem(field_text(node, "name"), _generics(r, node), variants, span=r.span(node))


@reads("impl_item")
def _impl(r: Reader, node: Concrete) -> s.Node:
    trait = r.optional(node, "trait")
    name = trait.name if isinstance(trait, s.Path) else ""
    return s.Impl(name, _generics(r, node), r.field(node, "type"), _items(r, node), span=r.span(node))


@reads("trait_item")
def _trait(r: Reader, node: Concrete) -> s.Node:
    return s.Trait(field_text(node, "name"), _items(r, node), span=r.span(node))


@reads("mod_item foreign_mod_item")
def _module(r: Reader, node: Concrete) -> s.Node:
    return s.ModuleItem(field_text(node, "name"), _items(r, node), span=r.span(node))


@reads("union_item associated_type")
def _lacking_item(r: Reader, node: Concrete) -> s.Node:
    """It becomes a name whose use is an error."""
    span, is_union = r.span(node), node.type == "union_item"
    feature = (
        ("unions", "Use to_bits() and from_bits(), or an enum.")
        if is_union
        else ("a type that is only declared", "")
    )
    return s.Alias(field_text(node, "name"), (), s.Unsupported(*feature, span=span), span=span)
