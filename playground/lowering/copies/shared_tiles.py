"""A tile in shared memory, laid out as TMA writes it and the tensor cores read it.

A tile that only single elements are read from is dense. A matrix for the tensor cores is swizzled: its
contiguous axis is cut into panels of at most 128 bytes, and each panel holds all the rows. Within a panel,
the number of a 16-byte chunk is XORed with bits 7 to 9 of its address, so that a column of chunks lies in
different banks. Either way, an element's offset is the XOR of one weight for each set bit of its indices.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir.layout import Bit, bits_of, log2
from playground.ir.types import Shape
from playground.ir.values import Access, Value, View

from ..thread_code import ThreadCode, xor_of_constant

PANEL_BYTES = 128
# The pattern repeats after this many bytes, so a swizzled tile starts at a multiple of it.
SWIZZLE_ALIGNMENT = 1024


@dataclass(frozen=True)
class SharedTile:
    memory: View
    # Where the tile starts in `memory`, in elements.
    start: Value
    shape: Shape
    # The tile's axes, fastest first. If it is swizzled, the tensor cores see all but the first as one.
    axes: tuple[int, ...]
    is_swizzled: bool = True
    # The part of a padded matrix that TMA fills, if nothing reads the rest. Its inner side is whole panels.
    trimmed: Shape | None = None

    @property
    def inner(self) -> int:
        return self.axes[0]

    @property
    def outer(self) -> int:
        return self.axes[1]

    @property
    def itemsize(self) -> int:
        return self.memory.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.trimmed or self.shape) * self.itemsize

    @property
    def span(self) -> int:
        """The elements from its start to the end of the part that is filled."""
        return (
            self.offset_of({axis: length - 1 for axis, length in enumerate(self.trimmed or self.shape)}) + 1
        )

    @property
    def panel_width(self) -> int:
        width = self.shape[self.inner]
        return min(width, PANEL_BYTES // self.itemsize) if self.is_swizzled else width

    @property
    def swizzle_bytes(self) -> int:
        return self.panel_width * self.itemsize if self.is_swizzled else VECTOR_BYTES

    @property
    def swizzled_bits(self) -> int:
        """The bits of an element's offset that the swizzle may change."""
        return (self.swizzle_bytes - VECTOR_BYTES) // self.itemsize

    @property
    def panel_elements(self) -> int:
        return self.panel_width * self.shape[self.outer]

    @cached_property
    def dense_bits(self) -> list[Bit]:
        """The bits of the offset that an element would have with no panels, lowest first."""
        return bits_of(self.shape, self.axes)

    @cached_property
    def unswizzled(self) -> dict[Bit, int]:
        """What each bit of the tile adds to an element's offset before the XOR, lowest first."""
        panel_numbers = self.dense_bits[log2(self.panel_width) : log2(self.shape[self.inner])]
        order = [bit for bit in self.dense_bits if bit not in panel_numbers] + panel_numbers
        return {bit: 1 << position for position, bit in enumerate(order)}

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
        """The same memory as a matrix whose axis `i` is this one's `axes[i]`."""
        return replace(self, shape=shape, axes=(axes.index(self.inner), axes.index(self.outer)))

    def place(self, code: ThreadCode, dense_offset: Value) -> Value:
        """How far from the tile's start the element with this dense offset lies."""
        if not self.is_swizzled:
            return dense_offset
        return code.xor_of_weights(dense_offset, [self.weights[bit] for bit in self.dense_bits])

    def elements(self, code: ThreadCode, dense_offsets: Value) -> Access:
        return code.at(self.memory, code.b.plus(self.start, self.place(code, dense_offsets)))

    def spaced_elements(self, code: ThreadCode, first: Value, steps: list[int]) -> Access:
        """`elements` at `first + step` for each step, if no step has a bit in common with `first`."""
        weights = [self.weights[bit] for bit in self.dense_bits]
        places = [xor_of_constant(step, weights) for step in steps]
        offsets = code.xor_with_each(self.place(code, first), places, self.swizzled_bits)
        return code.at(self.memory, code.b.plus(offsets, self.start))
