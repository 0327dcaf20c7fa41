"""Turns what one tile does into what each of its threads does. Internal.

The passes, in order:

    padding                    every side of a tile as a power of two
    origins                    addresses that need not wait for their checks
    pipelines.loop_forms       loops in which one index decides each address
    unused_rows                masks in place of the `%` that wraps a matmul's rows
    windows                    gathers that are really windows
    arithmetic                 cheaper arithmetic on tiles; and last of all, on registers
    matmul.preparing           matmuls whose operands the tensor cores need swapped or widened
    matmul.choice, sizing      each matmul's instruction, and the block's size
    pipelines.finding          the loads that go straight to shared memory, and which to fetch ahead
    layouts                    which thread holds which element
    early_loads                small loads start before the work that they follow
    distribute                 one thread's ops, with pipelines.schedules, matmul.multiply and copies
    allocation, barriers       the shared buffers' places, and the barriers between their uses
    specialisation             producer warps that start the TMA copies

A SIMT kernel's pipelines, barriers and fragments are lowered by `simt`, which uses `copies` too.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.targets import HOPPER, Target
from playground.ir.verify import verify

from .allocation import allocate
from .arithmetic import simplify_registers, simplify_tiles
from .barriers import insert_barriers
from .distribute import distribute
from .early_loads import start_loads_early
from .layouts import Layouts, assign_layouts
from .matmul.choice import MatmulPlans, plan_matmuls
from .matmul.preparing import prepare_matmuls
from .matmul.staging import Staging
from .origins import drop_stand_ins
from .padding import explaining_padding, has_padding, pad_tiles
from .pipelines.finding import find_staging, settle
from .pipelines.loop_forms import normalise_loops
from .pipelines.residency import choose_residency
from .sizing import block_threads, largest_tile, too_large
from .specialisation import specialise_warps
from .unused_rows import mask_unused_rows
from .windows import raise_windows

# The stages that each way of copying is given, if they fit.
_DEEPEST = {"tma": 4, "cp.async": 3, "registers": 1}
_DEEPEST_WITH_ROOM = 8


def plain_addresses(program: Program, is_brief: bool = False) -> Program:
    """The same tile-stage program, with its loads in the forms that pipelines and TMA are made for."""
    return raise_windows(mask_unused_rows(normalise_loops(drop_stand_ins(program), is_brief)))


def arrange(program: Program, target: Target, warps: int | None) -> tuple[int, MatmulPlans, Staging, Layouts]:
    """The block's size, and where each tile is held, in a tile-stage program whose matmuls are prepared."""
    threads = block_threads(program, target, warps)
    matmuls = plan_matmuls(program, target, threads)
    staging = find_staging(program, matmuls, target)
    return threads, matmuls, staging, assign_layouts(program, threads, matmuls, staging)


def lower(
    program: Program,
    target: Target = HOPPER,
    warps: int | None = None,
    stages: int | None = None,
    has_room: bool = False,
) -> Program:
    """With `has_room`, no second block needs to fit on a multiprocessor."""
    if program.stage == "thread":
        return program
    if has_padding(program):
        program, true_shapes = pad_tiles(program)
        with explaining_padding(true_shapes):
            return lower(program, target, warps, stages, has_room)
    program = prepare_matmuls(simplify_tiles(plain_addresses(program)), target, warps)
    threads, matmuls, staging, layouts = arrange(program, target, warps)
    program = start_loads_early(program, layouts)
    if residency := choose_residency(program, staging, threads, stages, has_room):
        program, staging = replace(program, resident=residency.blocks), residency.staging
    fitting: list[Program] = []
    deepest = max((_DEEPEST[pipeline.method] for pipeline in staging.pipelines.values()), default=1)
    stage_bytes = sum(pipeline.stage_bytes for pipeline in staging.pipelines.values())
    runs_on = any(matmuls[op].path == "wgmma" for each in staging.pipelines.values() for op in each.in_flight)
    if runs_on and deepest * stage_bytes > target.shared_bytes // 2:
        # No second block will hide the wait for each wgmma, so it needs the stage in which to run on.
        deepest = _DEEPEST["tma"]
    if has_room and deepest > 1:
        deepest = max(deepest, min(target.shared_bytes // stage_bytes, _DEEPEST_WITH_ROOM))
    depths = [stages] if stages else range(residency.stages if residency else deepest, 0, -1)
    attempts = [(depth, staging) for depth in depths]
    if stages and staging.register_loads:
        attempts.append((stages, staging.without_register_stages()))
    for depth, staged in attempts:
        lowered, owners = distribute(
            program, layouts, matmuls, settle(staged, layouts, matmuls, depth), threads, depth
        )
        remove_dead_code(lowered.body)
        lowered = allocate(lowered)
        insert_barriers(lowered.body, owners)
        lowered = specialise_warps(lowered, owners, target, residency and residency.producer_threads)
        # A second block on each multiprocessor hides more latency than a fourth stage does.
        if lowered.scratch_bytes <= target.shared_bytes // 2 - 512 and (depth >= 3 or not fitting):
            return verify(simplify_registers(lowered, target))
        if lowered.scratch_bytes <= target.shared_bytes:
            fitting.append(lowered)
        if fitting and (stages or has_room or residency or depth <= 3):
            break
    if fitting:
        return verify(simplify_registers(fitting[0], target))
    op, shape = largest_tile(
        [op for op in program.all_ops if isinstance(op, ops.LoadTile)] or program.all_ops
    )
    resource = f"the {target.shared_bytes:,} bytes of shared memory of {target.arch}"
    needs = f": the kernel needs {lowered.scratch_bytes:,}{f' with stages={stages}' if stages else ''}"
    raise too_large(
        op, shape, math.prod(shape) * target.shared_bytes // lowered.scratch_bytes, resource + needs
    )
