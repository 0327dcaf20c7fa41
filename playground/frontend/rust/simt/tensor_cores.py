"""The warp's mma instructions, whose operands are each lane's 32-bit words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from playground.frontend.core import fragments
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.places import whole_array
from playground.frontend.rust.types import ArrayOf
from playground.frontend.rust.values import Array
from playground.ir.builder import IRBuilder
from playground.ir.types import UNSIGNED, DType, bf16, f16, f32, i8, i32, u8, u32
from playground.ir.values import Value

from .kernels import DIALECT

# By the dtypes of the two operands. f32 stands for tf32.
INSTRUCTIONS = {
    (f16, f16): "mma_m16n8k16_f32_f16",
    (bf16, bf16): "mma_m16n8k16_f32_bf16",
    (f32, f32): "mma_m16n8k8_f32_tf32",
    (i8, i8): "mma_m16n8k32_s32_s8",
    (i8, u8): "mma_m16n8k32_s32_s8_u8",
    (u8, i8): "mma_m16n8k32_s32_u8_s8",
    (u8, u8): "mma_m16n8k32_s32_u8",
}


def _unpacked(b: IRBuilder, words: Sequence[Value], dtype: DType) -> list[Value]:
    return [
        b.bitcast(b.cast(b.apply("shr", word, shift) if shift else word, UNSIGNED[dtype.itemsize]), dtype)
        for word in words
        for shift in range(0, u32.bits, dtype.bits)
    ]


def _multiply(left: DType, right: DType, call: Call) -> Array:
    b, total = call.b, f32 if left.is_float else i32
    given = call.arguments(ArrayOf(total, 4), ArrayOf(u32, 4), ArrayOf(u32, 2))
    sums, left_words, right_words = (whole_array(call.frame, each) for each in given)
    operands = _unpacked(b, left_words, left), _unpacked(b, right_words, right), sums
    return Array(fragments.multiply_elements(b, *operands))


for _dtypes, _name in INSTRUCTIONS.items():
    DIALECT.function(f"wmma::{_name}")(partial(_multiply, *_dtypes))
