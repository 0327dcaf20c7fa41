"""Where each element of a pipeline's tile lies in its stage.

A tile that only single elements are read from is dense. A matrix that fragments are loaded from is cut
into swizzled panels, as in `shared_tiles`. Either way an element's place is a linear function, under
XOR, of the bits of its dense offset.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce

from playground.ir import ops
from playground.ir.builder import Builder
from playground.ir.layout import Bit, bits_of
from playground.ir.types import Buffer, Shape
from playground.ir.values import NO_TICKET, Access, Value, View

from ..coalescing import VECTOR_BYTES
from ..shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from .block import SimtBlock


@dataclass(frozen=True)
class StageLayout:
    # The whole buffer, as a flat array.
    memory: View
    shape: Shape
    # The tile's axes, fastest first.
    axes: tuple[int, ...]
    panels: SharedTile | None

    @property
    def swizzle_bytes(self) -> int:
        return self.panels.swizzle_bytes if self.panels else VECTOR_BYTES

    @cached_property
    def dense_bits(self) -> list[Bit]:
        return bits_of(self.shape, self.axes)

    @property
    def stored_bits(self) -> list[Bit]:
        """The bits of an element's place before the swizzle, lowest first."""
        return list(self.panels.unswizzled) if self.panels else self.dense_bits

    @cached_property
    def weights(self) -> list[int]:
        """What each bit of the dense offset contributes to the place."""
        panels = self.panels
        return [panels.weights[bit] if panels else 1 << n for n, bit in enumerate(self.dense_bits)]

    def place_of(self, offset: int) -> int:
        return reduce(int.__xor__, (w for n, w in enumerate(self.weights) if offset >> n & 1), 0)

    def place(self, b: Builder, offset: Value) -> Value:
        if self.panels is None:
            return offset
        masks: dict[int, int] = {}
        for position, weight in enumerate(self.weights):
            for target in (target for target in range(weight.bit_length()) if weight >> target & 1):
                masks[target - position] = masks.get(target - position, 0) | 1 << position
        terms = [b.apply("and", offset, mask) for mask in masks.values()]
        terms = [
            b.apply("shl" if shift > 0 else "shr", term, abs(shift)) if shift else term
            for shift, term in zip(masks, terms, strict=True)
        ]
        return reduce(lambda total, term: b.apply("xor", total, term), terms)

    def spread(self, block: SimtBlock, start: Value, first: Value, steps: list[int]) -> Value:
        """The places of the dense offsets `first` + `steps`, of which no sum carries."""
        b, places = block.b, list(map(self.place_of, steps))
        base, mixed = self.place(b, first), (self.swizzle_bytes - VECTOR_BYTES) // self.memory.dtype.itemsize
        if mixed:
            base = b.apply("xor", base, block.table([place & mixed for place in places]))
        # Bits that the swizzle leaves alone are added, so that they fold into the instruction's offset.
        return b.plus(b.plus(start, base), block.table([place & ~mixed for place in places]))


class StageLayouts:
    def __init__(self, block: SimtBlock) -> None:
        self.block, b, program = block, block.b, block.program
        multiplied = {op.place.view.buffers[0] for op in program.all_ops if isinstance(op, ops.FragmentPlace)}
        self.layouts: dict[Buffer, StageLayout] = {}
        for op in program.all_ops:
            for tile in op.targets if isinstance(op, ops.PipelineCopy) else ():
                buffer = tile.buffers[0]
                shape = tuple(int(extent.constant or 0) for extent in tile.shape)
                axes = sorted(range(tile.rank), key=lambda a: (shape[a] == 1, tile.strides[a].constant))
                length = b.index(buffer.nbytes // buffer.dtype.itemsize)
                memory = View(buffer.name, tile.base, b.index(0), (length,), (b.index(1),))
                is_matrix = sum(extent > 1 for extent in shape) == 2
                panels = None
                if (
                    buffer in multiplied
                    and is_matrix
                    and buffer.stage_elements * buffer.dtype.itemsize >= SWIZZLE_ALIGNMENT
                    and shape[axes[0]] * buffer.dtype.itemsize > VECTOR_BYTES
                    and shape[axes[1]] >= 8
                ):
                    panels = SharedTile(memory, b.index(0), shape, axes[1], axes[0])
                self.layouts[buffer] = StageLayout(memory, shape, tuple(axes), panels)

    def start(self, buffer: Buffer, position: Value) -> Value:
        """Where the stage of a position in the ring, or of a ticket, starts."""
        b = self.block.b
        assert buffer.ring is not None
        return b.times(b.apply("floor_mod", position, buffer.ring.stages), buffer.stage_elements)

    def element(self, access: Access) -> Access:
        """The same access, with its indices and so its bounds check, moved to where the element lies."""
        b, view = self.block.b, access.view
        layout, offset = self.layouts.get(view.buffers[0]), view.offset
        if layout is not None and layout.panels is not None:
            indexed = self.offset_of(view, access.indices, b.index(0))
            offset = b.apply("sub", layout.place(b, b.plus(offset, indexed)), indexed)
        offset = b.plus(self.start(view.buffers[0], view.ticket), offset)
        return replace(access, view=replace(view, offset=offset, ticket=NO_TICKET))

    def offset_of(self, view: View, indices: tuple[Value, ...], start: Value) -> Value:
        b = self.block.b
        return reduce(b.plus, map(b.times, indices, view.strides), start)

    def rows(self, view: View, first: Value, steps: list[int]) -> Access:
        """A stage's elements at the dense offsets `first` + `steps`, which never carry if the view starts
        where its stage does."""
        block, b, buffer = self.block, self.block.b, view.buffers[0]
        layout, start = self.layouts[buffer], self.start(buffer, view.ticket)
        strides = [int(stride.constant or 3) for stride in view.strides]
        if layout.panels is None or view.offset.constant != 0 or any(s < 0 or s & s - 1 for s in strides):
            return block.at(layout.memory, b.plus(start, layout.place(b, b.plus(first, block.table(steps)))))
        return block.at(layout.memory, layout.spread(block, start, first, steps))
