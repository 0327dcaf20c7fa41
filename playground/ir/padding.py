"""Follows a tile's padding through loops and branches, so that dividing by it is no fault there either."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from . import ops
from .builder import Builder
from .types import Type, boolean
from .values import Value, Variable
from .walk import operands, regions, walk


def spare_carried_padding(b: Builder) -> None:
    """Gives each variable that can hold padding a mask beside it, if some divisor comes from one."""
    if not (b.padding and b.tile_divisors):
        return
    flows = _flows(b.region)
    variables = [value for value in _reached(flows, b.padding) if isinstance(value, Variable)]
    carried = _reached(flows, variables)
    divisors = {check: divisor for check, divisor in b.tile_divisors.items() if divisor in carried}
    if divisors:
        masks = {each: Variable(Type(boolean, each.shape), f"{each.name}_padding") for each in variables}
        _rewrite(b, b.region, masks, divisors)


def _flows(body: ops.Region) -> dict[Value, list[Value]]:
    """What is computed from each tile, element by element."""
    flows: dict[Value, list[Value]] = defaultdict(list)
    for op in walk(body):
        if isinstance(op, ops.Assign):
            flows[op.value].append(op.variable)
        elif isinstance(op, ops.Read | ops.Elementwise | ops.Broadcast | ops.Reshape | ops.Permute):
            for operand in operands(op):
                flows[operand].append(op.result)
    return flows


def _reached(flows: dict[Value, list[Value]], starts: Iterable[Value]) -> set[Value]:
    pending, reached = list(starts), set[Value]()
    for value in pending:
        if value.shape and value not in reached:
            reached.add(value)
            pending += flows[value]
    return reached


def _rewrite(
    b: Builder, region: ops.Region, masks: dict[Variable, Variable], divisors: dict[ops.Op, Value]
) -> None:
    written, region[:] = list(region), []
    for op in written:
        with b.inside(region), b.at(op.span):
            match op:
                case ops.Declare(variable=variable) if variable in masks:
                    b.emit(ops.Declare, masks[variable])
                case ops.Assign(variable=variable, value=value) if variable in masks:
                    b.emit(ops.Assign, masks[variable], b.broadcast(b.padded(value, {}), variable.shape))
                case ops.Read(variable=variable) if variable in masks:
                    b.padding[op.result] = partial(
                        b.value, b.make(ops.Read, masks[variable].type, masks[variable])
                    )
                case ops.Check() if op in divisors:
                    region.append(replace(op, condition=b.either(op.condition, b.padded(divisors[op], {}))))
                    continue
        region.append(op)
        for inner in regions(op):
            _rewrite(b, inner, masks, divisors)
