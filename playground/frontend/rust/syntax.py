"""The syntax tree of a Rust cell. Nodes are compared by identity, so they can be keys."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import dataclass_transform

from playground.diagnostics import Span


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
@dataclass(frozen=True, eq=False)
class Node:
    span: Span = field(kw_only=True, repr=False)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Unsupported(Node):
    """Valid Rust that kernels lack. It is an error only in code that a kernel reaches."""

    feature: str
    hint: str = ""


class Path(Node):
    """A name, as a value, a type or a pattern: `x`, `thread::index_1d`, `Tile<f32, S>`, `f::<3>`."""

    names: tuple[str, ...]
    # Of all its segments, in order. Each is a type or an expression.
    generics: tuple[Node, ...] = ()
    # The `T` of `<T as Trait>::name`.
    owner: Node | None = None

    @property
    def name(self) -> str:
        return self.names[-1]

    def __str__(self) -> str:
        return "::".join(self.names)


class Wildcard(Node):
    """`_`, as a pattern, a type or the target of an assignment."""


class Attribute(Node):
    """`#[path(arguments)]`. An argument `key = value` is an Assignment."""

    path: Path
    arguments: tuple[Node, ...]


# Types. A tuple type is a Tuple.


class ReferenceType(Node):
    target: Node
    mutable: bool


class PointerType(Node):
    target: Node
    mutable: bool


class ArrayType(Node):
    element: Node
    # None for a slice.
    length: Node | None


# Expressions


class Literal(Node):
    """A character is its code, with the suffix `u32`, or `u8` for a byte."""

    value: bool | int | float | str
    suffix: str = ""


class Tuple(Node):
    """An expression, a type or a pattern."""

    elements: tuple[Node, ...]


class ArrayLiteral(Node):
    """An expression or a pattern."""

    elements: tuple[Node, ...]


class Repeat(Node):
    element: Node
    length: Node


class Struct(Node):
    """An expression or a pattern. `rest` is what follows `..`, or a Rest."""

    path: Path
    members: tuple[tuple[str, Node], ...]
    rest: Node | None


class Unary(Node):
    # One of - ! *
    operator: str
    operand: Node


class Borrow(Node):
    """An expression or a pattern."""

    operand: Node
    mutable: bool
    raw: bool = False


class Binary(Node):
    operator: str
    left: Node
    right: Node


class Assignment(Node):
    target: Node
    value: Node
    # "+" for `+=`, and empty for `=`.
    operator: str = ""


class Cast(Node):
    operand: Node
    type: Node


class RangeExpr(Node):
    """An expression or a pattern."""

    start: Node | None
    stop: Node | None
    inclusive: bool


class FieldAccess(Node):
    owner: Node
    # A name, or the digits of a position.
    name: str


class Index(Node):
    owner: Node
    index: Node


class FunctionCall(Node):
    callee: Node
    arguments: tuple[Node, ...]


class MethodCall(Node):
    receiver: Node
    name: str
    generics: tuple[Node, ...]
    arguments: tuple[Node, ...]


class Macro(Node):
    """Arguments that are not expressions are one Unsupported."""

    path: Path
    arguments: tuple[Node, ...]


class Try(Node):
    operand: Node


class Param(Node):
    """`self` is a Binding, whose type is `Self` or a reference to that."""

    pattern: Node
    type: Node | None


class Closure(Node):
    parameters: tuple[Param, ...]
    result: Node | None
    body: Node
    moves: bool


class BlockExpr(Node):
    # Lets, items and expressions.
    statements: tuple[Node, ...]
    tail: Node | None
    label: str = ""
    # The span of the keyword, in an `unsafe` block.
    unsafe: Span | None = None


class Expansion(BlockExpr):
    """What a macro stands for. As a statement or an item, it is spliced into what surrounds it."""


class Let(Node):
    pattern: Node
    type: Node | None
    value: Node | None
    otherwise: BlockExpr | None = None


class Matches(Node):
    """The condition `let pattern = value`."""

    pattern: Node
    value: Node


class IfExpr(Node):
    # All must hold. There are several only in a let-chain.
    conditions: tuple[Node, ...]
    then: BlockExpr
    otherwise: Node | None


class Arm(Node):
    pattern: Node
    guards: tuple[Node, ...]
    body: Node


class MatchExpr(Node):
    subject: Node
    arms: tuple[Arm, ...]


class While(Node):
    """With no conditions, this is `loop`."""

    conditions: tuple[Node, ...]
    body: BlockExpr
    label: str


class ForExpr(Node):
    pattern: Node
    sequence: Node
    body: BlockExpr
    label: str


class BreakExpr(Node):
    label: str
    value: Node | None


class ContinueExpr(Node):
    label: str


class ReturnExpr(Node):
    value: Node | None


# Patterns


class Binding(Node):
    """A lone name. It may turn out to name a constant or a variant, such as `None`."""

    name: str
    mutable: bool = False
    by_reference: bool = False
    # What follows `@`.
    pattern: Node | None = None


class Constructor(Node):
    """`Some(x)`."""

    path: Path
    elements: tuple[Node, ...]


class Alternatives(Node):
    patterns: tuple[Node, ...]


class Rest(Node):
    """`..`"""


# Items


class Item(Node):
    name: str
    attributes: tuple[Attribute, ...] = field(default=(), kw_only=True)

    def attribute(self, *names: str) -> Attribute | None:
        """The first attribute whose path ends in one of these names."""
        return next((each for each in self.attributes if each.path.name in names), None)


class Generic(Node):
    name: str
    # None for a type parameter.
    type: Node | None
    default: Node | None


class Function(Item):
    """Its span is its first line."""

    generics: tuple[Generic, ...]
    parameters: tuple[Param, ...]
    result: Node | None
    # None for a declaration.
    body: BlockExpr | None
    # The span of the keyword, in an `unsafe fn`.
    unsafe: Span | None = None
    is_async: bool = False
    doc: str = ""


class ConstItem(Item):
    type: Node
    value: Node | None


class Static(Item):
    type: Node
    value: Node | None
    mutable: bool


class Alias(Item):
    generics: tuple[Generic, ...]
    type: Node


class StructItem(Item):
    """A struct, or one variant of an enum. Members without names are called 0, 1 and so on."""

    generics: tuple[Generic, ...]
    members: tuple[tuple[str, Node], ...]
    discriminant: Node | None = None


class EnumItem(Item):
    generics: tuple[Generic, ...]
    variants: tuple[StructItem, ...]


class Impl(Item):
    """Its name is that of its trait, or empty."""

    generics: tuple[Generic, ...]
    type: Node
    items: tuple[Node, ...]


class Trait(Item):
    items: tuple[Node, ...]


class ModuleItem(Item):
    items: tuple[Node, ...]


class UseItem(Item):
    """One imported name. That of a glob is `*`."""

    path: tuple[str, ...]


def _nodes_in(thing: object) -> Iterator[Node]:
    if isinstance(thing, Node):
        yield thing
    elif isinstance(thing, tuple):
        for part in thing:
            yield from _nodes_in(part)


def children(node: Node) -> list[Node]:
    return [child for part in fields(node) for child in _nodes_in(getattr(node, part.name))]


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in source order."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending.extend(reversed(children(node)))
