"""The counters, barriers and fences behind a SIMT kernel's pipelines and arrive-and-wait barriers.

The order of the steps has been proved, so nothing is checked here. A position in the ring is counted
modulo twice its stages. That is enough to give its stage and its mbarrier's phase, and it never overflows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from playground.ir import hardware, ops
from playground.ir.control import counting, when
from playground.ir.types import Ring, u32, u64
from playground.ir.values import Access, Value, Variable

from .block import SimtBlock
from .stage_copies import TileCopy
from .stage_layouts import StageLayouts

# A stage remembers this many bits of the number of its group of cp.async.
_GROUP_BITS = 4
_GROUP_MASK = (1 << _GROUP_BITS) - 1


class Engine(ABC):
    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring) -> None:
        self.block, self.b, self.layouts, self.ring, self.stages = block, block.b, layouts, ring, ring.stages
        self.copied, self.waited = block.counter(f"{ring}_copied"), block.counter(f"{ring}_waited")

    def advance(self, counter: Variable, position: Value) -> None:
        b = self.b
        following = b.select(b.apply("eq", position, 2 * self.stages - 1), 0, b.apply("add", position, 1))
        b.emit(ops.Assign, counter, following)

    def position(self, counter: Variable) -> Value:
        position = self.block.read(counter)
        position.name = "ring_position"
        return position

    def stage(self, position: Value) -> Value:
        return self.b.apply("floor_mod", position, self.stages)

    def copy(self, op: ops.PipelineCopy) -> None:
        position, tiles = self.position(self.copied), _tile_copies(self.block, self.layouts, op)
        starts = [self.layouts.start(buffer, position) for buffer in self.ring.buffers]
        self.fill(position, list(zip(tiles, starts, strict=True)))
        self.advance(self.copied, position)

    def wait(self, ticket: Value) -> None:
        self.b.emit(ops.Read, ticket, self.waited)
        self.await_stage(ticket)
        self.advance(self.waited, ticket)

    @abstractmethod
    def fill(self, position: Value, tiles: list[tuple[TileCopy, Value]]) -> None: ...

    @abstractmethod
    def await_stage(self, position: Value) -> None: ...

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def drain(self) -> None: ...


class ByThreads(Engine):
    """All threads copy. A block barrier in each wait says that the tile has come, and serves the releases
    before it too; a copy needs one of its own only if it follows a release directly."""

    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring, asynchronous: bool) -> None:
        super().__init__(block, layouts, ring)
        self.groups: Variable | None = None
        if asynchronous:
            block.commits = block.commits or block.counter("commits")
            block.most_groups += ring.stages
            self.groups = block.counter(f"{ring}_groups", u32 if ring.stages * _GROUP_BITS <= 32 else u64)

    def _shift(self, position: Value, groups: Variable) -> Value:
        return self.b.cast(self.b.apply("mul", self.stage(position), _GROUP_BITS), groups.dtype)

    def fill(self, position: Value, tiles: list[tuple[TileCopy, Value]]) -> None:
        b, block, groups = self.b, self.block, self.groups
        if self.ring in block.unsynced_releases:
            block.barrier()
        for tile, start in tiles:
            (tile.by_loads if groups is None or tile.why_no_vectors else tile.by_async_copies)(start)
        if groups is not None and block.commits is not None:
            b.emit(hardware.CommitCopies)
            number, shift = b.apply("add", block.read(block.commits), 1), self._shift(position, groups)
            b.emit(ops.Assign, block.commits, number)
            old = block.read(groups)
            change = b.apply("xor", b.apply("shr", old, shift), b.cast(number, groups.dtype))
            b.emit(
                ops.Assign,
                groups,
                b.apply("xor", old, b.apply("shl", b.apply("and", change, _GROUP_MASK), shift)),
            )

    def await_stage(self, position: Value) -> None:
        b, block, groups = self.b, self.block, self.groups
        if groups is not None and block.commits is not None:
            own = b.cast(b.apply("shr", block.read(groups), self._shift(position, groups)), u32)
            # Too low a count, which is all that the few bits can cause, only waits for more than is needed.
            later = b.apply("and", b.apply("sub", block.read(block.commits), own), _GROUP_MASK)
            later.name = "later_groups"
            self._wait_for_all_but(later, min(block.most_groups - 1, _GROUP_MASK))
        block.barrier()

    def _wait_for_all_but(self, later: Value, most: int) -> None:
        """The instruction takes only a constant."""
        b = self.b
        if not most:
            b.emit(hardware.WaitCopies, 0)
            return
        with b.inside([]) as fewer:
            self._wait_for_all_but(later, most - 1)
        b.emit(ops.If, b.apply("ge", later, most), [hardware.WaitCopies(most, span=b.span)], fewer)

    def release(self) -> None:
        self.block.unsynced_releases |= {self.ring}

    def drain(self) -> None:
        b, block = self.b, self.block
        copied = block.read(self.copied)
        if self.groups is not None:
            with when(b, b.apply("ne", copied, block.read(self.waited))):
                b.emit(hardware.WaitCopies, 0)
        b.emit(ops.Assign, self.waited, copied)
        self.release()


class ByTma(Engine):
    """The first thread drives TMA. Each stage has two mbarriers, which say that it is full
    and that it is free, so no warp waits for another unless the ring has come round."""

    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring) -> None:
        super().__init__(block, layouts, ring)
        self.released = block.counter(f"{ring}_released")
        self.mbarriers = block.mbarriers(f"{ring}_mbarriers", [1] * ring.stages + [block.warps] * ring.stages)
        self.b.emit(hardware.AwaitAtExit, self.mbarriers, ring.stages, self.copied)

    def full(self, position: Value) -> Access:
        return self.block.at(self.mbarriers, self.stage(position))

    def free(self, position: Value) -> Access:
        return self.block.at(self.mbarriers, self.b.plus(self.stage(position), self.stages))

    def _await(self, mbarrier: Access, parity: Value) -> None:
        self.b.emit(hardware.WaitBarrier, mbarrier, self.b.cast(parity, u32), stoppable=True)

    def fill(self, position: Value, tiles: list[tuple[TileCopy, Value]]) -> None:
        b = self.b
        with when(b, b.apply("eq", self.block.thread, 0)):
            # On a new mbarrier, the phase before the first counts as ended.
            self._await(self.free(position), b.apply("lt", position, self.stages))
            full = self.full(position)
            b.emit(hardware.Arrive, full, sum(tile.nbytes for tile, _ in tiles))
            for tile, start in tiles:
                tile.by_tma(start, full)
        self.block.sync_warp()

    def await_stage(self, position: Value) -> None:
        self._await(self.full(position), self.b.apply("ge", position, self.stages))

    def release(self) -> None:
        position = self.position(self.released)
        self.block.arrive_for_warp(self.free(position))
        self.advance(self.released, position)

    def drain(self) -> None:
        b, block = self.b, self.block
        copied = block.read(self.copied)
        ahead = b.apply("sub", b.apply("add", copied, 2 * self.stages), block.read(self.released))
        taken = b.apply("floor_mod", ahead, 2 * self.stages)
        with (
            counting(b, "stage_to_drain", b.cast(self.stages, u32)) as number,
            when(b, b.apply("lt", number, taken)),
        ):
            self.await_stage(self.position(self.released))
            self.release()
        b.emit(ops.Assign, self.waited, copied)


def _tile_copies(block: SimtBlock, layouts: StageLayouts, op: ops.PipelineCopy) -> list[TileCopy]:
    pairs = zip(op.windows, op.pipeline.buffers, strict=True)
    return [TileCopy(block, window, layouts.layouts[buffer]) for window, buffer in pairs]


def engine_for(block: SimtBlock, layouts: StageLayouts, ring: Ring) -> Engine:
    """The fastest that the chip and all the ring's arrays allow."""
    copies = [op for op in block.program.all_ops if isinstance(op, ops.PipelineCopy) and op.pipeline is ring]
    tiles = [tile for op in copies for tile in _tile_copies(block, layouts, op)]
    capability = block.target.capability
    for tile in tiles:
        if tile.why_no_vectors:
            block.note(
                f"{tile.view.name} is copied element by element, with no overlap: {tile.why_no_vectors}"
            )
        elif capability == 90 and tile.why_no_tma:
            block.note(f"{tile.view.name} is copied by cp.async and not by TMA: {tile.why_no_tma}")
    if capability == 90 and tiles and not any(tile.why_no_vectors or tile.why_no_tma for tile in tiles):
        return ByTma(block, layouts, ring)
    return ByThreads(
        block, layouts, ring, capability >= 80 and not all(tile.why_no_vectors for tile in tiles)
    )


class SplitBarrier:
    """An mbarrier at which each warp arrives once. sm_75 has none, so there the wait is a whole barrier."""

    def __init__(self, block: SimtBlock, declared: ops.SplitBarrier) -> None:
        self.block, self.mbarrier = block, None
        if block.target.capability >= 80:
            self.mbarrier = block.at(block.mbarriers(declared.name, [block.warps]), 0)
            self.parity = block.counter(f"{declared}_parity")

    def arrive(self) -> None:
        if self.mbarrier is not None:
            self.block.arrive_for_warp(self.mbarrier)

    def wait(self) -> None:
        block, b = self.block, self.block.b
        if self.mbarrier is None:
            block.barrier()
            return
        parity = block.read(self.parity)
        b.emit(hardware.WaitBarrier, self.mbarrier, parity, stoppable=True)
        b.emit(ops.Assign, self.parity, b.apply("xor", parity, 1))
