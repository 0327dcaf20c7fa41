"""Reads expressions, types and patterns."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.diagnostics import Span

from .. import syntax as s
from .grammar import MISREAD_BREAK, text_of
from .macros import expand
from .reader import Reader, child, field_text, is_mutable, label_of, parts, reads

if TYPE_CHECKING:
    from tree_sitter import Node as Concrete

_NAMES = "identifier type_identifier primitive_type self super crate field_identifier metavariable"
_SUFFIX = re.compile(r"[iu](?:8|16|32|64|128|size)$|f(?:16|32|64|128)$")
_ESCAPE = re.compile(r"\\(?:x(..)|u\{([0-9a-fA-F_]{1,7})\}|\n\s*|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}
_LONGEST_NUMBER = 400
_MOST_EXPANSIONS = 2000
_LONGEST_EXPANSION = 20_000


# Names and types


@reads(_NAMES)
def _name(r: Reader, node: Concrete) -> s.Node:
    name = text_of(node).removeprefix("r#")
    return s.Wildcard(span=r.span(node)) if name == "_" else s.Path((name,), span=r.span(node))


@reads("_ never_type abstract_type function_type bounded_type")
def _left_to_inference(r: Reader, node: Concrete) -> s.Node:
    return s.Wildcard(span=r.span(node))


@reads("scoped_identifier scoped_type_identifier")
def _scoped(r: Reader, node: Concrete) -> s.Node:
    start, name, span = r.optional(node, "path"), field_text(node, "name"), r.span(node)
    if isinstance(start, s.Path):
        return replace(start, names=(*start.names, name), span=span)
    return s.Path((name,), owner=start, span=span)


@reads("bracketed_type")
def _bracketed(r: Reader, node: Concrete) -> s.Node:
    inner = parts(node)[0]
    return r.read(parts(inner)[0] if inner.type == "qualified_type" else inner)


@reads("generic_type generic_type_with_turbofish generic_function generic_pattern")
def _with_generics(r: Reader, node: Concrete) -> s.Node:
    path = r.read(parts(node)[0])
    if not isinstance(path, s.Path):
        return s.Unsupported("generic arguments here", span=r.span(node))
    return replace(path, generics=path.generics + r.generics(node), span=r.span(node))


@reads("reference_type pointer_type")
def _reference_type(r: Reader, node: Concrete) -> s.Node:
    kind = s.ReferenceType if node.type == "reference_type" else s.PointerType
    return kind(r.field(node, "type"), is_mutable(node), span=r.span(node))


@reads("array_type")
def _array_type(r: Reader, node: Concrete) -> s.Node:
    return s.ArrayType(r.field(node, "element"), r.optional(node, "length"), span=r.span(node))


@reads("tuple_type unit_type tuple_expression unit_expression")
def _tuple(r: Reader, node: Concrete) -> s.Node:
    elements = r.each(parts(node))
    return (
        elements[0] if len(elements) == 1 and not child(node, ",") else s.Tuple(elements, span=r.span(node))
    )


# Literals


@reads("integer_literal float_literal")
def _number(r: Reader, node: Concrete) -> s.Node:
    text = text_of(node).replace("_", "")
    is_based = text.startswith(("0x", "0o", "0b"))
    found = _SUFFIX.search(text)
    suffix = found[0] if found and not (is_based and found[0][0] == "f") else ""
    digits = text.removesuffix(suffix)
    try:
        if len(digits) > _LONGEST_NUMBER:
            raise ValueError
        is_float = node.type == "float_literal" or suffix.startswith("f")
        return s.Literal(
            float(digits) if is_float else int(digits, 0 if is_based else 10), suffix, span=r.span(node)
        )
    except ValueError:
        return s.Unsupported("numbers of this form", span=r.span(node))


@reads("boolean_literal")
def _boolean(r: Reader, node: Concrete) -> s.Node:
    return s.Literal(text_of(node) == "true", span=r.span(node))


def _unescaped(found: re.Match[str]) -> str:
    try:
        code = int((found[1] or found[2]).replace("_", ""), 16) if found[1] or found[2] else None
        return _ESCAPED.get(found[3], found[3] or "") if code is None else chr(code).encode().decode()
    except ValueError:
        return "\ufffd"


@reads("string_literal raw_string_literal char_literal")
def _quoted(r: Reader, node: Concrete) -> s.Node:
    text = text_of(node)
    inner = text.lstrip("bcr").strip("#")[1:-1]
    inner = inner if node.type == "raw_string_literal" else _ESCAPE.sub(_unescaped, inner)
    if node.type == "char_literal":
        return s.Literal(ord(inner[:1] or "\0"), "u8" if text[0] == "b" else "u32", span=r.span(node))
    if text[0] == "b":
        return s.ArrayLiteral(
            tuple(s.Literal(ord(c), "u8", span=r.span(node)) for c in inner), span=r.span(node)
        )
    return s.Literal(inner, span=r.span(node))


# Expressions


@reads("parenthesized_expression expression_statement else_clause const_block")
def _inner(r: Reader, node: Concrete) -> s.Node:
    return r.read(parts(node)[0])


@reads("array_expression")
def _array(r: Reader, node: Concrete) -> s.Node:
    elements = r.each(parts(node))
    if node.child_by_field_name("length"):
        return s.Repeat(elements[0], elements[-1], span=r.span(node))
    return s.ArrayLiteral(elements, span=r.span(node))


@reads("struct_expression")
def _struct(r: Reader, node: Concrete) -> s.Node:
    members, rest = [], None
    for member in parts(node.child_by_field_name("body")):
        value = r.read(parts(member)[-1])
        if member.type == "base_field_initializer":
            rest = value
        else:
            members.append((text_of(parts(member)[0]), value))
    return s.Struct(r.path(node, "name"), tuple(members), rest, span=r.span(node))


@reads("unary_expression negative_literal")
def _unary(r: Reader, node: Concrete) -> s.Node:
    return s.Unary(node.children[0].type, r.read(parts(node)[0]), span=r.span(node))


@reads("reference_expression")
def _borrow(r: Reader, node: Concrete) -> s.Node:
    return s.Borrow(r.field(node, "value"), is_mutable(node), bool(child(node, "raw")), span=r.span(node))


@reads("binary_expression")
def _binary(r: Reader, node: Concrete) -> s.Node:
    operator = field_text(node, "operator")
    return s.Binary(operator, r.field(node, "left"), r.field(node, "right"), span=r.span(node))


@reads("assignment_expression compound_assignment_expr")
def _assign(r: Reader, node: Concrete) -> s.Node:
    operator = field_text(node, "operator").removesuffix("=")
    return s.Assignment(r.field(node, "left"), r.field(node, "right"), operator, span=r.span(node))


@reads("type_cast_expression")
def _cast(r: Reader, node: Concrete) -> s.Node:
    return s.Cast(r.field(node, "value"), r.field(node, "type"), span=r.span(node))


@reads("range_expression range_pattern")
def _range(r: Reader, node: Concrete) -> s.Node:
    dots = next(each for each in node.children if each.type.startswith(".."))
    ends = {each.start_byte > dots.start_byte: r.read(each) for each in parts(node)}
    return s.RangeExpr(ends.get(False), ends.get(True), dots.type != "..", span=r.span(node))


@reads("field_expression")
def _field(r: Reader, node: Concrete) -> s.Node:
    return s.FieldAccess(r.field(node, "value"), field_text(node, "field"), span=r.span(node))


@reads("index_expression")
def _index(r: Reader, node: Concrete) -> s.Node:
    owner, index = r.each(parts(node))
    return s.Index(owner, index, span=r.span(node))


@reads("call_expression")
def _call(r: Reader, node: Concrete) -> s.Node:
    callee, listed = parts(node)
    arguments = r.each(parts(listed))
    method = parts(callee)[0] if callee.type == "generic_function" else callee
    if method.type != "field_expression" or (name := parts(method)[-1]).type == "integer_literal":
        return s.FunctionCall(r.read(callee), arguments, span=r.span(node))
    # In a chain of several lines, each call is on its own.
    span = r.span(node if r.span(name).line == r.span(node).line else name, node)
    return s.MethodCall(r.field(method, "value"), text_of(name), r.generics(callee), arguments, span=span)


@reads("macro_invocation")
def _macro(r: Reader, node: Concrete) -> s.Node:
    path, tokens = r.path(node, "macro"), child(node, "token_tree")
    if path.name in r.macros and tokens:
        return _expanded(r, r.macros[path.name], tokens, r.span(node))
    if path.name == "matches" and tokens and (comma := child(tokens, ",")):
        inner, at = (tokens.text or b"")[1:-1], comma.start_byte - tokens.start_byte - 1
        arms = inner[:at] + b"{" + inner[at + 1 :].rstrip().removesuffix(b",")
        if found := r.reparsed(tokens, b"match ", arms, b"=> true, _ => false }"):
            return replace(found, span=r.span(node))
    return s.Macro(path, r.arguments(tokens), span=r.span(node))


def _expanded(r: Reader, rules: list[tuple[str, str]], tokens: Concrete, call: Span) -> s.Node:
    number = next(r.expansions)
    text = expand(rules, text_of(tokens), number) if number < _MOST_EXPANSIONS else None
    if text is not None and len(text) <= _LONGEST_EXPANSION:
        found = replace(r, call=call).reparsed(tokens, b"{", text.encode(), b"}")
        if isinstance(found, s.BlockExpr):
            return s.Expansion(found.statements, found.tail, span=call)
    hint = (
        "No rule of the macro gives valid Rust for these arguments. Write a function: every call is inlined."
    )
    return s.Unsupported("this use of a macro", hint, span=call)


@reads("try_expression")
def _try(r: Reader, node: Concrete) -> s.Node:
    return s.Try(r.read(parts(node)[0]), span=r.span(node))


def parameter(r: Reader, node: Concrete) -> s.Param:
    span = r.span(node)
    if node.type == "self_parameter":
        own, mutable = s.Path(("Self",), span=span), is_mutable(node)
        if child(node, "&"):
            return s.Param(s.Binding("self", span=span), s.ReferenceType(own, mutable, span=span), span=span)
        return s.Param(s.Binding("self", mutable, span=span), own, span=span)
    if node.type != "parameter":
        return s.Param(r.pattern(node), None, span=span)
    return s.Param(_declared(r, node), r.field(node, "type"), span=span)


def _declared(r: Reader, node: Concrete) -> s.Node:
    """The grammar keeps the `mut` of a `let` or a parameter outside the pattern."""
    pattern = r.pattern(node.child_by_field_name("pattern"))
    return replace(pattern, mutable=True) if isinstance(pattern, s.Binding) and is_mutable(node) else pattern


@reads("closure_expression")
def _closure(r: Reader, node: Concrete) -> s.Node:
    parameters = tuple(parameter(r, each) for each in parts(node.child_by_field_name("parameters")))
    result, body = r.optional(node, "return_type"), r.field(node, "body")
    return s.Closure(parameters, result, body, bool(child(node, "move")), span=r.span(node))


# Control flow


@reads("unsafe_block")
def _unsafe(r: Reader, node: Concrete) -> s.Node:
    block = r.read(parts(node)[0])
    assert isinstance(block, s.BlockExpr)
    return replace(block, unsafe=r.span(node.children[0]), span=r.span(node))


@reads("let_declaration")
def _let(r: Reader, node: Concrete) -> s.Node:
    kind, value, otherwise = (r.optional(node, name) for name in ("type", "value", "alternative"))
    return s.Let(_declared(r, node), kind, value, otherwise, span=r.span(node))


@reads("let_condition")
def _let_condition(r: Reader, node: Concrete) -> s.Node:
    return s.Matches(_declared(r, node), r.field(node, "value"), span=r.span(node))


@reads("if_expression")
def _if(r: Reader, node: Concrete) -> s.Node:
    then, otherwise = r.field(node, "consequence"), r.optional(node, "alternative")
    return s.IfExpr(r.conditions(node), then, otherwise, span=r.span(node))


@reads("match_expression")
def _match(r: Reader, node: Concrete) -> s.Node:
    arms = []
    for arm in parts(node.child_by_field_name("body")):
        head = parts(arm)[0]
        arms.append(
            s.Arm(r.pattern(parts(head)[0]), r.conditions(head), r.field(arm, "value"), span=r.span(arm))
        )
    return s.MatchExpr(r.field(node, "value"), tuple(arms), span=r.span(node))


@reads("while_expression loop_expression")
def _while(r: Reader, node: Concrete) -> s.Node:
    return s.While(r.conditions(node), r.field(node, "body"), label_of(node), span=r.span(node))


@reads("for_expression")
def _for(r: Reader, node: Concrete) -> s.Node:
    return s.ForExpr(
        _declared(r, node), r.field(node, "value"), r.field(node, "body"), label_of(node), span=r.span(node)
    )


@reads("break_expression continue_expression return_expression")
def _jump(r: Reader, node: Concrete) -> s.Node:
    value, span = next(iter(r.each(parts(node, "label"))), None), r.span(node)
    if node.type == "continue_expression":
        return s.ContinueExpr(label_of(node), span=span)
    if node.type == "return_expression":
        return s.ReturnExpr(value, span=span)
    return s.BreakExpr(label_of(node), value, span=span)


@reads("yield_expression")
def _disguised_break(r: Reader, node: Concrete) -> s.Node:
    if (found := MISREAD_BREAK.match(node.text or b"")) is None:
        return s.Unsupported("generators", span=r.span(node))
    return s.BreakExpr((found[1] or b"").decode(), r.read(parts(node)[0]), span=r.span(node))


# Patterns


@reads("pattern")
def _pattern(r: Reader, node: Concrete) -> s.Node:
    span, inner = r.span(node), parts(node, "mutable_specifier")
    match node.type:
        case "identifier" | "self" | "shorthand_field_identifier":
            return s.Binding(text_of(node).removeprefix("r#"), span=span)
        case "mut_pattern" | "ref_pattern" | "captured_pattern":
            binding = r.pattern(inner[0])
            if not isinstance(binding, s.Binding):
                return binding
            if node.type == "captured_pattern":
                return replace(binding, pattern=r.pattern(inner[-1]))
            return replace(binding, mutable=True) if is_mutable(node) else replace(binding, by_reference=True)
        case "reference_pattern":
            return s.Borrow(r.pattern(inner[0]), is_mutable(node), span=span)
        case "remaining_field_pattern":
            return s.Rest(span=span)
        case "tuple_pattern":
            elements = tuple(map(r.pattern, inner))
            is_plain = len(elements) == 1 and not child(node, ",") and not isinstance(elements[0], s.Rest)
            return elements[0] if is_plain else s.Tuple(elements, span=span)
        case "slice_pattern":
            return s.ArrayLiteral(tuple(map(r.pattern, inner)), span=span)
        case "or_pattern":
            return s.Alternatives(tuple(map(r.pattern, inner)), span=span)
        case "tuple_struct_pattern":
            return s.Constructor(r.path(node, "type"), tuple(map(r.pattern, inner[1:])), span=span)
        case "struct_pattern":
            members = tuple(_member_pattern(r, each) for each in inner if each.type == "field_pattern")
            rest = child(node, "remaining_field_pattern")
            return s.Struct(r.path(node, "type"), members, rest and r.pattern(rest), span=span)
    return r.read(node)


def _member_pattern(r: Reader, node: Concrete) -> tuple[str, s.Node]:
    name, given = field_text(node, "name"), node.child_by_field_name("pattern")
    shorthand = s.Binding(name, is_mutable(node), bool(child(node, "ref")), span=r.span(node))
    return name, r.pattern(given) if given else shorthand
