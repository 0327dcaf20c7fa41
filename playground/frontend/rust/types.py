"""Rust types. A scalar is a DType, a constant argument is a number or a tuple, and None is not known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from playground.ir.types import DTYPES, DType, f8e4m3, i64, u32, u64

RustType = Any

usize = u64


def rust_name(dtype: DType) -> str:
    return "f8e4m3fn" if dtype is f8e4m3 else dtype.name


SCALARS: dict[str, DType] = {name: dtype for dtype in DTYPES for name in (dtype.name, rust_name(dtype))} | {
    "usize": u64,
    "isize": i64,
    "char": u32,
}


@dataclass(frozen=True)
class Unbound:
    """A generic parameter whose value has yet to be found."""

    name: str


@dataclass(frozen=True)
class Named:
    """`Option<u32>`, `Tile<f32, {[64]}>` or a struct, by the last name of its path."""

    name: str
    arguments: tuple[RustType, ...] = ()

    def argument(self, position: int) -> RustType:
        return self.arguments[position] if position < len(self.arguments) else None


@dataclass(frozen=True)
class Reference:
    target: RustType
    mutable: bool = False


@dataclass(frozen=True)
class PointerTo:
    target: RustType
    mutable: bool = False


@dataclass(frozen=True)
class SliceOf:
    element: RustType


@dataclass(frozen=True)
class ArrayOf:
    element: RustType
    length: RustType


@dataclass(frozen=True)
class TupleOf:
    elements: tuple[RustType, ...] = ()


def referent(kind: RustType) -> RustType:
    return referent(kind.target) if isinstance(kind, Reference) else kind


def argument_of(kind: RustType, name: str, position: int = 0) -> RustType:
    """The `u32` of `Option<u32>`, if the type has that name."""
    kind = referent(kind)
    return kind.argument(position) if isinstance(kind, Named) and kind.name == name else None


def layout_of(kind: RustType) -> tuple[RustType, tuple[RustType, ...]]:
    """The innermost element of nested arrays, and their lengths."""
    if not isinstance(kind, ArrayOf):
        return kind, ()
    element, lengths = layout_of(kind.element)
    return element, (kind.length, *lengths)


def _parts(kind: RustType) -> tuple[RustType, ...]:
    match kind:
        case Named(arguments=parts) | TupleOf(parts) | tuple(parts):
            return parts
        case Reference(inner) | PointerTo(inner) | SliceOf(inner):
            return (inner,)
        case ArrayOf(element, length):
            return element, length
    return ()


def pairings(declared: RustType, actual: RustType) -> Iterator[tuple[str, RustType]]:
    """What each unbound parameter of `declared` stands for in `actual`."""
    if isinstance(declared, Unbound):
        if actual is not None and not isinstance(actual, Unbound):
            yield declared.name, actual
        return
    for pair in zip(_parts(referent(declared)), _parts(referent(actual)), strict=False):
        yield from pairings(*pair)
    if isinstance(declared, Reference) and isinstance(referent(declared), Unbound):
        yield from pairings(referent(declared), referent(actual))


def agree(declared: RustType, actual: RustType) -> bool:
    """Whether two types can be the same. References are seen through, and -1 is any extent."""
    declared, actual = referent(declared), referent(actual)
    if any(kind is None or isinstance(kind, Unbound) or kind == -1 for kind in (declared, actual)):
        return True
    if isinstance(declared, SliceOf) and isinstance(actual, ArrayOf):
        return agree(declared.element, actual.element)
    if type(declared) is not type(actual) or getattr(declared, "name", "") != getattr(actual, "name", ""):
        return False
    if isinstance(declared, int | float):
        return bool(declared == actual)
    if not isinstance(declared, Named) and len(_parts(declared)) != len(_parts(actual)):
        return False
    return all(map(agree, _parts(declared), _parts(actual)))


def spell(kind: RustType) -> str:
    match kind:
        case None:
            return "_"
        case Named(name, arguments):
            return f"{name}<{', '.join(map(spell, arguments))}>" if arguments else name
        case Reference(target, mutable):
            return f"&mut {spell(target)}" if mutable else f"&{spell(target)}"
        case PointerTo(target, mutable):
            return f"*{'mut' if mutable else 'const'} {spell(target)}"
        case SliceOf(element):
            return f"[{spell(element)}]"
        case ArrayOf(element, length):
            return f"[{spell(element)}; {spell(length)}]"
        case TupleOf(elements):
            return f"({', '.join(map(spell, elements))}{',' if len(elements) == 1 else ''})"
        case tuple():
            return f"{{[{', '.join(map(spell, kind))}]}}"
        case DType() if kind is u64:
            return "usize or u64"
        case DType():
            return rust_name(kind)
    return str(getattr(kind, "name", kind))


def element_type(kind: RustType) -> RustType:
    kind = referent(kind)
    return kind.element if isinstance(kind, ArrayOf | SliceOf) else None
