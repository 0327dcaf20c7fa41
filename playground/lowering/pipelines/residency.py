"""Chooses how a loop with arithmetic between its matmuls, such as attention's, keeps the tensor cores busy.

One way is to let a step's last matmul run on beside the next step's arithmetic, which takes registers. The
other is to have more warpgroups on the multiprocessor. That is the quicker if three or more fit.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from playground.analysis.occupancy import occupancy
from playground.analysis.pressure import live_tiles, registers_of
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.program import Program
from playground.ir.types import WARP_SIZE

from ..matmul.staging import Staging

_ENOUGH_WARPGROUPS, _MOST_WARPGROUPS = 3, 4
# What a thread needs besides the registers of its large tiles, and the steps in which those are counted.
_OTHER_REGISTERS, _REGISTER_STEP = 32, 16
_MOST_OVERLAPPED = 160
# For mbarriers and alignment.
_OTHER_BYTES = 1024


class Residency(NamedTuple):
    blocks: int
    stages: int
    producer_threads: int
    staging: Staging


def choose_residency(
    program: Program, staging: Staging, threads: int, stages: int | None, has_room: bool
) -> Residency | None:
    """None for other kinds of loop. With `has_room`, no block needs to share its multiprocessor."""
    if len(staging.pipelines) != 1 or stages == 1 or threads > 2 * WARPGROUP_THREADS:
        return None
    ((loop, pipeline),) = staging.pipelines.items()
    if not (pipeline.started_early and pipeline.held_over):
        return None
    # The scores, and the tiles that are kept while they are computed.
    held = live_tiles(program)[pipeline.started_early]
    tiles = registers_of(held) // threads // _REGISTER_STEP * _REGISTER_STEP
    loads, groups = {load for load, _ in staging.views.values()}, threads // WARPGROUP_THREADS
    other_bytes = _OTHER_BYTES + sum(load.nbytes for load in loads if load not in pipeline.loads)
    if pipeline.started_early.a not in staging.views:
        queries = pipeline.started_early.a
        other_bytes += math.prod(queries.shape) * queries.dtype.itemsize

    def blocks_with(depth: int) -> int:
        shared_bytes = other_bytes + depth * pipeline.stage_bytes
        found = occupancy(staging.target, threads + WARP_SIZE, tiles + _OTHER_REGISTERS, shared_bytes)
        return min(found.blocks, _MOST_WARPGROUPS // groups) if found else 0

    depth = stages or max((4, 3, 2), key=blocks_with)
    blocks = 1 if has_room else blocks_with(depth)
    if blocks * groups >= _ENOUGH_WARPGROUPS:
        plain = replace(pipeline, held_over=None, started_early=None)
        return Residency(blocks, depth, WARP_SIZE, replace(staging, pipelines={loop: plain}))
    # Two blocks of one warpgroup have 200 registers a thread, and so may have room to overlap as well.
    if blocks == 2 and tiles + registers_of([pipeline.held_over[0].a]) // threads <= _MOST_OVERLAPPED:
        return Residency(blocks, depth, WARP_SIZE, staging)
    # Two stages, with the keys in a ring of their own, are quicker than three.
    deepest = 4 if other_bytes + 4 * pipeline.stage_bytes <= staging.target.shared_bytes else 2
    # Only a whole warpgroup can hand its registers to the others.
    return Residency(1, deepest, WARP_SIZE if groups == 1 else WARPGROUP_THREADS, staging)
