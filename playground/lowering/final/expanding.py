"""How each of the last passes replaces ops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.values import Value, Variable


class Emitter(IRBuilder):
    """Builds the ops that take the place of one op."""

    def keep(self, op: ops.Op) -> None:
        self.region.append(op)

    def named(self, name: str, value: Value) -> Value:
        """Gives a value that was made here a name for the C++."""
        if value in self.makers:
            value.name = name
        return value

    def variable(self, name: str, initial: Value) -> Variable:
        variable = Variable(initial.type, name)
        self.emit(ops.Declare, variable)
        self.emit(ops.Assign, variable, initial)
        return variable

    def read(self, variable: Variable) -> Value:
        return self.make(ops.Read, variable.type, variable)


def expand(program: Program, kinds: Any, rule: Callable[[Emitter, Any], None]) -> Program:
    """A copy in which each op of these kinds is replaced by what `rule` emits. Inner ops come first."""

    def expanded(op: ops.Op) -> ops.Region:
        if not isinstance(op, kinds):
            return [op]
        # Each op has a builder of its own, since what is added here must not count towards a kernel's size.
        emitter = Emitter(op.span, "thread", program.index_dtype)
        rule(emitter, op)
        return emitter.region

    return replace(program, body=rewrite(program.body, expanded))
