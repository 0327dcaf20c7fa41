"""Puts a barrier wherever a block's threads would otherwise race on memory that they share, and a
proxy fence wherever TMA or wgmma follows a thread's own write."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from playground.ir import hardware, ops
from playground.ir.types import Buffer
from playground.ir.walk import regions, view_of, walk, writes

from .allocation import mbarriers_of, scratch_buffers
from .registers import Owners

_OTHER_PROXY = (hardware.TmaCopy, hardware.Wgmma)


class _BufferUse(NamedTuple):
    buffer: Buffer
    is_write: bool
    other_proxy: bool
    owner: Hashable | None


class _Unordered(NamedTuple):
    # The uses that are not yet behind a barrier, and the writes that are not yet behind a proxy fence.
    pending: frozenset[_BufferUse] = frozenset()
    unfenced: frozenset[_BufferUse] = frozenset()
    # The copies outside any pipeline that have not been waited for.
    copying: frozenset[_BufferUse] = frozenset()
    # A pipeline's cp.async and any wgmma. A barrier does not end them, so they count again at their wait.
    fetching: frozenset[_BufferUse] = frozenset()
    multiplying: frozenset[_BufferUse] = frozenset()

    def __or__(self, other: _Unordered) -> _Unordered:
        return _Unordered(*map(frozenset.union, self, other))

    def after(self, op: ops.Op, uses: list[_BufferUse]) -> _Unordered:
        own_writes = frozenset(use for use in uses if use.is_write and not use.other_proxy)
        copies = own_writes if isinstance(op, hardware.CopyAsync) else frozenset()
        fetches = frozenset(use for use in copies if use.owner is not None)
        matmuls = frozenset(uses if isinstance(op, hardware.Wgmma) else ())
        return self | _Unordered(frozenset(uses), own_writes, copies - fetches, fetches, matmuls)


def insert_barriers(body: ops.Region, owners: Owners) -> None:
    _Inserter(owners, mbarriers_of(body)).region(body, _Unordered())


def _overlap(a: Buffer, b: Buffer) -> bool:
    if a.scratch_offset is None or b.scratch_offset is None:
        return a is b
    return a.scratch_offset < b.scratch_offset + b.nbytes and b.scratch_offset < a.scratch_offset + a.nbytes


def _collide(earlier: _BufferUse, later: _BufferUse) -> bool:
    ordered = earlier.owner is not None and earlier.owner == later.owner and earlier.buffer is later.buffer
    return (earlier.is_write or later.is_write) and not ordered and _overlap(earlier.buffer, later.buffer)


class _Inserter:
    def __init__(self, owners: Owners, mbarriers: set[Buffer]) -> None:
        self.owners, self.mbarriers = owners, mbarriers
        # The state when a jump to each target was taken.
        self.jumps: dict[ops.JumpTarget, _Unordered] = {}

    def uses(self, op: ops.Op) -> list[_BufferUse]:
        if view := view_of(op):
            buffers = list(view.buffers)
        else:
            # mbarriers order themselves.
            buffers = [buffer for buffer in scratch_buffers(op) if buffer not in self.mbarriers]
        is_write = writes(op) or isinstance(op, hardware.CopyAsync | hardware.TmaCopy)
        other_proxy = isinstance(op, _OTHER_PROXY)
        return [
            _BufferUse(buffer, is_write, other_proxy, self.owners.get((op, buffer))) for buffer in buffers
        ]

    def protect(
        self, region: ops.Region, op: ops.Op, uses: list[_BufferUse], state: _Unordered
    ) -> _Unordered:
        """Adds what must come before `uses`."""
        fence = any(use.other_proxy and _collide(write, use) for write in state.unfenced for use in uses)
        wait = any(_collide(copy, use) for copy in state.copying for use in uses)
        if not (
            fence or wait or any(_collide(earlier, later) for earlier in state.pending for later in uses)
        ):
            return state
        # Nothing may come between a wgmma and its fence.
        at = len(region)
        while at and isinstance(region[at - 1], hardware.WgmmaFence | hardware.Wgmma):
            at -= 1
        needed: ops.Region = [hardware.WaitCopies(0, span=op.span)] if wait else []
        if fence:
            needed.append(hardware.ProxyFence(span=op.span))
        region[at:at] = [*needed, ops.Barrier(span=op.span)]
        copying = frozenset() if wait else state.copying
        unfenced = copying if fence else state.unfenced
        return state._replace(pending=frozenset(), unfenced=unfenced, copying=copying)

    def region(self, region: ops.Region, state: _Unordered) -> _Unordered:
        original, region[:] = list(region), []
        for op in original:
            if isinstance(op, ops.Pure) and not scratch_buffers(op):
                pass
            elif isinstance(op, ops.Barrier):
                state = state._replace(pending=frozenset())
            elif isinstance(op, hardware.WaitCopies) and op.pending == 0:
                landed = state.copying | state.fetching
                state = _Unordered(
                    state.pending | landed, state.unfenced | landed, multiplying=state.multiplying
                )
            elif isinstance(op, hardware.WgmmaWait) and op.pending == 0:
                state = state._replace(pending=state.pending | state.multiplying, multiplying=frozenset())
            elif isinstance(op, hardware.ProxyFence):
                state = state._replace(unfenced=state.copying)
            elif isinstance(op, ops.Break | ops.Continue):
                self.jumps[op.target] = self.jumps.get(op.target, _Unordered()) | state
            elif isinstance(op, ops.For | ops.Loop):
                # What was filled before a loop needs one barrier before it, and not one in each iteration.
                reads = [use for inner in walk(op.body) for use in self.uses(inner) if not use.is_write]
                filled = {use.buffer for use in state.pending | state.unfenced if use.is_write}
                if (op, None) in self.owners:
                    filled.clear()
                state = self.protect(region, op, [use for use in reads if use.buffer in filled], state)
                state = self.repeated(op, state)
            elif isinstance(op, ops.Block):
                state = self.region(op.body, state) | self.jumps.get(op.target, _Unordered())
            elif isinstance(op, ops.If) and (op, None) not in self.owners:
                then, otherwise = (self.region(arm, state) for arm in regions(op))
                state = then | otherwise
            else:
                # Only some threads enter an If that has an owner, so a barrier cannot go inside it.
                uses = [use for inner in walk([op]) for use in self.uses(inner)]
                state = self.protect(region, op, uses, state).after(op, uses)
            region.append(op)
        return state

    def repeated(self, op: ops.For | ops.Loop, state: _Unordered) -> _Unordered:
        while True:
            after = state | self.region(op.body, state) | self.jumps.get(op.target, _Unordered())
            if after == state:
                return after
            state = after
