"""Finds what a function, a method, a struct or a variant takes and gives."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from playground.frontend.rust import syntax
from playground.frontend.rust.dialect import library_scope
from playground.frontend.rust.scopes import Definition, Scope
from playground.frontend.rust.types import (
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    SliceOf,
    TupleOf,
    Unbound,
    referent,
)

from .kinds import FLOATS, INTEGERS, is_number, learned, own_type, substituted, written

_T, _E = Unbound("T"), Unbound("E")
_OPTION, _RESULT = Named("Option", (_T,)), Named("Result", (_T, _E))
# For the methods of numbers that take and give only their own type: how many arguments each has.
_OF_FLOATS = {
    **dict.fromkeys(["abs", "sqrt", "exp", "ln", "sin", "cos", "tanh", "floor", "ceil", "round", "recip"], 0),
    **dict.fromkeys(["min", "max", "powf", "atan2", "hypot", "copysign"], 1),
    **dict.fromkeys(["mul_add", "clamp"], 2),
}
_OF_INTEGERS = {
    **{f"{way}_{name}": 1 for way in ("wrapping", "saturating") for name in ("add", "sub", "mul")},
    **dict.fromkeys(["div_ceil", "div_euclid", "rem_euclid", "min", "max"], 1),
    "clamp": 2,
}
# These come from `Ord`, which a reference to an integer has too.
_OF_ORD = ("min", "max", "clamp")


@dataclass(frozen=True)
class CalleeType:
    # Generics are Unbound in these.
    parameters: tuple[RustType, ...]
    result: RustType
    # The generics that the receiver or a turbofish has fixed.
    known: dict[str, RustType] = field(default_factory=dict)
    # Of a struct or a variant: the names of its members.
    names: tuple[str, ...] = ()
    # Of a variant: all those of its enum, by name.
    siblings: tuple[str, ...] = ()
    # Of a method: it takes `&mut self`.
    changes_receiver: bool = False


_PRELUDE = {
    "None": CalleeType((), _OPTION, siblings=("None", "Some")),
    "Some": CalleeType((_T,), _OPTION, names=("0",), siblings=("None", "Some")),
    "Ok": CalleeType((_T,), _RESULT, names=("0",), siblings=("Ok", "Err")),
    "Err": CalleeType((_E,), _RESULT, names=("0",), siblings=("Ok", "Err")),
}


@cache
def _library() -> Scope:
    return library_scope("signatures", Path(__file__).with_name("signatures.rs"))


def _unbound(*owners: syntax.Node | None) -> dict[str, RustType]:
    return {each.name: Unbound(each.name) for owner in owners for each in getattr(owner, "generics", ())}


def _of_function(scope: Scope, node: syntax.Function, impl: syntax.Impl | None = None) -> CalleeType:
    generics = _unbound(impl, node)
    generics["Self"] = written(scope, impl.type, generics) if impl else None
    parameters = tuple(written(scope, each.type, generics) for each in node.parameters)
    return CalleeType(parameters, written(scope, node.result, generics))


def _of_members(definition: Definition, node: syntax.StructItem) -> CalleeType:
    owner, generics = definition.node, _unbound(definition.node)
    return CalleeType(
        tuple(written(definition.scope, kind, generics) for _, kind in node.members),
        written(definition.scope, syntax.Path((owner.name,), span=owner.span), {})
        and Named(owner.name, tuple(generics.values())),
        names=tuple(name for name, _ in node.members),
        siblings=tuple(each.name for each in getattr(owner, "variants", ())),
    )


def variant_of(scope: Scope, enum: RustType, name: str) -> CalleeType | None:
    if (own := own_type(scope, enum)) is None:
        return _PRELUDE.get(name) if getattr(enum, "name", "") in ("Option", "Result") else None
    return next(
        (_of_members(own, each) for each in getattr(own.node, "variants", ()) if each.name == name), None
    )


def members_of(scope: Scope, kind: RustType) -> dict[str, RustType]:
    """The type of each field, if this is a tuple or one of the cell's structs."""
    if isinstance(kind, TupleOf):
        return {str(at): element for at, element in enumerate(kind.elements)}
    if (own := own_type(scope, kind)) is None or not isinstance(own.node, syntax.StructItem):
        return {}
    struct = _of_members(own, own.node)
    generics = learned(struct.result, kind)
    return {
        name: substituted(each, generics) for name, each in zip(struct.names, struct.parameters, strict=True)
    }


def signature_of(scope: Scope, path: syntax.Path, owner: RustType) -> CalleeType | None:
    """Of what a path names. `owner` is the type that all but its last name stand for, if they do."""
    if owner is not None:
        return variant_of(scope, owner, path.name) or _in_impl(scope, owner, path.name, has_receiver=False)
    if path.owner is not None:
        return None
    names = scope.expand(path.names)
    if (own := scope.follow(names)) is not None:
        if isinstance(own.node, syntax.Function):
            return _of_function(own.scope, own.node)
        return _of_members(own, own.node) if isinstance(own.node, syntax.StructItem) else None
    if len(names) == 1:
        return _PRELUDE.get(names[0])
    found = _library().follow(names[-2:])
    return (
        _of_function(found.scope, found.node) if found and isinstance(found.node, syntax.Function) else None
    )


def is_in_a_trait(scope: Scope, name: str) -> bool:
    """If so, any type may have a method of this name."""
    impls = [each for each in scope.crate.impls if each.node.name]
    scopes = (scope.root, *scope.crate.scopes.values())
    traits = [own for each in scopes for own in each.items.values() if isinstance(own.node, syntax.Trait)]
    return any(name in owner.member_names() for owner in (*impls, *traits))


def method_of(scope: Scope, receiver: RustType, name: str) -> CalleeType | None:
    """Its parameters leave out the receiver."""
    owner = referent(receiver)
    if own_type(scope, owner):
        return _in_impl(scope, owner, name, has_receiver=True)
    if is_in_a_trait(scope, name):
        return None
    if is_number(owner):
        table = _OF_FLOATS if owner in FLOATS else _OF_INTEGERS if owner in INTEGERS else {}
        is_evident = name in table and (owner in FLOATS or owner == receiver or name not in _OF_ORD)
        return CalleeType((owner,) * table[name], owner) if is_evident else None
    if isinstance(owner, Named) and owner.name == "Range":
        owner = Named("Iterator", owner.arguments)
    return _in_impl(_library(), owner, name, has_receiver=True)


def _in_impl(scope: Scope, owner: RustType, name: str, has_receiver: bool) -> CalleeType | None:
    """Only an `impl` without a trait counts, since only rustc can tell which trait is meant."""
    found = []
    for impl in scope.crate.impls:
        node = impl.node
        assert isinstance(node, syntax.Impl)
        for item in node.items:
            if isinstance(item, syntax.Function) and item.name == name:
                declared = written(impl.scope, node.type, _unbound(node))
                if declared is None or _is_for(declared, owner):
                    signature = replace(_of_function(impl.scope, item, node), known=learned(declared, owner))
                    found.append(None if node.name or declared is None else signature)
    if len(found) != 1 or found[0] is None or not has_receiver:
        return found[0] if len(found) == 1 else None
    first, *rest = found[0].parameters or (None,)
    changes = isinstance(first, Reference) and first.mutable
    return replace(found[0], parameters=tuple(rest), changes_receiver=changes)


def _is_for(declared: RustType, owner: RustType) -> bool:
    match declared, owner:
        case SliceOf(), SliceOf() | ArrayOf():
            return True
        case PointerTo(), PointerTo():
            return bool(declared.mutable == owner.mutable)
        case Named(name), Named(other):
            return name == other
    return False
