"""Handlers for cp.async, TMA and mbarriers, modelled on the PTX manual."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from playground.ir import hardware, ops
from playground.ir.formulas import evaluate
from playground.ir.numerics import round_to_tf32
from playground.ir.types import WARP_SIZE, Array, ceil_div
from playground.ir.values import TRUE, Access

from .accesses import observe
from .asynchrony import CHUNK_BYTES, Asynchrony, AsyncWork
from .lanes import both, expand, simplified
from .machine import Machine, handles
from .memory import Touch
from .specialisation import wait_for_other_side, wake_other_side

_EXPECTED, _MISSING, _BYTES, _PHASES, _FIRST_ARRIVAL, _LAST_PHASE_BEGAN, _RANKS, _LAST_RANKS = range(8)


def watcher(m: Machine) -> Asynchrony:
    assert m.asynchrony is not None
    return m.asynchrony


def consumer_threads(m: Machine) -> int:
    """All of a block's threads but its producer warps, which come last."""
    return m.simulation.program.threads or m.chunk.block_threads


def swizzled(addresses: Array, swizzle_bytes: int) -> Array:
    """Byte addresses within a block: as many of bits 4 to 6 as the mode has are XORed with bits 7 to 9."""
    return np.asarray(addresses ^ (addresses >> 7 & swizzle_bytes // 16 - 1) << 4)


def byte_address(m: Machine, access: Access) -> Array:
    """Each thread's address in its block's shared memory."""
    buffer = access.view.buffers[0]
    start = m[access.indices[0]].astype(np.int64) * buffer.dtype.itemsize + (buffer.scratch_offset or 0)
    return np.broadcast_to(start, m.chunk.shape)


def runs(m: Machine, op: ops.Op, access: Access, length: int, mask: Array) -> list[Touch]:
    """`length` consecutive elements from each of an access's, used by the stand-in `op`: one touch for each
    array that its view may be."""
    view, count = access.view, access.indices[0].shape[0]
    first = expand(m[view.offset], 1).astype(np.int64)
    for index, stride in zip(access.indices, view.strides, strict=True):
        first = first + m[index].astype(np.int64) * expand(m[stride], 1)
    offsets = np.broadcast_to(first, (*first.shape[:2], count))[..., None] + np.arange(length)
    offsets = offsets.reshape(*first.shape[:2], -1)
    masks = [both(mask, simplified(m[view.base] == buffer.serial)) for buffer in view.buffers]
    return [
        Touch(op, m.memories[buffer], m.chunk, (count * length,), offsets, own, [offsets], length)
        for buffer, own in zip(view.buffers, masks, strict=True)
    ]


@handles(hardware.CopyAsync)
def _copy_async(m: Machine, op: hardware.CopyAsync) -> None:
    watch, length = watcher(m), CHUNK_BYTES // op.source.view.dtype.itemsize
    enabled = m.active if op.target.mask is TRUE else both(m.active, m[op.target.mask])
    if op.target.mask.shape:
        enabled = np.broadcast_to(enabled, (*enabled.shape[:2], *op.valid.shape)).repeat(length, axis=2)
    valid = np.broadcast_to(m[op.valid], (*m[op.valid].shape[:2], *op.valid.shape))
    wanted = both(enabled, (np.arange(length) < valid[..., None]).reshape(*valid.shape[:2], -1))
    values = np.zeros((1, 1, 1), op.source.view.dtype.numpy)
    for source in runs(m, ops.Load(op.valid, op.source, op.valid, span=op.span), op.source, length, wanted):
        observe(m, source)
        values = np.where(source.mask, source.memory.data.take(source.positions, mode="clip"), values)
    store = ops.Store(op.target, op.valid, span=op.span)
    (target,) = runs(m, store, op.target, length, enabled)
    observe(m, target)
    watch.being_written[watch.chunks_of(target)] = True

    def finish(blocks: Array) -> None:
        done = replace(target, mask=both(enabled, blocks[:, None]))
        watch.being_written[watch.chunks_of(done)] = False
        observe(m, done, recorded=False)
        done.memory.data[done.flat_positions] = done.flat(values)

    watch.copies.running.append(AsyncWork(watch.blocks_of(m.active), watch.copies.commits.copy(), finish))


@handles(hardware.CommitCopies)
def _commit_copies(m: Machine, op: hardware.CommitCopies) -> None:
    watcher(m).copies.commits += watcher(m).blocks_of(m.active)


@handles(hardware.WaitCopies)
def _wait_copies(m: Machine, op: hardware.WaitCopies) -> None:
    watcher(m).copies.wait(watcher(m).blocks_of(m.active), op.pending)


@handles(hardware.ProxyFence)
def _proxy_fence(m: Machine, op: hardware.ProxyFence) -> None:
    watch = watcher(m)
    np.copyto(watch.fenced_at, watch.tick(), where=watch.blocks_of(m.active))


def _mbarriers(m: Machine, op: ops.Op, barrier: Access) -> tuple[Array, Array, Array]:
    """The block, the thread and the mbarrier's slot, for each active thread."""
    watch = watcher(m)
    block, thread = np.nonzero(np.broadcast_to(m.active, m.chunk.shape))
    slot = byte_address(m, barrier)[block, thread] // 8
    if not isinstance(op, hardware.InitBarrier):
        made = watch.written_at[block * watch.block_chunks + slot // 2]
        usable = (watch.mbarriers[_EXPECTED, block, slot] > 0) & (made < watch.ordered_until[block, thread])
        watch.require(usable, op, "an mbarrier is used before its initialisation is behind a barrier")
    return block, thread, slot


def _in_cluster(m: Machine, op: ops.Op, block: Array, thread: Array, slot: Array, rank: Array) -> Array:
    """The blocks with these ranks in the threads' clusters, whose mbarriers they are about to use."""
    watch = watcher(m)
    other: Array = block - block % m.simulation.program.cluster + rank
    made = watch.written_at[other * watch.block_chunks + slot // 2]
    usable = (watch.mbarriers[_EXPECTED, other, slot] > 0) & (
        made < watch.cluster_ordered_until[block, thread]
    )
    watch.require(
        usable, op, "another block's mbarrier is used before a cluster barrier follows its initialisation"
    )
    watch.reached_at[other] = watch.tick()
    return other


@handles(hardware.Prefetch, hardware.PrefetchTensorMap)
def _prefetch(m: Machine, op: hardware.Prefetch | hardware.PrefetchTensorMap) -> None:
    """The simulator has no caches."""


@handles(hardware.InitBarrier)
def _init_barrier(m: Machine, op: hardware.InitBarrier) -> None:
    watch, (block, _, slot) = watcher(m), _mbarriers(m, op, op.barrier)
    watch.mbarriers[_EXPECTED, block, slot] = watch.mbarriers[_MISSING, block, slot] = op.arrivals
    watch.written_at[block * watch.block_chunks + slot // 2] = watch.tick()


def _end_phases(watch: Asynchrony, block: Array, slot: Array) -> None:
    state = watch.mbarriers
    ended = (state[_MISSING, block, slot] == 0) & (state[_BYTES, block, slot] == 0)
    at = block[ended], slot[ended]
    state[_PHASES][at] += 1
    state[_MISSING][at], state[_LAST_PHASE_BEGAN][at] = state[_EXPECTED][at], state[_FIRST_ARRIVAL][at]
    state[_LAST_RANKS][at], state[_RANKS][at] = state[_RANKS][at], 0


@handles(hardware.Arrive)
def _arrive(m: Machine, op: hardware.Arrive) -> bool:
    watch, (block, thread, slot) = watcher(m), _mbarriers(m, op, op.barrier)
    state, own_rank = watch.mbarriers, block % m.simulation.program.cluster
    if op.rank is not None:
        block = _in_cluster(
            m, op, block, thread, slot, np.broadcast_to(m[op.rank], m.chunk.shape)[block, thread]
        )
    np.bitwise_or.at(state[_RANKS], (block, slot), 1 << own_rank)
    first = state[_MISSING, block, slot] == state[_EXPECTED, block, slot]
    # The arrival that announces a copy's bytes orders none of the threads' own accesses.
    now = 0 if op.expected_bytes else m.simulation.ordering.arrive(m.active)
    state[_FIRST_ARRIVAL, block[first], slot[first]] = now
    np.subtract.at(state[_MISSING], (block, slot), 1)
    np.add.at(state[_BYTES], (block, slot), op.expected_bytes)
    watch.require(
        state[_MISSING, block, slot] >= 0, op, "an mbarrier gets more arrivals than its phase expects"
    )
    _end_phases(watch, block, slot)
    return wake_other_side(m)


@handles(hardware.WaitBarrier)
def _wait_barrier(m: Machine, op: hardware.WaitBarrier) -> bool:
    watch, (block, thread, slot) = watcher(m), _mbarriers(m, op, op.barrier)
    state, parity = watch.mbarriers, np.broadcast_to(m[op.parity], m.chunk.shape)[block, thread]
    awaited = np.full(m.chunk.blocks, -1)
    unfinished = state[_PHASES, block, slot] % 2 == parity
    awaited[block[unfinished]] = slot[unfinished]
    watch.tensor_copies.finish(partial(_reports_to, awaited))
    ended = state[_PHASES, block, slot] % 2 != parity
    if not ended.all() and wait_for_other_side(m):
        return True
    watch.require(ended, op, "a wait on an mbarrier would never end")
    warps, cluster = ceil_div(consumer_threads(m), WARP_SIZE), m.simulation.program.cluster
    expected, ranks, began = (
        state[field, block, slot] for field in (_EXPECTED, _LAST_RANKS, _LAST_PHASE_BEGAN)
    )
    by_the_cluster = (expected == warps * cluster) & (ranks == (1 << cluster) - 1)
    by_the_block = by_the_cluster | (expected == warps)
    for clock, is_ordered in (
        (watch.ordered_until, by_the_block),
        (watch.cluster_ordered_until, by_the_cluster),
    ):
        at = block[is_ordered], thread[is_ordered]
        clock[at] = np.maximum(clock[at], began[is_ordered])
    if m.simulation.program.track == "simt":
        m.simulation.ordering.order_until(watch.ordered_until.min(axis=1))
    return False


@handles(hardware.AwaitAtExit)
def _await_at_exit(m: Machine, op: hardware.AwaitAtExit) -> None:
    watch, first = watcher(m), (op.barriers.buffers[0].scratch_offset or 0) // 8

    def await_copies(blocks: Array) -> None:
        started = np.broadcast_to(m[op.started], m.chunk.shape)[:, 0]
        for number in range(op.count):
            parity = (started > number) & (started <= number + op.count)
            waiting = blocks & (watch.mbarriers[_PHASES, :, first + number] % 2 != parity)
            slots = np.where(waiting, first + number, -1)
            watch.tensor_copies.finish(partial(_reports_to, slots))

    watch.at_exit.append(await_copies)


def _reports_to(slots: Array, work: AsyncWork) -> Array:
    return np.asarray(work.tag == slots)


@handles(hardware.TmaCopy)
def _tma_copy(m: Machine, op: hardware.TmaCopy) -> None:
    watch, (block, thread, slot) = watcher(m), _mbarriers(m, op, op.barrier)
    tensor, view = op.tensor, op.tensor.view
    source, target = m.memories[view.buffers[0]], m.memories[op.target.view.buffers[0]]
    itemsize = view.dtype.itemsize
    within_box = np.unravel_index(np.arange(np.prod(tensor.box)), tensor.box, order="F")
    positions, inside = source.base + m[view.offset], np.ones((1, 1), bool)
    for axis, corner, step in zip(tensor.axes, op.corner, within_box, strict=True):
        index = np.broadcast_to(m[corner], m.chunk.shape)[block, thread][:, None] + step
        inside = inside & (index >= 0) & (index < evaluate(tensor.extents[axis], m.__getitem__))
        positions = positions + index * m[view.strides[axis]]
    values = np.where(inside, source.data.take(positions, mode="clip"), source.data.dtype.type(0))
    if tensor.rounds_to_tf32:
        values = round_to_tf32(values)
    if (recorder := m.simulation.recorder) is not None:
        recorder.observe_boxes(op, source, np.where(inside, positions, -1), m.chunk.ids[block, thread])

    dense = byte_address(m, op.target)[block, thread][:, None] + itemsize * np.arange(values.shape[1])
    ordered_until = watch.ordered_until[block, thread][:, None]
    if op.blocks > 1:
        # From here on, there is a copy for each block that the box lands in.
        ranks = np.arange(len(block) * op.blocks) % op.blocks
        block, thread, slot, dense, values = (
            x.repeat(op.blocks, 0) for x in (block, thread, slot, dense, values)
        )
        ordered_until = watch.cluster_ordered_until[block, thread][:, None]
        block = _in_cluster(m, op, block, thread, slot, ranks)
    addresses = swizzled(dense, tensor.swizzle_bytes) + block[:, None] * watch.block_chunks * CHUNK_BYTES
    chunks = addresses[:, :: CHUNK_BYTES // itemsize] // CHUNK_BYTES
    watch.require_visible(op, np.append(chunks, block * watch.block_chunks + slot // 2))
    watch.require_unread(op, chunks, ordered_until)
    watch.require(
        watch.used_at[chunks] < ordered_until,
        op,
        "a copy overwrites shared memory that threads may still be using",
    )
    watch.being_written[chunks] = True

    def finish(blocks: Array) -> None:
        mine = blocks[block]
        watch.being_written[chunks[mine]] = False
        target.data[addresses[mine] // itemsize] = values[mine]
        target.mark_written(addresses[mine] // itemsize)
        np.subtract.at(watch.mbarriers[_BYTES], (block[mine], slot[mine]), values[0].nbytes)
        _end_phases(watch, block[mine], slot[mine])

    slots = np.full(m.chunk.blocks, -2)
    slots[block] = slot
    watch.tensor_copies.running.append(AsyncWork(slots >= 0, slots, finish))
