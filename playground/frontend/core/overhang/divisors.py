"""Drops the fault of a division by zero where the zero comes from a load's padding, which is never stored."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from playground.analysis.slices import forward_slice
from playground.ir import ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.rewriting import Rewriter
from playground.ir.types import Type, boolean
from playground.ir.values import FALSE, Value, Variable
from playground.ir.walk import defined, operands, walk


def excuse_padded_divisors(b: IRBuilder) -> None:
    """Excuses padding from each check of a divisor. A variable that can hold some gets a mask beside it."""
    if b.stage != "tile":
        return
    loads = [op.result for op in walk(b.region) if isinstance(op, ops.LoadTile | ops.Load)]
    padded = forward_slice(b.region, (tile for tile in loads if tile.shape), _tile_inputs)
    checks = {op for op in walk(b.region) if isinstance(op, ops.Check) and op.condition in padded}
    if divisions := {op for op in checks if op.kind == "division"}:
        masks: dict[Value, Value] = {
            each: Variable(Type(boolean, each.shape), f"{each.name}_padding")
            for each in padded
            if isinstance(each, Variable)
        }
        b.region[:] = _PaddingMasks(b, masks, divisions).rewritten(b.region)


def _tile_inputs(op: ops.Op) -> list[Value]:
    """The tiles whose elements an op passes on, one by one."""
    passes_on = isinstance(
        op, ops.Assign | ops.Read | ops.Elementwise | ops.Broadcast | ops.Reshape | ops.Permute
    )
    return list(operands(op)) if passes_on and defined(op)[0].shape else []


class _PaddingMasks(Rewriter):
    """Computes beside each tile a mask of the elements that come from padding."""

    def __init__(self, b: IRBuilder, masks: dict[Value, Value], divisions: set[ops.Check]) -> None:
        super().__init__(b)
        self.masks, self.divisions = masks, divisions

    def visit(self, op: ops.Op) -> None:
        b, masks = self.b, self.masks
        match op:
            case ops.LoadTile():
                masks[op.result] = tile_indices.overhang(b, op.window)
            case ops.Load() if op.result.shape:
                masks[op.result] = b.broadcast(b.apply("not", op.access.mask), op.result.shape)
            case ops.Elementwise():
                masks[op.result] = reduce(b.either, [masks.get(each, FALSE) for each in op.operands])
            case ops.Broadcast() | ops.Reshape() | ops.Permute() if masks.get(op.source, FALSE).shape:
                masks[op.result] = Value(Type(boolean, op.result.shape))
                self.keep(replace(op, result=masks[op.result], source=masks[op.source]))
            case ops.Declare(variable=variable) if variable in masks:
                b.emit(ops.Declare, masks[variable])
            case ops.Assign(variable=variable, value=value) if variable in masks:
                b.emit(ops.Assign, masks[variable], b.broadcast(masks.get(value, FALSE), variable.shape))
            case ops.Read(variable=variable) if variable in masks:
                masks[op.result] = b.make(ops.Read, masks[variable].type, masks[variable])
            case ops.Check() if op in self.divisions:
                op = replace(op, condition=b.either(op.condition, masks[op.condition]))
        super().visit(op)
