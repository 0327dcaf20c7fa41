"""The operands of a matmul: in registers, or in shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import hardware, ops
from playground.ir.layout import LANE_BITS, Bit, Layout, bits_of, coalesced, log2
from playground.ir.types import Type, f32, f64, tf32, u32
from playground.ir.values import Value

from ..copies.shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from ..emitter import Emitter
from ..registers import TileRegisters
from .fragments import load_fragments


@dataclass(frozen=True)
class RegisterOperand:
    """An operand in registers."""

    value: Value
    layout: Layout


@dataclass(frozen=True)
class PackedOperand:
    """An operand in the very words that a tensor core takes."""

    words: Value


Operand = RegisterOperand | PackedOperand | SharedTile
# Functions that build other code, such as the next copies, at a place where it overlaps a matmul.
SideWork = list[Callable[[], None]]


def rounded(b: Emitter, op: ops.Mma, value: Value) -> Value:
    """Some of an operand's elements as they are multiplied. A tensor core would only cut f32 short."""
    return b.cast(value, tf32) if op.rounds else value


def rounded_words(b: Emitter, op: ops.Mma, words: Value) -> Value:
    return b.bitcast(rounded(b, op, b.bitcast(words, f32)), u32) if op.rounds else words


def to_shared(registers: TileRegisters, operand: RegisterOperand, inner: int | None = None) -> SharedTile:
    """Unless `inner` says which axis must be contiguous, it is the one that is quickest to store."""
    layout = operand.layout
    if inner is None:
        inner = next(bit for bit in (*layout.registers[:1], *layout.threads) if bit).axis
    memory = registers.scratch(operand.value.dtype, math.prod(layout.shape), "operand", SWIZZLE_ALIGNMENT)
    tile = SharedTile(memory, registers.b.index(0), layout.shape, (inner, 1 - inner))
    registers.store_shared(operand.value, layout, memory, tile.weights)
    return tile


def storing_layout(tile: Type, threads: int, source_axis: int, inner: int | None) -> Layout:
    """A layout that is quick to load from memory in which `source_axis` is contiguous, and quick to store
    with `inner` contiguous. Without `inner`, any axis will do."""
    if inner is None or inner == source_axis:
        order = sorted(range(len(tile.shape)), key=lambda axis: (axis != source_axis, -axis))
        return coalesced(tile.shape, threads, VECTOR_BYTES // tile.dtype.itemsize, order)
    own, k = bits_of(tile.shape, [source_axis]), bits_of(tile.shape, [inner])
    held: tuple[Bit, ...]
    if tile.dtype.itemsize == 1:
        held, lanes = (k[0], k[1], own[0]), (k[2], k[3], *own[1:4])
    else:
        # With 2 x 2 elements to a thread, neither the loads nor the stores have bank conflicts.
        held, lanes = (k[0], own[0]), (own[1], own[2], k[1], k[2], own[3])
    rest = [bit for bit in own + k if bit not in held + lanes]
    count = log2(threads) - LANE_BITS
    warps = [*rest, *[None] * count][:count]
    return Layout(tile.shape, (*held, *rest[count:]), (*lanes, *warps))


def reloaded(registers: TileRegisters, tile: SharedTile, k_axis: int) -> RegisterOperand:
    """A tile shared out among all the threads, so that they can store it again with k contiguous."""
    layout = storing_layout(Type(tile.memory.dtype, tile.shape), registers.threads, tile.inner, k_axis)
    if tile.inner == k_axis:
        return RegisterOperand(registers.load_shared(layout, tile.memory, tile.weights, tile.start), layout)
    words = load_fragments(registers, tile, layout, k_axis)
    kind = Type(tile.memory.dtype, (layout.register_count,))
    return RegisterOperand(registers.b.make(hardware.Unpack, kind, words), layout)


def packed(registers: TileRegisters, operand: RegisterOperand | PackedOperand, layout: Layout) -> Value:
    if isinstance(operand, PackedOperand):
        return operand.words
    value = registers.spread(registers.convert(operand.value, operand.layout, layout), layout)
    return value if value.dtype is f64 else registers.b.packed(value)
