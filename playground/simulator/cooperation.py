"""Handlers for barriers, shuffles, votes and collectives, modelled on the PTX manual."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from playground.analysis.divergence import group_of
from playground.diagnostics import RaceError
from playground.ir import ops
from playground.ir.elementwise import meaning
from playground.ir.numerics import first_set, unsigned
from playground.ir.types import WARP_SIZE, Array, Shape

from . import convergence, explain
from .lanes import ALL, element_at, first_true, simplified
from .machine import Machine, handles
from .specialisation import sync_with_other_side

_FULL_MASK = np.full((1, 1), 0xFFFFFFFF, np.uint32)


def _lanes(m: Machine, op: Any) -> Array:
    return m[op.lanes] if hasattr(op, "lanes") else _FULL_MASK


def _kept_waiting(m: Machine, op: ops.Op) -> Array:
    """The active threads that need a live thread which is somewhere else."""
    absent, group = m.live & ~m.active, group_of(op)
    if group == "warp":
        return np.asarray(m.active & (m.chunk.ballot(absent) & _lanes(m, op) != 0))
    return np.asarray(m.active & absent.any(axis=1 if group == "block" else None, keepdims=True))


def _divergence(m: Machine, op: ops.Op, waiting: Array) -> RaceError:
    chunk, group = m.chunk, group_of(op)
    block, thread = position = first_true(waiting)
    members = np.broadcast_to(m.live, chunk.shape)
    if group != "grid":
        members = members & (chunk.block == block)
    if group == "warp":
        named = chunk.lane_bit & element_at(_lanes(m, op), position) != 0
        members = members & named & (chunk.thread // WARP_SIZE == thread // WARP_SIZE)
    absent = first_true(members & ~m.active)
    counts = int(np.count_nonzero(members & m.active)), int(np.count_nonzero(members))
    error = explain.divergence(op, (m.who(position), m.who(absent)), counts, _fork(m, op, position, absent))
    if isinstance(op, ops.Convergent):
        error = convergence.reworded(op, error)
    threads = int(chunk.ids[position]), int(chunk.ids[absent])
    return m.simulation.history.report_divergence(
        error, op, threads, members[block], (members & m.active)[block]
    )


def _fork(m: Machine, op: ops.Op, present: Shape, absent: Shape) -> ops.Op | None:
    """The branch or loop around `op` at which two threads diverged."""
    places = [at for queue in (m.ready, m.parked) for at, mask in queue.items() if element_at(mask, absent)]
    ends = {loop.op: loop.end.position for loop in m.simulation.code.loops}
    for outer in reversed([*m.simulation.program.dependence.around(op)]):
        if isinstance(outer, ops.For | ops.Loop) and any(at >= ends[outer] for at in places):
            return outer
        if isinstance(outer, ops.If) and len({m.lookup(at)(outer.condition) for at in (present, absent)}) > 1:
            return outer
    return None


def _require_equal_masks(m: Machine, op: ops.Op) -> None:
    chunk, lanes = m.chunk, _lanes(m, op)
    if lanes.shape[1] == 1:
        return
    if not (m.active & (lanes != chunk.per_warp(np.bitwise_or, np.where(m.active, lanes, 0)))).any():
        return
    other_masks = chunk.ballot(m.active) & lanes & ~_lanes_alike(m, lanes)
    if (clash := m.active & (other_masks != 0)).any():
        block, thread = at = first_true(clash)
        other = block, thread - thread % WARP_SIZE + int(element_at(first_set(other_masks), at)) - 1
        masks = int(element_at(lanes, at)), int(element_at(lanes, other))
        m.refuse(op, lambda: explain.unequal_masks(op, (m.who(at), m.who(other)), masks))


def _end_skippers(m: Machine, op: ops.GridBarrier) -> None:
    """Numba's own manual has a kernel whose idle threads skip a grid barrier and run off its end.

    Our grid barrier never waits for a thread that has ended, so that gets only a warning.
    """
    simulation, last = m.simulation, len(m.simulation.code.steps) - 1
    if list(m.ready) == [last] and not m.parked:
        error = _divergence(m, op, m.active)
        if simulation.findings.add((op.span, RaceError), lambda: error):
            simulation.findings.races.append(error)
            if op.unsafe is None:
                simulation.findings.refusable_races.append(error)
        m.live = m.live & ~m.ready.pop(last)


def converging(*kinds: type) -> Callable[[Callable[[Machine, Any], None]], object]:
    """Registers the handler of an op that the threads of a group must all reach."""

    def register(handler: Callable[[Machine, Any], None]) -> object:
        @handles(*kinds)
        @wraps(handler)
        def arrive(m: Machine, op: ops.Op) -> bool:
            if m.position in m.parked:
                m.active = simplified(m.active | m.parked.pop(m.position))
            if m.is_split and group_of(op) == "block":
                return sync_with_other_side(m, op, handler)
            if isinstance(op, ops.GridBarrier):
                _end_skippers(m, op)
            if m.active is not ALL and (waiting := _kept_waiting(m, op)).any():
                if m.out_of_step and not m.stuck:
                    # The others may only be held up in a loop that waits for a lock.
                    m.send(waiting, m.position, m.parked)
                    m.active = m.active & ~waiting
                    if not m.active.any():
                        return m.switch()
                else:
                    m.refuse(op, lambda: _divergence(m, op, waiting))
            if isinstance(op, ops.Convergent):
                convergence.require_convergence(m, op)
            _require_equal_masks(m, op)
            m.advanced, m.stuck = True, False
            handler(m, op)
            return False

        return arrive

    return register


def _pass_barrier(m: Machine, op: ops.Op) -> None:
    m.simulation.ordering.pass_block_barrier(m.active, m.live)
    if m.asynchrony is not None:
        m.asynchrony.pass_barrier(m.active)


@converging(ops.Barrier)
def _barrier(m: Machine, op: ops.Barrier) -> None:
    _pass_barrier(m, op)
    if op.joins_cluster and m.asynchrony is not None:
        m.asynchrony.pass_cluster_barrier(op, m.active, m.simulation.program.cluster)


@converging(ops.BarrierVote)
def _barrier_vote(m: Machine, op: ops.BarrierVote) -> None:
    _pass_barrier(m, op)
    counted = m.active & (~m[op.predicate] if op.mode == "and" else m[op.predicate])
    count = m.chunk.across(counted).sum(axis=1, keepdims=True)
    m[op.result] = {"count": count, "and": count == 0, "or": count != 0}[op.mode].astype(np.int32)


@converging(ops.GridBarrier)
def _grid_barrier(m: Machine, op: ops.GridBarrier) -> None:
    m.simulation.ordering.pass_grid_barrier()


@converging(ops.WarpBarrier)
def _warp_barrier(m: Machine, op: ops.WarpBarrier) -> None:
    m.simulation.ordering.pass_warp_barrier(m.active, m[op.lanes])


@handles(ops.Fence)
def _fence(m: Machine, op: ops.Fence) -> None:
    m.simulation.ordering.fence(m.active, op.scope)


@handles(ops.ActiveLanes)
def _active_lanes(m: Machine, op: ops.ActiveLanes) -> None:
    m[op.result] = m.chunk.ballot(m.active)


@handles(ops.Clock)
def _clock(m: Machine, op: ops.Clock) -> None:
    """The simulator has no time. Its clock speeds up as it is read, so that a loop which waits soon ends."""
    simulation = m.simulation
    simulation.time += min(simulation.time // 8 + 1, 1 << 24)
    simulation.changes += 1
    m[op.result] = np.full((1, 1), simulation.time, np.uint64)


@converging(ops.Vote)
def _vote(m: Machine, op: ops.Vote) -> None:
    m[op.result] = m.chunk.ballot(m.active & m[op.predicate]) & m[op.lanes]


def _from_lane(m: Machine, values: Array, lane: Array) -> Array:
    chunk = m.chunk
    source = np.minimum(chunk.thread - chunk.lane + lane, chunk.block_threads - 1)
    return np.take_along_axis(chunk.across(values), source, axis=1)


def _lanes_alike(m: Machine, bits: Array) -> Array:
    """For each thread, the mask of the lanes that hold the same bits."""
    alike = np.zeros((1, 1), np.uint32)
    for lane in range(WARP_SIZE):
        alike = alike | (_from_lane(m, bits, np.full((1, 1), lane)) == bits).astype(np.uint32) << lane
    return alike


@converging(ops.Match)
def _match(m: Machine, op: ops.Match) -> None:
    m[op.result] = _lanes_alike(m, unsigned(m[op.value])) & m.chunk.ballot(m.active) & m[op.lanes]


@converging(ops.Shuffle)
def _shuffle(m: Machine, op: ops.Shuffle) -> None:
    lane, selector = m.chunk.lane, m[op.selector] & (WARP_SIZE - 1)
    first = lane & -op.width
    wanted = {
        "index": first + (selector & (op.width - 1)),
        "up": lane - selector,
        "down": lane + selector,
        "xor": lane ^ selector,
    }[op.mode]
    # A lane whose source lies beyond its segment keeps its own value.
    source = np.where(wanted >= first if op.mode == "up" else wanted < first + op.width, wanted, lane)
    m[op.result] = _from_lane(m, m[op.value], source)
    missing = (m.chunk.ballot(m.active) & m[op.lanes]) >> source & 1 == 0
    origin: ops.Op = op
    if (inherited := m.undefined.get(op.value)) is not None:
        origin = op if (missing & m.active).any() else inherited.origin
        missing = missing | _from_lane(m, inherited.mask, source)
    m.mark_undefined(op.result, missing, origin)


@converging(ops.Collective)
def _collective(m: Machine, op: ops.Collective) -> None:
    chunk, dtype = m.chunk, op.result.dtype
    if op.group == "block":
        m.simulation.ordering.pass_block_barrier(m.active, m.live)
    combine, identity = meaning(op.combine, dtype, dtype), m[op.identity]
    rank = chunk.lane if op.group == "warp" else chunk.thread
    size = WARP_SIZE if op.group == "warp" else chunk.block_threads

    def shifted(values: Array, distance: int) -> Array:
        return np.where(rank >= distance, np.roll(values, distance, axis=1), identity)

    scanned = chunk.across(np.where(m.active, m[op.value], identity))
    for power in range((size - 1).bit_length()):
        scanned = combine(shifted(scanned, 1 << power), scanned)
    if op.mode == "reduce":
        scanned = scanned[:, np.minimum(chunk.thread - rank + size, chunk.block_threads)[0] - 1]
    m[op.result] = shifted(scanned, 1) if op.mode == "exclusive" else scanned
