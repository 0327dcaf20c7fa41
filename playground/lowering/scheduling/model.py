"""A model of how long a loop of matmuls takes under a schedule, from its waves and its traffic.

It only has to rank schedules and tile shapes. Its constants were fitted to an H100, and serve for other chips
too. Times are in microseconds, and rates are per microsecond.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from playground.ir.types import ceil_div

from .schedule import Schedule

_LAUNCH = 2.0
_CLUSTER_LAUNCH = 0.5
_BLOCK_LAUNCH = 0.001
# What one multiprocessor can do.
_MULTIPLY_ADDS = 3.65e6
_LOADED_BYTES = 130e3
_STORED_BYTES = 30e3
# What the whole chip can do.
_CACHE_BYTES = 10e6
_DRAM_BYTES = 2.9e6
# A row that starts in the middle of a cache line is fetched from two.
_MISALIGNED = 1.3
# A block spends this much on each step and on each piece, unless another block's work hides it.
_STEP_LATENCY = 0.03
_PIECE_LATENCY = 0.5
# How long a tile takes to arrive. The stages that are in flight share this.
_LOAD_LATENCY = 0.7
# For split-K: counting an arrival, and what a block can store and read of the parts.
_SPLIT_LATENCY = 1.8
_PART_BYTES = 50e3
_SUMMED_BYTES = 110e3
# Limits that are nearly reached together slow each other down. The higher this is, the less they do.
_SHARPNESS = 6.0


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

    def shared_bytes(self, along: int, but_not: int | None = None) -> int:
        """The bytes of one step that are the same for all the blocks along an axis of the grid."""
        shared = (load for load in self.loads if along not in load.axes)
        return sum(load.nbytes for load in shared if but_not is None or but_not in load.axes)

    @property
    def step_bytes(self) -> int:
        return sum(load.nbytes for load in self.loads)


def _slowest(*times: float) -> float:
    return float(sum(time**_SHARPNESS for time in times) ** (1 / _SHARPNESS))


def microseconds(work: Workload, schedule: Schedule) -> float:
    cluster, wave, rows = schedule.variant.cluster, schedule.wave, (schedule.variant.order or (0,))[0]
    from_cache = sum(
        load.nbytes * (1 if load.is_aligned else _MISALIGNED) / (1 if rows in load.axes else cluster)
        for load in work.loads
    )
    sharing = min(work.resident, ceil_div(schedule.items, wave))
    stages = max(work.stages, min(work.steps, 8)) if schedule.variant.has_room else work.stages

    def waves(items: int, steps: int, storing: float) -> float:
        if not items:
            return 0
        count = ceil_div(items, wave)
        step = _slowest(
            work.multiply_adds / _MULTIPLY_ADDS,
            work.step_bytes / _LOADED_BYTES + _STEP_LATENCY / sharing,
            from_cache * cluster * items / count / _CACHE_BYTES,
            _LOAD_LATENCY / (max(stages - 1, 1) * sharing) if steps > stages else 0,
        )
        return count * (steps * step + (storing + _PIECE_LATENCY) / sharing**0.5)

    store, part_bytes = work.stored_bytes / _STORED_BYTES, 4 * work.accumulator_words
    total = waves(schedule.units - schedule.split_units, work.steps, store)
    if schedule.split_units:
        parts = schedule.parts
        total += waves(schedule.split_units * parts, ceil_div(work.steps, parts), part_bytes / _PART_BYTES)
        total += _SPLIT_LATENCY + parts * part_bytes / _SUMMED_BYTES + store
    launch = _LAUNCH + (_CLUSTER_LAUNCH if cluster > 1 else 0) + _BLOCK_LAUNCH * schedule.blocks
    return launch + _slowest(total, work.total_bytes / _DRAM_BYTES)
