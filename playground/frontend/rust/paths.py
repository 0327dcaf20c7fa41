"""What a path means, as a type or as a value: in the function, the cell, the dialect, then the notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from playground.diagnostics import CompileError, did_you_mean
from playground.frontend.core.functions import BrokenFunction
from playground.frontend.core.items import Namespace
from playground.frontend.core.lookup import MISSING, explain_unseen
from playground.ir.program import Track
from playground.ir.types import DType, i64
from playground.ir.values import Value

from . import syntax
from .dialect import Intrinsic, dialect_of
from .frame import Frame
from .places import value_of
from .scopes import Definition
from .types import (
    SCALARS,
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    SliceOf,
    TupleOf,
    Unbound,
    agree,
    pairings,
    usize,
)
from .values import OPTION, ORDERING, RESULT, EnumKind, Marker

_TYPE_ITEMS = (syntax.StructItem, syntax.EnumItem, syntax.Alias)
_KNOWN_ENUMS = {kind.name: kind for kind in (OPTION, RESULT, ORDERING)}
_KINDS_OF_NUMBER = {"Integer": ("signed", "unsigned"), "Float": ("float",)}
_PRELUDE = {name: kind for kind in (OPTION, RESULT) for name in kind.variants}


@dataclass(frozen=True)
class Bound:
    """A function, a constant or a struct, with the generics that its path has fixed."""

    definition: Definition
    # Those of its `impl`, and `Self`.
    known: dict[str, RustType] = field(default_factory=dict)
    generics: tuple[RustType, ...] = ()

    def __str__(self) -> str:
        return f"the function {self.definition.node.name}"


@dataclass(frozen=True)
class BoundIntrinsic:
    intrinsic: Intrinsic
    generics: tuple[RustType, ...]
    owner: RustType = None

    def __str__(self) -> str:
        return str(self.intrinsic)


@dataclass(frozen=True)
class Variant:
    kind: EnumKind
    name: str
    # Of a variant of the cell's own, whose members have declared types.
    definition: Definition | None = None

    def __str__(self) -> str:
        return f"the variant {self.name}"


@dataclass(frozen=True)
class MethodOf:
    """`f32::max`, which takes its receiver as an argument."""

    owner: RustType
    name: str

    def __str__(self) -> str:
        return f"the method {self.name}"


# Types


def resolve_type(frame: Frame, node: syntax.Node | None) -> RustType:
    """A type, or a constant argument of one."""
    match node:
        case None | syntax.Wildcard():
            return None
        case syntax.ReferenceType(target, mutable):
            return Reference(resolve_type(frame, target), mutable)
        case syntax.PointerType(target, mutable):
            return PointerTo(resolve_type(frame, target), mutable)
        case syntax.ArrayType(element, None):
            return SliceOf(resolve_type(frame, element))
        case syntax.ArrayType(element, syntax.Node() as length):
            return ArrayOf(resolve_type(frame, element), constant_argument(frame, length, usize))
        case syntax.Tuple(elements):
            return TupleOf(tuple(resolve_type(frame, element) for element in elements))
        case syntax.Path():
            with frame.b.at(frame.span(node)):
                found = type_named(frame, node, len(node.names))
                if found is None and _meaning(frame, node, called=False) is None:
                    raise _missing(frame, node, "the type")
            return constant_argument(frame, node) if found is None else found
    return constant_argument(frame, node)


def constant_argument(frame: Frame, node: syntax.Node, expected: RustType = None) -> RustType:
    """A number or a tuple of numbers; None if it depends on a generic that is still unbound."""
    match node:
        case syntax.Wildcard():
            return None
        case syntax.BlockExpr((), syntax.Node() as inner):
            return constant_argument(frame, inner, expected)
        case syntax.ArrayLiteral(elements):
            return tuple(constant_argument(frame, element) for element in elements)
        case syntax.Path((name,)) if name in frame.generics:
            return frame.generics[name]
    mentioned = (each.names[0] for each in syntax.walk(node) if isinstance(each, syntax.Path))
    if any(isinstance(frame.generics.get(name), Unbound) for name in mentioned):
        return None
    with frame.b.at(frame.span(node)):
        return known_now(frame, frame.evaluate(node, expected))


def known_now(frame: Frame, item: Any) -> Any:
    """The Python number, or the tuple of numbers, that an item must be while compiling."""
    item = value_of(frame, item)
    if isinstance(item, tuple):
        return tuple(known_now(frame, part) for part in item)
    if isinstance(item, Marker) and item.group == "AtomicOrdering":
        return item
    if not isinstance(item, Value) or item.constant is None:
        raise frame.error("this must be a constant number", "Use a literal, a `const` or a const generic.")
    return item.constant


def type_named(frame: Frame, path: syntax.Path, length: int) -> RustType:
    """The type that the first `length` names of a path stand for, or None."""
    if path.owner is not None and length == 0:
        return resolve_type(frame, path.owner)
    if length == 1 and path.owner is None and path.names[0] in frame.generics:
        return frame.generics[path.names[0]]
    if length == 0:
        return None
    names = frame.scope.expand(path.names[:length])
    name, own = names[-1], frame.scope.follow(names)
    is_known = name in SCALARS or name in frame.dialect.types
    if length > 1 or path.owner is not None:
        owner = (
            type_named(frame, path, length - 1) if length == 1 or path.names[0] in frame.generics else None
        )
        if isinstance(owner, Unbound):
            return Unbound(str(path))
        if owner is not None and (member := associated(frame, owner, name)):
            return aliased(frame, member) if isinstance(member.definition.node, syntax.Alias) else None
    if own is None and not is_known:
        own = frame.scope.anywhere(name) or _in_library(frame, (name,))
    if own is not None and isinstance(own.node, _TYPE_ITEMS):
        arguments = tuple(resolve_type(frame, each) for each in path.generics)
        if isinstance(own.node, syntax.Alias):
            return aliased(frame, Bound(own, {}, arguments))
        return Named(name, arguments)
    if name in SCALARS:
        return SCALARS[name]
    if is_known:
        arguments = tuple(resolve_type(frame, each) for each in path.generics)
        return frame.dialect.type_named(frame, name, arguments) or Named(name, arguments)
    outside = _outside(frame, name) if length == 1 and own is None else None
    return outside if isinstance(outside, DType) else None


def frame_for(frame: Frame, bound: Bound) -> Frame:
    """A frame in which an item's own types can be read. What its path has not fixed is Unbound."""
    definition = bound.definition
    declared: Sequence[syntax.Generic] = getattr(definition.node, "generics", ())
    of_impl = definition.impl.generics if definition.impl else ()
    generics = {each.name: Unbound(each.name) for each in (*of_impl, *declared)} | bound.known
    generics |= {
        each.name: kind for each, kind in zip(declared, bound.generics, strict=False) if kind is not None
    }
    inner = Frame(frame.compilation, definition.scope, generics, frame.caller)
    inner.generic_types = {
        each.name: resolve_type(inner, each.type) for each in (*of_impl, *declared) if each.type
    }
    return inner


@contextmanager
def defining(frame: Frame, definition: Definition) -> Iterator[None]:
    calls = frame.compilation.calls
    if definition in calls:
        raise frame.certain_error(f"{definition.node.name} is defined in terms of itself")
    calls.append(definition)
    try:
        yield
    finally:
        calls.pop()


def aliased(frame: Frame, alias: Bound) -> RustType:
    assert isinstance(alias.definition.node, syntax.Alias)
    if isinstance(lacking := alias.definition.node.type, syntax.Unsupported):
        raise frame.lacks(lacking.feature, lacking.hint)
    with defining(frame, alias.definition):
        return resolve_type(frame_for(frame, alias), alias.definition.node.type)


def associated(frame: Frame, owner: RustType, name: str) -> Bound | None:
    """The item of this name in an `impl` for the type, or in the trait that the `impl` is of."""
    return next(all_associated(frame, owner, name), None)


def all_associated(frame: Frame, owner: RustType, name: str) -> Iterator[Bound]:
    """Each such item. Those of a type's own `impl` come before those of its traits."""
    if owner is None or isinstance(owner, Unbound):
        return
    crates = dict.fromkeys([*frame.session.crates, *(library.crate for library in frame.dialect.libraries)])
    for impl in [
        impl for crate in crates for impl in sorted(crate.impls, key=lambda each: bool(each.node.name))
    ]:
        node = impl.node
        assert isinstance(node, syntax.Impl)
        trait = impl.scope.anywhere(node.name) if node.name else None
        candidates = (*node.items, *(getattr(trait.node, "items", ()) if trait else ()))
        member = next((each for each in candidates if getattr(each, "name", "") == name), None)
        if not isinstance(member, syntax.Item):
            continue
        if impl.scope.crate.is_library and (kinds := _KINDS_OF_NUMBER.get(node.type.span.text)):
            if isinstance(owner, DType) and owner.kind in kinds:
                yield Bound(Definition(member, impl.scope, node), {"Self": owner})
            continue
        try:
            declared = resolve_type(frame_for(frame, Bound(impl)), node.type)
        except CompileError:
            # It is for a type of the host's.
            continue
        if agree(declared, owner):
            _refuse_twin_for_usize(frame, node, impl.scope.crate.impls)
            yield Bound(
                Definition(member, impl.scope, node), {**dict(pairings(declared, owner)), "Self": owner}
            )


def _refuse_twin_for_usize(frame: Frame, node: syntax.Impl, impls: Sequence[Definition]) -> None:
    """A value does not remember whether it is a usize or a u64, so it could get the wrong one's `impl`."""

    def header(impl: syntax.Node) -> str:
        return "".join(impl.span.text.partition("{")[0].split())

    def in_64_bits(text: str) -> str:
        return text.replace("usize", "u64").replace("isize", "i64")

    own = header(node)
    if any(
        other != own and in_64_bits(other) == in_64_bits(own) for other in (header(i.node) for i in impls)
    ):
        raise frame.error(
            "two impls differ only in usize and u64, or isize and i64, which kernels cannot tell apart",
            "Keep one of them, and convert the value with `as`.",
        )


def members_of(frame: Frame, kind: RustType) -> dict[str, RustType] | None:
    """The type of each field, if this is one of the cell's structs."""
    found = frame.scope.anywhere(kind.name) if isinstance(kind, Named) else None
    if found is None or not isinstance(found.node, syntax.StructItem):
        return None
    inner = frame_for(frame, Bound(found, {}, kind.arguments))
    return {name: resolve_type(inner, node) for name, node in found.node.members}


def enum_kind(frame: Frame, definition: Definition) -> EnumKind:
    node = definition.node
    assert isinstance(node, syntax.EnumItem)
    numbers: list[int] = []
    with defining(frame, definition):
        for variant in node.variants:
            fixed = variant.discriminant and constant_argument(
                frame_for(frame, Bound(definition)), variant.discriminant, i64
            )
            numbers.append(fixed if isinstance(fixed, int) else numbers[-1] + 1 if numbers else 0)
    members = tuple(tuple(name for name, _ in variant.members) for variant in node.variants)
    return EnumKind(node.name, tuple(variant.name for variant in node.variants), members, tuple(numbers))


# Values


def _outside(frame: Frame, name: str) -> Any:
    item = frame.compilation.dependencies.read(frame.scope.crate.module.outer, name)
    frame.session.has_read_notebook |= item is not MISSING
    return None if item is MISSING or isinstance(item, Namespace) else item


def _in_library(frame: Frame, names: tuple[str, ...]) -> Definition | None:
    for library in frame.dialect.libraries:
        found = library.follow(names[-2:]) or library.find(names[-1])
        if found := found or (library.anywhere(names[0]) if len(names) == 1 else None):
            return found
    return None


def _of_type(frame: Frame, owner: RustType, name: str, generics: tuple[RustType, ...]) -> Any:
    definition = frame.scope.anywhere(owner.name) if isinstance(owner, Named) else None
    if definition is not None and isinstance(definition.node, syntax.EnumItem):
        for variant in definition.node.variants:
            if variant.name == name:
                return Variant(enum_kind(frame, definition), name, definition)
    if (member := associated(frame, owner, name)) is not None:
        inherited = len(owner.arguments) if isinstance(owner, Named) else 0
        return Bound(member.definition, member.known, generics[inherited:])
    if isinstance(owner, Named) and name in getattr(_KNOWN_ENUMS.get(owner.name), "variants", ()):
        return Variant(_KNOWN_ENUMS[owner.name], name)
    group = "number" if isinstance(owner, DType) else getattr(owner, "name", "")
    if intrinsic := frame.dialect.find((group, name)) or frame.dialect.find(("Any", name)):
        return BoundIntrinsic(intrinsic, generics or getattr(owner, "arguments", ()), owner)
    return MethodOf(owner, name) if any(name == known for _, known in frame.dialect.methods) else None


def _meaning(frame: Frame, path: syntax.Path, called: bool) -> Any:
    names = frame.scope.expand(path.names)
    generics = tuple(resolve_type(frame, each) for each in path.generics)
    if names == ("Self",) and isinstance(own_type := frame.generics.get("Self"), Named):
        names, generics = (own_type.name,), own_type.arguments
    if len(names) > 1 or path.owner:
        expanded = syntax.Path(names, path.generics, path.owner, span=path.span)
        owner = type_named(frame, expanded, len(names) - 1)
        found = None if owner is None else _of_type(frame, owner, names[-1], generics)
        if found is not None or not (owner is None or isinstance(owner, Named)):
            return found
    own = frame.scope.follow(names) or (_in_library(frame, names) if len(names) > 1 else None)
    intrinsic = next(
        filter(None, (frame.dialect.find((*glob, *names)) for glob in ((), *frame.scope.globs))), None
    )
    is_for_libraries = intrinsic and intrinsic.name.startswith(("number::", "internal::"))
    if is_for_libraries and not frame.scope.crate.is_library:
        intrinsic = None
    if own is None or (isinstance(own.node, syntax.Function) and frame.dialect.is_kernel(own.node)):
        if intrinsic is not None:
            return BoundIntrinsic(intrinsic, generics)
        if len(names) > 1 and not names[-2].islower():
            return None
        if names[-1] in _PRELUDE:
            return Variant(_PRELUDE[names[-1]], names[-1])
    own = own or frame.scope.anywhere(names[-1])
    outside = None if own else _outside(frame, names[-1])
    if called and isinstance(outside, int | float | tuple | Value):
        outside = None
    if (own := own or (_in_library(frame, names) if outside is None else None)) is not None:
        is_namespace = isinstance(own.node, syntax.ModuleItem | syntax.Trait | syntax.EnumItem)
        return None if is_namespace else Bound(own, {}, generics)
    if isinstance(outside, BrokenFunction):
        raise outside.refusal(frame.b.span)
    if isinstance(definition := getattr(outside, "definition", None), Definition):
        return Bound(definition, {}, generics)
    return outside


def meaning(frame: Frame, path: syntax.Path, called: bool = False) -> Any:
    """What a path that is not a local stands for, before any constant is computed."""
    if (found := _meaning(frame, path, called)) is None:
        raise _missing(frame, path, "the function" if called else "the name")
    return found


def pattern_constant(frame: Frame, node: syntax.Binding) -> syntax.Path | None:
    """The path, if a lone name in a pattern is that of a constant or a variant."""
    path = syntax.Path((node.name,), span=node.span)
    if not node.name[0].isupper() or node.mutable or node.pattern:
        return None
    found = _meaning(frame, path, called=False)
    is_own = isinstance(found, Bound) and isinstance(found.definition.node, syntax.ConstItem)
    return path if is_own or isinstance(found, Variant) or node.name in frame.generic_types else None


def _missing(frame: Frame, path: syntax.Path, what: str) -> CompileError:
    dialect, module = frame.dialect, frame.scope.crate.module
    frame.refuse_if_lacking(str(path), *frame.scope.expand(path.names)[::-1])
    if len(path.names) == 1 and what != "the type" and (unseen := explain_unseen(module, path.name)):
        return frame.unsupported(*unseen)
    if what == "the type":
        known = [*SCALARS, *dialect.types]
    else:
        known = [*frame.locals, *(name.split("::")[-1] for name in dialect.paths)]
        known += [name for library in dialect.libraries for name in library.crate.flattened]
    track = frame.compilation.track
    other: Track = "simt" if track == "tile" else "tile"
    if what != "the type" and not dialect.find(path.names) and dialect_of(other).find(path.names):
        return frame.unsupported(
            f"{path} belongs to %%{other} kernels, but this is a %%{track} kernel",
            f"It comes from {dialect_of(other).crate}, whose kernels go in a %%{other} cell.",
        )
    hint = did_you_mean(path.name, {*known, *frame.generics, *frame.scope.crate.flattened} - {path.name})
    is_imported = len(frame.scope.expand(path.names)) > 1
    message = f"{what} {path} {'is not available in kernels' if is_imported else 'is not defined'}"
    if path.names[0] in frame.generics:
        return frame.error(message, hint)
    return frame.unsupported(message, hint)
