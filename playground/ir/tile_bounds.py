"""Builds the least and the greatest element of a tile that is made of indices and scalars, as two scalars.

For `start + arange(64) < n` the sum lies from `start` to `start + 63`. So the condition is true everywhere if
`start + 63 < n`, and nowhere unless `start < n`. For a tile of bools, false is the lesser value.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from . import ops
from .builder import IRBuilder
from .types import boolean
from .values import FALSE, TRUE, Operand, Value

Bounds = tuple[Value, Value]


class BoundsArithmetic:
    """The bounds of an op's result from those of its operands, if no integer wraps."""

    def __init__(self, b: IRBuilder) -> None:
        self.b = b

    def less(self, a: Operand, b: Operand) -> Value:
        return self.b.apply("lt", a, b)

    def negated(self, flag: Value) -> Value:
        match self.b.makers.get(flag):
            case ops.Elementwise(_, "not", (inner,)):
                return inner
        return self.b.apply("not", flag)

    def logic(self, name: str, parts: list[Bounds]) -> Bounds | None:
        b, (x_low, x_high), (y_low, y_high) = self.b, parts[0], parts[-1]
        match name:
            case "and":
                return b.both(x_low, y_low), b.both(x_high, y_high)
            case "or":
                return self._either(x_low, y_low), self._either(x_high, y_high)
            case "not":
                return self.negated(x_high), self.negated(x_low)
            case "cast":
                return x_low, x_high
        return None

    def _either(self, a: Value, b: Value) -> Value:
        return TRUE if a.constant or b.constant else self.b.either(a, b)

    def arithmetic(self, name: str, tile: Value, parts: list[Bounds]) -> Bounds | None:
        b, (x_low, x_high), (y_low, y_high) = self.b, parts[0], parts[-1]
        if name in ("gt", "ge"):
            return self.arithmetic({"gt": "lt", "ge": "le"}[name], tile, parts[::-1])
        match name:
            case "lt":
                return self.less(x_high, y_low), self.less(x_low, y_high)
            case "le":
                return self.negated(self.less(y_low, x_high)), self.negated(self.less(y_high, x_low))
            case "cast" if tile.dtype.bits >= 32 and x_low.dtype.is_integer:
                return x_low, x_high
            case "add" | "min" | "max":
                return b.apply(name, x_low, y_low), b.apply(name, x_high, y_high)
            case "sub":
                return b.apply(name, x_low, y_high), b.apply(name, x_high, y_low)
            case "mul" if y_low is y_high and (y_low.constant or 0) > 0:
                if y_low.constant == 1:
                    return x_low, x_high
                return b.apply(name, x_low, y_low), b.apply(name, x_high, y_low)
        return None


class _Run(NamedTuple):
    """At most `width + 1` integers, from `low` up to `high`. They may wrap round on the way."""

    low: Value
    high: Value
    width: int
    # Whether the ops so far could rely on the order of their operands.
    is_valid: Value


class CheckedBounds(BoundsArithmetic):
    """Bounds that hold even if an integer wraps. A short run has wrapped just if `high < low`, and then
    nothing is claimed. The values are built once each, so all questions must be asked in one region."""

    def __init__(self, b: IRBuilder) -> None:
        super().__init__(b)
        self._flags: dict[Value, Bounds] = {}
        self._runs: dict[Value, _Run | None] = {}

    def is_always(self, condition: Value, truth: bool) -> Value:
        """A scalar that is true only if each element of the condition has that truth."""
        low, high = self._of_flags(condition)
        return low if truth else self.negated(high)

    def _of_flags(self, tile: Value) -> Bounds:
        if not tile.shape or tile.constant is not None:
            return (_scalar(tile),) * 2
        if tile not in self._flags:
            self._flags[tile] = self._computed_flags(tile) or (FALSE, TRUE)
        return self._flags[tile]

    def _computed_flags(self, tile: Value) -> Bounds | None:
        match self.b.makers.get(tile):
            case ops.Broadcast(_, source) | ops.Reshape(_, source) | ops.Permute(_, source):
                return self._of_flags(source)
            case ops.Elementwise(_, name, given) if all(value.dtype is boolean for value in given):
                return self.logic(name, [self._of_flags(value) for value in given])
            case ops.Elementwise(_, "lt" | "le" | "gt" | "ge" as name, given):
                if runs := self._runs_of(given):
                    found = self.arithmetic(name, tile, [(run.low, run.high) for run in runs])
                    assert found is not None
                    is_valid = self._are_in_order(runs)
                    return self.b.both(is_valid, found[0]), self._either(self.negated(is_valid), found[1])
        return None

    def _are_in_order(self, runs: list[_Run]) -> Value:
        ordered = [self.negated(self.less(run.high, run.low)) for run in runs if run.width]
        return reduce(self.b.both, [*(run.is_valid for run in runs), *ordered])

    def _runs_of(self, tiles: tuple[Value, ...]) -> list[_Run] | None:
        for tile in tiles:
            if tile not in self._runs:
                is_index = tile.dtype.kind == "signed" and tile.dtype.bits >= 32
                run = self._computed_run(tile) if is_index else None
                self._runs[tile] = run if run and run.width < 1 << 31 else None
        found = [run for tile in tiles if (run := self._runs[tile])]
        return found if len(found) == len(tiles) else None

    def _computed_run(self, tile: Value) -> _Run | None:
        b = self.b
        if not tile.shape or tile.constant is not None:
            return _Run(scalar := _scalar(tile), scalar, 0, TRUE)
        match b.makers.get(tile):
            case ops.Iota(_, axis):
                last = tile.shape[axis] - 1
                return _Run(b.cast(0, tile.dtype), b.cast(last, tile.dtype), last, TRUE)
            case ops.Broadcast(_, source) | ops.Reshape(_, source) | ops.Permute(_, source):
                return found[0] if (found := self._runs_of((source,))) else None
            case ops.Elementwise(_, name, given) if runs := self._runs_of(given):
                return self._combined(name, tile, sorted(runs, key=_is_constant) if name == "mul" else runs)
        return None

    def _combined(self, name: str, tile: Value, runs: list[_Run]) -> _Run | None:
        b, first, last = self.b, runs[0], runs[-1]
        constant = int(last.low.constant or 0) if _is_constant(last) else 0
        bounds: Bounds | None
        if name == "cast":
            bounds = b.coerce(first.low, tile.dtype), b.coerce(first.high, tile.dtype)
        elif name == "abs":
            sizes = b.apply("abs", first.low), b.apply("abs", first.high)
            straddles = b.both(self.less(first.low, 0), self.less(0, first.high))
            low, high = b.select(straddles, 0, b.apply("min", *sizes)), b.apply("max", *sizes)
            # The lowest integer has no absolute value.
            is_valid = b.both(
                self._are_in_order(runs), self.less(b.cast(tile.dtype.lowest, tile.dtype), first.low)
            )
            return _Run(low, high, first.width, is_valid)
        elif name == "floor_div" and constant > 0:
            bounds = b.apply(name, first.low, last.low), b.apply(name, first.high, last.low)
        else:
            bounds = self.arithmetic(name, tile, [(run.low, run.high) for run in runs])
        if bounds is None:
            return None
        width = first.width * constant if name == "mul" else sum(run.width for run in runs)
        if name in ("add", "sub", "mul"):
            return _Run(*bounds, width, b.both(first.is_valid, last.is_valid))
        return _Run(*bounds, width, self._are_in_order(runs))


def _scalar(value: Value) -> Value:
    return Value(replace(value.type, shape=()), constant=value.constant) if value.shape else value


def _is_constant(run: _Run) -> bool:
    return run.low is run.high and run.low.constant is not None
