"""What cuda-oxide's own types stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from playground.frontend.core.items import Composite, Index2D
from playground.frontend.rust.types import Named, Reference, RustType, SliceOf
from playground.frontend.rust.values import MemoryRef, Typed
from playground.ir.ops import Scope
from playground.ir.types import DType, f16, f32, f64, i32, i64, u32, u64
from playground.ir.values import Value, View

INDEX_1D = Named("Index1D")

_SCOPES: dict[str, Scope] = {"Block": "block", "Device": "device", "System": "system", "": "system"}
_HELD = {dtype.name.upper(): dtype for dtype in (u32, i32, u64, i64, f16, f32, f64)} | {
    "Usize": u64,
    "Isize": i64,
}
ATOMICS: dict[str, tuple[DType, Scope]] = {
    f"{prefix}Atomic{suffix}": (dtype, scope)
    for prefix, scope in _SCOPES.items()
    for suffix, dtype in _HELD.items()
}


@dataclass(frozen=True)
class ThreadIndex(Typed, Composite):
    """An index that only its thread can hold."""

    varying = ("flat", "coordinates")
    space: Named
    flat: Value
    coordinates: tuple[Value, ...]

    @property
    def rust_type(self) -> RustType:
        return Named("ThreadIndex", (self.space,))

    def for_python(self) -> Any:
        return Index2D(*self.coordinates) if len(self.coordinates) == 2 else self.coordinates[0]


@dataclass(frozen=True)
class DisjointSlice(Typed, Composite):
    varying = ("view",)
    view: View
    element: RustType
    space: Named

    @property
    def is_2d(self) -> bool:
        return self.space.name in ("Index2D", "Runtime2DIndex", "RuntimeRowMajorTiles")

    @property
    def rust_type(self) -> RustType:
        return Named("DisjointSlice", (self.element, self.space))

    def for_python(self) -> Any:
        return self.view


@dataclass(frozen=True)
class AtomicRef(Typed, Composite):
    """One atomic, or a slice of them."""

    varying = ("place",)
    place: MemoryRef
    name: str

    @property
    def view(self) -> View:
        return self.place.view

    @property
    def rust_type(self) -> RustType:
        return Reference(Named(self.name) if self.place.is_element else SliceOf(Named(self.name)))

    def for_python(self) -> Any:
        return self if self.place.indices else self.place.view
