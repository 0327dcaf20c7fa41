"""Makes it no fault to divide by what was computed from a load's padding, which is clipped on the way out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from playground.ir import ops, tile_indices

from ..builder import Builder
from ..types import Type, boolean
from ..values import FALSE, Value, Variable
from ..walk import operands, regions, walk


def excuse_padded_divisors(b: Builder) -> None:
    """Excuses padding from each check of a divisor. A variable that can hold some gets a mask beside it."""
    if b.stage != "tile":
        return
    loads = [op.result for op in walk(b.region) if isinstance(op, ops.LoadTile | ops.Load)]
    padded = _reached(_flows(b.region), loads)
    checks = {op for op in walk(b.region) if isinstance(op, ops.Check) and op.condition in padded}
    if divisions := {op for op in checks if op.kind == "division"}:
        masks: dict[Value, Value] = {
            each: Variable(Type(boolean, each.shape), f"{each.name}_padding")
            for each in padded
            if isinstance(each, Variable)
        }
        _rewrite(b, b.region, masks, divisions)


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


def _rewrite(b: Builder, region: ops.Region, masks: dict[Value, Value], divisions: set[ops.Check]) -> None:
    written, region[:] = list(region), []
    for op in written:
        with b.inside(region), b.at(op.span):
            match op:
                case ops.LoadTile():
                    masks[op.result] = tile_indices.overhang(b, op.window)
                case ops.Load() if op.result.shape:
                    masks[op.result] = b.broadcast(b.apply("not", op.access.mask), op.result.shape)
                case ops.Elementwise():
                    masks[op.result] = reduce(b.either, [masks.get(each, FALSE) for each in op.operands])
                case ops.Broadcast() | ops.Reshape() | ops.Permute() if masks.get(op.source, FALSE).shape:
                    masks[op.result] = Value(Type(boolean, op.result.shape))
                    region.append(replace(op, result=masks[op.result], source=masks[op.source]))
                case ops.Declare(variable=variable) if variable in masks:
                    b.emit(ops.Declare, masks[variable])
                case ops.Assign(variable=variable, value=value) if variable in masks:
                    b.emit(ops.Assign, masks[variable], b.broadcast(masks.get(value, FALSE), variable.shape))
                case ops.Read(variable=variable) if variable in masks:
                    masks[op.result] = b.make(ops.Read, masks[variable].type, masks[variable])
                case ops.Check() if op in divisions:
                    region.append(replace(op, condition=b.either(op.condition, masks[op.condition])))
                    continue
        region.append(op)
        for inner in regions(op):
            _rewrite(b, inner, masks, divisions)
