"""Copies regions with some of their ops replaced. Every pass that changes a program goes through here.

A rule that looks at one op at a time is a function. This one drops every `Print`:

    body = rewrite(program.body, lambda op: [] if isinstance(op, ops.Print) else [op])

A pass that builds new ops, or that carries what it has learnt from one op to the next, extends `Rewriter`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

from . import ops
from .builder import IRBuilder
from .hardware import TensorMap
from .values import Value
from .walk import region_fields, regions, result_of, substitute

_Op = TypeVar("_Op", bound=ops.Op)


def with_regions(op: _Op, change: Callable[[ops.Region], ops.Region]) -> _Op:
    """A copy of a branch, loop or block with each region changed, in order. Other ops are not copied."""
    kind: Any = type(op)
    if not (names := region_fields(kind)):
        return op
    changes: dict[str, Any] = {name: change(getattr(op, name)) for name in names}
    return replace(op, **changes)


def rewrite(region: ops.Region, rule: Callable[[ops.Op], Iterable[ops.Op]]) -> ops.Region:
    """Replaces each op by the ops that `rule` gives for it. Its own regions have been rewritten by then."""
    return [new for op in region for new in rule(with_regions(op, lambda inner: rewrite(inner, rule)))]


def only(region: ops.Region, kept: Container[ops.Op]) -> ops.Region:
    """Drops the other ops. A kept op inside a dropped branch or loop takes the place of that."""
    new: ops.Region = []
    for op in region:
        if op in kept:
            new.append(with_regions(op, lambda inner: only(inner, kept)))
        else:
            for inner in regions(op):
                new += only(inner, kept)
    return new


class Rewriter:
    """Visits the ops in source order. `visit` emits what replaces each one, and the new ops take its span."""

    def __init__(self, b: IRBuilder) -> None:
        self.b = b

    def visit(self, op: ops.Op) -> None:
        self.keep(with_regions(op, self.rewritten))

    def scope(self) -> AbstractContextManager[ops.Region]:
        """Opens a new region. A pass that reuses values overrides this, to forget them at its end."""
        return self.b.inside([])

    def rewritten(self, region: ops.Region) -> ops.Region:
        with self.scope() as new:
            self.visit_all(region)
        return new

    def visit_all(self, region: ops.Region) -> None:
        with self.b.at(self.b.span):
            for op in region:
                self.b.span = op.span
                self.visit(op)

    def keep(self, op: ops.Op) -> Value | None:
        """Emits an op that exists already, and returns its result."""
        self.b.region.append(op)
        if (result := result_of(op)) is not None:
            self.b.makers[result] = op
        return result


class Copier(Rewriter):
    """Copies ops, with values, variables and jump targets of their own. `values` maps each to its copy."""

    def __init__(self, b: IRBuilder) -> None:
        super().__init__(b)
        self.values: dict[Value, Value] = {}
        self._targets: dict[ops.JumpTarget, ops.JumpTarget] = {}

    def visit(self, op: ops.Op) -> None:
        changes: dict[str, Any] = {}
        if (defined := op.variable if isinstance(op, ops.Declare) else result_of(op)) is not None:
            self.values[defined] = type(defined)(defined.type, defined.name)
        for name, field in vars(op).items():
            if isinstance(field, ops.JumpTarget):
                changes[name] = self._targets.setdefault(field, ops.JumpTarget())
            elif isinstance(field, TensorMap):
                # The host encodes each map at every launch, so there must be no second one.
                changes[name] = field
            elif defined is not None and field is defined:
                changes[name] = self.values[defined]
        super().visit(replace(substitute(op, lambda value: self.values.get(value, value)), **changes))
