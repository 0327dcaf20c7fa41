"""Computes with 16-bit floats two at a time, which is most of the work of dequantising weights.

The chip's `add`, `sub` and `mul` on a pair round once, so they give just what going through f32 does.

A small integer becomes a 16-bit float without the slow conversion unit. The f16 with the bits `0x6400 | n`
is `1024 + n`, so an `or` and a subtraction convert two integers.
"""

from __future__ import annotations

from functools import cached_property

import ml_dtypes
import numpy as np

from playground.analysis.ranges import Ranges
from playground.ir import hardware, ops
from playground.ir.program import Program
from playground.ir.targets import Feature, Target
from playground.ir.types import DType, Type, bf16, f16, u32
from playground.ir.values import Value

from .passes import ArithmeticPass


def pair_halves(program: Program, target: Target) -> Program:
    dtypes = (f16, bf16) if target.has(Feature.BF16_ARITHMETIC) else (f16,)
    paired = {
        op
        for op in program.all_ops
        if isinstance(op, ops.Elementwise) and op.result.dtype in dtypes and op.result.shape not in ((), (1,))
        if op.name in ("add", "sub", "mul") or (op.name == "cast" and op.operands[0].dtype.is_integer)
    }
    return _Pairing(program, paired).run() if paired else program


class _Pairing(ArithmeticPass):
    def __init__(self, program: Program, paired: set[ops.Elementwise]) -> None:
        super().__init__(program)
        self.paired = paired

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.program, None)

    def visit(self, op: ops.Op) -> None:
        words = None
        if isinstance(op, ops.Elementwise) and op in self.paired:
            if op.name == "cast":
                words = self._converted(op.operands[0], op.result.dtype)
            else:
                left, right = (self._words(value, op.result.shape[0]) for value in op.operands)
                words = self.b.make(hardware.PairedHalves, left.type, op.name, op.result.dtype, left, right)
        if words is None:
            super().visit(op)
        else:
            assert isinstance(op, ops.Elementwise)
            self.b.emit(hardware.Unpack, op.result, words)

    def _words(self, halves: Value, count: int) -> Value:
        if isinstance(maker := self.maker(halves), hardware.Unpack):
            return maker.source
        return self.b.packed(self.b.broadcast(halves, (count,)))

    def _converted(self, integers: Value, dtype: DType) -> Value | None:
        b, (low, high) = self.b, self.ranges.of(integers)
        # From this number to twice as much, the fraction's bits count ones.
        base, low = 1 << ml_dtypes.finfo(dtype.numpy).nmant, min(low, 0)  # type: ignore[no-untyped-call]
        if not integers.shape or high - low >= base:
            return None
        (count,), unsigned = integers.shape, b.cast(integers, u32)
        unsigned = b.apply("add", unsigned, -low) if low else unsigned
        even, odd = (
            b.make(ops.Pick, Type(u32, (count // 2,)), unsigned, tuple(range(first, count, 2)))
            for first in (0, 1)
        )
        base_bits = int(np.full(2, base, dtype.numpy).view(np.uint32)[0])
        biased = b.apply("or", b.apply("or", even, b.apply("shl", odd, 16)), base_bits)
        bias = self._words(b.cast(base - low, dtype), count)
        return b.make(hardware.PairedHalves, biased.type, "sub", dtype, biased, bias)
