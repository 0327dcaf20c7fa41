"""The types of the names that a pattern binds, and whether patterns cover every value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from playground.frontend.rust import syntax
from playground.frontend.rust.scopes import Scope
from playground.frontend.rust.types import (
    SCALARS,
    ArrayOf,
    Named,
    Reference,
    RustType,
    SliceOf,
    TupleOf,
    referent,
)

from .kinds import BOOL, INTEGERS, is_number, learned, own_type, substituted
from .signatures import CalleeType, variant_of

# One pattern for each of some values. None matches anything.
Row = Sequence[syntax.Node | None]
# A class of values that some patterns treat alike: its spelling, the types of its members, and a function
# that gives a pattern's own members, or None if the pattern does not match.
Case = tuple[str, Sequence[RustType], Callable[[syntax.Node], Row | None]]


def _spread(patterns: Sequence[syntax.Node], count: int) -> Row:
    """One for each of `count` parts, with None for those that `..` stands for."""
    for at, pattern in enumerate(patterns):
        if isinstance(pattern, syntax.Rest):
            return [*patterns[:at], *[None] * (count - len(patterns) + 1), *patterns[at + 1 :]]
    return patterns


def _members(node: syntax.Node, maker: CalleeType) -> Row:
    if isinstance(node, syntax.Struct):
        return [dict(node.members).get(name) for name in maker.names]
    return _spread(getattr(node, "elements", ()), len(maker.names))


def _member_types(maker: CalleeType, kind: RustType) -> list[RustType]:
    return [substituted(each, learned(maker.result, kind)) for each in maker.parameters]


def is_constant(node: syntax.Node | None) -> bool:
    """Whether a lone name is, by Rust's conventions, that of a constant or a variant."""
    return isinstance(node, syntax.Binding) and node.name[0].isupper()


@dataclass(frozen=True)
class Patterns:
    scope: Scope
    # Finds the struct or the variant that a path names.
    maker_of: Callable[[syntax.Path], CalleeType | None]

    def bindings(
        self, node: syntax.Node, kind: RustType, mode: bool | None = None
    ) -> Iterator[tuple[syntax.Binding | syntax.Borrow, RustType]]:
        """Each name with its type, and each `&` with the type that it meets.

        Once a pattern has looked through a reference, its names are references: mutable ones if `mode`.
        """
        if isinstance(node, syntax.Binding):
            if node.by_reference:
                yield node, Reference(kind, node.mutable)
            else:
                yield node, kind if mode is None or node.mutable else Reference(kind, mode)
            if node.pattern is not None:
                yield from self.bindings(node.pattern, None)
            return
        if isinstance(node, syntax.Borrow):
            yield node, kind if mode is None else None
            yield from self.bindings(node.operand, kind.target if isinstance(kind, Reference) else None)
            return
        if isinstance(node, syntax.Alternatives):
            yield from self.bindings(node.patterns[0], kind, mode)
            return
        while isinstance(kind, Reference):
            kind, mode = kind.target, kind.mutable and mode is not False
        typed = dict(self._parts(node, kind))
        for part in syntax.children(node):
            yield from self.bindings(part, typed.get(part), mode if part in typed else None)

    def _parts(self, node: syntax.Node, kind: RustType) -> Iterator[tuple[syntax.Node | None, RustType]]:
        match node, kind:
            case syntax.Tuple(elements), TupleOf(kinds):
                yield from zip(_spread(elements, len(kinds)), kinds, strict=False)
            case syntax.ArrayLiteral(elements), ArrayOf(element) | SliceOf(element):
                yield from ((each, element) for each in elements if not getattr(each, "pattern", None))
            case syntax.Constructor(path) | syntax.Struct(path), Named() if maker := self.maker_of(path):
                yield from zip(_members(node, maker), _member_types(maker, kind), strict=False)

    def uncovered(self, rows: Sequence[Row], kinds: Sequence[RustType]) -> list[str] | None:
        """Values, one of each type, that surely match no row. A pattern that is not understood matches."""
        if not rows:
            return ["_"] * len(kinds)
        if not kinds:
            return None
        kind = referent(kinds[0])
        rows = [[first, *row[1:]] for row in rows for first in _alternatives(row[0])]
        cases = list(self._cases(kind, [row[0] for row in rows if row[0] is not None]))
        for spelling, members, parts_of in cases or [("_", [], lambda _: [])]:
            firsts = [[None] * len(members) if row[0] is None else parts_of(row[0]) for row in rows]
            matching = [
                [*first, *row[1:]] for first, row in zip(firsts, rows, strict=True) if first is not None
            ]
            if any(len(row) != len(members) + len(kinds) - 1 for row in matching):
                return None
            if (found := self.uncovered(matching, [*members, *kinds[1:]])) is not None:
                inner = f"({', '.join(found[: len(members)])})" if members else ""
                return [spelling + inner, *found[len(members) :]]
        return None

    def _cases(self, kind: RustType, patterns: Sequence[syntax.Node]) -> Iterator[Case]:
        if not patterns:
            return
        if isinstance(kind, TupleOf):
            count = len(kind.elements)
            yield "", kind.elements, lambda node: _spread(getattr(node, "elements", [None] * count), count)
        elif is_number(kind) and (kind == BOOL or kind in INTEGERS):
            yield from _cases_of_number(kind, patterns)
        elif isinstance(kind, Named):
            yield from self._variants(kind, patterns)

    def _variants(self, kind: Named, patterns: Sequence[syntax.Node]) -> Iterator[Case]:
        paths = {node: _path_of(node) for node in patterns}
        makers = [path and self.maker_of(path) for path in paths.values()]
        if not all(maker and getattr(maker.result, "name", "") == kind.name for maker in makers):
            return
        for name in makers[0].siblings if makers[0] else ():
            variant = variant_of(self.scope, kind, name)
            members = _member_types(variant, kind) if variant else [None]
            # A variant may be left out if it holds a type that has no values.
            if variant and all(each is not None and self._has_values(each) for each in members):

                def parts_of(
                    node: syntax.Node, name: str = name, variant: CalleeType = variant
                ) -> Row | None:
                    return _members(node, variant) if getattr(paths[node], "name", "") == name else None

                yield name, members, parts_of

    def _has_values(self, kind: RustType) -> bool:
        if isinstance(kind, TupleOf):
            return all(each is not None and self._has_values(each) for each in kind.elements)
        return own_type(self.scope, kind) is None


def _path_of(node: syntax.Node) -> syntax.Path | None:
    if isinstance(node, syntax.Binding):
        return syntax.Path((node.name,), span=node.span)
    path = getattr(node, "path", node)
    return path if isinstance(path, syntax.Path) else None


def _alternatives(node: syntax.Node | None) -> Row:
    match node:
        case syntax.Alternatives(patterns):
            return [each for pattern in patterns for each in _alternatives(pattern)]
        case syntax.Borrow(inner):
            return _alternatives(inner)
        case syntax.Binding(pattern=inner) if not is_constant(node):
            return _alternatives(inner)
    return [None if isinstance(node, syntax.Wildcard) else node]


def _number_in(node: syntax.Node | None) -> int | None:
    match node:
        case syntax.Literal(int(number)):
            return number
        case syntax.Unary("-", syntax.Literal(int(number))):
            return -number
    return None


def _cases_of_number(kind: Named, patterns: Sequence[syntax.Node]) -> Iterator[Case]:
    dtype = SCALARS[kind.name]
    whole = range(2) if kind == BOOL else range(int(dtype.lowest), int(dtype.highest) + 1)
    covered = {}
    for node in patterns:
        ends = (node.start, node.stop) if isinstance(node, syntax.RangeExpr) else (node, node)
        start, last = map(_number_in, ends)
        stop = whole.stop if last is None else last + getattr(node, "inclusive", True)
        covered[node] = range(whole.start if start is None else start, stop)
    edges = sorted({end for each in (whole, *covered.values()) for end in (each.start, each.stop)})
    for start, _ in sorted(pairwise(edges), key=lambda pair: abs(pair[0])):
        if start in whole:

            def parts_of(node: syntax.Node, number: int = start) -> Row | None:
                return [] if number in covered[node] else None

            yield str(bool(start)).lower() if kind == BOOL else str(start), [], parts_of
