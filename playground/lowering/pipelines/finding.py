"""Finds the loops whose loads can start several steps ahead, and whose matmuls may overlap the next step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from playground.analysis.addresses import Addresses
from playground.analysis.loops import exits
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.layout import Layout
from playground.ir.program import Program
from playground.ir.targets import Feature, Target
from playground.ir.values import Value, Variable
from playground.ir.walk import operands, walk

from ..copies.tile_copies import CopyMethod
from ..matmul.choice import MatmulPlans
from ..matmul.staging import LoopPipeline, StagedLoad, Staging, Users, stage, staged_for_registers


def find_staging(program: Program, matmuls: MatmulPlans, target: Target) -> Staging:
    staging, users = Staging(target, Addresses(program)), defaultdict(list)
    for op in program.all_ops:
        for value in operands(op):
            users[value].append(op)
    for op in program.all_ops:
        if isinstance(op, ops.LoadTile):
            stage(op, users, matmuls, staging)
        elif op in matmuls and matmuls[op].note:
            staging.note(op, matmuls[op].note)
    for op in program.all_ops:
        if isinstance(op, ops.For | ops.Loop):
            if pipeline := _LoopSurvey(op, program, users, matmuls, staging).pipeline():
                staging.pipelines[op] = pipeline
            _note_separate_sums(op, users, matmuls, staging)
    return staging


def _note_separate_sums(
    loop: ops.For | ops.Loop, users: Users, matmuls: MatmulPlans, staging: Staging
) -> None:
    """`acc += x @ y` rounds each product before it is added, so it cannot be made one instruction."""
    carried = {op.result for op in loop.body if isinstance(op, ops.Read)}
    for op in loop.body:
        if not isinstance(op, ops.Mma) or op.accumulator.constant is None or matmuls[op].path == "fma":
            continue
        steps = list(users[op.result])
        for step in steps:
            if isinstance(step, ops.Elementwise) and step.name == "cast":
                steps += users[step.result]
            elif isinstance(step, ops.Elementwise) and step.name == "add" and carried & set(step.operands):
                staging.note(
                    op,
                    "this matmul starts from zero and is added afterwards. "
                    "acc = mma(x, y, acc) adds on the tensor cores, and keeps the sum's precision",
                )


class _LoopSurvey:
    """One loop's body, seen with the rest of its program."""

    def __init__(
        self, loop: ops.For | ops.Loop, program: Program, users: Users, matmuls: MatmulPlans, staging: Staging
    ) -> None:
        self.loop, self.program, self.users = loop, program, users
        self.matmuls, self.staging = matmuls, staging
        self.inside = list(walk(loop.body))
        self.dependence = Dependence(loop.body)
        self.ahead: list[StagedLoad] = []

    def pipeline(self) -> LoopPipeline | None:
        """Notes why, wherever a load is not fetched ahead."""
        loop, staging = self.loop, self.staging
        for op in _conditional(loop.body):
            if isinstance(op, ops.LoadTile) and op.result in staging.views:
                staging.note(op, "this load is not pipelined: it is inside an `if`")
        if not (loads := self._candidates()):
            return None
        if not self._counts_up():
            staging.note(
                loop,
                "the loop is not pipelined: it must be a 32-bit range that counts up, with no early exit",
            )
            return None
        recipe: set[ops.Op] = set()
        for load in loads:
            needed = self._recipe(load.op)
            if needed is None or not self.program.written.isdisjoint(load.op.window.view.buffers):
                staging.note(load.op, "this load is not pipelined: it depends on more than the loop's index")
            else:
                self.ahead.append(load)
                recipe |= needed
        if not self.ahead:
            return None
        pipeline = LoopPipeline(self._method(), self.ahead, [op for op in loop.body if op in recipe], {})
        path = {"tma": "wgmma", "cp.async": "mma.sync"}.get(pipeline.method)
        if all(self.matmuls[op].path == path for op in self.inside if op in self.matmuls):
            pipeline.in_flight = self._in_flight()
            if path == "wgmma" and not pipeline.in_flight:
                pipeline.held_over = self._held_over()
        return pipeline

    def _candidates(self) -> list[StagedLoad]:
        views, loads = self.staging.views, [op for op in self.loop.body if isinstance(op, ops.LoadTile)]
        if staged := [views[op.result][0] for op in loads if op.result in views]:
            return staged
        if not any(op in self.matmuls and self.matmuls[op].path != "fma" for op in self.loop.body):
            return []
        if self.staging.target.has(Feature.CP_ASYNC) and (
            found := [load for op in loads if (load := staged_for_registers(op, self.staging.addresses))]
        ):
            return found
        self.staging.note(
            self.loop, "the loop is not pipelined: none of its loads can go straight to shared memory"
        )
        return []

    def _counts_up(self) -> bool:
        loop = self.loop
        return (
            isinstance(loop, ops.For)
            and not exits(loop.body)
            and (loop.step.constant or 0) > 0
            and loop.index.dtype.bits <= 32
        )

    def _recipe(self, load: ops.LoadTile) -> frozenset[ops.Op] | None:
        """The ops in the loop that compute where a load goes. None unless they are scalar arithmetic."""
        needed = data_slice(self.dependence, operands(load)).kept
        is_plain = all(isinstance(op, ops.Elementwise | ops.Special) and not op.result.shape for op in needed)
        return needed if is_plain else None

    def _method(self) -> CopyMethod:
        if not (self.staging.target.has(Feature.CP_ASYNC) and all(load.direct for load in self.ahead)):
            return "registers"
        # A loop inside could be interrupted, and must not leave TMA running.
        has_loops = any(isinstance(op, ops.For | ops.Loop) for op in self.inside)
        return "tma" if not has_loops and all(map(self._suits_tma, self.ahead)) else "cp.async"

    def _suits_tma(self, load: StagedLoad) -> bool:
        suits_users = bool(load.users) and all(self.matmuls[user].takes_tma for user in load.users)
        has_tma = self.staging.target.has(Feature.TMA)
        return has_tma and suits_users and not self.staging.addresses.why_no_tma(load.op.window.view)

    def _assignment_of(self, op: ops.Mma) -> tuple[ops.Assign, list[ops.Op]] | None:
        """If each step only assigns the result to a variable: that, and the variable's other uses."""
        match self.users[op.result]:
            case [ops.Assign(variable) as assign] if op in self.loop.body and assign in self.loop.body:
                return assign, [
                    use for use in self.users[variable] if use is not assign and use in self.inside
                ]
        return None

    def _in_flight(self) -> dict[ops.Op, Variable]:
        """All of the loop's matmuls or none, since waiting for one waits for all before it."""
        found: dict[ops.Op, Variable] = {}
        for op in (op for op in self.inside if isinstance(op, ops.Mma)):
            match self._assignment_of(op):
                case assign, [ops.Read(result) as read] if (
                    result is op.accumulator
                    and self.users[result] == [op]
                    and read in self.loop.body
                    and self._outlast_the_step(op.a, op.b)
                ):
                    found[op] = assign.variable
                case _:
                    return {}
        return found

    def _held_over(self) -> tuple[ops.Mma, ops.Assign] | None:
        *others, op = (op for op in self.inside if isinstance(op, ops.Mma))
        # ptxas makes every matmul wait if one is in a branch while another runs.
        if (found := self._assignment_of(op)) is None or not set(others) <= set(self.loop.body):
            return None
        (assign, uses), earlier = found, set(self.inside[: self.inside.index(op)])
        is_only_read_before = uses and all(isinstance(use, ops.Read) and use in earlier for use in uses)
        in_registers = op.a not in self.staging.views and self.matmuls[op].left_in_registers
        in_shared = (op.b,) if in_registers else (op.a, op.b)
        return (op, assign) if is_only_read_before and self._outlast_the_step(*in_shared) else None

    def _outlast_the_step(self, *tiles: Value) -> bool:
        """Whether each tile is in a stage or was loaded before the loop, and at least one is in a stage."""
        loads = [self.staging.views[tile][0] if tile in self.staging.views else None for tile in tiles]
        return any(load in self.ahead for load in loads) and all(
            load is not None and (load in self.ahead or load.op not in self.inside) for load in loads
        )


def _conditional(region: ops.Region) -> Iterator[ops.Op]:
    """The ops under a region's branches, but not those in loops."""
    for op in region:
        if isinstance(op, ops.If):
            yield from (*op.then, *op.otherwise, *_conditional(op.then + op.otherwise))


def settle(staging: Staging, layouts: dict[Value, Layout], matmuls: MatmulPlans, stages: int) -> Staging:
    """Turns off the overlaps that this number of stages, or these layouts, do not allow."""

    def fits(op: ops.Op) -> bool:
        assert isinstance(op, ops.Mma)
        may_run_on = matmuls[op].path != "wgmma" or staging.may_run_on(op)
        return may_run_on and layouts[op.result] == matmuls[op].accumulator

    def settled(pipeline: LoopPipeline) -> LoopPipeline:
        if stages == 1:
            return replace(pipeline, method="registers", in_flight={}, held_over=None)
        # A wgmma that is still running holds its stage. With only two, none would be left to fetch into.
        runs_on = (stages > 2 or pipeline.method != "tma") and all(map(fits, pipeline.in_flight))
        held_over = pipeline.held_over if pipeline.held_over and fits(pipeline.held_over[0]) else None
        return replace(pipeline, in_flight=pipeline.in_flight if runs_on else {}, held_over=held_over)

    pipelines = {
        loop: settled(pipeline)
        for loop, pipeline in staging.pipelines.items()
        if stages > 1 or not pipeline.feeds_registers
    }
    return replace(staging, pipelines=pipelines)
