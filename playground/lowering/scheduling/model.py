"""A model of how long a loop of matmuls takes under a schedule, from its waves and its traffic.

It only has to rank schedules and tile shapes. Its constants were fitted to an H100, and serve for other chips
too. Times are in microseconds, and rates are per microsecond.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from playground.ir.types import ceil_div

from .schedule import Schedule, Variant

_LAUNCH = 1.8
_CLUSTER_LAUNCH = 0.45
_BLOCK_LAUNCH = 0.0045
# What one multiprocessor can do.
_MULTIPLY_ADDS = 3.95e6
_LOADED_BYTES = 135e3
_STORED_BYTES = 47e3
# What the whole chip can do.
_CACHE_BYTES = 15e6
_DRAM_BYTES = 2.9e6
# A row that starts in the middle of a cache line is fetched from two.
_MISALIGNED = 1.55
# A block spends this much on each step and on each piece, unless another block's work hides it.
_STEP_LATENCY = 0.004
_CLUSTER_STEP = 0.045
_PIECE_LATENCY = 0.08
# With n blocks on a multiprocessor, the end of a piece costs n to this power times less.
_OVERLAP = 0.6
# How long a tile takes to arrive. The stages that are in flight share this.
_LOAD_LATENCY = 0.6
# For split-K: counting an arrival, reading each part, and what a block can store and read of the parts.
_ARRIVAL_LATENCY = 1.2
_PART_LATENCY = 0.12
_PART_BYTES = 27e3
_SUMMED_BYTES = 130e3
# The share of another part's handing over that part 0 spends on steps of its own.
_HEAD_START = 0.65
# Limits that are nearly reached together slow each other down. The higher this is, the less they do.
_SHARPNESS = 3.0
_STAGES_OF_FUSED_PIECES, _STAGES_WITH_ROOM = 4, 8
_SHARED_BYTES = 220 << 10
SMALL_ACCUMULATOR_WORDS = 128 * 128


class StepLoad(NamedTuple):
    nbytes: int
    # Blocks that differ only along the other axes of the grid load the same tile.
    axes: frozenset[int]
    # Whether the array's rows are whole cache lines.
    is_aligned: bool


@dataclass(frozen=True)
class Workload:
    """What one piece of a launch does."""

    steps: int
    # For each step, counted as for 16-bit operands on tensor cores.
    multiply_adds: float
    loads: tuple[StepLoad, ...]
    stages: int
    accumulator_words: int
    stored_bytes: int
    # How many blocks fit on a multiprocessor.
    resident: int
    # The bytes of all the launch's arrays.
    total_bytes: int

    def of_a_block(self, variant: Variant) -> Workload:
        """What one block does for the pieces that it takes at once."""
        if (fused := variant.fused) == 1 or variant.order is None:
            return self
        across = variant.order[1]
        whole = replace(
            self,
            multiply_adds=fused * self.multiply_adds,
            loads=tuple(
                load._replace(nbytes=fused * load.nbytes) if across in load.axes else load
                for load in self.loads
            ),
            stages=_STAGES_OF_FUSED_PIECES,
            accumulator_words=fused * self.accumulator_words,
            stored_bytes=fused * self.stored_bytes,
            resident=1,
        )
        # Small pieces leave room for a second block, if both can have three stages.
        has_room = 2 * 3 * whole.step_bytes <= self.resident * self.stages * self.step_bytes
        is_small = whole.accumulator_words <= SMALL_ACCUMULATOR_WORDS
        return replace(whole, stages=3, resident=2) if is_small and has_room else whole

    def shared_bytes(self, along: int, but_not: int | None = None) -> int:
        """The bytes of one step that are the same for all the blocks along an axis of the grid."""
        shared = (load for load in self.loads if along not in load.axes)
        return sum(load.nbytes for load in shared if but_not is None or but_not in load.axes)

    @property
    def step_bytes(self) -> int:
        return sum(load.nbytes for load in self.loads)


def _slowest(*times: float) -> float:
    return float(sum(time**_SHARPNESS for time in times) ** (1 / _SHARPNESS))


def _step(work: Workload, schedule: Schedule, items: int) -> float:
    """How long a step takes of each block's time, while the chip works on this many items."""
    cluster, rows = schedule.variant.cluster, (schedule.variant.order or (0,))[0]
    from_cache = sum(
        load.nbytes * (1 if load.is_aligned else _MISALIGNED) / (1 if rows in load.axes else cluster)
        for load in work.loads
    )
    sharing = min(work.resident, ceil_div(schedule.items, schedule.wave))
    with_room = min(_STAGES_WITH_ROOM, _SHARED_BYTES // max(work.step_bytes, 1))
    stages = max(work.stages, with_room) if schedule.variant.has_room else work.stages
    busy_blocks = cluster * items / ceil_div(items, schedule.wave)
    return _slowest(
        work.multiply_adds / _MULTIPLY_ADDS,
        work.step_bytes / _LOADED_BYTES + (_STEP_LATENCY + (_CLUSTER_STEP if cluster > 1 else 0)) / sharing,
        from_cache * busy_blocks / _CACHE_BYTES,
        _LOAD_LATENCY / (max(stages - 1, 1) * sharing) if work.steps > stages else 0,
    )


def _handing_over(work: Workload) -> float:
    """How long after its last step a part has been stored and counted."""
    return _ARRIVAL_LATENCY + 4 * work.accumulator_words / _PART_BYTES


def extra_steps(work: Workload, schedule: Schedule) -> int:
    """How many steps part 0 of a split can take while the others hand over theirs."""
    work = work.of_a_block(schedule.variant)
    step = _step(work, schedule, schedule.split_units * schedule.parts)
    return (
        min(round(_HEAD_START * _handing_over(work) / step), work.steps - schedule.parts)
        if work.steps > schedule.parts
        else 0
    )


def microseconds(work: Workload, schedule: Schedule) -> float:
    work, parts, wave = work.of_a_block(schedule.variant), schedule.parts, schedule.wave
    sharing = min(work.resident, ceil_div(schedule.items, wave))
    ending = (work.stored_bytes / _STORED_BYTES + _PIECE_LATENCY) / sharing**_OVERLAP
    total = 0.0
    if whole := schedule.units - schedule.split_units:
        total += ceil_div(whole, wave) * (work.steps * _step(work, schedule, whole) + ending)
    if items := schedule.split_units * parts:
        steps = max(work.steps - schedule.extra_steps, 0) / parts
        total += ceil_div(items, wave) * (steps * _step(work, schedule, items) + _handing_over(work))
        total += (parts - 1) * (_PART_LATENCY + 4 * work.accumulator_words / _SUMMED_BYTES) + ending
    launch = (
        _LAUNCH + (_CLUSTER_LAUNCH if schedule.variant.cluster > 1 else 0) + _BLOCK_LAUNCH * schedule.blocks
    )
    return launch + _slowest(total, work.total_bytes / _DRAM_BYTES)
