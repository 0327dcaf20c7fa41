"""Register pressure: the most 32-bit registers that a block's live tiles take at any one time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import defined, operands, regions

from .slices import forward_slice

_MOVES = (ops.Broadcast, ops.Reshape, ops.Permute)


class Pressure(NamedTuple):
    # For all the threads together.
    registers: int
    # Where it is reached.
    op: ops.Op | None


def held_in_registers(program: Program) -> set[Value]:
    """The tiles that hold data. One that is made only of indices is computed afresh wherever it is needed."""
    loaded = [each for op in program.all_ops if not isinstance(op, ops.Pure) for each in defined(op)]
    found = forward_slice(program.body, [value for value in loaded if value.shape], operands)
    return {value for value in found if value.shape}


def register_pressure(program: Program) -> Pressure:
    """An estimate, which leaves out addresses and scalars."""
    sizes = {op: registers_of(tiles) for op, tiles in live_tiles(program).items()}
    peak = max(sizes, key=sizes.__getitem__, default=None)
    return Pressure(sizes[peak] if peak else 0, peak)


def registers_of(tiles: Iterable[Value]) -> int:
    return sum(math.prod(tile.shape) * tile.dtype.itemsize for tile in tiles) // 4


def live_tiles(program: Program) -> dict[ops.Op, frozenset[Value]]:
    """Those in registers after each op on tiles, and so none that go straight from a load to a matmul."""
    held, users = held_in_registers(program), program.dependence.users
    # A reshaped or broadcast tile is in the registers of its source.
    homes: dict[Value, Value] = {}
    for op in program.all_ops:
        if isinstance(op, _MOVES):
            homes[op.result] = homes.get(op.source, op.source)
    computed_with = {
        homes.get(value, value)
        for value in held
        if any(not isinstance(user, (ops.Mma, *_MOVES)) for user in users[value])
    }
    held -= {op.result for op in program.all_ops if isinstance(op, ops.LoadTile)} - computed_with
    return live_after(program.body, lambda op: held.intersection(homes.get(v, v) for v in _mentioned(op)))


def _mentioned(op: ops.Op) -> tuple[Value, ...]:
    return (*operands(op), *defined(op))


def live_after(
    body: ops.Region, tracked_in: Callable[[ops.Op], set[Value]]
) -> dict[ops.Op, frozenset[Value]]:
    """For each op that mentions a tracked value or variable: those whose contents are needed after it."""
    found: dict[ops.Op, frozenset[Value]] = {}

    def live_before(region: ops.Region, live: frozenset[Value]) -> frozenset[Value]:
        for op in reversed(region):
            if isinstance(op, ops.For | ops.Loop):
                live |= live_before(op.body, live | live_before(op.body, live))
            elif inner := regions(op):
                live = frozenset().union(*(live_before(each, live) for each in inner))
            elif used := tracked_in(op):
                found[op], live = live, (live | used).difference(defined(op))
        return live

    live_before(body, frozenset())
    return found
