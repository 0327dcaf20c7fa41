"""Whether one thread's earlier access is ordered before another thread's present one.

Barriers are exact. Fences and atomics are tracked with one clock for all locations: two accesses
are ordered if the earlier thread released after its access, and the later one acquired something
published after it. That can miss a race in a kernel with several locks, and never invents one.
"""

from __future__ import annotations

import numpy as np

from playground.ir import hardware, ops
from playground.ir.program import Program
from playground.ir.types import WARP_SIZE, Array

from .lanes import ALL, Chunk
from .memory import Storage, Touch

# Releases and acquires are tracked twice: at block scope, and at device scope.
_BLOCK, _DEVICE = 0, 1


def _levels(scope: ops.Scope) -> tuple[int, ...]:
    return (_BLOCK,) if scope == "block" else (_BLOCK, _DEVICE)


class Ordering:
    def __init__(self, program: Program, launch_threads: int) -> None:
        self.program = program
        # The clock: what happened at each time.
        self.events: list[ops.Op | None] = [None]
        self.now = 0
        self.grid_barrier = 0
        self.hands_over = program.hands_over
        self.has_arrivals = program.track == "simt" and program.has(ops.BarrierArrive, hardware.Arrive)
        # Up to when each thread's accesses have been released.
        self._released = np.zeros((2, launch_threads if self.hands_over else 0), np.int64)
        self._published: dict[Storage, Array] = {}

    def start(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self._block_barrier = np.zeros(chunk.blocks, np.int64)
        # When each block last arrived at an arrive-and-wait barrier.
        self._arrival = np.zeros(chunk.blocks, np.int64)
        # Before this, every access to the chunk's shared memory is behind a barrier.
        self.settled = self.tick()
        # When each thread last synchronised with its whole warp, and with each single lane, at a warp
        # barrier.
        self._warp_barrier: Array | None = None
        self._lane_barrier: Array | None = None
        self._published = {
            storage: times for storage, times in self._published.items() if storage.space == "global"
        }
        shape = (2, *chunk.shape) if self.hands_over else (2, 0, 0)
        self._fenced, self._seen, self._acquired = (np.zeros(shape, np.int64) for _ in range(3))
        self._last_barrier, self._last_acquire = (np.zeros(shape[1:], np.int64) for _ in range(2))

    def tick(self, op: ops.Op | None = None) -> int:
        self.events.append(op)
        self.now += 1
        return self.now

    def ordered(self, earlier: Array, when: Array, later: Array) -> Array:
        threads = self.chunk.block_threads
        local = later - self.chunk.first_thread
        same_block = earlier // threads == later // threads
        result: Array = (earlier == later) | (when < self.grid_barrier)
        result |= same_block & (when < self._block_barrier[local // threads])
        if self._warp_barrier is not None:
            synced = self._warp_barrier.reshape(-1)[local]
            if self._lane_barrier is not None:
                synced = np.maximum(
                    synced, self._lane_barrier.reshape(-1, WARP_SIZE)[local, earlier % threads % WARP_SIZE]
                )
            result |= (
                same_block
                & (earlier % threads // WARP_SIZE == later % threads // WARP_SIZE)
                & (when < synced)
            )
        if self.hands_over:
            acquired = self._acquired.reshape(2, -1)
            handed = (self._released[:, earlier] > when) & (acquired[:, local] > when)
            result |= handed[_DEVICE] | (handed[_BLOCK] & same_block)
        return result

    def gaps(self, earlier: int, when: int, later: int) -> list[str]:
        """Why two threads' accesses are not ordered: they lack a release, an acquire, or a wide enough
        scope."""
        if not self.hands_over:
            return ["release", "acquire"]
        local = later - self.chunk.first_thread
        if self._released[_BLOCK, earlier] <= when:
            # With nothing published, an acquire leaves no mark but its time.
            return ["release"] if self._last_acquire.reshape(-1)[local] > when else ["release", "acquire"]
        return ["acquire" if self._acquired[_BLOCK].reshape(-1)[local] <= when else "scope"]

    def pass_block_barrier(self, active: Array, live: Array) -> None:
        arrived = np.broadcast_to(active.any(axis=1), self.chunk.blocks)
        self._block_barrier[arrived] = self.tick()
        if active is ALL or np.all(arrived | ~live.any(axis=1)):
            self.settled = self.now
        if self.hands_over:
            # What a thread did before it returned is behind the barrier too.
            self._last_barrier[arrived] = self.now
            for times in (self._acquired, self._seen, self._fenced, self._last_acquire):
                np.copyto(times, times.max(axis=-1, keepdims=True), where=active)

    def arrive(self, active: Array) -> int:
        np.copyto(self._arrival, self.tick(), where=active.any(axis=1))
        return self.now

    def order_until(self, times: Array) -> None:
        """A wait: what each block's threads did before its time is ordered before what they do next."""
        np.maximum(self._block_barrier, times, out=self._block_barrier)

    def arrived_between(self, earlier: Array, later: int, threads: Array) -> Array:
        """Whether the last arrival of each thread's block lies between two times."""
        arrival = self._arrival[(threads - self.chunk.first_thread) // self.chunk.block_threads]
        return np.asarray((earlier < arrival) & (arrival < later))

    def pass_grid_barrier(self) -> None:
        self.grid_barrier = self.settled = self.tick()

    def pass_warp_barrier(self, active: Array, lanes: Array) -> None:
        chunk, now = self.chunk, self.tick()
        if self._warp_barrier is None:
            self._warp_barrier = np.zeros(chunk.shape, np.int64)
        whole = active & (lanes == 0xFFFFFFFF)
        np.copyto(self._warp_barrier, now, where=whole)
        if (partial := active & ~whole).any():
            self._sync_lanes(partial, lanes, now)
        if self.hands_over:
            np.copyto(self._last_barrier, now, where=chunk.ballot(active) != 0)
            for times in (*self._acquired, *self._seen):
                np.copyto(times, chunk.per_warp(np.maximum, times), where=active)

    def _sync_lanes(self, active: Array, lanes: Array, now: int) -> None:
        """Order is transitive, so the lanes of a warp barrier also merge their clocks of all other lanes."""
        chunk = self.chunk
        if self._lane_barrier is None:
            self._lane_barrier = np.zeros((*chunk.shape, WARP_SIZE), np.int64)
        block, thread = np.nonzero(np.broadcast_to(active, chunk.shape))
        masks = np.broadcast_to(lanes, chunk.shape)[block, thread].astype(np.int64)
        groups = (block * WARP_SIZE + thread // WARP_SIZE) << WARP_SIZE | masks
        order = np.argsort(groups, kind="stable")
        block, thread, is_first = block[order], thread[order], np.diff(groups[order], prepend=-1) != 0
        pooled = np.maximum.reduceat(self._lane_barrier[block, thread], np.flatnonzero(is_first))
        pooled[masks[order][is_first, None] >> np.arange(WARP_SIZE) & 1 == 1] = now
        self._lane_barrier[block, thread] = pooled[np.cumsum(is_first) - 1]

    def _released_here(self, level: int) -> Array:
        chunk = self.chunk
        return self._released[level, chunk.first_thread :][: chunk.size].reshape(chunk.shape)

    def _known_to(self, active: Array) -> Array:
        """Up to when each thread's accesses are ordered before the active threads of its block."""
        acquired = np.where(active, self._acquired[_BLOCK], 0).max(axis=1, keepdims=True)
        known = np.maximum(self._last_barrier, np.minimum(self._released_here(_BLOCK), acquired))
        return np.where(active.any(axis=1, keepdims=True), known, 0)

    def fence(self, active: Array, scope: ops.Scope, release: bool = True, acquire: bool = True) -> None:
        now = self.tick()
        if acquire:
            np.copyto(self._last_acquire, now, where=active)
            for level in _levels(scope):
                np.maximum(self._acquired[level], self._seen[level], out=self._acquired[level], where=active)
            # An acquire inside a block also gets what the releasing thread had acquired from other blocks.
            near, far = self._acquired
            np.maximum(far, np.minimum(near, far.max(axis=1, keepdims=True)), out=far, where=active)
        if release:
            # A fence also releases the accesses of other threads that are ordered before it.
            covered = np.where(active, now, self._known_to(active))
            for level in _levels(scope):
                np.maximum(self._fenced[level], covered, out=self._fenced[level])

    def atomic(self, touch: Touch, op: ops.Atomic) -> None:
        if not self.hands_over:
            return
        chunk, storage = self.chunk, touch.memory.storage
        local = touch.unit_threads - chunk.first_thread
        active = np.zeros(chunk.shape, bool)
        active.reshape(-1)[local] = True
        if storage not in self._published:
            self._published[storage] = np.zeros((2, storage.units), np.int64)
        self.fence(active, op.scope, release=op.order in ops.RELEASING, acquire=False)
        known = self._known_to(active)
        for level in _levels(op.scope):
            fenced, published = self._fenced[level], self._published[storage][level]
            if op.operation != "load":
                np.maximum.at(published, touch.units, fenced.reshape(-1)[local])
                released = self._released_here(level)
                np.maximum(released, np.where(active, fenced, np.minimum(fenced, known)), out=released)
            if op.operation != "store":
                np.maximum.at(self._seen[level].reshape(-1), local, published[touch.units])
        self.fence(active, op.scope, release=False, acquire=op.order in ops.ACQUIRING)
