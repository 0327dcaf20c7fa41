"""The values of names that are not locals: constants, statics, const generics and variants."""

from __future__ import annotations

from typing import Any

from playground.frontend.core.control import Diverged
from playground.frontend.core.lookup import host_constant
from playground.ir.calls import NamedConstant
from playground.ir.values import View

from . import syntax
from .arguments import Call
from .dialect import Intrinsic
from .frame import Frame, until_settled
from .paths import Bound, BoundIntrinsic, Variant, aliased, defining, frame_for, meaning, resolve_type
from .places import conform
from .scalars import from_host
from .scopes import Definition
from .types import Named, RustType, Unbound, spell
from .values import Record


def value_named(frame: Frame, path: syntax.Path, expected: RustType) -> Any:
    """The value of a path that is not a local."""
    if len(path.names) == 1 and path.name in frame.generic_types:
        if isinstance(frame.generics[path.name], Unbound):
            raise frame.error(
                f"nothing says what {path.name} is", f"Give it in the call, as in f::<{path.name}>(...)."
            )
        return from_host(frame, path, frame.generics[path.name], frame.generic_types[path.name])
    match found := meaning(frame, path):
        case Bound(Definition(syntax.ConstItem() | syntax.Static())):
            return constant_item(frame, found)
        case Bound(Definition(syntax.StructItem(name=name, members=()))):
            return Record(Named(name, found.generics), (), ())
        case Bound(Definition(syntax.Alias())):
            raise frame.error(f"{spell(aliased(frame, found))} is a type, not a value")
        case Variant(kind, name) if not kind.members[kind.variants.index(name)]:
            return kind.make(name)
        case BoundIntrinsic(Intrinsic(name, handler, is_constant=True), generics, owner):
            return handler(Call(frame, name, (), expected, generics, owner))
    return from_host(frame, path, found, expected)


def constant_item(frame: Frame, bound: Bound) -> Any:
    """The value of a `const`, or what a `static` stands for."""
    node, session = bound.definition.node, frame.session
    assert isinstance(node, syntax.ConstItem | syntax.Static)
    key = node, repr(bound.known)
    if key in session.items and _is_still_declared(frame, session.items[key]):
        return session.items[key]
    inner = frame_for(frame, bound)
    inner.caller = None
    with defining(frame, bound.definition), frame.b.at(inner.span(node)):
        kind = resolve_type(inner, node.type)
        item = frame.dialect.static(inner, node, kind) if isinstance(node, syntax.Static) else NotImplemented
        session.items[key] = _folded(inner, node, kind) if item is NotImplemented else item
    if frame.b.record and not inner.scope.crate.is_library:
        frame.b.record.steps.append(NamedConstant(node.name, node.span, session.items[key]))
    return session.items[key]


def _is_still_declared(frame: Frame, item: Any) -> bool:
    """A loop's body may be built more than once, and what the earlier passes declared is dropped."""
    view = getattr(item, "view", item)
    return not isinstance(view, View) or view.base in frame.b.declared


def _folded(frame: Frame, node: syntax.ConstItem | syntax.Static, kind: RustType) -> Any:
    session, overrides = frame.session, frame.scope.crate.overrides
    if isinstance(node, syntax.Static) and node.mutable:
        raise frame.lacks("variables that outlive a launch", "Pass an array as an argument instead.")
    if node.name in overrides:
        return conform(frame, from_host(frame, node, host_constant(overrides[node.name]), kind), kind)
    if node.value is None:
        raise frame.error(f"{node.name} has no value")
    computed, key = frame.scope.crate.computed, (node, repr(frame.generics), frame.dialect)
    if key in computed:
        return computed[key]
    outer, session.is_folding = session.is_folding, True
    try:
        with frame.b.inside([]) as region:
            item = until_settled(
                frame, lambda: conform(frame, frame.evaluate(node.value or node, kind), kind)
            )
    except Diverged:
        raise frame.error(f"computing {node.name} panics") from None
    finally:
        session.is_folding = outer
    if region:
        raise frame.unsupported(
            f"{node.name} cannot be computed while compiling", "Use `let` for what is known only at run time."
        )
    if not session.has_read_notebook:
        computed[key] = item
    return item
