"""Software pipelining: a loop's loads are started some steps before the matmuls that use them."""

from __future__ import annotations

import math
from functools import partial

from playground.ir import hardware, ops
from playground.ir.types import WARP_SIZE, Type, i32, u32, u64
from playground.ir.values import Access, Value, Variable

from ..coalescing import best_layout
from ..matmul.operands import SideWork
from . import copies
from .loop import Host, PipelinedLoop
from .staging import Pipeline, StagedLoad

# TMA must be idle when a block ends, so an interrupt is heeded only between runs of this many
# steps.
_STEPS_BETWEEN_DRAINS = 4096


def pipelined(host: Host, loop: ops.For, pipeline: Pipeline, stages: int, nested: bool) -> None:
    """A `nested` loop may be run again, while slower threads still read its last tiles."""
    if pipeline.engine == "cp.async" and nested:
        host.registers.b.emit(ops.Barrier)
    build = {"tma": _by_tma, "cp.async": _by_async_copies, "registers": _by_registers}[pipeline.engine]
    build(PipelinedLoop(host, loop, pipeline, 1 if pipeline.engine == "registers" else stages))


def _by_registers(p: PipelinedLoop) -> None:
    """The next tiles wait in registers while the present ones are multiplied."""
    b, registers = p.b, p.registers
    waiting: dict[StagedLoad, Variable] = {}
    layouts = {load: best_layout(load.op.window, registers.threads) for load in p.pipeline.loads}
    for load, layout in layouts.items():
        waiting[load] = Variable(Type(load.op.result.dtype, (layout.register_count,)), "next_tile")
        b.emit(ops.Declare, waiting[load])

    def fetch(step: Value) -> None:
        with p.when(b.apply("lt", step, p.steps)):
            for load, window in p.windows_at(step):
                b.emit(ops.Assign, waiting[load], copies.into_registers(registers, load, window)[0])

    fetch(b.cast(0, u32))
    with p.counting("step", p.steps) as step:
        for load, variable in waiting.items():
            tile = copies.tile_in(registers, load, p.memories[load])
            registers.store_shared(
                b.make(ops.Read, variable.type, variable), layouts[load], tile.memory, tile.weights
            )
        fetch(b.apply("add", step, 1))
        p.body(step, b.cast(0, u32))


def _by_async_copies(p: PipelinedLoop) -> None:
    """One barrier a step says both that this step's tiles have come, and that the last step's are
    free."""
    b = p.b

    def fetches(step: Value) -> SideWork:
        # Past the last step these copy zeros. With no branch, their arithmetic overlaps the matmuls.
        wanted = b.apply("lt", step, p.steps)

        def fetch(load: StagedLoad, window: ops.Window) -> None:
            with b.at(load.op.span):
                copies.copy_async(p.registers, window, p.tile(load, step), wanted)
                if load is p.pipeline.loads[-1]:
                    b.emit(hardware.CommitCopies)

        return [partial(fetch, *pair) for pair in p.windows_at(step)]

    lagging = {
        p.multiplier.mma_sync[op]: p.host.variable(total) for op, total in p.pipeline.in_flight.items()
    }
    for matmul in lagging:
        matmul.hold_over()
    with p.ordering_its_own_buffers():
        with p.counting("ahead", b.cast(p.stages - 1, u32), stoppable=False) as step:
            p.during(None, fetches(step))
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
            b.emit(ops.Assign, total, matmul.finish(b.make(ops.Read, total.type, total)))
        b.emit(hardware.WaitCopies, 0)


def _by_tma(p: PipelinedLoop) -> None:
    """One thread drives TMA. Each stage has two mbarriers, which say that it is full and
    that it is free; there is no block barrier, so one warpgroup's arithmetic overlaps another's matmuls."""
    b, registers, stages = p.b, p.registers, p.stages
    barriers = registers.scratch(u64, 2 * stages, "mbarriers")
    tensors = {load: copies.tensor_map(load, p.tile(load, b.cast(0, u32))) for load in p.memories}
    stage_bytes = sum(math.prod(load.op.result.shape) * load.op.result.dtype.itemsize for load in tensors)
    # The registers of the matmuls that a step leaves running.
    running = tuple(map(p.host.variable, p.pipeline.in_flight.values()))
    # Where a step frees a stage, and the matmul that has waited for those registers by then.
    place, waiter = p.after_last_use, None
    if held_over := p.pipeline.held_over:
        running = (p.host.variable(held_over[1].variable), *p.multiplier.keep_left_operand(held_over[0]))
        place, waiter = p.end_of(held_over[0])
        if waiter:
            p.multiplier.also_ends[waiter] = running

    def full(iteration: Value) -> Access:
        return Access(barriers, (b.cast(b.apply("floor_mod", iteration, stages), i32),), checked=False)

    def free(iteration: Value) -> Access:
        return Access(barriers, (b.plus(full(iteration).indices[0], stages),), checked=False)

    def parity(iteration: Value) -> Value:
        return b.apply("and", b.apply("floor_div", iteration, stages), 1)

    # The mbarriers' phases run on from one run of the loop to the next.
    iterations_done = Variable(Type(u32), "iterations_done")
    with b.inside(p.host.opening):
        b.emit(ops.Declare, iterations_done)
        b.emit(ops.Assign, iterations_done, b.cast(0, u32))
        with registers.elected():
            for stage in range(stages):
                b.emit(hardware.InitBarrier, full(b.cast(stage, u32)), 1)
                b.emit(hardware.InitBarrier, free(b.cast(stage, u32)), registers.threads // WARP_SIZE)

    with (
        p.ordering_its_own_buffers(),
        p.counting("first", p.steps, _STEPS_BETWEEN_DRAINS) as first,
    ):
        count = p.named("count", b.apply("min", b.apply("sub", p.steps, first), _STEPS_BETWEEN_DRAINS))
        base = b.make(ops.Read, iterations_done.type, iterations_done)

        def fetch(n: Value) -> None:
            iteration = p.named("iteration", b.apply("add", base, n))
            # On a new mbarrier, the phase before the first counts as ended.
            b.emit(hardware.WaitBarrier, free(iteration), b.apply("xor", parity(iteration), 1))
            b.emit(hardware.Arrive, full(iteration), stage_bytes)
            for load, window in p.windows_at(b.apply("add", first, n)):
                copies.copy_tensor(registers, tensors[load], window, p.tile(load, iteration), full(iteration))

        def release(n: Value) -> None:
            with registers.only_where(registers.is_primary(WARP_SIZE - 1)):
                b.emit(hardware.Arrive, free(b.apply("add", base, n)))

        def refill_the_stage_before(n: Value) -> None:
            later = b.apply("add", n, stages - 1)
            with registers.elected(b.both(b.apply("gt", n, 0), b.apply("lt", later, count))):
                fetch(later)

        def catch_up(n: Value) -> None:
            """Waits for the matmuls of the step before, and so frees their stage."""
            if not waiter:
                b.emit(hardware.WgmmaWait, len(p.pipeline.in_flight), running if held_over else ())
            with p.when(b.apply("gt", n, 0)):
                release(b.apply("sub", n, 1))
            refill_the_stage_before(n)

        with (
            registers.elected(),
            p.counting("ahead", b.apply("min", count, stages), stoppable=False) as n,
        ):
            fetch(n)
        with p.counting("step", count, stoppable=False) as n:
            iteration = p.named("iteration", b.apply("add", base, n))
            b.emit(hardware.WaitBarrier, full(iteration), parity(iteration))
            if not running:
                # The later the refill, the further apart the warpgroups can drift; two stages cannot wait.
                matmuls = p.matmuls[:: -1 if stages > 2 else 1]
                p.during(next(iter(matmuls), None), [partial(refill_the_stage_before, n)])
            p.body(b.apply("add", first, n), iteration, {place: partial(catch_up if running else release, n)})
        if running:
            b.emit(hardware.WgmmaWait, 0, running)
            release(b.apply("sub", count, 1))
        b.emit(ops.Assign, iterations_done, b.apply("add", base, count))
    # What was filled before may be waited for after the first copies have been started.
    registers.owners[b.region[-1], None] = "seldom repeats"
