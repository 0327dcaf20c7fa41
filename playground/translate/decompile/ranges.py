"""Bounds on integers, which tell where a plain operator means the same in every language.

Sizes and launches are taken to stay below 2**28. Arithmetic that only leads to an index or a comparison
of indices is taken not to overflow: where it does, the original has gone wrong too.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import defined, operands, place_of, walk

from .nodes import LoadPart, StorePart, used

Bounds = tuple[int, int]

_LARGEST_SIZE = 2**28
_SPECIALS = {"threadIdx": 1023, "blockDim": 1024, "blockIdx": 2**18, "gridDim": 2**18, "lane": 31, "warp": 31}
_GROWING = ("add", "sub", "mul", "neg")
_PASSING = (*_GROWING, "min", "max", "select")
_COMPARING = ("eq", "ne", "lt", "le", "gt", "ge")
_PASSES_BEFORE_WIDENING = 3


class Ranges:
    def __init__(self, program: Program, body: ops.Region) -> None:
        self._ops = list(walk(body))
        sizes = [size for view in program.arrays.values() for size in view.shape + view.strides]
        self._bounds: dict[Value, Bounds] = dict.fromkeys(sizes, (0, _LARGEST_SIZE))
        # What comes from memory or from other threads, and so may be anything.
        self.data = self._spread_data()
        self._exact = self._needed_exactly()
        # The results that may overflow, and then must wrap.
        self.wrapping: set[Value] = set()
        for turn in itertools.count():
            if not any([self._update(op, turn >= _PASSES_BEFORE_WIDENING) for op in self._ops]):  # noqa: C419
                break

    def of(self, value: Value) -> Bounds:
        if value.constant is not None and not value.dtype.is_float:
            return int(value.constant), int(value.constant)
        return self._bounds.get(value) or _whole(value)

    def inherit(self, new: Value, old: Value) -> None:
        if old in self._bounds:
            self._bounds.setdefault(new, self._bounds[old])

    def is_natural(self, value: Value) -> bool:
        return not value.dtype.is_float and self.of(value)[0] >= 0

    def is_below(self, value: Value, limit: int) -> bool:
        return self.is_natural(value) and self.of(value)[1] < limit

    def _spread_data(self) -> set[Value]:
        users: dict[Value, list[Value]] = defaultdict(list)
        pending: list[Value] = []
        for op in self._ops:
            if isinstance(op, ops.Pure | ops.Assign | ops.Declare | ops.For):
                inputs = (
                    op.operands[1:] if isinstance(op, ops.Elementwise) and op.name == "select" else used(op)
                )
                for value in inputs:
                    users[value] += defined(op)
            else:
                pending += defined(op)
        return _closure(pending, users)

    def _needed_exactly(self) -> set[Value]:
        sources: dict[Value, list[Value]] = defaultdict(list)
        pending: list[Value] = []
        for op in self._ops:
            if isinstance(op, ops.Assign | ops.Read) or (
                getattr(op, "name", "") in _PASSING and isinstance(op, ops.Elementwise)
            ):
                sources[defined(op)[0]] += used(op)
            elif not isinstance(op, ops.For) and getattr(op, "name", "") not in _COMPARING:
                place = op.at if isinstance(op, LoadPart | StorePart) else place_of(op)
                locating = list(operands(place))
                for value in used(op):
                    if value in locating:
                        locating.remove(value)
                    else:
                        pending.append(value)
        return _closure(pending, sources)

    def _update(self, op: ops.Op, widen: bool) -> bool:
        """Returns whether the bounds of the op's result grew."""
        results = [value for value in defined(op) if not value.dtype.is_float]
        if not results or (isinstance(op, ops.Declare) and not op.unset):
            return False
        changed = False
        for result in results:
            (low, high), (least, most) = self._compute(op, result), _whole(result)
            old = self._bounds.get(result)
            if widen and old is not None and isinstance(op, ops.Assign):
                low, high = (
                    ((0 if low >= 0 else least) if low < old[0] else low),
                    (most if high > old[1] else high),
                )
            if low < least or high > most:
                may_wrap = result in self._exact or result in self.data or result.dtype.kind != "signed"
                if may_wrap or result.dtype.bits < 32 or getattr(op, "name", "") not in _GROWING:
                    self.wrapping.add(result)
                    low, high = least, most
            new = max(low, least), min(high, most)
            self._bounds[result] = new if old is None else (min(old[0], new[0]), max(old[1], new[1]))
            changed |= self._bounds[result] != old
        return changed

    def _compute(self, op: ops.Op, result: Value) -> Bounds:
        match op:
            case ops.Declare():
                return 0, 0
            case (
                ops.Assign(_, source)
                | ops.Read(_, source)
                | ops.Broadcast(_, source)
                | ops.Reshape(_, source)
            ):
                return self.of(source)
            case ops.Special(_, name):
                return int("Dim" in name), _SPECIALS.get(name.partition(".")[0], _LARGEST_SIZE)
            case ops.Iota(_, axis):
                return 0, result.shape[axis] - 1
            case ops.For(_, _, start, stop, step):
                (first, last), (least, most) = self.of(start), self.of(stop)
                forward, backward = self.of(step)[1] > 0, self.of(step)[0] < 0
                return min(first, least + 1) if backward else first, max(last, most - 1) if forward else last
            case ops.Elementwise(_, name, given) if not any(value.dtype.is_float for value in given):
                return _elementwise(name, [self.of(value) for value in given], result)
        return _whole(result)


def _whole(value: Value) -> Bounds:
    return (0, 0) if value.dtype.is_float else (int(value.dtype.lowest), int(value.dtype.highest))


def _closure(pending: list[Value], neighbours: dict[Value, list[Value]]) -> set[Value]:
    found = set(pending)
    while pending:
        more = set(neighbours.get(pending.pop(), ())) - found
        found |= more
        pending += more
    return found


def _elementwise(name: str, given: list[Bounds], result: Value) -> Bounds:
    (a, b), (c, d) = given[0], given[-1]
    natural = a >= 0 and c >= 0
    match name:
        case "cast" if result.dtype.kind != "bool":
            return a, b
        case "add":
            return a + c, b + d
        case "sub":
            return a - d, b - c
        case "neg":
            return -b, -a
        case "mul":
            return min(corners := [a * c, a * d, b * c, b * d]), max(corners)
        case "min":
            return min(a, c), min(b, d)
        case "max":
            return max(a, c), max(b, d)
        case "select":
            return min(given[1][0], c), max(given[1][1], d)
        case "floor_div" | "trunc_div" | "cdiv" if natural:
            return a // max(d, 1), -(-b // max(c, 1))
        case "floor_div" | "trunc_div" | "cdiv" | "shr" if c >= 0:
            return min(a, 0), max(b, 0) >> (min(c, 64) if name == "shr" else 0)
        case "floor_mod" if c >= 0:
            return 0, max(d - 1, 0)
        case "trunc_mod" if natural:
            return 0, max(d - 1, 0)
        case "and" if a >= 0 or c >= 0:
            return 0, min(high for low, high in given if low >= 0)
        case "or" | "xor" if natural:
            return 0, (1 << max(b, d).bit_length()) - 1
        case "shl" if natural and d < result.dtype.bits:
            return a << c, b << d
        case "popc" | "clz" | "ffs":
            return 0, 64
    return _whole(result)
