"""Brings one tile into a stage of a SIMT kernel's pipeline: by TMA, by cp.async, or by loads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

from playground.ir import arrays, hardware, ops
from playground.ir.control import counting
from playground.ir.layout import Bit, log2
from playground.ir.types import ceil_div, i32, is_power_of_two, next_power_of_two
from playground.ir.values import TRUE, Access, Value
from playground.ir.walk import operands

from ..coalescing import VECTOR_BYTES, ends_on_a_vector
from .block import SimtBlock
from .stage_layouts import StageLayout

_LONGEST_BOX_BITS = 8
_MOST_TENSOR_MAP_RANK = 5
# How many copies or loads a thread has in one unrolled batch.
_BATCH = 8


def _part(number: int, bits: list[Bit], axis: int) -> int:
    """What `number`, taken as these bits, adds to the index along an axis."""
    return sum((number >> n & 1) << bit.position for n, bit in enumerate(bits) if bit.axis == axis)


class TileCopy:
    def __init__(self, block: SimtBlock, window: ops.Window, layout: StageLayout) -> None:
        self.block, self.b, self.window, self.layout = block, block.b, window, layout
        self.view, self.inner = window.view, layout.axes[0]
        self.vector = VECTOR_BYTES // self.view.dtype.itemsize
        self.nbytes = math.prod(window.shape) * self.view.dtype.itemsize

    @property
    def why_no_vectors(self) -> str:
        if len(self.view.buffers) > 1:
            return "the array is chosen at run time"
        if self.view.strides[self.inner].constant != 1:
            return "none of the tile's axes is contiguous in memory"
        if self.window.shape[self.inner] < self.vector:
            return f"the tile's contiguous axis is shorter than {VECTOR_BYTES} bytes"
        if not self.block.is_aligned(self.view, self.inner, self.vector):
            return f"its start or a stride is not known to be a multiple of {VECTOR_BYTES} bytes"
        return ""

    @property
    def why_no_tma(self) -> str:
        program, view = self.block.program, self.view
        known = all(value.constant is not None or value in program.inputs for value in operands(view))
        if not known or view.offset.constant != 0 or any((s.constant or 0) < 0 for s in view.strides):
            return "it is a row or a slice; pass the whole array, and choose the part by tile index"
        if program.index_dtype is not i32:
            return "the launch needs 64-bit indices"
        return f"it has over {_MOST_TENSOR_MAP_RANK} dimensions" * (view.rank > _MOST_TENSOR_MAP_RANK)

    def _indices(self, bits: list[Bit], number: Value) -> list[Value]:
        """The source's indices for an element whose `bits` are those of `number`."""
        b, indices, position = self.b, list(self.window.origin), 0
        while position < len(bits):
            axis, lowest = bits[position]
            run = 1
            while bits[position + run : position + run + 1] == [Bit(axis, lowest + run)]:
                run += 1
            part = b.apply("shr", number, position) if position else number
            part = part if position + run == len(bits) else b.apply("and", part, (1 << run) - 1)
            indices[axis] = b.plus(indices[axis], b.times(part, 1 << lowest))
            position += run
        return indices

    @contextmanager
    def _repeated(self, name: str, count: int) -> Iterator[Value]:
        if count == 1:
            yield self.b.index(0)
        else:
            with counting(self.b, name, self.b.index(count)) as number:
                yield number

    def by_tma(self, start: Value, barrier: Access) -> None:
        """A box is the longest run of the stage that is a block of at most 256 along each axis."""
        b, layout, bits = self.b, self.layout, self.layout.stored_bits
        inside = 0
        while inside < len(bits) and bits[inside].position < _LONGEST_BOX_BITS:
            if bits[inside].position and bits[inside - 1].axis != bits[inside].axis:
                break
            inside += 1
        lengths = Counter(bit.axis for bit in bits[:inside])
        box = tuple(1 << lengths[axis] for axis in layout.axes)
        tensor = self.block.tensor_maps.setdefault(
            (self.view, layout.axes, box, layout.swizzle_bytes),
            hardware.TensorMap(self.view, layout.axes, box, layout.swizzle_bytes),
        )
        with self._repeated("box_number", 1 << len(bits) - inside) as number:
            corner = self._indices(bits[inside:], number)
            target = self.block.at(layout.memory, b.plus(start, b.times(number, 1 << inside)))
            b.emit(hardware.TmaCopy, tensor, tuple(corner[axis] for axis in layout.axes), target, barrier)

    @contextmanager
    def _shared_out(self, start: Value, vector: int) -> Iterator[tuple[Access, Access]]:
        """The source and the target of a batch of this thread's vectors. Neighbours take neighbours."""
        b, block, layout = self.b, self.block, self.layout
        bits = layout.dense_bits[log2(vector) :]
        count = 1 << len(bits)
        batch = min(_BATCH, next_power_of_two(ceil_div(count, block.threads)))
        with self._repeated("batch_number", ceil_div(count, batch * block.threads)) as number:
            first = b.plus(b.times(number, batch * block.threads), block.thread)
            steps = [n * block.threads for n in range(batch)]
            numbers = b.plus(first, block.table(steps))
            wanted = b.apply("lt", numbers, count) if count % (batch * block.threads) else TRUE
            if is_power_of_two(block.threads):
                # The steps have bits of their own, so one thread's vectors lie at constant distances.
                indices = [
                    b.plus(index, block.table([_part(step, bits, axis) for step in steps]))
                    for axis, index in enumerate(self._indices(bits, first))
                ]
                places = layout.spread(
                    block, start, b.times(first, vector), [step * vector for step in steps]
                )
            else:
                indices = [b.broadcast(index, (batch,)) for index in self._indices(bits, numbers)]
                places = b.plus(start, layout.place(b, b.times(numbers, vector)))
            inside = [b.apply("lt", *pair) for pair in zip(indices, self.view.shape, strict=True)]
            source = Access(self.view, tuple(indices), reduce(b.both, inside, wanted), checked=False)
            yield source, replace(block.at(layout.memory, places), mask=wanted)

    def by_async_copies(self, start: Value) -> None:
        b = self.b
        with self._shared_out(start, self.vector) as (source, target):
            left = b.apply("sub", self.view.shape[self.inner], source.indices[self.inner])
            length = self.vector if ends_on_a_vector(self.window) else b.apply("min", left, self.vector)
            valid = b.cast(b.select(b.both(self.view.valid, source.mask), length, 0), i32)
            b.emit(hardware.CopyAsync, source, valid, target)

    def by_loads(self, start: Value) -> None:
        b, vector = self.b, 1 if self.why_no_vectors else self.vector
        with self._shared_out(start, vector) as (source, target):
            if vector > 1:
                source, target = self._widened(source, self.inner), self._widened(target, 0)
                index, extent = source.indices[self.inner], self.view.shape[self.inner]
                if not ends_on_a_vector(self.window):
                    source = replace(source, mask=b.both(source.mask, b.apply("lt", index, extent)))
            arrays.store(b, target, arrays.load(b, source))

    def _widened(self, access: Access, axis: int) -> Access:
        """Each element becomes the first of a vector along `axis`."""
        b, numbers = self.b, range(access.indices[0].shape[0] * self.vector)

        def repeated(value: Value) -> Value:
            picks = tuple(number // self.vector for number in numbers)
            return (
                b.make(ops.Pick, replace(value.type, shape=(len(picks),)), value, picks)
                if value.shape
                else value
            )

        indices = list(map(repeated, access.indices))
        indices[axis] = b.plus(indices[axis], self.block.table([number % self.vector for number in numbers]))
        return replace(access, indices=tuple(indices), mask=repeated(access.mask), vector=self.vector)
