"""Chooses the instruction for each matmul, and the layouts that the instruction dictates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from playground.analysis.addresses import Addresses
from playground.analysis.loops import innermost_loop
from playground.analysis.slices import forward_slice
from playground.ir import ops
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.layout import LANE_BITS, Bit, Layout, log2
from playground.ir.matrix_instructions import (
    FRAGMENT_COLUMNS,
    FRAGMENT_ROWS,
    Family,
    MatrixInstruction,
    accumulator_fragment,
    find_instruction,
    fragment_depth,
    operand_fragment,
)
from playground.ir.program import Program
from playground.ir.targets import Feature, Target
from playground.ir.types import WARP_SIZE, ceil_div, f32, f64
from playground.ir.values import Value
from playground.ir.walk import defined, operands, walk

from .fma import fma_layout
from .fragments import row_order


@dataclass(frozen=True)
class MatmulPlan:
    # None for plain multiply-adds.
    instruction: MatrixInstruction | None
    accumulator: Layout
    # Why a quicker path was not taken.
    note: str = ""
    left_in_registers: bool = False
    # For each operand, the axis along which what it is computed from is likely to lie in memory.
    source_axes: tuple[int, int] = (1, 1)

    @property
    def path(self) -> Family | Literal["fma"]:
        return self.instruction.family if self.instruction else "fma"

    @property
    def reorders_rows(self) -> bool:
        """Whether the accumulator has a `row_order`, in which wgmma cannot read the left operand."""
        return self.accumulator.threads[2] != Bit(0, 0)

    @property
    def takes_tma(self) -> bool:
        """Whether its operands are worth a pipeline of TMA copies, on a chip that has them."""
        is_large = len(self.accumulator.threads) >= log2(WARPGROUP_THREADS)
        return self.path == "wgmma" or (self.path == "fma" and is_large)


MatmulPlans = dict[ops.Op, MatmulPlan]


def choose_instruction(op: ops.Mma, target: Target, threads: int) -> tuple[MatrixInstruction | None, str]:
    dtype, (*batch, rows, columns), least_depth = op.a.dtype, op.result.shape, fragment_depth(op.a.dtype)
    on_any_chip = find_instruction("mma.sync", dtype, op.b.dtype)
    if (
        on_any_chip is None
        or on_any_chip.accumulator is not op.result.dtype
        or (dtype is f32 and not op.tf32)
        or (dtype is f64 and not target.has(Feature.F64_MMA))
    ):
        return None, f"{dtype} is multiplied exactly, without tensor cores"
    if (mma_sync := find_instruction("mma.sync", dtype, op.b.dtype, target)) is None:
        return None, f"tensor cores are used only for f16 on {target.arch}"
    if rows < FRAGMENT_ROWS or columns < FRAGMENT_COLUMNS or op.a.shape[-1] < least_depth:
        return None, f"tensor cores need tiles of at least (16, {least_depth}) and ({least_depth}, 8)"
    if not target.has(Feature.WGMMA) or dtype is f64:
        return mma_sync, ""
    if batch or (wgmma := find_instruction("wgmma", dtype, op.b.dtype, target)) is None:
        return mma_sync, "wgmma is not used for a batch"
    if rows < wgmma.rows or columns < 16 or threads < WARPGROUP_THREADS:
        return mma_sync, "wgmma needs 64 rows, 16 columns and 4 warps"
    return wgmma, ""


def unpadded_columns(op: ops.Mma, plan: MatmulPlan) -> int | None:
    """If one wgmma covers a padded tile's width: the fewest columns that it can be given."""
    instruction, columns = plan.instruction, op.lengths[1]
    if instruction is None or instruction.family != "wgmma" or instruction.deepest_sum:
        return None
    is_shared_out = any(bit and bit.axis == 1 for bit in plan.accumulator.threads[LANE_BITS:])
    unit = 16 if instruction.a.is_integer else FRAGMENT_COLUMNS
    return None if is_shared_out or columns > instruction.columns else ceil_div(columns, unit) * unit


def works_along_rows(program: Program) -> bool:
    """Whether whole rows of an accumulator are reduced or multiplied again, so that one warp should hold
    each."""
    return program.has(ops.Reduce) or sum(isinstance(op, ops.Mma) for op in program.all_ops) > 1


def preferred_threads(program: Program, op: ops.Mma, target: Target) -> int:
    instruction, _ = choose_instruction(op, target, WARPGROUP_THREADS)
    elements, rows = math.prod(op.result.shape), op.result.shape[-2]
    if instruction is None:
        # A thread that has more results loads less for each.
        return min(max(elements // 64, min(elements // 16, WARPGROUP_THREADS), WARP_SIZE), 256)
    if instruction.family == "wgmma":
        is_one_instruction = rows == instruction.rows and elements <= rows * instruction.columns
        is_small = elements <= 2 * instruction.rows**2 and not works_along_rows(program)
        return WARPGROUP_THREADS * (1 if is_one_instruction or is_small else 2)
    warps = rows // 16 if works_along_rows(program) else min(elements // 256, 4)
    return WARP_SIZE * min(max(warps, elements * op.result.dtype.itemsize // 16384, 1), 8)


def plan_matmuls(program: Program, target: Target, threads: int) -> MatmulPlans:
    matmuls: MatmulPlans = {}
    addresses = Addresses(program)
    for op in program.all_ops:
        if isinstance(op, ops.Mma):
            instruction, note = choose_instruction(op, target, threads)
            left, right = (loaded_along(program, addresses, tile) for tile in (op.a, op.b))
            if instruction is None:
                # A computed operand is stored row by row.
                layout = fma_layout(op.result.type, threads, contiguous=(left == 0, right != 0))
                matmuls[op] = MatmulPlan(None, layout, note)
                continue
            # Whether m is contiguous in the left operand's memory, and n in the right one's.
            contiguous = left == 0, right == 1
            family = instruction.family
            layout = _accumulator(
                op, log2(threads) - LANE_BITS, family, works_along_rows(program), contiguous
            )
            in_registers = family == "mma.sync" or _changes_in_each_iteration(op, program)
            sources = _source_axis(program, addresses, op.a), _source_axis(program, addresses, op.b)
            matmuls[op] = MatmulPlan(instruction, layout, note, in_registers, sources)
    return matmuls


def loaded_along(program: Program, addresses: Addresses, tile: Value) -> int | None:
    """The axis of a tile that is contiguous in the array that it came from. None if it is computed."""
    match program.dependence.sources.get(tile):
        case [ops.LoadTile(_, place) | ops.Load(_, place)]:
            return addresses.of(place).axis
        case [ops.Permute(_, source, axes)] if (axis := loaded_along(program, addresses, source)) is not None:
            return axes.index(axis)
        case [ops.Reshape(_, source)] if (axis := loaded_along(program, addresses, source)) is not None:
            before, after = ([at for at, n in enumerate(each.shape) if n > 1] for each in (source, tile))
            is_alike = [source.shape[at] for at in before] == [tile.shape[at] for at in after]
            return after[before.index(axis)] if is_alike and axis in before else None
    return None


def origin_of(program: Program, tile: Value) -> tuple[Value, list[int]]:
    """Goes back through transposes, and through the first tile of any arithmetic. Gives the tile where that
    ends, and what each of its axes has become."""
    axes = list(range(len(tile.shape)))
    while True:
        match program.dependence.sources.get(tile):
            case [ops.Permute(_, tile, order)]:
                axes = [axes[order.index(each)] for each in range(len(order))]
            case [ops.Elementwise(_, name, given)]:
                data = given[1:] if name == "select" else given
                if not (tiles := [each for each in data if each.shape and each.constant is None]):
                    return tile, axes
                tile = tiles[0]
            case _:
                return tile, axes


def _source_axis(program: Program, addresses: Addresses, tile: Value) -> int:
    origin, axes = origin_of(program, tile)
    axis = loaded_along(program, addresses, origin)
    return axes[-1 if axis is None else axis]


def _changes_in_each_iteration(op: ops.Mma, program: Program) -> bool:
    """Whether the left operand changes in each iteration of the loop around the matmul, if there is one.

    Otherwise it goes to shared memory: the ptxas of CUDA 13.0 hoists a register operand of wgmma that
    does not change out of the loop, and then gives its registers to something else inside it.
    """
    if (loop := innermost_loop(program, op)) is None:
        return True
    assigned = [step.variable for step in walk(loop.body) if isinstance(step, ops.Assign)]
    return op.a in forward_slice(loop.body, [*defined(loop), *assigned], operands)


def axis_bits(shape: tuple[int, ...], axis: int) -> list[Bit]:
    axis += len(shape)
    return [Bit(axis, position) for position in range(log2(shape[axis]))] if axis >= 0 else []


def _accumulator(
    op: ops.Mma, warp_bits: int, family: Family, rows_first: bool, contiguous: tuple[bool, bool]
) -> Layout:
    shape = op.result.shape
    batch, m, n = (axis_bits(shape, axis) for axis in (-3, -2, -1))
    if not batch:
        m = row_order(op.a.dtype, m, contiguous[0])
    if not batch and family == "mma.sync":
        n = row_order(op.b.dtype, n, contiguous[1])
    if family == "wgmma":
        # A warpgroup's columns must be whole panels of the right operand.
        candidates = m[4:] + n[:5:-1]
    elif rows_first:
        candidates = batch + m[4:] + n[:2:-1]
    else:
        # The nearer a warp's part is to a square, the fewer operand elements it must load.
        candidates = batch + sorted(m[4:] + n[3:], key=lambda bit: -bit.position)
    warps = [*candidates, *[None] * warp_bits][:warp_bits]
    rest = [bit for bit in n[3:] + m[4:] + batch if bit not in warps]
    fragment = accumulator_fragment(m, n)
    return Layout(shape, (*fragment.registers, *rest), (*fragment.lanes, *warps))


def operand_layout(op: ops.Mma, accumulator: Layout, left: bool) -> Layout:
    """Registers hold one instruction's fragment, then the fragments for one step along k, then the steps."""
    shape = (op.a if left else op.b).shape
    k = axis_bits(shape, -1 if left else -2)
    own = axis_bits(shape, -2 if left else -1)
    kept = [*own, *axis_bits(shape, -3)]
    # The instruction sees the rows and the columns in the order in which the accumulator holds them.
    (n0, m3, *_), (n1, n2, m0, m1, m2, *_) = accumulator.registers, accumulator.threads
    seen = [bit for bit in ((m0, m1, m2, m3) if left else (n0, n1, n2)) if bit]
    fragment = operand_fragment(op.a.dtype, seen, k, left)
    slices = k[log2(fragment_depth(op.a.dtype)) :]
    repeats = [bit for bit in accumulator.registers[2:] if bit in kept]
    warps = [bit if bit in kept else None for bit in accumulator.threads[LANE_BITS:]]
    return Layout(shape, (*fragment.registers, *repeats, *slices), (*fragment.lanes, *warps))
