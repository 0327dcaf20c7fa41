"""Matmuls of fragments as cuda-oxide's mma instructions, whose operands are 32-bit words."""

from __future__ import annotations

from functools import partial, reduce

from playground.frontend.rust.simt.tensor_cores import INSTRUCTIONS
from playground.ir import ops
from playground.ir.types import UNSIGNED, Type, u32
from playground.ir.values import Value

from ..decompile.registers import SUMS, FragmentPass

_SHARES = "Each lane keeps its share of a fragment in an array, and loads it element by element."


class MmaInstruction(ops.Op):
    """Its result is an array, which `Pick` takes apart."""

    result: Value
    name: str
    operands: tuple[tuple[Value, ...], ...]


class FragmentsToMma(FragmentPass):
    def rewrite(self, op: ops.Op) -> Value | None:
        if isinstance(op, ops.FragmentOp):
            self.note(_SHARES)
        return super().rewrite(op)

    def instruction(self, sums: list[Value], left: list[Value], right: list[Value]) -> list[Value]:
        b, dtype = self.b, sums[0].dtype
        name = INSTRUCTIONS[left[0].dtype, right[0].dtype]
        operands = tuple(sums), self._words(left), self._words(right)
        result = self.named("sums", b.make(MmaInstruction, Type(dtype, (SUMS,)), name, operands))
        return [b.make(ops.Pick, Type(dtype), result, (at,)) for at in range(SUMS)]

    def _words(self, elements: list[Value]) -> tuple[Value, ...]:
        count = u32.itemsize // elements[0].dtype.itemsize
        if count == 1:
            return tuple(self.b.bitcast(element, u32) for element in elements)
        names = ("low", "high") if count == 2 else ("b0", "b1", "b2", "b3")
        purpose = "Neighbours along k share one register."
        return tuple(
            self.as_function("pack", purpose, self._pack, **dict(zip(names, elements[at:], strict=False)))
            for at in range(0, len(elements), count)
        )

    def _pack(self, *elements: Value) -> Value:
        b, dtype = self.b, elements[0].dtype
        first, *others = (b.cast(b.bitcast(each, UNSIGNED[dtype.itemsize]), u32) for each in elements)
        shifted = (self.calc("shl", each, at * dtype.bits) for at, each in enumerate(others, 1))
        return reduce(partial(self.calc, "or"), shifted, first)
