"""Brings one tile into shared memory: by TMA, by cp.async, or through registers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from playground.analysis.addresses import VECTOR_BYTES, Place, starts_at_its_base
from playground.ir import arrays, hardware, ops
from playground.ir.control import counting
from playground.ir.layout import Bit, Layout, log2
from playground.ir.targets import LARGEST_NARROW_INDEX
from playground.ir.types import ceil_div, i32, is_power_of_two, next_power_of_two
from playground.ir.values import TRUE, Access, Operand, Value, View
from playground.ir.walk import operands

from ..registers import TileRegisters, TileSource
from ..thread_code import ThreadCode, xor_of_constant
from .shared_tiles import SWIZZLE_ALIGNMENT, SharedTile

CopyMethod = Literal["tma", "cp.async", "registers"]

LONGEST_BOX = 256


def _weights(bits: list[Bit], axis: int) -> list[int]:
    """What each of these bits adds to an element's index along an axis."""
    return [1 << bit.position if bit.axis == axis else 0 for bit in bits]


def _numbers(code: ThreadCode, name: str, count: int, unrolled: bool) -> Iterator[Value]:
    """The body of a `for` over this is built once for each number, or else once, as a loop in the kernel."""
    if unrolled:
        yield from map(code.b.index, range(count))
    else:
        with counting(code.b, name, code.b.index(count)) as number:
            yield number


@dataclass(frozen=True)
class TileCopy:
    code: ThreadCode
    window: ops.Window
    tile: SharedTile
    # Only TMA can do this.
    rounds_to_tf32: bool = False

    def by_tma(self, barrier: Access, blocks: int = 1, rank: Operand = 0) -> None:
        """For one thread. A box is the longest run of the tile that spans at most 256 along each axis.

        If a cluster of several `blocks` all load this tile, each multicasts the rows of each box that go with
        its `rank`, or else its share of the boxes.
        """
        if not starts_at_its_base(self.window.view):
            self._from_the_base().by_tma(barrier, blocks, rank)
            return
        code, b, tile, view = self.code, self.code.b, self.tile, self.window.view
        bits, inside = list(tile.unswizzled), 0
        while inside < len(bits) and 1 << bits[inside].position < LONGEST_BOX:
            if bits[inside].position and bits[inside - 1].axis != bits[inside].axis:
                break
            inside += 1
        lengths = Counter(bit.axis for bit in bits[:inside])
        filled, last = tile.trimmed or tile.shape, bits[inside - 1].axis if inside else 0
        box = {axis: min(1 << lengths[axis], filled[axis]) for axis in tile.axes}
        boxes, first_box, multicast = 1 << len(bits) - inside, None, blocks
        if last == tile.inner or math.prod(box.values()) * tile.itemsize % (blocks * SWIZZLE_ALIGNMENT):
            if boxes >= blocks and all(filled[bit.axis] == tile.shape[bit.axis] for bit in bits[inside:]):
                boxes, first_box = boxes // blocks, b.times(rank, boxes // blocks) if blocks > 1 else None
            else:
                multicast = 1
            blocks, rank = 1, 0
        box[last] //= blocks
        own = {last: b.times(rank, box[last])}
        origin = [b.plus(start, own.get(axis, 0)) for axis, start in enumerate(self.window.origin)]
        start = b.plus(tile.start, b.times(rank, math.prod(box.values())))
        described = tile.axes, tuple(box.values()), tile.swizzle_bytes, self.rounds_to_tf32
        key = *(value if value.constant is None else value.constant for value in operands(view)), described
        formulas = tuple(filter(None, map(code.addresses.formula, view.shape)))
        if formulas == view.shape:
            tensor = hardware.TensorMap(view, *described)
        else:
            # Only the host computes them, so no op may need the kernel's own values.
            tensor = hardware.TensorMap(replace(view, shape=(b.index(0),) * view.rank), *described, formulas)
        tensor = code.tensor_maps.setdefault(key, tensor)
        for counted in _numbers(code, "box_number", boxes, boxes <= code.most_unrolled_copies):
            number = counted if first_box is None else b.plus(first_box, counted)
            offsets = {axis: code.xor_of_weights(number, _weights(bits[inside:], axis)) for axis in tile.axes}
            if any((offset.constant or 0) >= filled[axis] for axis, offset in offsets.items()):
                continue
            corner = tuple(b.plus(origin[axis], offset) for axis, offset in offsets.items())
            target = code.at(tile.memory, b.plus(start, b.times(number, 1 << inside)))
            b.emit(hardware.TmaCopy, tensor, corner, target, barrier, multicast)

    def _from_the_base(self) -> TileCopy:
        """The same copy from a view that the host can describe.

        A last axis steps through the whole array, 16 bytes at a time, to where this view starts. An invalid
        view lies outside that axis, so nothing is read.
        """
        b, window, view = self.code.b, self.window, self.window.view
        vector = VECTOR_BYTES // self.tile.itemsize
        shape, strides = (
            (*view.shape, b.index(LARGEST_NARROW_INDEX // vector)),
            (*view.strides, b.index(vector)),
        )
        whole = View(view.buffers[0].name, view.base, b.index(0), shape, strides)
        start = b.select(view.valid, b.apply("shr", view.offset, log2(vector)), -1)
        origin, unpadded = (*window.origin, start), window.unpadded and (*window.unpadded, 1)
        window = replace(window, view=whole, origin=origin, shape=(*window.shape, 1), unpadded=unpadded)
        trimmed = self.tile.trimmed and (*self.tile.trimmed, 1)
        tile = replace(self.tile, shape=window.shape, axes=(*self.tile.axes, view.rank), trimmed=trimmed)
        return replace(self, window=window, tile=tile)

    def by_cp_async(self, wanted: Value = TRUE) -> None:
        """Where it is not `wanted`, the tile is filled with zeros. The caller commits the copies."""
        b, window, inner = self.code.b, self.window, self.tile.inner
        for batch in batches(self.code, self.tile, VECTOR_BYTES // self.tile.itemsize):
            source = self.code.masked(window, batch.indices(window), batch.exists)
            left = b.apply("sub", window.view.shape[inner], source.indices[inner])
            length = (
                batch.vector
                if self.code.addresses.of(window).unbroken >= batch.vector
                else b.apply("min", left, batch.vector)
            )
            valid = b.select(b.both(wanted, source.mask), length, 0)
            b.emit(hardware.CopyAsync, source, b.cast(valid, i32), batch.targets())

    def by_registers(self, vector: int, padding: Operand = 0) -> None:
        for batch in batches(self.code, self.tile, vector):
            batch.store(batch.load(self.window, padding))


def start_cp_async(
    code: TileRegisters, place: Place, tile: SharedTile, get: TileSource, wanted: Value = TRUE
) -> None:
    """For a tile kernel's window, or for its gather, whose mask must keep or drop whole vectors."""
    if isinstance(place, ops.Window):
        TileCopy(code, place, tile).by_cp_async(wanted)
        return
    b, (batch,) = code.b, batches(code, tile, VECTOR_BYTES // tile.itemsize)
    elements = code.scattered(place, batch.layout, get, wanted)
    source = code.of_registers(elements, range(0, batch.size * batch.vector, batch.vector))
    valid = b.broadcast(b.select(source.mask, batch.vector, 0), (batch.size,))
    b.emit(hardware.CopyAsync, source, b.cast(valid, i32), batch.targets())


def batches(code: ThreadCode, tile: SharedTile, vector: int) -> Iterator[Batch]:
    """Shares a tile out among the block's threads, in vectors of this many elements."""
    each = ceil_div(math.prod(tile.shape) // vector, code.threads)
    size = min(code.most_unrolled_copies, next_power_of_two(each))
    for number in _numbers(code, "batch_number", ceil_div(each, size), each <= size):
        yield Batch(code, tile, vector, size, number)


class Batch:
    """The `size` vectors that a thread copies at one time. Neighbouring threads take neighbouring vectors."""

    def __init__(self, code: ThreadCode, tile: SharedTile, vector: int, size: int, number: Value) -> None:
        self.code, self.tile, self.vector, self.size = code, tile, vector, size
        b = self.b = code.b
        # The bits of a vector's number, and the numbers of this thread's vectors.
        self._bits = tile.dense_bits[log2(vector) :]
        self._first = b.plus(b.times(number, size * code.threads), code.thread)
        self._steps = [n * code.threads for n in range(size)]
        self._numbers = b.plus(self._first, code.table(self._steps))
        count = 1 << len(self._bits)
        self.exists = b.apply("lt", self._numbers, count) if count % (size * code.threads) else TRUE
        self._is_first = number.constant == 0

    @property
    def layout(self) -> Layout:
        """Which thread copies which element, if the batch is the whole tile."""
        thread_bits = log2(self.code.threads)
        registers = (*self.tile.dense_bits[: log2(self.vector)], *self._bits[thread_bits:])
        return Layout(self.tile.shape, registers, (*self._bits, *[None] * thread_bits)[:thread_bits])

    def _mapped(self, weights: list[int]) -> tuple[Value, list[int]]:
        """The XOR of the weights of the bits of each vector's number, as a run-time and a constant part."""
        code = self.code
        if not is_power_of_two(code.threads):
            return code.xor_of_weights(self._numbers, weights), [0] * self.size
        # The steps have bits of their own, so one thread's vectors lie at constant distances.
        distances = [xor_of_constant(step, weights) for step in self._steps]
        if self._is_first:
            return code.xor_of_weights(code.thread, weights[: log2(code.threads)], code.threads), distances
        return code.xor_of_weights(self._first, weights), distances

    def indices(self, window: ops.Window) -> list[Value]:
        """Where the first element of each vector lies in the array."""
        b, indices = self.b, []
        for axis, origin in enumerate(window.origin):
            first, distances = self._mapped(_weights(self._bits, axis))
            first = b.plus(origin, first)
            indices.append(b.apply("add", first, self.code.table(distances, first.dtype)))
        return indices

    def targets(self) -> Access:
        """The first element of each vector in shared memory."""
        code, tile = self.code, self.tile
        offsets = code.xor_with_each(
            *self._mapped([tile.weights[bit] for bit in self._bits]), tile.swizzled_bits
        )
        return replace(code.at(tile.memory, self.b.plus(offsets, tile.start)), mask=self.exists)

    def load(self, window: ops.Window, padding: Operand) -> Value:
        indices, exists = self._whole_vectors(self.indices(window), self.tile.inner)
        return arrays.load(self.b, self.code.masked(window, indices, exists, self.vector), padding)

    def store(self, registers: Value) -> None:
        target = self.targets()
        indices, exists = self._whole_vectors(target.indices, 0)
        arrays.store(self.b, replace(target, indices=indices, mask=exists, vector=self.vector), registers)

    def _whole_vectors(self, firsts: Sequence[Value], axis: int) -> tuple[tuple[Value, ...], Value]:
        """The indices of all the elements of vectors that run along `axis`, and whether each exists."""
        code, registers = self.code, range(self.size * self.vector)
        vectors = [register // self.vector for register in registers]
        indices = [code.pick(index, vectors) for index in firsts]
        if self.vector > 1:
            indices[axis] = self.b.plus(indices[axis], code.table([r % self.vector for r in registers]))
        return tuple(indices), code.pick(self.exists, vectors)
