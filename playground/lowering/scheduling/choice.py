"""Lists the schedules that a launch could have, and picks the one that the model expects to be quickest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

from playground.ir.types import Dim3, ceil_div

from .balance import balanced
from .model import SMALL_ACCUMULATOR_WORDS, Workload, extra_steps, microseconds
from .schedule import MOST_PARTIAL_WORDS, MOST_PARTS, MOST_SPLIT_PIECES, Schedule, Variant

# A schedule with clusters or split-K must promise to save this share of the time.
_LEAST_GAIN = 0.02
_FEWEST_STEPS_IN_A_PART = 2
# A launch with fewer of both gains too little to be worth a second compilation.
_MANY_STEPS, _MANY_PIECES = 16, 64
# How much of the L2 cache a band's inputs may fill, where its blocks read them at different times.
_BAND_BYTES = 8 << 20


@dataclass(frozen=True)
class Chooser:
    work: Workload
    grid: Dim3
    multiprocessors: int
    is_brief: bool
    has_tma: bool
    # The sizes of cluster to choose from, besides 1, and whether one of them must be taken if it can.
    clusters: tuple[int, ...] = ()
    must_cluster: bool = False
    # Into how many parts the loop is split, or None to leave that to the model.
    parts: int | None = 1
    # Whether a block may take two pieces at once.
    may_fuse: bool = False
    # Whether the grid must be a whole number of units.
    must_divide: bool = False

    def best(self) -> Schedule:
        cost = partial(microseconds, self.work)
        simplest, *others = self.candidates()
        best = min(others, key=cost, default=simplest)
        return best if cost(best) < (1 - _LEAST_GAIN) * cost(simplest) else simplest

    def candidates(self) -> Iterator[Schedule]:
        """The simplest comes first."""
        shared = self.work.shared_bytes
        axes = sorted(range(3), key=lambda axis: -shared(axis) if self.grid[axis] > 1 else 0)
        sharing = [axis for axis in axes if shared(axis) and self.grid[axis] > 1]
        units = [(axes[0], 1, 1), *((axis, size, 1) for axis in sharing for size in self.clusters)]
        if self.may_fuse:
            units += [(axis, size, 2) for axis in filter(shared, axes) for size in (1, *self.clusters)]
        wholes = list(filter(self._is_possible, starmap(self._in_bands, units)))
        clustered = [whole for whole in wholes if whole.variant.cluster > 1]
        for whole in clustered if clustered and self.must_cluster else wholes:
            yield from map(self._finished, self._splits(whole))

    def _is_possible(self, schedule: Schedule) -> bool:
        """Whether a unit's pieces share a tile along each of its sides, and divide the grid if they must."""
        variant, work = schedule.variant, self.work.of_a_block(schedule.variant)
        if variant.fused > 1 and work.accumulator_words <= SMALL_ACCUMULATOR_WORDS and work.resident == 1:
            # Two small pieces gain nothing if their block is then alone on its multiprocessor.
            return False
        for axis, count in zip(variant.order or (), (variant.cluster, variant.fused), strict=False):
            shares = self.work.shared_bytes(axis) and self.grid[axis] > 1
            if count > 1 and not (shares and (self.grid[axis] % count == 0 or not self.must_divide)):
                return False
        return True

    def longest_first(self, axis: int, first_steps: int, last_steps: int) -> Schedule:
        """For a loop such as causal attention's, whose length grows or shrinks along one axis of the grid.

        A band has as many heads as can keep their tiles in the cache, and starts with the longest of each.
        """
        rows, layers = sorted({0, 1, 2} - {axis}, key=lambda other: -self.grid[other])
        heads = max(1, _BAND_BYTES // max(1, self.work.step_bytes * max(first_steps, last_steps)))
        band = ceil_div(self.grid[rows], ceil_div(self.grid[rows], heads))
        variant = Variant((rows, axis, layers), is_reversed=last_steps > first_steps)
        schedule = Schedule(variant, self.grid, self.multiprocessors, band)
        if not (self.has_tma and self.work.resident == 1):
            return schedule
        return balanced(schedule, max(first_steps, last_steps), min(first_steps, last_steps))

    def _in_bands(self, rows: int, cluster: int, fused: int) -> Schedule:
        """A wave of blocks covers a rectangle of pieces, and loads least if its two sides load as much.

        The columns are the axis along which the other loads are shared. That leaves a batch for the layers.
        """
        shared = self.work.shared_bytes
        others = (axis for axis in range(3) if axis != rows)
        columns, layers = sorted(others, key=lambda axis: -shared(axis, but_not=rows))
        variant = Variant((rows, columns, layers), cluster=cluster, fused=fused)
        schedule, work = Schedule(variant, self.grid, self.multiprocessors), self.work.of_a_block(variant)
        for_a_row, for_a_column = (
            work.shared_bytes(columns, but_not=rows),
            work.shared_bytes(rows, but_not=columns),
        )
        height = count = schedule.counts[0]
        if for_a_row and for_a_column:
            blocks = self.multiprocessors * work.resident
            height = max(1, round(math.sqrt(blocks * for_a_column / for_a_row) / cluster))
        return replace(schedule, band=ceil_div(count, max(1, round(count / height))))

    def _splits(self, whole: Schedule) -> Iterator[Schedule]:
        """The units of the last wave are split, so that they keep more multiprocessors busy."""
        if self.parts in (None, 1):
            yield whole
        last_wave, words = (
            whole.units % whole.wave or whole.wave,
            self.work.of_a_block(whole.variant).accumulator_words,
        )
        most = min(2 * whole.wave // last_wave, self.work.steps // _FEWEST_STEPS_IN_A_PART, MOST_PARTS)
        variant = replace(whole.variant, splits=True)
        for parts in range(2, most + 1) if self.parts is None else {self.parts} - {1}:
            room = min(MOST_PARTIAL_WORDS // (parts * words), MOST_SPLIT_PIECES) // variant.cluster
            yield replace(
                whole, variant=variant, split_units=min(last_wave, room), parts=parts, part_words=words
            )

    def _finished(self, schedule: Schedule) -> Schedule:
        """Settles the choices that follow from the number of blocks."""
        variant, is_one_wave = schedule.variant, schedule.items <= schedule.wave
        work = self.work.of_a_block(variant)
        is_persistent = not is_one_wave and work.resident == 1 and self.has_tma and self.is_brief
        needs_order = schedule.items > schedule.wave * work.resident and any(map(work.shared_bytes, range(3)))
        is_scheduled = needs_order or is_persistent or variant.splits or variant.cluster * variant.fused > 1
        is_large = work.steps >= _MANY_STEPS or math.prod(self.grid) >= _MANY_PIECES
        has_own_build = is_scheduled or is_large or self.must_cluster
        variant = replace(
            variant,
            order=variant.order if is_scheduled else None,
            is_persistent=is_persistent,
            is_brief=self.is_brief and has_own_build,
            has_room=has_own_build and is_one_wave and work.steps > work.stages,
            # Adding the parts up would otherwise take the registers that a second block needs.
            resident=min(work.resident, 2) if variant.splits and not is_one_wave else 1,
        )
        schedule = replace(schedule, variant=variant)
        return replace(schedule, extra_steps=extra_steps(self.work, schedule)) if variant.splits else schedule
