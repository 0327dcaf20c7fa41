"""The arithmetic on the counts of an `Edge`, which leaves out whatever can be settled at compile time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import reduce

from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program, UnrolledIteration
from playground.ir.tile_bounds import Bounds, BoundsArithmetic
from playground.ir.types import boolean, next_power_of_two
from playground.ir.values import FALSE, TRUE, Operand, Value
from playground.ir.walk import regions, result_of, walk

from .edges import Bits, bits_of_axis, length_of, moved, moves_elements, moves_of

# An integer as a sum of terms, each with its factor. The term 1 is the constant.
Linear = Counter[Hashable]


def serials_of(loop: list[UnrolledIteration]) -> range:
    return range(loop[0].serials.start, loop[-1].serials.stop)


class Scalars(BoundsArithmetic):
    def __init__(self, b: IRBuilder, program: Program) -> None:
        super().__init__(b)
        self.makers = {result: op for op in program.all_ops if (result := result_of(op)) is not None}
        # Two counts that no array reaches. With `padded`, every element is a real value. `untouched` is that
        # of a running total that has had no data yet, or none that can overhang.
        self.padded = b.index(program.index_dtype.highest - 1)
        self.untouched = b.index(program.index_dtype.highest)
        # The counts that are sure to be neither of those two.
        self.ordinary: set[Value] = set()
        self._guards = {
            op.condition for op in program.all_ops if isinstance(op, ops.Check) and op.kind == "tile"
        }
        loops = [op for op in program.all_ops if isinstance(op, ops.For | ops.Loop)]
        self._in_loops = {result_of(op) for loop in loops for op in (loop, *walk(regions(loop)[0]))}
        self._linear: dict[Value, Linear] = {}
        # The unrolled loops that step through an array, and the origins of the tiles that they load from it.
        self.stepping_loops: list[list[UnrolledIteration]] = []
        self._stepping: set[Value] = set()
        loads = [op for op in program.all_ops if isinstance(op, ops.LoadTile)]
        for loop in filter(None, program.unrolled_loops):
            if origins := self._differing_origins(op for op in loads if op.result.serial in serials_of(loop)):
                self.stepping_loops.append(loop)
                self._stepping.update(origins)

    def _differing_origins(self, loads: Iterable[ops.LoadTile]) -> list[Value]:
        """Their origins, on each axis of an array along which they do not all start at the same place."""
        along: dict[Value, list[Value]] = defaultdict(list)
        for op in loads:
            for extent, origin in zip(op.window.view.shape, op.window.origin, strict=True):
                along[extent].append(origin)
        return [origin for each in along.values() if len(set(map(self.key, each))) > 1 for origin in each]

    def _maker(self, value: Value) -> ops.Op | None:
        return self.makers.get(value) or self.b.makers.get(value)

    def linear(self, value: Value) -> Linear:
        if value not in self._linear:
            terms = self._terms(value)
            self._linear[value] = Counter({term: factor for term, factor in terms.items() if factor})
        return self._linear[value]

    def _terms(self, value: Value) -> Linear:
        if value.shape or not value.dtype.is_integer:
            return Counter({value: 1})
        if value.constant is not None:
            return Counter({1: int(value.constant)})
        match self._maker(value):
            case ops.Special(_, name):
                return Counter({name: 1})
            case ops.Elementwise(_, "cast", (x,)) if x.dtype.is_integer and value.dtype.bits >= 32:
                return self.linear(x)
            case ops.Elementwise(_, "select", (exists, x, _)) if exists in self._guards:
                return self.linear(x)
            case ops.Elementwise(_, "add" | "sub" as name, (x, y)):
                terms = self.linear(x).copy()
                (terms.update if name == "add" else terms.subtract)(self.linear(y))
                return terms
            case ops.Elementwise(_, "mul", (x, y)) if x.constant is not None or y.constant is not None:
                factor, other = (x, y) if x.constant is not None else (y, x)
                return Counter(
                    {term: n * int(factor.constant or 0) for term, n in self.linear(other).items()}
                )
        return Counter({value: 1})

    def key(self, value: Value) -> Hashable:
        return frozenset(self.linear(value).items())

    def same(self, a: Value, b: Value) -> bool:
        return a is b or self.linear(a) == self.linear(b)

    def moves(self, value: Value) -> bool:
        """Whether it may change from one iteration of a loop to the next."""
        return value in self._stepping or any(term in self._in_loops for term in self.linear(value))

    def remaining(self, extent: Value, origin: Value) -> Value:
        count = self.b.apply("sub", extent, self._unguarded(origin)) if self.linear(origin) else extent
        self.ordinary.add(count)
        return count

    def rounded_up(self, count: Value, length: int) -> Value:
        """A count that fills a side of this length is taken to fill the side's padding too."""
        b, held = self.b, next_power_of_two(length)
        if held == length:
            return count
        result = b.select(b.apply("lt", count, length), count, b.apply("max", count, held))
        if result.constant is None:
            self._linear[result] = Counter({(self.key(count), length): 1})
        self.ordinary.add(result)
        return result

    def _unguarded(self, value: Value) -> Value:
        """A tile's origin, without the stand-in for a tile index that is out of range."""
        match self.makers.get(value):
            case ops.Elementwise(_, "select", (exists, index, _)) if exists in self._guards:
                return index
            case ops.Elementwise(_, "add" | "mul" | "cast" as name, given) if not value.name:
                plain = tuple(map(self._unguarded, given))
                return value if plain == given else self.b.raw(name, value.type, *plain)
        return value

    def is_complete(self, count: Value, bits: Bits) -> bool:
        return count.constant is not None and count.constant >= length_of(bits)

    def _is_special(self, count: Value) -> bool:
        return count.constant is not None and count.constant >= (self.padded.constant or 0)

    def _extreme(self, name: str, a: Value, b: Value) -> Value:
        if self.same(a, b):
            return a
        for special, other in ((a, b), (b, a)):
            if special.constant == self.untouched.constant or (
                self._is_special(special) and other in self.ordinary
            ):
                return other if name == "min" else special
        result = self.b.apply(name, a, b)
        if (any if name == "min" else all)(count in self.ordinary for count in (a, b)):
            self.ordinary.add(result)
        return result

    def least(self, *counts: Value) -> Value:
        return reduce(lambda a, b: self._extreme("min", a, b), counts)

    def most(self, a: Value, b: Value) -> Value:
        return self._extreme("max", a, b)

    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if condition.constant is not None or self.same(then, otherwise):
            return then if condition.constant else otherwise
        return self.b.select(condition, then, otherwise)

    def less(self, a: Operand, b: Operand) -> Value:
        """a < b"""
        if isinstance(a, Value) and isinstance(b, Value):
            gap = self.linear(b).copy()
            gap.subtract(self.linear(a))
            if not any(factor for term, factor in gap.items() if term != 1):
                return TRUE if gap[1] > 0 else FALSE
            if self._is_special(a) and b in self.ordinary:
                return FALSE
            if self._is_special(b) and a in self.ordinary:
                return TRUE
        return self.b.apply("lt", a, b)

    def union(self, a: Value, b: Value) -> Value:
        """How many elements hold data in either of two tiles."""
        result = self.most(a, b)
        for count, other in ((a, b), (b, a)):
            if count not in self.ordinary:
                result = self.choose(self.less(count, self.untouched), result, other)
        return result

    def reach(self, a: Value, b: Value) -> Value:
        """The greater count, where both tiles can overhang. Otherwise that of the one which can."""
        most = self.most(a, b)
        if most in self.ordinary:
            return most
        return self.choose(self.less(most, self.padded), most, self.least(a, b))

    def after(self, count: Value, offset: Value) -> Value:
        """What is left of a count in the part of a tile that starts at `offset`."""
        if offset.constant == 0 or self._is_special(count):
            return count
        rest = self.b.apply("sub", count, offset)
        if count not in self.ordinary:
            return self.choose(self.less(count, self.padded), rest, count)
        self.ordinary.add(rest)
        return rest

    # Masks that the kernel makes by hand

    def is_always(self, condition: Value, truth: bool, bits: Bits, start: Value) -> Value:
        """Whether a condition is sure to have that truth in all elements whose index is `start` or more."""
        low, high = self._bounds(condition, bits, start, {}) or (FALSE, TRUE)
        return low if truth else self.negated(high)

    def _bounds(
        self, tile: Value, bits: Bits, start: Value, seen: dict[tuple[Value, Bits], Bounds | None]
    ) -> Bounds | None:
        """None for a tile that is not made of indices and scalars alone."""
        if not tile.shape:
            return tile, tile
        if tile.constant is not None:
            return (Value(replace(tile.type, shape=()), constant=tile.constant),) * 2
        if (tile, bits) not in seen:
            seen[tile, bits] = None
            match self.makers.get(tile):
                case ops.Iota(_, axis):
                    is_along = bits == bits_of_axis(tile.shape, axis)
                    last = self.b.apply("sub", self.b.index(tile.shape[axis]), 1)
                    seen[tile, bits] = start if is_along else self.b.index(0), last
                case ops.Broadcast() | ops.Reshape() | ops.Permute() as op if not moves_elements(op):
                    back = {new: old for old, new in moves_of(op).items()}
                    seen[tile, bits] = self._bounds(op.source, moved(bits, back), start, seen)
                case ops.Elementwise(_, name, given) if not any(v.dtype.is_float for v in (tile, *given)):
                    parts = [self._bounds(value, bits, start, seen) for value in given]
                    if all(value.dtype is boolean for value in (tile, *given)):
                        seen[tile, bits] = self.logic(name, [part or (FALSE, TRUE) for part in parts])
                    elif all(parts):
                        seen[tile, bits] = self.arithmetic(name, tile, [part for part in parts if part])
        return seen[tile, bits]
