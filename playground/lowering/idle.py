"""Removes what a launch's sizes make idle in a tile kernel, before any pass has to work round it.

With `n` a multiple of the tile's length, no access leaves `x`, `at < n` always holds, and `at % n` is `at`:

    load x[at % n] if at < n, checked       ──►       load x[at]
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from playground.analysis.ranges import Ranges
from playground.analysis.slices import data_slice, remove_dead_code
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.values import TRUE, Value
from playground.ir.walk import substitute

from .windows import gathered_operands


def idle_arithmetic(program: Program, numbers: Mapping[Value | str, int]) -> frozenset[ops.Op]:
    """The comparisons that always hold, and the remainders that change nothing, if these inputs are given."""
    ranges = Ranges(program, None, {key: (number, number) for key, number in numbers.items()})
    # Such a mask says where an array ends, which TMA must be told.
    masks = [op.access.mask for op in gathered_operands(program) if isinstance(op, ops.Load)]
    limits = data_slice(program.dependence, masks).kept

    def is_idle(op: ops.Elementwise) -> bool:
        if op.name not in ("lt", "le", "gt", "ge", "trunc_mod") or op.operands[0].dtype.is_float:
            return False
        small, large = map(ranges.of, op.operands[:: -1 if op.name in ("gt", "ge") else 1])
        if op.name == "trunc_mod":
            return op.operands[0].shape == op.result.shape and 0 <= small.low <= small.high < large.low
        return op not in limits and small.high + (op.name in ("lt", "gt")) <= large.low

    tiles = (op for op in program.all_ops if isinstance(op, ops.Elementwise) and op.result.shape)
    return frozenset(filter(is_idle, tiles))


def without_idle_ops(program: Program, idle: frozenset[ops.Op]) -> Program:
    """`idle` holds checks and accesses that cannot fail, and what `idle_arithmetic` finds."""
    # A store into an array with gaps is also masked by the condition of the check just before it.
    true = {op.condition for op in idle if isinstance(op, ops.Check) and op.verb}

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.MemoryOp):
            mask = TRUE if op.access.mask in true and op.access.indices[0].shape else op.access.mask
            checked = op.access.checked and op not in idle
            return [replace(op, access=replace(op.access, mask=mask, checked=checked))]
        if isinstance(op, ops.Broadcast | ops.Reshape | ops.Permute) and op.source in true:
            true.add(op.result)
        if not isinstance(op, ops.Elementwise):
            return [] if op in idle else [op]
        if op in idle and op.name == "trunc_mod":
            return [replace(op, name="cast", operands=op.operands[:1])]
        if op in idle or (op.name == "and" and true.issuperset(op.operands)):
            true.add(op.result)
        if op.result in true:
            return [replace(op, name="cast", operands=(_constant(op.result),))]
        if op.name == "select" and op.operands[0] in true and op.operands[1].shape == op.result.shape:
            return [replace(op, name="cast", operands=op.operands[1:2])]
        return [substitute(op, lambda value: _constant(value) if value in true else value)]

    body = rewrite(program.body, rule)
    remove_dead_code(body)
    return replace(program, body=body)


def _constant(mask: Value) -> Value:
    return Value(mask.type, constant=True)
