"""The operands of a matmul: in registers, or in shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from playground.ir.layout import Layout
from playground.ir.values import Value

from ..copies.shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from ..registers import TileRegisters


@dataclass(frozen=True)
class RegisterOperand:
    """An operand in registers."""

    value: Value
    layout: Layout


Operand = RegisterOperand | SharedTile
# Functions that build other code, such as the next copies, at a place where it overlaps a matmul.
SideWork = list[Callable[[], None]]


def to_shared(registers: TileRegisters, operand: RegisterOperand) -> SharedTile:
    layout = operand.layout
    inner = next(bit for bit in (*layout.registers[:1], *layout.threads) if bit).axis
    memory = registers.scratch(operand.value.dtype, math.prod(layout.shape), "operand", SWIZZLE_ALIGNMENT)
    tile = SharedTile(memory, registers.b.index(0), layout.shape, (inner, 1 - inner))
    registers.store_shared(operand.value, layout, memory, tile.weights)
    return tile


def packed(registers: TileRegisters, operand: RegisterOperand, layout: Layout) -> Value:
    value = registers.spread(registers.convert(operand.value, operand.layout, layout), layout)
    return registers.b.packed(value)
