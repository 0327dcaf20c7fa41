"""The items of a cell, and which of them a name can reach."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.frontend.core.functions import Module

from . import syntax


@dataclass(frozen=True)
class Definition:
    node: syntax.Item
    scope: Scope
    # The `impl` that it belongs to.
    impl: syntax.Impl | None = None

    def member_names(self) -> set[str]:
        """Of an `impl` or a trait."""
        return {getattr(item, "name", "") for item in getattr(self.node, "items", ())}


@dataclass(eq=False)
class Crate:
    """A cell. Its modules are flattened: what no scope has is looked for in all of them."""

    module: Module
    items: tuple[syntax.Node, ...]
    # Constants that a sweep has given other values.
    overrides: Mapping[str, object] = field(default_factory=dict)
    # It is ours, so what happens in it is shown at the line of the user's call.
    is_library: bool = False
    flattened: dict[str, Definition] = field(default_factory=dict)
    # The constants that have been computed without reading the notebook.
    computed: dict[Hashable, Any] = field(default_factory=dict)
    impls: list[Definition] = field(default_factory=list)
    scopes: dict[syntax.Node, Scope] = field(default_factory=dict)
    # The functions that have passed the checks of `checking`.
    checked: set[syntax.Node] = field(default_factory=set)

    def method_names(self) -> set[str]:
        return {name for impl in self.impls for name in impl.member_names()}


class Scope:
    """The file, a `mod` or a block."""

    def __init__(
        self, crate: Crate, nodes: Iterable[syntax.Node], parent: Scope | None = None, is_block: bool = False
    ) -> None:
        self.crate = crate
        self.parent = parent
        self.root: Scope = parent.root if parent else self
        self.items: dict[str, Definition] = {}
        self.uses: dict[str, tuple[str, ...]] = {}
        self.globs: list[tuple[str, ...]] = [*parent.globs] if parent else []
        self._sees_parent = is_block
        for node in nodes:
            self._add(node, is_block)

    def _add(self, node: syntax.Node, is_block: bool) -> None:
        match node:
            case syntax.Item() if node.attribute("test"):
                pass
            case syntax.UseItem(name="*", path=path):
                self._sees_parent |= path[0] in ("super", "crate")
                self.globs.append(path[:-1])
            case syntax.UseItem():
                self.uses[node.name] = node.path
            case syntax.Impl():
                self.crate.impls.append(Definition(node, self))
            case syntax.Function(body=None) | syntax.Static(value=None):
                # What `extern` declares is defined in another cell.
                pass
            case syntax.Item():
                if isinstance(node, syntax.ModuleItem):
                    self.crate.scopes[node] = Scope(self.crate, node.items, self)
                self.items[node.name] = Definition(node, self)
                if not is_block and (self.parent or node.name not in self.crate.flattened):
                    self.crate.flattened[node.name] = self.items[node.name]

    def inside(self, block: syntax.BlockExpr) -> Scope:
        if not any(isinstance(statement, syntax.Item) for statement in block.statements):
            return self
        if block not in self.crate.scopes:
            self.crate.scopes[block] = Scope(self.crate, block.statements, self, is_block=True)
        return self.crate.scopes[block]

    def _visible(self) -> Iterator[Scope]:
        yield self
        if self.parent is not None and self._sees_parent:
            yield from self.parent._visible()

    def find(self, name: str) -> Definition | None:
        return next((scope.items[name] for scope in self._visible() if name in scope.items), None)

    def expand(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """A path with its first name replaced by what `use` says that it stands for."""
        if self.find(names[0]) is not None:
            return names
        used = next((scope.uses[names[0]] for scope in self._visible() if names[0] in scope.uses), None)
        return (*(used or self._variant_by_glob(names[0]) or names[:1]), *names[1:])

    def _variant_by_glob(self, name: str) -> tuple[str, ...] | None:
        """The whole path of a variant that `use Enum::*` has brought into scope."""
        for glob in filter(None, self.globs):
            enum = self.anywhere(glob[-1])
            if enum and any(variant.name == name for variant in getattr(enum.node, "variants", ())):
                return glob[-1], name
        return None

    def follow(self, names: tuple[str, ...]) -> Definition | None:
        """The item at the end of a path through the cell's own modules."""
        first, rest = names[0], names[1:]
        if not rest:
            return self.find(first)
        if first == "self":
            return self.follow(rest)
        if first in ("super", "crate"):
            return (self.parent or self).follow(rest) or self.anywhere(rest[-1])
        found = self.find(first) or self.anywhere(first)
        inner = self.crate.scopes.get(found.node) if found else None
        return inner.follow(rest) if inner else None

    def anywhere(self, name: str) -> Definition | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.items:
            scope = scope.parent
        return self.crate.flattened.get(name) if scope is None else scope.items[name]
