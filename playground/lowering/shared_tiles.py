"""A matrix operand in shared memory, laid out as TMA writes it and the tensor cores read it.

The contiguous axis is cut into panels of at most 128 bytes, and each panel holds all the rows. Within
a panel, the number of a 16-byte chunk is XORed with bits 7 to 9 of its address, so that a column of
chunks lies in different banks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from playground.ir.layout import Bit, log2
from playground.ir.types import Shape
from playground.ir.values import Value, View

PANEL_BYTES = 128
# The pattern repeats after this many bytes, so a tile starts at a multiple of it.
SWIZZLE_ALIGNMENT = 1024


@dataclass(frozen=True)
class SharedTile:
    memory: View
    # Where the tile starts in `memory`, in elements.
    start: Value
    shape: Shape
    outer: int
    inner: int

    @property
    def itemsize(self) -> int:
        return self.memory.dtype.itemsize

    @property
    def panel_width(self) -> int:
        return min(self.shape[self.inner], PANEL_BYTES // self.itemsize)

    @property
    def swizzle_bytes(self) -> int:
        return self.panel_width * self.itemsize

    @property
    def panel_elements(self) -> int:
        return self.panel_width * self.shape[self.outer]

    @cached_property
    def unswizzled(self) -> dict[Bit, int]:
        """What each bit of the tile adds to an element's offset, before the XOR."""
        inner = [Bit(self.inner, position) for position in range(log2(self.shape[self.inner]))]
        outer = [Bit(self.outer, position) for position in range(log2(self.shape[self.outer]))]
        cut = log2(self.panel_width)
        return {bit: 1 << position for position, bit in enumerate(inner[:cut] + outer + inner[cut:])}

    @cached_property
    def weights(self) -> dict[Bit, int]:
        chunks = self.swizzle_bytes // 16 - 1
        return {
            bit: offset ^ ((offset * self.itemsize >> 7 & chunks) << 4) // self.itemsize
            for bit, offset in self.unswizzled.items()
        }

    def offset_of(self, index: dict[int, int]) -> int:
        """The unswizzled offset of the element with these indices along some axes."""
        return sum(
            offset for bit, offset in self.unswizzled.items() if index.get(bit.axis, 0) >> bit.position & 1
        )

    def viewed(self, shape: Shape, axes: tuple[int | None, ...]) -> SharedTile:
        """The same memory as a tile whose axis `i` is this one's `axes[i]`."""
        return replace(self, shape=shape, outer=axes.index(self.outer), inner=axes.index(self.inner))
