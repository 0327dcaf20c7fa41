"""Records, for a trace, who touched each element and what each access cost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.types import WARP_SIZE, Array, Buffer
from playground.ir.walk import reads, writes

from .lanes import expand
from .memory import GlobalArray, Memory, Touch
from .traffic import count_sectors, count_transactions

NOBODY = np.iinfo(np.int64).max


@dataclass
class Users:
    """For each position of an array's flat memory: the lowest thread, and the number of accesses."""

    lowest: Array
    count: Array


@dataclass
class Cost:
    requests: int = 0
    # Sectors in global memory, passes in shared memory.
    transactions: int = 0


def kind_of(op: ops.Op) -> str:
    return "atomic" if isinstance(op, ops.Atomic) else "store" if writes(op) else "load"


class Recorder:
    def __init__(self, arrays: dict[Buffer, GlobalArray]) -> None:
        self.arrays = arrays
        self.users: dict[tuple[Buffer, bool], Users] = {}
        self.costs: dict[tuple[Span, Buffer, str], Cost] = {}

    def cost_of(self, op: ops.Op, buffer: Buffer) -> Cost | None:
        if buffer.space == "local" or buffer.scratch_offset is not None:
            return None
        return self.costs.setdefault((op.span, buffer, kind_of(op)), Cost())

    def observe(self, touch: Touch) -> None:
        op, buffer = touch.op, touch.memory.buffer
        if (cost := self.cost_of(op, buffer)) is None:
            return
        if buffer.space == "global":
            for is_write in [False] * reads(op) + [True] * writes(op):
                self._note_users(touch.memory, is_write, touch.flat_positions, touch.flat_threads)
        requests, copies = self._requests(touch)
        cost.requests += copies * len(requests)
        cost.transactions += copies * count_transactions(
            requests, buffer.dtype.itemsize, buffer.space, kind_of(op)
        )

    def observe_boxes(self, op: ops.Op, memory: Memory, positions: Array, threads: Array) -> None:
        """For the copy engine: each row of `positions` is one request of one thread, with -1 for padding."""
        buffer, inside = memory.buffer, positions >= 0
        self._note_users(memory, False, positions[inside], threads.repeat(inside.sum(axis=1)))
        if (cost := self.cost_of(op, buffer)) is not None:
            addresses = np.where(inside, self.arrays[buffer].address + positions * buffer.dtype.itemsize, -1)
            cost.requests += len(positions)
            cost.transactions += count_sectors(addresses)

    def _note_users(self, memory: Memory, is_write: bool, positions: Array, threads: Array) -> None:
        key, size = (memory.buffer, is_write), memory.data.size
        if key not in self.users:
            self.users[key] = Users(np.full(size, NOBODY), np.zeros(size, np.int64))
        np.minimum.at(self.users[key].lowest, positions, threads)
        np.add.at(self.users[key].count, positions, 1)

    def _requests(self, touch: Touch) -> tuple[Array, int]:
        """The byte addresses of each warp-level request, -1 for idle lanes, and how many blocks share
        them."""
        buffer, chunk = touch.memory.buffer, touch.chunk
        array = self.arrays.get(buffer)
        start = 0 if array is None else array.address + array.origin * buffer.dtype.itemsize
        rank = len(touch.shape)
        addresses = np.where(
            expand(touch.mask, rank), start + expand(touch.offsets, rank) * buffer.dtype.itemsize, -1
        )
        blocks, registers = addresses.shape[0], (*touch.shape, 1)[0]
        warps = -(-chunk.block_threads // WARP_SIZE)
        padded = np.full((blocks, warps * WARP_SIZE, registers), -1)
        padded[:, : chunk.block_threads] = expand(addresses, 1)
        vector = touch.vector
        grouped = padded.reshape(blocks * warps, WARP_SIZE, registers // vector, vector).swapaxes(1, 2)
        requests = grouped.reshape(-1, WARP_SIZE * vector)
        return requests[requests.max(axis=1) >= 0], chunk.blocks // blocks
