"""Loads an operand from shared memory into the registers in which a tensor core wants it.

A 32-bit word of an operand holds neighbours along k. If k is contiguous in shared memory, ldmatrix loads such
words whatever the dtype. If the operand's own axis (m or n) is contiguous, it depends on the element's size:

    16 bits    ldmatrix transposes.
    8 bits     ldmatrix transposes pairs of bytes, and prmt then sorts out the bytes of two words.
    wider      Plain loads take two neighbours at a time.

In the last two cases a thread receives two neighbouring rows, though the instruction takes them to be
8 apart. That does no harm: the result's rows come out in the same order, as `row_order` tells its layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from playground.ir import hardware
from playground.ir.layout import LANE_BITS, Bit, Layout, log2
from playground.ir.types import DType, Type, f64, u32
from playground.ir.values import Access, Value

from ..copies.shared_tiles import SharedTile
from ..registers import TileRegisters

# For each element size: which of the axis's lowest bits an instruction sees as its bit 0, 1, 2 and so on.
# The orders for 32 and 64 bits spread the lanes of a load over all the banks.
_ORDERS = {1: (1, 2, 3, 0), 4: (1, 4, 2, 0, 3), 8: (3, 1, 2, 0)}
_ORDERS_ALONG_K = {8: (1, 2, 0)}


def row_order(dtype: DType, bits: Sequence[Bit], is_contiguous: bool) -> list[Bit]:
    """The bits of an operand's own axis, in the order that is quickest to load."""
    order = (_ORDERS if is_contiguous else _ORDERS_ALONG_K).get(dtype.itemsize, ())
    if len(bits) < len(order):
        return list(bits)
    return [*(bits[position] for position in order), *bits[len(order) :]]


def load_fragments(
    registers: TileRegisters, tile: SharedTile, layout: Layout, k_axis: int, fixed: int = 0
) -> Value:
    """The packed words of an `operand_layout`. The offsets in the tile are XORed with `fixed`."""
    if tile.memory.dtype is f64:
        return registers.load_shared(layout, tile.memory, tile.weights, tile.start, fixed)
    in_word = log2(4 // tile.itemsize)
    by_word = replace(layout, registers=layout.registers[in_word:])
    own_lanes, k = layout.threads[2:LANE_BITS], [Bit(k_axis, position) for position in range(4)]
    if tile.inner == k_axis:
        return _ldmatrix(registers, tile, by_word, own_lanes, tile.weights, fixed, transposed=False)
    if tile.itemsize == 2:
        return _ldmatrix(registers, tile, by_word, k[:3], tile.weights, fixed, transposed=True)
    lowest, *next_lowest = (Bit(tile.inner, position) for position in range(4))
    if tile.itemsize == 1 and lowest in layout.registers and list(own_lanes) == next_lowest:
        return _transposed_bytes(registers, tile, by_word, k, fixed)
    return registers.b.packed(registers.load_shared(layout, tile.memory, tile.weights, tile.start, fixed))


def _ldmatrix(
    registers: TileRegisters,
    tile: SharedTile,
    words: Layout,
    rows: Sequence[Bit | None],
    weights: dict[Bit, int],
    fixed: int,
    transposed: bool,
) -> Value:
    """Lanes 8i to 8i + 7 give the addresses of the `rows` of matrix i, and each matrix gives one word."""
    b, matrices = registers.b, words.registers[:2]
    lanes = (*rows, *matrices, *[None] * (2 - len(matrices)))
    addressed = Layout(words.shape, words.registers[2:], (*lanes, *words.threads[LANE_BITS:]))
    offsets = b.plus(registers.linear(addressed, weights, fixed), tile.start)
    access, kind = Access(tile.memory, (offsets,), checked=False), Type(u32, (words.register_count,))
    return b.make(hardware.LoadMatrices, kind, access, 1 << len(matrices), transposed)


def _transposed_bytes(
    registers: TileRegisters, tile: SharedTile, words: Layout, k: Sequence[Bit], fixed: int
) -> Value:
    """ldmatrix gives words of 2 x 2 bytes. Two that differ in bit 1 of k become two that differ in their row.

    Rows that differ only in bit 3 of k lie in the same banks. So where that bit is set, a lane takes the two
    words in the other order.
    """
    b, own = registers.b, Bit(tile.inner, 0)
    rest = words.without([own])
    pairs = replace(rest, registers=(k[1], *rest.registers))
    weights = tile.weights | {k[3]: tile.weights[k[3]] ^ tile.weights[k[1]]}
    loaded = _ldmatrix(registers, tile, pairs, (k[0], k[2], k[3]), weights, fixed, transposed=True)
    first, second = (registers.convert(half, rest, words) for half in registers.halves(loaded, pairs, k[1]))
    even_bytes = b.select(registers.is_set(words, k[3]), 0x2064, 0x6420)
    position = words.registers.index(own)
    odd = registers.table([0x1111 * (number >> position & 1) for number in range(words.register_count)])
    return b.make(hardware.PermuteBytes, first.type, first, second, b.apply("add", even_bytes, odd))
