"""What all the schedules share: the steps of a loop, its stages, and its loads at a later step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Protocol

from playground.analysis.addresses import Place
from playground.analysis.slices import backward_slice
from playground.ir import arrays, ops
from playground.ir.control import trip_count
from playground.ir.layout import Layout
from playground.ir.program import Program
from playground.ir.types import Type, u32
from playground.ir.values import Value, Variable
from playground.ir.walk import defined, operands, result_of, substitute, walk

from ..copies.shared_tiles import SharedTile
from ..matmul.multiply import Multiplier
from ..matmul.operands import SideWork
from ..matmul.staging import LoopPipeline, StagedLoad, TileLoad
from ..registers import TileRegisters


class Host(Protocol):
    """The pass that lowers the loop's body."""

    program: Program
    registers: TileRegisters
    multiplier: Multiplier
    # Ops for the very start of the kernel, and for its very end.
    opening: ops.Region
    closing: ops.Region
    # Whether any copy lands in other blocks too.
    multicasts: bool

    def visit_all(self, region: ops.Region) -> None: ...
    def repeat(self, op: ops.Op) -> None: ...
    def get(self, tile: Value, layout: Layout) -> Value: ...
    def scope(self) -> AbstractContextManager[ops.Region]: ...
    def variable(self, variable: Variable) -> Variable: ...


class PipelinedLoop:
    def __init__(self, host: Host, loop: ops.For, pipeline: LoopPipeline, stages: int) -> None:
        self.host, self.loop, self.pipeline, self.stages = host, loop, pipeline, stages
        self.registers, self.multiplier = host.registers, host.multiplier
        b = self.b = host.registers.b
        matmuls, is_by_tma = self.multiplier.matmuls, pipeline.method == "tma"
        depths = dict.fromkeys(pipeline.loads, stages) | dict.fromkeys(pipeline.resident, 1)
        self.trimmed = {load: load.without_padding(matmuls) if is_by_tma else None for load in depths}
        self.memories = {
            load: load.make_room(self.registers, depths[load], self.trimmed[load]) for load in depths
        }
        self.steps = b.named("steps", trip_count(b, loop))

    def index_at(self, step: Value) -> Value:
        b, loop = self.b, self.loop
        return b.apply("add", loop.start, b.apply("mul", b.cast(step, loop.index.dtype), loop.step))

    def places_at(self, step: Value) -> Iterator[tuple[StagedLoad, Place]]:
        """Where each load will go at a later step, which may lie past the loop's end."""
        known, progressions = {self.loop.index: self.index_at(step)}, self.registers.addresses.progressions
        for op in self.pipeline.recipe:
            assert isinstance(op, ops.Pure | TileLoad)
            copy = replace(
                substitute(op, lambda value: known.get(value, value)), result=Value(op.result.type)
            )
            known[op.result] = copy.result
            with self.b.at(op.span):
                self.host.repeat(self._harmless(copy, step))
        for original, later in known.items():
            if later.constant is None:
                progressions.alias(later, original)
        for load in self.pipeline.loads:
            with self.b.at(load.op.span):
                yield load, substitute(load.place, lambda value: known.get(value, value))

    def windows_at(self, step: Value) -> Iterator[tuple[StagedLoad, ops.Window]]:
        """For a pipeline that has no gathers."""
        for load, place in self.places_at(step):
            assert isinstance(place, ops.Window)
            yield load, place

    def _harmless(self, op: ops.Op, step: Value) -> ops.Op:
        """A load of indices that runs early must not fault. The original does, if its step is reached."""
        if not isinstance(op, TileLoad):
            return op
        b, view = self.b, op.window.view if isinstance(op, ops.LoadTile) else op.access.view
        view = replace(view, valid=b.both(view.valid, b.apply("lt", step, self.steps)))
        if isinstance(op, ops.LoadTile):
            return replace(op, window=replace(op.window, view=view))
        if op.result.shape:
            return replace(op, access=replace(op.access, view=view))
        inside = map(partial(arrays.within, b), op.access.indices, view.shape)
        mask = reduce(b.both, inside, b.both(op.access.mask, view.valid))
        return replace(op, access=replace(op.access, mask=mask, checked=False))

    @cached_property
    def loads_of_the_cluster(self) -> list[StagedLoad]:
        """Those for which all the blocks of a cluster fetch the same tiles, in the same steps."""
        program = self.host.program
        if program.scheduler is None or program.cluster == 1:
            return []
        rank, loads = program.scheduler.rank, self.pipeline.loads
        return [load for load in loads if rank not in backward_slice(program.dependence, [load.op]).needed]

    def tile(self, load: StagedLoad, position: Value) -> SharedTile:
        stage = 0 if load in self.pipeline.resident else self.b.apply("floor_mod", position, self.stages)
        return load.tile_in(self.registers, self.memories[load], stage, self.trimmed[load])

    @contextmanager
    def counting(
        self,
        name: str,
        stop: Value,
        step: int = 1,
        stoppable: bool = True,
        target: ops.JumpTarget | None = None,
    ) -> Iterator[Value]:
        b, index = self.b, Value(Type(u32), name)
        with self.host.scope() as body:
            yield index
        b.emit(
            ops.For,
            target or ops.JumpTarget(),
            index,
            b.cast(0, u32),
            stop,
            b.cast(step, u32),
            body,
            stoppable and self.loop.stoppable,
        )

    @contextmanager
    def ordering_its_own_buffers(self) -> Iterator[None]:
        first = len(self.b.region)
        yield
        self.registers.own(
            self.b.region[first:], [memory.buffers[0] for memory in self.memories.values()], self.loop
        )

    def select_stage(self, position: Value) -> None:
        """The matmuls that are built next read their tiles at this position in the ring of stages."""
        self.multiplier.staged.update({load: self.tile(load, position) for load in self.pipeline.loads})

    def body(
        self,
        step: Value,
        position: Value,
        before: Sequence[tuple[ops.Op | None, Callable[[], object]]] = (),
        left_out: Sequence[ops.Op] = (),
    ) -> None:
        """Lowers the user's body for one step, whose tiles are at this `position` in the ring of stages.

        The pipeline's own work goes `before` some of the body's ops, or with None, at its end.
        """
        self.b.emit(ops.Elementwise, self.loop.index, "cast", (self.index_at(step),))
        self.select_stage(position)
        for op in (*self.order, None):
            for place, work in before:
                if place is op:
                    work()
            if op is not None and op not in left_out:
                self.host.visit_all([op])

    @cached_property
    def order(self) -> list[ops.Op]:
        """The body's ops. Bounds checks go last, and a running matmul's result is read as late as can be."""
        order = sorted(self.loop.body, key=_is_for_a_bounds_check)
        if self.pipeline.held_over:
            matmul = self.pipeline.held_over[0]
            # The read waits with the arithmetic on its result, until another kind of op needs that.
            waiting: list[ops.Op] = []
            results, given, order = set[Value | None](), order, []
            for op in given:
                needs = op is matmul or any(not results.isdisjoint(operands(use)) for use in walk([op]))
                if self._reads_held_over(op) or (needs and isinstance(op, ops.Elementwise)):
                    waiting.append(op)
                    results.add(result_of(op))
                else:
                    order += [*waiting, op] if needs else [op]
                    waiting = [] if needs else waiting
        return order

    def _reads_held_over(self, op: ops.Op) -> bool:
        assert self.pipeline.held_over is not None
        return isinstance(op, ops.Read) and op.variable is self.pipeline.held_over[1].variable

    @property
    def after_last_use(self) -> ops.Op | None:
        """The first op from which on no stage is needed."""
        if self.pipeline.feeds_registers:
            return None
        users = {user for load in self.pipeline.loads for user in load.users}
        last = max(at for at, op in enumerate(self.order) if not users.isdisjoint(walk([op])))
        return next(iter(self.order[last + 1 :]), None)

    def first_use(self, loads: Sequence[StagedLoad]) -> ops.Op:
        """The first op with a matmul that reads any of these."""
        readers = {user for load in loads for user in load.users}
        return next(op for op in self.order if not readers.isdisjoint(walk([op])))

    @property
    def first_need_of_held_over(self) -> ops.Op:
        assert self.pipeline.held_over is not None
        matmul = self.pipeline.held_over[0]
        return next(op for op in self.order if op is matmul or any(map(self._reads_held_over, walk([op]))))

    @property
    def rescaling_and_last_matmul(self) -> list[ops.Op]:
        """The matmul that is held over, after the ops that only make its start from its last result."""
        assert self.pipeline.held_over is not None
        matmul, users = self.pipeline.held_over[0], self.host.program.dependence.users
        found: list[ops.Op] = [matmul]
        for op in reversed(
            self.order[self.order.index(self.first_need_of_held_over) : self.order.index(matmul)]
        ):
            if not (isinstance(op, ops.Elementwise) or self._reads_held_over(op)):
                break
            (result,) = defined(op)
            if not result.shape or result is matmul.a or any(user not in found for user in users[result]):
                break
            found.insert(0, op)
        return found

    def end_of(self, held_over: ops.Mma) -> tuple[ops.Op, ops.Op | None]:
        """The first op that needs the last step's matmul to have ended, and any matmul that waits for it."""
        for op, following in pairwise(self.order):
            if op is held_over or any(map(self._reads_held_over, walk([op]))):
                return op, None
            if isinstance(op, ops.Mma):
                return following, op
        raise AssertionError("the matmul is followed by its assignment")

    @property
    def matmuls(self) -> list[ops.Op]:
        """The tensor cores' matmuls that every step makes."""
        return [
            op
            for op in self.loop.body
            if op in self.multiplier.matmuls and self.multiplier.matmuls[op].path != "fma"
        ]

    def during(self, matmul: ops.Op | None, side_work: SideWork) -> None:
        """Has this work done while a matmul runs, or at once if there is none."""
        if matmul is not None:
            self.multiplier.meanwhile[matmul] = side_work
            return
        for build in side_work:
            build()


def _is_for_a_bounds_check(op: ops.Op) -> bool:
    return isinstance(op, ops.EnterPiece) or (isinstance(op, ops.Check) and op.kind == "tile")
