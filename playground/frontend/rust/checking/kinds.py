"""Types as they are written. A number is Named here, so that `usize` and `u64` differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeGuard

from playground.frontend.rust import syntax
from playground.frontend.rust.scopes import Definition, Scope
from playground.frontend.rust.types import (
    SCALARS,
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    SliceOf,
    TupleOf,
    Unbound,
    referent,
    spell,
)

Generics = Mapping[str, RustType]

# The types of literals without a suffix, as rustc writes them.
INTEGER, FLOAT = Named("{integer}"), Named("{float}")
BOOL, USIZE = Named("bool"), Named("usize")
INTEGERS = {Named(name) for name, dtype in SCALARS.items() if dtype.is_integer and name != "char"}
FLOATS = {Named("f32"), Named("f64")}
_NUMBERS = {*INTEGERS, *FLOATS, BOOL, INTEGER, FLOAT}
_OF_THE_LIBRARIES = ("Option", "Result", "DisjointSlice", "SharedArray", "ThreadIndex", "Tensor")
# Only signatures.rs can write these.
_OF_THE_SIGNATURES = ("Iterator", "Fn", "Item", "Element")


def is_number(kind: RustType) -> TypeGuard[Named]:
    """A bool counts as one."""
    return isinstance(kind, Named) and not kind.arguments and kind in _NUMBERS


def is_integer(kind: RustType) -> bool:
    return is_number(kind) and (kind in INTEGERS or kind == INTEGER)


def is_float(kind: RustType) -> bool:
    return is_number(kind) and (kind in FLOATS or kind == FLOAT)


def depth(kind: RustType) -> int:
    """How many references lead to the value."""
    return 1 + depth(kind.target) if isinstance(kind, Reference) else 0


def words(kind: RustType) -> str:
    return {INTEGER.name: "an integer", FLOAT.name: "a float"}.get(text := spell(kind), text)


def own_type(scope: Scope, kind: RustType) -> Definition | None:
    """The cell's struct or enum of this name, if there is only one."""
    if not isinstance(kind, Named):
        return None
    scopes = dict.fromkeys([scope, scope.root, *scope.crate.scopes.values()])
    found = [each.items[kind.name] for each in scopes if kind.name in each.items]
    is_type = len(found) == 1 and isinstance(found[0].node, syntax.StructItem | syntax.EnumItem)
    return found[0] if is_type else None


def written(scope: Scope, node: syntax.Node | None, generics: Generics) -> RustType:
    match node:
        case syntax.ReferenceType(target, mutable):
            return Reference(written(scope, target, generics), mutable)
        case syntax.PointerType(target, mutable):
            return PointerTo(written(scope, target, generics), mutable)
        case syntax.ArrayType(element, length):
            inner = written(scope, element, generics)
            return SliceOf(inner) if length is None else ArrayOf(inner, None)
        case syntax.Tuple(elements):
            return TupleOf(tuple(written(scope, element, generics) for element in elements))
        case syntax.Path((name,), _, None) if name in generics:
            return generics[name]
        case syntax.Path((name,), arguments, None):
            return _named(scope, name, tuple(written(scope, each, generics) for each in arguments))
    return None


def _named(scope: Scope, name: str, arguments: tuple[RustType, ...]) -> RustType:
    if scope.expand((name,))[-1] != name:
        return None
    if (own := scope.anywhere(name)) is None:
        is_known = name in _OF_THE_LIBRARIES or (scope.crate.is_library and name in _OF_THE_SIGNATURES)
        return Named(name, arguments) if is_known or is_number(Named(name)) else None
    if isinstance(own.node, syntax.Alias) and isinstance(own.node.type, syntax.Path):
        number = Named(str(own.node.type))
        return number if own is scope.find(name) and is_number(number) else None
    return Named(name, arguments) if own_type(scope, Named(name)) else None


def fits(expected: RustType, actual: RustType) -> bool:
    """False only if no coercion can make `actual` an `expected`."""
    if expected is None or actual is None:
        return True
    if isinstance(expected, Reference | PointerTo) or isinstance(actual, Reference | PointerTo):
        return _reference_fits(expected, actual)
    match expected, actual:
        case (ArrayOf(first) | SliceOf(first), ArrayOf(second) | SliceOf(second)):
            return fits(first, second)
        case TupleOf(firsts), TupleOf(seconds):
            return all(map(fits, firsts, seconds))
        case Named(name, firsts), Named(other, seconds) if name == other:
            return all(map(fits, firsts, seconds))
    if is_number(expected) and is_number(actual):
        pair = (expected, actual)
        return (INTEGER in pair and all(map(is_integer, pair))) or (
            FLOAT in pair and all(map(is_float, pair))
        )
    return not (is_number(expected) or is_number(actual))


def _reference_fits(expected: RustType, actual: RustType) -> bool:
    if not (isinstance(expected, Reference | PointerTo) and isinstance(actual, Reference | PointerTo)):
        return False
    if (expected.mutable and not actual.mutable) or (
        isinstance(expected, Reference) and isinstance(actual, PointerTo)
    ):
        return False
    target = actual.target
    while depth(target) > depth(expected.target):
        target = target.target
    # A struct may lead to any other type through `Deref`.
    return (isinstance(target, Named) and not is_number(target)) or fits(expected.target, target)


def common(first: RustType, second: RustType) -> RustType:
    """The type of an expression that gives either. If one is not evident, it may be a coercion's target."""
    if is_number(first) or is_number(second):
        return second if first in (None, INTEGER, FLOAT) and second is not None else first
    return first if first == second else None


def learned(declared: RustType, actual: RustType) -> dict[str, RustType]:
    """What the generics in `declared` stand for, if it is to be `actual`."""
    match declared, actual:
        case Unbound(name), _ if actual is not None:
            return {name: actual}
        case (Reference(first), Reference(second)) | (PointerTo(first), PointerTo(second)):
            return learned(first, second)
        case (ArrayOf(first) | SliceOf(first), ArrayOf(second) | SliceOf(second)):
            return learned(first, second)
        case (Named(arguments=firsts), Named(arguments=seconds)) | (TupleOf(firsts), TupleOf(seconds)) if (
            getattr(declared, "name", "") == getattr(actual, "name", "")
        ):
            pairs = zip(firsts, seconds, strict=False)
            return {name: kind for pair in pairs for name, kind in learned(*pair).items()}
    return {}


def substituted(kind: RustType, generics: Generics) -> RustType:
    match kind:
        case Unbound(name):
            return generics.get(name)
        case Reference(target, mutable) | PointerTo(target, mutable):
            return type(kind)(substituted(target, generics), mutable)
        case ArrayOf(element):
            return ArrayOf(substituted(element, generics), None)
        case SliceOf(element):
            return SliceOf(substituted(element, generics))
        case TupleOf(elements):
            return TupleOf(tuple(substituted(each, generics) for each in elements))
        case Named(name, arguments):
            arguments = tuple(substituted(each, generics) for each in arguments)
            if name == "Item":
                return item_of(*arguments)
            return element_of(*arguments) if name == "Element" else Named(name, arguments)
    return None


def item_of(sequence: RustType) -> RustType:
    """What a `for` loop over it binds."""
    match sequence:
        case Named("Iterator" | "Range", (item,)) | ArrayOf(item):
            return item
        case Reference(ArrayOf(element) | SliceOf(element), mutable):
            return Reference(element, mutable)
    return None


def element_of(element: RustType, index: RustType) -> RustType:
    """What indexing a slice gives: one element, or with a range a slice of them."""
    if isinstance(index, Named) and index.name == "Range":
        return SliceOf(element)
    return element if is_integer(index) else None


def remedy(expected: RustType, actual: RustType) -> str:
    if isinstance(actual, Reference) and not isinstance(expected, Reference | PointerTo):
        return f"This is a reference. Write {'*' * depth(actual)} before it to get the value."
    if isinstance(expected, Reference) and not isinstance(actual, Reference | PointerTo):
        return f"Borrow it with {'&mut' if expected.mutable else '&'}."
    if getattr(expected, "mutable", False) and not getattr(actual, "mutable", True):
        return "A shared reference cannot be written through. Borrow with &mut, or use as_mut_ptr()."
    if is_number(expected) and is_number(referent(actual)) and expected not in (INTEGER, FLOAT, BOOL):
        return f"Rust does not convert by itself: write `as {expected.name}`."
    return ""
