"""Finds the loops whose loads can start several steps ahead, and whose matmuls may overlap the next step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from playground.analysis.addresses import Addresses
from playground.analysis.loops import exits
from playground.analysis.slices import data_slice, forward_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.layout import Layout
from playground.ir.matrix_instructions import fragment_depth
from playground.ir.program import Program
from playground.ir.targets import Feature, Target
from playground.ir.values import Value, Variable
from playground.ir.walk import defined, operands, walk

from ..copies.tile_copies import CopyMethod
from ..matmul.choice import MatmulPlans
from ..matmul.staging import LoopPipeline, StagedLoad, Staging, TileLoad, Users, stage, staged_for_registers
from .recipes import index_loads, reads_an_input, recipe_of

# For a loop with no matmul. With less to fetch in each step, it gains less than its barrier costs. With more,
# it has enough in flight already, and its stages would leave no room for a second block.
_FEWEST_STEP_BYTES, _MOST_STEP_BYTES = 2 << 10, 36 << 10
_FEWEST_STEPS = 3


def find_staging(program: Program, matmuls: MatmulPlans, target: Target) -> Staging:
    staging, users = Staging(target, Addresses(program)), defaultdict(list)
    for op in program.all_ops:
        for value in operands(op):
            users[value].append(op)
    for op in program.all_ops:
        if isinstance(op, ops.LoadTile | ops.Load):
            stage(op, users, matmuls, staging)
            if op.result in staging.views:
                staging.on_demand.update(index_loads(op, program))
        elif op in matmuls and matmuls[op].note:
            staging.note(op, matmuls[op].note)
    for op in program.all_ops:
        if isinstance(op, ops.For | ops.Loop) and (
            pipeline := _LoopSurvey(op, program, users, matmuls, staging).pipeline()
        ):
            staging.pipelines[op] = pipeline
    # An outer loop does not fetch ahead what an inner loop's TMA fetches.
    resident = {load for pipeline in staging.pipelines.values() for load in pipeline.resident}
    left = {loop: each.keeping(lambda load: load not in resident) for loop, each in staging.pipelines.items()}
    staging.pipelines = {loop: pipeline for loop, pipeline in left.items() if pipeline.loads}
    return staging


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
        self.has_matmul = any(op in matmuls for op in loop.body)

    def pipeline(self) -> LoopPipeline | None:
        """Notes why, wherever a load is not fetched ahead."""
        loop, staging = self.loop, self.staging
        for op in _conditional(loop.body):
            if isinstance(op, TileLoad) and (op.result in staging.views or _is_large(op)):
                staging.note(op, "this load is not pipelined: it is inside an `if`")
        if not (loads := self._candidates()):
            return None
        if not self._is_counted():
            staging.note(
                loop,
                "the loop is not pipelined: it must be a range whose direction is known, with no early exit",
            )
            return None
        recipes = {load: needed for load in loads if (needed := self._recipe(load)) is not None}
        self.ahead = list(recipes)
        if not self.ahead:
            return None
        method = self._method()
        recipe = [op for op in loop.body if any(op in recipes[load] for load in self.ahead)]
        pipeline = LoopPipeline(method, self.ahead, recipe, {})
        for load in (load for load in self.ahead if not load.users):
            staging.on_demand.update(index_loads(load.op, self.program))
            if self.has_matmul:
                staging.on_demand.add(load.op)
        paths = {self.matmuls[op].path for op in self.inside if op in self.matmuls}
        overlapping = [("tma", "wgmma"), ("cp.async", "mma.sync")]
        if isinstance(loop, ops.For) and not loop.stoppable:
            # An interrupt must not end the loop while a wgmma runs. Only TMA's schedule sees to that itself.
            overlapping.append(("cp.async", "wgmma"))
        if (method, *paths) in overlapping:
            pipeline.in_flight = self._in_flight()
            if method == "tma" and not pipeline.in_flight:
                pipeline.held_over = self._held_over()
                pipeline.started_early = pipeline.held_over and self._started_early()
        if method == "tma":
            pipeline.resident = self._resident()
        return pipeline

    def _candidates(self) -> list[StagedLoad]:
        staging, body = self.staging, self.loop.body
        loads = [op for op in body if isinstance(op, TileLoad) and op.result.shape]
        staged = [staging.views[op.result][0] for op in loads if op.result in staging.views]
        indices = {index for op in loads for index in index_loads(op, self.program)}
        # A load that is the same in every step finds its tile in the cache.
        changing = forward_slice(
            body, [value for op in (self.loop, *self.inside) for value in _varying(op)], operands
        )
        others = [
            staged_for_registers(op, staging.addresses)
            for op in loads
            if op.result not in staging.views and op not in indices and op.result in changing
        ]
        has_loads = bool(others)
        others = [load for load in others if load.direct and staging.target.has(Feature.CP_ASYNC)]
        if staged:
            left = [load for load in others if load.outer is not None and load.op not in self._operand_work]
            for load in left:
                reason = "it is needed only after a matmul, and its stages would take room from the operands'"
                staging.note(load.op, f"this load is not pipelined: {reason}")
            return staged + [load for load in others if load not in left]
        if self.has_matmul and has_loads and not others:
            staging.note(
                self.loop, "the loop is not pipelined: none of its loads can go straight to shared memory"
            )
        return others if self.has_matmul or self._is_long_stream(others) else []

    @cached_property
    def _operand_work(self) -> set[ops.Op]:
        """The ops that make those operands of matmuls which do not come from another matmul."""
        tiles = [tile for op in self.inside if isinstance(op, ops.Mma) for tile in (op.a, op.b)]
        slices = (data_slice(self.dependence, [tile]).kept for tile in tiles)
        return {op for kept in slices if not any(isinstance(op, ops.Mma) for op in kept) for op in kept}

    def _is_long_stream(self, loads: list[StagedLoad]) -> bool:
        loop = self.loop
        if any(isinstance(op, ops.Mma | ops.For | ops.Loop) for op in self.inside):
            return False
        if isinstance(loop, ops.For):
            start, stop, step = (value.constant for value in (loop.start, loop.stop, loop.step))
            if start is not None and stop is not None and step and (stop - start) / step < _FEWEST_STEPS:
                return False
        return _FEWEST_STEP_BYTES <= sum(load.nbytes for load in loads) <= _MOST_STEP_BYTES

    def _is_counted(self) -> bool:
        loop = self.loop
        return (
            isinstance(loop, ops.For)
            and not exits(loop.body)
            and loop.index.dtype.bits <= 32
            and (bool(loop.step.constant) or self.staging.addresses.progressions.is_at_least(loop.step, 1))
        )

    def _recipe(self, load: StagedLoad) -> frozenset[ops.Op] | None:
        if not reads_an_input(load.op, self.program):
            self.staging.note(
                load.op, f"this load is not pipelined: the kernel writes {load.access.view.name}"
            )
            return None
        if (needed := recipe_of(load.op, self.dependence, self.program)) is None:
            reason = "it depends on more than the loop's index and the kernel's inputs"
            self.staging.note(load.op, f"this load is not pipelined: {reason}")
        return needed

    def _method(self) -> CopyMethod:
        """It also drops the loads that the method is not for."""
        if not (self.staging.target.has(Feature.CP_ASYNC) and all(load.direct for load in self.ahead)):
            self.ahead = list(filter(_can_wait_in_registers, self.ahead))
            return "registers"
        # A loop inside could be interrupted, and must not leave TMA running.
        has_loops = any(isinstance(op, ops.For | ops.Loop) for op in self.inside)
        needed = [load for load in self.ahead if load.users or load.op in self._operand_work]
        if has_loops or not any(load.users for load in needed) or not all(map(self._suits_tma, needed)):
            return "cp.async"
        self.ahead = needed
        return "tma"

    def _suits_tma(self, load: StagedLoad) -> bool:
        suits_users = all(self.matmuls[user].takes_tma for user in load.users)
        if not (suits_users and self.staging.target.has(Feature.TMA)):
            return False
        is_window = isinstance(load.op, ops.LoadTile)
        reason = self.staging.addresses.why_no_tma(load.access.view) if is_window else "it is gathered"
        if not all(self._skips_padding_along_k(op) for op in self.inside if isinstance(op, ops.Mma)):
            reason = "the step along k is not a power of two, nor a whole number of wgmma's steps"
        if reason:
            self.staging.note(
                load.op, f"{load.access.view.name} is copied by cp.async and not by TMA: {reason}"
            )
        return not reason

    def _skips_padding_along_k(self, op: ops.Mma) -> bool:
        """TMA fills a tile's padding with the array's next elements, and not with zeros."""
        instruction, depth = self.matmuls[op].instruction, op.lengths[2]
        is_wgmma = instruction is not None and instruction.family == "wgmma"
        return depth == op.a.shape[-1] or (is_wgmma and depth % fragment_depth(op.a.dtype) == 0)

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

    def _started_early(self) -> ops.Mma | None:
        match [op for op in self.inside if isinstance(op, ops.Mma)]:
            case [first, _] if first.accumulator.constant == 0 and first.a.dtype.is_half:
                is_computed_before = (
                    not self.dependence.sources[first.a] and first.a not in self.staging.views
                )
                in_shared = (first.b,) if is_computed_before else (first.a, first.b)
                return first if self._outlast_the_step(*in_shared) else None
        return None

    def _resident(self) -> list[StagedLoad]:
        staging, parents = self.staging, self.program.dependence.parents
        return [
            load
            for load in dict.fromkeys(load for load, _ in staging.views.values())
            if parents.get(load.op) is parents.get(self.loop)
            and isinstance(load.op, ops.LoadTile)
            and load.direct
            and all(user in self.inside and self.matmuls[user].takes_tma for user in load.users)
            and reads_an_input(load.op, self.program)
            and not staging.addresses.why_no_tma(load.access.view)
        ]

    def _outlast_the_step(self, *tiles: Value) -> bool:
        """Whether each tile is in a stage or was loaded before the loop, and at least one is in a stage."""
        loads = [self.staging.views[tile][0] if tile in self.staging.views else None for tile in tiles]
        return any(load in self.ahead for load in loads) and all(
            load is not None and (load in self.ahead or load.op not in self.inside) for load in loads
        )


def _is_large(load: TileLoad) -> bool:
    return math.prod(load.result.shape) * load.result.dtype.itemsize >= _FEWEST_STEP_BYTES


def _varying(op: ops.Op) -> tuple[Value, ...]:
    """A loop's index, or the variable that an op assigns."""
    return defined(op) if isinstance(op, ops.For | ops.Assign) else ()


def _can_wait_in_registers(load: StagedLoad) -> bool:
    """Whether a pipeline with no asynchronous copies fetches it ahead."""
    return bool(load.users) and isinstance(load.op, ops.LoadTile)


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
            kept = pipeline.keeping(_can_wait_in_registers)
            return replace(
                kept, method="registers", in_flight={}, held_over=None, started_early=None, resident=[]
            )
        # A wgmma that is still running holds its stage. With only two, none would be left to fetch into.
        # With cp.async, each step waits for the next step's tiles, which takes one stage more.
        has_wgmma = any(matmuls[op].path == "wgmma" for op in pipeline.in_flight)
        has_stages = not has_wgmma or stages > (2 if pipeline.method == "tma" else 3)
        runs_on = has_stages and all(map(fits, pipeline.in_flight))
        held_over = pipeline.held_over if pipeline.held_over and fits(pipeline.held_over[0]) else None
        return replace(
            pipeline,
            in_flight=pipeline.in_flight if runs_on else {},
            held_over=held_over,
            started_early=held_over and pipeline.started_early,
        )

    pipelines = {loop: settled(pipeline) for loop, pipeline in staging.pipelines.items()}
    return replace(staging, pipelines={loop: each for loop, each in pipelines.items() if each.loads})
