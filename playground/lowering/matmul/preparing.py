"""Rewrites the matmuls that the chip's tensor cores could not take as they are written.

For any dtype but f16 and bf16, wgmma reads its right operand only if k is contiguous in shared memory. The
left one may come from registers, and so in any layout. For two row-major arrays that is the wrong way round:

    acc = mma(a, b, acc)    becomes    acc = mma(b.T, a.T, acc.T).T

where the transposes cost nothing, since they only rename the bits of a layout. The same swap serves any
dtype when a tile has 16 rows, or 96: wgmma has 64 rows, but any multiple of 8 columns.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.addresses import Addresses
from playground.analysis.loops import innermost_loop
from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.targets import Feature, Target
from playground.ir.types import WARP_SIZE, f16
from playground.ir.values import Value, Variable, constant

from .choice import choose_instruction, loaded_along, origin_of, works_along_rows


def prepare_matmuls(program: Program, target: Target, warps: int | None) -> Program:
    if not program.has(ops.Mma):
        return program
    threads = warps * WARP_SIZE if warps else WARPGROUP_THREADS
    body = (preparer := _Preparer(program, target, threads)).rewritten(program.body)
    if preparer.swapped:
        remove_dead_code(body)
    return replace(program, body=body)


class _Preparer(Rewriter):
    def __init__(self, program: Program, target: Target, threads: int) -> None:
        super().__init__(IRBuilder(program.span, "tile", program.index_dtype))
        self.program, self.target, self.threads = program, target, threads
        self.addresses = Addresses(program)
        self.swapped = {
            op for op in program.all_ops if isinstance(op, ops.Mma) and self._gains_by_swapping(op)
        }
        # A variable that such a matmul adds to is kept transposed, for the matmul to run in its registers.
        sources = (source for op in self.swapped for source in program.dependence.sources[op.accumulator])
        self.variables = {
            read.variable: Variable(_with_axes_swapped(read.variable).type, read.variable.name)
            for read in sources
            if isinstance(read, ops.Read)
        }

    def visit(self, op: ops.Op) -> None:
        b = self.b
        if isinstance(op, ops.Declare) and op.variable in self.variables:
            self.keep(replace(op, variable=self.variables[op.variable]))
        elif isinstance(op, ops.Assign) and op.variable in self.variables:
            b.emit(ops.Assign, self.variables[op.variable], self._transposed(op.value))
        elif isinstance(op, ops.Read) and op.variable in self.variables:
            held = self.variables[op.variable]
            b.emit(ops.Permute, op.result, b.make(ops.Read, held.type, held), (1, 0))
        elif not isinstance(op, ops.Mma):
            super().visit(op)
        elif op.a.dtype.is_fp8 and not self.target.has(Feature.FP8_MMA):
            # Every 8-bit float is also an f16.
            self.keep(replace(op, a=b.cast(op.a, f16), b=b.cast(op.b, f16)))
        elif op in self.swapped:
            result = _with_axes_swapped(op.result)
            result.name = f"{op.result.name or 'accumulator'} transposed"
            left, right, start = map(self._transposed, (op.b, op.a, op.accumulator))
            rows, columns, depth = op.lengths
            unpadded = op.unpadded and (columns, rows, depth)
            self.keep(replace(op, result=result, a=left, b=right, accumulator=start, unpadded=unpadded))
            b.emit(ops.Permute, op.result, result, (1, 0))
        else:
            self.keep(op)

    def _takes_wgmma(self, op: ops.Mma) -> bool:
        instruction, _ = choose_instruction(op, self.target, self.threads)
        return instruction is not None and instruction.family == "wgmma"

    def _gains_by_swapping(self, op: ops.Mma) -> bool:
        if len(op.result.shape) != 2:
            return False
        result, left, right = map(_with_axes_swapped, (op.result, op.b, op.a))
        swapped = replace(op, result=result, a=left, b=right)
        if not self._takes_wgmma(swapped):
            return False
        along = [loaded_along(self.program, self.addresses, tile) for tile in (op.a, op.b)]
        if not op.a.dtype.is_half:
            return along[0] == 1 and (along[1] != 0 or not self._takes_wgmma(op))
        pads_rows, pads_columns = map(int.__lt__, op.lengths, op.result.shape)
        is_better = not self._takes_wgmma(op) or (pads_rows and not pads_columns)
        if along[1] is None:
            # Weights that are converted on the way then stay in registers, and need no barrier.
            is_better = self._takes_wgmma(op) and not pads_columns and self._is_fetched_each_time(op)
        return is_better and along[0] is not None and not works_along_rows(self.program)

    def _is_fetched_each_time(self, op: ops.Mma) -> bool:
        """Whether the right operand is computed from a tile that is loaded in the matmul's own loop."""
        program, (origin, _) = self.program, origin_of(self.program, op.b)
        if loaded_along(program, self.addresses, origin) is None:
            return False
        return innermost_loop(program, program.dependence.sources[origin][0]) is innermost_loop(program, op)

    def _transposed(self, tile: Value) -> Value:
        if tile.constant is not None:
            return constant(tile.constant, tile.dtype, tile.shape[::-1])
        if isinstance(maker := self.b.makers.get(tile), ops.Permute) and maker.axes == (1, 0):
            return maker.source
        result = _with_axes_swapped(tile)
        result.name = tile.name and f"{tile.name} transposed"
        self.b.emit(ops.Permute, result, tile, (1, 0))
        return result


def _with_axes_swapped(tile: Value) -> Value:
    return Value(tile.type.reshaped(tile.shape[::-1]))
