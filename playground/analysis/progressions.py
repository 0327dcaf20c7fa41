"""How the integers and masks in a tile change from one element to the next, and what they are multiples of.

A tile's sides are powers of two, so an element's row-major position is a row of bits. For each bit, the
analysis looks for a constant step: what setting that bit adds to the element. With the lowest bit's step
first, and `?` for an unknown one:

    arange(8)                               steps 1 2 4     from a multiple of anything
    bid(0) * 8 + arange(8)                  steps 1 2 4     from a multiple of 8
    (bid(0) * 8 + arange(8)) % 4            steps 1 2 ?     each run of four from a multiple of 4
    rows[:, None] * 64 + arange(4)          steps 1 2 ? ?   whatever the four `rows` hold

A mask's steps give only a direction: 0 if the bit makes no difference, -1 if setting it can turn true to
false but never the reverse, and 1 for the opposite. A scalar has no steps, only a divisor.

Steps hold in the arithmetic of the dtype, which wraps. A comparison, a division or a wider dtype would show
the wrap, so those keep only the steps within an aligned run, which cannot contain one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from playground.ir import ops
from playground.ir.layout import Bit, bits_of, log2
from playground.ir.program import Program
from playground.ir.types import Shape, boolean, is_power_of_two
from playground.ir.values import Value

from .ranges import Ranges, for_any_launch

# Every divisor is a power of two, up to this one, which stands for all that are larger.
LARGEST_DIVISOR = 1 << 30

Steps = tuple[int | None, ...]


def _common_divisor(*numbers: int) -> int:
    return math.gcd(LARGEST_DIVISOR, *numbers)


class Progression(NamedTuple):
    steps: Steps
    # It divides each element in whose position no bit with a known step is set.
    divisor: int

    @property
    def divisor_of_all(self) -> int:
        return _common_divisor(self.divisor, *filter(None, self.steps))

    def keeping(self, kept: Sequence[bool]) -> Progression:
        """With the other bits' steps unknown."""
        dropped = [step for step, keep in zip(self.steps, kept, strict=True) if step and not keep]
        steps = tuple(step if keep else None for step, keep in zip(self.steps, kept, strict=True))
        return Progression(steps, _common_divisor(self.divisor, *dropped))

    def within_runs(self, longest: int) -> Progression:
        """With only the steps inside an aligned run of integers, whose length is the new divisor."""
        run = min(self.divisor, longest)
        while True:
            inside = [step is not None and (step == 0 or step % run != 0) for step in self.steps]
            moves = [step for step, is_inside in zip(self.steps, inside, strict=True) if step and is_inside]
            if min(moves, default=0) >= 0 and sum(moves) < run:
                return Progression(self.keeping(inside).steps, run)
            run //= 2

    def times(self, factor: int) -> Progression:
        steps = tuple(None if step is None else step * factor for step in self.steps)
        return Progression(steps, _common_divisor(self.divisor * factor))


def _joined(a: Progression, b: Progression) -> Progression:
    """What holds of both."""
    same = [x == y for x, y in zip(a.steps, b.steps, strict=True)]
    a, b = a.keeping(same), b.keeping(same)
    return Progression(a.steps, min(a.divisor, b.divisor))


def _sum(a: Progression, b: Progression) -> Progression:
    known = [x is not None and y is not None for x, y in zip(a.steps, b.steps, strict=True)]
    steps = tuple(None if x is None or y is None else x + y for x, y in zip(a.steps, b.steps, strict=True))
    return Progression(steps, min(a.keeping(known).divisor, b.keeping(known).divisor))


def _any_function_of(inputs: Sequence[Progression], divisor: int = 1) -> Progression:
    """A bit that changes no input does not change the result."""
    columns = zip(*(each.steps for each in inputs), strict=True)
    return Progression(
        tuple(0 if set(column) == {0} else None for column in columns), _common_divisor(divisor)
    )


def _less_than(a: Progression, b: Progression) -> Steps:
    """The steps of the mask `a < b`, for integers that do not wrap along the steps that are known."""
    # If b is a multiple of the length of a's runs, each run lies wholly on one side of it.
    runs = a.keeping([step == 0 for step in b.steps]).within_runs(b.divisor_of_all)
    return tuple(
        None if x is None or y is None else 0 if x == y or inside is not None else -1 if x > y else 1
        for x, y, inside in zip(a.steps, b.steps, runs.steps, strict=True)
    )


def _negated(mask: Steps) -> Steps:
    return tuple(None if step is None else -step for step in mask)


def _both_masks(a: Steps, b: Steps) -> Steps:
    """Of their `and`, or their `or`."""
    return tuple(None if x is None or y is None or x * y < 0 else x or y for x, y in zip(a, b, strict=True))


class Progressions:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[Value, Progression] = {}
        # A loop makes a variable depend on itself. It starts from its first value, and only loses facts.
        self._is_settled = False
        while not self._is_settled:
            self._is_settled, self._read = True, set[Value]()
            for op in program.all_ops:
                self._visit(op)

    def of(self, value: Value, bits: int | None = None) -> Progression:
        """With `bits`, a scalar stands for a tile of that many position bits."""
        count = log2(math.prod(value.shape))
        if value.constant is not None:
            found = Progression((0,) * count, _common_divisor(int(value.constant) if _is_exact(value) else 1))
        else:
            found = self._known.get(value) or Progression((None,) * count, value.multiple_of)
        return found if value.shape or not bits else Progression((0,) * bits, found.divisor)

    def divisor(self, value: Value) -> int:
        """A power of two of which the value, or each of its elements, is sure to be a multiple."""
        return self.of(value).divisor_of_all

    def steps_along(self, tile: Value, axis: int) -> Steps:
        pairs = zip(bits_of(tile.shape), self.of(tile).steps, strict=True)
        return tuple(step for bit, step in pairs if bit.axis == axis)

    def idle_bits(self, values: Sequence[Value], shape: Shape) -> list[Bit]:
        """The bits of a tile's positions that make no difference to any of these tiles or scalars."""
        bits = bits_of(shape)
        steps = _any_function_of([self.of(value, len(bits)) for value in values]).steps
        return [bit for bit, step in zip(bits, steps, strict=True) if step == 0]

    def alias(self, copy: Value, original: Value) -> None:
        """For a pass that repeats an op, so that it computes what the original does in another iteration."""
        self._known[copy] = self.of(original)

    def assume_multiple(self, scalar: Value, divisor: int) -> None:
        """For a pass that makes a new scalar, and knows this of it."""
        self._known[scalar] = Progression((), divisor)

    @cached_property
    def ranges(self) -> Ranges:
        return for_any_launch(self._program)

    def is_at_least(self, value: Value, least: int) -> bool:
        if value.constant is not None:
            return value.constant >= least
        speculation = self._program.speculations.get(value)
        is_assumed = least <= 0 and speculation is not None and speculation.claim == "is not negative"
        return is_assumed or self.ranges.of(value).low >= least

    def _visit(self, op: ops.Op) -> None:
        match op:
            case ops.Declare(variable, True) if _is_exact(variable):
                self._assign(variable, Value(variable.type, constant=0))
            case ops.Assign(variable, value) if _is_exact(variable):
                self._assign(variable, value)
            case ops.Read(result, variable) if _is_exact(variable):
                if variable not in self._known:
                    self._assign(variable, Value(variable.type, constant=0))
                self._read.add(variable)
                self._known[result] = self._known[variable]
            case ops.For(_, index, start, _, step):
                self._known[index] = Progression((), min(self.divisor(start), self.divisor(step)))
            case ops.Iota(result, axis):
                steps = (1 << bit.position if bit.axis == axis else 0 for bit in bits_of(result.shape))
                self._known[result] = Progression(tuple(steps), LARGEST_DIVISOR)
            case ops.Reshape(result, source):
                self._known[result] = self.of(source)
            case ops.Broadcast(result, source):
                self._rearrange(result, source, bits_of(result.shape))
            case ops.Permute(result, source, axes):
                self._rearrange(result, source, [Bit(axes[axis], at) for axis, at in bits_of(result.shape)])
            case ops.Elementwise(result) if _is_exact(result):
                self._known[result] = self._elementwise(op)

    def _assign(self, variable: Value, value: Value) -> None:
        old, new = self._known.get(variable), self.of(value)
        self._known[variable] = joined = new if old is None else _joined(old, new)
        if joined != old and variable in self._read:
            self._is_settled = False

    def _rearrange(self, result: Value, source: Value, source_bits: list[Bit]) -> None:
        found = self.of(source)
        steps = dict(zip(bits_of(source.shape), found.steps, strict=True))
        self._known[result] = Progression(tuple(steps.get(bit, 0) for bit in source_bits), found.divisor)

    def _elementwise(self, op: ops.Elementwise) -> Progression:
        bits = log2(math.prod(op.result.shape))
        inputs = [self.of(value, bits) for value in op.operands]
        if all(value.dtype.is_integer for value in op.operands[-2:]):
            found = self._of_integers(op, inputs)
        elif all(value.dtype is boolean for value in (op.result, *op.operands)):
            found = _of_masks(op.name, [each.steps for each in inputs])
        else:
            found = None
        return found or _any_function_of(inputs)

    def _of_integers(self, op: ops.Elementwise, inputs: list[Progression]) -> Progression | None:
        (a, b), (left, right) = (inputs[0], inputs[-1]), (op.operands[0], op.operands[-1])
        # Both a signed and an unsigned integer wrap at a multiple of this.
        wrap = 1 << right.dtype.bits - 1
        number = None if right.constant is None else int(right.constant)
        match op.name:
            case "add":
                return _sum(a, b)
            case "sub":
                return _sum(a, b.times(-1))
            case "neg":
                return a.times(-1)
            case "mul" if number is not None:
                return a.times(number)
            case "mul" if left.constant is not None:
                return b.times(int(left.constant))
            case "mul":
                return _any_function_of(inputs, a.divisor_of_all * b.divisor_of_all)
            case "shl" if number is not None and 0 <= number < right.dtype.bits:
                return a.times(1 << number)
            case "min" | "max":
                return _any_function_of(inputs, min(a.divisor_of_all, b.divisor_of_all))
            case "select":
                is_one_arm = [step == 0 for step in a.steps]
                return _joined(inputs[1].keeping(is_one_arm), b.keeping(is_one_arm))
            case "cast" if op.result.dtype.is_integer:
                return a if op.result.dtype.bits <= left.dtype.bits else a.within_runs(wrap)
            case "lt" | "ge" | "gt" | "le":
                smaller, larger = (a, b) if op.name in ("lt", "ge") else (b, a)
                steps = _less_than(smaller.within_runs(wrap), larger.within_runs(wrap))
                return Progression(steps if op.name in ("lt", "gt") else _negated(steps), 1)
            case "and" if number is not None and is_power_of_two(number + 1):
                return a.within_runs(min(number + 1, wrap))
            case "and":
                return _any_function_of(inputs, max(a.divisor_of_all, b.divisor_of_all))
            case "shr" if number is not None and 0 <= number < right.dtype.bits:
                return _quotient(a, 1 << number, wrap)
            case "floor_div" | "trunc_div" if number is not None and number > 0 and self._rounds_down(op, a):
                return _quotient(a, number, wrap)
            case "floor_mod" | "trunc_mod":
                runs = a.keeping([step == 0 for step in b.steps]).within_runs(min(b.divisor_of_all, wrap))
                if not any(runs.steps) or (self.is_at_least(right, 1) and self._rounds_down(op, a)):
                    return runs
                return _any_function_of(inputs, runs.divisor_of_all)
        return None

    def _rounds_down(self, op: ops.Elementwise, dividend: Progression) -> bool:
        """Towards zero, the runs of a negative dividend start elsewhere. That matters only if it has runs."""
        return op.name.startswith("floor") or not any(dividend.steps) or self.is_at_least(op.operands[0], 0)


def _quotient(dividend: Progression, divisor: int, wrap: int) -> Progression:
    runs = dividend.within_runs(min(_common_divisor(divisor), wrap))
    left = min(dividend.divisor_of_all, wrap) // divisor if is_power_of_two(divisor) else 1
    return Progression(tuple(None if step is None else 0 for step in runs.steps), max(left, 1))


def _of_masks(name: str, inputs: list[Steps]) -> Progression | None:
    if name in ("and", "or"):
        return Progression(_both_masks(*inputs), 1)
    return Progression(_negated(inputs[0]), 1) if name == "not" else None


def _is_exact(value: Value) -> bool:
    return (value.dtype.is_integer or value.dtype is boolean) and not value.type.points_to
