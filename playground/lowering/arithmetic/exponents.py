"""Computes the exponent of `exp(x * scale - shift)` with one multiply-add, before the chip's `ex2`:

    2 ** fma(x, scale * log2(e), -shift * log2(e))

The rounding of the last term is an absolute error in the exponent, so this is accurate only while the shift
is small. With a shift of 1e30, as in a row that is wholly masked, the result could be infinite instead of 1.
So a warp that has a large shift first computes `x * scale - shift` as it was written.
"""

from __future__ import annotations

import math

from playground.ir import ops
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.values import Value

from .divisions import divided_scores, is_usual_divisor
from .passes import ArithmeticPass, is_named

# Of the shift, in powers of two. `approximation` bounds the error that this allows.
_LARGEST_SHIFT = 46
# A scale within these limits stays a normal number when it is multiplied or inverted.
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-60, 2.0**60
# With fewer elements to each shift, the test would cost more than the multiply-add saves.
_LEAST_SHARING = 8


def fuse_exponents(program: Program) -> Program:
    has_work = any(is_named(op, "exp2_scaled") for op in program.all_ops)
    return _ExponentFusion(program).run() if has_work else program


class _ExponentFusion(ArithmeticPass):
    def visit(self, op: ops.Op) -> None:
        if isinstance(op, ops.Elementwise) and op.name == "exp2_scaled":
            match self.maker(op.operands[0]):
                case ops.Elementwise(_, "sub", (scores, shift)) if scores.shape:
                    exponent = self._exponent(scores, shift, op.operands[1])
                    self.b.emit(ops.Elementwise, op.result, "exp2_ftz", (exponent,))
                    return
        super().visit(op)

    def _exponent(self, scores: Value, shift: Value, base: Value) -> Value:
        """`(scores - shift) * base`"""
        b, (name, source, scale) = self.b, self._taken_apart(scores)
        shifts, repeated = self.shared(shift)

        def as_written() -> Value:
            if scale is None:
                return b.apply("sub", source, shift)
            if name == "div" and is_usual_divisor(b, scale).constant:
                return b.apply("sub", divided_scores(b, source, scale), shift)
            return b.apply("sub", b.apply("mul_rn" if name == "mul" else name, source, scale), shift)

        if scores.shape[0] < _LEAST_SHARING * math.prod(shifts.shape):
            return b.apply("mul", as_written(), base)
        factor = base if scale is None else b.apply(name, base, scale)
        offsets = b.apply("mul", shifts, b.apply("neg", base))
        is_small = self.over_registers("and", b.apply("le", b.apply("abs", offsets), _LARGEST_SHIFT))
        size = b.apply("abs", factor)
        is_normal = b.both(b.apply("ge", size, _SMALLEST_SCALE), b.apply("le", size, _LARGEST_SCALE))
        is_safe = self.in_whole_warp(b.both(is_small, is_normal))
        terms = [b.variable(*pair) for pair in (("score", source), ("factor", factor), ("offset", offsets))]
        with when(b, b.apply("not", is_safe)):
            zeros = b.broadcast(b.cast(0, offsets.dtype), offsets.shape)
            for variable, value in zip(terms, (as_written(), base, zeros), strict=True):
                b.emit(ops.Assign, variable, value)
        return b.apply("fma", b.read(terms[0]), b.read(terms[1]), repeated(b.read(terms[2])))

    def _taken_apart(self, scores: Value) -> tuple[str, Value, Value | None]:
        match self.maker(scores):
            case ops.Elementwise(_, "mul" | "div" as name, (source, scale)) if not scale.shape:
                return name, source, scale
        return "mul", scores, None
