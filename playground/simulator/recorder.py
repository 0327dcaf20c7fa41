"""Records, for a trace, who touched each element and what each access cost."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.types import WARP_SIZE, Array, Buffer, ceil_div
from playground.ir.walk import reads, writes

from .lanes import Chunk
from .memory import GlobalArray, Memory, Touch
from .traffic import costs, count_sectors

_HIGHEST = np.iinfo(np.int64).max
_MOST_MARKED_SITES = 31
# What recording costs, in the units of `Limits.work`.
_WORK_OF_A_TOUCH = 40_000
_WORK_OF_AN_ADDRESS = 6
_WORK_OF_A_USER = 24
_MOST_REMEMBERED_BYTES = 1 << 23
_MOST_LANDMARKED_TOUCHES = 1024
_LANDMARKS_OF_A_TOUCH = 128


class Site(NamedTuple):
    """An access in the source."""

    span: Span
    buffer: Buffer
    kind: str

    def does(self, is_write: bool) -> bool:
        """Whether it writes, or whether it reads. An atomic does both."""
        return self.kind != ("load" if is_write else "store")


@dataclass
class Users:
    """Who used each position of an array's flat memory. Zero stands for nobody in every field, so the
    pages of a huge array that a sampled trace never touches take no memory."""

    # _HIGHEST - the lowest thread, so that 0 can mean nobody.
    inverted_lowest: Array
    count: Array
    # The `mark` of each site that used it.
    sites: Array
    total: int = 0
    # A few of the positions used, which show where in a huge array the sampled blocks lie.
    landmarks: list[Array] = field(default_factory=list)

    @classmethod
    def none(cls, size: int) -> Users:
        return cls(np.zeros(size, np.int64), np.zeros(size, np.int32), np.zeros(size, np.int32))

    def note(self, positions: Array, threads: Array, mark: int) -> None:
        np.maximum.at(self.inverted_lowest, positions, _HIGHEST - threads)
        np.add.at(self.count, positions, np.int32(1))
        self.sites[positions] |= mark
        self.total += positions.size
        if positions.size and len(self.landmarks) < _MOST_LANDMARKED_TOUCHES:
            self.landmarks.append(positions[:: positions.size // _LANDMARKS_OF_A_TOUCH + 1].copy())


def lowest_users(inverted_lowest: Array, block_threads: int) -> tuple[Array, Array]:
    """The lowest block and thread, or -1."""
    block, thread = np.divmod(_HIGHEST - inverted_lowest, block_threads)
    return np.where(inverted_lowest == 0, -1, block), np.where(inverted_lowest == 0, -1, thread)


@dataclass
class Cost:
    # A bit that tells this site from the others on its array.
    mark: int
    requests: int = 0
    # Sectors in global memory, passes in shared memory.
    transactions: int = 0
    # The fewest that could have carried the same bytes; 0 for TMA, whose requests have no lanes.
    ideal: int = 0
    # The most that a request took, as a multiple of its ideal, and the first block in which one did.
    worst: float = 0
    worst_block: int = 0


def kind_of(op: ops.Op) -> str:
    return "atomic" if isinstance(op, ops.Atomic) else "store" if writes(op) else "load"


def directions_of(op: ops.Op) -> list[bool]:
    """False if the op reads memory, and True if it writes. An atomic update has both."""
    return [is_write for is_write, does in ((False, reads), (True, writes)) if does(op)]


def is_users_own(buffer: Buffer) -> bool:
    """Whether it is a global or shared array that the source names, or the stages of its pipeline."""
    is_named = (buffer.scratch_offset is None and not buffer.is_workspace) or buffer.ring is not None
    return buffer.space in ("global", "shared") and is_named


def by_request(addresses: Array, vector: int) -> Array:
    """From (blocks, threads, registers) to (blocks, warps, instructions, a request's addresses)."""
    blocks, threads, registers = addresses.shape
    warps = ceil_div(threads, WARP_SIZE)
    if threads % WARP_SIZE:
        addresses = np.pad(addresses, ((0, 0), (0, -threads % WARP_SIZE), (0, 0)), constant_values=-1)
    grouped = addresses.reshape(blocks, warps, WARP_SIZE, registers // vector, vector).swapaxes(2, 3)
    return grouped.reshape(blocks, warps, registers // vector, WARP_SIZE * vector)


class Recorder:
    def __init__(self, arrays: dict[Buffer, GlobalArray]) -> None:
        self.arrays = arrays
        # Both are keyed by the array, and by whether its writers or its readers are meant.
        self.users: dict[tuple[Buffer, bool], Users] = {}
        self.busy_threads: dict[tuple[Buffer, bool], dict[Chunk, Array]] = {}
        self.costs: dict[Site, Cost] = {}
        # For each place where an i32 wrapped round: the first case, in words.
        self.overflows: dict[Span, str] = {}
        # Likewise, where a computed index was negative and counted from the end.
        self.negative_indices: dict[Span, str] = {}
        # As in `Outcome`.
        self.work = self.overhead = 0
        # A loop often makes the same requests of shared memory in each iteration.
        self._remembered: dict[tuple[ops.Op, bytes], tuple[Array, Array, Array]] = {}

    @property
    def global_elements(self) -> int:
        return sum(users.total for users in self.users.values())

    def cost_of(self, op: ops.Op, buffer: Buffer) -> Cost | None:
        if not is_users_own(buffer):
            return None
        if (site := Site(op.span, buffer, kind_of(op))) not in self.costs:
            earlier = sum(other.buffer is buffer for other in self.costs)
            self.costs[site] = Cost(1 << earlier if earlier < _MOST_MARKED_SITES else 0)
        return self.costs[site]

    def observe(self, touch: Touch) -> None:
        op, buffer, chunk = touch.op, touch.memory.buffer, touch.chunk
        if (cost := self.cost_of(op, buffer)) is None:
            return
        if buffer.space == "global":
            for is_write in directions_of(op):
                self._note_users(touch.memory, is_write, touch.flat_positions, touch.flat_threads, cost)
                busy = self.busy_threads.setdefault((buffer, is_write), {})
                mine = touch.mask.any(axis=tuple(range(2, touch.mask.ndim)))
                busy[chunk] = np.asarray(busy.get(chunk, False) | mine)
        addresses = self._addresses(touch)
        blocks, counts, ideals = self._serve(touch, addresses)
        if len(blocks):
            copies = chunk.blocks // len(addresses)
            cost.requests += copies * len(blocks)
            cost.transactions += copies * int(counts.sum())
            cost.ideal += copies * int(ideals.sum())
            if (waste := counts / ideals).max() > cost.worst:
                cost.worst = float(waste.max())
                cost.worst_block = chunk.first_block + int(blocks[waste.argmax()])

    def _serve(self, touch: Touch, addresses: Array) -> tuple[Array, Array, Array]:
        """For each request: its block in the chunk, its cost and its ideal."""
        buffer = touch.memory.buffer
        has_room = (len(self._remembered) + 1) * addresses.nbytes < _MOST_REMEMBERED_BYTES
        key = (touch.op, addresses.tobytes()) if buffer.space == "shared" and len(addresses) == 1 else None
        if key in self._remembered:
            return self._remembered[key]
        grouped = by_request(addresses, touch.vector)
        made = grouped.max(axis=3) >= 0
        counts, ideals = costs(grouped[made], buffer.dtype.itemsize, buffer.served_from, kind_of(touch.op))
        served = np.nonzero(made)[0], counts, ideals
        self._note_work(addresses)
        if key and has_room:
            self._remembered[key] = served
        return served

    def observe_boxes(self, op: ops.Op, memory: Memory, positions: Array, threads: Array) -> None:
        """For TMA: each row of `positions` is one request of one thread, with -1 for padding."""
        buffer, inside = memory.buffer, positions >= 0
        if (cost := self.cost_of(op, buffer)) is not None:
            self._note_users(memory, False, positions[inside], threads.repeat(inside.sum(axis=1)), cost)
            addresses = np.where(inside, self.arrays[buffer].address + positions * buffer.dtype.itemsize, -1)
            cost.requests += len(positions)
            cost.transactions += count_sectors(addresses)
            self._note_work(addresses)

    def _note_work(self, addresses: Array) -> None:
        self.overhead += _WORK_OF_A_TOUCH
        self.work += _WORK_OF_A_TOUCH + addresses.size * _WORK_OF_AN_ADDRESS

    def _note_users(
        self, memory: Memory, is_write: bool, positions: Array, threads: Array, cost: Cost
    ) -> None:
        if (key := (memory.buffer, is_write)) not in self.users:
            self.users[key] = Users.none(memory.data.size)
        self.users[key].note(positions, threads, cost.mark)
        self.work += positions.size * _WORK_OF_A_USER

    def _addresses(self, touch: Touch) -> Array:
        """In bytes, with -1 for idle lanes. Blocks that all use the same addresses appear once."""
        addresses = touch.byte_addresses(self.arrays.get(touch.memory.buffer))
        full = len(addresses), touch.chunk.block_threads, *touch.shape
        return np.broadcast_to(addresses, full).reshape(*full[:2], -1)


class SlipRecorder(Recorder):
    """Keeps only the notes on likely mistakes."""

    def __init__(self, arrays: dict[Buffer, GlobalArray]) -> None:
        super().__init__(arrays)
        # For each access that stayed inside its array, though its mask or its stride looks wrong: why.
        self.pointer_slips: dict[Span, str] = {}

    def observe(self, touch: Touch) -> None:
        pass
