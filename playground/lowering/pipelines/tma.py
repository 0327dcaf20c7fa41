"""The schedules of a loop whose tiles come by TMA.

There is no block barrier, so one warpgroup's arithmetic overlaps another's matmuls. The tiles are in up to
three rings, each with its own mbarriers. For attention:

    resident   the queries, which are loaded before the loop. There is one stage, which a whole run keeps.
    early      with two stages, the keys, which are free as soon as the step's first matmul has ended
    main       all others

A step's last matmul runs on into the next step. If its first one depends on nothing but loads, the loop is
also rotated, so that the arithmetic of a step runs beside the last matmul of the step before:

    start scores(0)
    for n in steps:
        wait for scores(n);  softmax(n);  wait for sum(n - 1)
        start scores(n + 1);  rescale the sum;  start sum(n)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from playground.ir import hardware, ops
from playground.ir.control import when
from playground.ir.types import WARP_SIZE, Type, u32, u64
from playground.ir.values import Operand, Value, Variable

from ..copies.mbarriers import StageBarriers
from ..copies.tile_copies import TileCopy
from ..matmul.staging import StagedLoad
from .loop import PipelinedLoop

# TMA must be idle when a block ends, so the loop looks for an interrupt only after a run of this many steps.
_STEPS_BETWEEN_DRAINS = 4096


def by_tma(p: PipelinedLoop) -> None:
    b, schedule, totals = p.b, _Schedule(p), p.pipeline.in_flight.values()
    outside = (op for op in p.host.program.all_ops if isinstance(op, ops.Assign) and op not in p.loop.body)
    if any(op.variable in totals and op.value.constant is None for op in outside):
        # ptxas would move the loads of their first values among the wgmmas, and then run those in turn.
        b.emit(hardware.WgmmaWait, 0, schedule.running)
    with p.ordering_its_own_buffers():
        if not p.loop.stoppable:
            with p.host.scope() as region:
                schedule.run(b.cast(0, u32), p.steps)
            b.emit(ops.If, b.apply("gt", p.steps, 0), region, [])
            return
        with p.counting("first", p.steps, _STEPS_BETWEEN_DRAINS) as first:
            left = b.apply("sub", p.steps, first)
            schedule.run(first, b.named("count", b.apply("min", left, _STEPS_BETWEEN_DRAINS)))
    # So the barrier for tiles that were loaded before the loop can come after its first copies start.
    p.registers.owners[b.region[-1], None] = "seldom repeats"


class _Ring:
    """The stages of some loads, which are filled together and freed together. `n` counts a run's steps."""

    def __init__(self, p: PipelinedLoop, loads: Sequence[StagedLoad], stages: int, done: Variable) -> None:
        """`done` counts the tiles of earlier runs, since a run carries on from the same place in the ring."""
        self.p, self.b, self.loads, self.done = p, p.b, loads, done
        scheduler = p.host.program.scheduler
        self.multicast = [load for load in loads if load in p.loads_of_the_cluster]
        self.blocks = scheduler.cluster if scheduler and self.multicast else 1
        self.rank: Operand = (scheduler and scheduler.rank) or 0
        memory = p.registers.scratch(u64, 2 * stages, "mbarriers")
        self.barriers = StageBarriers(p.registers, memory, stages, self.blocks)
        if self.multicast:
            p.host.multicasts = True
            # A block's shared memory must outlive the other blocks' arrivals at its mbarriers.
            with (
                p.b.inside(p.host.closing),
                p.registers.elected(),
                p.counting("stage", p.b.cast(stages, u32), stoppable=False) as stage,
            ):
                self.barriers.wait_until_empty(self.position(stage))

    def position(self, n: Value) -> Value:
        return self.b.named("position", self.b.apply("add", self.b.read(self.done), n))

    def fetch(self, n: Value, windows: dict[StagedLoad, ops.Window]) -> None:
        """For one thread to run."""
        p, position = self.p, self.position(n)
        tiles = {load: p.tile(load, position) for load in self.loads}
        full = self.barriers.acquire(position, sum(tile.nbytes for tile in tiles.values()))
        for load, tile in tiles.items():
            with self.b.at(load.op.span):
                sharing = (self.blocks, self.rank) if load in self.multicast else (1, 0)
                # Its shape is the same in every step, and the host has a formula for the original.
                window = replace(
                    windows[load], view=replace(windows[load].view, shape=load.window.view.shape)
                )
                TileCopy(p.registers, window, tile, load.is_for_tf32).by_tma(full, *sharing)

    def wait(self, n: Value) -> None:
        self.barriers.wait_until_full(self.position(n))

    def release(self, n: Value) -> None:
        p, b = self.p, self.b
        paths = {p.multiplier.matmuls[user].path for load in self.loads for user in load.users}
        if not all(load.users for load in self.loads) or "fma" in paths:
            b.emit(ops.WarpBarrier, b.cast(-1, u32), purpose="Every lane has read this stage.")
        position = self.position(n)
        with p.registers.only_where(p.registers.is_primary(WARP_SIZE - self.blocks)):
            self.barriers.release(position)


class _Schedule:
    def __init__(self, p: PipelinedLoop) -> None:
        self.p, self.b, pipeline = p, p.b, p.pipeline
        # The registers of the matmuls that a step leaves running.
        self.running = tuple(map(p.host.variable, pipeline.in_flight.values()))
        # Where a step frees a stage, and the matmul that has waited for those registers by then.
        self.place, self.waiter = p.after_last_use, None
        if pipeline.held_over:
            matmul, assign = pipeline.held_over
            self.running = (p.host.variable(assign.variable), *p.multiplier.keep_left_operand(matmul))
            self.place, self.waiter = p.end_of(matmul)
        early = [load for load in pipeline.loads if self.waiter in load.users]
        # With a third stage, the next keys arrive in time anyway, and one ring takes fewer instructions.
        if p.stages > 2 or pipeline.feeds_registers or any(len(load.users) > 1 for load in early):
            early = []
        main = [load for load in pipeline.loads if load not in early]
        with self.b.inside(p.host.opening):
            self.steps_done, self.runs_done = self.b.zeroed("iterations_done"), self.b.zeroed("runs_done")
            self.main = _Ring(p, main, p.stages, self.steps_done)
            self.early = _Ring(p, early, p.stages, self.steps_done) if early else None
            self.resident = _Ring(p, pipeline.resident, 1, self.runs_done) if pipeline.resident else None
            with p.registers.elected():
                for ring in filter(None, (self.main, self.early, self.resident)):
                    ring.barriers.initialise()
        self.zero = self.first = self.count = self.b.cast(0, u32)

    def run(self, first: Value, count: Value) -> None:
        """Runs `count` steps, which are at least one, and leaves no copy or matmul at work."""
        p, b, self.first, self.count = self.p, self.b, first, count
        with (
            p.registers.elected(),
            p.counting("ahead", b.apply("min", count, p.stages), stoppable=False) as n,
        ):
            self._fetch(n, with_resident=True)
        if self.resident:
            self.resident.wait(self.zero)
            p.multiplier.staged.update({load: p.tile(load, self.zero) for load in self.resident.loads})
        if p.pipeline.started_early:
            self._rotated_steps(p.pipeline.started_early)
        else:
            self._steps()
        if self.running:
            b.emit(hardware.WgmmaWait, 0, self.running)
            self.main.release(b.apply("sub", count, 1))
        if self.resident and not self._waiter_frees_resident:
            self.resident.release(self.zero)
        b.emit(ops.Assign, self.steps_done, b.apply("add", b.read(self.steps_done), count))
        b.emit(ops.Assign, self.runs_done, b.apply("add", b.read(self.runs_done), 1))

    def _fetch(self, n: Value, with_resident: bool = False) -> None:
        windows = dict(self.p.windows_at(self.b.apply("add", self.first, n)))
        rings = list(filter(None, (self.early, self.main)))
        rings.pop(0).fetch(n, windows)
        if self.resident and with_resident:
            # It comes second, since the run before keeps its stage for longer than the first tile's.
            with when(self.b, self.b.apply("eq", n, 0)):
                self.resident.fetch(self.zero, {load: load.window for load in self.resident.loads})
        for ring in rings:
            ring.fetch(n, windows)

    def _refill_the_stage_before(self, n: Value) -> None:
        b, later = self.b, self.b.apply("add", n, self.p.stages - 1)
        with self.p.registers.elected(b.both(b.apply("gt", n, 0), b.apply("lt", later, self.count))):
            self._fetch(later)

    def _free_the_stage_before(self, n: Value) -> None:
        with when(self.b, self.b.apply("gt", n, 0)):
            self.main.release(self.b.apply("sub", n, 1))
        self._refill_the_stage_before(n)

    @property
    def _waiter_frees_resident(self) -> bool:
        return all(load.users == [self.waiter] for load in self.p.pipeline.resident)

    def _free_what_the_waiter_read(self, n: Value) -> None:
        if self.early:
            self.early.release(n)
        if self.resident and self._waiter_frees_resident:
            with when(self.b, self._is_last(n)):
                self.resident.release(self.zero)

    def _is_last(self, n: Value) -> Value:
        return self.b.apply("eq", self.b.apply("add", n, 1), self.count)

    def _steps(self) -> None:
        p, b = self.p, self.b
        if self.waiter:
            p.multiplier.also_ends[self.waiter] = self.running

        def catch_up(n: Value) -> None:
            """Waits for the matmuls of the step before, and so frees their stage."""
            if self.waiter:
                self._free_what_the_waiter_read(n)
            else:
                b.emit(
                    hardware.WgmmaWait,
                    len(p.pipeline.in_flight),
                    self.running if p.pipeline.held_over else (),
                )
            self._free_the_stage_before(n)

        with p.counting("step", self.count, stoppable=False) as n:
            (self.early or self.main).wait(n)
            if not self.running:
                # A late refill lets the warpgroups drift apart, but with two stages it would come too late.
                matmuls = p.matmuls[:: -1 if p.stages > 2 else 1]
                p.during(next(iter(matmuls), None), [partial(self._refill_the_stage_before, n)])
            work = [(self.place, partial(catch_up if self.running else self.main.release, n))]
            if self.early:
                work.append((p.first_use(self.main.loads), partial(self.main.wait, n)))
            p.body(b.apply("add", self.first, n), self.main.position(n), work)

    def _rotated_steps(self, scores: ops.Mma) -> None:
        p, b, multiplier = self.p, self.b, self.p.multiplier
        registers = multiplier.matmuls[scores].accumulator.register_count
        started = multiplier.started[scores] = Variable(Type(scores.result.dtype, (registers,)), "scores")
        b.emit(ops.Declare, started)
        *_, last_matmul = postponed = p.rescaling_and_last_matmul

        def start_scores(n: Value) -> Variable:
            (self.early or self.main).wait(n)
            p.select_stage(self.main.position(n))
            # In a new variable, the last scores need not be kept until the fence.
            b.emit(ops.Declare, fresh := Variable(started.type, "next_scores"))
            multiplier.start(scores, fresh, accumulate=False)
            return fresh

        def await_scores(fresh: Variable, pending: int) -> None:
            b.emit(hardware.WgmmaWait, pending, (fresh,))
            b.emit(ops.Assign, started, b.read(fresh))

        def start_last_matmul(n: Value) -> None:
            if self.early:
                self.main.wait(n)
            p.select_stage(self.main.position(n))
            p.host.visit_all(postponed)

        def catch_up(n: Value) -> None:
            b.emit(hardware.WgmmaWait, 0, self.running)
            self._free_the_stage_before(n)

        await_scores(start_scores(self.zero), 0)
        done = ops.JumpTarget()
        with p.counting("step", self.count, stoppable=False, target=done) as n:
            work: list[tuple[ops.Op | None, Callable[[], object]]] = [
                (p.order[0], partial(self._free_what_the_waiter_read, n)),
                (p.first_need_of_held_over, partial(catch_up, n)),
                (last_matmul, partial(multiplier.pack_left_operand, last_matmul)),
            ]
            p.body(b.apply("add", self.first, n), self.main.position(n), work, left_out=postponed)
            with p.host.scope() as ending:
                start_last_matmul(n)
                b.emit(ops.Break, done)
            b.emit(ops.If, self._is_last(n), ending, [])
            fresh = start_scores(b.apply("add", n, 1))
            start_last_matmul(n)
            # At the top of the loop, ptxas could not tell which group this waits for, and would wait for all.
            await_scores(fresh, 1)
