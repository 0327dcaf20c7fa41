"""Finds the reductions that the masked-off elements of a load take part in. In

    x = tl.load(p + columns, mask=columns < n, other=0.0)
    top = tl.max(x * scale)

each of those elements is 0, which spoils the maximum of a negative row. A `where` on a condition that does
not depend on the loads replaces those elements on purpose, and ends the search.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value

_COMBINES = ("max", "min", "add")


@dataclass(frozen=True)
class MaskedReduction:
    reduce: ops.Reduce
    tile: Value
    axes: tuple[int, ...]
    # An element of the tile holds no data where all of these loads are masked off.
    loads: tuple[ops.Load, ...]
    # In a loop that keeps a running maximum or minimum of each element: what it held before.
    earlier: Value | None = None


@lru_cache(maxsize=64)
def masked_reductions(program: Program) -> dict[ops.Op, MaskedReduction]:
    """By the op that takes the tile in."""
    found: dict[ops.Op, MaskedReduction] = {}
    search = _Search(program)
    for reduce in program.all_ops:
        if isinstance(reduce, ops.Reduce) and reduce.combine in _COMBINES:
            for op, tile, earlier in search.intakes(reduce):
                axes = (reduce.axis,) if tile.shape == reduce.source.shape else range(len(tile.shape))
                if loads := search.loads_behind(tile):
                    found[op] = MaskedReduction(reduce, tile, tuple(axes), loads, earlier)
    return found


class _Search:
    def __init__(self, program: Program) -> None:
        self._sources = program.dependence.sources
        self._loads: dict[Value, tuple[ops.Load, ...] | None] = {}

    def _maker(self, value: Value) -> ops.Op | None:
        return next(iter(self._sources.get(value, ())), None)

    def intakes(self, reduce: ops.Reduce) -> Iterator[tuple[ops.Op, Value, Value | None]]:
        yield reduce, self._before_flattening(reduce.source), None
        read = self._maker(reduce.source)
        if not isinstance(read, ops.Read) or reduce.combine == "add":
            return
        for assign in self._sources[read.variable]:
            update = self._maker(assign.value) if isinstance(assign, ops.Assign) else None
            if isinstance(update, ops.Elementwise) and update.name == reduce.combine:
                for earlier, tile in (update.operands, update.operands[::-1]):
                    if isinstance(self._maker(earlier), ops.Read):
                        yield update, tile, earlier

    def _before_flattening(self, tile: Value) -> Value:
        """A reduction over all axes is one over the flattened tile."""
        op = self._maker(tile)
        if isinstance(op, ops.Elementwise) and op.name == "cast":
            op = self._maker(op.operands[0])
        return op.source if isinstance(op, ops.Reshape) and len(tile.shape) == 1 else tile

    def loads_behind(self, tile: Value) -> tuple[ops.Load, ...] | None:
        """Empty if it is made only of indices and broadcasts. None if all of its elements hold data."""
        # A long chain of arithmetic is too deep for recursion.
        pending = [tile]
        while pending:
            op = self._maker(pending[-1])
            inputs = op.operands if isinstance(op, ops.Elementwise) else ()
            if missing := [each for each in inputs if each not in self._loads]:
                pending += missing
            else:
                value = pending.pop()
                self._loads[value] = self._from_operands(value)
        return self._loads[tile]

    def _from_operands(self, tile: Value) -> tuple[ops.Load, ...] | None:
        op = self._maker(tile)
        if not tile.shape or tile.constant is not None or isinstance(op, ops.Iota | ops.Broadcast):
            return ()
        if isinstance(op, ops.Load):
            return (op,) if op.access.mask.shape and op.access.mask.constant is None else None
        if not isinstance(op, ops.Elementwise):
            return None
        found = [self._loads[each] for each in op.operands]
        if None in found or (op.name == "select" and op.operands[0].shape and not found[0]):
            return None
        return tuple(dict.fromkeys(load for loads in found for load in loads or ()))
