"""A matmul on wgmma, which four warps issue together and which runs beside them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from playground.ir import hardware, ops
from playground.ir.layout import LANE_BITS, Layout
from playground.ir.matrix_instructions import MatrixInstruction
from playground.ir.types import Type, ceil_div
from playground.ir.values import Access, Value, Variable

from ..copies.shared_tiles import SharedTile
from ..emitter import Emitter
from ..registers import TileRegisters
from .choice import MatmulPlan, operand_layout, unpadded_columns
from .operands import Operand, SideWork, packed


class _Step(NamedTuple):
    """One instruction. The fields are those of `hardware.Wgmma`."""

    first: int
    instruction: MatrixInstruction
    a: hardware.SharedMatrix | Value
    a_first: int
    b: hardware.SharedMatrix


def _steps(
    registers: TileRegisters, op: ops.Mma, plan: MatmulPlan, left: SharedTile | Value, right: Operand
) -> list[list[_Step]]:
    """For each slice along k, the instruction for each part of the accumulator."""
    b, layout, widest = registers.b, plan.accumulator, plan.instruction
    assert widest is not None
    assert isinstance(right, SharedTile)
    # One instruction covers the first register bits; the others repeat it.
    covered = 2 + sum(bit.axis == 1 and 1 << bit.position < widest.columns for bit in layout.registers[2:])
    instruction = replace(widest, columns=unpadded_columns(op, plan) or 2 << covered)
    repeats = replace(layout, registers=layout.registers[covered:])
    row_tiles = list(dict.fromkeys(repeats.register_offsets(0)))
    group_bits = (*[None] * (LANE_BITS + 2), *layout.threads[LANE_BITS + 2 :])

    def describer(tile: SharedTile, own_axis: int) -> Callable[[int, int], hardware.SharedMatrix]:
        weights = {bit: offset for bit, offset in tile.unswizzled.items() if bit.axis == own_axis}
        start = b.plus(tile.start, registers.from_thread(group_bits, weights, registers.warp_leader))
        transposed, width = tile.inner == own_axis, tile.swizzle_bytes
        leading = tile.panel_elements * tile.itemsize if transposed else 16

        def describe(first: int, step: int) -> hardware.SharedMatrix:
            further = (
                tile.offset_of({own_axis: first, 1 - own_axis: instruction.depth * step}) * tile.itemsize
            )
            access = Access(tile.memory, (start,), checked=False)
            return hardware.SharedMatrix(access, further, leading, 8 * width, width, transposed)

        return describe

    describe_left = describer(left, 0) if isinstance(left, SharedTile) else lambda _row, _step: left
    describe_right = describer(right, 1)

    def one(step: int, repeat: int) -> _Step:
        row, column = repeats.element(0, repeat)
        a_first = 4 * (step * len(row_tiles) + row_tiles.index(row))
        a = describe_left(row, step)
        return _Step(repeat << covered, instruction, a, a_first, describe_right(column, step))

    # No instruction is spent on the padding of a side that is not a power of two.
    rows, columns, depth = op.lengths
    wanted = [
        repeat
        for repeat in range(repeats.register_count)
        if widest.deepest_sum or all(map(int.__lt__, repeats.element(0, repeat), (rows, columns)))
    ]
    return [[one(step, repeat) for repeat in wanted] for step in range(ceil_div(depth, widest.depth))]


def _left_source(
    registers: TileRegisters, op: ops.Mma, plan: MatmulPlan, left: Operand
) -> SharedTile | Value:
    if isinstance(left, SharedTile):
        return left
    return packed(registers, left, operand_layout(op, plan.accumulator, left=True))


def _start(
    b: Emitter,
    steps: Sequence[Sequence[_Step]],
    accumulator: Variable,
    accumulate: bool,
    also_fenced: Sequence[Value] = (),
) -> tuple[Value, ...]:
    words = steps[0][0].a
    in_use = (accumulator, words) if isinstance(words, Value) else (accumulator,)
    b.emit(hardware.WgmmaFence, (*in_use, *also_fenced))
    for number, parts in enumerate(steps):
        for step in parts:
            b.emit(hardware.Wgmma, accumulator, *step, accumulate or number > 0)
    b.emit(hardware.WgmmaCommit)
    return in_use


def start_wgmma(
    registers: TileRegisters,
    op: ops.Mma,
    plan: MatmulPlan,
    left: Operand,
    right: Operand,
    accumulator: Variable,
    accumulate: bool,
) -> tuple[Value, ...]:
    """Starts and commits the matmul. Returns the registers that it may use until it is waited for."""
    source = _left_source(registers, op, plan, left)
    return _start(registers.b, _steps(registers, op, plan, source, right), accumulator, accumulate)


def _summed_apart(
    registers: TileRegisters,
    steps: list[list[_Step]],
    layout: Layout,
    start: Value,
    meanwhile: SideWork,
    also_ends: tuple[Value, ...],
) -> Value:
    """Each part of the accumulator is summed from zero for a few slices, and then added to its total in f32.

    While one warpgroup adds, the tensor cores work for another.
    """
    b, instruction, totals = registers.b, steps[0][0].instruction, []
    assert instruction.deepest_sum is not None
    at_once, parts = instruction.deepest_sum // instruction.depth, len(steps[0])
    partial_sum = Variable(Type(start.dtype, (instruction.columns // 2,)), "partial_sum")
    b.emit(ops.Declare, partial_sum)
    for part in range(parts):
        totals.append(b.variable("total", registers.part(registers.spread(start, layout), part, parts)))
        for first in range(0, len(steps), at_once):
            some = [[each[part]._replace(first=0)] for each in steps[first : first + at_once]]
            # The fence keeps the last additions before this, where they need no copy of the partial sum.
            in_use = _start(b, some, partial_sum, False, totals if part or first else ())
            while meanwhile:
                meanwhile.pop(0)()
            b.emit(hardware.WgmmaWait, 0, in_use + also_ends)
            added = b.read(partial_sum)
            is_first = first == 0 and start.constant == 0
            b.emit(ops.Assign, totals[-1], added if is_first else b.apply("add", b.read(totals[-1]), added))
    return registers.concatenated([b.read(total) for total in totals], layout)


def wgmma_matmul(
    registers: TileRegisters,
    op: ops.Mma,
    plan: MatmulPlan,
    left: Operand,
    right: Operand,
    start: Value,
    meanwhile: SideWork,
    also_ends: tuple[Value, ...],
) -> Value:
    b, layout = registers.b, plan.accumulator
    if plan.instruction and plan.instruction.deepest_sum:
        steps = _steps(registers, op, plan, _left_source(registers, op, plan, left), right)
        return _summed_apart(registers, steps, layout, start, meanwhile, also_ends)
    accumulator = Variable(Type(start.dtype, (layout.register_count,)), "matmul")
    b.emit(ops.Declare, accumulator)
    if start.constant != 0:
        b.emit(ops.Assign, accumulator, registers.spread(start, layout))
    in_use = start_wgmma(registers, op, plan, left, right, accumulator, start.constant != 0)
    for build in meanwhile:
        build()
    b.emit(hardware.WgmmaWait, 0, in_use + also_ends)
    return b.read(accumulator)
