"""Chooses a launch's schedule from its sizes: the order of its blocks, persistence, clusters and split-K.

The kernel is compiled once for each `Variant`, and all else about a schedule is passed as numbers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from playground.analysis.occupancy import occupancy
from playground.ir import hardware, ops
from playground.ir.targets import Target
from playground.ir.types import Dim3, Number, is_power_of_two
from playground.ir.values import Value, View
from playground.lowering.scheduling.choice import Chooser
from playground.lowering.scheduling.model import SMALL_ACCUMULATOR_WORDS, StepLoad, Workload, microseconds
from playground.lowering.scheduling.schedule import Schedule, Variant
from playground.lowering.scheduling.scheduler import accumulator_words
from playground.lowering.scheduling.survey import MainLoop, multiply_adds

from .builds import Build

# A launch that the model expects to take no longer than this need not be one that can be interrupted.
_BRIEF_MICROSECONDS = 30_000
# What a thread needs besides its accumulators.
_OTHER_REGISTERS = 32
_SLOWDOWN_WITHOUT_TENSOR_CORES = 8
_CACHE_LINE_BYTES = 128
_LARGEST_GRID = 2**30
_MANY_WAVES = 8
LARGEST_ACCUMULATOR_WORDS = 128 * 256

Scalars = Mapping[Value, Number]


def choose_schedule(plain: Build, target: Target, grid: Dim3, scalars: Scalars) -> Schedule | None:
    """`plain` is the build with no schedule. None if the launch is left as it is."""
    if (main := plain.main_loop) is None or not 0 < math.prod(grid) < _LARGEST_GRID:
        return None
    chooser = chooser_for(plain, main, target, grid, scalars)
    for axis in sorted(main.uneven_axes) if math.prod(grid) > target.multiprocessors else ():
        places = (0, grid[axis] // 2, grid[axis] - 1)
        first, middle, last = (main.steps(scalars, grid, {axis: at}) or 0 for at in places)
        if first < middle <= last or first > middle >= last:
            schedule = chooser.longest_first(axis, first, last)
            if not (schedule.variant.is_persistent and main.is_the_only_loop):
                return schedule
            # A persistent block would look for an interrupt at a barrier between its pieces.
            longest = replace(chooser.work, steps=main.most_steps(scalars, grid))
            is_brief = microseconds(longest, schedule) < _BRIEF_MICROSECONDS
            return replace(schedule, variant=replace(schedule.variant, is_brief=is_brief))
    return chooser.best()


def chooser_for(plain: Build, main: MainLoop, target: Target, grid: Dim3, scalars: Scalars) -> Chooser:
    steps, options, has_tma = (
        main.steps(scalars, grid, {}),
        plain.options,
        plain.lowered.has(hardware.TmaCopy),
    )
    work = _workload(plain, main, steps or 1, scalars)
    is_brief = (
        steps is not None
        and main.is_the_only_loop
        and not main.uneven_axes
        and microseconds(work, Schedule(Variant(), grid, target.multiprocessors)) < _BRIEF_MICROSECONDS
    )
    may_share = is_brief and main.is_repeatable
    # Attention is limited by the chip's power, which the model leaves out, and multicast saves some of that.
    sharing = [grid[axis] for axis in range(3) if work.shared_bytes(axis) and grid[axis] > 1]
    saves_power = (
        not main.accumulators
        and plain.lowered.has(hardware.SetRegisters)
        and math.prod(grid) > target.multiprocessors
        and all(count % 2 == 0 for count in sharing)
    )
    usual = (2,) if main.accumulators or saves_power else ()
    clusters = usual if options.cluster is None else tuple({options.cluster} - {1})
    return Chooser(
        work,
        grid,
        target.multiprocessors,
        is_brief,
        has_tma,
        clusters if may_share and has_tma else (),
        must_cluster=options.cluster is not None or saves_power,
        parts=options.split if may_share and main.accumulators else 1,
        may_fuse=may_share and has_tma and _has_room_for_two_pieces(plain, main, work, math.prod(grid)),
        must_divide=main.reads_its_outputs,
    )


def _has_room_for_two_pieces(plain: Build, main: MainLoop, work: Workload, pieces: int) -> bool:
    """As for tiles of (128, 128), which two warpgroups then multiply as fast as those of (128, 256).

    So too for a large grid of tiles of half that size, which are otherwise bound by shared memory.
    """
    if plain.lowered.threads == hardware.WARPGROUP_THREADS and len(main.matmuls) == 1:
        is_large = pieces >= _MANY_WAVES * plain.target.multiprocessors and not plain.options.warps
        fits = is_large and 2 * math.prod(main.matmuls[0].result.shape) == SMALL_ACCUMULATOR_WORDS
    else:
        has_two_groups = plain.lowered.threads == 2 * hardware.WARPGROUP_THREADS
        fits = has_two_groups and 2 * work.accumulator_words == LARGEST_ACCUMULATOR_WORDS
    is_plain = all(op.a.dtype.is_half and is_power_of_two(op.lengths[0]) for op in main.matmuls)
    return fits and is_plain and 6 * work.step_bytes <= plain.target.shared_bytes and not plain.options.stages


def _workload(plain: Build, main: MainLoop, steps: int, scalars: Scalars) -> Workload:
    def number(value: Value) -> int:
        return int(scalars.get(value, value.constant or 0))

    def has_aligned_rows(view: View) -> bool:
        strides = [number(stride) for stride in view.strides]
        return all(stride == 1 or stride * view.dtype.itemsize % _CACHE_LINE_BYTES == 0 for stride in strides)

    program, speed = main.program, 2 / main.matmuls[0].a.dtype.itemsize
    if not plain.lowered.has(hardware.Wgmma, hardware.MmaSync):
        speed /= _SLOWDOWN_WITHOUT_TENSOR_CORES
    loads = tuple(StepLoad(load.nbytes, load.axes, has_aligned_rows(load.view)) for load in main.loads)
    stores = (op.value for op in program.all_ops if isinstance(op, ops.StoreTile | ops.Store))
    return Workload(
        steps,
        multiply_adds(main.matmuls) / speed,
        loads,
        plain.lowered.scratch_bytes // max(1, sum(load.nbytes for load in loads)),
        accumulator_words(main),
        sum(math.prod(tile.shape) * tile.dtype.itemsize for tile in stores),
        _resident_blocks(plain, main),
        sum(math.prod(map(number, view.shape)) * view.dtype.itemsize for view in program.arrays.values()),
    )


def _resident_blocks(plain: Build, main: MainLoop) -> int:
    """An estimate, since the choice must not wait for NVRTC to count the registers."""
    lowered, threads = plain.lowered, plain.lowered.threads or 1
    if lowered.has(hardware.SetRegisters):
        return 1
    if lowered.resident > 1:
        return lowered.resident
    registers = sum(math.prod(op.result.shape) for op in main.matmuls) // threads + _OTHER_REGISTERS
    found = occupancy(
        plain.target, lowered.launched_block((threads, 1, 1))[0], registers, lowered.scratch_bytes
    )
    return max(found.blocks, 1) if found else 1


def unmet_options(build: Build, schedule: object) -> tuple[str, ...]:
    """Notes on the `cluster` and `split` that were asked for, if the launch does not have them."""
    main, options, notes = (build.unscheduled or build).main_loop, build.options, []
    line = (main.loop.span if main else build.source.span).line
    needs = (
        "That needs a partition with no .map(), and a single loop of matmuls whose length follows from the "
        "arguments, outside any `if` and with no store before its end"
    )
    if (options.split or 1) > 1 and not (isinstance(schedule, Schedule) and schedule.variant.splits):
        notes.append(
            f"line {line}: the loop is not split. {needs}. It may only add products to its variables"
        )
    if (options.cluster or 1) > 1 and not build.lowered.uses_its_cluster:
        notes.append(f"line {line}: no tile is multicast. {needs}. TMA must fetch a tile that blocks share")
    return tuple(notes)
