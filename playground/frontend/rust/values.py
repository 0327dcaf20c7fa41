"""What a Rust expression can stand for, besides a Value (a scalar or a tile), a View (a slice) and a tuple.

A shared reference to a value is that value, since it cannot change while it is borrowed. Any other
reference is the place itself: a Slot or a MemoryRef.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from playground.frontend.core.items import ABSENT, Composite, Conflict
from playground.ir.ops import Order
from playground.ir.types import DType, boolean, i32
from playground.ir.values import Value, View, constant

from .types import ArrayOf, Named, Reference, RustType, SliceOf

UNIT = ()
# What `let x;` holds. It outlasts every join of paths, so every path must assign the variable.
UNASSIGNED = Conflict("unassigned", "assigned")


class Array(tuple[Any, ...]):
    @classmethod
    def _make(cls, elements: Iterable[Any]) -> Array:
        return cls(elements)


class Typed:
    """An item that knows its type, so that annotations are checked against it and generics read from it."""

    @property
    def rust_type(self) -> RustType:
        return Named(type(self).__name__)

    def for_python(self) -> Any:
        """What a Python helper is given for it."""
        return self

    def __str__(self) -> str:
        return f"a {getattr(self.rust_type, 'name', 'reference')}"


@dataclass(frozen=True)
class Slot:
    """A local variable, or a part of one. A run-time position in an array is a Value."""

    key: str
    path: tuple[int | Value, ...] = ()

    def __str__(self) -> str:
        return f"a reference to {self.key}"


@dataclass(frozen=True)
class MemoryRef(Typed, Composite):
    """An element of an array in memory; with fewer indices, a row or the whole."""

    varying = ("view", "indices")
    view: View
    indices: tuple[Value, ...] = ()
    # Another dtype of the same width, as which a pointer sees the element.
    punned: DType | None = None

    @property
    def is_element(self) -> bool:
        return len(self.indices) == self.view.rank

    @property
    def rust_type(self) -> RustType:
        kind: RustType = self.punned or self.view.dtype
        for extent in reversed(self.view.shape[len(self.indices) :]):
            kind = SliceOf(kind) if extent.constant is None else ArrayOf(kind, extent.constant)
        return Reference(kind)


@dataclass(frozen=True)
class Stored:
    """What a variable holds whose array lives in local memory."""

    view: View


@dataclass(frozen=True)
class Record(Typed, Composite):
    """A struct."""

    varying = ("members",)
    type: Named
    names: tuple[str, ...]
    members: tuple[Any, ...]

    @property
    def rust_type(self) -> RustType:
        return self.type


@dataclass(frozen=True)
class EnumKind:
    name: str
    variants: tuple[str, ...]
    # The names of each variant's members.
    members: tuple[tuple[str, ...], ...]
    discriminants: tuple[int, ...] = field(default=(), compare=False)

    def tag(self, position: int) -> Value:
        return constant(position, boolean if len(self.variants) == 2 else i32)

    def make(self, name: str, *payload: Any) -> Enum:
        payloads = tuple(payload if each == name else ABSENT for each in self.variants)
        return Enum(self, self.tag(self.variants.index(name)), payloads)


@dataclass(frozen=True)
class Enum(Typed, Composite):
    varying = ("tag", "payloads")
    kind: EnumKind
    # The position of the variant; a bool, if there are two.
    tag: Value
    # A tuple for each variant, or ABSENT for one that no path makes.
    payloads: tuple[Any, ...]

    @property
    def rust_type(self) -> RustType:
        return Named(self.kind.name)


OPTION = EnumKind("Option", ("None", "Some"), ((), ("0",)))
RESULT = EnumKind("Result", ("Err", "Ok"), (("0",), ("0",)))
ORDERING = EnumKind("Ordering", ("Less", "Equal", "Greater"), ((), (), ()), (-1, 0, 1))
NONE = OPTION.make("None")


def option(is_some: Value, item: Any) -> Enum:
    return Enum(OPTION, is_some, (UNIT, (item,)))


@dataclass(frozen=True)
class Range(Typed, Composite):
    varying = ("start", "stop")
    start: Value | None
    stop: Value | None
    inclusive: bool = False


@dataclass(frozen=True)
class Marker(Typed):
    """A name that stands only for itself, such as `AtomicOrdering::Relaxed` or `ftz::Disabled`."""

    group: str
    name: str

    @property
    def rust_type(self) -> RustType:
        return Named(self.group)


# The IR's name for each of Rust's memory orderings.
MEMORY_ORDERS: dict[str, Order] = {
    "Relaxed": "relaxed",
    "Acquire": "acquire",
    "Release": "release",
    "AcqRel": "acq_rel",
    "SeqCst": "seq_cst",
}
