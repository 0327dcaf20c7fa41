"""Builds one thread's share of a tile: its indices, and its moves between layouts and to shared memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

from playground.analysis.addresses import VECTOR_BYTES, Addresses, Shift
from playground.ir import arrays, hardware, ops
from playground.ir.layout import LANE_BITS, Bit, Layout, log2
from playground.ir.tile_indices import clamped_origin
from playground.ir.types import Buffer, DType, Type, boolean, i32, u32
from playground.ir.values import TRUE, Access, Value, View
from playground.ir.walk import walk

from .coalescing import lane_trades, vector_in
from .emitter import Emitter
from .thread_code import ThreadCode

_BANKS_BYTES = 128
# A larger tile changes its layout in several rounds, where its registers allow it.
_MOST_SCRATCH_BYTES = 1 << 16

# Uses of one buffer that have equal owners need no barrier between them: the same thread makes
# both, or something else orders them. An If that only some threads enter is listed with no buffer,
# and so is a loop that seldom repeats.
Owners = dict[tuple[ops.Op, Buffer | None], Hashable]
# A run-time number that chooses a part of a tile, and the weight of each of its bits.
Move = tuple[Value, Sequence[int]] | None
# Gives a tile's registers in a layout.
TileSource = Callable[[Value, Layout], Value]


class TileRegisters(ThreadCode):
    most_unrolled_copies = 1 << 16
    threads_stop_alone = False

    def __init__(self, b: Emitter, threads: int, has_warpgroups: bool, addresses: Addresses) -> None:
        super().__init__(b, threads, b.named("thread", b.special("threadIdx.x", i32)), addresses)
        self.owners: Owners = {}
        self.warp_leader = self.thread
        if has_warpgroups:
            # After a shuffle, ptxas knows that the lanes agree, and keeps descriptors in uniform registers.
            first_lane = b.make(ops.Shuffle, Type(i32), "index", b.cast(-1, u32), self.thread, b.value(0))
            self.warp_leader = b.named("warp_leader", first_lane)

    def spread(self, value: Value, layout: Layout) -> Value:
        return self.b.broadcast(value, (layout.register_count,))

    def from_thread(
        self, bits: Sequence[Bit | None], weights: dict[Bit, int], thread: Value | None = None
    ) -> Value:
        """The XOR of the weights of those `bits` that are set in the thread's id."""
        own = [weights.get(bit, 0) if bit else 0 for bit in bits]
        return self.xor_of_weights(thread or self.thread, own, self.threads)

    def coordinates(self, layout: Layout, axis: int, origin: Value) -> Value:
        """The index along `axis` of the element in each register."""
        weights = {bit: 1 << bit.position for bit in layout.bits if bit.axis == axis}
        first = self.b.plus(origin, self.from_thread(layout.threads, weights))
        return self.b.apply("add", first, self.table(layout.register_offsets(axis), first.dtype))

    def linear(self, layout: Layout, weights: dict[Bit, int], fixed: int = 0, moved: Move = None) -> Value:
        """For each register, the XOR of `fixed`, the move and the weights of its element's bits."""
        offsets = [fixed]
        for bit in layout.registers:
            offsets += [offset ^ weights.get(bit, 0) for offset in offsets]
        mixed = reduce(int.__or__, (weights.get(bit, 0) for bit in layout.threads if bit), 0)
        base = self.from_thread(layout.threads, weights)
        if moved and moved[1]:
            base = self.b.apply("xor", base, self.xor_of_weights(*moved))
            mixed = reduce(int.__or__, moved[1], mixed)
        return self.xor_with_each(base, offsets, mixed)

    # Who acts

    def is_primary(self, replica_mask: int) -> Value:
        """Of the threads that hold copies, only one may write."""
        return self.b.apply("eq", self.b.apply("and", self.thread, replica_mask), 0) if replica_mask else TRUE

    @contextmanager
    def only_where(self, condition: Value) -> Iterator[None]:
        """What is built inside is run by only some of the block's threads."""
        with self.b.inside([]) as region:
            yield
        self.owners[self.b.emit(ops.If, condition, region, []), None] = "some threads"

    @contextmanager
    def elected(self, also: Value = TRUE) -> Iterator[None]:
        """What is built inside is run by one thread of the first warp."""
        b = self.b
        in_first_warp = b.both(b.apply("eq", self.warp_leader, 0), also)
        with self.only_where(in_first_warp), self.only_where(b.make(hardware.Elect, Type(boolean))):
            yield

    def own(self, region: Sequence[ops.Op], buffers: Sequence[Buffer], owner: Hashable) -> None:
        self.owners.update(((op, buffer), owner) for op in walk(list(region)) for buffer in buffers)

    # Global memory

    def window_access(self, window: ops.Window, layout: Layout, mask: Value = TRUE) -> Access:
        indices = [self.coordinates(layout, axis, start) for axis, start in enumerate(window.origin)]
        return self.masked(window, indices, mask, vector_in(self.addresses.of(window), layout))

    def load_shifted(self, window: ops.Window, shift: Shift, layout: Layout, padding: Value) -> Value:
        """Each vector of the tile is the end of one aligned vector and the start of the next."""
        b, (axis, start, distance, vector) = self.b, shift
        distance, registers, halves = distance % vector, range(layout.register_count), []
        for move in (-distance, vector - distance):
            # A start that wraps round here lay wholly outside the array, and still does.
            origin = list(window.origin)
            origin[axis] = clamped_origin(b, b.plus(start, move), window.shape[axis], window.view.shape[axis])
            self.addresses.progressions.assume_multiple(origin[axis], vector)
            loaded = arrays.load(
                b, self.window_access(replace(window, origin=tuple(origin)), layout), padding
            )
            halves.append(self.pick(loaded, [r - r % vector + (r + distance) % vector for r in registers]))
        is_in_the_first = b.truth(self.table([int(r % vector + distance < vector) for r in registers]))
        return b.select(is_in_the_first, halves[0], halves[1])

    def scattered(
        self, access: Access, layout: Layout, get: TileSource, mask: Value = TRUE, widest: int = VECTOR_BYTES
    ) -> Access:
        """This thread's share of an access by tiles of indices."""
        b, known = self.b, self.addresses.of(access)
        indices = tuple(self.spread(get(index, layout), layout) for index in access.indices)
        mask = self.spread(b.both(get(access.mask, layout), b.both(mask, access.view.valid)), layout)
        vector = min(vector_in(known, layout), widest)
        if known.unbroken >= vector:
            mask = self.by_vectors(mask, vector)
        return replace(access, indices=indices, mask=mask, vector=vector)

    def of_registers(self, access: Access, registers: Sequence[int], vector: int = 1) -> Access:
        """The part of an access that some of its registers make."""
        *indices, mask = (self.pick(value, registers) for value in (*access.indices, access.mask))
        return replace(access, indices=tuple(indices), mask=mask, vector=vector)

    def without_repeats(self, layout: Layout, tiles: Sequence[Value]) -> Layout:
        """The layout without the register bits that make no difference to any of these tiles."""
        repeats = self.addresses.progressions.idle_bits(tiles, layout.shape)
        return layout.without([bit for bit in layout.registers if bit in repeats])

    def gather(self, op: ops.Load, layout: Layout, get: TileSource) -> Value:
        """Registers that would load the same element, such as one page's entry in a table, share a load."""
        b, access = self.b, op.access
        own, padding = self.scattered(access, layout, get), get(op.padding, layout)
        distinct = self.without_repeats(layout, [*access.indices, access.mask])
        needed = layout.registers_of(distinct)
        # The padding of a vector is one number.
        loaded = arrays.load(b, self.of_registers(own, needed, own.vector), 0 if padding.shape else padding)
        loaded = self.convert(loaded, distinct, layout)
        return b.select(own.mask, loaded, padding) if padding.shape else loaded

    # Shared memory

    def scratch(
        self, dtype: DType, elements: int, name: str = "scratch", alignment: int = VECTOR_BYTES
    ) -> View:
        buffer = Buffer(
            name, "shared", dtype, shape=(elements,), scratch_offset=0, scratch_alignment=alignment
        )
        return arrays.dense_view(self.b, buffer, [self.b.index(elements)])

    def _shared_access(
        self,
        memory: View,
        layout: Layout,
        weights: dict[Bit, int],
        start: Value | int,
        fixed: int = 0,
        moved: Move = None,
    ) -> tuple[Layout, Access]:
        """An access with the widest vectors that the weights allow, and the order of registers that it
        needs."""
        by_weight = {weights[bit]: bit for bit in layout.registers}
        vector: list[Bit] = []
        while (step := 1 << len(vector)) in by_weight and step * memory.dtype.itemsize < VECTOR_BYTES:
            if any(weight & step for weight in weights.values() if weight != step):
                break
            vector.append(by_weight[step])
        ordered = replace(
            layout, registers=(*vector, *(bit for bit in layout.registers if bit not in vector))
        )
        offsets = self.b.plus(self.linear(ordered, weights, fixed, moved), start)
        return ordered, Access(memory, (offsets,), checked=False, vector=1 << len(vector))

    def store_shared(self, value: Value, layout: Layout, memory: View, weights: dict[Bit, int]) -> None:
        ordered, access = self._shared_access(memory, layout, weights, 0)
        mask = self.is_primary(layout.replica_mask)
        arrays.store(self.b, replace(access, mask=mask), self.convert(value, layout, ordered))

    def load_shared(
        self,
        layout: Layout,
        memory: View,
        weights: dict[Bit, int],
        start: Value | int = 0,
        fixed: int = 0,
        moved: Move = None,
    ) -> Value:
        ordered, access = self._shared_access(memory, layout, weights, start, fixed, moved)
        return self.convert(arrays.load(self.b, access), ordered, layout)

    def convert(self, value: Value, source: Layout, target: Layout) -> Value:
        """The same tile in another layout: by renaming registers, by shuffles, or through shared memory."""
        if not value.shape:
            return value
        if (moves := target.registers_in(source)) is not None:
            return self.pick(value, moves)
        common = [bit for bit in source.registers if bit in target.registers]
        if trades := lane_trades(source, target, value.dtype):
            return self._by_shuffles(value, source, target, trades, common[: log2(4 // value.dtype.itemsize)])
        if common and value.dtype.itemsize << len(source.bits) > _MOST_SCRATCH_BYTES:
            bit = common[-1]
            low, high = (
                self.convert(half, source.without([bit]), target.without([bit]))
                for half in self.halves(value, source, bit)
            )
            return self.joined(low, high, target, bit)
        return self.through_shared(value, source, target)

    def _by_shuffles(
        self, value: Value, source: Layout, target: Layout, trades: dict[int, Bit], in_word: list[Bit]
    ) -> Value:
        """For each trade, a lane sends its partner half of its words and receives as many."""
        b, layout = self.b, source.without(in_word)
        words = self.convert(value, source, replace(source, registers=(*in_word, *layout.registers)))
        if in_word:
            words = b.packed(words)
        for position, bit in trades.items():
            leaving = layout.threads[position]
            assert leaving is not None
            is_upper, (low, high) = self.is_set(layout, leaving), self.halves(words, layout, bit)
            received = b.make(hardware.Butterfly, low.type, b.select(is_upper, low, high), 1 << position)
            threads = tuple(bit if own == leaving else own for own in layout.threads)
            layout = Layout(layout.shape, (*layout.without([bit]).registers, leaving), threads)
            words = self.joined(
                b.select(is_upper, received, low), b.select(is_upper, high, received), layout, leaving
            )
        if in_word:
            words = b.make(hardware.Unpack, value.type, words)
        return self.convert(words, replace(layout, registers=(*in_word, *layout.registers)), target)

    def through_shared(self, value: Value, source: Layout, target: Layout) -> Value:
        common = [bit for bit in source.registers if bit in target.registers]
        weights = _swizzle(
            source, target, common[: log2(VECTOR_BYTES // value.dtype.itemsize)], value.dtype.itemsize
        )
        memory = self.scratch(value.dtype, 1 << len(source.bits))
        self.store_shared(value, source, memory, weights)
        return self.load_shared(target, memory, weights)

    def halves(self, value: Value, layout: Layout, bit: Bit) -> tuple[Value, Value]:
        """The registers in which a register bit is clear, and those in which it is set."""
        position = layout.registers.index(bit)
        low, high = (
            [r for r in range(layout.register_count) if r >> position & 1 == side] for side in (0, 1)
        )
        return self.pick(value, low), self.pick(value, high)

    def joined(self, low: Value, high: Value, layout: Layout, bit: Bit) -> Value:
        """The inverse of `halves`."""
        half = layout.without([bit])
        return self.b.select(
            self.is_set(layout, bit), self.convert(high, half, layout), self.convert(low, half, layout)
        )

    def concatenated(self, parts: Sequence[Value], layout: Layout) -> Value:
        """The inverse of `part`."""
        if len(parts) == 1:
            return parts[0]
        bit, middle = layout.registers[-1], len(parts) // 2
        low, high = (
            self.concatenated(half, layout.without([bit])) for half in (parts[:middle], parts[middle:])
        )
        return self.joined(low, high, layout, bit)

    def is_set(self, layout: Layout, bit: Bit) -> Value:
        """Whether the element in each register has this bit set."""
        if bit in layout.threads:
            return self.b.apply("ne", self.b.apply("and", self.thread, 1 << layout.threads.index(bit)), 0)
        position = layout.registers.index(bit)
        return self.b.truth(
            self.table([register >> position & 1 for register in range(layout.register_count)])
        )


def _swizzle(source: Layout, target: Layout, vector: list[Bit], itemsize: int) -> dict[Bit, int]:
    """What each bit of the tile adds to an element's offset, so that neither side has bank conflicts.

    The writing lanes take the bank bits. Each reading lane's bit that did not get one is also XORed
    into a bank bit that the other reading lanes leave alone.
    """
    bank_bits = log2(_BANKS_BYTES // itemsize) - len(vector)
    writers, readers = (
        [bit for bit in layout.threads[: min(bank_bits, LANE_BITS)] if bit] for layout in (source, target)
    )
    # Bits that the readers hold in registers come first and stay unswizzled, so that they read wider vectors.
    wide = [bit for bit in target.registers[len(vector) : log2(VECTOR_BYTES // itemsize)] if bit in writers]
    readers = readers[: bank_bits - len(wide)]
    order = list(dict.fromkeys([*vector, *wide, *writers, *readers, *source.bits]))
    weights = {bit: 1 << position for position, bit in enumerate(order)}
    banks = order[len(vector) : len(vector) + bank_bits]
    free = [bit for bit in reversed(banks) if bit not in readers and bit not in wide]
    for reader, bank in zip((bit for bit in readers if bit not in banks), free, strict=False):
        weights[reader] ^= weights[bank]
    return weights
