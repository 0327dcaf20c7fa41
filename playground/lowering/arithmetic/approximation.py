"""Chooses a quicker `exp` or division where the rounding of every output hides the difference.

In `y.store(g / (1 + exp(-g)))` with a 16-bit `y`, both may be approximate. They may not if `y` is f32, or in
`exp(x) - 1`, where the subtraction makes a small error large. docs/tiles.md states the rule.

Each candidate's relative error is followed forwards, through the ops that cannot amplify it, to where it is
rounded to 16 bits or fewer. The errors of all the candidates that are chosen must together stay in a budget.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

from playground.analysis.slices import data_slice, forward_slice
from playground.ir import ops
from playground.ir.elementwise import COMPARISONS
from playground.ir.program import Program
from playground.ir.types import DType, bf16, f32
from playground.ir.values import Value
from playground.ir.walk import defined, operands, view_of

from .passes import MOVES, ArithmeticPass, is_named

LOG2_E = math.log2(math.e)

# Bounds on relative errors, in units of 2^-24. Rounding to f16 has 8,192 of these, and to bf16 65,536.
_BUDGET = 1024
_DIVISION_ERROR = 4
_EXP_ERROR = 144
# Of `exp(x * scale - shift)`, whose exponent the pass `exponents` makes one multiply-add.
_FUSED_EXP_ERROR = 448

# Beside a number this large, one under 2^-126 is lost in the rounding.
_ABSORBS_SUBNORMALS = 2.0**-90
# A running maximum that starts below this soon becomes one of the scores.
_BELOW_ALL_SCORES = -1e4
_DISCONTINUOUS = ("floor", "ceil", "trunc", "rint", "floor_div", "floor_mod", "trunc_mod", "copysign")


def approximate(program: Program) -> Program:
    candidates = [
        op
        for op in program.all_ops
        if isinstance(op, ops.Elementwise)
        and op.name in ("exp", "exp2", "div")
        and op.result.shape
        and op.result.dtype.bits <= 32
    ]
    if not candidates or program.stage != "tile":
        return program
    approximation = _Approximation(program)
    for op in sorted(candidates, key=lambda op: -math.prod(op.result.shape)):
        approximation.consider(op)
    return approximation.run() if approximation.chosen else program


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits <= 16


class _Approximation(ArithmeticPass):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.users = program.dependence.users
        # The op of the elementwise table that stands in for each candidate, and its own error.
        self.chosen: dict[ops.Op, str] = {}
        self.own_errors: dict[ops.Op, int] = {}
        # Of the values and variables that are not yet rounded.
        self.errors: dict[Value, int] = {}

    def consider(self, op: ops.Elementwise) -> None:
        if op.name == "div":
            name, error = "div_approx", _DIVISION_ERROR
        elif not self._may_flush(op):
            name, error = "exp_approx", _EXP_ERROR
        else:
            name, error = "exp2_scaled", _FUSED_EXP_ERROR if self._shift_of(op) else _EXP_ERROR
        if op.name == "exp2":
            # It is the same instruction either way, less the steps that make a subnormal result.
            if name == "exp2_scaled":
                self.chosen[op] = "exp2_ftz"
        elif op.result not in self._seen_in_full and (errors := self._errors_with(op, error)) is not None:
            self.chosen[op], self.own_errors[op], self.errors = name, error, errors

    def visit(self, op: ops.Op) -> None:
        if (name := self.chosen.get(op)) is None:
            super().visit(op)
            return
        assert isinstance(op, ops.Elementwise)
        b, given = self.b, [self.b.coerce(value, f32) for value in op.operands]
        if name == "exp2_scaled":
            given.append(b.cast(LOG2_E, f32))
        if op.result.dtype is f32:
            b.emit(ops.Elementwise, op.result, name, tuple(given))
        else:
            b.emit(ops.Elementwise, op.result, "cast", (b.apply(name, *given),))

    # Relative errors

    def _errors_with(self, candidate: ops.Elementwise, own_error: int) -> dict[Value, int] | None:
        """The errors if this candidate is chosen too. None if an output could then show them."""
        errors, own_errors = dict(self.errors), self.own_errors | {candidate: own_error}
        pending: list[ops.Op] = [candidate]
        while pending:
            op = pending.pop()
            if is_named(op, *COMPARISONS) and any(value.constant == 0 for value in operands(op)):
                # A relative error changes no sign.
                continue
            if (error := self._passed_on(op, errors)) is None or error + own_errors.get(op, 0) > _BUDGET:
                return None
            (result,), error = defined(op), error + own_errors.get(op, 0)
            if _is_narrow(result.dtype):
                if not self._may_round_otherwise(result, is_quotient=candidate.name == "div"):
                    return None
            elif error > errors.get(result, 0):
                errors[result] = error
                pending += (user for user in self.users[result] if not _writes_to(user, result))
        return errors

    def _passed_on(self, op: ops.Op, errors: dict[Value, int]) -> int | None:
        """The error that an op's result has from its operands. None if the op may amplify them."""
        given = [errors.get(value, 0) for value in operands(op)]
        match op:
            case ops.Elementwise(_, "exp") if not any(given):
                return 0
            case ops.Elementwise(_, "mul" | "div"):
                return sum(given)
            case ops.Elementwise(result, "cast") if result.dtype.is_float:
                return max(given)
            case ops.Elementwise(_, "neg" | "abs" | "sqrt" | "rsqrt" | "min" | "max" | "select"):
                return max(given)
            case ops.Elementwise(_, "add") | ops.Reduce(combine="add") | ops.Scan(combine="add"):
                return max(given) if self._may_be_negative.isdisjoint(operands(op)) else None
            case ops.Reduce(combine="min" | "max") | ops.Read() | ops.Assign():
                return max(given)
        return max(given) if isinstance(op, MOVES) else None

    @cached_property
    def _may_be_negative(self) -> set[Value]:
        def is_never_negative(op: ops.Op) -> bool:
            is_square = is_named(op, "mul") and len(set(operands(op))) == 1
            return is_square or is_named(op, "exp", "exp2", "exp2_ftz", "abs", "sqrt", "rsqrt")

        def keeps_the_sign(op: ops.Op) -> bool:
            if is_named(op, "cast"):
                return operands(op)[0].dtype.is_float
            is_arithmetic = is_named(op, "add", "mul", "div", "min", "max", "select")
            return is_arithmetic or isinstance(op, (*MOVES, ops.Reduce, ops.Scan, ops.Read, ops.Assign))

        def signs_from(op: ops.Op) -> list[Value]:
            is_passed_on = keeps_the_sign(op) and not is_never_negative(op)
            return [value for value in operands(op) if value.dtype.is_float] if is_passed_on else []

        every_op = self.program.all_ops
        starts = [
            *self.program.inputs,
            *(v for op in every_op for v in operands(op) if (v.constant or 0) < 0),
        ]
        for op in every_op:
            if not (keeps_the_sign(op) or is_never_negative(op) or isinstance(op, ops.Declare)):
                starts += defined(op)
        return forward_slice(self.program.body, starts, signs_from)

    # What a value reaches in the end

    def _reaching(self, is_unfit: Callable[[ops.Op], bool]) -> frozenset[Value]:
        """The values that flow into an op of some kind."""
        unfit = [value for op in filter(is_unfit, self.program.all_ops) for value in operands(op)]
        return data_slice(self.program.dependence, unfit).needed

    @cached_property
    def _seen_in_full(self) -> frozenset[Value]:
        """Those that reach any effect but a store of a narrow float that the kernel does not read back."""

        def shows_it(op: ops.Op) -> bool:
            if isinstance(op, ops.Store | ops.StoreTile) and (view := view_of(op)):
                return not (_is_narrow(view.dtype) and self.program.read.isdisjoint(view.buffers))
            return not isinstance(op, ops.Pure | ops.Assign | ops.Declare)

        return self._reaching(shows_it)

    @cached_property
    def _deciding(self) -> frozenset[Value]:
        """Those that reach an op whose result can jump."""
        return self._reaching(
            lambda op: (
                is_named(op, *_DISCONTINUOUS) or (isinstance(op, ops.Pure) and not op.result.dtype.is_float)
            )
        )

    @cached_property
    def _amplified(self) -> frozenset[Value]:
        return self._reaching(
            lambda op: (
                isinstance(op, ops.Pure) and self._passed_on(op, dict.fromkeys(operands(op), 1)) is None
            )
        )

    def _may_round_otherwise(self, rounded: Value, is_quotient: bool) -> bool:
        """Whether a rare element of this value may be rounded the other way.

        A GPU's `exp` does that anyway. But its division is exact, so after a quotient nothing may amplify the
        step, and the step must be small: a quotient often lies just between two 8-bit floats.
        """
        if is_quotient and (rounded.dtype.bits < 16 or rounded in self._amplified):
            return False
        return rounded not in self._deciding

    # Results under 2^-126

    def _may_flush(self, op: ops.Elementwise) -> bool:
        """Whether a subnormal result may be zero instead. That holds if it is rounded to zero anyway, or is
        added to something far larger: a constant, or the weight of 1 that a softmax gives its top score."""
        softmax_axis, reached = self._softmax_axis(op), [op.result]
        for value in reached:
            if _is_narrow(value.dtype) and value.dtype is not bf16:
                continue
            for user in self.users[value]:
                keeps_rows = (
                    isinstance(user, ops.Reshape)
                    and softmax_axis in (None, -1)
                    and user.result.shape[-1:] == value.shape[-1:]
                )
                if keeps_rows or is_named(user, "select", "cast") or isinstance(user, ops.Read | ops.Assign):
                    (result,) = defined(user)
                    if not result.dtype.is_float:
                        return False
                    reached += [] if result in reached else [result]
                elif not (isinstance(user, ops.Declare) or _absorbs(user, value, softmax_axis)):
                    return False
        return True

    def _shift_of(self, op: ops.Elementwise) -> tuple[Value, Value] | None:
        """`x` and `shift`, if the exponent is `x - shift` and many elements share each shift."""
        match self.maker(op.operands[0]):
            case ops.Elementwise(_, "sub", (x, shift)):
                return (x, shift) if not shift.shape or isinstance(self.maker(shift), ops.Broadcast) else None
        return None

    def _softmax_axis(self, op: ops.Elementwise) -> int | None:
        """The axis from the end, if the exponent is `x - m`, and `m` is a running maximum of `x` along it."""
        if (parts := self._shift_of(op)) is None:
            return None
        scores, maxima = self._origins(parts[0]), self._origins(parts[1], of_a_maximum=True)
        match [self.maker(value) for value in maxima if not _is_harmless_start(value)]:
            case [ops.Reduce(_, source, axis, "max")] if source.shape == op.result.shape:
                return axis - len(source.shape) if self._origins(source) == scores else None
        return None

    def _origins(self, value: Value, of_a_maximum: bool = False) -> set[Value]:
        """What a value is made of, apart from masks and scales, and for a maximum apart from earlier ones."""

        def inputs_of(op: ops.Op) -> list[Value]:
            given = [each for each in operands(op) if each.dtype.is_float]
            if is_named(op, "mul", "div", "select"):
                tiles = [each for each in given if each.shape and each.constant is None]
                return tiles if len(tiles) == 1 or is_named(op, "select") else []
            if of_a_maximum and (is_named(op, "max") or isinstance(op, MOVES)):
                return given
            return given if is_named(op, "cast") or isinstance(op, ops.Read | ops.Assign) else []

        dependence = self.program.dependence
        needed = data_slice(dependence, [value], inputs_of).needed
        return {each for each in needed if not any(map(inputs_of, dependence.sources[each]))}


def _writes_to(op: ops.Op, variable: Value) -> bool:
    return isinstance(op, ops.Declare | ops.Assign) and op.variable is variable


def _is_harmless_start(value: Value) -> bool:
    return value.constant is not None and value.constant <= _BELOW_ALL_SCORES


def _absorbs(user: ops.Op, value: Value, softmax_axis: int | None) -> bool:
    match user:
        case ops.Elementwise(_, "add", given):
            return any(abs(each.constant or 0) >= _ABSORBS_SUBNORMALS for each in given)
        case ops.Reduce(_, _, axis, "add"):
            return axis - len(value.shape) == softmax_axis
        case ops.Mma(_, a, b, accumulator):
            return value is a and value not in (b, accumulator) and softmax_axis == -1
    return False
