"""A matmul on wgmma, which four warps issue together and which runs beside them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.layout import LANE_BITS
from playground.ir.types import Type
from playground.ir.values import Access, Value, Variable

from ..copies.shared_tiles import SharedTile
from ..registers import TileRegisters
from .choice import MatmulPlan, operand_layout
from .operands import Operand, RegisterOperand, SideWork, packed


def start_wgmma(
    registers: TileRegisters,
    op: ops.Mma,
    plan: MatmulPlan,
    left: Operand,
    right: Operand,
    accumulator: Variable,
    accumulate: bool,
    left_words: Variable | None = None,
) -> tuple[Value, ...]:
    """Starts and commits the matmul. Returns the registers that it may use until it is waited for.

    A left operand in registers goes to `left_words` if the wait is in another step of the loop.
    """
    b, layout, widest = registers.b, plan.accumulator, plan.instruction
    assert widest is not None
    assert isinstance(right, SharedTile)
    steps = op.a.shape[1] // widest.depth
    words = (
        packed(registers, left, operand_layout(op, layout, left=True))
        if isinstance(left, RegisterOperand)
        else None
    )
    if left_words is not None:
        b.emit(ops.Assign, left_words, words)
        words = left_words
    # One instruction covers the first register bits; the others repeat it.
    covered = 2 + sum(bit.axis == 1 and 1 << bit.position < widest.columns for bit in layout.registers[2:])
    instruction = replace(widest, columns=2 << covered)
    repeats = replace(layout, registers=layout.registers[covered:])
    row_tiles = sorted(set(repeats.register_offsets(0)))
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

    describe_left = describer(left, 0) if isinstance(left, SharedTile) else None
    describe_right = describer(right, 1)
    instructions = []
    for step in range(steps):
        for repeat in range(repeats.register_count):
            row, column = repeats.element(0, repeat)
            a = describe_left(row, step) if describe_left else words
            a_first = 4 * (step * len(row_tiles) + row_tiles.index(row))
            matrix = describe_right(column, step)
            instructions.append((repeat << covered, instruction, a, a_first, matrix, accumulate or step > 0))
    in_use = (accumulator,) if words is None else (accumulator, words)
    b.emit(hardware.WgmmaFence, in_use)
    for fields in instructions:
        b.emit(hardware.Wgmma, accumulator, *fields)
    b.emit(hardware.WgmmaCommit)
    return in_use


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
    accumulator = Variable(Type(start.dtype, (layout.register_count,)), "matmul")
    b.emit(ops.Declare, accumulator)
    if start.constant != 0:
        b.emit(ops.Assign, accumulator, registers.spread(start, layout))
    in_use = start_wgmma(registers, op, plan, left, right, accumulator, start.constant != 0)
    for build in meanwhile:
        build()
    b.emit(hardware.WgmmaWait, 0, in_use + also_ends)
    return b.read(accumulator)
