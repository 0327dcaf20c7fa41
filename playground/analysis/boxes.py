"""Reads a tile of offsets as a base and strides, and its mask as a box. With

    rows, columns = bid(0) * 64 + arange(64)[:, None], k * 32 + arange(32)[None, :]

the offsets `rows * stride + columns` have the base `64 * bid(0) * stride + 32 * k` and the strides
`(stride, 1)`. The mask `(rows < m) & (columns < n)` allows the first `m - 64 * bid(0)` rows and the first
`n - 32 * k` columns. Each of those numbers is a polynomial in the kernel's scalars, so that terms can cancel.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce

from playground.ir import ops
from playground.ir.layout import bits_of
from playground.ir.program import Program
from playground.ir.types import Shape
from playground.ir.values import Value
from playground.ir.walk import operands

from . import intervals
from .intervals import Interval
from .progressions import Progressions

# A product of values. A tile among them stands for its first element.
Monomial = tuple[Value, ...]

_MOST_TERMS = 32
_DEEPEST = 64


@dataclass(frozen=True)
class Polynomial:
    terms: dict[Monomial, int]

    @staticmethod
    def summing(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        total: dict[Monomial, int] = defaultdict(int)
        for factors, coefficient in terms:
            total[tuple(sorted(factors, key=lambda value: value.serial))] += coefficient
        return Polynomial({factors: coefficient for factors, coefficient in total.items() if coefficient})

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.summing([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * number(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.summing(
            (a + b, x * y) for a, x in self.terms.items() for b, y in other.terms.items()
        )

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)


def number(constant: int) -> Polynomial:
    return Polynomial.summing([((), constant)])


@dataclass(frozen=True)
class Affine:
    """The tile whose element at (i, j, ...) is `base + i * strides[0] + j * strides[1] + ...`."""

    base: Polynomial
    # Without the axes whose stride is zero.
    strides: dict[int, Polynomial] = field(default_factory=dict)

    def __add__(self, other: Affine) -> Affine:
        axes, zero = sorted({*self.strides, *other.strides}), number(0)
        sums = {axis: self.strides.get(axis, zero) + other.strides.get(axis, zero) for axis in axes}
        return Affine(self.base + other.base, {axis: each for axis, each in sums.items() if each.terms})

    def times(self, factor: Polynomial) -> Affine:
        strides = {axis: stride * factor for axis, stride in self.strides.items() if factor.terms}
        return Affine(self.base * factor, strides)


@dataclass
class Box:
    """A mask that is true where the position is at least every start, and below every stop, of each axis."""

    starts: dict[int, list[Polynomial]] = field(default_factory=lambda: defaultdict(list))
    stops: dict[int, list[Polynomial]] = field(default_factory=lambda: defaultdict(list))
    # Masks that are the same for the whole tile, and must be true too.
    conditions: list[Value] = field(default_factory=list)


class Boxes:
    """For one access. Its polynomials mention only values that the access was computed from."""

    def __init__(self, program: Program, progressions: Progressions) -> None:
        self._program, self._progressions = program, progressions
        self._forms: dict[tuple[Value, bool], Affine | None] = {}
        self._representatives: dict[Hashable, Value] = {}

    def maker(self, value: Value) -> ops.Op | None:
        return next(iter(self._program.dependence.sources.get(value, ())), None)

    def affine(self, value: Value, ignoring_wraps: bool = False, depth: int = 0) -> Affine | None:
        """With `ignoring_wraps`, the result is right only modulo 2 ** 32."""
        if (key := (value, ignoring_wraps)) not in self._forms:
            may_expand = depth < _DEEPEST and (
                value.dtype.bits >= 32 if ignoring_wraps else value not in self._progressions.ranges.may_wrap
            )
            found = self._expanded(value, ignoring_wraps, depth + 1) if may_expand else None
            self._forms[key] = found if found and len(found.base.terms) <= _MOST_TERMS else self._whole(value)
        return self._forms[key]

    def conjuncts(self, mask: Value) -> Iterator[Value]:
        """The masks of the same shape, or scalars, whose `and` this one is."""
        match self.maker(mask):
            case ops.Elementwise(_, "and", inputs):
                for each in inputs:
                    yield from self.conjuncts(each)
            case _ if mask.constant is not True:
                yield mask

    def box(self, masks: Iterable[Value]) -> Box | None:
        box = Box()
        pending = [(mask, list(range(len(mask.shape)))) for mask in masks]
        # Each mask comes with the axis of the whole tile that each of its own axes becomes.
        for mask, axes in pending:
            op = self.maker(mask)
            if not any(step != 0 for step in self._progressions.of(mask).steps) and self._has_corner(mask):
                box.conditions.append(mask)
            elif isinstance(op, ops.Elementwise) and op.name == "and":
                pending += [(each, axes) for each in op.operands]
            elif isinstance(op, ops.Broadcast | ops.Reshape | ops.Permute) and (moved := moved_axes(op)):
                pending.append(
                    (op.source, [axes[moved.get(axis, 0)] for axis in range(len(op.source.shape))])
                )
            elif not (isinstance(op, ops.Elementwise) and self._add_limit(box, op, axes)):
                return None
        return box

    def bounds(self, polynomial: Polynomial) -> Interval:
        ranges = self._progressions.ranges
        products = (
            reduce(lambda a, b: intervals.corners(int.__mul__, a, b), map(ranges.of, factors), Interval(n, n))
            for factors, n in polynomial.terms.items()
        )
        return reduce(lambda a, b: intervals.corners(int.__add__, a, b), products, Interval(0, 0))

    def _add_limit(self, box: Box, op: ops.Elementwise, axes: list[int]) -> bool:
        if op.name not in ("lt", "le", "gt", "ge") or not op.operands[0].dtype.is_integer:
            return False
        small, large = map(self.affine, op.operands[:: 1 if op.name in ("lt", "le") else -1])
        if small is None or large is None:
            return False
        # The mask is true where this is positive.
        room = large + small.times(number(-1)) + Affine(number(op.name in ("le", "ge")))
        match [(axes[axis], stride.constant) for axis, stride in room.strides.items()]:
            case []:
                box.conditions.append(op.result)
            case [(axis, -1)]:
                box.stops[axis].append(room.base)
            case [(axis, 1)]:
                box.starts[axis].append(number(1) - room.base)
            case _:
                return False
        return True

    def _expanded(self, value: Value, ignoring_wraps: bool, depth: int) -> Affine | None:
        op = self.maker(value)
        if isinstance(op, ops.Iota):
            return Affine(number(0), {op.axis: number(1)} if value.shape[op.axis] > 1 else {})
        speculation = self._program.speculations.get(value)
        if (
            speculation
            and speculation.claim == "is not negative"
            and not value.shape
            and self._program.is_triton
        ):
            # What it is made of may have no such bound.
            return None
        is_linear = isinstance(op, ops.Elementwise) and op.name in ("add", "sub", "neg", "mul", "shl", "cast")
        if not (is_linear or isinstance(op, ops.Broadcast | ops.Reshape | ops.Permute)):
            return None
        given = operands(op)
        found = [
            self.affine(each, ignoring_wraps, depth) if each.dtype.is_integer else None for each in given
        ]
        a, b = found[0], found[-1]
        if a is None or b is None:
            return None
        match op:
            case ops.Broadcast() | ops.Reshape() | ops.Permute():
                moved = moved_axes(op)
                if a.strides.keys() <= moved.keys():
                    return Affine(a.base, {moved[axis]: stride for axis, stride in a.strides.items()})
            case ops.Elementwise(name="cast"):
                return a
            case ops.Elementwise(name="add"):
                return a + b
            case ops.Elementwise(name="sub"):
                return a + b.times(number(-1))
            case ops.Elementwise(name="neg"):
                return a.times(number(-1))
            case ops.Elementwise(name="mul") if not (a.strides and b.strides):
                return a.times(b.base) if a.strides else b.times(a.base)
            case ops.Elementwise(name="shl") if given[1].constant in range(value.dtype.bits):
                return a.times(number(1 << int(given[1].constant or 0)))
        return None

    def _whole(self, value: Value) -> Affine | None:
        """With the value's own first element as the base. That is how `offsets % n` is read, if each tile of
        the offsets lies between two multiples of `n`."""
        if value.constant is not None:
            return Affine(number(int(value.constant)))
        steps = self._progressions.of(value).within_runs(1 << value.dtype.bits - 1).steps
        strides: dict[int, int] = {}
        for (axis, position), step in zip(bits_of(value.shape), steps, strict=True):
            if step is None or step != strides.setdefault(axis, step) << position:
                return None
        if not self._has_corner(value):
            return None
        base = Polynomial({(self._representative(value),): 1})
        return Affine(base, {axis: number(stride) for axis, stride in strides.items() if stride})

    def _representative(self, value: Value, depth: int = 0) -> Value:
        """One value for all the scalars that are computed in the same way."""
        op = self.maker(value)
        if value.shape or not isinstance(op, ops.Elementwise | ops.Special) or depth > 4:
            return value
        inputs = [
            self._representative(each, depth + 1) if each.constant is None else repr(each.constant)
            for each in operands(op)
        ]
        return self._representatives.setdefault((op.name, value.dtype, *inputs), value)

    def _has_corner(self, value: Value) -> bool:
        """Whether scalar arithmetic can compute the first element of a tile."""
        pending = [value]
        for tile in pending:
            if tile.shape and tile.constant is None:
                if not is_index_arithmetic(op := self.maker(tile)):
                    return False
                pending += [each for each in operands(op) if each not in pending]
        return True


def is_index_arithmetic(op: ops.Op | None) -> bool:
    """Whether each element of its result follows from its position and from one element of each operand."""
    kinds = ops.Elementwise | ops.Special | ops.Iota | ops.Broadcast | ops.Reshape | ops.Permute
    return isinstance(op, kinds)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > 1]


def moved_axes(op: ops.Broadcast | ops.Reshape | ops.Permute) -> dict[int, int]:
    """The result's axis for each of the source's long axes. It is empty for a reshape that mixes them."""
    source, result = op.source.shape, op.result.shape
    if isinstance(op, ops.Broadcast):
        return {axis: axis for axis in long_axes(source)}
    if isinstance(op, ops.Permute):
        return {axis: op.axes.index(axis) for axis in long_axes(source)}
    is_same = [source[axis] for axis in long_axes(source)] == [result[axis] for axis in long_axes(result)]
    return dict(zip(long_axes(source), long_axes(result), strict=True)) if is_same else {}
