"""Rewrites the matmuls that the chip's tensor cores could not take as they are written.

For any dtype but f16 and bf16, wgmma reads its right operand only if k is contiguous in shared memory. The
left one may come from registers, and so in any layout. For two row-major arrays that is the wrong way round:

    acc = mma(a, b, acc)    becomes    acc = mma(b.T, a.T, acc.T).T

where the transposes cost nothing, since they only rename the bits of a layout.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.addresses import Addresses
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.targets import Feature, Target
from playground.ir.types import WARP_SIZE, f16
from playground.ir.values import Value, constant

from .choice import choose_instruction, loaded_along


def prepare_matmuls(program: Program, target: Target, warps: int | None) -> Program:
    if all(op.a.dtype.is_half for op in program.all_ops if isinstance(op, ops.Mma)):
        return program
    threads = warps * WARP_SIZE if warps else WARPGROUP_THREADS
    return replace(program, body=_Preparer(program, target, threads).rewritten(program.body))


class _Preparer(Rewriter):
    def __init__(self, program: Program, target: Target, threads: int) -> None:
        super().__init__(IRBuilder(program.span, "tile", program.index_dtype))
        self.program, self.target, self.threads = program, target, threads
        self.addresses = Addresses(program)

    def visit(self, op: ops.Op) -> None:
        b = self.b
        if not isinstance(op, ops.Mma):
            super().visit(op)
        elif op.a.dtype.is_fp8 and not self.target.has(Feature.FP8_MMA):
            # Every 8-bit float is also an f16.
            self.keep(replace(op, a=b.cast(op.a, f16), b=b.cast(op.b, f16)))
        elif self._gains_by_swapping(op):
            result = _with_axes_swapped(op.result)
            result.name = f"{op.result.name or 'accumulator'} transposed"
            left, right, start = map(self._transposed, (op.b, op.a, op.accumulator))
            self.keep(replace(op, result=result, a=left, b=right, accumulator=start))
            b.emit(ops.Permute, op.result, result, (1, 0))
        else:
            self.keep(op)

    def _takes_wgmma(self, op: ops.Mma) -> bool:
        instruction, _ = choose_instruction(op, self.target, self.threads)
        return instruction is not None and instruction.family == "wgmma"

    def _gains_by_swapping(self, op: ops.Mma) -> bool:
        if op.a.dtype.is_half or len(op.result.shape) != 2:
            return False
        result, left, right = map(_with_axes_swapped, (op.result, op.b, op.a))
        swapped = replace(op, result=result, a=left, b=right)
        if not self._takes_wgmma(swapped) or loaded_along(self.program, self.addresses, op.a) != 1:
            return False
        return loaded_along(self.program, self.addresses, op.b) != 0 or not self._takes_wgmma(op)

    def _transposed(self, tile: Value) -> Value:
        if tile.constant is not None:
            return constant(tile.constant, tile.dtype, tile.shape[::-1])
        result = _with_axes_swapped(tile)
        result.name = tile.name and f"{tile.name} transposed"
        self.b.emit(ops.Permute, result, tile, (1, 0))
        return result


def _with_axes_swapped(tile: Value) -> Value:
    return Value(tile.type.reshaped(tile.shape[::-1]))
