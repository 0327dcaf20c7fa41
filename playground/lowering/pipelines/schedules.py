"""Software pipelining: a loop's loads are started some steps before the matmuls that use them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from playground.analysis.addresses import Place
from playground.ir import hardware, ops
from playground.ir.control import when
from playground.ir.types import WARP_SIZE, Type, u32, u64
from playground.ir.values import Value, Variable

from ..copies.mbarriers import StageBarriers
from ..copies.tile_copies import TileCopy, batches, start_cp_async
from ..matmul.operands import SideWork
from ..matmul.staging import LoopPipeline, StagedLoad
from .loop import Host, PipelinedLoop

# TMA must be idle when a block ends, so the loop looks for an interrupt only after a run of this many steps.
_STEPS_BETWEEN_DRAINS = 4096


def pipelined(host: Host, loop: ops.For, pipeline: LoopPipeline, stages: int, nested: bool) -> None:
    """A `nested` loop may be run again, while slower threads still read its last tiles."""
    if pipeline.method == "cp.async" and nested:
        host.registers.b.emit(ops.Barrier)
    build = {"tma": _by_tma, "cp.async": _by_cp_async, "registers": _by_registers}[pipeline.method]
    build(PipelinedLoop(host, loop, pipeline, 1 if pipeline.method == "registers" else stages))


def _by_registers(p: PipelinedLoop) -> None:
    """The next tiles wait in registers while the present ones are multiplied."""
    b, registers = p.b, p.registers
    shares, waiting = {}, {}
    for load, memory in p.memories.items():
        (share,) = batches(registers, load.tile_in(registers, memory), load.vector)
        kind = Type(load.op.result.dtype, (share.size * share.vector,))
        shares[load], waiting[load] = share, Variable(kind, "next_tile")
        b.emit(ops.Declare, waiting[load])

    def fetch(step: Value) -> None:
        with when(b, b.apply("lt", step, p.steps)):
            for load, window in p.windows_at(step):
                b.emit(ops.Assign, waiting[load], shares[load].load(window, load.op.padding))

    fetch(b.cast(0, u32))
    with p.counting("step", p.steps) as step:
        for load, variable in waiting.items():
            shares[load].store(b.read(variable))
        fetch(b.apply("add", step, 1))
        p.body(step, b.cast(0, u32))


def _by_cp_async(p: PipelinedLoop) -> None:
    """One barrier a step says both that this step's tiles have come, and that the last step's are
    free."""
    b = p.b

    def fetches(step: Value) -> SideWork:
        # Past the last step these copy zeros. With no branch, their arithmetic overlaps the matmuls.
        wanted = b.apply("lt", step, p.steps)

        def fetch(load: StagedLoad, place: Place) -> None:
            with b.at(load.op.span):
                start_cp_async(p.registers, place, p.tile(load, step), p.host.get, wanted)
                if load is p.pipeline.loads[-1]:
                    b.emit(hardware.CommitCopies)

        return [partial(fetch, *pair) for pair in p.places_at(step)]

    lagging = {
        p.multiplier.mma_sync[op]: p.host.variable(total) for op, total in p.pipeline.in_flight.items()
    }
    for matmul in lagging:
        matmul.hold_over()
    first = 0
    with p.ordering_its_own_buffers():
        if any(isinstance(load.op, ops.Load) for load in p.memories):
            # The first fetch is outside any loop, so the indices that no step changes are loaded just once.
            p.during(None, fetches(b.cast(0, u32)))
            first = 1
        with p.counting("ahead", b.cast(p.stages - 1 - first, u32), stoppable=False) as step:
            p.during(None, fetches(b.apply("add", step, first) if first else step))
        with p.counting("step", p.steps) as step:
            b.emit(hardware.WaitCopies, p.stages - 2)
            if any(p.multiplier.matmuls[user].path == "wgmma" for load in p.memories for user in load.users):
                b.emit(hardware.ProxyFence)
            b.emit(ops.Barrier)
            # ptxas moves no load from a stage past a copy, so it would hold all those tiles in registers.
            p.during(
                None if p.pipeline.feeds_registers else next(iter(p.matmuls), None),
                fetches(b.apply("add", step, p.stages - 1)),
            )
            p.body(step, step)
        for matmul, total in lagging.items():
            b.emit(ops.Assign, total, matmul.finish(b.read(total)))
        b.emit(hardware.WaitCopies, 0)


def _by_tma(p: PipelinedLoop) -> None:
    """There is no block barrier, so one warpgroup's arithmetic overlaps another's matmuls."""
    b, registers, stages = p.b, p.registers, p.stages
    scheduler = p.host.program.scheduler
    blocks, rank = (scheduler.cluster, scheduler.rank) if scheduler and p.loads_of_the_cluster else (1, None)
    p.host.multicasts |= blocks > 1
    barriers = StageBarriers(registers, registers.scratch(u64, 2 * stages, "mbarriers"), stages, blocks)
    stage_bytes = sum(p.tile(load, b.cast(0, u32)).nbytes for load in p.memories)
    # The registers of the matmuls that a step leaves running.
    running = tuple(map(p.host.variable, p.pipeline.in_flight.values()))
    # Where a step frees a stage, and the matmul that has waited for those registers by then.
    place, waiter = p.after_last_use, None
    if held_over := p.pipeline.held_over:
        running = (p.host.variable(held_over[1].variable), *p.multiplier.keep_left_operand(held_over[0]))
        place, waiter = p.end_of(held_over[0])
        if waiter:
            p.multiplier.also_ends[waiter] = running

    # If the loop runs again, it carries on from the same position in the ring.
    with b.inside(p.host.opening):
        iterations_done = b.zeroed("iterations_done")
        with registers.elected():
            barriers.initialise()
    if blocks > 1:
        # A block's shared memory must outlive the other blocks' arrivals at its mbarriers.
        with (
            b.inside(p.host.closing),
            registers.elected(),
            p.counting("stage", b.cast(stages, u32), stoppable=False) as stage,
        ):
            barriers.wait_until_empty(b.apply("add", b.read(iterations_done), stage))

    with p.ordering_its_own_buffers(), _runs_of_steps(p) as (first, count):
        base = b.read(iterations_done)

        def fetch(n: Value) -> None:
            position = b.named("position", b.apply("add", base, n))
            full = barriers.acquire(position, stage_bytes)
            for load, window in p.windows_at(b.apply("add", first, n)):
                sharing = (blocks, rank) if rank and load in p.loads_of_the_cluster else (1, 0)
                TileCopy(registers, window, p.tile(load, position), load.is_for_tf32).by_tma(full, *sharing)

        def release(n: Value) -> None:
            paths = {p.multiplier.matmuls[user].path for load in p.memories for user in load.users}
            if p.pipeline.feeds_registers or "fma" in paths:
                b.emit(ops.WarpBarrier, b.cast(-1, u32), purpose="Every lane has read this stage.")
            with registers.only_where(registers.is_primary(WARP_SIZE - blocks)):
                barriers.release(b.apply("add", base, n))

        def refill_the_stage_before(n: Value) -> None:
            later = b.apply("add", n, stages - 1)
            with registers.elected(b.both(b.apply("gt", n, 0), b.apply("lt", later, count))):
                fetch(later)

        def catch_up(n: Value) -> None:
            """Waits for the matmuls of the step before, and so frees their stage."""
            if not waiter:
                b.emit(hardware.WgmmaWait, len(p.pipeline.in_flight), running if held_over else ())
            with when(b, b.apply("gt", n, 0)):
                release(b.apply("sub", n, 1))
            refill_the_stage_before(n)

        with (
            registers.elected(),
            p.counting("ahead", b.apply("min", count, stages), stoppable=False) as n,
        ):
            fetch(n)
        with p.counting("step", count, stoppable=False) as n:
            position = b.named("position", b.apply("add", base, n))
            barriers.wait_until_full(position)
            if not running:
                # A late refill lets the warpgroups drift apart, but with two stages it would come too late.
                matmuls = p.matmuls[:: -1 if stages > 2 else 1]
                p.during(next(iter(matmuls), None), [partial(refill_the_stage_before, n)])
            p.body(b.apply("add", first, n), position, {place: partial(catch_up if running else release, n)})
        if running:
            b.emit(hardware.WgmmaWait, 0, running)
            release(b.apply("sub", count, 1))
        b.emit(ops.Assign, iterations_done, b.apply("add", base, count))


@contextmanager
def _runs_of_steps(p: PipelinedLoop) -> Iterator[tuple[Value, Value]]:
    """The first step and the length of each run between two looks for an interrupt. No run is empty."""
    b = p.b
    if not p.loop.stoppable:
        with p.host.scope() as region:
            yield b.cast(0, u32), p.steps
        b.emit(ops.If, b.apply("gt", p.steps, 0), region, [])
        return
    with p.counting("first", p.steps, _STEPS_BETWEEN_DRAINS) as first:
        yield first, b.named("count", b.apply("min", b.apply("sub", p.steps, first), _STEPS_BETWEEN_DRAINS))
    # So the barrier for tiles that were loaded before the loop can come after its first copies start.
    p.registers.owners[b.region[-1], None] = "seldom repeats"
