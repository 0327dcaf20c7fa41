"""What the passes on arithmetic share: they follow a value back to the op that made it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.types import ALL_LANES, Type, u32
from playground.ir.values import Value
from playground.ir.walk import result_of

from ..emitter import Emitter

# The ops that only move or repeat the elements of their source.
MOVES = (ops.Broadcast, ops.Reshape, ops.Permute)


def is_named(op: ops.Op | None, *names: str) -> bool:
    return isinstance(op, ops.Elementwise) and op.name in names


class ArithmeticPass(Rewriter):
    b: Emitter

    def __init__(self, program: Program) -> None:
        super().__init__(Emitter(program.span, program.stage, program.index_dtype))
        self.program = program
        self.b.makers.update((result, op) for op in program.all_ops if (result := result_of(op)))

    def run(self) -> Program:
        body = self.rewritten(self.program.body)
        remove_dead_code(body)
        return replace(self.program, body=body)

    def maker(self, value: Value) -> ops.Op | None:
        return self.b.makers.get(value)

    def shared(self, value: Value) -> tuple[Value, Callable[[Value], Value]]:
        """The distinct values among a thread's registers, and a function that repeats others likewise."""
        match self.maker(value):
            case ops.Pick(result, source, registers) if result.shape:
                distinct, repeat = self.shared(source)

                def repeated(other: Value) -> Value:
                    inner = repeat(other)
                    kind = replace(inner.type, shape=result.shape)
                    return self.b.make(ops.Pick, kind, inner, registers) if inner.shape else inner

                return distinct, repeated
        return value, lambda other: other

    def in_whole_warp(self, flag: Value) -> Value:
        """Whether it holds in every lane, so that a branch on the result keeps the warp together."""
        b = self.b
        if flag.constant is not None:
            return flag
        return b.apply("eq", b.make(ops.Vote, Type(u32), b.cast(ALL_LANES, u32), b.apply("not", flag)), 0)

    def over_registers(self, combine: str, value: Value) -> Value:
        """Combines all of a thread's registers into one scalar."""
        b = self.b
        while value.shape:
            length = value.shape[0]
            half = replace(value.type, shape=(length // 2,) if length > 2 else ())
            if length == 1:
                return b.make(ops.Pick, half, value, (0,))
            low, high = (
                b.make(ops.Pick, half, value, tuple(registers))
                for registers in (range(length // 2), range(length - length // 2, length))
            )
            value = b.apply(combine, low, high)
        return value
