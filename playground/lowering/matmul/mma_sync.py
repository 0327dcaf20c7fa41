"""A matmul on mma.sync, one warp and one slice along k at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.layout import Layout, log2
from playground.ir.matrix_instructions import MatrixInstruction, fragment_depth, word_of
from playground.ir.values import Value, Variable, constant

from ..copies.shared_tiles import SharedTile
from ..registers import TileRegisters
from ..thread_code import ThreadCode, xor_of_constant
from .choice import axis_bits, operand_layout
from .fragments import load_fragments
from .operands import Operand, SideWork, packed, rounded_words


def multiply_slice(
    code: ThreadCode,
    instruction: MatrixInstruction,
    a: Value,
    b: Value,
    total: Value,
    tiles: tuple[int, int, int],
) -> Value:
    """`total + a @ b`, for the packed fragments of one slice along k. `tiles` is as in `hardware.MmaSync`."""
    if instruction.deepest_sum:
        zeros = constant(0, total.dtype, total.shape)
        return code.b.apply(
            "add", total, code.b.make(hardware.MmaSync, total.type, a, b, zeros, instruction, tiles)
        )
    if instruction.depth == fragment_depth(instruction.a):
        return code.b.make(hardware.MmaSync, total.type, a, b, total, instruction, tiles)
    for half in (0, 1):
        # The last bit of a word's number within its fragment is the highest bit of k.
        halves = [
            code.pick(words, [r for r in range(words.shape[0]) if r >> bit & 1 == half])
            for words, bit in ((a, 1), (b, 0))
        ]
        total = code.b.make(hardware.MmaSync, total.type, *halves, total, instruction, tiles)
    return total


class MmaSyncMatmul:
    def __init__(
        self, registers: TileRegisters, op: ops.Mma, layout: Layout, instruction: MatrixInstruction
    ) -> None:
        self.registers, self.b, self.op = registers, registers.b, op
        self.layout, self.instruction = layout, instruction
        self.slices = op.a.shape[-1] // fragment_depth(op.a.dtype)
        self.operand_layouts = [operand_layout(op, layout, left=is_left) for is_left in (True, False)]
        self.held_over: list[Variable] = []

    def hold_over(self) -> None:
        """Leaves each step's last slice to the next step, where it keeps the tensor cores busy after the
        barrier."""
        for layout in self.operand_layouts:
            word = word_of(self.op.a.dtype)
            words = layout.register_count // self.slices * self.op.a.dtype.itemsize // word.itemsize
            self.held_over.append(self.b.zeroed("last_slice", word, (words,)))

    def finish(self, total: Value) -> Value:
        """Adds the slice that is held over."""
        return self._multiply([self.b.read(words) for words in self.held_over], total)

    def run(self, left: Operand, right: Operand, start: Value, meanwhile: SideWork) -> Value:
        sources = [
            operand if isinstance(operand, SharedTile) else packed(self.registers, operand, layout)
            for operand, layout in zip((left, right), self.operand_layouts, strict=True)
        ]
        total = self.registers.spread(start, self.layout)
        fragments = list(self._fragments(sources, 0))
        if self.held_over:
            total = self.finish(total)
        for number in range(1, self.slices):
            # Shared memory serves requests in order, so the next fragments are loaded before a copy starts.
            following = list(self._fragments(sources, number))
            if meanwhile and len(meanwhile) >= self.slices - number:
                meanwhile.pop(0)()
            total, fragments = self._multiply(fragments, total), following
        for build in meanwhile:
            build()
        for words, fragment in zip(self.held_over, fragments, strict=False):
            self.b.emit(ops.Assign, words, fragment)
        return total if self.held_over else self._multiply(fragments, total)

    def _fragments(self, sources: list[SharedTile | Value], number: int) -> Iterator[Value]:
        for source, layout, k_axis in zip(sources, self.operand_layouts, (1, 0), strict=True):
            if isinstance(source, SharedTile):
                one_slice = replace(
                    layout, registers=layout.registers[: len(layout.registers) - log2(self.slices)]
                )
                slice_bits = layout.registers[len(one_slice.registers) :]
                fixed = xor_of_constant(number, [source.weights[bit] for bit in slice_bits])
                words = load_fragments(self.registers, source, one_slice, k_axis, fixed)
                yield rounded_words(self.b, self.op, words)
            else:
                yield self.registers.part(source, number, self.slices)

    def _multiply(self, fragments: list[Value], total: Value) -> Value:
        op, repeats = self.op, self.layout.registers[2:]
        batches, down, across = (
            1 << sum(bit in repeats for bit in axis_bits(op.result.shape, axis)) for axis in (-3, -2, -1)
        )
        a, b = fragments
        return multiply_slice(self.registers, self.instruction, a, b, total, (batches, down, across))
