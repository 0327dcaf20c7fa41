"""The simulator's memories, and one op's use of one."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from playground.diagnostics.languages import CPP
from playground.ir import ops
from playground.ir.faults import name_as_declared, name_in_shape
from playground.ir.program import Program
from playground.ir.types import Array, Buffer, Shape, Space
from playground.ir.walk import view_of

from .lanes import ALL, Chunk, expand, plus

_POISON = 0xFF


class Dimensions(NamedTuple):
    shape: Shape
    strides: Shape


@dataclass(frozen=True)
class GlobalArray:
    """An argument, as the flat run of elements from its lowest address to its highest."""

    flat: Array
    # The position in `flat` of the element whose indices are all zero.
    origin: int
    # The address of `flat[0]` on a GPU, which decides the sectors.
    address: int = 0
    # The shape that the user's array has, if the kernel sees it through a pointer.
    shape: Shape | None = None
    # Its shape and strides, whatever their order.
    dimensions: Dimensions | None = None


@dataclass(eq=False)
class Storage:
    """The bytes behind one or more buffers. Races and initialisation are tracked for each unit, which has the
    size of the buffers' smallest element."""

    space: Space
    units: int
    unit_bytes: int
    # None where everything counts as written.
    initialised: Array | None = None
    # Whether `initialised` may have become all true since it was last looked at.
    changed: bool = False


@dataclass(frozen=True, eq=False)
class Memory:
    buffer: Buffer
    storage: Storage
    data: Array
    # Where element 0 lies in `data`, for each block or thread.
    base: Array
    given_shape: Shape | None = None
    dimensions: Dimensions | None = None

    @cached_property
    def widened(self) -> Array:
        """The contents as f32, for an array that nobody writes."""
        return self.data.astype(np.float32)

    def mark_written(self, positions: Array) -> None:
        """For a write that no thread makes."""
        storage = self.storage
        if storage.initialised is not None:
            units_per_element = self.buffer.dtype.itemsize // storage.unit_bytes
            storage.initialised.reshape(-1, units_per_element)[positions] = True
            storage.changed = True


def global_memory(buffer: Buffer, array: GlobalArray) -> Memory:
    # Masked lanes read position 0, so there must be one.
    data = array.flat if array.flat.size else np.zeros(1, buffer.dtype.numpy)
    storage = Storage("global", data.size, buffer.dtype.itemsize)
    return Memory(buffer, storage, data, np.full((1, 1), array.origin), array.shape, array.dimensions)


def rows_of(flat: Array, length: int) -> Array:
    """A writable view whose row `i` is `flat[i : i + length]`."""
    raw = flat.view(f"u{flat.itemsize}")
    return sliding_window_view(raw, length, writeable=flat.flags.writeable).view(flat.dtype)


def dynamic_bytes(program: Program, requested: int) -> int:
    return -(-max(program.scratch_bytes + requested, 1) // 16) * 16


def declared_memories(program: Program, chunk: Chunk, requested: int) -> dict[Buffer, Memory]:
    """Fresh, poisoned shared and local arrays for a chunk."""
    dynamic = [b for b in program.declared_buffers if b.shape is None or b.scratch_offset is not None]
    groups = [([b], b.nbytes) for b in program.declared_buffers if b not in dynamic and b.contents is None]
    memories = {
        b: Memory(
            b, Storage(b.space, b.contents.size, b.dtype.itemsize), b.contents.ravel(), np.zeros((1, 1), int)
        )
        for b in program.declared_buffers
        if b.contents is not None
    }
    if dynamic:
        groups.append((dynamic, dynamic_bytes(program, requested)))
    for buffers, nbytes in groups:
        owner = chunk.block if buffers[0].space == "shared" else chunk.ids - chunk.first_thread
        raw = np.full(owner.size * nbytes, _POISON, np.uint8)
        unit = min(buffer.dtype.itemsize for buffer in buffers)
        storage = Storage(buffers[0].space, raw.size // unit, unit, np.zeros(raw.size // unit, bool))
        for buffer in buffers:
            base = (owner * nbytes + program.dynamic_offset(buffer)) // buffer.dtype.itemsize
            memories[buffer] = Memory(buffer, storage, raw.view(buffer.dtype.numpy), base)
    return memories


@dataclass(eq=False)
class Touch:
    """The elements of one memory that one op uses. The flat forms list the active lanes in order."""

    op: ops.Op
    memory: Memory
    chunk: Chunk
    shape: Shape
    # From element 0 of the buffer. Where the mask is false they may be anything.
    offsets: Array
    mask: Array
    # For a message: the indices as the kernel wrote them.
    indices: list[Array] = field(default_factory=list)
    # How many of a thread's elements one instruction moves.
    vector: int = 1

    @cached_property
    def positions(self) -> Array:
        return plus(self.offsets, expand(self.memory.base, len(self.shape)))

    @cached_property
    def _selected(self) -> Array | None:
        if self.mask is ALL:
            return None
        return np.broadcast_to(expand(self.mask, len(self.shape)), self.chunk.shape + self.shape)

    def flat(self, array: Array) -> Array:
        full = self.chunk.shape + self.shape
        if array.shape != full:
            array = np.broadcast_to(expand(array, len(self.shape)), full)
        return array.reshape(-1) if self._selected is None else array[self._selected]

    def unflatten(self, values: Array, elsewhere: Array) -> Array:
        full = self.chunk.shape + self.shape
        if self._selected is None:
            return values.reshape(full)
        result = np.broadcast_to(expand(elsewhere, len(self.shape)), full).copy()
        result[self._selected] = values
        return result

    @cached_property
    def flat_positions(self) -> Array:
        return self.flat(self.positions)

    @cached_property
    def flat_threads(self) -> Array:
        return self.flat(self.chunk.ids)

    def byte_addresses(self, array: GlobalArray | None) -> Array:
        """With -1 for idle lanes. `array` is None for shared memory."""
        itemsize, rank = self.memory.buffer.dtype.itemsize, len(self.shape)
        start = 0 if array is None else array.address + array.origin * itemsize
        return np.where(expand(self.mask, rank), start + expand(self.offsets, rank) * itemsize, -1)

    @property
    def units_per_element(self) -> int:
        return self.memory.buffer.dtype.itemsize // self.memory.storage.unit_bytes

    @cached_property
    def units(self) -> Array:
        count = self.units_per_element
        positions = self.flat_positions
        return positions if count == 1 else (positions[:, None] * count + np.arange(count)).ravel()

    @cached_property
    def unit_threads(self) -> Array:
        count = self.units_per_element
        return self.flat_threads if count == 1 else self.flat_threads.repeat(count)

    def name_element(self, unit: int) -> str:
        """The element behind `units[unit]`, written as in "x[3, 4]"."""
        view = view_of(self.op)
        assert view is not None
        # A variable that stands for one of several whole arrays says less than the array's own name.
        name = self.memory.buffer.name if len(view.buffers) > 1 and view.offset.constant == 0 else view.name
        at = unit // self.units_per_element
        if shape := self.memory.given_shape:
            return name_in_shape(name, self.memory.buffer, int(self.flat(self.offsets)[at]), shape)
        indices, language = [int(self.flat(index)[at]) for index in self.indices], self.op.span.language
        if language is CPP and self.memory.buffer.shape:
            return name_as_declared(name, self.memory.buffer, indices)
        return f"{name}[{language.between_indices.join(map(str, indices)) or '()'}]"
