"""Watches the work that runs beside a block's threads: cp.async, TMA and wgmma.

Such work borrows the memory that it reads, poisons the memory that it writes, and finishes as late
as is legal: at the wait that covers it. Shared memory is followed in chunks of 16 bytes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from playground.diagnostics import RaceError
from playground.ir import ops
from playground.ir.types import Array
from playground.ir.values import Value
from playground.ir.walk import writes

from .lanes import Chunk
from .memory import Touch

CHUNK_BYTES = 16
NOT_THE_USERS_FAULT = "This code is the compiler's own, so the fault is the playground's. Please report it."


@dataclass
class AsyncWork:
    """One op's work in each of some blocks. `finish` is given the blocks in which it ends."""

    blocks: Array
    # For each block: the group that the work belongs to, or the mbarrier that it reports to.
    tag: Array
    finish: Callable[[Array], None]
    registers: tuple[Value, ...] = ()


@dataclass
class Queue:
    commits: Array
    running: list[AsyncWork] = field(default_factory=list)

    def finish(self, due: Callable[[AsyncWork], Array]) -> None:
        for work in self.running:
            if (blocks := work.blocks & due(work)).any():
                work.finish(blocks)
                work.blocks = work.blocks & ~blocks
        self.running = [work for work in self.running if work.blocks.any()]

    def wait(self, blocks: Array, pending: int) -> None:
        self.finish(lambda work: blocks & (work.tag < self.commits - pending))


class Asynchrony:
    def __init__(
        self,
        chunk: Chunk,
        block_bytes: int,
        tick: Callable[[], int],
        report: Callable[[ops.Op, RaceError], None],
    ) -> None:
        """`tick` is the race detector's clock, since mbarriers order the kernel's own accesses too."""
        self.tick = tick
        self.chunk, self.block_chunks, self._report = chunk, block_bytes // CHUNK_BYTES, report
        self.copies, self.tensor_copies, self.matmuls = (Queue(np.zeros(chunk.blocks, int)) for _ in range(3))
        size = chunk.blocks * self.block_chunks
        self.being_written, self.being_read = np.zeros(size, bool), np.zeros(size, int)
        # When a thread last wrote each chunk, and last used it at all, and when wgmma last read it.
        self.written_at, self.used_at, self.multiplied_at = (np.zeros(size, int) for _ in range(3))
        # All that the block's warps did before this time is ordered before what each thread does now.
        self.ordered_until = np.ones(chunk.shape, int)
        # The same for the warps of all its cluster's blocks, and when one of those last reached this one.
        self.cluster_ordered_until, self.reached_at = np.ones(chunk.shape, int), np.zeros(chunk.blocks, int)
        # When each block last ran a proxy fence, and the last such time that a barrier has followed.
        self.fenced_at, self.fenced_until = np.zeros(chunk.blocks, int), np.zeros(chunk.blocks, int)
        self.fenced_registers: set[Value] = set()
        # For each mbarrier of each block: its arrivals, those still missing, bytes to come, phases ended,
        # the time of the first arrival in this phase and in the last, and a bit for the rank of each block
        # that has arrived in this phase and in the last.
        self.mbarriers = np.zeros((8, chunk.blocks, block_bytes // 8), int)
        # What a block's first thread does before it ends, given those blocks.
        self.at_exit: list[Callable[[Array], None]] = []

    def require(self, holds: Array | bool, op: ops.Op, problem: str) -> None:
        if not np.all(holds):
            self._report(op, RaceError(problem, op.span, hint=NOT_THE_USERS_FAULT))

    def blocks_of(self, active: Array) -> Array:
        return np.broadcast_to(active.any(axis=1), self.chunk.blocks)

    def pass_barrier(self, active: Array) -> None:
        np.copyto(self.ordered_until, self.tick(), where=active)
        np.copyto(self.fenced_until, self.fenced_at, where=self.blocks_of(active))

    def pass_cluster_barrier(self, op: ops.Op, active: Array, cluster: int) -> None:
        present = self.blocks_of(active).reshape(-1, cluster)
        self.require(present == present[:, :1], op, "only some blocks of a cluster come to this barrier")
        np.copyto(self.cluster_ordered_until, self.tick(), where=active)

    def before(self, step: object, active: Array) -> None:
        """Sees each of the threads' own steps."""
        if isinstance(step, ops.Read | ops.Assign | ops.Declare):
            busy = [work for work in self.matmuls.running if step.variable in work.registers]
            overlap = any((work.blocks & self.blocks_of(active)).any() for work in busy)
            self.require(not overlap, step, "an accumulator is used while wgmma is still writing it")
            if not isinstance(step, ops.Read):
                self.fenced_registers.discard(step.variable)
        elif isinstance(step, ops.Return):
            ending = self.blocks_of(active[:, :1])
            for action in self.at_exit:
                action(ending)
            running = self.tensor_copies.running + self.matmuls.running
            overlap = any((work.blocks & ending).any() for work in running)
            self.require(not overlap, step, "a block ends while TMA or wgmma is still at work")
            is_alone = ~ending | (self.reached_at < self.cluster_ordered_until[:, 0])
            self.require(is_alone, step, "a block ends while its cluster may still use its shared memory")

    def chunks_of(self, touch: Touch) -> Array:
        return np.asarray(touch.flat_positions * touch.memory.buffer.dtype.itemsize // CHUNK_BYTES)

    def observe(self, touch: Touch) -> None:
        """Sees a thread's own use of the compiler's shared memory."""
        chunks, now = self.chunks_of(touch), self.tick()
        self.require(
            ~self.being_written[chunks],
            touch.op,
            "shared memory is used before the copy into it is waited for",
        )
        self.used_at[chunks] = now
        if writes(touch.op):
            self.require_unread(
                touch.op, chunks, self.ordered_until.reshape(-1)[touch.flat_threads - self.chunk.first_thread]
            )
            self.written_at[chunks] = now

    def require_unread(self, op: ops.Op, chunks: Array, ordered_until: Array) -> None:
        free = (self.being_read[chunks] == 0) & (self.multiplied_at[chunks] < ordered_until)
        self.require(free, op, "shared memory is overwritten while wgmma may still be reading it")

    def require_visible(self, op: ops.Op, chunks: Array) -> None:
        """For TMA and wgmma, which do not see a thread's write until it has been fenced."""
        self.require(
            ~self.being_written[chunks], op, "shared memory is used before the copy into it is waited for"
        )
        fenced = self.written_at[chunks] <= self.fenced_until[chunks // self.block_chunks]
        self.require(fenced, op, "a write to shared memory is not followed by a proxy fence and a barrier")
