"""What an expression of cutile-rs can stand for, besides a tile (a Value) and a tensor (a View).

A tile of no dimensions is a scalar here, and tokens order nothing: accesses keep the order of the source.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from playground.frontend.core.builtins.tiles import Padding
from playground.frontend.core.items import Composite
from playground.frontend.core.pointers import Pointer
from playground.frontend.rust.types import Named, PointerTo, RustType
from playground.frontend.rust.values import Marker, Typed
from playground.ir.types import Shape
from playground.ir.values import Value, View

TOKEN = Marker("Token", "token")


@dataclass(frozen=True)
class Extents(Typed):
    """A `Shape`, or an `Array` of strides or axes."""

    kind: str
    values: tuple[Value, ...]

    @property
    def known(self) -> Shape:
        """With -1 for what is known only at run time."""
        return tuple(-1 if value.constant is None else int(value.constant) for value in self.values)

    @property
    def rust_type(self) -> RustType:
        return Named(self.kind, (self.known,))

    def for_python(self) -> tuple[int | Value, ...]:
        return tuple(value if value.constant is None else int(value.constant) for value in self.values)


@dataclass(frozen=True)
class Dim(Typed):
    """A count of tiles, which a loop can go through."""

    count: Value


@dataclass(frozen=True)
class Tiling(Typed, Composite):
    """A `Partition` or a `PartitionMut`. Of an output, it reaches only this block's piece."""

    varying = ("view",)
    view: View
    shape: Shape
    mutable: bool = False
    padding: Padding = "zero"
    # Of a `StridedView`: the distance between its tiles.
    steps: Shape | None = None
    # Of an output: its indices count from the corner of the block's piece, and not from the tensor's.
    counts_from_piece: bool = False

    @property
    def rust_type(self) -> RustType:
        if self.steps:
            return Named("StridedView", (self.view.dtype, self.shape, self.steps))
        return Named("PartitionMut" if self.mutable else "Partition", (self.view.dtype, self.shape))


@dataclass(frozen=True, eq=False)
class Mapped(Typed):
    """An output whose pieces are assigned to the blocks."""

    view: View
    shape: Shape
    # How many tiles are grouped along each axis. With 0, a block has the whole axis.
    groups: Shape
    # The coordinates that its loops have given out, which alone may be stored to.
    minted: list[tuple[Value, ...]] = field(default_factory=list)

    @property
    def rust_type(self) -> RustType:
        return Named("MappedPartitionMut", (self.view.dtype, self.shape, self.groups))


@dataclass(frozen=True)
class PartitionIndex(Typed):
    coordinates: tuple[Value, ...]


@dataclass(frozen=True)
class Pointers(Typed, Pointer):
    """A pointer, or a tile of them."""

    mutable: bool = True

    @property
    def rust_type(self) -> RustType:
        pointer = PointerTo(self.array.dtype, self.mutable)
        return Named("PointerTile", (pointer, self.offset.shape)) if self.offset.shape else pointer
