"""The few settings that are worth timing for a matmul kernel, out of all its tiles, steps and schedules.

The kernel is planned with one known tile, which shows how its loads and its work depend on the tile's sides
and on its step along k. The model of `lowering.scheduling` then ranks the others without compiling them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnostics import KernelError
from playground.ir.signature import NO_DEFAULT, ConstAnnotation
from playground.ir.targets import Feature
from playground.ir.types import Shape, ceil_div, is_power_of_two, next_power_of_two
from playground.lowering.scheduling.choice import Chooser
from playground.lowering.scheduling.model import microseconds
from playground.lowering.scheduling.schedule import Schedule
from playground.lowering.scheduling.survey import MainLoop
from playground.runtime.arrays import shape_of
from playground.runtime.builds import Build
from playground.runtime.partition import Partitioned, whole
from playground.runtime.scheduling import LARGEST_ACCUMULATOR_WORDS, chooser_for

from .calls import BoundCall
from .knobs import kernel_of, partitioned_arguments, with_settings

Settings = dict[str, Any]
Sides = tuple[int, int]

_PROBED_SIDES, _PROBED_STEP = (64, 128), 64
_SIDES = (16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256)
# The lengths of a step along k, in bytes. One under a cache line pays only where k is as short.
_STEP_BYTES, _LINE_BYTES = (32, 64, 128, 256, 512), 128
_USUAL_STAGES, _MOST_STAGES = (4, 3), 8
_REGISTERS_OF_A_BLOCK, _REGISTERS_OF_A_MULTIPROCESSOR = 8 << 10, 64 << 10
_LENGTH = 13
# The list has nothing that the model expects to take this many times as long as the best.
_SLOWEST = 1.4
# The model errs alike for choices that are alike, so the list is spread out: a choice counts as this much
# slower for each one on the list with its sides, its area, or its step and its kind of schedule.
_SAME_SIDES, _SAME_AREA, _SAME_KIND = 0.02, 0.01, 0.01
# The same for a tall tile, and for columns that end in the middle of a cache line or of a half.
_AWKWARD = 0.025
# With padded rows the transposed product is computed, which goes through shared memory to be stored.
_TRANSPOSED_STORE = 1.8
# Clusters of 4 are slow to start and leave some multiprocessors idle, so they suit one wave of long loops.
_LONG_K = 1024
_SMALL_TILES = ((64, 64), (64, 128))


def matmul_shortlist(given: BoundCall) -> list[Settings] | None:
    """None unless the kernel's main loop only adds products to a tile of its partition."""
    if (probe := _probe(given)) is None:
        return None
    ranked = sorted(probe.choices(), key=lambda choice: choice.microseconds)
    left = [choice for choice in ranked if choice.microseconds < _SLOWEST * ranked[0].microseconds]
    chosen: list[_Choice] = []
    while left and len(chosen) < _LENGTH:
        chosen.append(min(left, key=lambda choice: choice.handicapped(chosen)))
        left.remove(chosen[-1])
    # Results may be checked against the first, and a kernel may be right only with its own step.
    piece = partitioned_arguments(given)[0]
    as_given: Settings = {"tile": piece.tile_shape if isinstance(piece, Partitioned) else probe.tile}
    as_given |= {probe.step_name: probe.step} if probe.step_name else {}
    found = [as_given, *map(probe.settings, chosen), *probe.beyond_the_model(chosen)]
    return [each for at, each in enumerate(found) if each not in found[:at]]


@dataclass(frozen=True, eq=False)
class _Choice:
    sides: Sides
    step: int
    stages: int | None
    schedule: Schedule
    microseconds: float

    @property
    def kind(self) -> tuple[int, int, bool]:
        return self.step, self.schedule.variant.cluster, self.schedule.variant.splits

    def handicapped(self, chosen: list[_Choice]) -> float:
        rows, columns = self.sides
        awkward = (rows > 128) + (columns > 32) * ((columns % 64 > 0) + 2 * (columns % 32 > 0))
        alike = sum(
            _SAME_SIDES * (other.sides == self.sides)
            + _SAME_AREA * (math.prod(other.sides) == rows * columns)
            + _SAME_KIND * (other.kind == self.kind)
            for other in chosen
        )
        return self.microseconds * (1 + _AWKWARD * awkward + alike)


@dataclass(frozen=True)
class _Probe:
    build: Build
    main: MainLoop
    chooser: Chooser
    # The partitioned array's shape, the probed tile, and the two axes of them that a matmul covers.
    shape: Shape
    tile: Shape
    axes: tuple[int, int]
    # The length of k, rounded up to a step.
    depth: int
    # The parameter or constant that sets the step along k, if there is one.
    step_name: str | None = None

    @property
    def step(self) -> int:
        return self.main.matmuls[0].a.shape[-1]

    def settings(self, choice: _Choice) -> Settings:
        sides = dict(zip(self.axes, choice.sides, strict=True))
        found: Settings = {"tile": tuple(itertools.starmap(sides.get, enumerate(self.tile)))}
        if self.step_name:
            found[self.step_name] = choice.step
        if choice.stages:
            found["stages"] = choice.stages
        return found | {"cluster": choice.schedule.variant.cluster, "split": choice.schedule.parts}

    def choices(self) -> Iterator[_Choice]:
        """For each tile and step, the best schedule of each kind: with or without clusters and a split."""
        itemsize = self.main.matmuls[0].a.dtype.itemsize
        steps = [nbytes // itemsize for nbytes in _STEP_BYTES] if self.step_name else [self.step]
        useful = [step for step in steps if min(self.depth, _LINE_BYTES // itemsize) <= step < 2 * self.depth]
        for sides, step in itertools.product(self._sides(), useful or steps[:1]):
            for stages, chooser in self._choosers(sides, step):
                best: dict[tuple[int, bool], _Choice] = {}
                for schedule in chooser.candidates():
                    choice = _Choice(sides, step, stages, schedule, microseconds(chooser.work, schedule))
                    kind = schedule.variant.cluster, schedule.variant.splits
                    if kind not in best or choice.microseconds < best[kind].microseconds:
                        best[kind] = choice
                yield from best.values()

    def beyond_the_model(self, chosen: list[_Choice]) -> Iterator[Settings]:
        """It knows nothing of warps, nor that a loop of one step is better off without a pipeline."""
        for choice in [each for each in chosen if self.depth <= each.step <= 128][:1]:
            for sides in (choice.sides, *_SMALL_TILES):
                yield self.settings(replace(choice, sides=sides, stages=1)) | {"cluster": 1, "split": 1}
        for choice in [each for each in chosen if each.sides == (128, 64)][:1]:
            yield self.settings(choice) | {"warps": 8}

    def _sides(self) -> Iterator[Sides]:
        """One side of a wgmma is a multiple of 64, and the other may be any. Other chips would only pad."""
        has_wgmma = self.build.target.has(Feature.WGMMA)
        lengths = [side for side in _SIDES if has_wgmma or is_power_of_two(side)]

        def useful(extent: int) -> list[int]:
            """Of the sides that give one number of pieces, the shortest and the shortest multiple of 64."""
            shortest = {(ceil_div(extent, side), side % 64 == 0): side for side in reversed(lengths)}
            return sorted(side for (_, is_whole), side in shortest.items() if is_whole or side < extent + 64)

        for rows, columns in itertools.product(*(useful(self.shape[axis]) for axis in self.axes)):
            is_whole = any(side >= 64 and is_power_of_two(side) for side in (rows, columns))
            if is_whole and self._words((rows, columns)) <= LARGEST_ACCUMULATOR_WORDS:
                yield rows, columns

    def _words(self, sides: Sides) -> int:
        return math.prod(map(next_power_of_two, sides)) * len(self.main.accumulators)

    def _choosers(self, sides: Sides, step: int) -> Iterator[tuple[int | None, Chooser]]:
        """With the stages that the compiler would choose, and with so many that the blocks are persistent."""
        work, (x, y, z) = self.chooser.work, self.chooser.grid
        growth = {axis: side / self.tile[axis] for axis, side in zip(self.axes, sides, strict=True)}
        pieces = {axis: ceil_div(self.shape[axis], side) for axis, side in zip(self.axes, sides, strict=True)}
        area, longer = math.prod(growth.values()), step / self.step
        loads = (
            load._replace(nbytes=round(load.nbytes * longer * math.prod(growth.get(a, 1) for a in load.axes)))
            for load in work.loads
        )
        work = replace(
            work,
            steps=ceil_div(self.depth, step),
            multiply_adds=work.multiply_adds * area * longer,
            loads=tuple(loads),
            accumulator_words=self._words(sides),
            stored_bytes=round(
                work.stored_bytes * area * (1 if is_power_of_two(sides[0]) else _TRANSPOSED_STORE)
            ),
        )
        grid = pieces.get(0, x), pieces.get(1, y), pieces.get(2, z)
        chooser = replace(self.chooser, grid=grid, may_fuse=False)
        is_one_wave = chooser.multiprocessors // 2 < math.prod(grid) <= chooser.multiprocessors
        if chooser.clusters and not chooser.must_cluster and is_one_wave and self.depth >= _LONG_K:
            chooser = replace(chooser, clusters=(2, 4))
        # A stage has room for a whole number of cache lines in each row.
        padding = (sum(sides) + (-sides[1] % 64 if sides[1] > 64 else 0)) / sum(sides)
        fitting = int((self.build.target.shared_bytes - 1024) / max(work.step_bytes * padding, 1))
        usual = next((stages for stages in _USUAL_STAGES if 2 * stages <= fitting), min(fitting, 4))
        if usual < min(_USUAL_STAGES):
            return
        by_registers = _REGISTERS_OF_A_MULTIPROCESSOR // (work.accumulator_words + _REGISTERS_OF_A_BLOCK)
        resident = min(fitting // usual, by_registers)
        yield None, replace(chooser, work=replace(work, stages=usual, resident=resident))
        if resident > 1 and fitting < 2 * _MOST_STAGES and math.prod(grid) > chooser.multiprocessors:
            deepest = min(fitting, _MOST_STAGES)
            yield deepest, replace(chooser, work=replace(work, stages=deepest, resident=1))


def _probe(given: BoundCall) -> _Probe | None:
    kernel, pieces = kernel_of(given), partitioned_arguments(given)
    shape = shape_of(whole(pieces[0])) if pieces else ()
    if kernel._track != "tile" or len(shape) not in (2, 3) or 0 in shape:
        return None
    tile = list(pieces[0].tile_shape if isinstance(pieces[0], Partitioned) else (1,) * len(shape))
    first, second = sorted(sorted(range(len(shape)), key=lambda axis: (tile[axis] > 1, axis))[-2:])
    tile[first], tile[second] = _PROBED_SIDES

    def planned(settings: Settings) -> _Probe | None:
        try:
            call = with_settings(given, {"tile": tuple(tile), **settings})
            plan, _ = kernel_of(call)._plan((), call.kwargs)
        except KernelError:
            return None
        build = plan.build.unscheduled or plan.build
        if not ((main := build.main_loop) and main.accumulators and main.is_repeatable):
            return None
        if any(sorted(total.shape) != sorted(_PROBED_SIDES) for total in main.accumulators):
            return None
        chooser = chooser_for(build, main, build.target, plan.geometry.grid, plan.scalars)
        depth = chooser.work.steps * main.matmuls[0].a.shape[-1]
        return _Probe(build, main, chooser, shape, tuple(tile), (first, second), depth)

    values = dict(kernel._launchable().constants()) | {
        parameter.name: given.kwargs.get(parameter.name, parameter.default)
        for parameter in kernel._builds().header.parameters
        if isinstance(parameter.annotation, ConstAnnotation)
    }
    missing = {name: _PROBED_STEP for name, value in values.items() if value is NO_DEFAULT}
    if len(missing) > 1 or (probe := planned(missing)) is None:
        return None
    for name, value in (values | missing).items():
        # The shortest step measures k most closely.
        step = _STEP_BYTES[0] // probe.main.matmuls[0].a.dtype.itemsize
        step *= 2 if step == probe.step else 1
        other = planned(missing | {name: step}) if type(value) is int and value == probe.step else None
        if other and other.step == step:
            return replace(probe, depth=other.depth, step_name=name)
    return None if missing else probe
