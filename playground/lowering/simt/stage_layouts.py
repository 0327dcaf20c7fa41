"""Lays out the stages of a SIMT kernel's pipelines, and moves the kernel's own loads to match."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import ops
from playground.ir.types import Buffer, is_power_of_two
from playground.ir.values import NO_TICKET, Access, Value, View

from ..copies.shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from .block import SimtBlock


class StageLayouts:
    def __init__(self, block: SimtBlock) -> None:
        self.block, b, program = block, block.b, block.program
        multiplied = {op.place.view.buffers[0] for op in program.all_ops if isinstance(op, ops.FragmentPlace)}
        # The first stage of each buffer. Only a matrix that fragments are loaded from is swizzled.
        self.first_stages: dict[Buffer, SharedTile] = {}
        for op in program.all_ops:
            for tile in op.targets if isinstance(op, ops.PipelineCopy) else ():
                buffer = tile.buffers[0]
                shape = tuple(int(extent.constant or 0) for extent in tile.shape)
                axes = sorted(range(tile.rank), key=lambda a: (shape[a] == 1, tile.strides[a].constant))
                length = b.index(buffer.nbytes // buffer.dtype.itemsize)
                memory = View(buffer.name, tile.base, b.index(0), (length,), (b.index(1),))
                is_swizzled = (
                    buffer in multiplied
                    and sum(extent > 1 for extent in shape) == 2
                    and buffer.stage_elements * buffer.dtype.itemsize >= SWIZZLE_ALIGNMENT
                    and shape[axes[0]] * buffer.dtype.itemsize > VECTOR_BYTES
                    and shape[axes[1]] >= 8
                )
                self.first_stages[buffer] = SharedTile(memory, b.index(0), shape, tuple(axes), is_swizzled)

    def start(self, buffer: Buffer, position: Value) -> Value:
        """Where the stage of a position in the ring, or of a ticket, starts."""
        b = self.block.b
        assert buffer.ring is not None
        return b.times(b.apply("floor_mod", position, buffer.ring.stages), buffer.stage_elements)

    def stage(self, buffer: Buffer, position: Value) -> SharedTile:
        return replace(self.first_stages[buffer], start=self.start(buffer, position))

    def element(self, access: Access) -> Access:
        """The same access, with its indices and so its bounds check, moved to where the element lies."""
        b, view = self.block.b, access.view
        tile, offset = self.first_stages.get(view.buffers[0]), view.offset
        if tile is not None and tile.is_swizzled:
            indexed = self.offset_of(view, access.indices, b.index(0))
            offset = b.apply("sub", tile.place(self.block, b.plus(offset, indexed)), indexed)
        offset = b.plus(self.start(view.buffers[0], view.ticket), offset)
        return replace(access, view=replace(view, offset=offset, ticket=NO_TICKET))

    def offset_of(self, view: View, indices: tuple[Value, ...], start: Value) -> Value:
        b = self.block.b
        return reduce(b.plus, map(b.times, indices, view.strides), start)

    def rows(self, view: View, first: Value, steps: list[int]) -> Access:
        """A stage's elements at the dense offsets `first + step`."""
        block, tile = self.block, self.stage(view.buffers[0], view.ticket)
        strides = [stride.constant or 0 for stride in view.strides]
        # Then no step has a bit in common with `first`.
        is_whole_stage = view.offset.constant == 0 and all(s > 0 and is_power_of_two(int(s)) for s in strides)
        if tile.is_swizzled and is_whole_stage:
            return tile.spaced_elements(block, first, steps)
        return tile.elements(block, block.b.plus(first, block.table(steps)))
