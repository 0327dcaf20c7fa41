"""Builds sorts. The IR sorts only unsigned integers, upwards, so each element becomes such a key.

The keys are in the order of the elements, with a NaN above every number. To find positions too, each
element's position goes below its key, where it also settles ties:

    f32, with positions, in a tile of 1,024:    | 32 bits of key | 10 bits of position | was it -0.0? |
"""

from __future__ import annotations

from playground.ir import ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.layout import log2
from playground.ir.types import UNSIGNED, DType, Type, boolean, i32, next_power_of_two, u32, u64
from playground.ir.values import Value


class _Keys:
    """Turns elements of one dtype into keys, and back."""

    def __init__(self, b: IRBuilder, dtype: DType, descending: bool) -> None:
        self.b, self.dtype, self.descending = b, dtype, descending
        self.bits = UNSIGNED[dtype.itemsize]
        self.word = u64 if self.bits is u64 else u32
        self.sign = 1 << self.bits.bits - 1

    def _apply(self, name: str, value: Value, number: int) -> Value:
        return self.b.apply(name, value, self.b.cast(number, value.dtype))

    def bits_of(self, tile: Value) -> Value:
        b = self.b
        return b.cast(tile if self.dtype is boolean else b.bitcast(tile, self.bits), self.word)

    def _in_direction(self, key: Value) -> Value:
        return self._apply("xor", key, int(self.bits.highest)) if self.descending else key

    def _flipped(self, bits: Value, is_negative: Value) -> Value:
        """Negative floats grow downwards, so all their bits are flipped. Others flip only the sign."""
        b = self.b
        flips = b.select(is_negative, b.cast(self.bits.highest, self.word), b.cast(self.sign, self.word))
        return b.apply("xor", bits, flips)

    def of(self, tile: Value, zeros_tie: bool) -> Value:
        b, key = self.b, self.bits_of(tile)
        if self.dtype.is_float:
            if zeros_tie:
                key = b.select(self._apply("eq", key, self.sign), b.cast(0, self.word), key)
            key = self._flipped(key, self._apply("ge", key, self.sign))
            key = b.select(b.apply("isnan", tile), b.cast(self.bits.highest, self.word), key)
        elif self.dtype.kind == "signed":
            key = self._apply("xor", key, self.sign)
        return self._in_direction(key)

    def elements(self, key: Value, is_negative_zero: Value | None = None) -> Value:
        b, bits = self.b, self._in_direction(key)
        if self.dtype.is_float:
            bits = self._flipped(bits, self._apply("lt", bits, self.sign))
        elif self.dtype.kind == "signed":
            bits = self._apply("xor", bits, self.sign)
        if is_negative_zero is not None:
            bits = b.select(is_negative_zero, b.cast(self.sign, self.word), bits)
        return b.truth(bits) if self.dtype is boolean else b.bitcast(b.cast(bits, self.bits), self.dtype)


def _sorted(b: IRBuilder, keys: list[Value], axis: int, count: int) -> Value:
    last = keys[-1]
    if last.shape[axis] == 1:
        return last
    shape = (*last.shape[:axis], count, *last.shape[axis + 1 :])
    return b.make(ops.Sort, Type(last.dtype, shape), tuple(keys), axis)


def first_values(b: IRBuilder, tile: Value, axis: int, count: int, descending: bool) -> Value:
    """The first `count` elements of the tile, once it is sorted along an axis."""
    keys = _Keys(b, tile.dtype, descending)
    return keys.elements(_sorted(b, [keys.of(tile, zeros_tie=False)], axis, count))


def first_values_and_positions(
    b: IRBuilder, tile: Value, axis: int, count: int, descending: bool
) -> tuple[Value, Value]:
    """Likewise, and where they were. Equal elements keep their order."""
    keys, length = _Keys(b, tile.dtype, descending), next_power_of_two(tile.shape[axis])
    key, positions = keys.of(tile, zeros_tie=True), tile_indices.iota(b, tile.shape, axis)
    if keys.word is u64:
        # No room is left below the key, so the positions are a second key.
        found = b.cast(_sorted(b, [key, b.cast(positions, u32)], axis, count), i32)
        return first_values(b, tile, axis, count, descending), b.apply("and", found, length - 1)
    below, low_bits = b.cast(positions, u32), log2(length)
    if tile.dtype.is_float:
        is_negative_zero = b.apply("eq", keys.bits_of(tile), b.cast(keys.sign, u32))
        below, low_bits = b.apply("or", b.apply("shl", below, 1), b.cast(is_negative_zero, u32)), low_bits + 1
    word = u32 if keys.bits.bits + low_bits <= 32 else u64
    # A key that fills the upper half of a 64-bit word needs no shift.
    shift = 32 if word is u64 else low_bits
    joined = b.apply("or", b.apply("shl", b.cast(key, word), shift), b.cast(below, word))
    ordered = _sorted(b, [joined], axis, count)
    key, below = b.cast(b.apply("shr", ordered, shift), u32), b.cast(ordered, i32)
    if not tile.dtype.is_float:
        return keys.elements(key), b.apply("and", below, length - 1)
    values = keys.elements(key, b.truth(b.apply("and", below, 1)))
    return values, b.apply("and", b.apply("shr", below, 1), length - 1)
