"""Starts a kernel's small loads as early as their addresses allow.

    mean = sum(load_tile_like(x, y)) / n        Here the load of `scale` would start only after the sum.
    y.store(mean * load(scale, 0, 256))         Its latency is hidden if it starts with that of `x`.

The C++ compiler moves no load past a barrier, a shuffle or a store that may alias it.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from playground.analysis.boxes import is_index_arithmetic
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, walk

from .layouts import Layouts
from .pipelines.recipes import reads_an_input

# For each thread: the elements of one tile that is moved, and of all of them.
_MOST_ELEMENTS, _MOST_IN_ALL = 8, 32


def _without_repeated_loads(program: Program) -> ops.Region:
    """An input's element that was loaded before, as `positions[bid(0)]` often is, is not waited for again."""

    def key(value: Value) -> Hashable:
        match program.dependence.sources[value]:
            case [ops.Special(_, name)]:
                return name
        return value if value.constant is None else repr(value.constant)

    body, loaded = list[ops.Op](), dict[Hashable, Value]()
    for op in program.body:
        if isinstance(op, ops.Load) and not op.result.shape and reads_an_input(op, program):
            first = loaded.setdefault((op.access.checked, *map(key, operands(op))), op.result)
            op = op if first is op.result else ops.Elementwise(op.result, "cast", (first,), span=op.span)
        body.append(op)
    return body


def _with_checks_last(body: ops.Region) -> ops.Region:
    """No access depends on a check of scalars, so those after the last loop or `return` wait for the end."""
    first = max((at + 1 for at, op in enumerate(body) if _has_control(op)), default=0)
    checks = [op for op in body[first:] if isinstance(op, ops.Check) and not op.condition.shape]
    # Of two faults the first is reported, so they must keep their order.
    others = [
        op
        for op in walk(body[first:])
        if isinstance(op, ops.Check) or getattr(place_of(op), "checked", False)
    ]
    late = [op for op in checks if others[others.index(op) :] == checks[checks.index(op) :]]
    return [*(op for op in body if op not in late), *late]


def _has_control(op: ops.Op) -> bool:
    return any(isinstance(each, ops.For | ops.Loop | ops.Return) for each in walk([op]))


def start_loads_early(program: Program, layouts: Layouts) -> Program:
    if program.has(ops.Mma):
        # Its registers are scarce, and its tiles may go to shared memory.
        return program
    body, room = _without_repeated_loads(program), _MOST_IN_ALL
    dependence = Dependence(body)
    for load in list(body):
        if not (isinstance(load, ops.LoadTile) and load.result in layouts and reads_an_input(load, program)):
            continue
        position, elements = body.index(load), layouts[load.result].register_count
        needed = data_slice(dependence, operands(load)).kept
        # Loads keep their order, and none passes a loop or a `return`.
        stops = (
            at + 1
            for at, op in enumerate(body[:position])
            if isinstance(op, ops.LoadTile)
            or _has_control(op)
            or (op in needed and not is_index_arithmetic(op))
        )
        first = max(stops, default=0)
        passed = [op for op in body[first:position] if op not in needed]
        is_delayed = any(not (is_index_arithmetic(op) or isinstance(op, ops.Check)) for op in passed)
        if is_delayed and elements <= min(room, _MOST_ELEMENTS):
            body[first : position + 1] = [*(op for op in body[first:position] if op in needed), load, *passed]
            room -= elements
    body = _with_checks_last(body)
    return program if body == program.body else replace(program, body=body)
