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
from playground.ir import ops
from playground.ir.signature import NO_DEFAULT, ConstAnnotation
from playground.ir.targets import Feature
from playground.ir.types import Shape, ceil_div, is_power_of_two, next_power_of_two
from playground.lowering.scheduling.choice import Chooser
from playground.lowering.scheduling.model import microseconds
from playground.lowering.scheduling.schedule import Schedule
from playground.lowering.scheduling.survey import MainLoop
from playground.runtime.arrays import is_array, shape_of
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
# The same for a tall tile, for columns that end inside a cache line, and for a stage of many elements.
_AWKWARD, _LARGE_STAGE = 0.025, 64 * (128 + 256)
# With padded rows the transposed product is computed, which goes through shared memory to be stored.
_TRANSPOSED_STORE = 1.8
# Clusters of 4 are slow to start and leave some multiprocessors idle, so they suit one wave of long loops.
_LONG_K = 1024
_SMALL_TILES = ((64, 64), (64, 128))
# How many pairs of constants are tried as the tile's sides.
_MOST_GUESSES = 42


def matmul_shortlist(given: BoundCall) -> list[Settings] | None:
    """None unless the kernel's main loop only adds products to a tile of its output."""
    if (probe := _probe(given)) is None:
        return None
    ranked = sorted(probe.choices(), key=lambda choice: choice.microseconds)
    left = [choice for choice in ranked if choice.microseconds < _SLOWEST * ranked[0].microseconds]
    chosen: list[_Choice] = []
    while left and len(chosen) < _LENGTH:
        chosen.append(min(left, key=lambda choice: choice.handicapped(chosen)))
        left.remove(chosen[-1])
    # Results may be checked against the first, and a kernel may be right only with its own step.
    as_given = probe.cutting.as_given(given)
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
        awkward += 2 * (self.step * (rows + columns) > _LARGE_STAGE)
        alike = sum(
            _SAME_SIDES * (other.sides == self.sides)
            + _SAME_AREA * (math.prod(other.sides) == rows * columns)
            + _SAME_KIND * (other.kind == self.kind)
            for other in chosen
        )
        return self.microseconds * (1 + _AWKWARD * awkward + alike)


@dataclass(frozen=True)
class _Cutting:
    """How a kernel's output is cut into tiles of other sides."""

    # The output's shape, the probed tile, and the two axes of them that a matmul covers.
    shape: Shape
    tile: Shape
    axes: tuple[int, int]
    # If not, the output is written by `store`, from a grid with one block for each tile.
    is_partition: bool
    # The parameters or constants that must equal the two sides, as BM and BN often do.
    side_names: tuple[str, ...] = ()

    def with_sides(self, sides: Sides) -> Shape:
        return tuple(itertools.starmap(dict(zip(self.axes, sides, strict=True)).get, enumerate(self.tile)))

    def settings(self, sides: Sides) -> Settings:
        tile = self.with_sides(sides)
        found: Settings = (
            {"tile": tile} if self.is_partition else {"grid": tuple(map(ceil_div, self.shape, tile))}
        )
        return found | dict(zip(self.side_names, sides, strict=False))

    def as_given(self, given: BoundCall) -> Settings:
        """With the probed sides where the call has none."""
        sides, piece = _PROBED_SIDES, next(iter(partitioned_arguments(given)), None)
        named = [_constants(given)[name] for name in self.side_names]
        if named and NO_DEFAULT not in named:
            sides = named[0], named[1]
        elif isinstance(piece, Partitioned):
            sides = piece.tile_shape[self.axes[0]], piece.tile_shape[self.axes[1]]
        return self.settings(sides)


@dataclass(frozen=True)
class _Probe:
    build: Build
    main: MainLoop
    chooser: Chooser
    cutting: _Cutting
    # The length of k, rounded up to a step.
    depth: int
    # The parameter or constant that sets the step along k, if there is one.
    step_name: str | None = None

    @property
    def step(self) -> int:
        return self.main.matmuls[0].a.shape[-1]

    def settings(self, choice: _Choice) -> Settings:
        found = self.cutting.settings(choice.sides)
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

        for rows, columns in itertools.product(
            *(useful(self.cutting.shape[axis]) for axis in self.cutting.axes)
        ):
            is_whole = any(side >= 64 and is_power_of_two(side) for side in (rows, columns))
            if is_whole and self._words((rows, columns)) <= LARGEST_ACCUMULATOR_WORDS:
                yield rows, columns

    def _words(self, sides: Sides) -> int:
        return math.prod(map(next_power_of_two, sides)) * len(self.main.accumulators)

    def _choosers(self, sides: Sides, step: int) -> Iterator[tuple[int | None, Chooser]]:
        """With the stages that the compiler would choose, and with so many that the blocks are persistent."""
        work, (x, y, z) = self.chooser.work, self.chooser.grid
        growth = {
            axis: side / self.cutting.tile[axis] for axis, side in zip(self.cutting.axes, sides, strict=True)
        }
        pieces = {
            axis: ceil_div(self.cutting.shape[axis], side)
            for axis, side in zip(self.cutting.axes, sides, strict=True)
        }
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


def _constants(given: BoundCall) -> Settings:
    """The kernel's integer constants and `Const` parameters, with NO_DEFAULT for those that have no value."""
    kernel = kernel_of(given)
    values = dict(kernel._launchable().constants()) | {
        parameter.name: given.kwargs.get(parameter.name, parameter.default)
        for parameter in kernel._builds().header.parameters
        if isinstance(parameter.annotation, ConstAnnotation)
    }
    return {name: value for name, value in values.items() if type(value) is int or value is NO_DEFAULT}


def _cuttings(given: BoundCall) -> Iterator[_Cutting]:
    """The ways in which the kernel might be told its tile's sides. Planning it shows which is right."""
    pieces, constants = partitioned_arguments(given), _constants(given)
    arrays = pieces[:1] or [each for each in given.kwargs.values() if is_array(each)]
    grid = kernel_of(given)._request.grid
    for shape in dict.fromkeys(shape_of(whole(array)) for array in arrays):
        if len(shape) not in (2, 3) or 0 in shape:
            continue
        own = pieces[0].tile_shape if pieces and isinstance(pieces[0], Partitioned) else None
        tile = list(own or (1,) * len(shape))
        first, second = sorted(sorted(range(len(shape)), key=lambda axis: (tile[axis] > 1, axis))[-2:])
        tile[first], tile[second] = _PROBED_SIDES
        cutting = _Cutting(shape, tuple(tile), (first, second), bool(pieces))
        if pieces:
            yield cutting
        for names in itertools.islice(itertools.permutations(constants, 2), _MOST_GUESSES):
            named, sides = replace(cutting, side_names=names), [constants[name] for name in names]
            if NO_DEFAULT in sides:
                is_possible = bool(pieces)
            elif pieces:
                is_possible = own is None or sides == [own[first], own[second]]
            else:
                is_possible = min(sides) > 0 and (*named.as_given(given)["grid"], 1)[:3] == grid
            if is_possible:
                yield named


def _probe(given: BoundCall) -> _Probe | None:
    cuttings = _cuttings(given) if kernel_of(given)._track == "tile" else ()
    return next(filter(None, (_probe_with(given, cutting) for cutting in cuttings)), None)


def _probe_with(given: BoundCall, cutting: _Cutting) -> _Probe | None:
    def planned(settings: Settings, sides: Sides = _PROBED_SIDES) -> _Probe | None:
        try:
            call = with_settings(given, cutting.settings(sides) | settings)
            plan, _ = kernel_of(call)._plan((), call.kwargs)
        except KernelError:
            return None
        build = plan.build.unscheduled or plan.build
        if not ((main := build.main_loop) and main.accumulators and main.is_repeatable):
            return None
        if any(sorted(total.shape) != sorted(_PROBED_SIDES) for total in main.accumulators):
            return None
        if not (cutting.is_partition or _stores_tiles_of(build, cutting.with_sides(sides))):
            return None
        chooser = chooser_for(build, main, build.target, plan.geometry.grid, plan.scalars)
        return _Probe(build, main, chooser, cutting, chooser.work.steps * main.matmuls[0].a.shape[-1])

    values = {name: value for name, value in _constants(given).items() if name not in cutting.side_names}
    missing = {name: _PROBED_STEP for name, value in values.items() if value is NO_DEFAULT}
    if len(missing) > 1 or (probe := planned(missing)) is None:
        return None
    # A constant may equal one of the probed sides by chance.
    if planned(missing, _PROBED_SIDES[::-1]) is None:
        return None
    for name, value in (values | missing).items():
        # The shortest step measures k most closely.
        step = _STEP_BYTES[0] // probe.main.matmuls[0].a.dtype.itemsize
        step *= 2 if step == probe.step else 1
        other = planned(missing | {name: step}) if value == probe.step else None
        if other and other.step == step:
            return replace(probe, depth=other.depth, step_name=name)
    return None if missing else probe


def _stores_tiles_of(build: Build, tile: Shape) -> bool:
    return any(isinstance(op, ops.StoreTile) and op.window.shape == tile for op in build.source.all_ops)
