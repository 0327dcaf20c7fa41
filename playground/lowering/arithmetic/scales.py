"""Moves the scale of a softmax's scores past `where` and `max`, so that only the exponent needs it.

    scores = where(seen, dots / sqrt(D), -inf)          masked = where(seen, dots, -inf)
    top = max(scores, axis=1)                      =>   top = max(masked, axis=1) / sqrt(D)
    shares = exp(scores - top)                          shares = exp(masked / sqrt(D) - top)

This is exact: a positive scale keeps the order of the numbers, also after rounding, and leaves zeros,
infinities and NaNs as they are. The pass `exponents` then makes the scale free.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from playground.ir import ops
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.types import f32
from playground.ir.values import Value

from .divisions import divided_scores, is_usual_divisor
from .passes import ArithmeticPass, is_named


class _Scaled(NamedTuple):
    """`source * factor` or `source / factor`, where the factor is a usual one."""

    name: str
    source: Value
    factor: Value


def sink_scales(program: Program) -> Program:
    if not (
        program.has(ops.Reduce) and any(is_named(op, "exp2_scaled", "exp2_ftz") for op in program.all_ops)
    ):
        return program
    sinking = _ScaleSinking(program)
    return sinking.run() if sinking.scalings else program


class _ScaleSinking(ArithmeticPass):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        # The multiplications and divisions that an exponent can take over, if nothing else needs them.
        self.scalings = {
            scaling
            for op in program.all_ops
            if (scores := self._scores_of(op)) and (scaling := self._scaling_of(scores))
            if len(program.dependence.users[scaling.result]) > 1 or scaling.result is not scores
            if scaling.name == "mul" or is_named(op, "exp2_scaled")
        }
        self._unscaled: ChainMap[Value, _Scaled] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[ops.Region]:
        self._unscaled = self._unscaled.new_child()
        with self.b.inside([]) as region:
            yield region
        self._unscaled = self._unscaled.parents

    def visit(self, op: ops.Op) -> None:
        b = self.b
        if (
            isinstance(op, ops.Reduce)
            and op.combine == "max"
            and self._scaling_of(op.source) in self.scalings
        ):
            name, source, factor = self._taken_apart(op.source)
            self.keep(replace(op, result=(top := Value(op.result.type)), source=source))
            scaled = b.apply("mul_rn", top, factor) if name == "mul" else divided_scores(b, top, factor)
            b.emit(ops.Elementwise, op.result, "cast", (scaled,))
        elif (scores := self._scores_of(op)) and self._scaling_of(scores) in self.scalings:
            assert isinstance(op, ops.Elementwise)
            name, source, factor = self._taken_apart(scores)
            difference, *base = op.operands
            subtraction = self.maker(difference)
            assert isinstance(subtraction, ops.Elementwise)
            exponent = b.apply("sub", b.apply(name, source, factor), subtraction.operands[1])
            b.emit(ops.Elementwise, op.result, "exp2_scaled", (exponent, *(base or [b.cast(1, f32)])))
        else:
            super().visit(op)

    def _scores_of(self, op: ops.Op) -> Value | None:
        """`x`, if the op is a quick `exp(x - shift)`."""
        if isinstance(op, ops.Elementwise) and op.name in ("exp2_scaled", "exp2_ftz"):
            match self.maker(op.operands[0]):
                case ops.Elementwise(_, "sub", (scores, _)):
                    return scores
        return None

    def _scaling_of(self, value: Value) -> ops.Elementwise | None:
        """The one multiplication or division by a scalar behind a tile, with only masks after it."""
        op = self.maker(value)
        if not (isinstance(op, ops.Elementwise) and value.shape and value.dtype is f32):
            return None
        if op.name in ("mul", "div", "div_approx"):
            _, factor = _source_and_factor(op)
            is_unusual = factor.shape or (factor.constant is not None and not self._is_usual(op).constant)
            return None if is_unusual else op
        if op.name == "add" and op.operands[1].constant == 0:
            return self._scaling_of(op.operands[0])
        if op.name != "select":
            return None
        found = {self._scaling_of(arm) for arm in op.operands[1:] if not _is_unchanged_by_scales(arm)}
        return found.pop() if len(found) == 1 else None

    def _taken_apart(self, value: Value) -> _Scaled:
        if value not in self._unscaled:
            op = self.maker(value)
            assert isinstance(op, ops.Elementwise)
            self._unscaled[value] = self._usual(op) if op in self.scalings else self._masked(op)
        return self._unscaled[value]

    def _masked(self, op: ops.Elementwise) -> _Scaled:
        if op.name == "add":
            return self._taken_apart(op.operands[0])
        condition, *arms = op.operands
        parts = {arm: self._taken_apart(arm) for arm in arms if not _is_unchanged_by_scales(arm)}
        then, otherwise = (parts[arm].source if arm in parts else arm for arm in arms)
        with self.b.at(op.span):
            masked = self.b.select(condition, then, otherwise)
        return next(iter(parts.values()))._replace(source=masked)

    def _is_usual(self, op: ops.Elementwise) -> Value:
        """Whether its factor is positive and finite, and as a divisor is one that needs no branch."""
        b, (_, factor) = self.b, _source_and_factor(op)
        if op.name != "mul":
            return is_usual_divisor(b, factor)
        return b.both(b.apply("gt", factor, 0), b.apply("lt", factor, math.inf))

    def _usual(self, op: ops.Elementwise) -> _Scaled:
        """A factor that turns out to be unusual at run time is applied at once, and 1 takes its place."""
        b, name, (source, factor) = self.b, "mul" if op.name == "mul" else "div", _source_and_factor(op)
        if factor.constant is not None:
            return _Scaled(name, source, factor)
        with b.at(op.span):
            is_usual, scores = self._is_usual(op), b.variable("unscaled", source)
            with when(b, b.apply("not", is_usual)):
                b.emit(ops.Assign, scores, b.apply(name, source, factor))
            return _Scaled(name, b.read(scores), b.select(is_usual, factor, 1))


def _source_and_factor(op: ops.Elementwise) -> tuple[Value, Value]:
    first, second = op.operands
    return (second, first) if op.name == "mul" and not first.shape else (first, second)


def _is_unchanged_by_scales(value: Value) -> bool:
    return value.constant is not None and (value.constant == 0 or not math.isfinite(value.constant))
