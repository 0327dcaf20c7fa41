"""Works out a divisor's reciprocal once, for all the elements that are divided by it.

A float division stays exact. With `r` the rounded reciprocal of `b`,

    q = a * r
    q - (q * b - a) * r         two multiply-adds

is the correctly rounded `a / b` unless a step overflows or underflows (Brisebarre, Muller and Raina, 2004).
A warp with an operand near those limits divides as it was written.

An integer division becomes a multiplication and a shift (Granlund and Montgomery, 1994).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from playground.analysis.loops import innermost_loop
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.types import f32, i32, u32, u64
from playground.ir.values import Value, Variable, constant
from playground.ir.walk import walk

from .invariants import invariant_ops
from .passes import ArithmeticPass

_INTEGER_DIVISIONS = ("floor_div", "floor_mod", "trunc_div", "trunc_mod")
# How many registers must share a divisor. An integer's reciprocal takes a division in 64 bits.
_LEAST_SHARING, _LEAST_INTEGER_SHARING = 4, 16
# Between these powers of two and their reciprocals, no step of a float division overflows or underflows.
_LARGEST_DIVISOR, _LARGEST_DIVIDEND = 2.0**30, 2.0**90


def share_divisors(program: Program) -> Program:
    divisions = [
        op
        for op in program.all_ops
        if isinstance(op, ops.Elementwise)
        and op.name in (("div", "div_approx") if op.result.dtype.is_float else _INTEGER_DIVISIONS)
        and op.operands[0].shape
        and (op.result.dtype.is_float or op.operands[1].constant is None)
    ]
    return _DivisorSharing(program, set(divisions)).run() if divisions else program


def is_usual_divisor(b: IRBuilder, divisor: Value) -> Value:
    return b.both(b.apply("ge", divisor, 1), b.apply("le", divisor, _LARGEST_DIVISOR))


def divided_scores(b: IRBuilder, scores: Value, divisor: Value) -> Value:
    """The quotient by a usual divisor, on its way to an exponent. There is no branch for operands under
    2^-90, whose last bit may therefore be wrong."""
    reciprocal = b.apply("div", 1, divisor)
    if math.frexp(divisor.constant or 0)[0] == 0.5:
        return b.apply("mul_rn", scores, reciprocal)
    return b.select(b.apply("isinf", scores), scores, _corrected(b, scores, divisor, reciprocal))


def _corrected(b: IRBuilder, dividend: Value, divisor: Value, reciprocal: Value) -> Value:
    estimate = b.apply("mul", dividend, reciprocal)
    excess = b.apply("fma", estimate, divisor, b.apply("neg", dividend))
    return b.apply("fma", b.apply("neg", excess), reciprocal, estimate)


class _DivisorSharing(ArithmeticPass):
    def __init__(self, program: Program, divisions: set[ops.Elementwise]) -> None:
        super().__init__(program)
        self.divisions = divisions

    def visit(self, op: ops.Op) -> None:
        quotient = self._quotient(op) if isinstance(op, ops.Elementwise) and op in self.divisions else None
        if quotient is None:
            super().visit(op)
        else:
            assert isinstance(op, ops.Elementwise)
            self.b.emit(ops.Elementwise, op.result, "cast", (quotient,))

    def _quotient(self, op: ops.Elementwise) -> Value | None:
        b, (dividend, divisor), dtype = self.b, op.operands, op.result.dtype
        if divisor.constant is not None and (reciprocal := _enough_reciprocal(op, divisor.constant)):
            return b.apply("mul", b.coerce(dividend, f32), reciprocal)
        divisors, repeated = self.shared(divisor)
        sharing = dividend.shape[0] // math.prod(divisors.shape)
        if op.name in _INTEGER_DIVISIONS:
            # The C++ compiler moves the reciprocal out of a loop that does not change the divisor.
            is_reused = self._is_invariant(divisors, op) and not self._leaves_its_loop(op)
            pays = sharing >= _LEAST_INTEGER_SHARING or is_reused
            return self._of_integers(op, divisors, repeated) if dtype is i32 and pays else None
        if dtype.bits > 32 or sharing < _LEAST_SHARING:
            return None
        dividend, divisors = b.coerce(dividend, f32), b.coerce(divisors, f32)
        build = self._approximately if op.name == "div_approx" else self._exactly
        return build(dividend, divisors, repeated)

    def _is_invariant(self, value: Value, op: ops.Op) -> bool:
        loop, dependence = innermost_loop(self.program, op), self.program.dependence
        makers = dependence.sources[value]
        return loop is not None and not any(loop in (each, *dependence.around(each)) for each in makers)

    def _leaves_its_loop(self, op: ops.Op) -> bool:
        loop = innermost_loop(self.program, op)
        return loop is not None and op in invariant_ops(loop, list(walk(loop.body)), self.program)

    def _either_way(self, is_safe: Value, quick: Callable[[], Value], plain: Callable[[], Value]) -> Value:
        b = self.b
        if is_safe.constant is not None:
            return quick() if is_safe.constant else plain()
        with b.inside([]) as then:
            first = quick()
            quotient = Variable(first.type, "quotient")
            b.emit(ops.Assign, quotient, first)
        with b.inside([]) as otherwise:
            b.emit(ops.Assign, quotient, plain())
        b.emit(ops.Declare, quotient)
        b.emit(ops.If, self.in_whole_warp(is_safe), then, otherwise)
        return b.read(quotient)

    def _approximately(self, dividend: Value, divisors: Value, repeated: Callable[[Value], Value]) -> Value:
        """A divisor whose reciprocal would not be a normal number is scaled first."""
        b, size = self.b, self.b.apply("abs", divisors)
        small_scale = b.select(b.apply("lt", size, 2.0**-126), b.cast(2.0**24, f32), 1)
        scale = b.select(b.apply("gt", size, 2.0**126), 0.25, small_scale)
        reciprocal = b.apply("div_approx", 1, b.apply("mul", divisors, scale))
        return b.apply("mul", b.apply("mul", dividend, repeated(reciprocal)), repeated(scale))

    def _exactly(self, dividend: Value, divisors: Value, repeated: Callable[[Value], Value]) -> Value:
        b = self.b
        in_range = b.both(
            b.apply("ge", divisors, 1 / _LARGEST_DIVISOR), b.apply("le", divisors, _LARGEST_DIVISOR)
        )
        is_safe = self.over_registers("and", in_range)
        # Without its sign and less one, a zero has the greatest bits of all, and so is not the smallest.
        doubled = b.apply("sub", b.apply("shl", b.bitcast(dividend, u32), 1), 1)
        least = 2 * int(np.float32(1 / _LARGEST_DIVIDEND).view(np.uint32))
        is_safe = b.both(is_safe, b.apply("ge", self.over_registers("min", doubled), b.cast(least, u32)))
        largest = self.over_registers("max", b.apply("abs", dividend))
        is_safe = b.both(is_safe, b.apply("le", largest, _LARGEST_DIVIDEND))

        return self._either_way(
            is_safe,
            lambda: _corrected(b, dividend, repeated(divisors), repeated(b.apply("div", 1, divisors))),
            lambda: b.apply("div", dividend, repeated(divisors)),
        )

    def _of_integers(self, op: ops.Elementwise, divisors: Value, repeated: Callable[[Value], Value]) -> Value:
        """For 0 <= n <= 2^31 and 2^(s - 1) < d <= 2^s, `n // d` is `n * m >> 32 + s`, where `m` is
        `2^(32 + s) // d + 1`. That `m` has 33 bits, so the high word of the product takes an addition."""
        b, (dividend, divisor) = self.b, op.operands
        # Outside the branch, so that nothing keeps it in a loop.
        positive = b.cast(b.apply("max", divisors, 1), u32)
        shift = b.cast(b.apply("sub", 32, b.apply("clz", b.apply("sub", positive, 1))), u32)
        power = b.apply("shl", b.cast(2**32, u64), b.cast(shift, u64))
        wide = b.raw("trunc_div", power.type, power, b.cast(positive, u64))
        multiplier = b.apply("add", b.cast(wide, u32), 1)

        def quick() -> Value:
            sign = b.apply("shr", dividend, 31)
            # A negative number has its bits flipped for the floor, and is negated for truncation.
            correction = sign if op.name.startswith("trunc") else b.cast(0, i32)
            size = b.cast(b.apply("sub", b.apply("xor", dividend, sign), correction), u32)
            high = b.apply("add", b.apply("mulhi", size, repeated(multiplier)), size)
            whole = b.cast(b.apply("shr", high, b.apply("and", repeated(shift), 31)), i32)
            quotient = b.apply("sub", b.apply("xor", whole, sign), correction)
            is_remainder = op.name.endswith("mod")
            return b.apply("sub", dividend, b.apply("mul", quotient, divisor)) if is_remainder else quotient

        is_safe = self.over_registers("and", b.apply("gt", divisors, 0))
        return self._either_way(is_safe, quick, lambda: b.raw(op.name, op.result.type, dividend, divisor))


def _enough_reciprocal(op: ops.Elementwise, divisor: float) -> Value | None:
    """The reciprocal of a constant, if multiplying by it is as good as the division."""
    dtype = op.result.dtype
    if dtype.bits > 32 or not 1 / _LARGEST_DIVISOR <= abs(divisor) <= _LARGEST_DIVISOR:
        return None
    reciprocal = constant(1 / divisor, f32)
    if op.name == "div_approx" or abs(math.frexp(divisor)[0]) == 0.5:
        return reciprocal
    if not dtype.is_half:
        return None
    with np.errstate(all="ignore"):
        every = np.arange(1 << 15, dtype=np.uint16).view(dtype.numpy).astype(np.float32)
        quotients, products = every / np.float32(divisor), every * np.float32(1 / divisor)
        agree = np.array_equal(quotients.astype(dtype.numpy), products.astype(dtype.numpy), equal_nan=True)
    return reciprocal if agree else None
