"""Gets both halves of a 32-bit product from one multiplication, as hashes and random generators need.

NVRTC and ptxas keep `a * b` and `mulhi(a, b)` as two instructions, though the second computes both halves.
So `a * b` becomes `mullo(a, b)`, which is the very same `mul.wide` as `mulhi`, and ptxas merges the two.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import rewrite


def _factors(op: ops.Elementwise) -> Hashable:
    factors = frozenset(each if each.constant is None else each.constant for each in op.operands)
    return op.result.dtype, factors


def share_wide_products(program: Program) -> Program:
    highs = (op for op in program.all_ops if isinstance(op, ops.Elementwise) and op.name == "mulhi")
    wide = {_factors(op): op.operands for op in highs if op.result.dtype.bits == 32}

    def share(op: ops.Op) -> list[ops.Op]:
        if not (isinstance(op, ops.Elementwise) and op.name == "mul" and _factors(op) in wide):
            return [op]
        return [replace(op, name="mullo", operands=wide[_factors(op)])]

    return replace(program, body=rewrite(program.body, share)) if wide else program
