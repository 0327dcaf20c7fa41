"""The counters, barriers and fences behind a SIMT kernel's pipelines and arrive-and-wait barriers.

The order of the steps has been proved, so nothing is checked here. A ring's turns are counted modulo
twice its stages: that gives a turn's stage and its phase, and never wraps wrongly.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from playground.ir import hardware, ops
from playground.ir.control import counting, when
from playground.ir.types import Ring, u32, u64
from playground.ir.values import Access, Value, Variable

from .stage_copies import TileCopy
from .stage_layouts import StageLayouts
from .workshop import Workshop

# A stage remembers this many bits of the number of its group of cp.async.
_GROUP_BITS = 4
_GROUP_MASK = (1 << _GROUP_BITS) - 1


class Engine(ABC):
    def __init__(self, shop: Workshop, layouts: StageLayouts, ring: Ring) -> None:
        self.shop, self.b, self.layouts, self.ring, self.stages = shop, shop.b, layouts, ring, ring.stages
        self.copied, self.waited = shop.counter(f"{ring}_copied"), shop.counter(f"{ring}_waited")

    def advance(self, counter: Variable, turn: Value) -> None:
        b = self.b
        following = b.select(b.apply("eq", turn, 2 * self.stages - 1), 0, b.apply("add", turn, 1))
        b.emit(ops.Assign, counter, following)

    def turn(self, counter: Variable) -> Value:
        turn = self.shop.read(counter)
        turn.name = "ring_turn"
        return turn

    def stage(self, turn: Value) -> Value:
        return self.b.apply("floor_mod", turn, self.stages)

    def copy(self, op: ops.PipelineCopy) -> None:
        turn, tiles = self.turn(self.copied), _tile_copies(self.shop, self.layouts, op)
        starts = [self.layouts.start(buffer, turn) for buffer in self.ring.buffers]
        self.fill(turn, list(zip(tiles, starts, strict=True)))
        self.advance(self.copied, turn)

    def wait(self, ticket: Value) -> None:
        self.b.emit(ops.Read, ticket, self.waited)
        self.await_turn(ticket)
        self.advance(self.waited, ticket)

    @abstractmethod
    def fill(self, turn: Value, tiles: list[tuple[TileCopy, Value]]) -> None: ...

    @abstractmethod
    def await_turn(self, turn: Value) -> None: ...

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def drain(self) -> None: ...


class ByThreads(Engine):
    """All threads copy. A block barrier in each wait says that the tile has come, and serves the releases
    before it too; a copy needs one of its own only if it follows a release directly."""

    def __init__(self, shop: Workshop, layouts: StageLayouts, ring: Ring, asynchronous: bool) -> None:
        super().__init__(shop, layouts, ring)
        self.groups: Variable | None = None
        if asynchronous:
            shop.commits = shop.commits or shop.counter("commits")
            shop.most_groups += ring.stages
            self.groups = shop.counter(f"{ring}_groups", u32 if ring.stages * _GROUP_BITS <= 32 else u64)

    def _shift(self, turn: Value, groups: Variable) -> Value:
        return self.b.cast(self.b.apply("mul", self.stage(turn), _GROUP_BITS), groups.dtype)

    def fill(self, turn: Value, tiles: list[tuple[TileCopy, Value]]) -> None:
        b, shop, groups = self.b, self.shop, self.groups
        if self.ring in shop.unmet:
            shop.barrier()
        for tile, start in tiles:
            (tile.by_loads if groups is None or tile.why_no_vectors else tile.by_async_copies)(start)
        if groups is not None and shop.commits is not None:
            b.emit(hardware.CommitCopies)
            number, shift = b.apply("add", shop.read(shop.commits), 1), self._shift(turn, groups)
            b.emit(ops.Assign, shop.commits, number)
            old = shop.read(groups)
            change = b.apply("xor", b.apply("shr", old, shift), b.cast(number, groups.dtype))
            b.emit(
                ops.Assign,
                groups,
                b.apply("xor", old, b.apply("shl", b.apply("and", change, _GROUP_MASK), shift)),
            )

    def await_turn(self, turn: Value) -> None:
        b, shop, groups = self.b, self.shop, self.groups
        if groups is not None and shop.commits is not None:
            own = b.cast(b.apply("shr", shop.read(groups), self._shift(turn, groups)), u32)
            # Too low a count, which is all that the few bits can cause, only waits for more than is needed.
            later = b.apply("and", b.apply("sub", shop.read(shop.commits), own), _GROUP_MASK)
            later.name = "later_groups"
            self._wait_for_all_but(later, min(shop.most_groups - 1, _GROUP_MASK))
        shop.barrier()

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
        self.shop.unmet |= {self.ring}

    def drain(self) -> None:
        b, shop = self.b, self.shop
        copied = shop.read(self.copied)
        if self.groups is not None:
            with when(b, b.apply("ne", copied, shop.read(self.waited))):
                b.emit(hardware.WaitCopies, 0)
        b.emit(ops.Assign, self.waited, copied)
        self.release()


class ByCopyEngine(Engine):
    """The first thread drives the copy engine. Each stage has two mbarriers, which say that it is full
    and that it is free, so no warp waits for another unless the ring has come round."""

    def __init__(self, shop: Workshop, layouts: StageLayouts, ring: Ring) -> None:
        super().__init__(shop, layouts, ring)
        self.released = shop.counter(f"{ring}_released")
        self.mbarriers = shop.mbarriers(f"{ring}_mbarriers", [1] * ring.stages + [shop.warps] * ring.stages)
        self.b.emit(hardware.AwaitAtExit, self.mbarriers, ring.stages, self.copied)

    def full(self, turn: Value) -> Access:
        return self.shop.at(self.mbarriers, self.stage(turn))

    def free(self, turn: Value) -> Access:
        return self.shop.at(self.mbarriers, self.b.plus(self.stage(turn), self.stages))

    def _await(self, mbarrier: Access, parity: Value) -> None:
        self.b.emit(hardware.WaitBarrier, mbarrier, self.b.cast(parity, u32), stoppable=True)

    def fill(self, turn: Value, tiles: list[tuple[TileCopy, Value]]) -> None:
        b = self.b
        with when(b, b.apply("eq", self.shop.thread, 0)):
            # On a new mbarrier, the phase before the first counts as ended.
            self._await(self.free(turn), b.apply("lt", turn, self.stages))
            full = self.full(turn)
            b.emit(hardware.Arrive, full, sum(tile.nbytes for tile, _ in tiles))
            for tile, start in tiles:
                tile.by_engine(start, full)
        self.shop.meet_warp()

    def await_turn(self, turn: Value) -> None:
        self._await(self.full(turn), self.b.apply("ge", turn, self.stages))

    def release(self) -> None:
        turn = self.turn(self.released)
        self.shop.arrive_for_warp(self.free(turn))
        self.advance(self.released, turn)

    def drain(self) -> None:
        b, shop = self.b, self.shop
        copied = shop.read(self.copied)
        ahead = b.apply("sub", b.apply("add", copied, 2 * self.stages), shop.read(self.released))
        taken = b.apply("floor_mod", ahead, 2 * self.stages)
        with (
            counting(b, "stage_to_drain", b.cast(self.stages, u32)) as number,
            when(b, b.apply("lt", number, taken)),
        ):
            self.await_turn(self.turn(self.released))
            self.release()
        b.emit(ops.Assign, self.waited, copied)


def _tile_copies(shop: Workshop, layouts: StageLayouts, op: ops.PipelineCopy) -> list[TileCopy]:
    pairs = zip(op.windows, op.pipeline.buffers, strict=True)
    return [TileCopy(shop, window, layouts.layouts[buffer]) for window, buffer in pairs]


def engine_for(shop: Workshop, layouts: StageLayouts, ring: Ring) -> Engine:
    """The fastest that the chip and all the ring's arrays allow."""
    copies = [op for op in shop.program.all_ops if isinstance(op, ops.PipelineCopy) and op.pipeline is ring]
    tiles = [tile for op in copies for tile in _tile_copies(shop, layouts, op)]
    capability = shop.target.capability
    for tile in tiles:
        if tile.why_no_vectors:
            shop.note(
                f"{tile.view.name} is copied element by element, with no overlap: {tile.why_no_vectors}"
            )
        elif capability == 90 and tile.why_no_engine:
            shop.note(f"{tile.view.name} is copied by cp.async and not by TMA: {tile.why_no_engine}")
    if capability == 90 and tiles and not any(tile.why_no_vectors or tile.why_no_engine for tile in tiles):
        return ByCopyEngine(shop, layouts, ring)
    return ByThreads(shop, layouts, ring, capability >= 80 and not all(tile.why_no_vectors for tile in tiles))


class SplitBarrier:
    """An mbarrier at which each warp arrives once. sm_75 has none, so there the wait is a whole barrier."""

    def __init__(self, shop: Workshop, declared: ops.SplitBarrier) -> None:
        self.shop, self.mbarrier = shop, None
        if shop.target.capability >= 80:
            self.mbarrier = shop.at(shop.mbarriers(declared.name, [shop.warps]), 0)
            self.parity = shop.counter(f"{declared}_parity")

    def arrive(self) -> None:
        if self.mbarrier is not None:
            self.shop.arrive_for_warp(self.mbarrier)

    def wait(self) -> None:
        shop, b = self.shop, self.shop.b
        if self.mbarrier is None:
            shop.barrier()
            return
        parity = shop.read(self.parity)
        b.emit(hardware.WaitBarrier, self.mbarrier, parity, stoppable=True)
        b.emit(ops.Assign, self.parity, b.apply("xor", parity, 1))
