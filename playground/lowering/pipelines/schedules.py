"""Software pipelining: a loop's loads are started some steps before the matmuls that use them."""

from __future__ import annotations

from functools import partial

from playground.analysis.addresses import Place
from playground.ir import hardware, ops
from playground.ir.control import when
from playground.ir.types import Type, u32
from playground.ir.values import Value, Variable

from ..copies.tile_copies import batches, start_cp_async
from ..matmul.operands import SideWork
from ..matmul.staging import LoopPipeline, StagedLoad
from .loop import Host, PipelinedLoop
from .tma import by_tma


def pipelined(host: Host, loop: ops.For, pipeline: LoopPipeline, stages: int, nested: bool) -> None:
    """A `nested` loop may be run again, while slower threads still read its last tiles."""
    if pipeline.method == "cp.async" and nested:
        host.registers.b.emit(ops.Barrier)
    build = {"tma": by_tma, "cp.async": _by_cp_async, "registers": _by_registers}[pipeline.method]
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

    totals = {op: p.host.variable(total) for op, total in p.pipeline.in_flight.items()}
    lagging = {
        p.multiplier.mma_sync[op]: total for op, total in totals.items() if op in p.multiplier.mma_sync
    }
    for matmul in lagging:
        matmul.hold_over()
    running, ahead, first = () if lagging else tuple(totals.values()), p.stages - 1, 0

    def await_a_stage(pending: int) -> None:
        b.emit(hardware.WaitCopies, pending)
        if any(p.multiplier.matmuls[user].path == "wgmma" for load in p.memories for user in load.users):
            b.emit(hardware.ProxyFence)
        b.emit(ops.Barrier)

    with p.ordering_its_own_buffers():
        if any(isinstance(load.op, ops.Load) for load in p.memories):
            # The first fetch is outside any loop, so the indices that no step changes are loaded just once.
            p.during(None, fetches(b.cast(0, u32)))
            first = 1
        with p.counting("ahead", b.cast(ahead - first, u32), stoppable=False) as step:
            p.during(None, fetches(b.apply("add", step, first) if first else step))
        if running:
            # While a step's wgmma runs, its threads wait for the next step's tiles.
            await_a_stage(ahead - 1)
            with p.counting("step", p.steps) as step:
                p.body(step, step)
                b.emit(hardware.WgmmaWait, len(running), ())
                await_a_stage(ahead - 2)
                p.during(None, fetches(b.apply("add", step, ahead)))
            b.emit(hardware.WgmmaWait, 0, running)
        else:
            with p.counting("step", p.steps) as step:
                await_a_stage(ahead - 1)
                # ptxas moves no load from a stage past a copy, so it would hold all those tiles in registers.
                during = None if p.pipeline.feeds_registers else next(iter(p.matmuls), None)
                p.during(during, fetches(b.apply("add", step, ahead)))
                p.body(step, step)
        for matmul, total in lagging.items():
            b.emit(ops.Assign, total, matmul.finish(b.read(total)))
        b.emit(hardware.WaitCopies, 0)
