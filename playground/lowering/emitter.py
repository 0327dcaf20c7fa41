"""The builder of one thread's code, with the short sequences of ops that many passes need."""

from __future__ import annotations

from playground.ir import hardware, ops
from playground.ir.builder import IRBuilder
from playground.ir.types import DType, Shape, Type, u32
from playground.ir.values import Value, Variable, constant


class Emitter(IRBuilder):
    def keep(self, op: ops.Op) -> None:
        """Emits an op that exists already."""
        self.region.append(op)

    def named(self, name: str, value: Value) -> Value:
        """Gives a value that was made here a name for the C++."""
        if value in self.makers:
            value.name = name
        return value

    def variable(self, name: str, initial: Value) -> Variable:
        variable = Variable(Type(initial.dtype, initial.shape), name)
        self.emit(ops.Declare, variable)
        self.emit(ops.Assign, variable, initial)
        return variable

    def zeroed(self, name: str, dtype: DType = u32, shape: Shape = ()) -> Variable:
        return self.variable(name, constant(0, dtype, shape))

    def read(self, variable: Value) -> Value:
        return self.make(ops.Read, variable.type, variable)

    def packed(self, registers: Value) -> Value:
        """The same bytes as 32-bit words."""
        words = registers.shape[0] * registers.dtype.itemsize // 4
        return self.make(hardware.Pack, Type(u32, (words,)), registers)
