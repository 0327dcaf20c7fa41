"""The counters, barriers and fences behind a SIMT kernel's pipelines and arrive-and-wait barriers.

The order of the steps has been proved, so nothing is checked here. A position in the ring is counted
modulo twice its stages. That is enough to give its stage and its mbarrier's phase, and it never overflows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import hardware, ops
from playground.ir.control import counting, when
from playground.ir.targets import Feature
from playground.ir.types import Ring, u32, u64
from playground.ir.values import Value, Variable

from ..copies.mbarriers import StageBarriers
from ..copies.tile_copies import TileCopy
from .block import SimtBlock
from .stage_layouts import StageLayouts

# A stage remembers this many bits of the number of its group of cp.async.
_GROUP_BITS = 4
_GROUP_MASK = (1 << _GROUP_BITS) - 1


class LoweredRing(ABC):
    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring) -> None:
        self.block, self.b, self.layouts, self.ring, self.stages = block, block.b, layouts, ring, ring.stages
        self.copied, self.waited = block.b.zeroed(f"{ring}_copied"), block.b.zeroed(f"{ring}_waited")

    def advance(self, counter: Variable, position: Value) -> None:
        b = self.b
        following = b.select(b.apply("eq", position, 2 * self.stages - 1), 0, b.apply("add", position, 1))
        b.emit(ops.Assign, counter, following)

    def position(self, counter: Variable) -> Value:
        return self.b.named("ring_position", self.b.read(counter))

    def stage(self, position: Value) -> Value:
        return self.b.apply("floor_mod", position, self.stages)

    def copy(self, op: ops.PipelineCopy) -> None:
        position = self.position(self.copied)
        self.fill(position, _tile_copies(self.block, self.layouts, op, position))
        self.advance(self.copied, position)

    def wait(self, ticket: Value) -> None:
        self.b.emit(ops.Read, ticket, self.waited)
        self.await_stage(ticket)
        self.advance(self.waited, ticket)

    @abstractmethod
    def fill(self, position: Value, copies: list[TileCopy]) -> None: ...

    @abstractmethod
    def await_stage(self, position: Value) -> None: ...

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def drain(self) -> None: ...


class ByThreads(LoweredRing):
    """All threads copy. Each wait has a block barrier, which says that the tile has come. It also completes
    the releases before it, so a copy needs its own barrier only if it directly follows a release."""

    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring, asynchronous: bool) -> None:
        super().__init__(block, layouts, ring)
        self.groups: Variable | None = None
        if asynchronous:
            block.commits = block.commits or block.b.zeroed("commits")
            block.most_groups += ring.stages
            self.groups = block.b.zeroed(f"{ring}_groups", u32 if ring.stages * _GROUP_BITS <= 32 else u64)

    def _shift(self, position: Value, groups: Variable) -> Value:
        return self.b.cast(self.b.apply("mul", self.stage(position), _GROUP_BITS), groups.dtype)

    def fill(self, position: Value, copies: list[TileCopy]) -> None:
        b, block, groups = self.b, self.block, self.groups
        if self.ring in block.unsynced_releases:
            block.barrier()
        for copy in copies:
            if _why_no_vectors(block, copy):
                copy.by_registers(1)
            elif groups is None:
                copy.by_registers(VECTOR_BYTES // copy.tile.itemsize)
            else:
                copy.by_cp_async()
        if groups is not None and block.commits is not None:
            b.emit(hardware.CommitCopies)
            number, shift = b.apply("add", b.read(block.commits), 1), self._shift(position, groups)
            b.emit(ops.Assign, block.commits, number)
            old = b.read(groups)
            difference = b.apply("xor", b.apply("shr", old, shift), b.cast(number, groups.dtype))
            change = b.apply("shl", b.apply("and", difference, _GROUP_MASK), shift)
            b.emit(ops.Assign, groups, b.apply("xor", old, change))

    def await_stage(self, position: Value) -> None:
        b, block, groups = self.b, self.block, self.groups
        if groups is not None and block.commits is not None:
            own = b.cast(b.apply("shr", b.read(groups), self._shift(position, groups)), u32)
            # Too low a count, which is all that the few bits can cause, only waits for more than is needed.
            later = b.apply("and", b.apply("sub", b.read(block.commits), own), _GROUP_MASK)
            self._wait_for_all_but(b.named("later_groups", later), min(block.most_groups - 1, _GROUP_MASK))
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
        b = self.b
        copied = b.read(self.copied)
        if self.groups is not None:
            with when(b, b.apply("ne", copied, b.read(self.waited))):
                b.emit(hardware.WaitCopies, 0)
        b.emit(ops.Assign, self.waited, copied)
        self.release()


class ByTma(LoweredRing):
    """The block's first thread starts the copies."""

    def __init__(self, block: SimtBlock, layouts: StageLayouts, ring: Ring) -> None:
        super().__init__(block, layouts, ring)
        self.released = block.b.zeroed(f"{ring}_released")
        memory = block.mbarriers(f"{ring}_mbarriers", 2 * ring.stages)
        self.barriers = StageBarriers(block, memory, ring.stages)
        with self.b.inside(block.initialisations):
            self.barriers.initialise()
        self.b.emit(hardware.AwaitAtExit, memory, ring.stages, self.copied)

    def fill(self, position: Value, copies: list[TileCopy]) -> None:
        with when(self.b, self.b.apply("eq", self.block.thread, 0)):
            full = self.barriers.acquire(position, sum(copy.tile.nbytes for copy in copies))
            for copy in copies:
                copy.by_tma(full)
        self.block.sync_warp()

    def await_stage(self, position: Value) -> None:
        self.barriers.wait_until_full(position)

    def release(self) -> None:
        position = self.position(self.released)
        with self.block.once_a_warp():
            self.barriers.release(position)
        self.advance(self.released, position)

    def drain(self) -> None:
        b = self.b
        copied = b.read(self.copied)
        ahead = b.apply("sub", b.apply("add", copied, 2 * self.stages), b.read(self.released))
        taken = b.apply("floor_mod", ahead, 2 * self.stages)
        with (
            counting(b, "stage_to_drain", b.cast(self.stages, u32)) as number,
            when(b, b.apply("lt", number, taken)),
        ):
            self.await_stage(self.position(self.released))
            self.release()
        b.emit(ops.Assign, self.waited, copied)


def _tile_copies(
    block: SimtBlock, layouts: StageLayouts, op: ops.PipelineCopy, position: Value
) -> list[TileCopy]:
    pairs = zip(op.windows, op.pipeline.buffers, strict=True)
    return [TileCopy(block, window, layouts.stage(buffer, position)) for window, buffer in pairs]


def _why_no_vectors(block: SimtBlock, copy: TileCopy) -> str:
    view, inner, vector = copy.window.view, copy.tile.inner, VECTOR_BYTES // copy.tile.itemsize
    if len(view.buffers) > 1:
        return "the array is chosen at run time"
    if view.strides[inner].constant != 1:
        return "none of the tile's axes is contiguous in memory"
    if copy.window.shape[inner] < vector:
        return f"the tile's contiguous axis is shorter than {VECTOR_BYTES} bytes"
    if block.addresses.line_alignment(view, inner) < vector:
        return f"its start or a stride is not known to be a multiple of {VECTOR_BYTES} bytes"
    return ""


def lowered_ring(block: SimtBlock, layouts: StageLayouts, ring: Ring) -> LoweredRing:
    """It copies in the fastest way that the chip and all the ring's arrays allow."""
    fills = [op for op in block.program.all_ops if isinstance(op, ops.PipelineCopy) and op.pipeline is ring]
    copies = [copy for op in fills for copy in _tile_copies(block, layouts, op, block.b.index(0))]
    by_tma, has_vectors = bool(copies) and block.target.has(Feature.TMA), False
    for copy in copies:
        view = copy.window.view
        if reason := _why_no_vectors(block, copy):
            block.note(f"{view.name} is copied element by element, with no overlap: {reason}")
        else:
            has_vectors = True
            if block.target.has(Feature.TMA) and (reason := block.addresses.why_no_tma(view)):
                block.note(f"{view.name} is copied by cp.async and not by TMA: {reason}")
        by_tma = by_tma and not reason
    if by_tma:
        return ByTma(block, layouts, ring)
    return ByThreads(block, layouts, ring, has_vectors and block.target.has(Feature.CP_ASYNC))


class LoweredSplitBarrier:
    """An mbarrier at which each warp arrives once. sm_75 has none, so there the wait is a whole barrier."""

    def __init__(self, block: SimtBlock, declared: ops.SplitBarrier) -> None:
        self.block, self.mbarrier = block, None
        if block.target.has(Feature.MBARRIER):
            self.mbarrier = block.at(block.mbarriers(declared.name, 1), 0)
            with block.b.inside(block.initialisations):
                block.b.emit(hardware.InitBarrier, self.mbarrier, block.warps)
            self.parity = block.b.zeroed(f"{declared}_parity")

    def arrive(self) -> None:
        if self.mbarrier is not None:
            with self.block.once_a_warp():
                self.block.b.emit(hardware.Arrive, self.mbarrier)

    def wait(self) -> None:
        block, b = self.block, self.block.b
        if self.mbarrier is None:
            block.barrier()
            return
        parity = b.read(self.parity)
        b.emit(hardware.WaitBarrier, self.mbarrier, parity, stoppable=True)
        b.emit(ops.Assign, self.parity, b.apply("xor", parity, 1))
