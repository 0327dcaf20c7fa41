"""Keeps a bad tile index from turning into a race.

After a fault, the first tile stands in for one that is out of range. In an array that all blocks may write,
that tile is another block's. So where the index comes from outside the kernel, the access is skipped instead.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.values import Value
from playground.ir.walk import reads


def skipping_missing_tiles(program: Program) -> Program:
    tests = {op.condition for op in program.all_ops if isinstance(op, ops.Check) and op.kind == "tile"}
    skipped: dict[ops.Op, Value] = {}
    for op in program.all_ops if tests else ():
        if isinstance(op, ops.LoadTile | ops.StoreTile) and program.role(op.window.view.buffers[0]) == "Mut":
            for exists, index, _ in (guard.operands for guard in _guards(program, op.window, tests)):
                if _comes_from_outside(program, index):
                    skipped[op] = exists

    def skip(op: ops.Op) -> ops.Region:
        if not (isinstance(op, ops.LoadTile | ops.StoreTile) and op in skipped):
            return [op]
        b = IRBuilder(op.span, program.stage, program.index_dtype)
        view = replace(op.window.view, valid=b.both(op.window.view.valid, skipped[op]))
        return [*b.region, replace(op, window=replace(op.window, view=view))]

    return replace(program, body=rewrite(program.body, skip)) if skipped else program


def _guards(program: Program, window: ops.Window, tests: set[Value]) -> list[ops.Elementwise]:
    """The selects between each index of the window and its stand-in."""

    def factors(op: ops.Op) -> tuple[Value, ...]:
        return op.operands[:1] if isinstance(op, ops.Elementwise) and op.name in ("mul", "cast") else ()

    makers = data_slice(program.dependence, window.origin, factors).kept
    return [op for op in makers if isinstance(op, ops.Elementwise) and op.operands[0] in tests]


def _comes_from_outside(program: Program, index: Value) -> bool:
    """Whether it is loaded, or is made of scalar arguments and not of the block's number."""
    part = data_slice(program.dependence, [index])
    is_given = any(value in part.needed for value in program.parameters.values())
    return any(map(reads, part.kept)) or (
        is_given and not any(isinstance(op, ops.Special) for op in part.kept)
    )
