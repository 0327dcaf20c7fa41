"""Chooses the instruction for each matmul, and the layouts that the instruction dictates.

Writing m, n and k for the bits of a matmul's three axes, and taking 16-bit operands:

                    registers    lanes
    accumulator     n0 m3        n1 n2 m0 m1 m2
    left operand    k0 m3 k3     k1 k2 m0 m1 m2
    right operand   k0 k3        k1 k2 n0 n1 n2

mma.sync and wgmma agree on these. The accumulator's bits are the left operand's, so one matmul
feeds the next from registers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from playground.ir import ops
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.layout import LANE_BITS, Bit, Layout, coalesced, log2
from playground.ir.program import Program
from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, f16, f32, i32
from playground.ir.walk import operands, result_of, walk


GROUP_ROWS = 64
_MOST_GROUP_COLUMNS = 256

Path = Literal["wgmma", "mma.sync", "fma"]


@dataclass(frozen=True)
class MatmulPlan:
    path: Path
    accumulator: Layout
    # Why a quicker path was not taken.
    note: str = ""
    left_in_registers: bool = False


MatmulPlans = dict[ops.Op, MatmulPlan]


def step_depth(op: ops.Mma) -> int:
    """The length along k of one instruction's operands, which is 32 bytes."""
    return 32 // op.a.dtype.itemsize


def _choose(op: ops.Mma, target: Target, threads: int) -> tuple[Path, str]:
    dtype, (*batch, rows, columns), depth = op.a.dtype, op.result.shape, op.a.shape[-1]
    on_tensor_cores = (dtype.is_half or op.tf32, dtype.is_integer and dtype.bits == 8)
    if op.result.dtype is not (f32 if on_tensor_cores[0] else i32 if on_tensor_cores[1] else None):
        return "fma", f"{dtype} is multiplied exactly, without tensor cores"
    if target.capability < 80 and dtype is not f16:
        return "fma", f"tensor cores are used only for f16 on {target.arch}"
    if rows < 16 or columns < 8 or depth < step_depth(op):
        return "fma", f"tensor cores need tiles of at least (16, {step_depth(op)}) and ({step_depth(op)}, 8)"
    if target.capability != 90:
        return "mma.sync", ""
    if not dtype.is_half or batch:
        return "mma.sync", "wgmma is used only for unbatched f16 and bf16"
    if rows < GROUP_ROWS or columns < 16 or threads < WARPGROUP_THREADS:
        return "mma.sync", "wgmma needs 64 rows, 16 columns and 4 warps"
    return "wgmma", ""


def _works_along_rows(program: Program) -> bool:
    """Whether whole rows of an accumulator are reduced or multiplied again, so that one warp should hold
    each."""
    return program.has(ops.Reduce) or sum(isinstance(op, ops.Mma) for op in program.all_ops) > 1


def preferred_threads(program: Program, op: ops.Mma, target: Target) -> int:
    path, elements, rows = (
        _choose(op, target, WARPGROUP_THREADS)[0],
        math.prod(op.result.shape),
        op.result.shape[-2],
    )
    if path == "wgmma":
        is_one_matmul = rows == GROUP_ROWS and elements <= GROUP_ROWS * _MOST_GROUP_COLUMNS
        is_small = elements <= 2 * GROUP_ROWS**2 and not _works_along_rows(program)
        return WARPGROUP_THREADS * (1 if is_one_matmul or is_small else 2)
    if path == "fma":
        return min(max(elements // 16, WARP_SIZE), 256)
    warps = rows // 16 if _works_along_rows(program) else min(elements // 256, 4)
    return WARP_SIZE * min(max(warps, elements // 4096, 1), 8)


def plan_matmuls(program: Program, target: Target, threads: int) -> MatmulPlans:
    matmuls: MatmulPlans = {}
    for op in program.all_ops:
        if isinstance(op, ops.Mma):
            path, note = _choose(op, target, threads)
            if path == "fma":
                layout = coalesced(op.result.shape, threads, vector=4)
            else:
                layout = _accumulator(op, log2(threads) - LANE_BITS, path, _works_along_rows(program))
            in_registers = path == "mma.sync" or (path == "wgmma" and _changes_in_each_iteration(op, program))
            matmuls[op] = MatmulPlan(path, layout, note, in_registers)
    return matmuls


def _changes_in_each_iteration(op: ops.Mma, program: Program) -> bool:
    """Whether the left operand changes in each iteration of the loop around the matmul, if there is one.

    Otherwise it goes to shared memory: the ptxas of CUDA 13.0 hoists a register operand of wgmma that
    does not change out of the loop, and then gives its registers to something else inside it.
    """
    loops = [
        loop for loop in program.all_ops if isinstance(loop, ops.For | ops.Loop) and op in walk(loop.body)
    ]
    if not loops:
        return True
    inside = list(walk(loops[-1].body))
    changing = {result_of(loops[-1]), *(step.variable for step in inside if isinstance(step, ops.Assign))} - {
        None
    }
    for step in inside:
        if not changing.isdisjoint(operands(step)):
            changing.add(result_of(step))
    return op.a in changing


def axis_bits(shape: tuple[int, ...], axis: int) -> list[Bit]:
    axis += len(shape)
    return [Bit(axis, position) for position in range(log2(shape[axis]))] if axis >= 0 else []


def _accumulator(op: ops.Mma, warp_bits: int, path: Path, rows_first: bool) -> Layout:
    shape = op.result.shape
    batch, m, n = (axis_bits(shape, axis) for axis in (-3, -2, -1))
    if path == "wgmma":
        # A warpgroup's columns must be whole panels of the right operand.
        candidates = m[4:] + n[:5:-1]
    elif rows_first:
        candidates = batch + m[4:] + n[:2:-1]
    else:
        # Square shares need the fewest operands.
        candidates = batch + sorted(m[4:] + n[3:], key=lambda bit: -bit.position)
    warps = [*candidates, *[None] * warp_bits][:warp_bits]
    rest = [bit for bit in n[3:] + m[4:] + batch if bit not in warps]
    return Layout(shape, (n[0], m[3], *rest), (n[1], n[2], *m[:3], *warps))


def operand_layout(op: ops.Mma, accumulator: Layout, left: bool) -> Layout:
    """Registers hold one instruction's fragment, then the fragments for one step along k, then the steps."""
    shape = (op.a if left else op.b).shape
    k = axis_bits(shape, -1 if left else -2)
    own = axis_bits(shape, -2 if left else -1)
    kept = [*own, *axis_bits(shape, -3)]
    word = log2(4 // op.a.dtype.itemsize)
    fragment = [*k[:word], *own[3:4] * left, k[word + 2]]
    repeats = [bit for bit in accumulator.registers[2:] if bit in kept]
    warps = [bit if bit in kept else None for bit in accumulator.threads[LANE_BITS:]]
    return Layout(shape, (*fragment, *repeats, *k[word + 3 :]), (*k[word : word + 2], *own[:3], *warps))
